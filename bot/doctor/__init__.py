"""Check an installation from end to end, and change nothing."""

from datetime import UTC, datetime
from pathlib import Path

from bot.doctor.app import check_github
from bot.doctor.notes import Notes
from bot.doctor.stored import check_stored
from bot.doctor.tools import check_tools
from bot.model.checkup import Checkup
from bot.model.text import count
from bot.server.config import Config, read_config


async def examine(config_file: Path, data_dir: Path) -> Checkup:
    """Run every check. A configuration that cannot be read is bad input: it names all the rest."""
    config, notes, now = read_config(config_file), Notes(), datetime.now(UTC)
    _check_configuration(notes, config, config_file)
    await check_github(notes, config, config_file.parent, now)
    check_tools(notes)
    await check_stored(notes, config, data_dir, now)
    return Checkup(tuple(notes.found))


def _check_configuration(notes: Notes, config: Config, file: Path) -> None:
    with notes.check("configuration") as check:
        if config.clusters:
            clusters, bills = (
                count(len(config.clusters), "cluster"),
                count(len(config.bills), "bill"),
            )
            check.ok(f"{file} has {clusters} and {bills}.")
        else:
            check.fail(f"{file} has no cluster. Add one with `nodeopt token cluster NAME`.")

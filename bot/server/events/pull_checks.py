"""The checks that anyone's pull request gets."""

from dataclasses import dataclass

from bot.config_file import ConfigError
from bot.github.app import Repository
from bot.github.checks import DesiredCheck, find_check_run, write_check_run
from bot.model.edits import Annotation
from bot.model.text import code
from bot.pull_requests.pulls import Pull, changed_paths, read_pull
from bot.server.events.planner import PLAN_CHECK, Planner, settings_at, untouched
from bot.sources.diff.sides import may_change_pools
from bot.sources.mapping import MISNAMED_FILE, SETTINGS_FILE

SETTINGS_CHECK = "nodeopt / configuration"


@dataclass(frozen=True)
class PullChecks:
    repository: Repository
    planner: Planner

    async def write(
        self, number: int, asked: bool = False, only_for: str | None = None
    ) -> DesiredCheck | None:
        """Write the checks, and return the plan. None if it is closed, or a fork keeps its own.

        When someone with write access has `asked`, a fork is rendered, and each run is new.
        A button asks `only_for` its own commit: nobody may have read a fork's later ones.
        """
        pull = await read_pull(self.repository, number)
        if pull.state != "open" or (pull.is_from_fork and only_for not in (None, pull.head.sha)):
            return None
        paths = await changed_paths(self.repository, number)
        may_change = paths is None or not paths.isdisjoint((SETTINGS_FILE, MISNAMED_FILE))
        if may_change and (check := await self._settings(pull)):
            await self._write(pull, check, asked)
        if paths is not None and not may_change_pools(paths):
            plan = untouched(pull)
        elif asked or not pull.is_from_fork:
            plan = await self.planner.check(pull)
        elif await find_check_run(self.repository, pull.head.sha, PLAN_CHECK):
            return None  # a late delivery must not bury the plan that a maintainer asked for
        else:
            plan = await self.planner.unrendered(pull)
        await self._write(pull, plan, asked)
        return plan

    async def _write(self, pull: Pull, check: DesiredCheck, again: bool) -> None:
        last = await find_check_run(self.repository, pull.head.sha, check.name)
        if again or not (last and last.shows(check)):
            await write_check_run(self.repository, pull.head.sha, check)

    async def _settings(self, pull: Pull) -> DesiredCheck | None:
        try:
            if await settings_at(self.repository, pull.head.sha) is None:
                return None
        except ConfigError as error:
            return _bad_settings(pull, error)
        summary = f"nodeopt will use {code(SETTINGS_FILE)} once it is on the default branch."
        return DesiredCheck(
            SETTINGS_CHECK, "success", "The settings are valid", summary, pull.number
        )


def _bad_settings(pull: Pull, error: ConfigError) -> DesiredCheck:
    title = f"Line {error.line} of the settings is wrong"
    summary = f"Merged as it is, this stops nodeopt's pull requests: {code(error)}"
    note = Annotation(error.file, error.line, error.line, "failure", title, error.problem)
    return DesiredCheck(SETTINGS_CHECK, "failure", title, summary, pull.number, (note,))

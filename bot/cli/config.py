"""`nodeopt config`: a repository's settings file."""

import json
from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer(help="Check .github/nodeopt.yml.", no_args_is_help=True)

FileArgument = Annotated[
    Path | None, typer.Argument(metavar="FILE", help="Default: .github/nodeopt.yml.")
]


@app.command()
def check(file: FileArgument = None) -> None:
    """Check a settings file. A bad one exits 2, with its line and the cure."""
    from bot.config_file import read_file
    from bot.model.settings import RepositorySettings
    from bot.sources.mapping import MISNAMED_FILE, SETTINGS_FILE, misnamed

    meant = file or Path(MISNAMED_FILE)
    if meant.absolute().match(MISNAMED_FILE) and meant.exists():
        raise misnamed()
    path = file or Path(SETTINGS_FILE)
    if file is None and not (path.exists() or path.is_symlink()):
        print(f"There is no {SETTINGS_FILE} in this folder, so the defaults apply.")
        return
    read_file(path, RepositorySettings)
    print(f"{path} is valid.")


@app.command()
def schema() -> None:
    """Print the settings file's JSON Schema."""
    from bot.config_file.schema import schema_of
    from bot.model.settings import RepositorySettings

    print(json.dumps(schema_of(RepositorySettings, "nodeopt settings"), indent=2))

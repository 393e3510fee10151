"""`nodeopt token`: what a cluster or a bill job pushes with."""

import os
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated

import typer

from bot.cli.options import SERVER_CONFIG, ServerConfigOption

app = typer.Typer(help="Make a token, and give the server its hash.", no_args_is_help=True)

NewTokenFileOption = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="Write the token to this private file, not to stdout."),
]
RotateOption = Annotated[bool, typer.Option("--rotate", help="Replace the token that it has.")]


@app.command()
def cluster(
    names: Annotated[
        list[str], typer.Argument(metavar="NAME...", help="Each cluster's name in EKS.")
    ],
    bill: Annotated[
        str | None, typer.Option(metavar="NAME", help="The bill that prices it.")
    ] = None,
    repositories: Annotated[
        list[str] | None,
        typer.Option(
            "--repository",
            metavar="OWNER/NAME",
            help="Where its pools are defined. Repeatable; the first gets the dashboard.",
        ),
    ] = None,
    token_file: NewTokenFileOption = None,
    token_dir: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Write each token to NAME.token in this folder."),
    ] = None,
    rotate: RotateOption = False,
    config: ServerConfigOption = SERVER_CONFIG,
) -> None:
    """Make a token for each cluster. It pushes that cluster's reports and reads its review."""
    options = {"bill": bill, "repositories": repositories}
    given = {key: value for key, value in options.items() if value}
    _issue("cluster", names, given, token_file, token_dir, rotate, config)


@app.command()
def bill(
    name: Annotated[str, typer.Argument(metavar="NAME", help="Any name, such as main.")],
    token_file: NewTokenFileOption = None,
    rotate: RotateOption = False,
    config: ServerConfigOption = SERVER_CONFIG,
) -> None:
    """Make the token that pushes a bill."""
    _issue("bill", [name], {}, token_file, None, rotate, config)


def _issue(
    kind: str,
    names: Sequence[str],
    options: Mapping[str, str | list[str]],
    file: Path | None,
    folder: Path | None,
    rotate: bool,
    config: Path,
) -> None:
    from bot.install.issue import NewTokens

    tokens = NewTokens(kind, names, options, file, folder)
    is_new = not os.path.lexists(config)
    if os.access(config.parent if is_new else config, os.W_OK):
        tokens.record(config, rotate=rotate)
        hashes, old = "Its hash is", "The old one works"
        if len(names) > 1:
            hashes, old = "Their hashes are", "The old ones work"
        effect = f"{old} until then." if rotate else ""
        place = f"a new {config}" if is_new else config
        news = f"{hashes} in {place}, which the server reads when it starts. {effect}".strip()
    else:
        why = f"{config} cannot be made" if is_new else f"{config} is read-only"
        news = (
            f"{why}, so add this to the server's configuration yourself. In the Helm chart's "
            f"values it goes under `config`.\n\n{tokens.snippet()}"
        )
    if folder:
        print(f"Each token is in {folder / 'NAME.token'}.", file=sys.stderr)
    elif file:
        print(f"The token is in {file}.", file=sys.stderr)
    else:
        print(tokens.texts[names[0]], flush=True)
    print(news, file=sys.stderr)

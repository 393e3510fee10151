"""`nodeopt token`: what a cluster or a bill job pushes with."""

import os
import sys
from collections.abc import Mapping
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
    name: Annotated[str, typer.Argument(metavar="NAME", help="The EKS cluster's name.")],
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
    rotate: RotateOption = False,
    config: ServerConfigOption = SERVER_CONFIG,
) -> None:
    """Make a cluster's token. It pushes reports and reads the review."""
    options = {"bill": bill, "repositories": repositories}
    _issue("cluster", name, {k: v for k, v in options.items() if v}, token_file, rotate, config)


@app.command()
def bill(
    name: Annotated[str, typer.Argument(metavar="NAME", help="Any name, such as main.")],
    token_file: NewTokenFileOption = None,
    rotate: RotateOption = False,
    config: ServerConfigOption = SERVER_CONFIG,
) -> None:
    """Make the token that pushes a bill."""
    _issue("bill", name, {}, token_file, rotate, config)


def _issue(
    kind: str,
    name: str,
    options: Mapping[str, str | list[str]],
    file: Path | None,
    rotate: bool,
    config: Path,
) -> None:
    from bot.install.issue import NewToken

    token = NewToken(kind, name, options, file)
    is_new = not os.path.lexists(config)
    if os.access(config.parent if is_new else config, os.W_OK):
        token.record(config, rotate=rotate)
        effect = "The old one works until then." if rotate else ""
        place = f"a new {config}" if is_new else config
        news = f"Its hash is in {place}, which the server reads when it starts. {effect}".strip()
    else:
        why = f"{config} cannot be made" if is_new else f"{config} is read-only"
        news = (
            f"{why}, so add this to the server's configuration yourself. In the Helm chart's "
            f"values it goes under `config`.\n\n{token.snippet()}"
        )
    if file:
        print(f"The token is in {file}.", file=sys.stderr)
    else:
        print(token.text, flush=True)
    print(news, file=sys.stderr)

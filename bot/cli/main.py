import sys

import typer

from bot.model.errors import InputError

app = typer.Typer(
    help="Make EKS nodes cheaper through pull requests.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def main() -> None:
    try:
        app(prog_name="nodeopt")
    except InputError as error:
        print(f"nodeopt: {error}", file=sys.stderr)
        sys.exit(2)

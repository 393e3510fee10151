"""The `nodeopt` command, and the list of its subcommands."""

import io
import sys
from typing import Annotated

import typer

from bot.cli import (
    agent,
    bill,
    config,
    demo,
    doctor,
    edit,
    explain,
    fleet,
    plan,
    push,
    report,
    review,
    serve,
    setup,
    token,
)
from bot.model.errors import InputError

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
reports = typer.Typer(
    help="Write a cluster's report, or send it to the server.", no_args_is_help=True
)

app.command()(demo.demo)
app.command()(review.review)
app.command()(fleet.fleet)
app.command()(explain.explain)
app.command()(plan.plan)
app.command()(edit.edit)
app.command()(agent.agent)
app.command()(serve.serve)
app.command()(setup.setup)
app.command()(doctor.doctor)
app.add_typer(token.app, name="token")
app.add_typer(bill.app, name="bill")
app.add_typer(config.app, name="config")
app.add_typer(reports, name="report")
bill.app.command("push")(push.push_bill)
reports.command("write")(report.write_report)
reports.command("push")(push.push_report)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"nodeopt {version('nodeopt')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Make EKS nodes cheaper through pull requests. Start with `nodeopt demo`."""


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        # JSON and diffs are UTF-8 whatever the locale.
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        app(prog_name="nodeopt")
    except InputError as error:
        print(f"nodeopt: {error}", file=sys.stderr)
        sys.exit(2)
    except MemoryError:
        print("nodeopt: Out of memory. Raise this process's memory limit.", file=sys.stderr)
        sys.exit(2)

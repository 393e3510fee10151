"""`nodeopt bill`: what nodeopt reads from an AWS bill."""

from typing import Annotated

import typer

from bot.cli.options import Format, FormatOption

app = typer.Typer(help="Read an AWS bill.", no_args_is_help=True)

Sources = Annotated[
    list[str],
    typer.Argument(
        metavar="SOURCE...",
        help="A bill's file, zip or folder, s3://BUCKET/PREFIX, or cost-explorer[:REGION,...].",
    ),
]
MonthsOption = Annotated[
    int | None,
    typer.Option(
        metavar="N", min=1, help="Read the newest N months of S3 or Cost Explorer. Default: 2."
    ),
]


@app.command()
def show(sources: Sources, months: MonthsOption = None, output: FormatOption = Format.TEXT) -> None:
    """Show a bill's instance hours, costs and rates."""
    from bot.billing.read import read_bill
    from renderers import bill

    views = {
        Format.TEXT: bill.as_text,
        Format.MARKDOWN: bill.as_markdown,
        Format.JSON: bill.as_json,
    }
    print(views[output](read_bill(sources, months=months)))

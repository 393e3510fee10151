"""`nodeopt bill`: what nodeopt reads from an AWS bill."""

import typer

from bot.cli.options import Format, FormatOption, MonthsOption, SourcesArgument

app = typer.Typer(help="Show an AWS bill, or send it to the server.", no_args_is_help=True)


@app.command()
def show(
    sources: SourcesArgument, months: MonthsOption = None, output: FormatOption = Format.TEXT
) -> None:
    """Show a bill's instance hours, costs and rates."""
    from bot.billing.read import read_bill
    from renderers import bill as views

    view = output.choose(views.as_text, views.as_markdown, views.as_json)
    print(view(read_bill(sources, months=months)))

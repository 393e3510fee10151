"""`nodeopt explain`."""

from typing import Annotated

import typer

from bot.cli.options import (
    BillOption,
    ConfigOption,
    ContextOption,
    Format,
    FormatOption,
    NameOption,
    NowOption,
    OptionalClusterOption,
    PricesOption,
)


def explain(
    node: Annotated[
        str, typer.Argument(metavar="NODE", help="Its name, instance id or NodeClaim.")
    ],
    cluster: OptionalClusterOption = None,
    context: ContextOption = None,
    bill: BillOption = None,
    prices: PricesOption = None,
    name: NameOption = None,
    config: ConfigOption = None,
    now: NowOption = None,
    output: FormatOption = Format.TEXT,
) -> None:
    """Say why a node is still there."""
    from bot.cli.inputs import read_inputs
    from bot.review import explain as logic
    from renderers import document
    from renderers.blockers import explanation_blocks

    inputs = read_inputs(cluster or (), bill or (), name, config, now, context, prices=prices)
    found = logic.explain(node, inputs.cluster())
    if output is Format.JSON:
        print(document.as_json(found))
    else:
        view = document.as_text if output is Format.TEXT else document.as_markdown
        print(view(explanation_blocks(found)))

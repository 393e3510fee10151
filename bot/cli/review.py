"""`nodeopt review`."""

import gc
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

import typer

from bot.cli.options import (
    BillOption,
    ChartHostOption,
    ConfigOption,
    ContextOption,
    Format,
    FormatOption,
    ImageHostOption,
    NameOption,
    NowOption,
    OptionalClusterOption,
    PricesOption,
    PrometheusOption,
    ShownRepoOption,
)

if TYPE_CHECKING:
    from bot.model.edits import Outcome
    from bot.model.review import Review


def review(
    cluster: OptionalClusterOption = None,
    context: ContextOption = None,
    prometheus: PrometheusOption = None,
    bill: BillOption = None,
    prices: PricesOption = None,
    repo: ShownRepoOption = None,
    chart_hosts: ChartHostOption = None,
    image_hosts: ImageHostOption = None,
    name: NameOption = None,
    config: ConfigOption = None,
    now: NowOption = None,
    output: FormatOption = Format.TEXT,
    everything: Annotated[bool, typer.Option("--all", help="Show every section and row.")] = False,
) -> None:
    """Review a cluster's pools, and say what a change would save."""
    from bot.cli.inputs import read_inputs, with_chart_hosts, with_image_hosts
    from bot.sources.checkout import open_checkout

    gc.set_threshold(50_000)  # a review makes millions of objects, and next to no cycles
    checkout = with_chart_hosts(open_checkout(repo), chart_hosts) if repo else None
    inputs = read_inputs(cluster or (), bill or (), name, config, now, context, prometheus, prices)
    show(*with_image_hosts(inputs, image_hosts).review(checkout), output, everything)


def show(
    result: "Review", outcomes: Sequence["Outcome"], output: Format, everything: bool = False
) -> None:
    from renderers import review as views

    if output is Format.JSON:
        print(views.as_json(result, outcomes))
    else:
        view = views.as_text if output is Format.TEXT else views.as_markdown
        print(view(result, outcomes, everything))

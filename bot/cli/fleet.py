"""`nodeopt fleet`."""

import gc
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from bot.cli.options import (
    BillOption,
    ChartHostOption,
    ConfigOption,
    ImageHostOption,
    NowOption,
    PricesOption,
    PrometheusOption,
    ShownRepoOption,
)
from bot.model.errors import InputError


class FleetFormat(StrEnum):
    TEXT = "text"
    MARKDOWN = "markdown"
    JSON = "json"
    CSV = "csv"


def fleet(
    clusters: Annotated[
        Path | None,
        typer.Option(metavar="FOLDER", help="Has a file or a folder named after each cluster."),
    ] = None,
    contexts: Annotated[
        list[str] | None,
        typer.Option("--context", metavar="NAME", help="A kubeconfig context. Repeatable."),
    ] = None,
    prometheus: PrometheusOption = None,
    bill: BillOption = None,
    prices: PricesOption = None,
    repo: ShownRepoOption = None,
    chart_hosts: ChartHostOption = None,
    image_hosts: ImageHostOption = None,
    config: ConfigOption = None,
    now: NowOption = None,
    output: Annotated[
        FleetFormat, typer.Option("--format", help="How to print the result.")
    ] = FleetFormat.TEXT,
    everything: Annotated[bool, typer.Option("--all", help="Show every row.")] = False,
) -> None:
    """Review the clusters of one bill, and add up what they would save.

    Exits 1 if a cluster had to be left out, after it has printed the others.
    """
    from bot.cli.fleet_review import FleetReview, origins_of
    from bot.cli.inputs import with_chart_hosts
    from bot.sources.checkout import open_checkout
    from renderers import fleet as views

    if prometheus and len(contexts or ()) != 1:
        raise InputError("--prometheus-url serves one cluster, so it goes with one --context.")
    gc.set_threshold(50_000)  # a review makes millions of objects, and next to no cycles
    origins = origins_of(clusters, contexts or ())
    checkout = with_chart_hosts(open_checkout(repo), chart_hosts) if repo else None
    review = FleetReview(bill or (), prices, config, now, checkout)
    result = review.run(origins, prometheus, image_hosts)
    if output is FleetFormat.JSON:
        print(views.as_json(result))
    elif output is FleetFormat.CSV:
        print(views.as_csv(result))
    else:
        view = views.as_text if output is FleetFormat.TEXT else views.as_markdown
        print(view(result, everything))
    if any(cluster.error for cluster in result.clusters):
        raise typer.Exit(1)

"""`nodeopt plan`."""

import tempfile
from datetime import UTC, datetime, timedelta
from pathlib import Path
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
    OptionalClusterOption,
    PricesOption,
)
from bot.model.errors import InputError
from bot.model.settings import STALE_AFTER_HOURS

if TYPE_CHECKING:
    from bot.cli.inputs import CommandInputs
    from bot.model.edits import Checkout
    from bot.model.plan import Plan


def plan(
    repo: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="The checkout that holds the change. Default: this one."),
    ] = None,
    base: Annotated[
        str | None,
        typer.Option(metavar="REF", help="The branch that it will join, such as origin/main."),
    ] = None,
    pools: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Instead: NodePools and EC2NodeClasses to be applied."),
    ] = None,
    cluster: OptionalClusterOption = None,
    context: ContextOption = None,
    bill: BillOption = None,
    prices: PricesOption = None,
    chart_hosts: ChartHostOption = None,
    image_hosts: ImageHostOption = None,
    name: NameOption = None,
    config: ConfigOption = None,
    now: Annotated[
        str | None, typer.Option(metavar="TIME", help="ISO 8601. Default: the clock.")
    ] = None,
    stale_after_hours: Annotated[
        int, typer.Option(metavar="N", min=1, max=8760, help="No plan passes on an older report.")
    ] = STALE_AFTER_HOURS,
    output: FormatOption = Format.TEXT,
) -> None:
    """Say what a change to pools or workloads would do to the cluster.

    Exits 1 if the plan fails, or if its safety could not be judged.
    """
    from bot.cli.inputs import read_inputs, with_chart_hosts, with_image_hosts
    from bot.sources.checkout import open_checkout
    from bot.sources.diff import difference_from

    if bool(pools) == bool(base) or (pools and repo):
        raise InputError("Name the change: either --repo DIR --base REF, or --pools FILE.")
    checkout = with_chart_hosts(open_checkout(repo or Path()), chart_hosts) if base else None
    moment = now or datetime.now(UTC).isoformat()
    inputs = read_inputs(cluster or (), bill or (), name, config, moment, context, prices=prices)
    inputs = with_image_hosts(inputs, image_hosts)
    stale_after = timedelta(hours=stale_after_hours)
    if checkout and base:
        result = plan_checkout(inputs, checkout, base, stale_after)
    else:
        assert pools
        result = inputs.plan(difference_from(inputs.report, pools), stale_after)
    print(written(result, output))
    if result.conclusion in ("failure", "action_required"):
        raise typer.Exit(1)


def plan_checkout(
    inputs: "CommandInputs", checkout: "Checkout", base: str, stale_after: timedelta
) -> "Plan":
    from bot.sources.deployers.revisions import deployed_revisions
    from bot.sources.diff.revisions import as_seen_from, export_base, working_changes
    from bot.sources.diff.sides import difference_made_by
    from bot.sources.proposals import declared_in

    checkout = as_seen_from(checkout, base)
    report, changeset = inputs.report, working_changes(checkout, base)
    deployed = deployed_revisions(report).get(checkout.repository) if checkout.repository else None
    with tempfile.TemporaryDirectory(prefix="nodeopt-") as scratch:
        branch = export_base(checkout, base, deployed or (), Path(scratch, "base"))
        difference = difference_made_by(changeset, branch, [branch], report)
        declared = declared_in(report, [branch])
        return inputs.plan(difference, stale_after, declared.settings, declared.groups)


def written(result: "Plan", output: Format) -> str:
    from renderers import document
    from renderers.plan import blocks

    if output is Format.JSON:
        return document.as_json(result)
    view = document.as_text if output is Format.TEXT else document.as_markdown
    return view(blocks(result))

"""Give a finding the figure of the lever that would cure it."""

from collections.abc import Iterator, Sequence
from decimal import Decimal

from msgspec.structs import replace

from bot.model.patches import Target
from bot.model.review import Finding, Opportunity
from bot.model.text import code, money

# By the finding's code.
_CURES = {
    "above-vpa-target": "requests",
    "consolidates-empty-only": "consolidation",
    "daemonset-overhead": "larger-nodes",
    "just-above-threshold": "scale-down",
    "node-shape": "families",
    "on-demand-only": "spot",
    "oversized-spot-node": "spot-to-spot",
    "size-pinned": "sizes",
    "slow-consolidation": "consolidation",
}


def priced_by_levers(
    findings: Sequence[Finding],
    pool: Target,
    opportunities: Sequence[Opportunity],
    currency: str | None,
) -> Iterator[Finding]:
    """Yield the pool's findings. The first of each kind has its lever's figure, so none repeats."""
    unused = [entry for entry in opportunities if entry.is_listed_under(pool)]
    for finding in findings:
        lever = _CURES.get(finding.code)
        of_lever = (entry for entry in unused if entry.lever == lever)
        saving = sum((entry.monthly_saving or Decimal(0) for entry in of_lever), Decimal(0))
        if not saving:
            yield finding
            continue
        unused = [entry for entry in unused if entry.lever != lever]
        price = f"The {code(lever)} lever would save {money(saving, currency, 0)} a month."
        yield replace(finding, detail=f"{finding.detail} {price}", monthly=saving)

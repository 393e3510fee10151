"""Add to a difference how its deployer carries it out."""

from collections.abc import Mapping

from msgspec.structs import replace

from bot.model.difference import Difference, PoolChange
from bot.model.report import ClusterReport


def with_recreated(
    found: Difference, causes: Mapping[str, str], report: ClusterReport
) -> Difference:
    """Mark the live pools that are deleted and created, even those whose settings stay."""
    changes = {change.name: change for change in found.pools}
    for name, cause in causes.items():
        if live := report.node_pool(name):
            change = changes.get(name, PoolChange(name, live, live))
            changes[name] = replace(change, recreated=cause)
    return replace(found, pools=tuple(changes.values()))

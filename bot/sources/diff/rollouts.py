"""Add to a difference how its deployer carries it out."""

from collections.abc import Iterable, Mapping

from msgspec.structs import replace

from bot.model.difference import Difference, PoolChange
from bot.model.report import ClusterReport
from bot.sources.formats.helm import Chart, Release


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


def with_held_back(found: Difference, causes: Mapping[str, str]) -> Difference:
    """Mark the changed pools that a merge does not deploy."""
    pools = (replace(pool, held_back=causes.get(pool.name, "")) for pool in found.pools)
    return replace(found, pools=tuple(pools))


def chart_held_back(before: Release, after: Release, paths: Iterable[str]) -> str | None:
    """Say why the changed files of a chart are not deployed, unless it gets a new version."""
    old, new = before.chart, after.chart
    if not (isinstance(old, Chart) and isinstance(new, Chart)):
        return None
    if (old.folder, old.version) != (new.folder, new.version):
        return None
    return next(filter(None, map(after.why_not_deployed, sorted(paths))), None)

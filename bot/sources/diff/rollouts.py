"""Add to a difference how its deployer carries it out."""

from collections.abc import Iterable, Mapping, Sequence

from msgspec.structs import replace

from bot.model.difference import ClassChange, Difference, Fault, Lines, PoolChange
from bot.model.report import ClusterReport
from bot.model.text import count, names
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


def with_recreated_classes(
    found: Difference, causes: Mapping[str, str], report: ClusterReport, lines: Sequence[Lines]
) -> Difference:
    """Give a fault to each recreated class that has nodes, even one whose settings stay.

    Its finalizer waits for every NodeClaim that uses it and deletes none (karpenter-provider-aws,
    pkg/controllers/nodeclass/controller.go). Meanwhile its pools are not ready (Karpenter,
    pkg/controllers/nodepool/readiness/controller.go).
    """
    changes = {change.name: change for change in found.classes}
    for live in report.node_classes:
        specs = {pool.name: pool.spec for pool in report.node_pools if not pool.spec.auto_mode}
        pools = [name for name, spec in specs.items() if spec.node_class == live.name]
        nodes = sum(node.node_pool in pools for node in report.nodes)
        if live.name not in causes or not nodes:
            continue
        message = (
            "The deployer deletes the class, and cannot create it again: Karpenter's finalizer "
            f"holds it while it has nodes, today {count(nodes, 'node')}. Until then no node is "
            f"launched for {names(pools)}, and the apply hangs, fails, or leaves no class. "
            f"{causes[live.name]}"
        )
        change = changes.get(live.name, ClassChange(live.name, live, live, lines=tuple(lines)))
        changes[live.name] = replace(change, faults=(*change.faults, Fault("", message)))
    return replace(found, classes=tuple(changes.values()))

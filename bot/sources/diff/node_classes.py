"""What comes of an EC2NodeClass that its deployer deletes and creates again.

Its finalizer waits for every NodeClaim that uses it and deletes none (karpenter-provider-aws,
pkg/controllers/nodeclass/controller.go). Meanwhile its pools are not ready (Karpenter,
pkg/controllers/nodepool/readiness/controller.go).
"""

from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from bot.model.difference import ClassChange, Difference, Fault, Lines
from bot.model.report import ClusterReport
from bot.model.text import count, names


def with_recreated_classes(
    found: Difference, causes: Mapping[str, str], report: ClusterReport, lines: Sequence[Lines]
) -> Difference:
    """Give a fault to each such class that has nodes, even one whose settings stay."""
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

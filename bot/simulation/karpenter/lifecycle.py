"""Where a node stands in Karpenter's eyes (controllers/state/statenode.go)."""

from collections.abc import Iterable
from datetime import datetime, timedelta

from bot.model.karpenter import NodePoolSpec
from bot.model.nodes import Node
from bot.simulation.blockers.karpenter import DISRUPTED
from bot.simulation.cluster import Cluster
from bot.simulation.karpenter.readiness import grace_of
from bot.simulation.pod_categories import age

UNREGISTERED = "karpenter.sh/unregistered"
PATIENCE = timedelta(minutes=15)  # a node starts, or drains, in less


def has_taint(node: Node, key: str) -> bool:
    return any(taint.key == key for taint in node.taints)


def is_initialized(node: Node, cluster: Cluster) -> bool:
    """Tell whether Karpenter counts on the node. It does unless the report shows otherwise."""
    if not node.node_pool or node.labels.get("karpenter.sh/initialized") == "true":
        return True
    claim = cluster.node_claims.get(node.name)
    if claim and (claim.conditions or claim.explained_conditions):
        return "Initialized" in claim.conditions
    return "karpenter.sh/registered" not in node.labels and not has_taint(node, UNREGISTERED)


def deleted_at(node: Node, cluster: Cluster) -> datetime | None:
    """Return when the node or its NodeClaim was deleted, which starts the drain."""
    claim = cluster.node_claims.get(node.name)
    return min(filter(None, [node.deleted_at, claim.deleted_at if claim else None]), default=None)


def is_going(node: Node, cluster: Cluster) -> bool:
    """Tell whether it is deleted, or is marked for that while its replacement starts."""
    return deleted_at(node, cluster) is not None or has_taint(node, DISRUPTED.key)


def has_lasted(node: Node, cluster: Cluster) -> bool:
    """Tell whether the node has been draining, or not Ready, for longer than is usual."""
    unready = (fault.since for fault in node.faults or () if fault.type == "Ready")
    since = deleted_at(node, cluster) or next(unready, None)
    return age(since, cluster) > PATIENCE if since else not node.ready


def grace_on(node: str, spec: NodePoolSpec | None, cluster: Cluster) -> str | None:
    """Return the `terminationGracePeriod` that a node was launched with, which it keeps."""
    if claim := cluster.node_claims.get(node):
        return claim.termination_grace_period
    return grace_of(spec) if spec else None


def in_budgets(nodes: Iterable[Node], cluster: Cluster) -> tuple[list[Node], list[Node]]:
    """Return the nodes of which a budget is a percentage, and those of them that use it up.

    This follows BuildDisruptionBudgetMapping in controllers/disruption/helpers.go.
    """

    def counts(node: Node) -> bool:
        claim = cluster.node_claims.get(node.name)
        is_terminating = claim is not None and "InstanceTerminating" in claim.conditions
        return is_initialized(node, cluster) and not is_terminating

    counted = list(filter(counts, nodes))
    return counted, [node for node in counted if not node.ready or is_going(node, cluster)]

"""The nodes that a change drifts (Karpenter, controllers/nodeclaim/disruption/drift.go)."""

from collections import Counter
from collections.abc import Sequence

from bot.model.difference import ClassChange
from bot.model.karpenter import NodePool
from bot.model.labels import Labels, Requirement, matches, with_aliases
from bot.model.record import Record
from bot.model.text import code, count, listed, names
from bot.review.plan.overlay import differing, spelt
from bot.simulation.cluster import Cluster
from bot.simulation.karpenter.budgets import most_at_once

_HASHED = (
    "labels",
    "annotations_digest",
    "taints",
    "startup_taints",
    "node_class",
    "node_class_group",
    "kubelet",
    "termination_grace_period",
)


class Drift(Record):
    nodes: tuple[str, ...] = ()  # that surely go
    causes: tuple[str, ...] = ()
    maybe: str | None = None  # why the others might


def drift_of(
    live: NodePool | None,
    after: NodePool | None,
    of_class: ClassChange | None,
    nodes: Sequence[str],
    cluster: Cluster,
) -> Drift:
    if live is None:
        return Drift()
    if after is None:
        return Drift(tuple(nodes))
    hashed = _HASHED if live.api_version == "v1beta1" else (*_HASHED, "expire_after")
    fields = [spelt(name) for name in differing(live.spec, after.spec) if name in hashed]
    causes = [f"a change of {names(fields)} drifts every node"] if fields else []
    sure, maybe = _of_class(of_class, cluster)
    if sure:
        causes.append(f"a change of {sure} drifts every node")
    if causes:
        return Drift(tuple(nodes), tuple(causes))
    drifted, unmet = [], Counter[tuple[Requirement, bool]]()
    for name in nodes:
        labels = _labels_of(name, cluster)
        if matches(live.spec.requirements, labels) and not matches(after.spec.requirements, labels):
            drifted.append(name)
            refusing = (r for r in after.spec.requirements if not r.allows(labels.get(r.key)))
            unmet.update((each, each.key in labels) for each in refusing)
    causes = [_unmet_in_words(*which, number) for which, number in unmet.most_common()]
    if released := [name for name in _released(live, after, nodes, cluster) if name not in drifted]:
        drifted += released
        causes.append(f"the budgets no longer hold back {count(len(released), 'drifted node')}")
    doubt = f"a change of {maybe}" if maybe and len(drifted) < len(nodes) else None
    return Drift(tuple(drifted), tuple(causes), doubt)


def drifted_already(pool: NodePool, nodes: Sequence[str], cluster: Cluster) -> list[str]:
    claims = cluster.node_claims
    return [
        name
        for name in nodes
        if (name in claims and "Drifted" in claims[name].conditions)
        or not matches(pool.spec.requirements, _labels_of(name, cluster))
    ]


def _released(live: NodePool, after: NodePool, nodes: Sequence[str], cluster: Cluster) -> list[str]:
    """Those that had drifted before, and that only a budget of zero kept."""
    if live.spec.budgets == after.spec.budgets:
        return []
    old, new = (most_at_once(p.spec.budgets, "Drifted", 1, cluster.now) for p in (live, after))
    return drifted_already(live, nodes, cluster) if new > old else []


def _labels_of(node: str, cluster: Cluster) -> Labels:
    """Karpenter reads the NodeClaim's, which may lack labels that the node has."""
    claim = cluster.node_claims.get(node)
    return with_aliases(claim.labels if claim else cluster.scheduler.hosts[node].node.labels)


def _unmet_in_words(requirement: Requirement, labelled: bool, nodes: int) -> str:
    if labelled:
        return f"{code(requirement)} rules out {count(nodes, 'node')}"
    return f"the label {code(requirement.key)} is missing from {count(nodes, 'NodeClaim')}"


def _of_class(change: ClassChange | None, cluster: Cluster) -> tuple[str, str]:
    """The fields that surely drift its nodes, and those that may."""
    if change is None or change.after is None:
        return "", ""
    live = next((each for each in cluster.report.node_classes if each.name == change.name), None)
    if not (before := change.before or live):
        return "", ""
    if live and live.digests and not any(live.drifts(change.after)):
        return "", ""
    sure, maybe = (
        f"{listed(map(code, fields))} in EC2NodeClass {code(change.name)}" if fields else ""
        for fields in before.drifts(change.after)
    )
    return sure, maybe

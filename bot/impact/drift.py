"""The nodes that a change drifts (Karpenter, controllers/nodeclaim/disruption/drift.go)."""

from collections import Counter
from collections.abc import Sequence

from bot.kinds.node_pool import differing, spelt
from bot.model.karpenter import NodeClass, NodePool
from bot.model.labels import Labels, Requirement, matches, with_aliases
from bot.model.notes import about
from bot.model.patches import Patch
from bot.model.record import Record
from bot.model.report import ClusterReport
from bot.model.text import code, count, listed, names
from bot.simulation.cluster import Cluster
from bot.simulation.karpenter.budgets import most_at_once

# `taints: []` hashes otherwise than no `taints` at all.
_EMPTY = "empty_in_template"
_HASHED = (
    "labels",
    "annotations_digest",
    "taints",
    "startup_taints",
    "node_class",
    "node_class_group",
    "kubelet",
    "termination_grace_period",
    _EMPTY,
)


class Drift(Record):
    nodes: tuple[str, ...] = ()  # that surely go
    causes: tuple[str, ...] = ()
    maybe: str | None = None  # why the others might
    settings: tuple[str, ...] = ()  # the fields and requirement keys that cause it


class ClassDrift(Record):
    """The patched fields of a class, in words: those that surely drift nodes, and that may."""

    sure: str = ""
    maybe: str = ""
    fields: tuple[str, ...] = ()


_NO_CLASS_DRIFT = ClassDrift()


def drift_of(
    live: NodePool | None,
    after: NodePool | None,
    nodes: Sequence[str],
    cluster: Cluster,
    of_class: ClassDrift = _NO_CLASS_DRIFT,
    patches: Sequence[Patch] = (),
) -> Drift:
    """Return what drifts. `of_class` is from `class_drift`, and `patches` made `after`."""
    if live is None:
        return Drift()
    if after is None or is_recreated(patches):
        return Drift(tuple(nodes))
    changed, may_have_changed = _hashed_changes(live, after, patches)
    sure, maybe = of_class.sure, of_class.maybe
    if maybe:
        maybe = f"a change of {maybe} drifts those that no longer match what it selects in AWS"
    if may_have_changed:
        maybe = "an empty list or map drifts them all, unless the live pool has it too"
    causes = [f"a change of {names(map(spelt, changed))} drifts every node"] if changed else []
    if sure:
        causes.append(f"a change of {sure} drifts every node")
    if causes:
        return Drift(
            tuple(nodes), tuple(causes), None, about([*map(spelt, changed), *of_class.fields])
        )
    drifted, unmet = [], Counter[tuple[Requirement, bool]]()
    for name in nodes:
        labels = _labels_of(name, cluster)
        if matches(live.spec.requirements, labels) and not matches(after.spec.requirements, labels):
            drifted.append(name)
            refusing = (r for r in after.spec.requirements if not r.allows(labels.get(r.key)))
            unmet.update((entry, entry.key in labels) for entry in refusing)
    causes = [_unmet_in_words(*which, number) for which, number in unmet.most_common()]
    if released := [name for name in _released(live, after, nodes, cluster) if name not in drifted]:
        drifted += released
        causes.append(f"the budgets no longer hold back {count(len(released), 'drifted node')}")
    doubt = maybe if maybe and len(drifted) < len(nodes) else None
    settings = about([*(entry.key for entry, _ in unmet), *of_class.fields])
    return Drift(tuple(drifted), tuple(causes), doubt, settings)


def is_recreated(patches: Sequence[Patch]) -> bool:
    """Tell whether the deployer deletes the pool and creates it again, to apply its patches."""
    return any(patch.rollout == "replace" for patch in patches)


def _hashed_changes(
    live: NodePool, after: NodePool, patches: Sequence[Patch]
) -> tuple[list[str], bool]:
    """Return the changed fields that Karpenter hashes, and whether another may have changed."""
    hashed = _HASHED if live.api_version == "v1beta1" else (*_HASHED, "expire_after")
    changed = [name for name in differing(live.spec, after.spec) if name in hashed]
    if live.spec.empty_in_template is not None:
        return changed, False
    # The report does not show empty lists, so only the source can show a change of them.
    patch = next((patch for patch in patches if patch.path == (_EMPTY,)), None)
    changed = [name for name in changed if name != _EMPTY]
    if patch and patch.before is not None:
        return [*changed, _EMPTY], False
    return changed, patch is not None


def drifted_already(pool: NodePool, nodes: Sequence[str], cluster: Cluster) -> list[str]:
    claims = cluster.node_claims
    return [
        name
        for name in nodes
        if (name in claims and "Drifted" in claims[name].conditions)
        or not matches(pool.spec.requirements, _labels_of(name, cluster))
    ]


def _released(live: NodePool, after: NodePool, nodes: Sequence[str], cluster: Cluster) -> list[str]:
    """Return the nodes that had drifted before, and that only a budget of zero kept."""
    if live.spec.budgets == after.spec.budgets:
        return []
    old, new = (most_at_once(p.spec.budgets, "Drifted", 1, cluster.now) for p in (live, after))
    return drifted_already(live, nodes, cluster) if new > old else []


def _labels_of(node: str, cluster: Cluster) -> Labels:
    """Return the NodeClaim's labels, which Karpenter reads. The node may have more."""
    claim = cluster.node_claims.get(node)
    return with_aliases(claim.labels if claim else cluster.scheduler.hosts[node].node.labels)


def _unmet_in_words(requirement: Requirement, labelled: bool, nodes: int) -> str:
    if labelled:
        return f"{code(requirement)} rules out {count(nodes, 'node')}"
    return f"the label {code(requirement.key)} is missing from {count(nodes, 'NodeClaim')}"


def class_drift(
    patches: Sequence[Patch], today: ClusterReport, patched: ClusterReport
) -> ClassDrift:
    """Name the patched fields of one class that surely drift its nodes, and those that may."""
    if not patches:
        return _NO_CLASS_DRIFT
    name = patches[0].target.name
    before, after = (
        next((found for found in report.node_classes if found.name == name), None)
        for report in (today, patched)
    )
    if before is None and isinstance(patches[0].before, NodeClass):  # the report lacks classes
        before = patches[0].before
    if before is None or after is None:
        return _NO_CLASS_DRIFT
    surely, perhaps = before.drifts(after)
    sure, maybe = (
        f"{listed(map(code, fields))} in EC2NodeClass {code(name)}" if fields else ""
        for fields in (surely, perhaps)
    )
    return ClassDrift(sure, maybe, (*surely, *perhaps))

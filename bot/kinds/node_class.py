"""EC2NodeClasses. A path is a field of the record, or the digest of one field of the spec."""

from collections.abc import Mapping
from typing import Any

from msgspec.structs import asdict, replace

from bot.kinds.kind import Kind, Objects, Values, under
from bot.model.changes import Change
from bot.model.karpenter import NodeClass
from bot.model.patches import NODE_CLASS, Patch, Target

# Only the cluster knows these, so no source changes them.
_LIVE_ONLY = ("name", "zones", "marks", "conditions", "amis", "subnets", "capacity_reservations")
# The fields behind each condition (controllers/nodeclass). Any field may change the others.
_RESOLVED_FROM = {
    "AMIsReady": {"amiSelectorTerms"},
    "SubnetsReady": {"subnetSelectorTerms"},
    "SecurityGroupsReady": {"securityGroupSelectorTerms"},
    "InstanceProfileReady": {"role", "instanceProfile"},
    "CapacityReservationsReady": {"capacityReservationSelectorTerms"},
    "PlacementGroupReady": {"placementGroupSelector"},
}


def _live(objects: Objects) -> dict[Target, NodeClass]:
    return {Target(NODE_CLASS, found.name): found for found in objects.report.node_classes}


def _put(objects: Objects, classes: Mapping[Target, NodeClass]) -> Objects:
    return replace(objects, report=replace(objects.report, node_classes=tuple(classes.values())))


def _values(node_class: NodeClass) -> Values:
    values: Values = {("digests", name): digest for name, digest in node_class.digests.items()}
    for name, value in asdict(node_class).items():
        if name not in (*_LIVE_ONLY, "digests"):
            values[name,] = value
    return values


def _with_values(node_class: NodeClass, values: Values) -> NodeClass:
    fields: dict[str, Any] = {path[0]: value for path, value in values.items() if len(path) == 1}
    after = replace(node_class, digests=under("digests", values), **fields)
    surely, perhaps = node_class.drifts(after)
    return _without_outdated_status(after, {*surely, *perhaps})


def _without_outdated_status(node_class: NodeClass, changed: set[str]) -> NodeClass:
    """Return the class without what Karpenter had resolved from the changed fields."""
    if "subnetSelectorTerms" in changed:
        node_class = replace(node_class, zones={}, subnets=())
    if "amiSelectorTerms" in changed:
        node_class = replace(node_class, amis=())
    if not (changed and node_class.conditions):
        return node_class
    standing = tuple(
        condition
        for condition in node_class.conditions
        if changed.isdisjoint(_RESOLVED_FROM.get(condition.type, changed))
    )
    return replace(node_class, conditions=standing)


def _as_change(patch: Patch) -> Change:
    return Change(patch.path[-1], str(patch.before), str(patch.after))


KIND = Kind(NODE_CLASS, _live, _put, _values, _with_values, _as_change)

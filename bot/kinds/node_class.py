"""EC2NodeClasses. A path is a field of the record, or the digest of one field of the spec."""

from typing import Any

from msgspec.structs import asdict, replace

from bot.kinds.kind import Kind, Objects, Values, under
from bot.model.changes import Change
from bot.model.karpenter import NodeClass
from bot.model.patches import NODE_CLASS, Patch, Target

# Only the cluster knows these, so no source changes them.
_LIVE_ONLY = ("name", "zones", "marks", "conditions", "amis", "subnets", "capacity_reservations")


def _find(objects: Objects, target: Target) -> NodeClass | None:
    return next((found for found in objects.report.node_classes if found.name == target.name), None)


def _put(objects: Objects, target: Target, node_class: NodeClass | None) -> Objects:
    classes = {other.name: other for other in objects.report.node_classes}
    kept = filter(None, (classes | {target.name: node_class}).values())
    return replace(objects, report=replace(objects.report, node_classes=tuple(kept)))


def _values(node_class: NodeClass) -> Values:
    values: Values = {("digests", name): digest for name, digest in node_class.digests.items()}
    for name, value in asdict(node_class).items():
        if name not in (*_LIVE_ONLY, "digests"):
            values[name,] = value
    return values


def _with_values(node_class: NodeClass, values: Values) -> NodeClass:
    fields: dict[str, Any] = {path[0]: value for path, value in values.items() if len(path) == 1}
    after = replace(node_class, digests=under("digests", values), **fields)
    has_new_subnets = "subnetSelectorTerms" in node_class.drifts(after)[1]
    return replace(after, zones={}) if has_new_subnets else after


def _as_change(patch: Patch) -> Change:
    return Change(patch.path[-1], str(patch.before), str(patch.after))


KIND = Kind(NODE_CLASS, _find, _put, _values, _with_values, _as_change)

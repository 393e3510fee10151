"""A NodePool of which some parts are known only to Terraform, such as its zones or a label."""

from typing import Any

from msgspec.structs import replace

from bot.model.karpenter import NodePoolSpec
from bot.sources.documents import Object, dig, is_kind
from bot.sources.patterns import UNKNOWN_MARK

# The fields of a pool's spec, by the key under which a manifest sets them.
_FIELDS = {
    "labels": "labels",
    "annotations": "annotations_digest",
    "taints": "taints",
    "startupTaints": "startup_taints",
    "expireAfter": "expire_after",
    "terminationGracePeriod": "termination_grace_period",
    "budgets": "budgets",
    "limits": "limits",
    "weight": "weight",
    "name": "node_class",
}
_ASIDE = "unknown parts"  # outside `spec`, where a proof still sees whether they change


def known_part(found: Object) -> Object:
    """Return a pool with its unknown fields set aside.

    Any other unknown stays in place, and so never equals the live pool.
    """
    if not is_kind(found, "karpenter.sh", "NodePool"):
        return found
    aside: dict[str, Any] = {}

    def known(data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        kept: dict[str, Any] = {}
        for key, item in data.items():
            if key in _FIELDS and _is_unknown(item):
                aside[key] = item
                kept |= {key: "unknown"} if key == "name" else {}
            elif key == "requirements" and isinstance(item, list):
                unknown = [entry for entry in item if _is_unknown(dig(entry, "values"))]
                aside.update({str(entry.get("key")): entry for entry in unknown})
                kept[key] = [entry for entry in item if entry not in unknown]
            else:
                kept[key] = known(item)
        return kept

    spec = known(found.get("spec"))
    return found | {"spec": spec, _ASIDE: aside}


def as_far_as_known(live: NodePoolSpec, found: Object, spec: NodePoolSpec) -> NodePoolSpec:
    """Return the live spec, less what the source leaves unknown."""
    aside = found.get(_ASIDE, {})
    own = {field: getattr(spec, field) for key, field in _FIELDS.items() if key in aside}
    requirements = tuple(
        entry for entry in live.requirements if entry.key not in aside or entry in spec.requirements
    )
    return replace(live, requirements=requirements, **own)


def unknown_parts(found: Object) -> dict[str, Any]:
    """Take the unknown parts out of what `known_part` returned, and return them."""
    parts: dict[str, Any] = found.pop(_ASIDE, {})
    return parts


def filled(spec: NodePoolSpec, live: NodePoolSpec, parts: dict[str, Any]) -> NodePoolSpec:
    """Return the source's spec, with the live value of each unknown part."""
    own = {field: getattr(live, field) for key, field in _FIELDS.items() if key in parts}
    more = (
        entry
        for entry in live.requirements
        if entry.key in parts and entry not in spec.requirements
    )
    return replace(spec, requirements=(*spec.requirements, *more), **own)


def _is_unknown(data: object) -> bool:
    return bool(UNKNOWN_MARK.search(str(data)))

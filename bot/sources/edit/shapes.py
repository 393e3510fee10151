"""Find a pool among the values of a chart that cannot be rendered."""

from collections.abc import Iterator
from typing import Any

from bot.model.changes import CONSOLIDATE_AFTER, POLICY, by_value
from bot.model.karpenter import NodePoolSpec
from bot.sources.documents import Object, dig
from renderers.yaml_splice import KeyPath, value_at, walk

# The kind of the object that stands in for such a chart. It has `chart` and `values`.
UNRENDERED = "UnrenderedChart"

_WAYS = ((), ("spec",), ("template",), ("template", "spec"), ("spec", "template", "spec"))


def shapes_of(found: Object, name: str, spec: NodePoolSpec) -> Iterator[tuple[KeyPath, KeyPath]]:
    """The paths of the requirements and the disruption settings of each map that fits the pool.

    All that it says must agree, and it must have the pool's name, or its requirements and no name.
    """
    for at, scope in walk(found["values"], ("values",)):
        if not isinstance(scope, dict) or at[-1] in ("spec", "template"):
            continue
        ways = [_way_to(scope, key) for key in ("requirements", "disruption")]
        requirements, disruption = (value_at(scope, way) for way in ways)
        own_name = scope.get("name") or dig(scope, "metadata", "name")
        is_named = (own_name or at[-1]) == name
        is_nameless = not own_name and (len(at) == 1 or "pool" in str(at[-1]).lower())
        if (
            ((is_named and (requirements or disruption)) or (is_nameless and requirements))
            and (not requirements or _same_requirements(requirements, spec))
            and _same_disruption(disruption, spec)
        ):
            yield (*at, *ways[0]), (*at, *ways[1])


def _way_to(scope: Object, key: str) -> KeyPath:
    return next(((*way, key) for way in _WAYS if dig(scope, *way, key)), (key,))


def _same_requirements(entries: Any, spec: NodePoolSpec) -> bool:
    live = [[entry.key, entry.operator, list(entry.values)] for entry in spec.requirements]
    return isinstance(entries, list) and live == [
        [dig(entry, "key"), dig(entry, "operator"), dig(entry, "values") or []] for entry in entries
    ]


def _same_disruption(settings: Any, spec: NodePoolSpec) -> bool:
    live = {POLICY: spec.consolidation_policy, CONSOLIDATE_AFTER: spec.consolidate_after}
    return all(by_value(str(dig(settings, k) or v)) == by_value(v) for k, v in live.items())

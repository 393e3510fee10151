"""A change's own difference, laid over the live object, so that older drift is not blamed on it."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any, TypeVar

from msgspec.structs import asdict, replace

from bot.impact.pool_checks.budget_hours import as_yaml
from bot.model import keys
from bot.model.changes import CONSOLIDATE_AFTER, POLICY, Change, Value, comparable
from bot.model.karpenter import NodeClass, NodePool, NodePoolSpec
from bot.model.labels import Requirement, Selector
from bot.model.resources import in_units

K = TypeVar("K")
V = TypeVar("V")

# As a manifest spells them, where that differs from the record.
_SPELLINGS = {
    "annotations_digest": "annotations",
    "startup_taints": "startupTaints",
    "node_class": "nodeClassRef",
    "node_class_group": "nodeClassRef.group",
    "expire_after": "expireAfter",
    "termination_grace_period": "terminationGracePeriod",
    "consolidation_policy": POLICY,
    "consolidate_after": CONSOLIDATE_AFTER,
}
_UNORDERED = ("taints", "startup_taints", "budgets")


def pool_after(live: NodePool | None, before: NodePool | None, after: NodePool) -> NodePool:
    if live is None:
        return after
    if before is None:
        return replace(live, spec=after.spec)
    now, old, new = live.spec, before.spec, after.spec
    taken = {name: getattr(new, name) for name in differing(old, new)}
    for name in ("labels", "limits"):
        taken[name] = _merged(*(getattr(spec, name) for spec in (now, old, new)))
    for name in ("taints", "startup_taints"):
        sets = (dict.fromkeys(getattr(spec, name), True) for spec in (now, old, new))
        taken[name] = tuple(_merged(*sets))
    entries = _merged(*(_by_key(spec.requirements) for spec in (now, old, new)))
    taken["requirements"] = tuple(each for some in entries.values() for each in some)
    return replace(live, spec=replace(now, **taken))


def class_after(live: NodeClass | None, before: NodeClass | None, after: NodeClass) -> NodeClass:
    if live is None:
        return after
    merged = _merged(asdict(live), asdict(before or live), asdict(after))
    moves = "subnetSelectorTerms" in (before or live).drifts(after)[1]  # so its zones may change
    return replace(NodeClass(**merged), zones={} if moves else live.zones, marks=live.marks)


def differing(one: NodePoolSpec, other: NodePoolSpec) -> list[str]:
    """The record's fields. The order of a list means nothing to Karpenter."""
    ours, theirs = (
        comparable(spec)
        | {name: set(getattr(spec, name)) for name in _UNORDERED}
        | {"requirements": _by_key(spec.requirements)}
        for spec in (one, other)
    )
    return [name for name in ours if ours[name] != theirs[name]]


def spelt(field: str) -> str:
    return _SPELLINGS.get(field, field)


def changes_between(before: NodePoolSpec | None, after: NodePoolSpec) -> Iterator[Change]:
    """Of a new pool, the settings that are not defaults."""
    for name in differing(before or NodePoolSpec(), after):
        if name != "requirements":
            yield Change(spelt(name), _shown(before, name) if before else None, _shown(after, name))
            continue
        old, new = _by_key(before.requirements if before else ()), _by_key(after.requirements)
        for key in old | new:
            if old.get(key) != new.get(key):
                was = _values(old[key]) if key in old else None
                yield Change(key, was, _values(new.get(key, ())))


def _merged(live: Mapping[K, V], before: Mapping[K, V], after: Mapping[K, V]) -> dict[K, V]:
    kept = {key: value for key, value in live.items() if key in after or key not in before}
    return kept | {k: value for k, value in after.items() if k not in before or before[k] != value}


def _by_key(requirements: Selector) -> dict[str, Selector]:
    """Under the standard keys, as Karpenter reads them."""
    entries: dict[str, set[Requirement]] = defaultdict(set)
    for each in requirements:
        key = keys.ALIASES.get(each.key, each.key)
        entries[key].add(replace(each, key=key, values=tuple(sorted(each.values))))
    return {key: tuple(sorted(some, key=repr)) for key, some in entries.items()}


def _values(entries: Selector) -> Value:
    if len(entries) == 1 and entries[0].operator == "In" and not entries[0].min_values:
        return entries[0].values
    phrases = (
        f"{each.operator} {', '.join(each.values)}".strip()
        + (f" (minValues {each.min_values})" if each.min_values else "")
        for each in entries
    )
    return "; ".join(phrases) or "any"


def _shown(spec: NodePoolSpec, name: str) -> Value:
    value: Any = getattr(spec, name)
    if name == "limits":
        value = tuple(f"{key}={in_units(key, amount)}" for key, amount in sorted(value.items()))
    elif name == "labels":
        value = tuple(f"{key}={text}" for key, text in sorted(value.items()))
    elif name in _UNORDERED:
        value = tuple(map(as_yaml if name == "budgets" else str, value))
    if value in (None, (), ""):
        return "none"
    return value if isinstance(value, tuple) else str(value)

"""NodePools. A path is a field of the spec, or one entry of a list or map in it."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from msgspec.structs import asdict, replace

from bot.kinds.kind import Kind, Objects, Values, under
from bot.model import keys
from bot.model.changes import (
    CONSOLIDATE_AFTER,
    COPY_OF,
    POLICY,
    Change,
    Value,
    by_value,
    policy_in_v1,
)
from bot.model.karpenter import NodePool, NodePoolSpec
from bot.model.labels import Requirement, Selector
from bot.model.patches import NODE_POOL, Patch, Path, Target
from bot.model.resources import in_units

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
    "empty_in_template": "empty lists and maps",
}
_TIMERS = ("consolidate_after", "expire_after", "termination_grace_period")
_MAPS = ("labels", "limits")
_TAINTS = ("taints", "startup_taints")


def _live(objects: Objects) -> dict[Target, NodePool]:
    return {Target(NODE_POOL, pool.name): pool for pool in objects.report.node_pools}


def _put(objects: Objects, pools: Mapping[Target, NodePool]) -> Objects:
    return replace(objects, report=replace(objects.report, node_pools=tuple(pools.values())))


def _values(pool: NodePool) -> Values:
    values: Values = {}
    for name, value in asdict(pool.spec).items():
        if name == "requirements":
            values |= {(name, key): entries for key, entries in _by_name(value).items()}
        elif name in _MAPS:
            values |= {(name, key): entry for key, entry in value.items()}
        elif name in _TAINTS:
            values |= {(name, str(taint)): taint for taint in value}
        else:
            values[name,] = value
    return values


def _with_values(pool: NodePool, values: Values) -> NodePool:
    fields: dict[str, Any] = {path[0]: value for path, value in values.items() if len(path) == 1}
    fields |= {name: under(name, values) for name in _MAPS}
    fields |= {name: tuple(under(name, values).values()) for name in _TAINTS}
    by_key: dict[str, Any] = under("requirements", values)
    fields["requirements"] = tuple(entry for entries in by_key.values() for entry in entries)
    return replace(pool, spec=NodePoolSpec(**fields))


def _meaning(path: Path, value: Any) -> object:
    """Return the value as Karpenter reads it: lists in any order, and `600s` as `10m`."""
    if path[0] == "requirements":
        return {_in_order(entry) for entry in value or ()}
    if path[0] in ("budgets", "empty_in_template"):
        return set(value or ())
    if path[0] in _TIMERS:
        return by_value(value)
    return policy_in_v1(value) if path[0] == "consolidation_policy" else value


def _as_change(patch: Patch) -> Change:
    """Return a patch to a disruption setting, or to a requirement's values, as a change."""
    before: Any = patch.before
    after: Any = patch.after
    if patch.path[0] != "requirements":
        return Change(spelt(patch.path[0]), before, after)
    return Change(after[0].name, before[0].values if before else None, after[0].values)


def _as_whole(patches: Sequence[Patch]) -> list[Change] | None:
    """Spell a new pool as a copy of another, with each field in which the two differ."""
    target, new, like = str(patches[0].target), patches[0].after, patches[0].like
    if not isinstance(new, NodePool):
        return None
    copied = _written(like.spec) if isinstance(like, NodePool) else {}
    changes = [Change(COPY_OF, None, like.name, target)] if isinstance(like, NodePool) else []
    wanted = _written(new.spec)
    for field in wanted | copied:
        if wanted.get(field) != copied.get(field):
            value = json.dumps(wanted[field]) if field in wanted else ()
            changes.append(Change(field, None, value, target))
    if isinstance(like, NodePool) and like.spec.annotations_digest:
        changes.append(Change("spec.template.metadata.annotations", None, (), target))
    return changes


KIND = Kind(NODE_POOL, _live, _put, _values, _with_values, _as_change, _meaning, _as_whole)


def manifest_of(pool: NodePool) -> dict[str, Any]:
    """Return the v1 manifest of a new pool."""
    manifest = {"apiVersion": "karpenter.sh/v1", "kind": NODE_POOL, "metadata": {"name": pool.name}}
    for field, value in _written(pool.spec).items():
        *way, last = field.split(".")
        holder: Any = manifest
        for step in way:
            holder = holder.setdefault(step, {})
        holder[last] = value
    return manifest


def _written(spec: NodePoolSpec) -> dict[str, object]:
    """Return the fields that are set, as a v1 manifest has them. A report has no annotations."""
    class_kind = "NodeClass" if spec.auto_mode else "EC2NodeClass"
    requirements = [
        _set(
            key=entry.key,
            operator=entry.operator,
            values=list(entry.values),
            minValues=entry.min_values,
        )
        for entry in spec.requirements
    ]
    taints, startup_taints = (
        [_set(key=taint.key, value=taint.value, effect=taint.effect) for taint in some]
        for some in (spec.taints, spec.startup_taints)
    )
    budgets = [
        _set(
            nodes=budget.nodes,
            reasons=list(budget.reasons),
            schedule=budget.schedule,
            duration=budget.duration,
        )
        for budget in spec.budgets
    ]
    blocks = {
        "spec.template.metadata": _set(labels=spec.labels),
        "spec.template.spec": _set(
            nodeClassRef=_set(group=spec.node_class_group, kind=class_kind, name=spec.node_class),
            requirements=requirements,
            taints=taints,
            startupTaints=startup_taints,
            expireAfter=spec.expire_after,
            terminationGracePeriod=spec.termination_grace_period,
        ),
        "spec.disruption": _set(
            consolidationPolicy=policy_in_v1(spec.consolidation_policy),
            consolidateAfter=spec.consolidate_after,
            budgets=budgets,
        ),
        "spec": _set(
            limits={name: in_units(name, amount) for name, amount in spec.limits.items()},
            weight=spec.weight or None,
            replicas=spec.replicas,
        ),
    }
    return {f"{at}.{name}": value for at, block in blocks.items() for name, value in block.items()}


def _set(**fields: object) -> dict[str, object]:
    return {name: value for name, value in fields.items() if value not in (None, "", [], {})}


def joined(earlier: Iterable[Patch], patches: Iterable[Patch]) -> Iterator[Patch]:
    """Yield the patches. One that widens a list keeps what an earlier one has added to it."""
    lists: dict[object, Any] = {
        (patch.target, patch.path): patch.after
        for patch in earlier
        if patch.path[:1] == ("requirements",)
    }
    for patch in patches:
        added = (
            entry for entry in lists.get((patch.target, patch.path)) or () if entry.operator == "In"
        )
        if not (values := [value for entry in added for value in entry.values]):
            yield patch
            continue
        after: Any = patch.after
        entries = (
            replace(entry, values=tuple(dict.fromkeys([*values, *entry.values])))
            if entry.operator == "In"
            else entry
            for entry in after
        )
        yield replace(patch, after=tuple(entries))


def differing(one: NodePoolSpec, other: NodePoolSpec) -> list[str]:
    """List the record's fields in which two specs differ."""
    patches = KIND.compare("", NodePool("", one), NodePool("", other))
    changed = {patch.path[0] for patch in patches}
    return [name for name in NodePoolSpec.__struct_fields__ if name in changed]


def spelt(field: str) -> str:
    return _SPELLINGS.get(field, field)


def changes_shown(before: NodePoolSpec | None, after: NodePoolSpec) -> Iterator[Change]:
    """Yield each changed field in a reader's words. Of a new pool, those that are no default."""
    fields = differing(before or NodePoolSpec(), after)
    # A list that gains its first entry is no longer empty, which needs no line of its own.
    if before is None or not {"labels", "annotations_digest", *_TAINTS}.isdisjoint(fields):
        fields = [name for name in fields if name != "empty_in_template"]
    for name in fields:
        if name != "requirements":
            yield Change(spelt(name), _shown(before, name) if before else None, _shown(after, name))
            continue
        old, new = _by_key(before.requirements if before else ()), _by_key(after.requirements)
        for key in old | new:
            if _meaning((name,), old.get(key)) != _meaning((name,), new.get(key)):
                was = _phrased(old[key]) if key in old else None
                yield Change(key, was, _phrased(new.get(key, ())))


def _by_key(requirements: Selector) -> dict[str, Selector]:
    """Group the entries under the standard keys, as Karpenter reads them."""
    entries: dict[str, Selector] = defaultdict(tuple)
    for entry in requirements:
        entries[keys.ALIASES.get(entry.key, entry.key)] += (entry,)
    return dict(entries)


def _by_name(requirements: Selector) -> dict[str, Selector]:
    entries: dict[str, Selector] = defaultdict(tuple)
    for entry in requirements:
        entries[_in_order(entry).name] += (entry,)
    return dict(entries)


def _in_order(entry: Requirement) -> Requirement:
    key = keys.ALIASES.get(entry.key, entry.key)
    return replace(entry, key=key, values=tuple(sorted(entry.values)))


def _phrased(written: Selector) -> Value:
    entries = sorted(set(map(_in_order, written)), key=repr)
    if len(entries) == 1 and entries[0].operator == "In" and not entries[0].min_values:
        return entries[0].values
    phrases = (
        f"{entry.operator} {', '.join(entry.values)}".strip()
        + (f" (minValues {entry.min_values})" if entry.min_values else "")
        for entry in entries
    )
    return "; ".join(phrases) or "any"


def _shown(spec: NodePoolSpec, name: str) -> Value:
    value: Any = getattr(spec, name)
    if name == "limits":
        value = tuple(f"{key}={in_units(key, amount)}" for key, amount in sorted(value.items()))
    elif name == "labels":
        value = tuple(f"{key}={text}" for key, text in sorted(value.items()))
    elif name in (*_TAINTS, "budgets"):
        value = tuple(map(str, value))
    if value in (None, (), ""):
        return "none"
    return value if isinstance(value, tuple) else str(value)

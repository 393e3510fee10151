"""The kinds of object that can be patched. A new one is a module here, and a line in `KINDS`."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from msgspec.structs import replace

from bot.kinds import (
    autoscaler,
    budget,
    node_class,
    node_group,
    node_pool,
    scaler,
    version,
    volume,
    workload,
)
from bot.kinds.kind import Kind, Objects
from bot.model.changes import Change, Value
from bot.model.patches import Patch, Target

__all__ = [
    "KINDS",
    "Objects",
    "apply",
    "as_change",
    "as_changes",
    "by_target",
    "live_values",
    "named",
]

# In the order of application: a budget counts the pods that its workloads' patches leave.
KINDS: tuple[Kind[Any], ...] = (
    node_pool.KIND,
    node_class.KIND,
    node_group.KIND,
    autoscaler.KIND,
    *workload.KINDS,
    scaler.KIND,
    budget.KIND,
    volume.KIND,
    version.KIND,
)
_BY_NAME = {kind.name: kind for kind in KINDS}


def named(kind: str) -> Kind[Any]:
    return _BY_NAME[kind]


def by_target(patches: Iterable[Patch]) -> dict[Target, list[Patch]]:
    grouped = defaultdict(list)
    for patch in patches:
        grouped[patch.target].append(patch)
    return dict(grouped)


def apply(objects: Objects, patches: Iterable[Patch]) -> Objects:
    grouped = by_target(patches)
    for kind in KINDS:
        if own := {target: some for target, some in grouped.items() if target.kind == kind.name}:
            objects = kind.apply(objects, own)
    return objects


def as_change(patch: Patch, pool: Target) -> Change:
    """Return a patch of a proposal for `pool` as a reader sees it."""
    change = _BY_NAME[patch.target.kind].as_change(patch)
    if change.target or patch.target == pool:
        return change
    return replace(change, target=str(patch.target))


def as_changes(patches: Iterable[Patch], pool: Target) -> tuple[Change, ...]:
    """Return the patches of a proposal for `pool`, which may create or delete whole objects."""
    changes: list[Change] = []
    for target, own in by_target(patches).items():
        whole = _BY_NAME[target.kind].as_whole(own)
        changes += whole or [as_change(patch, pool) for patch in own]
    return tuple(changes)


def live_values(objects: Objects, changes: Sequence[Change]) -> dict[Change, Value | None]:
    """Return what the field of each change is now. One whose object has gone is left out."""
    targets = {change.target: Target.parse(change.target) for change in changes}
    places = {(target.namespace, target.name) for target in targets.values()}
    now: dict[str, dict[str, Value | None]] = defaultdict(dict)
    for kind in KINDS:
        for target, found in kind.live(objects).items():
            if not target.makes_nodes and (target.namespace, target.name) in places:
                for path, value in kind.values(found).items():
                    same = kind.as_change(Patch(target, path, value, value))
                    now[same.target][same.field] = same.before
    return {
        change: now[change.target].get(change.field) for change in changes if change.target in now
    }

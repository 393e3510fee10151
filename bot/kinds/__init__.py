"""The kinds of object that can be patched. A new one is a module here, and a line in `KINDS`."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from bot.kinds import node_class, node_group, node_pool
from bot.kinds.kind import Kind, Objects
from bot.model.changes import Change
from bot.model.patches import Patch, Target

__all__ = ["KINDS", "Objects", "apply", "as_change", "by_target"]

KINDS: tuple[Kind[Any], ...] = (
    node_pool.KIND,
    node_class.KIND,
    node_group.KIND,
)
_BY_NAME = {kind.name: kind for kind in KINDS}


def by_target(patches: Iterable[Patch]) -> dict[Target, list[Patch]]:
    grouped = defaultdict(list)
    for patch in patches:
        grouped[patch.target].append(patch)
    return dict(grouped)


def apply(objects: Objects, patches: Iterable[Patch]) -> Objects:
    for target, own in by_target(patches).items():
        objects = _BY_NAME[target.kind].apply(objects, target, own)
    return objects


def as_change(patch: Patch) -> Change:
    return _BY_NAME[patch.target.kind].as_change(patch)

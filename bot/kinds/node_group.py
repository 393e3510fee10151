"""Managed node groups. A path is one of Terraform's arguments."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from msgspec.structs import asdict, replace

from bot.kinds.kind import Kind, Objects, Values
from bot.model.changes import COPY_OF, EXISTS, Change, Value
from bot.model.difference import GroupChange
from bot.model.node_groups import (
    CAPACITY_TYPE,
    DESIRED_SIZE,
    INSTANCE_TYPES,
    SUCCESSOR,
    GroupDefinition,
    successor_name,
)
from bot.model.patches import NODE_GROUP, Patch, Rollout, Target

# The path of a patch that changes nothing, and stands for an AMI that AWS may have released.
LATEST_IMAGE = ("latest_image",)


def _live(objects: Objects) -> dict[Target, GroupDefinition]:
    return {Target(NODE_GROUP, name): group for name, group in objects.groups.items()}


def _put(objects: Objects, groups: Mapping[Target, GroupDefinition]) -> Objects:
    return replace(objects, groups={target.name: group for target, group in groups.items()})


def _values(group: GroupDefinition) -> Values:
    return {(name,): value for name, value in asdict(group).items()}


def _with_values(group: GroupDefinition, values: Values) -> GroupDefinition:
    """Return the group with the values. One that the record lacks counts only for its rollout."""
    return replace(group, **{name: values[name,] for name in GroupDefinition.__struct_fields__})


def _as_change(patch: Patch) -> Change:
    before = None if patch.before is None else _written(patch.before)
    return Change(patch.path[0], before, _written(patch.after))


def _written(value: Any) -> Value:
    return value if isinstance(value, tuple) else str(value)


def _as_whole(patches: Sequence[Patch]) -> list[Change] | None:
    """Spell a deletion, or a move: its first pull request makes the changes to a copy."""
    old = patches[0].target
    if any(not patch.path and patch.after is None for patch in patches):
        return [Change(EXISTS, "yes", (), str(old))]
    move = next((patch for patch in patches if patch.path == (SUCCESSOR,)), None)
    if move is None:
        return None
    new = str(Target(NODE_GROUP, str(move.after)))
    changes = (replace(_as_change(patch), target=new) for patch in patches if patch is not move)
    return [Change(COPY_OF, None, old.name, new), *changes]


KIND = Kind(NODE_GROUP, _live, _put, _values, _with_values, _as_change, as_whole=_as_whole)


def move_of(group: Target) -> Patch:
    """Return the patch by which a new group takes this one's other patches, and its place."""
    return Patch(group, (SUCCESSOR,), None, successor_name(group.name), "replace")


def patches_between(name: str, before: GroupDefinition, after: GroupDefinition) -> Iterator[Patch]:
    """Yield the patches for new types, sizes or a new purchase option."""
    for patch in KIND.compare(name, before, after):
        is_new_group = patch.path[0] in (INSTANCE_TYPES, CAPACITY_TYPE)
        yield replace(patch, rollout="replace") if is_new_group else patch


def patches_in(change: GroupChange) -> list[Patch]:
    """Return a change of Terraform as patches, each with what Terraform does about it."""
    patches = {p.path: p for p in KIND.compare(change.name, change.before, change.after)}
    target = Target(NODE_GROUP, change.name)
    rollouts: dict[Rollout, dict[str, tuple[str, str]]] = {
        "in-place": change.in_place,
        "rolling": change.rolling,
        "replace": change.replacing,
    }
    for rollout, arguments in rollouts.items():
        for name, (old, new) in arguments.items():
            if name in GroupDefinition.__struct_fields__:
                before, after = (
                    getattr(side, name, None) for side in (change.before, change.after)
                )
                patches[name,] = Patch(target, (name,), before, after, rollout)
            else:
                patches[name,] = Patch(target, (name,), old, new, rollout)
    if not patches and change.after:  # any apply sets the size, whatever the autoscaler made of it
        size = change.after.desired_size
        patches[DESIRED_SIZE,] = Patch(target, (DESIRED_SIZE,), size, size)
    if change.follows_latest_image:
        patches[LATEST_IMAGE] = Patch(target, LATEST_IMAGE, True, True)
    return list(patches.values())


def arguments_with(rollout: Rollout, patches: Sequence[Patch]) -> dict[str, tuple[str, str]]:
    """Return the old and new value of each argument that is carried out in that way."""
    return {
        patch.path[0]: (str(patch.before), str(patch.after))
        for patch in patches
        if patch.path and patch.rollout == rollout
    }

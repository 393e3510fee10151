"""A change to one field of a pool."""

from collections.abc import Iterable

from msgspec.structs import replace

from bot.model.karpenter import NodePoolSpec
from bot.model.labels import Requirement
from bot.model.record import Record

POLICY = "consolidationPolicy"
CONSOLIDATE_AFTER = "consolidateAfter"
DISRUPTION_FIELDS = (POLICY, CONSOLIDATE_AFTER)

Value = str | tuple[str, ...]


class Change(Record):
    """`field` is a disruption setting, or a requirement's key with its `In` values in order."""

    field: str
    before: Value | None
    after: Value


def change_to(spec: NodePoolSpec, field: str, value: Value) -> Change:
    settings = {POLICY: spec.consolidation_policy, CONSOLIDATE_AFTER: spec.consolidate_after}
    lists = (entry.values for entry in spec.requirements if _lists_values(entry, field))
    return Change(field, settings.get(field) or next(lists, None), value)


def apply_changes(spec: NodePoolSpec, changes: Iterable[Change]) -> NodePoolSpec:
    for change in changes:
        if isinstance(change.after, tuple):
            spec = _with_values(spec, change.field, change.after)
        elif change.field == POLICY:
            spec = replace(spec, consolidation_policy=change.after)
        elif change.field == CONSOLIDATE_AFTER:
            spec = replace(spec, consolidate_after=change.after)
        else:
            raise ValueError(f"{change.field} takes a list of values")
    return spec


def _lists_values(entry: Requirement, key: str) -> bool:
    return entry.key == key and entry.operator == "In"


def _with_values(spec: NodePoolSpec, key: str, values: tuple[str, ...]) -> NodePoolSpec:
    """Entries on one key intersect, so every `In` entry gets the values."""
    if not any(_lists_values(entry, key) for entry in spec.requirements):
        return replace(spec, requirements=(*spec.requirements, Requirement(key, "In", values)))
    requirements = tuple(
        replace(entry, values=values) if _lists_values(entry, key) else entry
        for entry in spec.requirements
    )
    return replace(spec, requirements=requirements)

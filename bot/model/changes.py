"""A change to one field, as a reader sees it and as `nodeopt edit` takes it."""

import re
from collections.abc import Iterable
from typing import Any

from msgspec.structs import asdict, replace

from bot.model.duration import parse_timer
from bot.model.karpenter import NodePoolSpec
from bot.model.labels import requirement_named
from bot.model.record import Record

POLICY = "consolidationPolicy"
CONSOLIDATE_AFTER = "consolidateAfter"
DISRUPTION_FIELDS = (POLICY, CONSOLIDATE_AFTER)
# These two fields stand for a whole object.
COPY_OF = "copy of"  # it is new: a copy of the object named in `after`, with its other changes
EXISTS = "exists"  # with an empty `after`, it is deleted
_STEP = re.compile(r"\[([^\]]+)\]|([^.\[]+)")
_TIMERS = ("consolidate_after", "expire_after", "termination_grace_period")

Value = str | tuple[str, ...]


class Change(Record):
    """One field's old and new value. An empty `after` removes the field.

    A NodePool's field is a disruption setting, or a requirement's name with its values in
    order. A node group's is an argument. Any other object's is a path in its manifest, and so is a
    new NodePool's, whose values are JSON.
    """

    field: str
    before: Value | None
    after: Value
    target: str = ""  # KIND/NAMESPACE/NAME, unless it is the pool that the change is proposed for

    @property
    def name(self) -> str:
        """The field's last words, as people say it: `instance-size`, `main requests.cpu`."""
        steps: list[str] = [one or other for one, other in _STEP.findall(self.field)]
        if steps[0] not in ("spec", "metadata"):
            return self.field.rpartition("/")[2]
        if "resources" in steps:
            return f"{steps[-4]} {steps[-2]}.{steps[-1]}"
        return steps[-2] if steps[-1] == "value" else steps[-1].rpartition("/")[2]


def values_of(value: Value | None) -> tuple[str, ...]:
    return (value,) if isinstance(value, str) else value or ()


def copies_in(changes: Iterable[Change]) -> dict[str, str]:
    """Map the target of each new object to the name of the one that it is a copy of."""
    return {change.target: str(change.after) for change in changes if change.field == COPY_OF}


def change_to(spec: NodePoolSpec, field: str, value: Value) -> Change:
    settings = {POLICY: spec.consolidation_policy, CONSOLIDATE_AFTER: spec.consolidate_after}
    lists = (entry.values for entry in spec.requirements if entry.name == field)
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


def comparable(spec: NodePoolSpec) -> dict[str, Any]:
    """Return the spec's fields, so that two spellings of one setting are equal."""
    settings = asdict(replace(spec, empty_in_template=None))
    timers = {name: by_value(settings[name]) for name in _TIMERS}
    return settings | timers | {"consolidation_policy": policy_in_v1(spec.consolidation_policy)}


def by_value(timer: str | None) -> object:
    """Return the same value for `600s` and `10m`. Other text stays as it is."""
    try:
        return timer and parse_timer(timer)
    except ValueError:
        return timer


def policy_in_v1(policy: str) -> str:
    return "WhenEmptyOrUnderutilized" if policy == "WhenUnderutilized" else policy


def _with_values(spec: NodePoolSpec, name: str, values: tuple[str, ...]) -> NodePoolSpec:
    """Give the values to every entry of that name, since such entries intersect."""
    if not any(entry.name == name for entry in spec.requirements):
        return replace(spec, requirements=(*spec.requirements, requirement_named(name, values)))
    requirements = tuple(
        replace(entry, values=values) if entry.name == name else entry
        for entry in spec.requirements
    )
    return replace(spec, requirements=requirements)

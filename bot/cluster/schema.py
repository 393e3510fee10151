"""The parts that Kubernetes objects share.

Typed decoding is the allow-list: a field that no class here declares is never read, so it cannot
reach a report.
"""

from collections.abc import Collection, Iterable, Mapping
from datetime import datetime
from typing import Annotated, TypeVar, dataclass_transform

import msgspec
from msgspec import Meta, Struct, field

from bot.model.bounds import is_time
from bot.model.labels import Operator, Requirement, Selector, selector_of
from bot.model.nodes import StatusCondition, Taint
from bot.model.pods import NodeTerm, Owner

T = TypeVar("T")
Time = Annotated[datetime, Meta(tz=True)]


@dataclass_transform(frozen_default=True, kw_only_default=True, field_specifiers=(field,))
class Schema(Struct, frozen=True, rename="camel", gc=False, omit_defaults=True):
    """Part of an object, as the API server spells it."""


class Present(Schema):
    """A block that matters only by being there."""


class OwnerReference(Schema):
    kind: str
    name: str
    controller: bool = False


class ManagedFields(Schema):
    manager: str = ""
    subresource: str = ""


class Metadata(Schema):
    name: str = ""
    namespace: str = "default"
    resource_version: str = ""
    labels: dict[str, str] = field(default_factory=dict)
    annotations: dict[str, str] = field(default_factory=dict)
    owner_references: tuple[OwnerReference, ...] = ()
    managed_fields: tuple[ManagedFields, ...] = ()
    creation_timestamp: Time | None = None
    deletion_timestamp: Time | None = None

    @property
    def controller(self) -> Owner | None:
        owners = (Owner(ref.kind, ref.name) for ref in self.owner_references if ref.controller)
        return next(owners, None)


class Object(Schema):
    metadata: Metadata

    def record(self) -> object:
        """Return what a report keeps of this object, or None."""
        raise NotImplementedError

    def seen_at(self) -> datetime | None:
        """Return the latest moment that the object shows to have passed, to date the dump by."""
        return self.metadata.creation_timestamp


class Condition(Schema):
    type: str = ""  # a manifest's status may be any leftover
    status: str = ""
    reason: str = ""
    last_transition_time: Time | None = None
    last_heartbeat_time: Time | None = None

    def condition(self) -> StatusCondition:
        since = plausible(self.last_transition_time)
        return StatusCondition(self.type, self.status, self.reason, since)


class Expression(Schema):
    key: str
    operator: Operator
    values: tuple[str, ...] = ()
    min_values: int | None = None

    def requirement(self) -> Requirement:
        return Requirement(self.key, self.operator, self.values, self.min_values)


class LabelSelector(Schema):
    match_labels: dict[str, str] = field(default_factory=dict)
    match_expressions: tuple[Expression, ...] = ()

    def selector(self) -> Selector:
        return selector_of(self.match_labels) + requirements(self.match_expressions)


class NodeSelectorTerm(Schema):
    match_expressions: tuple[Expression, ...] = ()
    match_fields: tuple[Expression, ...] = ()

    def term(self) -> NodeTerm:
        return NodeTerm(requirements(self.match_expressions), requirements(self.match_fields))


class NodeSelector(Schema):
    node_selector_terms: tuple[NodeSelectorTerm, ...] = ()

    def terms(self) -> tuple[NodeTerm, ...]:
        return tuple(term.term() for term in self.node_selector_terms)


class TaintSchema(Schema):
    key: str
    effect: str
    value: str = ""


def requirements(expressions: tuple[Expression, ...]) -> Selector:
    return tuple(expression.requirement() for expression in expressions)


def taints(entries: tuple[TaintSchema, ...]) -> tuple[Taint, ...]:
    return tuple(Taint(entry.key, entry.effect, entry.value) for entry in entries)


def conditions(entries: Iterable[Condition]) -> tuple[StatusCondition, ...]:
    return tuple(entry.condition() for entry in sorted(entries, key=lambda entry: entry.type))


def plausible(moment: datetime | None) -> datetime | None:
    """Drop a time such as Go's zero, for which the whole report would be refused."""
    return moment if moment and is_time(moment) else None


def decode_as(json: msgspec.Raw | bytes, schema: type[T]) -> T:
    try:
        return msgspec.json.decode(json, type=schema)
    except msgspec.ValidationError:
        # Other clients write null where the API server leaves a field out.
        tidied = msgspec.json.encode(without_nulls(msgspec.json.decode(json)))
        return msgspec.json.decode(tidied, type=schema)


def only(keys: Collection[str], entries: Mapping[str, str]) -> dict[str, str]:
    return {key: value for key, value in entries.items() if key in keys}


def without_nulls(value: object) -> object:
    if isinstance(value, dict):
        return {key: without_nulls(item) for key, item in value.items() if item is not None}
    if isinstance(value, list):
        return [without_nulls(item) for item in value]
    return value

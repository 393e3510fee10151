"""Terraform's values, each with the sites in the source that could change it."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from decimal import Decimal
from enum import Enum, auto
from hashlib import blake2s
from typing import Any

from bot.sources.formats.terraform.syntax import SyntaxNode
from bot.sources.patterns import UNKNOWN_MARK
from renderers.yaml_splice import KeyPath


class ValueKind(Enum):
    LITERAL = auto()  # the node is the value
    GAP = auto()  # the node lacks a key that would override the value
    REFERENCE = auto()  # the node names a variable or local, and could be a literal instead
    TEXT = auto()  # the node is a heredoc or a file, and the value is what it renders
    DOCUMENT = auto()  # the node is a YAML or JSON file that holds the value at a key path


@dataclass(frozen=True, eq=False)
class Site:
    kind: ValueKind
    node: SyntaxNode
    current: Any  # the plain value that it now stands for
    keys: KeyPath = ()


@dataclass(frozen=True)
class Unknown:
    """Known only to Terraform. It differs whenever a known value that went into it does."""

    sketch: str  # its text, with a mark for each unknown part

    def may_be(self, text: str) -> bool:
        """Tell whether the known parts occur in the text, in order."""
        first, *others = UNKNOWN_MARK.split(self.sketch)
        at = len(first)
        for part in others:
            if (at := text.find(part, at)) < 0:
                return False
            at += len(part)
        return text.startswith(first) and text.endswith(others[-1])


@dataclass(frozen=True)
class Lazy:
    """An object whose attributes are evaluated one by one, unless it is used whole."""

    attribute: Callable[[str], "Value"]
    names: tuple[str, ...]  # of the attributes that the whole is known to depend on

    def __call__(self, name: str) -> "Value":
        return self.attribute(name)


class Invalid(Exception):
    """An error in Terraform too, and so one that `try` and `can` catch."""


@dataclass(frozen=True)
class Value:
    data: Any  # a scalar, a list or dict of values, `Unknown`, or a function from name to value
    sites: tuple[Site, ...] = ()  # the best to edit first
    is_set: bool = False
    # It may be a list or a map, whose items share a type, and not a tuple or an object.
    is_typed: bool = field(default=False, compare=False)

    @property
    def is_unknown(self) -> bool:
        return isinstance(self.data, Unknown) or callable(self.data)

    @property
    def plain(self) -> Any:
        if isinstance(self.data, list):
            return [item.plain for item in self.data]
        if isinstance(self.data, dict):
            return {key: item.plain for key, item in self.data.items()}
        if isinstance(self.data, Lazy):
            return unknown(*map(self.data, self.data.names)).data
        return unknown().data if callable(self.data) else self.data

    def walk(self) -> Iterator["Value"]:
        yield self
        if isinstance(self.data, list | dict):
            for item in self.data.values() if isinstance(self.data, dict) else self.data:
                yield from item.walk()

    def get(self, key: str) -> "Value":
        """Return the value under a key, or null if it is absent."""
        found: Value = NULL
        if callable(self.data):
            found = self.data(key)
        elif self.is_unknown:
            found = unknown(self, Value(key))
        elif isinstance(self.data, dict):
            found = self.data.get(key, NULL)
        return found

    def gaps(self, key: str, fallback: "Value") -> tuple[Site, ...]:
        """Return where this object could gain a key, to be read in place of the fallback."""
        if not isinstance(self.data, dict):
            return ()
        return tuple(
            Site(ValueKind.DOCUMENT, site.node, fallback.plain, (*site.keys, key))
            if site.kind is ValueKind.DOCUMENT
            else Site(ValueKind.GAP, site.node, fallback.plain, (key,))
            for site in self.sites
            if site.kind in (ValueKind.LITERAL, ValueKind.DOCUMENT)
            and isinstance(site.current, dict)
        )

    def after(self, sites: Iterable[Site]) -> "Value":
        return replace(self, sites=_once((*sites, *self.sites)))

    def before(self, sites: Iterable[Site]) -> "Value":
        return replace(self, sites=_once((*self.sites, *sites)))


NULL = Value(None)


def literal(data: Any, node: SyntaxNode) -> Value:
    return Value(data, (Site(ValueKind.LITERAL, node, Value(data).plain),))


def unknown(*inputs: Value) -> Value:
    digest = blake2s(ascii([value.plain for value in inputs]).encode(), digest_size=8)
    return Value(Unknown(f"unknown-{digest.hexdigest()}"))


def from_plain(data: Any, sites: tuple[Site, ...] = ()) -> Value:
    if isinstance(data, dict):
        return Value({str(key): from_plain(item, sites) for key, item in data.items()}, sites)
    if isinstance(data, list | tuple):
        return Value([from_plain(item, sites) for item in data], sites)
    return Value(data, sites)


def from_sketch(text: str, sites: tuple[Site, ...]) -> Value:
    return Value(Unknown(text) if UNKNOWN_MARK.search(text) else text, sites)


def sketched(data: Any) -> Any:
    """Return a plain value with the text of its mark in place of each unknown."""
    if isinstance(data, dict):
        return {key: sketched(item) for key, item in data.items()}
    if isinstance(data, list):
        return [sketched(item) for item in data]
    return data.sketch if isinstance(data, Unknown) else data


def sites_in(*values: Value) -> tuple[Site, ...]:
    return _once(site for value in values for part in value.walk() for site in part.sites)


def is_known(*values: Value) -> bool:
    return not any(part.is_unknown for value in values for part in value.walk())


def as_text(data: Any) -> str:
    """Convert a value as a template does. An unknown part leaves its mark."""
    if isinstance(data, Unknown):
        return data.sketch
    if isinstance(data, bool):
        return str(data).lower()
    if isinstance(data, float):
        return format(Decimal(repr(data)).normalize(), "f")
    if isinstance(data, str | int):
        return str(data)
    raise Invalid


def as_bool(value: Value) -> bool:
    text = as_text(value.data) if isinstance(value.data, bool | str) else None
    if text not in ("true", "false", "1", "0"):
        raise Invalid
    return text in ("true", "1")


def as_set(value: Value) -> Value:
    items = value.data
    if not (isinstance(items, list) and all(isinstance(v.data, str | Unknown) for v in items)):
        return unknown(value)
    # Two unknowns can look alike, so each stays.
    members = {(as_text(v.data), i * v.is_unknown): v for i, v in enumerate(items)}
    return Value([members[key] for key in sorted(members)], value.sites, is_set=True)


def items_of(value: Value) -> list[tuple[Value, Value]]:
    """List keys and values, in Terraform's order."""
    if isinstance(value.data, dict):
        return [(Value(key), value.data[key]) for key in sorted(value.data)]
    if isinstance(value.data, list):
        return [(item if value.is_set else Value(i), item) for i, item in enumerate(value.data)]
    raise Invalid


def instances_of(collection: Value) -> list[tuple[Value, Value]]:
    """List the instances that a collection makes. An unknown one makes one unknown instance."""
    if collection.is_unknown:
        return [(unknown(), unknown(collection))]
    return items_of(collection) if isinstance(collection.data, list | dict) else []


def merged(*layers: Value) -> Value:
    """Merge maps. The last layer wins, and each is a place to override those below it."""
    entries: dict[str, Value] = {}
    sites: tuple[Site, ...] = ()
    for layer in layers:
        if layer.is_unknown:
            return unknown(*layers)
        if isinstance(layer.data, dict):
            entries = {k: v.before(layer.gaps(k, v)) for k, v in entries.items()} | layer.data
            sites = (*layer.sites, *sites)
    return Value(entries, _once(sites))


def _once(sites: Iterable[Site]) -> tuple[Site, ...]:
    return tuple(dict.fromkeys(sites))

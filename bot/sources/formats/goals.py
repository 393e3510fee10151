"""One field to change in a rendered object, and the edits that are tried for it."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from types import MappingProxyType
from typing import Any, NamedTuple

from bot.model.requests import FieldChange
from bot.sources.documents import UNRENDERED, Object, dig
from bot.sources.fields import with_changes, write_of
from renderers import yaml_splice as yaml


class Assignment(NamedTuple):
    """The one `name=value` that changes within a flag, or a list such as `a=1,b=2`."""

    name: str
    old: str | None
    new: str


@dataclass(frozen=True, eq=False)
class Goal:
    name: str  # of the live object
    found: Object  # as it is rendered before the edit
    change: FieldChange

    @cached_property
    def at(self) -> yaml.KeyPath:
        """The field by keys and positions, or the list that gains an item."""
        return write_of(self.found, self.change)[0]

    @cached_property
    def value(self) -> Any:
        """What is to stand there. None is a removal."""
        return write_of(self.found, self.change)[1]

    @cached_property
    def old(self) -> Any:
        return yaml.value_at(self.found, self.at)

    @cached_property
    def added(self) -> Any:
        """The item that a list gains, if that is the change."""
        return self.value[-1] if len(self.at) < len(self.change.path) else None

    @cached_property
    def assignment(self) -> Assignment | None:
        before, after = (None, self.added) if self.added else (self.old, self.value)
        old, new = _assignments(before), _assignments(after)
        changed = [name for name, value in new.items() if old.get(name) != value]
        if len(changed) != 1:
            return None
        return Assignment(changed[0].lstrip("-"), old.get(changed[0]), new[changed[0]])

    @property
    def kind(self) -> str:
        return str(self.found.get("kind"))

    @property
    def is_stand_in(self) -> bool:
        """Whether the object only shows the values of a chart from elsewhere."""
        return self.kind == UNRENDERED

    @cached_property
    def names(self) -> list[str]:
        """The object's, and those of the list items on the way, such as a container's."""
        steps = zip(self.at, self.change.path, strict=False)
        return [self.name, *(name for step, name in steps if isinstance(step, int))]

    def block(self, depth: int) -> Any:
        """Return what the first `depth` steps lead to, as it should be after the edit."""
        return yaml.value_at(with_changes(self.found, [self.change]), self.at[:depth])

    def is_document(self, document: object) -> bool:
        """Tell whether this may be the object or a patch to it, before any prefix or suffix."""
        name = dig(document, "metadata", "name")
        return dig(document, "kind") == self.kind and isinstance(name, str) and name in self.name

    def removals(self, path: str, at: yaml.KeyPath) -> list["Attempt"]:
        """Return the two ways to be rid of a key. `null` also drops a chart's or a base's value."""
        if self.is_stand_in:  # the chart's defaults are unknown
            return [splice(path, at, None)]
        return [Attempt(path, lambda text: yaml.drop(text, at)), splice(path, at, None)]


class Attempt(NamedTuple):
    path: str
    rewrite: Callable[[str], str]  # of the file's text. Raises `YamlError`
    needs_obstacle: bool = False  # it is right only once a better edit has proved to be shared
    also: Mapping[str, str] = MappingProxyType({})  # other files' new texts, which go with it


# One idea, in several places. The others are tried only if the first works but is ruled out.
Alternatives = Iterable[Attempt]


def splice(path: str, at: yaml.KeyPath, value: Any) -> Attempt:
    return Attempt(path, lambda text: yaml.put(text, at, value))


def replacement(path: str, text: str, needs_obstacle: bool = False) -> Attempt:
    return Attempt(path, lambda _: text, needs_obstacle)


def _assignments(text: object) -> dict[str, str]:
    if not isinstance(text, str) or "=" not in text:
        return {}
    parts = [text] if text.startswith("-") else text.split(",")
    return {name.strip(): value for name, _, value in (part.partition("=") for part in parts)}

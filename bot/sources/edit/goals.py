"""What an experiment is after, and what it tries."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, runtime_checkable

from bot.sources.documents import dig
from bot.sources.formats.units import Edited
from renderers import yaml_splice as yaml


@dataclass(frozen=True)
class Goal:
    """One field of one pool, in the terms of what is rendered."""

    pool: str
    field: str
    value: str | list[str]
    rendered: Any  # the requirements or the disruption settings, before the edit

    @property
    def is_requirement(self) -> bool:
        return isinstance(self.value, list)

    @property
    def is_new(self) -> bool:
        return self.old is None

    @property
    def old(self) -> Any:
        if not self.is_requirement:
            return dig(self.rendered, self.field)
        return next((one.get("values") for one in self.rendered or () if self.is_entry(one)), None)

    @property
    def entry(self) -> dict[str, Any]:
        return {"key": self.field, "operator": "In", "values": self.value}

    @property
    def block(self) -> Any:
        """`rendered`, as it should be after the edit."""
        if not self.is_requirement:
            return (self.rendered or {}) | {self.field: self.value}
        if self.is_new:
            return [*(self.rendered or ()), self.entry]
        return [one | self.entry if self.is_entry(one) else one for one in self.rendered]

    def is_entry(self, found: object) -> bool:
        return (dig(found, "key"), dig(found, "operator")) == (self.field, "In")

    def is_met_by(self, block: Any) -> bool:
        """A template may put a new requirement anywhere among the others."""
        if self.is_new and isinstance(block, list):
            return bool(sorted(block, key=self.is_entry) == self.block)
        return bool(block == self.block)


class Attempt(Protocol):
    @property
    def path(self) -> str: ...

    def applied_to(self, text: str) -> str:
        """Raises `YamlError`."""


# One idea, in several places. The next is tried only if this one works but is shared.
Alternatives = Sequence[Attempt]


@dataclass(frozen=True)
class Splice:
    path: str
    at: yaml.KeyPath
    value: Any

    def applied_to(self, text: str) -> str:
        return yaml.put(text, self.at, self.value)


@runtime_checkable
class HoldsBack(Protocol):
    """A unit whose deployer overlooks a change to some of its files."""

    def holds_back(self, path: str) -> str | None: ...


@runtime_checkable
class Overridable(Protocol):
    """A unit that knows where a new key could go."""

    def overrides(self, goal: Goal, edited: Edited) -> Iterator[Alternatives]: ...

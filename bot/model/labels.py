"""One type for every condition on labels: selectors, affinity, allowed types and drift."""

import operator
import re
from collections.abc import Mapping
from typing import Literal, get_args

from bot.model import keys
from bot.model.record import Stored

Labels = Mapping[str, str]
Operator = Literal["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt", "Gte", "Lte"]

_COMPARISONS = {"Gt": operator.gt, "Lt": operator.lt, "Gte": operator.ge, "Lte": operator.le}
_INTEGER = re.compile(r"[+-]?[0-9]{1,19}")


class Requirement(Stored):
    key: str
    operator: Operator
    values: tuple[str, ...] = ()
    min_values: int | None = None

    @property
    def name(self) -> str:
        return requirement_name(self.key, self.operator)

    def allows(self, value: str | None) -> bool:
        """Tell whether the label may have this value; None is a missing label."""
        match self.operator:
            case "In":
                return value in self.values
            case "NotIn":
                return value not in self.values
            case "Exists":
                return value is not None
            case "DoesNotExist":
                return value is None
        if value is None or len(self.values) != 1:
            return False
        if not (_INTEGER.fullmatch(value) and _INTEGER.fullmatch(self.values[0])):
            return False
        return bool(_COMPARISONS[self.operator](int(value), int(self.values[0])))

    def __str__(self) -> str:
        if self.operator == "In" and len(self.values) == 1:
            return f"{self.key}={self.values[0]}"
        return f"{self.key} {self.operator} {', '.join(self.values)}".rstrip()


def requirement_name(key: str, operator: str) -> str:
    """Return what an edit calls a requirement: the key of an `In` list, or else `KEY:OPERATOR`."""
    return key if operator == "In" else f"{key}:{operator}"


def requirement_named(name: str, values: tuple[str, ...] = ()) -> Requirement:
    key, _, written = name.rpartition(":")
    for known in get_args(Operator):
        if key and known == written != "In":
            return Requirement(key, known, values)
    return Requirement(name, "In", values)


# Requirements that must all hold. An empty selector matches everything.
Selector = tuple[Requirement, ...]


def matches(selector: Selector, labels: Labels) -> bool:
    return first_unmet(selector, labels) is None


def first_unmet(selector: Selector, labels: Labels) -> Requirement | None:
    for requirement in selector:
        if not requirement.allows(labels.get(requirement.key)):
            return requirement
    return None


def selector_of(labels: Labels) -> Selector:
    return tuple(Requirement(key, "In", (value,)) for key, value in sorted(labels.items()))


def with_aliases(labels: Labels) -> dict[str, str]:
    """Return the labels under their standard keys and under every older spelling."""
    every = dict(labels)
    for alias, key in keys.ALIASES.items():
        if alias in labels and key not in labels:
            every[key] = labels[alias]
    for alias, key in keys.ALIASES.items():
        if key in every and alias not in labels:
            every[alias] = every[key]
    return every

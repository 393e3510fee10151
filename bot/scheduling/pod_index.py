"""Pods filed by label, and selectors filed the same way, so that few are tried on each other."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Generic, TypeVar

from bot.model.labels import Labels
from bot.model.pods import PodSelector

Item = TypeVar("Item")

# A namespace and a label. None stands for any.
_Heading = tuple[str | None, tuple[str, str] | None]


class PodIndex(Generic[Item]):
    """Items that stand for pods."""

    def __init__(self) -> None:
        self._filed: dict[_Heading, list[Item]] = defaultdict(list)

    def add(self, namespace: str, labels: Labels, item: Item) -> None:
        for heading in _headings_of(namespace, labels):
            self._filed[heading].append(item)

    def shortlist(self, selector: PodSelector) -> Iterable[Item]:
        """Return each item that the selector might select, once."""
        return chain.from_iterable(self._under(_narrowest(selector, self._filed)))

    def _under(self, headings: list[_Heading]) -> Iterator[list[Item]]:
        return (self._filed.get(heading, []) for heading in headings)


class SelectorIndex(Generic[Item]):
    """Items that stand for selectors. Each is filed under the label that the fewest share."""

    def __init__(self) -> None:
        self._filed: dict[_Heading, list[Item]] = defaultdict(list)

    def add(self, selector: PodSelector, item: Item) -> None:
        for heading in _narrowest(selector, self._filed):
            self._filed[heading].append(item)

    def shortlist(self, namespace: str, labels: Labels) -> list[Item]:
        """Return each item whose selector might select such a pod, once."""
        if not self._filed:
            return []
        headings = _headings_of(namespace, labels)
        return [item for heading in headings for item in self._filed.get(heading, ())]


def _headings_of(namespace: str, labels: Labels) -> list[_Heading]:
    return [(scope, label) for scope in (namespace, None) for label in (None, *labels.items())]


def _narrowest(selector: PodSelector, filed: dict[_Heading, list[Item]]) -> list[_Heading]:
    """Return the emptiest headings such that a selected pod is under exactly one of them."""
    if selector.labels is None:
        return []
    by_name = selector.namespace_labels is None
    scopes: list[str | None] = [*dict.fromkeys(selector.namespaces)] if by_name else [None]
    choices: list[list[_Heading]] = [
        [(scope, (entry.key, value)) for scope in scopes for value in dict.fromkeys(entry.values)]
        for entry in selector.labels
        if entry.operator == "In"
    ]
    if not choices:
        return [(scope, None) for scope in scopes]
    return min(choices, key=lambda choice: sum(len(filed.get(heading, ())) for heading in choice))

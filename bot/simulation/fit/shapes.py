"""Shapes of pods, and how to merge them when there are too many to search."""

import heapq
import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from bot.model.pods import HostPort, Pod, PodTerm, Spread

Unit = tuple[Pod, ...]  # pods that go to one node together; nearly always a single one

MOST_MERGED = 128  # shapes
_MOST_RULES = 4  # that stay resources: those with the most pods
_RATIOS = (1.05, 1.15, 1.3, 1.5, 1.75, 2, 3, 8, 1000)  # of a shape's largest request to its least


class Attachments(NamedTuple):
    driver: str


# Rules are resources too. A node has one of each host port, room for one of the pods that avoid
# each other, and room for `maxSkew` of those that spread over nodes.
Resource = str | HostPort | PodTerm | Spread | Attachments
_RULE = (HostPort, PodTerm, Spread)


class Traits(NamedTuple):
    requests: frozenset[tuple[Resource, int]]
    suits: bytes  # by kind, whether its labels and taints suit the pods
    admitted: bytes  # by node that stays, whether the pods there let these in. Empty if all do


@dataclass(eq=False)
class Shape:
    requests: dict[Resource, int]
    suits: bytes
    admitted: bytes
    rivals: list[list[Unit]]  # the units, grouped so that a node takes one of each group at most
    most: float = math.inf  # on one node
    unseen: Counter[Resource] = field(default_factory=Counter)  # requested beyond `requests`

    @property
    def count(self) -> int:
        return sum(map(len, self.rivals))

    def dealt(self, counts: Iterable[int]) -> Iterator[list[Unit]]:
        """Yield so many units for each node. The groups with the most left give one each."""
        waiting = [(-len(group), order, iter(group)) for order, group in enumerate(self.rivals)]
        heapq.heapify(waiting)
        for count in counts:
            hand: list[Unit] = []
            while len(hand) < count:
                turn = [heapq.heappop(waiting) for _ in range(min(count - len(hand), len(waiting)))]
                for left, order, group in turn:
                    hand.append(next(group))
                    if left < -1:
                        heapq.heappush(waiting, (left + 1, order, group))
            yield hand


def exact(units: Mapping[Traits, list[Unit]]) -> list[Shape]:
    return [
        Shape(dict(traits.requests), traits.suits, traits.admitted, [[unit] for unit in alike])
        for traits, alike in units.items()
    ]


def merged(units: Mapping[Traits, list[Unit]], for_bound: bool) -> list[Shape]:
    """Return shapes of pods of similar size, which keep only the most crowded rules.

    For a bound a shape asks for the least of its pods' requests, so that it rules no set out.
    For a search it asks for their mean, and the scheduler later moves what does not fit.
    """
    pods_by_rule: Counter[Resource] = Counter()
    for traits, alike in units.items():
        for resource, _ in traits.requests:
            if isinstance(resource, _RULE):
                pods_by_rule[resource] += len(alike)
    crowded = sorted(pods_by_rule, key=lambda rule: (-pods_by_rule[rule], repr(rule)))
    dropped = set(crowded[_MOST_RULES:])
    for ratio in _RATIOS:
        classes: dict[Hashable, list[Traits]] = defaultdict(list)
        for traits in units:
            size = frozenset(
                (resource, math.floor(math.log(amount, ratio)))
                for resource, amount in traits.requests
                if amount > 0 and resource not in dropped
            )
            classes[size, traits.suits].append(traits)
        if len(classes) <= MOST_MERGED:
            break
    return [
        _merge({traits: units[traits] for traits in members}, dropped, for_bound)
        for members in classes.values()
    ]


def _merge(units: Mapping[Traits, list[Unit]], dropped: set[Resource], for_bound: bool) -> Shape:
    amounts: dict[Resource, list[int]] = defaultdict(list)
    rivals: dict[Hashable, list[Unit]] = defaultdict(list)
    for traits, alike in units.items():
        for resource, amount in traits.requests:
            if amount > 0 and resource not in dropped:
                amounts[resource] += [amount] * len(alike)
        rules = frozenset(resource for resource, _ in traits.requests if resource in dropped)
        for unit in alike:
            rivals[rules or unit[0].key].append(unit)
    shape = Shape({}, next(iter(units)).suits, b"", list(rivals.values()))
    for resource, requested in amounts.items():
        if for_bound:
            shape.requests[resource] = min(requested)
            shape.unseen[resource] = sum(requested) - min(requested) * len(requested)
        else:
            shape.requests[resource] = -(-sum(requested) // len(requested))
    if not for_bound:  # it must reach as many nodes as its largest group has pods
        shape.most = shape.count // max(map(len, shape.rivals))
    return shape

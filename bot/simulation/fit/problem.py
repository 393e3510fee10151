"""The fit as numbers: a cutting-stock problem that knows nothing of Kubernetes."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]  # amounts are whole and below 2**53, so their sums are exact
Indices = NDArray[np.intp]
Mask = NDArray[np.bool_]

TOLERANCE = 1e-6


class Nodes(NamedTuple):
    """Nodes with their pods counted by shape: a whole set, or patterns to build one from."""

    kinds: Indices
    pods: Floats  # node by shape

    @classmethod
    def joined(cls, parts: Sequence["Nodes"]) -> "Nodes":
        kinds, pods = zip(*parts, strict=True)
        return cls(np.concatenate(kinds), np.concatenate(pods))

    def pick(self, which: Indices | Mask) -> "Nodes":
        return Nodes(self.kinds[which], self.pods[which])

    def times(self, copies: Floats) -> "Nodes":
        return self.pick(np.repeat(np.arange(len(copies)), copies.astype(np.intp)))

    def occupied(self) -> "Nodes":
        return self.pick(self.pods.sum(axis=1) > 0)

    def distinct(self) -> "Nodes":
        rows = np.column_stack([self.kinds, self.pods])
        index = {row.tobytes(): n for n, row in enumerate(rows)}
        return self.pick(np.array(list(index.values()), np.intp)).occupied()

    def trimmed(self, demand: Floats) -> "Nodes":
        """Return the nodes without the places that no pod needs."""
        placed = np.minimum(self.pods.cumsum(axis=0), demand)
        return Nodes(self.kinds, np.diff(placed, axis=0, prepend=0)).occupied()


@dataclass(frozen=True, eq=False)
class Problem:
    """A *shape* is pods that no rule tells apart, and a *kind* is such nodes.

    A *quota* limits the set as a whole: its share of Spot, or one use of a node that stays.
    """

    demand: Floats  # by shape
    requests: Floats  # shape by resource
    cost: Floats  # by kind
    room: Floats  # kind by resource
    most: Floats  # kind by shape: how many one node can hold
    uses: Floats  # kind by quota
    quotas: Floats
    bulk: Floats  # by shape: roughly what a pod costs. Never zero
    unseen: Floats  # by resource: what the pods of merged shapes request beyond `requests`

    @cached_property
    def penalty(self) -> float:
        """The cost of exceeding a quota by one: more than any node could save."""
        return 100 * float(self.cost.max()) + 1

    def no_nodes(self) -> Nodes:
        return Nodes(np.zeros(0, np.intp), np.zeros((0, len(self.demand))))

    def after(self, nodes: Nodes) -> Self:
        """Return what is left to do once these nodes are bought."""
        demand = np.maximum(self.demand - nodes.pods.sum(axis=0), 0)
        quotas = self.quotas - self.uses[nodes.kinds].sum(axis=0)
        return replace(self, demand=demand, most=np.minimum(self.most, demand), quotas=quotas)

    def only(self, shapes: Mask) -> Self:
        demand, requests, most = self.demand[shapes], self.requests[shapes], self.most[:, shapes]
        return replace(self, demand=demand, requests=requests, most=most, bulk=self.bulk[shapes])

    def within_quota(self) -> Mask:
        """Mark the kinds of which one more node may be bought."""
        return np.asarray(((self.uses <= 0) | (self.uses <= self.quotas + TOLERANCE)).all(axis=1))

    def affordable(self, nodes: Nodes) -> Nodes:
        """Return the nodes that the quotas allow. On-Demand earns quota, so it goes first."""
        nodes = nodes.pick(np.argsort(self.uses[nodes.kinds].sum(axis=1), kind="stable"))
        uses = self.uses[nodes.kinds]
        over = (uses > 0) & (uses.cumsum(axis=0) > self.quotas + TOLERANCE)
        return nodes.pick(over.sum(axis=1) == 0)

    def cost_of(self, nodes: Nodes) -> float:
        excess = np.maximum(self.uses[nodes.kinds].sum(axis=0) - self.quotas - TOLERANCE, 0)
        return float(self.cost[nodes.kinds].sum() + self.penalty * np.ceil(excess).sum())

    def undominated(self, candidates: Iterable[int]) -> list[int]:
        """Return the kinds that no other beats in every respect. Of equals, keep the first."""
        merits = np.column_stack([-self.cost, self.room, self.most, -self.uses])
        found: list[int] = []
        for kind in candidates:
            if not (merits[found] >= merits[kind]).all(axis=1).any():
                beaten = (merits[kind] >= merits[found]).all(axis=1)
                found = [other for other, out in zip(found, beaten, strict=True) if not out] + [
                    kind
                ]
        return found

    def on(self, kinds: Sequence[int]) -> Self:
        cost, room, most, uses = (
            column[kinds] for column in (self.cost, self.room, self.most, self.uses)
        )
        return replace(self, cost=cost, room=room, most=most, uses=uses)


def bulk_of(requests: Floats, cost: Floats, room: Floats) -> Floats:
    """Return, for each shape, the cost of its share of the node that suits it best."""
    for_sale = cost > 0
    share = (requests / np.maximum(room[for_sale], 1)[:, None]).max(axis=2)
    bulk: Floats = (share * cost[for_sale, None]).min(axis=0)
    return bulk


class Effort:
    """Steps left to spend, counted from the size of the work so that results never depend on time.

    A step is about a millisecond.
    """

    def __init__(self, steps: float) -> None:
        self.steps = steps
        self.random = np.random.default_rng(0)

    def __bool__(self) -> bool:
        return self.steps > 0

    def spend(self, steps: float) -> None:
        self.steps -= steps

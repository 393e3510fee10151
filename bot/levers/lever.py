"""A lever proposes patches of one sort, and never prices or judges them."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from bot.kinds import node_pool
from bot.model.changes import Change, apply_changes
from bot.model.patches import Patch
from bot.simulation.pool import KarpenterPool, NodeGroup, Pool

Alternatives = Iterator[Sequence[Patch]]


def _nothing(pool: Pool) -> Alternatives:
    return iter(())


class Lever(NamedTuple):
    """Each function gets the pool at its busiest, as the earlier levers leave it.

    It yields alternatives, the boldest first, so that the choice can stop short of what is unsafe.
    """

    name: str
    for_node_pool: Callable[[KarpenterPool], Alternatives] = _nothing
    for_node_group: Callable[[NodeGroup], Alternatives] = _nothing
    stands_alone: bool = False  # in a pull request of its own, since it has risks of its own

    def propose(self, pool: Pool) -> list[tuple[Patch, ...]]:
        if isinstance(pool, KarpenterPool):
            alternatives = self.for_node_pool(pool)
        else:
            assert isinstance(pool, NodeGroup)
            alternatives = self.for_node_group(pool)
        return list(dict.fromkeys(tuple(patches) for patches in alternatives if patches))


def patches_for(pool: KarpenterPool, changes: Iterable[Change]) -> list[Patch]:
    after = replace(pool.node_pool, spec=apply_changes(pool.spec, changes))
    return list(node_pool.KIND.compare(pool.name, pool.node_pool, after))

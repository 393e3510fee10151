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
        """List the alternatives that the pool's settings allow, each once."""
        if not pool.settings.allows(self.name):
            return []
        alternatives = _nothing(pool)
        if isinstance(pool, KarpenterPool):
            alternatives = self.for_node_pool(pool)
        elif isinstance(pool, NodeGroup) and pool.settings.allows("node-group-replacement"):
            alternatives = self.for_node_group(pool)
        return list(dict.fromkeys(tuple(patches) for patches in alternatives if patches))


def edited(pool: KarpenterPool, changes: Iterable[Change]) -> KarpenterPool:
    """Return the pool with the changes made, on today's nodes."""
    after = replace(pool.node_pool, spec=apply_changes(pool.spec, changes))
    report = pool.cluster.report
    node_pools = tuple(after if other.name == pool.name else other for other in report.node_pools)
    cluster = pool.cluster.with_pools_of(replace(report, node_pools=node_pools))
    return KarpenterPool(after, cluster, pool.hosts, pool.blockers)


def patches_for(pool: KarpenterPool, changes: Iterable[Change]) -> list[Patch]:
    after = replace(pool.node_pool, spec=apply_changes(pool.spec, changes))
    return list(node_pool.KIND.compare(pool.name, pool.node_pool, after))

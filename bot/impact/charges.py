"""What a change does to the charges that need no forecast: volumes, disks and the version's fee."""

from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from decimal import Decimal
from functools import cached_property
from typing import Any

from bot import kinds
from bot.kinds import volume
from bot.model.nodes import Node
from bot.model.patches import (
    AUTO_MODE_CLASS,
    NODE_CLASS,
    NODE_GROUP,
    NODE_POOL,
    VERSION,
    VOLUME,
    Patch,
    Target,
)
from bot.model.report import ClusterReport
from bot.pricing.extended_support import has_left_standard_support
from bot.pricing.prices import cents
from bot.simulation.week import Week

# The path of each node's `Disk`s, on the class or node group that sets them. Such a patch stands
# for the disks alone. An edit to a manifest is a patch of the class's fields, and gets a forecast.
DISKS = ("disks",)

NodeCounts = Mapping[Target, Decimal]  # by pool, as the mean over the week


def is_charge(patch: Patch) -> bool:
    return patch.target.kind in (VOLUME, VERSION) or patch.path == DISKS


class ChargeChanges:
    def __init__(self, patches: Sequence[Patch], week: Week, node_counts: NodeCounts) -> None:
        """Price the patches. A pool that `node_counts` lacks keeps the nodes that it has."""
        self._week, self._node_counts = week, node_counts
        self.pools: set[Target] = set()  # whose disks change
        changes = {
            target: self._change(target, own) for target, own in kinds.by_target(patches).items()
        }
        self.unknown = [target for target, change in changes.items() if change is None]
        self.monthly_change = cents(sum(filter(None, changes.values()), Decimal(0)))  # if known

    def _change(self, target: Target, patches: Sequence[Patch]) -> Decimal | None:
        if target.kind == VOLUME:
            return self._of_volume(target.name, patches)
        before: Any = patches[0].before
        after: Any = patches[-1].after
        cluster = self._week.cluster
        if target.kind == VERSION:
            fee = cluster.extended_support
            change = has_left_standard_support(after, cluster.now.date()) - fee.applies
            return None if fee.monthly is None else change * fee.monthly
        pools = self._pools_by_owner.get(target, ())
        self.pools.update(pools)
        old, new = map(cluster.disk_prices.total, (before, after))
        if old is None or new is None:
            return None
        return (new - old) * sum(map(self._count_of, pools))

    def _of_volume(self, name: str, patches: Sequence[Patch]) -> Decimal | None:
        volumes = self._week.cluster.volumes
        if (live := volumes.by_name.get(name)) is None:
            return None
        is_deleted = any(not patch.path and patch.after is None for patch in patches)
        old = volumes.monthly(live)
        new = Decimal(0) if is_deleted else volumes.monthly(volume.KIND.patched(live, patches))
        return None if old is None or new is None else new - old

    @cached_property
    def _pools_by_owner(self) -> dict[Target, dict[Target, list[Node]]]:
        return pools_by_disk_owner(self._week.cluster.report)

    def _count_of(self, pool: Target) -> Decimal:
        if pool in self._node_counts:
            return self._node_counts[pool]
        return self._mean_counts.get(pool.name, Decimal(0))

    @cached_property
    def _mean_counts(self) -> dict[str | None, Decimal]:
        history = self._week.cluster.history
        times = [load.at for load in history.week()]
        if len(times) < 2:
            return {name: Decimal(len(nodes)) for name, nodes in self._week.newest.nodes.items()}
        seen: Counter[str | None] = Counter()
        for life in history.nodes:
            if life.reported_at:
                first = bisect_left(times, life.started_at)
                seen[life.pool] += max(bisect_right(times, life.reported_at) - first, 0)
        return {name: Decimal(number) / len(times) for name, number in seen.items()}


def pools_by_disk_owner(report: ClusterReport) -> dict[Target, dict[Target, list[Node]]]:
    """Return the pools and their nodes, by the class or node group that sets their disks."""
    classes = {
        pool.name: Target(
            AUTO_MODE_CLASS if pool.spec.auto_mode else NODE_CLASS, pool.spec.node_class
        )
        for pool in report.node_pools
    }
    owners: dict[Target, dict[Target, list[Node]]] = defaultdict(lambda: defaultdict(list))
    for node in report.nodes:
        if node.deleted_at:
            continue
        if node.node_pool in classes:
            owners[classes[node.node_pool]][Target(NODE_POOL, node.node_pool)].append(node)
        elif node.node_group and not node.node_pool:
            group = Target(NODE_GROUP, node.node_group)
            owners[group][group].append(node)
    return dict(owners)

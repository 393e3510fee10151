"""A pool at its quiet, typical and busiest moments of the week."""

from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import datetime
from decimal import Decimal
from typing import Generic, NamedTuple, TypeVar

from bot.model.node_groups import GroupDefinition
from bot.model.report import ClusterReport
from bot.model.samples import size_of
from bot.simulation.blockers import blockers_of
from bot.simulation.cluster import Cluster
from bot.simulation.pool import KarpenterPool, Pool, pools_of

P = TypeVar("P", bound=Pool)


class Moment(NamedTuple, Generic[P]):
    pool: P
    share: Decimal  # of the week's reports, those that are most like this one


class Week:
    def __init__(
        self,
        newest: Cluster,
        reports: Sequence[ClusterReport],
        definitions: Mapping[str, GroupDefinition],
    ) -> None:
        self._newest = newest
        self._definitions = definitions
        self._earlier = {each.taken_at: each for each in reports if each is not newest.report}
        self._clusters: dict[datetime, Cluster] = {}

    def moments(self, pool: P) -> list[Moment[P]]:
        """Quietest first."""
        loads = [each for each in self._newest.history.week() if each.pools]
        sizes = {each.at: size_of(each.pools.get(pool.name)) for each in loads}
        newest = self._newest.report.taken_at
        usable = [at for at in sizes if at == newest or self._was_the_same(pool, at)]
        if len(usable) < 2:
            return [Moment(pool, Decimal(1))]

        def nearest(size: float, among: Sequence[datetime]) -> datetime:
            return max(among, key=lambda at: (-abs(sizes[at] - size), at))

        ordered = sorted(sizes.values())
        levels = (ordered[0], ordered[len(ordered) // 2], ordered[-1])
        chosen = list(dict.fromkeys(nearest(level, usable) for level in levels))
        like = Counter(nearest(size, chosen) for size in ordered)
        return [
            Moment(pool if at == newest else self._then(pool, at), Decimal(like[at]) / len(ordered))
            for at in chosen
        ]

    def _was_the_same(self, pool: Pool, at: datetime) -> bool:
        """A report from before the pool's last edit tells nothing of today's settings."""
        report = self._earlier.get(at)
        if report is None:
            return False
        types = {
            node.instance_type
            for node in report.nodes
            if node.pool == pool.name and not node.deleted_at
        }
        if not types or not types <= self._newest.catalogue.keys():
            return False
        then = report.node_pool(pool.name)
        return not isinstance(pool, KarpenterPool) or (then is not None and then.spec == pool.spec)

    def _then(self, pool: P, at: datetime) -> P:
        now = self._newest
        if at not in self._clusters:
            self._clusters[at] = Cluster(self._earlier[at], now.history, now.bill, now.settings, at)
        cluster = self._clusters[at]
        hosts = (host for host in cluster.hosts if host.node.pool == pool.name)
        blockers = [blocker for host in hosts for blocker in blockers_of(host, cluster)]
        pools = pools_of(cluster, blockers, self._definitions)
        return next(
            each for each in pools if each.name == pool.name and isinstance(each, type(pool))
        )

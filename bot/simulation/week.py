"""A cluster at the sampled moments of its week, and how much of the week each stands for."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from datetime import datetime
from decimal import Decimal
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from bot.model.changes import comparable
from bot.model.holds import Blocker
from bot.model.node_groups import GroupDefinition, group_capacity_type
from bot.model.nodes import Node
from bot.model.report import ClusterReport
from bot.model.samples import size_of
from bot.simulation.blockers import blockers_of
from bot.simulation.cluster import Cluster
from bot.simulation.forecast import Forecast, forecast
from bot.simulation.missing_kinds import gaps_in
from bot.simulation.pool import KarpenterPool


class Moment:
    """The nodes and pods of one report, under today's pools and classes."""

    def __init__(self, cluster: Cluster, blockers: Sequence[Blocker] | None = None) -> None:
        """`blockers` are all the cluster's, where they are known already."""
        self.cluster = cluster
        self.nodes: dict[str | None, list[Node]] = {}  # by pool
        for node in cluster.report.nodes:
            if node.deleted_at is None:
                self.nodes.setdefault(node.pool, []).append(node)
        self._blockers: dict[str, list[Blocker]] = {}
        if blockers is not None:
            self._blockers = {node.name: [] for node in cluster.report.nodes}
            for blocker in blockers:
                self._blockers[blocker.node].append(blocker)
        self._forecasts: dict[bytes, Forecast] = {}

    def blockers_on(self, nodes: Collection[str]) -> list[Blocker]:
        for name in nodes:
            if name not in self._blockers:
                host = self.cluster.scheduler.hosts[name]
                self._blockers[name] = list(blockers_of(host, self.cluster))
        return [blocker for name in nodes for blocker in self._blockers[name]]

    def forecast(
        self,
        pools: Sequence[KarpenterPool],
        drifted: Collection[str],
        focus: Sequence[str],
        borrows: bool = False,
    ) -> Forecast:
        """Make each forecast once, since the changes that a search compares share most of them."""
        specs = [(pool.name, pool.spec, pool.cluster.report.node_classes) for pool in pools]
        key = msgspec.json.encode([specs, sorted(drifted), focus, borrows])
        if key not in self._forecasts:
            self._forecasts[key] = forecast(pools, drifted, focus=focus, borrows=borrows)
        return self._forecasts[key]


class Weighted(NamedTuple):
    moment: Moment
    share: Decimal  # of the week's reports, those that are most like this one


class Week:
    def __init__(
        self,
        newest: Cluster,
        reports: Sequence[ClusterReport] = (),
        definitions: Mapping[str, GroupDefinition] | None = None,
        blockers: Sequence[Blocker] | None = None,
    ) -> None:
        """`reports` are the history's samples. `blockers` are the newest cluster's, if known."""
        self.cluster = newest
        self.newest = Moment(newest, blockers)
        self.groups = self._groups(definitions or {})
        self._earlier = {
            report.taken_at: report
            for report in reports
            if report.taken_at
            and report.taken_at != newest.report.taken_at
            and not any(gaps_in(report, newest.history))
        }
        self._moments: dict[datetime, Moment] = {}

    def earlier(self) -> list[Moment]:
        return [self._at(taken_at) for taken_at in self._earlier]

    def weighted(self, pools: Collection[str]) -> list[Weighted]:
        """Return the pools' quiet, typical and busiest moments, in that order, each once."""
        sizes = {
            load.at: sum(size_of(load.pools.get(name)) for name in pools)
            for load in self.cluster.history.week()
            if load.pools
        }
        newest = self.cluster.report.taken_at
        usable = [at for at in sizes if at == newest or self._shows_todays_settings(pools, at)]
        if len(usable) < 2:
            return [Weighted(self.newest, Decimal(1))]

        def nearest(size: float, among: Sequence[datetime]) -> datetime:
            return max(among, key=lambda at: (-abs(sizes[at] - size), at))

        ordered = sorted(sizes.values())
        levels = (ordered[0], ordered[len(ordered) // 2], ordered[-1])
        chosen = list(dict.fromkeys(nearest(level, usable) for level in levels))
        like = Counter(nearest(size, chosen) for size in ordered)
        return [Weighted(self._at(at), Decimal(like[at]) / len(ordered)) for at in chosen]

    def busiest(self, pool: str) -> Moment:
        return self.weighted([pool])[-1].moment

    def _shows_todays_settings(self, pools: Collection[str], at: datetime) -> bool:
        """A report from before a pool's last edit tells nothing of today's settings."""
        if (report := self._earlier.get(at)) is None:
            return False
        for name in pools:
            nodes = [node for node in report.nodes if node.pool == name and not node.deleted_at]
            if any(node.instance_type not in self.cluster.catalogue for node in nodes):
                return False
            now, then = self.cluster.report.node_pool(name), report.node_pool(name)
            if now and not (then and comparable(then.spec) == comparable(now.spec)):
                return False
            # A group that cannot be empty, and had no nodes, did not exist yet.
            if name in self.groups and not nodes and self.groups[name].min_size != 0:
                return False
        return True

    def _at(self, taken_at: datetime) -> Moment:
        now = self.cluster
        if taken_at == now.report.taken_at:
            return self.newest
        if taken_at not in self._moments:
            report = replace(
                self._earlier[taken_at],
                node_pools=now.report.node_pools,
                node_classes=now.report.node_classes,
            )
            cluster = Cluster(report, now.history, now.bill, now.settings, taken_at)
            self._moments[taken_at] = Moment(cluster)
        return self._moments[taken_at]

    def _groups(self, written: Mapping[str, GroupDefinition]) -> dict[str, GroupDefinition]:
        """Where Terraform was not read, a group's nodes stand for its definition."""
        seen = {
            name: GroupDefinition(
                instance_types=tuple(sorted({node.instance_type or "" for node in nodes})),
                capacity_type=group_capacity_type(nodes[0].capacity_type),
                is_read=False,
            )
            for name, nodes in self.newest.nodes.items()
            if name and nodes[0].node_group
        }
        return seen | dict(written)

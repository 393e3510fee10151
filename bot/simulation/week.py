"""A cluster at the sampled moments of its week, and how much of the week each stands for."""

from collections import Counter
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from copy import copy
from datetime import datetime
from decimal import Decimal
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from bot.model.blockers import Blocker
from bot.model.changes import comparable
from bot.model.node_groups import GroupDefinition, group_capacity_type, successors_among
from bot.model.nodes import Node
from bot.model.report import ClusterReport
from bot.model.samples import size_of
from bot.simulation.blockers import blockers_of
from bot.simulation.cluster import Cluster
from bot.simulation.forecast import Forecast, forecast
from bot.simulation.missing_kinds import gaps_in
from bot.simulation.pool import KarpenterPool

_MOST_PATCHED_WEEKS = 3  # that are kept, since each has its own copy of every pod's place

Patcher = Callable[["Moment"], "Moment"]


class Moment:
    """The nodes and pods of one report, under today's pools and classes."""

    def __init__(self, cluster: Cluster, blockers: Sequence[Blocker] | None = None) -> None:
        """Take all the cluster's `blockers`, where they are known already."""
        self.cluster = cluster
        self.unpatched: Moment | None = None  # where a change has given it other pods
        self.launched: frozenset[str] = frozenset()  # the nodes that those pods brought
        self.nodes = _nodes_by_pool(cluster.report)
        self._blockers: dict[str, list[Blocker]] = {}
        if blockers is not None:
            self._blockers = {node.name: [] for node in cluster.report.nodes}
            for blocker in blockers:
                self._blockers[blocker.node].append(blocker)
        self._forecasts: dict[bytes, Forecast] = {}

    def roughly(self) -> "Moment":
        other = copy(self)
        other.cluster, other._forecasts = self.cluster.roughly(), {}
        return other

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
        expires: bool = False,
    ) -> Forecast:
        """Make each forecast once, since the changes that a search compares share most of them."""
        if not pools:
            return Forecast({}, Decimal(0), (), ())
        specs = [(pool.name, pool.spec, pool.cluster.report.node_classes) for pool in pools]
        key = msgspec.json.encode([specs, sorted(drifted), focus, borrows, expires])
        if key not in self._forecasts:
            if expires and not (soon := self.forecast(pools, drifted, focus, borrows)).is_held_back:
                return soon
            self._forecasts[key] = forecast(
                pools, drifted, focus=focus, borrows=borrows, expires=expires
            )
        return self._forecasts[key]


class Weighted(NamedTuple):
    moment: Moment
    share: Decimal  # of the week's reports, those that are most like this one


class Week:
    """The newest moment, and earlier ones. Each of those is built when it is first asked for."""

    def __init__(
        self,
        newest: Cluster,
        reports: Sequence[ClusterReport] = (),
        definitions: Mapping[str, GroupDefinition] | None = None,
        blockers: Sequence[Blocker] | None = None,
    ) -> None:
        """Take the history's samples as `reports`, and the newest cluster's `blockers` if known."""
        self.cluster = newest
        self.newest = Moment(newest, blockers)
        self.groups = self._groups(definitions or {})
        self.successors = successors_among(self.groups)
        # The earlier pods of these groups are their successors' to hold, which no old report shows.
        self._handed_over = {
            old for old, new in self.successors.items() if new in self.newest.nodes
        }
        self._earlier = {
            report.taken_at: report
            for report in reports
            if report.taken_at
            and report.taken_at != newest.report.taken_at
            and not any(gaps_in(report, newest.history))
        }
        self._moments: dict[datetime, Moment] = {}
        self._nodes = {at: _nodes_by_pool(report) for at, report in self._earlier.items()}
        self._workloads: dict[datetime | None, dict[str | None, set[str]]] = {}
        self._origin: tuple[Callable[[datetime], Moment], Patcher] | None = None
        self._patched: dict[Hashable, Week] = {}

    @property
    def reports(self) -> list[ClusterReport]:
        """The samples as they were reported, the newest last."""
        return [*self._earlier.values(), self.cluster.report]

    def patched(self, key: Hashable, patch: Patcher) -> "Week":
        """Return the week with each report patched. Equal keys stand for equal patches."""
        if not (other := self._patched.pop(key, None)):
            other = copy(self)
            other.newest = patch(self.newest)
            other.cluster, other._origin = other.newest.cluster, (self._at, patch)
            other._moments, other._patched = {}, {}
        recent = [*self._patched.items(), (key, other)]
        self._patched = dict(recent[-_MOST_PATCHED_WEEKS:])
        return other

    def roughly(self) -> "Week":
        """Return the week with quicker forecasts, for figures that no pull request promises."""
        return self.patched(Moment.roughly, Moment.roughly)

    def earlier(self, pools: Collection[str]) -> list[Moment]:
        """Return the earlier moments at which any of the pools had nodes."""
        return [self._at(at) for at in self._times_with_nodes(pools)]

    def with_other_workloads(self, pools: Collection[str]) -> list[Moment]:
        """Return the earlier moments at which a pool ran a workload that it does not run now."""
        return [
            self._at(at)
            for at in self._times_with_nodes(pools)
            if any(self.workloads_gone(pool, self._earlier[at]) for pool in pools)
        ]

    def workloads_gone(self, pool: str, report: ClusterReport) -> set[str]:
        """Return the workloads that ran on the pool in an earlier report, and do not now."""
        return self._workloads_on(pool, report) - self._workloads_on(pool, self.cluster.report)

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

    def _times_with_nodes(self, pools: Collection[str]) -> list[datetime]:
        own = set(pools) - self._handed_over
        return [at for at, nodes in self._nodes.items() if not own.isdisjoint(nodes)]

    def _workloads_on(self, pool: str, report: ClusterReport) -> set[str]:
        if report.taken_at not in self._workloads:
            self._workloads[report.taken_at] = _workloads_by_pool(report)
        return self._workloads[report.taken_at].get(pool, set())

    def _shows_todays_settings(self, pools: Collection[str], at: datetime) -> bool:
        """Tell whether a report was taken after the pools' last edits."""
        if (report := self._earlier.get(at)) is None or self._handed_over.intersection(pools):
            return False
        for name in pools:
            nodes = self._nodes[at].get(name, [])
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
        if taken_at not in self._moments and self._origin:
            unpatched_at, patch = self._origin
            self._moments[taken_at] = patch(unpatched_at(taken_at))
        if taken_at not in self._moments:
            report = replace(
                self._earlier[taken_at],
                node_pools=now.report.node_pools,
                node_classes=now.report.node_classes,
            )
            cluster = Cluster(report, now.history, now.bill, now.settings, taken_at, now.price_list)
            cluster.newest, cluster.registry_answers = now, now.registry_answers
            self._moments[taken_at] = Moment(cluster)
        return self._moments[taken_at]

    def _groups(self, written: Mapping[str, GroupDefinition]) -> dict[str, GroupDefinition]:
        """Return each group's definition. Where Terraform was not read, its nodes stand for it."""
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


def _nodes_by_pool(report: ClusterReport) -> dict[str | None, list[Node]]:
    nodes: dict[str | None, list[Node]] = {}
    for node in report.nodes:
        if node.deleted_at is None:
            nodes.setdefault(node.pool, []).append(node)
    return nodes


def _workloads_by_pool(report: ClusterReport) -> dict[str | None, set[str]]:
    pool_of = {node.name: node.pool for node in report.nodes}
    workloads: dict[str | None, set[str]] = {}
    for pod in report.pods:
        if pod.movable:
            workloads.setdefault(pool_of.get(pod.node or ""), set()).add(pod.workload_key)
    return workloads

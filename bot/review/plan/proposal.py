"""The cluster before and after a change, with every changed pool and class applied together."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from operator import attrgetter

from msgspec.structs import replace

from bot.model.difference import ClassChange, Difference, PoolChange
from bot.model.holds import Blocker
from bot.model.karpenter import NodeClass, NodePool
from bot.model.record import Record
from bot.model.report import ClusterReport
from bot.review.plan.doubts import doubts_in
from bot.review.plan.drift import Drift, drift_of
from bot.review.plan.overlay import class_after, differing, pool_after
from bot.scheduling.scheduler import Host
from bot.scheduling.templates import node_class_of
from bot.simulation.blockers import blockers_of
from bot.simulation.blockers.placement import PLACEMENT_REASONS
from bot.simulation.cluster import Cluster
from bot.simulation.pool import KarpenterPool

_SIZING = attrgetter("ami_family", "kubelet", "disk_bytes", "uses_instance_store")


class Edit(Record):
    """One NodePool that the change reaches, itself or through its class."""

    name: str
    cause: PoolChange | ClassChange
    live: NodePool | None
    after: NodePool | None
    nodes: list[str]
    drift: Drift
    fields: list[str]  # of its spec, those that differ from today's

    @property
    def at_stake(self) -> Sequence[str]:
        """The nodes that will be replaced, or may be."""
        return self.nodes if self.drift.maybe else self.drift.nodes


class Proposal:
    """An object with faults is never applied, so it stays as it is."""

    def __init__(self, cluster: Cluster, difference: Difference) -> None:
        self.difference = difference
        self.today = cluster
        self.report = _applied(cluster.report, difference)
        self.nodes: dict[str | None, list[str]] = defaultdict(list)  # by NodePool
        for node in cluster.report.nodes:
            if node.deleted_at is None:
                self.nodes[node.node_pool].append(node.name)
        self._pools: dict[tuple[Cluster, tuple[str, ...]], KarpenterPool] = {}
        self._blockers: dict[str, list[Blocker]] = {}
        self.edits = {edit.name: edit for edit in self._edits()}

    @cached_property
    def before(self) -> Cluster:
        report = self._lenient(self.today.report)
        return self.today if report is self.today.report else self._cluster(report, [])

    @cached_property
    def after(self) -> Cluster:
        outdated = [
            edit.name
            for edit in self.edits.values()
            if edit.live
            and edit.after
            and _SIZING(node_class_of(edit.live, self.today.report))
            != _SIZING(node_class_of(edit.after, self.report))
        ]
        return self._cluster(self._lenient(self.report), outdated)

    def at(self, earlier: Cluster) -> "Proposal":
        """The same pools and change, with the nodes and pods of another moment."""
        now = self.today.report
        report = replace(earlier.report, node_pools=now.node_pools, node_classes=now.node_classes)
        return Proposal(self._cluster(report, []), self.difference)

    def pool_before(self, name: str) -> KarpenterPool | None:
        return self._pool(self.today.report.node_pool(name), self.before, (name,))

    def pool_after(self, name: str, also: str | None = None) -> KarpenterPool | None:
        """With today's nodes, and `also` those of another pool."""
        owners = tuple(dict.fromkeys([name, also or name]))
        return self._pool(self.report.node_pool(name), self.after, owners)

    def holders_of(self, nodes: Sequence[str]) -> list[Blocker]:
        """Less those with nowhere to go today, since the change may give them a place."""
        hosts = (self.today.scheduler.hosts[name] for name in nodes)
        for host in (each for each in hosts if each.node.name not in self._blockers):
            self._blockers[host.node.name] = list(blockers_of(host, self.today))
        every = (each for name in nodes for each in self._blockers[name])
        return [each for each in every if each.reason not in PLACEMENT_REASONS]

    def _pool(
        self, pool: NodePool | None, cluster: Cluster, owners: tuple[str, ...]
    ) -> KarpenterPool | None:
        if pool is None:
            return None
        if (key := (cluster, owners)) not in self._pools:
            nodes = [node for owner in owners for node in self.nodes[owner]]
            hosts = [cluster.scheduler.hosts[name] for name in nodes]
            self._pools[key] = KarpenterPool(pool, cluster, hosts, self.holders_of(nodes))
        return self._pools[key]

    def hosts_after(self, nodes: Sequence[str]) -> list[Host]:
        return [self.after.scheduler.hosts[name] for name in nodes]

    def _cluster(self, report: ClusterReport, outdated: list[str]) -> Cluster:
        today = self.today
        return Cluster(report, today.history, today.bill, today.settings, today.now, outdated)

    def _lenient(self, report: ClusterReport) -> ClusterReport:
        """A requirement that we cannot judge is taken to allow anything, so it fails no plan."""
        pools = []
        for pool in report.node_pools:
            doubts = set(doubts_in(pool, report, self.today.catalogue))
            sure = tuple(each for each in pool.spec.requirements if each not in doubts)
            pools.append(replace(pool, spec=replace(pool.spec, requirements=sure)))
        same = tuple(pools) == report.node_pools
        return report if same else replace(report, node_pools=tuple(pools))

    def _edits(self) -> Iterator[Edit]:
        today = self.today.report
        pools = {each.name: each for each in self.difference.pools if not each.faults}
        classes = {each.name: each for each in self.difference.classes if not each.faults}
        for name in dict.fromkeys([*pools, *(each.name for each in today.node_pools)]):
            live, after = today.node_pool(name), self.report.node_pool(name)
            uses = after and not after.spec.auto_mode and after.spec.node_class
            of_class = classes.get(uses or "")
            if cause := pools.get(name) or of_class:
                nodes = self.nodes[name]
                drift = drift_of(live, after, of_class, nodes, self.today)
                fields = differing(live.spec, after.spec) if live and after else []
                yield Edit(name, cause, live, after, nodes, drift, fields)


def _applied(report: ClusterReport, difference: Difference) -> ClusterReport:
    pools: dict[str, NodePool | None] = {each.name: each for each in report.node_pools}
    for pool in (each for each in difference.pools if not each.faults):
        pools[pool.name] = pool.after and pool_after(pools.get(pool.name), pool.before, pool.after)
    classes: dict[str, NodeClass | None] = {each.name: each for each in report.node_classes}
    for one in (each for each in difference.classes if not each.faults):
        classes[one.name] = one.after and class_after(classes.get(one.name), one.before, one.after)
    return replace(
        report,
        node_pools=tuple(filter(None, pools.values())),
        node_classes=tuple(filter(None, classes.values())),
    )

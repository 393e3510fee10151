"""One moment of a cluster before and after a change, with all its patches applied together."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property

from msgspec.structs import replace

from bot import kinds
from bot.impact.doubts import doubts_in
from bot.impact.drift import Drift, class_drift, drift_of
from bot.kinds import node_group
from bot.kinds.node_pool import differing
from bot.model.difference import GroupChange
from bot.model.holds import Blocker
from bot.model.karpenter import NodePool
from bot.model.node_groups import GroupDefinition
from bot.model.patches import NODE_CLASS, NODE_GROUP, NODE_POOL, Patch, Target
from bot.model.record import Record
from bot.model.report import ClusterReport
from bot.scheduling.scheduler import Host
from bot.simulation.blockers.placement import PLACEMENT_REASONS
from bot.simulation.cluster import Cluster
from bot.simulation.pool import KarpenterPool, NodeGroup
from bot.simulation.week import Moment


class PoolDelta(Record):
    """One NodePool that the change reaches, itself or through its class."""

    name: str
    cause: Target
    live: NodePool | None
    after: NodePool | None
    nodes: list[str]
    drift: Drift
    fields: list[str]  # of its spec, those that differ from today's
    undeployed: NodePool | None = None  # as its source had it, where the cluster lacks it

    @property
    def at_stake(self) -> Sequence[str]:
        """The nodes that will be replaced, or may be."""
        return self.nodes if self.drift.maybe else self.drift.nodes


class Scenario:
    def __init__(
        self, moment: Moment, definitions: Mapping[str, GroupDefinition], patches: Sequence[Patch]
    ) -> None:
        self.moment = moment
        self.today = moment.cluster
        self.patches = kinds.by_target(patches)
        objects = kinds.apply(kinds.Objects(self.today.report, definitions), patches)
        self.report = objects.report
        self.classes = [target.name for target in self.patches if target.kind == NODE_CLASS]
        self.deltas = {delta.name: delta for delta in self._deltas()}
        self.groups = [
            GroupChange(
                target.name,
                definitions.get(target.name),
                objects.groups.get(target.name),
                replacing=node_group.arguments_with("replace", own),
                rolling=node_group.arguments_with("rolling", own),
            )
            for target, own in self.patches.items()
            if target.kind == NODE_GROUP
        ]
        self._pools: dict[tuple[int, int], KarpenterPool] = {}

    @cached_property
    def before(self) -> Cluster:
        return self.today.with_pools_of(self._lenient(self.today.report))

    @cached_property
    def after(self) -> Cluster:
        return self.before.with_pools_of(self._lenient(self.report))

    def nodes_of(self, node_pool: str) -> list[str]:
        return [node.name for node in self.moment.nodes.get(node_pool, ()) if node.node_pool]

    def pool_before(self, name: str) -> KarpenterPool | None:
        return self._pool(self.today.report.node_pool(name), self.before)

    def pool_after(self, name: str) -> KarpenterPool | None:
        """Return the patched pool, with today's nodes."""
        return self._pool(self.report.node_pool(name), self.after)

    def group(self, name: str, definition: GroupDefinition | None) -> NodeGroup:
        nodes = [node.name for node in self.moment.nodes.get(name, ()) if node.node_group]
        blockers = self.moment.blockers_on(nodes)
        return NodeGroup(name, self.today, self.hosts(nodes), blockers, definition)

    def hosts(self, nodes: Sequence[str]) -> list[Host]:
        return [self.today.scheduler.hosts[name] for name in nodes]

    def holders_of(self, nodes: Sequence[str]) -> list[Blocker]:
        """Return the blockers, less pods with nowhere to go: the change may give them a place."""
        blockers = self.moment.blockers_on(nodes)
        return [blocker for blocker in blockers if blocker.reason not in PLACEMENT_REASONS]

    def _pool(self, pool: NodePool | None, cluster: Cluster) -> KarpenterPool | None:
        if pool is None:
            return None
        key = (id(pool), id(cluster))
        if key not in self._pools:
            nodes = self.nodes_of(pool.name)
            self._pools[key] = KarpenterPool(
                pool, cluster, self.hosts(nodes), self.holders_of(nodes)
            )
        return self._pools[key]

    def _lenient(self, report: ClusterReport) -> ClusterReport:
        """A requirement that we cannot judge is taken to allow anything, so it fails no plan."""
        pools = []
        for pool in report.node_pools:
            doubts = set(doubts_in(pool, report, self.today))
            sure = tuple(entry for entry in pool.spec.requirements if entry not in doubts)
            pools.append(replace(pool, spec=replace(pool.spec, requirements=sure)))
        return replace(report, node_pools=tuple(pools))

    def _deltas(self) -> Iterator[PoolDelta]:
        today = self.today.report
        patched = [target.name for target in self.patches if target.kind == NODE_POOL]
        for name in dict.fromkeys([*patched, *(pool.name for pool in today.node_pools)]):
            live, after = today.node_pool(name), self.report.node_pool(name)
            uses = after.spec.node_class if after and not after.spec.auto_mode else ""
            cause = Target(NODE_POOL, name) if name in patched else Target(NODE_CLASS, uses)
            if cause not in self.patches:
                continue
            own = self.patches.get(Target(NODE_POOL, name), [])
            of_class = class_drift(
                self.patches.get(Target(NODE_CLASS, uses), []), today, self.report
            )
            nodes = self.nodes_of(name)
            drift = drift_of(live, after, nodes, self.today, of_class, own)
            fields = differing(live.spec, after.spec) if live and after else []
            undeployed = next((p.before for p in own if isinstance(p.before, NodePool)), None)
            yield PoolDelta(name, cause, live, after, nodes, drift, fields, undeployed)

"""One moment of a cluster before and after a change, with all its patches applied together."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from weakref import WeakKeyDictionary

from msgspec.structs import replace

from bot import kinds
from bot.impact.doubts import doubts_in
from bot.impact.drift import Drift, class_drift, drift_of, is_recreated
from bot.impact.group_template import launcher_after
from bot.kinds import node_group
from bot.kinds.node_pool import differing, spelt
from bot.model.blockers import Blocker
from bot.model.difference import GroupChange
from bot.model.karpenter import NodePool
from bot.model.node_groups import GroupDefinition
from bot.model.notes import about
from bot.model.patches import NODE_CLASS, NODE_GROUP, NODE_POOL, Patch, Target
from bot.model.record import Record
from bot.model.report import ClusterReport
from bot.scheduling.scheduler import Host
from bot.scheduling.templates import node_class_of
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
    recreated: bool = False  # its deployer deletes it and creates it again

    @property
    def is_deleted(self) -> bool:
        """Whether all its nodes are drained at once, whatever the budgets and opt-outs say."""
        return self.after is None or self.recreated

    @property
    def at_stake(self) -> Sequence[str]:
        """The nodes that will be replaced, or may be."""
        return self.nodes if self.drift.maybe else self.drift.nodes

    @property
    def settings(self) -> tuple[str, ...]:
        """The changed fields as a manifest spells them, as a note's subjects."""
        return about(map(spelt, self.fields))


class _Baseline:
    """The unpatched side of a moment, which all its scenarios share."""

    def __init__(self, today: Cluster) -> None:
        report = today.report
        self.lenient = {pool.name: _lenient(pool, report, today) for pool in report.node_pools}
        self.cluster = today.with_pools_of(replace(report, node_pools=tuple(self.lenient.values())))
        self.pools: dict[str, KarpenterPool | None] = {}


_BASELINES: WeakKeyDictionary[Moment, _Baseline] = WeakKeyDictionary()


def _lenient(pool: NodePool, report: ClusterReport, cluster: Cluster) -> NodePool:
    """Return the pool without the requirements that we cannot judge, so that they fail no plan."""
    doubts = set(doubts_in(pool, report, cluster))
    sure = tuple(entry for entry in pool.spec.requirements if entry not in doubts)
    return replace(pool, spec=replace(pool.spec, requirements=sure))


def loses_nodes(change: GroupChange) -> bool:
    return bool(change.after is None or change.replacing or change.rolling)


def may_turn_pods_away(change: GroupChange) -> bool:
    """Tell whether the group could refuse a pod that it takes today, whatever its size."""
    before, after = change.before, change.after
    if before is None or after is None or loses_nodes(change):
        return True
    return (before.labels, before.taints) != (after.labels, after.taints)


def may_lose_room(change: GroupChange) -> bool:
    before, after = change.before, change.after
    if before is None or after is None or may_turn_pods_away(change):
        return True
    return (before.max_size, before.desired_size) != (after.max_size, after.desired_size)


class Scenario:
    def __init__(
        self,
        moment: Moment,
        definitions: Mapping[str, GroupDefinition],
        patches: Sequence[Patch],
        reached: Collection[Target] = (),
    ) -> None:
        """Take the patches to pools and classes. The others are in `moment` already.

        `reached` names the pools whose pods, budgets or autoscaler those others change.
        """
        self.moment, self.definitions, self.reached = moment, definitions, reached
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
                in_place=node_group.arguments_with("in-place", own),
                follows_latest_image=any(patch.path == node_group.LATEST_IMAGE for patch in own),
            )
            for target, own in self.patches.items()
            if target.kind == NODE_GROUP
        ]
        self._pools: dict[str, KarpenterPool | None] = {}
        if moment not in _BASELINES:
            _BASELINES[moment] = _Baseline(self.today)
        self._baseline = _BASELINES[moment]

    @property
    def unaided(self) -> "Scenario":
        """The scenario whose `before` has none of the change: not even its pods or budgets."""
        unpatched = self.moment.unpatched
        return Scenario(unpatched, self.definitions, ()) if unpatched else self

    def is_reached(self, kind: str, name: str) -> bool:
        return Target(kind, name) in self.reached

    @property
    def before(self) -> Cluster:
        return self._baseline.cluster

    @cached_property
    def after(self) -> Cluster:
        pools = tuple(
            _lenient(pool, self.report, self.today)
            if pool.name in self.deltas
            else self._baseline.lenient[pool.name]
            for pool in self.report.node_pools
        )
        return self.before.with_pools_of(replace(self.report, node_pools=pools))

    def nodes_of(self, node_pool: str) -> list[str]:
        return [node.name for node in self.moment.nodes.get(node_pool, ()) if node.node_pool]

    def pool_before(self, name: str) -> KarpenterPool | None:
        pools = self._baseline.pools
        if name not in pools:
            pools[name] = self._pool(self.today.report.node_pool(name), self.before)
        return pools[name]

    def pool_after(self, name: str) -> KarpenterPool | None:
        """Return the patched pool, with today's nodes."""
        if name not in self._pools:
            if delta := self.deltas.get(name):
                self._pools[name] = after = self._pool(delta.after, self.after, delta.drift.nodes)
                before = self.pool_before(name)
                if before and after and not before.kept and _only_widens(delta, before, after):
                    after.kept = []  # which spares a look at each of its pods
            else:
                same = self.pool_before(name)
                self._pools[name] = same and same.beside_pools_of(self.after)
        return self._pools[name]

    def group_after(self, name: str) -> NodeGroup:
        """Return a group as the change leaves it, with today's nodes."""
        group = self.group(name, None)
        for change in self.groups:
            if change.name == name and change.after:
                return group.defined_as(change.after, launcher_after(change, self.today))
        return group

    def group(self, name: str, definition: GroupDefinition | None) -> NodeGroup:
        nodes = [node.name for node in self.moment.nodes.get(name, ()) if node.node_group]
        blockers = self.moment.blockers_on(nodes)
        return NodeGroup(name, self.today, self.hosts(nodes), blockers, definition)

    def hosts(self, nodes: Iterable[str]) -> list[Host]:
        return [self.today.scheduler.hosts[name] for name in nodes]

    def holders_of(self, nodes: Sequence[str]) -> list[Blocker]:
        """Return the blockers, less pods with nowhere to go: the change may give them a place."""
        blockers = self.moment.blockers_on(nodes)
        return [blocker for blocker in blockers if blocker.reason not in PLACEMENT_REASONS]

    def _pool(
        self, pool: NodePool | None, cluster: Cluster, drifted: Sequence[str] = ()
    ) -> KarpenterPool | None:
        if pool is None:
            return None
        nodes = self.nodes_of(pool.name)
        return KarpenterPool(pool, cluster, self.hosts(nodes), self.holders_of(nodes), drifted)

    def _deltas(self) -> Iterator[PoolDelta]:
        today = self.today.report
        patched = [target.name for target in self.patches if target.kind == NODE_POOL]
        users = [pool.name for pool in today.node_pools if pool.spec.node_class in self.classes]
        for name in dict.fromkeys([*patched, *users]):
            live, after = today.node_pool(name), self.report.node_pool(name)
            uses = after.spec.node_class if after and not after.spec.auto_mode else ""
            cause = Target(NODE_POOL, name) if name in patched else Target(NODE_CLASS, uses)
            if cause not in self.patches:
                continue
            own = self.patches.get(Target(NODE_POOL, name), [])
            of_class = class_drift(
                self.patches.get(Target(NODE_CLASS, uses), []), today, self.report
            )
            nodes = [node for node in self.nodes_of(name) if node not in self.moment.launched]
            drift = drift_of(live, after, nodes, self.today, of_class, own)
            fields = differing(live.spec, after.spec) if live and after else []
            undeployed = next((p.before for p in own if isinstance(p.before, NodePool)), None)
            recreated = bool(live and after) and is_recreated(own)
            yield PoolDelta(name, cause, live, after, nodes, drift, fields, undeployed, recreated)


def _only_widens(delta: PoolDelta, before: KarpenterPool, after: KarpenterPool) -> bool:
    """Tell whether the pool can still launch every node that it could."""
    settings = {"requirements", "consolidation_policy", "consolidate_after"}
    old, new = (node_class_of(pool.node_pool, pool.cluster.report) for pool in (before, after))
    return (
        settings.issuperset(delta.fields)
        and (old, before.launcher.sites) == (new, after.launcher.sites)
        and set(before.allowed) <= set(after.allowed)
    )

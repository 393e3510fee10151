"""Under which pool's name each change is proposed, where it reaches several.

It is always the first by name, so that a pull request keeps its branch from day to day.
"""

from collections import defaultdict
from collections.abc import Hashable, Sequence

from bot.kinds.workload import owner_of
from bot.levers import LEVERS
from bot.levers.lever import Scope
from bot.model.edits import WorkloadSources
from bot.model.patches import NODE_GROUP, NODE_POOL, Target
from bot.model.review import pool_target
from bot.simulation.pool import NodeGroup, Pool
from bot.simulation.systems import pools_sharing_pods


def target_of(pool: Pool) -> Target:
    return pool_target(pool.kind, pool.name)


def scopes_of(pools: Sequence[Pool], sources: WorkloadSources) -> dict[Target, Scope]:
    """Return the scope of each of the pools, which are all that may get a proposal.

    A node group's siblings have its scope.
    """
    running = sorted((pool for pool in pools if pool.hosts), key=target_of)
    siblings, systems = _zonal_siblings(running), _systems(running)
    first_of = {target: together[0] for together in (*siblings, *systems) for target in together}
    leads: dict[Target, set[str]] = defaultdict(set)
    for lever in LEVERS:
        concerned = filter(lever.cluster_wide, running) if lever.cluster_wide else iter(())
        # The change reaches them all, so one whose settings forbid it has the say.
        if pool := min(concerned, key=lambda pool: pool.settings.allows(lever.name), default=None):
            target = target_of(pool)
            leads[first_of[target] if target.kind == NODE_GROUP else target].add(lever.name)
    workloads: dict[Target, set[Target]] = defaultdict(set)
    taken: set[Target | None] = {None}
    for pool in running:
        one_each = {(pod.namespace, pod.workload): pod for pod in pool.pods}
        own = set(map(owner_of, one_each.values())) - taken
        workloads[first_of[target_of(pool)]].update(filter(None, own))
        taken |= own

    def scope(first: Target, *others: Target) -> Scope:
        return Scope(first, others, frozenset(workloads[first]), frozenset(leads[first]), sources)

    scopes = {target: scope(target) for target in map(target_of, pools)}
    return scopes | {target: scope(*together) for together in siblings for target in together}


def _systems(pools: Sequence[Pool]) -> list[list[Target]]:
    names = {pool.name for pool in pools if pool.kind == "nodepool"}
    systems = pools_sharing_pods(names, pools[0].cluster, pools[0].cluster) if names else []
    # No pool's workloads are changed under the settings of another.
    alike: dict[Hashable, list[Target]] = defaultdict(list)
    for index, system in enumerate(systems):
        for name in filter(names.__contains__, system):
            alike[index, pools[0].cluster.settings.for_pool(name)].append(Target(NODE_POOL, name))
    return list(alike.values())


def _zonal_siblings(pools: Sequence[Pool]) -> list[list[Target]]:
    """Group the node groups that differ only in their zone. Any other group is by itself."""
    alike: dict[Hashable, list[NodeGroup]] = defaultdict(list)
    for group in pools:
        if isinstance(group, NodeGroup):
            alike[_likeness(group) if len(_zones(group)) == 1 else group.name].append(group)
    siblings = []
    for groups in alike.values():
        is_one_to_a_zone = len({zone for group in groups for zone in _zones(group)}) >= len(groups)
        targets = list(map(target_of, groups))
        siblings += [targets] if is_one_to_a_zone else [[target] for target in targets]
    return siblings


def _zones(group: NodeGroup) -> set[str | None]:
    return {host.node.zone for host in group.hosts}


def _likeness(group: NodeGroup) -> Hashable:
    """Return its types, its purchase option, its taints, its owner's labels, and its settings."""
    node = group.hosts[0].node
    of_platform = ("kubernetes.io", "k8s.io", "amazonaws.com", "k8s.aws", "aws.com", "eksctl.io")
    labels = {
        key: value
        for key, value in node.labels.items()
        if not key.partition("/")[0].endswith(of_platform)
    }
    types = group.definition.instance_types or tuple(own.name for own in group.instances)
    marks = frozenset(node.taints), frozenset(labels.items())
    return types, node.capacity_type, marks, group.settings

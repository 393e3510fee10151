"""The rules that make a change to a managed node group unsafe."""

from collections.abc import Callable, Iterator, Sequence

from bot.impact.evictions import MOVE_THE_DATA, data_notes, holds_data
from bot.impact.group_template import max_size_for
from bot.impact.node_groups.outcome import GroupOutcome
from bot.model import keys
from bot.model.node_groups import MAX_SIZE
from bot.model.nodes import pool_identity
from bot.model.notes import Note, about, workloads_of
from bot.model.pods import Pod
from bot.model.resources import Resources
from bot.model.text import code, count, names
from bot.scheduling.launcher import Offering
from bot.simulation.cluster import Cluster
from bot.simulation.karpenter.readiness import is_unready
from bot.simulation.once import once_per_cluster
from bot.simulation.pool import NodeGroup

TWO_STEPS = "Add a second group instead, drain this one, and then remove it."
# The notes against a replacement in place that those two steps clear.
NOT_IN_PLACE = ("stateful-at-once", "only-pool", "destroy-before-create", "name-collision")


def lost_data(outcome: GroupOutcome, pods: Sequence[Pod]) -> Iterator[Note]:
    """Fail the loss of the pods' data, and object to a risk of it. EKS obeys no opt-out."""
    group, cluster = outcome.today, outcome.cluster
    holders = [pod for pod in pods if holds_data(pod, cluster)]
    without_data = outcome.count - len({pod.node for pod in holders})
    if outcome.loses_nodes or outcome.removed > without_data:
        yield from data_notes(holders, cluster, "failure", MOVE_THE_DATA)
        return
    evicted = list(filter(outcome.taints_evict, holders))
    yield from data_notes(evicted, cluster, "failure", MOVE_THE_DATA)
    if outcome.removed:  # the Auto Scaling group picks the nodes
        yield from data_notes(holders, cluster, "unsafe", MOVE_THE_DATA)
    elif outcome.scales and outcome.after.min_size < group.min_size:
        held = {blocker.node for blocker in group.blockers}
        cure = f"Annotate those pods {code(f'{keys.SAFE_TO_EVICT}: false')} first."
        yield from data_notes(
            [pod for pod in holders if pod.node not in held], cluster, "unsafe", cure
        )


def _is_replaced(outcome: GroupOutcome) -> bool:
    return bool(outcome.change.replacing and outcome.change.after and outcome.count)


def _stateful_at_once(outcome: GroupOutcome) -> Iterator[Note]:
    stateful = workloads_of(pod for pod in outcome.today.pods if pod.controlled_by("StatefulSet"))
    if _is_replaced(outcome) and stateful and not outcome.successor:
        text = (
            f"The group runs the StatefulSets {names(stateful)}, and replacing it takes all their "
            f"pods at once, which can break a quorum. {TWO_STEPS}"
        )
        yield Note("disruption", "unsafe", "stateful-at-once", text, stateful)


def _stateful_unguarded(outcome: GroupOutcome) -> Iterator[Note]:
    """Warn of StatefulSets whose next replica a drain would take before the last is back."""
    stateful = (pod for pod in outcome.today.pods if pod.controlled_by("StatefulSet"))
    unguarded = workloads_of(pod for pod in stateful if not outcome.cluster.budgets_of(pod))
    if outcome.successor and unguarded:
        text = (
            f"No PDB paces the drain of {names(unguarded)}. Add one, or drain one node at a time "
            "and wait until their pods are Ready."
        )
        yield Note("disruption", "warning", "stateful-unguarded", text, unguarded)


def _only_pool(outcome: GroupOutcome) -> Iterator[Note]:
    if _is_replaced(outcome) and not outcome.successor and outcome.replaces_every_node:
        text = (
            "These are the cluster's only nodes, so nothing else could run its pods, or its DNS, "
            f"if the new group fails. {TWO_STEPS}"
        )
        yield Note("disruption", "unsafe", "only-pool", text)


def _held_pods(outcome: GroupOutcome) -> Iterator[Note]:
    group = outcome.today
    if not _is_replaced(outcome):
        return
    held = {kept.pod for kept in group.kept}
    fragile = workloads_of(pod for pod in group.pods if pod.key in held or opts_out(pod))
    if fragile or group.kept:
        which = names(fragile) or names(kept.node for kept in group.kept)
        text = (
            f"The replacement takes every node, which {which} cannot stand. Clear what holds "
            "them, or move them to another pool, first."
        )
        yield Note("disruption", "unsafe", "held-pods", text, fragile)


def opts_out(pod: Pod) -> bool:
    """Tell whether the pod must not be evicted, whichever autoscaler the group has."""
    marks = pod.annotations
    is_marked = marks.get(keys.SAFE_TO_EVICT) == "false" or marks.get(keys.DO_NOT_DISRUPT) == "true"
    return is_marked or pod.controller is None


def _selected_by_name(outcome: GroupOutcome) -> Iterator[Note]:
    name = outcome.change.name
    if not _is_replaced(outcome) or (pool_identity(name) == name and not outcome.successor):
        return
    selecting = workloads_of(
        pod
        for host in outcome.today.hosts
        for pod in host.pods.values()
        for entry in pod.rules.node_requirements()
        if (entry.key, entry.operator) == (keys.NODE_GROUP, "In")
    )
    if selecting:
        text = (
            f"A replaced group gets a new name, and {names(selecting)} select this one. Select a "
            "label of your own first."
        )
        yield Note("stranded", "unsafe", "selected-by-name", text, selecting)


def _lower_ceiling(outcome: GroupOutcome) -> Iterator[Note]:
    before, most = outcome.change.before, outcome.written.max_size
    if not (outcome.scales and before and before.max_size and most is not None):
        return
    needed = max_size_for(outcome.today, [offering.instance for offering in outcome.offerings])
    if needed and most < needed:
        text = (
            f"The group could grow to less than it can today: it takes a `max_size` of {needed} "
            f"to match, and that is {most}."
        )
        yield Note("stranded", "unsafe", "lower-ceiling", text, (MAX_SIZE,))


def _no_spare_room(outcome: GroupOutcome) -> Iterator[Note]:
    """Object to a group with no autoscaler that can no longer lose a node or surge a pod."""
    group, size = outcome.today, outcome.start
    if _shows_an_autoscaler(outcome.cluster):
        return
    if not (size and group.pods and group.sized and outcome.offerings):
        return
    today = [
        host.free + Resources.total(p.requests for p in host.movable()) for host in group.hosts
    ]
    smallest = min(outcome.offerings, key=lambda o: (o.instance.vcpus, o.instance.memory_mib))
    after = [_room_on(outcome.after, smallest)] * size
    sizes = [pod.requests for pod in group.pods]
    surged = [*sizes, max(sizes, key=lambda size: (size.cpu_millis, size.memory_bytes))]
    lost = []
    if _fit(sizes, today[1:]) and not _fit(sizes, after[1:]):
        lost.append("lose a node")
    if _fit(surged, today) and not _fit(surged, after):
        lost.append("start one more pod for a rolling update")
    if lost:
        text = (
            f"The report shows no autoscaler, and {count(size, 'node')} of "
            f"{code(smallest.instance.name)} leave no room to {' or to '.join(lost)}. Keep larger "
            "nodes, or more of them."
        )
        yield Note("stranded", "unsafe", "no-spare-room", text, (smallest.instance.name,))


@once_per_cluster
def _shows_an_autoscaler(cluster: Cluster) -> bool:
    """Tell whether a Cluster Autoscaler is seen to run. One that merely may run is no safety."""
    report = cluster.report
    if "Deployment" in report.kinds:
        return report.cluster_autoscaler is not None
    return any("cluster-autoscaler" in pod.workload_key for pod in report.pods)


def _karpenter_stopped(outcome: GroupOutcome) -> Iterator[Note]:
    """Object to replacing the nodes under a Karpenter that already cannot launch any."""
    report = outcome.cluster.report
    if not (_is_replaced(outcome) and report.karpenter and report.node_pools):
        return
    if report.karpenter.workload_key not in workloads_of(outcome.today.pods):
        return
    if all(is_unready(pool, outcome.cluster) for pool in report.node_pools):
        stopped = about(pool.name for pool in report.node_pools)
        text = (
            f"The group runs Karpenter, and {names(stopped)} can launch no node, so nothing could "
            "stand in if the new group fails. Mend that first."
        )
        yield Note("disruption", "unsafe", "karpenter-stopped", text, stopped)


def _room_on(group: NodeGroup, offering: Offering) -> Resources:
    with group.cluster.scheduler.trial():
        return group.launcher.launch(offering, 0).free


def _fit(sizes: Sequence[Resources], rooms: Sequence[Resources]) -> bool:
    """Tell whether the sizes fit the rooms, first-fit and the largest first."""
    left, start, previous = list(rooms), 0, None
    for size in sorted(sizes, key=lambda size: (-size.cpu_millis, -size.memory_bytes)):
        start = start if size == previous else 0
        start = next((i for i in range(start, len(left)) if not left[i].shortage(size)), -1)
        if start < 0:
            return False
        left[start] -= size
        previous = size
    return True


GROUP_GUARDS: tuple[Callable[[GroupOutcome], Iterator[Note]], ...] = (
    _stateful_at_once,
    _stateful_unguarded,
    _only_pool,
    _karpenter_stopped,
    _held_pods,
    _selected_by_name,
    _lower_ceiling,
    _no_spare_room,
)

"""The pods whose next node would come from another pool, by `weight` or because it is new."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from bot.impact.placement.stranded import DisplacedPods
from bot.impact.placement.supply import Supply
from bot.impact.scenario import PoolDelta, Scenario
from bot.model.notes import Note, workloads_of
from bot.model.pods import Pod
from bot.model.text import code, count, names
from bot.simulation.cluster import Cluster
from bot.simulation.karpenter.limits import launches_nothing
from bot.simulation.once import once_per_cluster

_DECIDE_THE_ORDER = frozenset({"weight", "requirements", "labels", "taints", "limits"})


def diverted_by(
    delta: PoolDelta, system: Sequence[str], placement: DisplacedPods, scenario: Scenario
) -> dict[str, list[Pod]]:
    """Return one pod of each workload, by the pool that Karpenter will now try first for it.

    `system` names the pools that share pods with this one.
    """
    if len(system) < 2 or delta.after is None:
        return {}
    if delta.live and _DECIDE_THE_ORDER.isdisjoint(delta.fields):
        return {}
    going = {node for other in scenario.deltas.values() for node in other.drift.nodes}
    samples = _one_pod_of_each_workload(scenario.today)
    diverted = defaultdict(list)
    for pod in (pod for name in system for pod in samples.get(name, {}).values()):
        if pod.node in going or not placement.after.serves(delta.name, pod):
            continue
        old, new = (_first_choice(pod, side) for side in (placement.before, placement.after))
        if old and new and old != new and delta.name in (old, new):
            diverted[new].append(pod)
    return diverted


@once_per_cluster
def _one_pod_of_each_workload(cluster: Cluster) -> dict[str | None, dict[str, Pod]]:
    """Return the pods by NodePool, and then by workload."""
    pods: dict[str | None, dict[str, Pod]] = defaultdict(dict)
    for host in cluster.hosts:
        if host.node.deleted_at is None:
            pods[host.node.node_pool].update({pod.workload_key: pod for pod in host.movable()})
    return dict(pods)


def preference_notes(diverted: dict[str, list[Pod]]) -> Iterator[Note]:
    for pool, pods in sorted(diverted.items()):
        detail = (
            f"Karpenter will now try {code(pool)} first for {count(len(pods), 'workload')}: "
            f"{names(pod.workload_key for pod in pods)}. They move as they scale or consolidate."
        )
        yield Note("disruption", "notice", "first-choice", detail, workloads_of(pods))


def move_notes(moved: dict[str, list[Pod]]) -> Iterator[Note]:
    for pool, pods in sorted(moved.items()):
        detail = (
            f"{count(len(pods), 'pod')} of {names(pod.workload_key for pod in pods)} must move to "
            f"{code(pool)}."
        )
        yield Note("stranded", "notice", "moves", detail, workloads_of(pods))


def _first_choice(pod: Pod, supply: Supply) -> str | None:
    """Return the first NodePool that would launch a node for the pod."""
    for name in supply.pools_for(pod):
        pool = supply.cluster.report.node_pool(name)
        if pool and pool.spec.replicas is None and not launches_nothing(pool.spec.limits):
            return name
    return None

"""Whether a pool's pods can take a Spot interruption, which no opt-out or budget can refuse."""

from collections.abc import Iterator

from bot.model import keys
from bot.model.pods import Pod
from bot.model.text import code, names
from bot.simulation.blockers.karpenter import opted_out
from bot.simulation.cluster import Cluster
from bot.simulation.once import once_per_cluster
from bot.simulation.pdbs import covered_by
from bot.simulation.pool import KarpenterPool, Pool


def holds_back(pool: Pool) -> str | None:
    """A sentence naming a pod that keeps the pool off Spot, or None when Spot fits."""
    cluster = pool.cluster
    if pool.hosts and "Pod" not in cluster.report.kinds:
        return "The report has no pods, so nothing shows that they can take an interruption."
    budgets = _budgets_at_zero(cluster)
    for key, pod in _pods_at_stake(pool):
        if why := _fragility(pod, cluster):
            return f"Pod {code(key)} {why}."
        if budget := budgets.get(key):
            return f"Pod {code(key)} is held by PodDisruptionBudget {code(budget)}, now at zero."
    if opted := cluster.history.opted_out_on(pool.name):
        return f"Pods of {names(opted)} opted out of disruption this week."
    # Its owners chose not to have pods evicted, and these would lose their work.
    sheltered = isinstance(pool, KarpenterPool) and not pool.spec.evicts_to_consolidate
    if sheltered and (jobs := cluster.history.jobs_on(pool.name)):
        return f"The pool shelters {names(jobs)} from eviction, which would lose their work."
    return None


def _pods_at_stake(pool: Pool) -> Iterator[tuple[str, Pod]]:
    for host in sorted(pool.hosts, key=lambda host: host.node.name):
        for key, pod in sorted(host.pods.items()):
            if not pod.controlled_by("DaemonSet") and not pod.terminating:
                yield key, pod


def _fragility(pod: Pod, cluster: Cluster) -> str | None:
    if pod.static:
        return "is a static pod, which no other node would start"
    karpenter = cluster.report.karpenter
    if karpenter and pod.workload_key == f"{karpenter.namespace}/{karpenter.name}":
        return "is Karpenter's controller, which must be up to handle interruptions"
    if pod.controller is None:
        return "has no controller to recreate it"
    if opted_out(pod, cluster):
        return f"opts out of disruption with {code(keys.DO_NOT_DISRUPT)}"
    if pod.annotations.get(keys.SAFE_TO_EVICT) == "false":
        return f"is annotated {code(f'{keys.SAFE_TO_EVICT}: false')}"
    if volumes := _local_data(pod, cluster):
        return f"keeps data on its node, in {names(volumes)}"
    return None


def _local_data(pod: Pod, cluster: Cluster) -> list[str]:
    """Less the scratch volumes that the pod's annotations give up."""
    mounts = cluster.scheduler.volumes.mounts(pod) if pod.claims else ()
    lasting = [mount.claim for mount in mounts if mount.local]
    if not pod.local_volumes or pod.annotations.get(keys.SAFE_TO_EVICT) == "true":
        return lasting
    given_up = pod.annotations.get(keys.SAFE_TO_EVICT_VOLUMES, "").split(",")
    return [*lasting, *(volume for volume in pod.local_volumes if volume not in given_up)]


@once_per_cluster
def _budgets_at_zero(cluster: Cluster) -> dict[str, str]:
    """The name of the budget that holds each pod, by the pod's key."""
    return {
        pod.key: budget.name
        for budget in cluster.report.disruption_budgets
        if budget.disruptions_allowed <= 0
        for covered in covered_by(budget, cluster)
        for pod in covered.pods
    }

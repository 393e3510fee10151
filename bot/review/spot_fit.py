"""Whether a pool's pods can take a Spot interruption, which no opt-out or budget can refuse."""

from collections.abc import Iterator

from bot.model import keys
from bot.model.labels import matches
from bot.model.pods import Pod
from bot.model.text import code, names
from bot.review.blockers.karpenter import opted_out
from bot.review.context import Cluster
from bot.review.pool import Pool


def holds_back(pool: Pool) -> str | None:
    """A sentence naming a pod that keeps the pool off Spot, or None when Spot fits."""
    cluster = pool.cluster
    if pool.hosts and "Pod" not in cluster.report.kinds:
        return "The report has no pods, so nothing shows that they can take an interruption."
    budgets = _BudgetsAtZero(cluster)
    for pod in _pods_at_stake(pool):
        if why := _fragility(pod, cluster) or budgets.holding(pod):
            return f"Pod {code(pod.key)} {why}."
    return None


def _pods_at_stake(pool: Pool) -> Iterator[Pod]:
    for host in sorted(pool.hosts, key=lambda host: host.node.name):
        for _, pod in sorted(host.pods.items()):
            if not pod.controlled_by("DaemonSet") and not pod.terminating:
                yield pod


def _fragility(pod: Pod, cluster: Cluster) -> str | None:
    if pod.static:
        return "is a static pod, which no other node would start"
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


class _BudgetsAtZero:
    """Matches each set of labels once, since replicas share theirs."""

    def __init__(self, cluster: Cluster) -> None:
        self._budgets = [b for b in cluster.report.disruption_budgets if b.disruptions_allowed <= 0]
        self._namespaces = {budget.namespace for budget in self._budgets}
        self._cleared: set[tuple[object, ...]] = set()

    def holding(self, pod: Pod) -> str | None:
        if pod.namespace not in self._namespaces:
            return None
        if (alike := (pod.namespace, *pod.labels.items())) in self._cleared:
            return None
        for budget in self._budgets:
            selector = budget.selector if budget.namespace == pod.namespace else None
            if selector is not None and matches(selector, pod.labels):
                return f"is under PodDisruptionBudget {code(budget.name)}, which allows no eviction"
        self._cleared.add(alike)
        return None

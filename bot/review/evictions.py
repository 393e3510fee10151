"""What an eviction costs the workloads that it hits."""

from collections import Counter
from collections.abc import Iterable

from bot.model.pods import Pod
from bot.model.text import names
from bot.review.context import Cluster
from bot.review.once import once_per_cluster


def lost_work(evicted: Iterable[Pod]) -> str | None:
    pods = [pod for pod in evicted if pod.controller is None or pod.job]
    if not pods:
        return None
    return (
        "An evicted job starts over, and a pod with no controller never comes back: "
        f"{names(pod.workload_key for pod in pods)}."
    )


def outages(evicted: Iterable[Pod], cluster: Cluster) -> str | None:
    alone = single_replicas(evicted, cluster)
    return f"With one replica, these are down while they move: {names(alone)}." if alone else None


def lost_files(evicted: Iterable[Pod]) -> str | None:
    users = [pod.workload_key for pod in evicted if pod.local_volumes]
    return f"Files in emptyDir or hostPath volumes are lost for {names(users)}." if users else None


def single_replicas(pods: Iterable[Pod], cluster: Cluster) -> list[str]:
    replicas = _replicas(cluster)
    lasting = (pod for pod in pods if pod.controller and not pod.job)
    return [pod.workload_key for pod in lasting if replicas[pod.workload_key] == 1]


@once_per_cluster
def _replicas(cluster: Cluster) -> Counter[str]:
    return Counter(pod.workload_key for pod in cluster.report.pods if not pod.terminating)

"""What an eviction costs the workloads that it hits."""

from collections import Counter
from collections.abc import Iterable

from bot.model.pods import Pod
from bot.model.text import code, names
from bot.simulation.cluster import Cluster
from bot.simulation.once import once_per_cluster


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


def harm_of_evicting(pod: Pod, cluster: Cluster) -> tuple[str, str] | None:
    """A reason and its sentence, for a pod that cannot simply start again elsewhere."""
    mounts = cluster.scheduler.volumes.mounts(pod)
    if local := [mount.claim for mount in mounts if mount.local]:
        return "local-volume", f"The data of its claim {names(local)} goes with the node."
    if pod.controller is None:
        return "no-controller", "It has no controller, so it would never come back."
    if pod.job:
        return "running-job", f"The work of {code(pod.workload_key)} would start over."
    return None


def single_replicas(pods: Iterable[Pod], cluster: Cluster) -> list[str]:
    replicas = _replicas(cluster)
    lasting = (pod for pod in pods if pod.controller and not pod.job)
    return [pod.workload_key for pod in lasting if replicas[pod.workload_key] == 1]


@once_per_cluster
def _replicas(cluster: Cluster) -> Counter[str]:
    return Counter(pod.workload_key for pod in cluster.report.pods if not pod.terminating)

"""What an eviction costs the workloads that it hits."""

from collections import Counter
from collections.abc import Iterable

from bot.model import keys
from bot.model.pods import Owner, Pod
from bot.model.text import code, names
from bot.simulation.cluster import Cluster
from bot.simulation.once import once_per_cluster


def local_claims(pod: Pod, cluster: Cluster) -> list[str]:
    mounts = cluster.scheduler.volumes.mounts(pod)
    return [mount.claim for mount in mounts if mount.local or mount.node]


def host_data(pod: Pod) -> list[str]:
    """List the pod's writable hostPath volumes, less those that its annotations give up."""
    return kept_volumes(pod, pod.host_data) if pod.host_data else []


def kept_volumes(pod: Pod, volumes: Iterable[str]) -> list[str]:
    if pod.annotations.get(keys.SAFE_TO_EVICT) == "true":
        return []
    given_up = pod.annotations.get(keys.SAFE_TO_EVICT_VOLUMES, "").split(",")
    return [volume for volume in volumes if volume not in given_up]


def harm_of_evicting(pod: Pod, cluster: Cluster) -> tuple[str, str] | None:
    """Return a reason and its sentence, for a pod that cannot simply start again elsewhere."""
    if local := local_claims(pod, cluster):
        return "local-volume", f"The data of its claim {names(local)} goes with the node."
    if pod.controller is None:
        return "no-controller", "It has no controller, so it would never come back."
    if pod.job:
        return "running-job", f"The work of {code(pod.workload_key)} would start over."
    return None


def single_replicas(pods: Iterable[Pod], cluster: Cluster) -> list[str]:
    lasting = (pod for pod in pods if pod.controller and not pod.job)
    return [pod.workload_key for pod in lasting if replicas_of(pod, cluster) == 1]


def replicas_of(pod: Pod, cluster: Cluster) -> int:
    """Count the pods of its workload, without those of a namesake of another kind."""
    return _replicas_by_kind(cluster)[pod.workload_key, pod.workload]


@once_per_cluster
def _replicas_by_kind(cluster: Cluster) -> Counter[tuple[str, Owner | None]]:
    running = (pod for pod in cluster.report.pods if not pod.terminating)
    return Counter((pod.workload_key, pod.workload) for pod in running)


@once_per_cluster
def replicas_in(cluster: Cluster) -> Counter[str]:
    return Counter(pod.workload_key for pod in cluster.report.pods if not pod.terminating)

"""Tell the Cluster Autoscaler that a volume which many pods share, such as a mesh's socket, can go.

It names volumes, never a whole pod, and leaves every annotation that asks to keep a pod.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from bot.kinds.workload import owner_of, setting
from bot.levers.lever import Draft, Lever
from bot.levers.pins import rolls_out
from bot.model import keys
from bot.model.notes import Note
from bot.model.patches import Target
from bot.model.pods import Pod
from bot.model.text import code, names
from bot.simulation.blockers.cluster_autoscaler import WAIVED_REASONS, blocking_volumes, verdicts
from bot.simulation.cluster import Cluster
from bot.simulation.once import once_per_cluster
from bot.simulation.pool import Pool
from bot.simulation.shared_volumes import shared_volumes

_SOCKET = re.compile(r"(^|-)(sock|sockets?)(-|$)")


def for_workloads(pool: Pool, workloads: frozenset[Target]) -> Iterator[Draft]:
    return (draft for draft in _drafts(pool.cluster) if draft.subject in workloads)


@once_per_cluster
def _drafts(cluster: Cluster) -> list[Draft]:
    """Return a draft for each workload that only such volumes hold, the most widespread first."""
    held: dict[Target, list[Pod]] = defaultdict(list)
    for host in cluster.hosts:
        if cluster.autoscaler_of(host.node) != "cluster-autoscaler":
            continue
        for pod in host.movable():
            if (owner := owner_of(pod)) and _is_curable(pod, cluster):
                held[owner].append(pod)
    in_order = sorted(held, key=lambda owner: (-len({pod.node for pod in held[owner]}), owner))
    return list(filter(None, (_draft(owner, held[owner], cluster) for owner in in_order)))


def _is_curable(pod: Pod, cluster: Cluster) -> bool:
    volumes = blocking_volumes(pod)
    if pod.job or not volumes or not volumes <= shared_volumes(cluster).keys():
        return False
    if keys.DO_NOT_DISRUPT in pod.annotations:  # meant for Karpenter, but the wish is plain
        return False
    reasons = {verdict.reason for verdict in verdicts(pod, cluster)}
    return reasons.intersection(WAIVED_REASONS) == {"local-storage"}


def _draft(owner: Target, pods: Sequence[Pod], cluster: Cluster) -> Draft | None:
    workload = cluster.workloads.get((owner.namespace, owner.kind, owner.name))
    if not (workload and workload.pod_template):
        return None
    written = workload.pod_template.pod.annotations.get(keys.SAFE_TO_EVICT_VOLUMES, "")
    volumes = sorted({name for pod in pods for name in blocking_volumes(pod)})
    value = ",".join(filter(None, [written, *volumes]))
    patches = setting(workload, {("annotations", keys.SAFE_TO_EVICT_VOLUMES): value})
    obstacles = list(_doubts(volumes, cluster))
    is_set_later = any(
        pod.annotations.get(keys.SAFE_TO_EVICT_VOLUMES, "") != written for pod in pods
    )
    if is_set_later or not rolls_out(workload):
        text = (
            f"An edit to {code(owner)} would not reach its pods. Add {names(volumes)} to "
            f"{code(keys.SAFE_TO_EVICT_VOLUMES)} in the template, operator, add-on or webhook that "
            "sets them, and restart them."
        )
        obstacles.append(Note("validity", "manual", "not-editable", text, (str(owner),)))
    return Draft(tuple(patches), owner, tuple(obstacles))


def _doubts(volumes: Sequence[str], cluster: Cluster) -> Iterator[Note]:
    """Doubt the volumes that may hold work: all but sockets and those that a webhook adds."""
    shared = shared_volumes(cluster)
    unknown = tuple(
        volume for volume in volumes if not (shared[volume].injected or _SOCKET.search(volume))
    )
    if unknown:
        text = f"Only their owners know whether the files in {names(unknown)} can go."
        yield Note("disruption", "manual", "files-may-matter", text, unknown)


LEVER = Lever("safe-to-evict", for_workloads=for_workloads)

"""What being evicted costs the pods of the nodes that go."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from bot.model import keys
from bot.model.notes import Level, Note, about, workloads_of
from bot.model.pods import Pod
from bot.model.text import code, names
from bot.simulation.cluster import Cluster
from bot.simulation.evictions import host_data, kept_volumes, local_claims, single_replicas
from bot.simulation.once import once_per_cluster

MOVE_THE_DATA = "Move the data first."


def eviction_notes(evicted: Sequence[Pod], cluster: Cluster) -> Iterator[Note]:
    if alone := about(single_replicas(evicted, cluster)):
        text = f"With one replica, these are down while they move: {names(alone)}."
        yield Note("disruption", "warning", "one-replica", text, alone)
        step = f"Give {names(alone)} a second replica, or accept a short outage."
        yield Note("disruption", "step", "second-replica", step, alone)
    if once := workloads_of(pod for pod in evicted if pod.controller is None or pod.job):
        text = (
            "An evicted job starts over, and a pod with no controller never comes back: "
            f"{names(once)}."
        )
        yield Note("disruption", "warning", "lost-work", text, once)
    scratch = (pod for pod in evicted if set(pod.local_volumes) - set(host_data(pod)))
    if users := workloads_of(scratch):
        text = f"Files in emptyDir or hostPath volumes are lost for {names(users)}."
        yield Note("disruption", "notice", "lost-files", text, users)


def holds_data(pod: Pod, cluster: Cluster) -> bool:
    """Tell whether the pod keeps data on its node, or may for all that its report shows."""
    return bool(
        host_data(pod) or _may_hold_data(pod) or (pod.claims and local_claims(pod, cluster))
    )


def data_notes(pods: Sequence[Pod], cluster: Cluster, level: Level, cure: str) -> Iterator[Note]:
    """Name the pods whose data would go with their node. `level` says how sure it is to go."""
    goes = "will go" if level == "failure" else "could go"
    if users := workloads_of(pod for pod in pods if pod.claims and local_claims(pod, cluster)):
        text = (
            f"The local volumes of {names(users)} {goes} with their nodes, and those pods then "
            f"stay Pending until their claims are deleted. {cure}"
        )
        yield Note("disruption", level, "local-volume", text, users)
    if users := workloads_of(filter(host_data, pods)):
        text = (
            f"The data of {names(users)} in a writable `hostPath` {goes} with their nodes. {cure} "
            f"If it can be lost, list the volumes in {code(keys.SAFE_TO_EVICT_VOLUMES)}."
        )
        yield Note("disruption", level, "host-data", text, users)
    if users := workloads_of(filter(_may_hold_data, pods)):
        text = (
            f"The report is too old a format to show whether {names(users)} keep data in a "
            "`hostPath`. Upgrade the agent, or write the report again."
        )
        yield Note("disruption", "unjudged", "host-data-unknown", text, users)


def idle_volume_notes(nodes: Iterable[str], cluster: Cluster) -> Iterator[Note]:
    """Fail the loss of nodes with a bound local volume that no pod mounts at the moment."""
    claims_by_host, hosts = _idle_local_claims(cluster), cluster.scheduler.hosts
    hostnames = (hosts[name].node.labels.get(keys.HOSTNAME, name) for name in nodes)
    if claims := about(claim for name in hostnames for claim in claims_by_host.get(name, ())):
        text = (
            f"The local volumes of the claims {names(claims)} will go with their nodes. No pod "
            "mounts them now. Move the data, or delete the claims, first."
        )
        yield Note("disruption", "failure", "local-volume", text, claims)


def _may_hold_data(pod: Pod) -> bool:
    return pod.host_data is None and bool(kept_volumes(pod, pod.local_volumes))


@once_per_cluster
def _idle_local_claims(cluster: Cluster) -> dict[str, list[str]]:
    """Return the claims by the hostname that their volume is on."""
    report = cluster.report
    local = {volume.name: volume for volume in report.volumes if volume.local}
    if not local or "Pod" not in report.kinds:
        return {}
    mounted = {
        (pod.namespace, claim)
        for pod in report.pods
        for claim in (*pod.claims, *pod.ephemeral_claims)
    }
    claims = defaultdict(list)
    for claim in report.claims:
        volume = local.get(claim.volume or "")
        if volume is None or (claim.namespace, claim.name) in mounted:
            continue
        for entry in (entry for term in volume.node_affinity or () for entry in term.labels):
            if (entry.key, entry.operator) == (keys.HOSTNAME, "In") and len(entry.values) == 1:
                claims[entry.values[0]].append(f"{claim.namespace}/{claim.name}")
    return dict(claims)

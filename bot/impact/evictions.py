"""What being evicted costs the pods of the nodes that go."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence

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


def node_data_notes(nodes: Collection[str], cluster: Cluster, level: Level) -> Iterator[Note]:
    """Name the data on the nodes that no movable pod mounts: a daemon's, or nobody's."""
    goes = "will go" if level == "failure" else "could go"
    claims_by_node = _idle_local_claims(cluster)
    if claims := about(claim for name in nodes for claim in claims_by_node.get(name, ())):
        text = (
            f"The local volumes of the claims {names(claims)} {goes} with their nodes. Move the "
            "data, or delete the claims, first."
        )
        yield Note("disruption", level, "local-volume", text, claims)
    # Most such folders hold only an agent's own state, so they stop nothing.
    pods = (pod for name in nodes for pod in cluster.scheduler.hosts[name].pods.values())
    daemons = workloads_of(
        pod
        for pod in pods
        if pod.host_data and pod.daemon and pod.namespace != "kube-system" and host_data(pod)
    )
    if daemons and level == "failure":
        text = (
            f"The DaemonSets {names(daemons)} write to a `hostPath`, which goes with each node. "
            "Check that they keep nothing there that you need."
        )
        yield Note("disruption", "warning", "daemon-data", text, daemons)


def _may_hold_data(pod: Pod) -> bool:
    return pod.host_data is None and bool(kept_volumes(pod, pod.local_volumes))


@once_per_cluster
def _idle_local_claims(cluster: Cluster) -> dict[str, list[str]]:
    """Return the claims that no movable pod mounts, by the node that their volume is on."""
    report = cluster.report
    nodes = {volume.name: cluster.scheduler.volumes.node_of(volume) for volume in report.volumes}
    if not any(nodes.values()) or "Pod" not in report.kinds:
        return {}
    mounted = {(pod.namespace, claim) for pod in report.pods if pod.movable for claim in pod.claims}
    mounted |= {(pod.namespace, claim) for pod in report.pods for claim in pod.ephemeral_claims}
    claims = defaultdict(list)
    for claim in report.claims:
        node = nodes.get(claim.volume or "")
        if node and (claim.namespace, claim.name) not in mounted:
            claims[node].append(f"{claim.namespace}/{claim.name}")
    return dict(claims)

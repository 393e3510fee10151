"""What being evicted costs the pods of the nodes that go."""

from collections.abc import Iterator, Sequence

from bot.model import keys
from bot.model.notes import Level, Note, about, workloads_of
from bot.model.pods import Pod
from bot.model.text import code, names
from bot.simulation.cluster import Cluster
from bot.simulation.evictions import host_data, local_claims, single_replicas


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


def data_notes(
    pods: Sequence[Pod], cluster: Cluster, level: Level, obeys_opt_outs: bool = True
) -> Iterator[Note]:
    """Name the pods whose data would go with their node. `level` says how sure it is to go."""
    if obeys_opt_outs:
        pods = [pod for pod in pods if pod.annotations.get(keys.DO_NOT_DISRUPT) != "true"]
    cure = f" Annotate those pods {code(f'{keys.DO_NOT_DISRUPT}: true')} first."
    if not obeys_opt_outs:
        cure = " Move the data first."
    if users := workloads_of(pod for pod in pods if pod.claims and local_claims(pod, cluster)):
        text = (
            f"The local volumes of {names(users)} go with their nodes, and those pods stay "
            f"Pending until their claims are deleted.{cure}"
        )
        yield Note("disruption", level, "local-volume", text, users)
    if users := workloads_of(filter(host_data, pods)):
        text = (
            f"The data that {names(users)} keep in a writable `hostPath` goes with their nodes."
            f"{cure} If it can be lost, list the volumes in {code(keys.SAFE_TO_EVICT_VOLUMES)}."
        )
        yield Note("disruption", level, "host-data", text, users)
    if users := workloads_of(pod for pod in pods if pod.local_volumes and pod.host_data is None):
        text = (
            f"The report is too old a format to show whether {names(users)} keep data in a "
            "`hostPath`. Upgrade the agent, or write the report again."
        )
        yield Note("disruption", "unjudged", "host-data-unknown", text, users)

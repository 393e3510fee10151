"""On-disk volumes that one mesh, injector or chart puts into the pods of many workloads."""

from collections import defaultdict
from typing import NamedTuple

from bot.model.pods import Pod
from bot.simulation.cluster import Cluster
from bot.simulation.once import once_per_cluster

# Workloads with a volume of one name. Two that write it themselves may agree by chance.
_FEWEST_WRITTEN = 3
_FEWEST_INJECTED = 2


class SharedVolumes(NamedTuple):
    """Volumes that come together, as the several sockets of one sidecar do."""

    names: tuple[str, ...]
    injected: bool  # the pods have them, and their templates do not


@once_per_cluster
def shared_volumes(cluster: Cluster) -> dict[str, SharedVolumes]:
    """Return them by each volume's name. A name under which any pod keeps data is left out."""
    users: dict[str, set[str]] = defaultdict(set)
    injected, data = set[str](), set[str]()
    for pod in cluster.report.pods:
        if pod.local_volumes and pod.movable:
            data.update(pod.host_data or ())
            injected |= _injected_into(pod, cluster)
            for name in pod.local_volumes:
                users[name].add(pod.workload_key)
    sets: dict[str, list[str]] = {}  # by the most used volume of each
    for name in sorted(users.keys() - data, key=lambda name: (-len(users[name]), name)):
        if len(users[name]) < (_FEWEST_INJECTED if name in injected else _FEWEST_WRITTEN):
            continue
        peers = (first for first in sets if (first in injected) == (name in injected))
        first = next((first for first in peers if _mostly_same(users[first], users[name])), name)
        sets.setdefault(first, []).append(name)
    return {
        name: SharedVolumes(tuple(sorted(together)), first in injected)
        for first, together in sets.items()
        for name in together
    }


def _injected_into(pod: Pod, cluster: Cluster) -> set[str]:
    if pod.workload is None:
        return set()
    workload = cluster.workloads.get((pod.namespace, pod.workload.kind, pod.workload.name))
    if workload is None or workload.pod_template is None:
        return set()
    return set(pod.local_volumes).difference(workload.pod_template.pod.local_volumes)


def _mostly_same(ours: set[str], theirs: set[str]) -> bool:
    return 2 * len(ours & theirs) > len(ours | theirs)

"""Node selectors that keep workloads where they are, when their pool gains a kind of node."""

from collections import defaultdict
from collections.abc import Collection, Iterator

from bot.kinds import workload
from bot.model.patches import WORKLOADS, Patch
from bot.model.pods import Pod
from bot.model.report import Workload
from bot.simulation.cluster import Cluster
from bot.simulation.evictions import host_data
from bot.simulation.once import once_per_cluster
from bot.simulation.pool import KarpenterPool
from bot.simulation.systems import pools_sharing_pods


def pools_that_feed(pool: KarpenterPool) -> list[KarpenterPool]:
    """Return the pool, and the others whose pods could come to its nodes."""
    cluster = pool.cluster
    [system] = pools_sharing_pods([pool.name], cluster, cluster)
    feeders = [pool]
    for other in cluster.report.node_pools:
        if other.name in system and other.name != pool.name:
            hosts = [host for host in cluster.hosts if host.node.node_pool == other.name]
            if hosts:
                feeders.append(KarpenterPool(other, cluster, hosts, ()))
    return feeders


def pins(workloads: Collection[str], key: str, value: str, cluster: Cluster) -> Iterator[Patch]:
    """Yield a selector for each of the workloads, given as namespace/name, that can take one.

    The rest are left for the guard that asked for them to name.
    """
    for name in sorted(workloads):
        for found in _workloads(cluster).get(name, ()):
            if may_pin(found, key, value, cluster):
                yield from workload.setting(found, {("nodeSelector", key): value})


def may_pin(found: Workload, key: str, value: str, cluster: Cluster) -> bool:
    """Tell whether a selector would reach all its pods, and move none of them or their data."""
    if not (is_editable(found) and found.pod_template):
        return False
    asked = found.pod_template.pod.rules.node_requirements()
    pods = _pods(cluster).get(f"{found.namespace}/{found.name}", ())
    hosts = filter(None, (cluster.scheduler.hosts.get(pod.node or "") for pod in pods))
    return (
        all(entry.allows(value) for entry in asked if entry.key == key)
        and all(host.node.labels.get(key) == value for host in hosts)
        and not any(map(host_data, pods))
    )


def is_editable(found: Workload) -> bool:
    """Tell whether a person deploys it, and a new template would reach all its pods."""
    marks, strategy = found.marks, found.update_strategy
    is_add_on = marks is not None and "eks" in marks.managers and not marks.annotations
    is_stalled = strategy is not None and (strategy.paused or strategy.partition > 0)
    is_deployed = found.kind in WORKLOADS and found.pod_template is not None and not found.owner
    return is_deployed and not (is_add_on or is_stalled)


def rolls_out(found: Workload) -> bool:
    """Tell whether an edit replaces its running pods. With `OnDelete`, it reaches only new ones."""
    strategy = found.update_strategy
    return is_editable(found) and not (strategy and strategy.type == "OnDelete")


@once_per_cluster
def _workloads(cluster: Cluster) -> dict[str, list[Workload]]:
    """Leave out DaemonSets, which must run on the new nodes even if a namesake must not."""
    by_name = defaultdict(list)
    for found in cluster.report.workloads:
        if found.kind != "DaemonSet":
            by_name[f"{found.namespace}/{found.name}"].append(found)
    return dict(by_name)


@once_per_cluster
def _pods(cluster: Cluster) -> dict[str, list[Pod]]:
    by_workload = defaultdict(list)
    for pod in cluster.report.pods:
        if not pod.daemon:
            by_workload[pod.workload_key].append(pod)
    return dict(by_workload)

"""Pods that block consolidation: one ordered list of rules for each autoscaler."""

from collections.abc import Iterator

from bot.model import keys
from bot.model.blockers import AutoscalerName, Blocker
from bot.model.text import code
from bot.scheduling.scheduler import Host
from bot.simulation.blockers import cluster_autoscaler, karpenter
from bot.simulation.cluster import Cluster

_VERDICTS = {"karpenter": karpenter.verdicts, "cluster-autoscaler": cluster_autoscaler.verdicts}
_NODE_OPT_OUTS: dict[AutoscalerName, str] = {
    "karpenter": keys.DO_NOT_DISRUPT,
    "cluster-autoscaler": keys.SCALE_DOWN_DISABLED,
}


def blockers_in(cluster: Cluster) -> tuple[Blocker, ...]:
    return tuple(blocker for host in cluster.hosts for blocker in blockers_of(host, cluster))


def blockers_of(host: Host, cluster: Cluster) -> Iterator[Blocker]:
    """Yield every reason why the node must stay. The autoscalers stop at the first."""
    name, autoscaler = host.node.name, cluster.autoscaler_of(host.node)
    if autoscaler is None or host.node.deleted_at:
        return
    if host.node.annotations.get(key := _NODE_OPT_OUTS[autoscaler]) == "true":
        detail, fix = f"The node is annotated {code(key)}.", "Remove the annotation from the node."
        yield Blocker(name, None, autoscaler, "node-opted-out", detail, name, fix)
    for key, pod in sorted(host.pods.items()):
        for found in _VERDICTS[autoscaler](pod, cluster):
            subject = found.subject or pod.workload_key
            yield Blocker(name, key, autoscaler, found.reason, found.detail, subject, found.fix)

"""The states of a node, a pool or an autoscaler that keep the node, whatever its settings."""

from bot.model.blockers import Obstacle
from bot.review.states import cluster_autoscaler, karpenter
from bot.scheduling.scheduler import Host
from bot.simulation.cluster import Cluster


def states_of(host: Host, cluster: Cluster) -> list[Obstacle]:
    match cluster.autoscaler_of(host.node):
        case "karpenter":
            return [found for rule in karpenter.RULES for found in rule(host, cluster)]
        case "cluster-autoscaler":
            return [found for rule in cluster_autoscaler.RULES for found in rule(host, cluster)]
    return []

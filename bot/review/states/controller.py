"""Whether an autoscaler runs at all."""

from collections.abc import Iterator

from bot.model.blockers import Obstacle
from bot.model.report import Autoscaler
from bot.model.text import code
from bot.simulation.cluster import Cluster

DOWN = "autoscaler-down"


def not_running(
    autoscaler: Autoscaler | None, usual_name: str, cluster: Cluster
) -> Iterator[Obstacle]:
    """Yield an obstacle if the autoscaler is down.

    A report names no autoscaler that is scaled to zero, so that is found by its usual name.
    """
    if autoscaler is None:
        for found in cluster.report.workloads:
            if (found.kind, found.name, found.replicas) == ("Deployment", usual_name, 0):
                yield _down(f"{found.namespace}/{found.name}", "is scaled to zero")
        return
    key = autoscaler.workload_key
    pods = [pod for pod in cluster.report.pods if pod.workload_key == key]
    if pods and all(pod.node is None or pod.ready is False for pod in pods):
        yield _down(key, "has no ready pod")


def _down(deployment: str, why: str) -> Obstacle:
    return Obstacle(DOWN, f"Its autoscaler, {code(deployment)}, {why}, so no node goes.")

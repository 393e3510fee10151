"""What pauses the Cluster Autoscaler's scale-down (core/static_autoscaler.go)."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

from bot.model.blockers import Obstacle
from bot.model.duration import in_words
from bot.model.nodes import Node
from bot.model.text import code, count
from bot.review.states.controller import not_running
from bot.scheduling.scheduler import Host
from bot.simulation.cluster import Cluster
from bot.simulation.pod_categories import age

BEING_DELETED = "ToBeDeletedByClusterAutoscaler"
UNNEEDED = "DeletionCandidateOfClusterAutoscaler"

# The defaults of `--ok-total-unready-count` and `--max-total-unready-percentage`.
_UNREADY_NODES = 3
_UNREADY_SHARE = 0.45
_STARTING = timedelta(minutes=15)  # until then, a node is not counted as unready


def tainted_at(node: Node, key: str) -> datetime | None:
    """Return when the Cluster Autoscaler added one of its taints, whose value is that time."""
    for taint in node.taints:
        if taint.key == key and taint.value.isdecimal() and len(taint.value) <= 10:
            return datetime.fromtimestamp(int(taint.value), UTC)
    return None


def controller_down(host: Host, cluster: Cluster) -> Iterator[Obstacle]:
    yield from not_running(cluster.report.cluster_autoscaler, "cluster-autoscaler", cluster)


def unhealthy_cluster(host: Host, cluster: Cluster) -> Iterator[Obstacle]:
    nodes = cluster.report.nodes
    unready = sum(not node.ready and age(node.created_at, cluster) > _STARTING for node in nodes)
    if unready > max(_UNREADY_NODES, len(nodes) * _UNREADY_SHARE):
        detail = (
            f"{unready:,} of {count(len(nodes), 'node')} are not Ready. By default, the Cluster "
            f"Autoscaler does nothing past {_UNREADY_NODES} such nodes and {_UNREADY_SHARE:.0%}."
        )
        yield Obstacle("cluster-unhealthy", detail)


def after_scale_up(host: Host, cluster: Cluster) -> Iterator[Obstacle]:
    """Yield the pause that a scale-up in any group puts on scale-down in all.

    The newest node stands for the last scale-up.
    """
    pause = cluster.cluster_autoscaler.duration("scale-down-delay-after-add", timedelta(minutes=10))
    ages = {
        node.name: age(node.created_at, cluster)
        for node in cluster.report.nodes
        if node.created_at and cluster.autoscaler_of(node) == "cluster-autoscaler"
    }
    newest = min(ages, key=ages.__getitem__, default=None)
    if newest and ages[newest] < pause:
        detail = (
            f"{code(newest)} was added {in_words(ages[newest])} ago, and each scale-up pauses "
            f"scale-down for {in_words(pause)} (`--scale-down-delay-after-add`)."
        )
        yield Obstacle("scale-up-pause", detail, lasting=False)


RULES = (controller_down, unhealthy_cluster, after_scale_up)

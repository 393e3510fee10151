"""The pods that the sprawl and workload findings ask about, sorted out in one pass."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from decimal import Decimal

from bot.model.nodes import Node
from bot.model.pods import Pod
from bot.model.resources import Resources
from bot.model.review import PoolKind
from bot.model.text import count, money
from bot.scheduling.scheduler import Host
from bot.simulation.cluster import Cluster
from bot.simulation.once import once_per_cluster
from bot.simulation.pool import KarpenterPool, Pool

Home = tuple[PoolKind, str] | None  # a pool, or none


class Unpooled:
    """The nodes of no pool, such as self-managed ones, for the rules that apply to any node."""

    def __init__(self, cluster: Cluster) -> None:
        self.cluster = cluster
        self.hosts = [
            host
            for host in cluster.scheduler.hosts.values()
            if host.node.deleted_at is None and home_of(host.node, cluster) is None
        ]
        self.pods = [pod for host in self.hosts for pod in host.movable()]


Nodes = Pool | Unpooled


@dataclass
class PodCategories:
    pending: list[Pod] = field(default_factory=list)
    terminating: dict[Home, list[Pod]] = field(default_factory=lambda: defaultdict(list))
    daemons: dict[str, list[Pod]] = field(default_factory=lambda: defaultdict(list))  # by node


@once_per_cluster
def categories(cluster: Cluster) -> PodCategories:
    found, hosts = PodCategories(), cluster.scheduler.hosts
    for pod in cluster.report.pods:
        if pod.node is None:
            if pod.movable:
                found.pending.append(pod)
        elif pod.deleted_at:
            host = hosts.get(pod.node)
            found.terminating[home_of(host.node, cluster) if host else None].append(pod)
        elif pod.daemon:
            found.daemons[pod.node].append(pod)
    return found


@once_per_cluster
def daemon_requests(cluster: Cluster) -> dict[str, Resources]:
    """Return what the DaemonSet pods request on each node."""
    daemons = categories(cluster).daemons
    return {
        name: Resources.total(pod.requests for pod in daemons[name])
        for name in cluster.scheduler.hosts
    }


def home_of(node: Node, cluster: Cluster) -> Home:
    if node.node_pool in cluster.launchers:
        return "nodepool", node.node_pool
    return ("nodegroup", node.node_group) if node.node_group else None


def home(nodes: Nodes) -> Home:
    return (nodes.kind, nodes.name) if isinstance(nodes, Pool) else None


def types_field(nodes: Nodes) -> str:
    """Name the setting that lists their instance types."""
    return "requirements" if isinstance(nodes, KarpenterPool) else "instance_types"


def shows_pods(cluster: Cluster) -> bool:
    """Tell whether the report has pods. Without them, every node looks empty."""
    return "Pod" in cluster.report.kinds


def age(moment: datetime | None, cluster: Cluster) -> timedelta:
    """Up to the report, which says nothing of what happened after it. Zero when unknown."""
    seen = min(cluster.now, cluster.report.taken_at or cluster.now)
    return seen - moment if moment else timedelta()


def nodes_needed(pool: Pool) -> int:
    """Count how many of today's nodes, roomiest first, add up to what the pods request."""
    daemons = daemon_requests(pool.cluster)
    wanted = Resources.total(host.requested - daemons[host.node.name] for host in pool.hosts)
    rooms = [host.node.allocatable - daemons[host.node.name] for host in pool.hosts]
    rooms.sort(key=lambda room: (room.cpu_millis, room.memory_bytes), reverse=True)
    offered = Resources()
    for needed, room in enumerate(rooms, 1):
        offered += room
        if not offered.shortage(wanted):
            return needed
    return len(rooms)


def only(nodes: Collection[str]) -> str | None:
    """Return the node for a finding to name, if it is about just one."""
    return next(iter(nodes)) if len(nodes) == 1 else None


def node_names(hosts: Iterable[Host]) -> list[str]:
    return [host.node.name for host in hosts]


def nodes_and_cost(nodes: Sequence[str], cluster: Cluster) -> str:
    """ "2 nodes ($292.00 a month)", without the cost if any of it is unknown."""
    costs = [cluster.monthly(cluster.scheduler.hosts[name].node) for name in nodes]
    if None in costs:
        return count(len(nodes), "node")
    total = sum(filter(None, costs), Decimal(0))
    return f"{count(len(nodes), 'node')} ({money(total, cluster.currency)} a month)"

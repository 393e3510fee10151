"""How many nodes of one type a managed node group needs."""

import heapq
from collections.abc import Container

from bot.model.pods import Pod
from bot.model.resources import Resources
from bot.scheduling.launcher import Offering
from bot.scheduling.scheduler import Host
from bot.simulation.fit import Placement, placement_of
from bot.simulation.pool import NodeGroup
from bot.simulation.removal import remove


def packed(group: NodeGroup, offering: Offering) -> list[Placement] | None:
    """First-fit, beside the nodes that stay. None when some pod fits no such node."""
    scheduler = group.cluster.scheduler
    kept = [host for host in group.hosts if group.stays(host)]
    with scheduler.trial():
        leaving = (host for host in group.hosts if not group.stays(host))
        pods = [pod for host in leaving for pod in scheduler.drain(host)]
        new = Growing(group, offering, group.min_size - len(kept))
        hosts = [*(host for host in kept if host.usable), *new.hosts]
        if scheduler.place(pods, hosts, new.launch_for):
            return None
        return [placement_of(group, host) for host in (*kept, *new.hosts)]


def needed(group: NodeGroup, offering: Offering, without: Container[str] = ()) -> int | None:
    """After a replacement: the scheduler deals pods to the emptiest node, and the autoscaler adds
    a node for each that finds no room. That is looser than a packing. `without` holds pods' keys.
    """
    scheduler = group.cluster.scheduler
    with scheduler.trial():
        drained = [pod for host in group.hosts for pod in scheduler.drain(host)]
        pods = [pod for pod in drained if pod.key not in without]
        new = Growing(group, offering, group.min_size)
        emptiest = [(_fullness(host), index) for index, host in enumerate(new.hosts)]
        waiting = []
        for pod in pods:
            if not scheduler.first_host(pod, (new.hosts[index] for _, index in emptiest)):
                waiting.append(pod)
                continue
            passed = []
            while not scheduler.fits(pod, host := new.hosts[index := emptiest[0][1]]):
                passed.append(heapq.heappop(emptiest))
            scheduler.bind(pod, host)
            heapq.heapreplace(emptiest, (_fullness(host), index))
            for entry in passed:
                heapq.heappush(emptiest, entry)
        return None if scheduler.place(waiting, list(new.hosts), new.launch_for) else len(new.hosts)


def left_alone(group: NodeGroup) -> list[Offering]:
    """The Cluster Autoscaler removes underused nodes whose pods fit on the rest, to the minimum."""
    cluster, hosts = group.cluster, list(group.hosts)
    autoscaler = cluster.cluster_autoscaler
    blocked = {each.node for each in group.blockers} | group.staying
    with cluster.scheduler.trial():
        for host in sorted(group.hosts, key=_fullness) if scales(group) else ():
            if len(hosts) <= group.min_size or not autoscaler.scales_down:
                break
            if host.node.name not in blocked and autoscaler.is_underused(host):
                others = [each for each in hosts if each is not host]
                with cluster.scheduler.trial() as trial:
                    if remove(cluster, [host], [each for each in others if each.usable]).possible:
                        trial.kept, hosts = True, others
    return list(map(group.offering_of, hosts))


def scales(group: NodeGroup) -> bool:
    return group.cluster.autoscaler_of(group.hosts[0].node) == "cluster-autoscaler"


class Growing:
    """An Auto Scaling group keeps its zones level."""

    def __init__(self, group: NodeGroup, offering: Offering, start: int) -> None:
        self._launcher, self._offering = group.launcher, offering
        self._in_site = [0] * len(group.launcher.sites)
        self.hosts: list[Host] = []
        for index in range(start):
            self._launch(index % len(self._in_site))

    def launch_for(self, pod: Pod) -> Host | None:
        for site in sorted(range(len(self._in_site)), key=self._in_site.__getitem__):
            if self._launcher.could_hold([pod], pod.requests, self._offering, site):
                return self._launch(site)
        return None

    def _launch(self, site: int) -> Host:
        self._in_site[site] += 1
        self.hosts.append(self._launcher.launch(self._offering, site))
        return self.hosts[-1]


def _fullness(host: Host) -> float:
    used, offered = host.requested, host.node.allocatable
    cpu = used.cpu_millis / max(offered.cpu_millis, 1)
    return cpu + used.memory_bytes / max(offered.memory_bytes, 1)


def holds_the_largest(group: NodeGroup, offering: Offering) -> bool:
    """Of the whole week, sampled or not, and of the pods that wait for this group."""
    cluster, own, today = group.cluster, set(group.hosts), group.hosts[0].node.allocatable
    sizes = {load.largest.get(group.name, Resources()) for load in cluster.history.week()}
    waiting = (
        pod for pod in cluster.report.pods if pod.node is None and not today.shortage(pod.requests)
    )
    sizes |= {pod.requests for pod in waiting if own.intersection(cluster.destinations(pod))}
    with cluster.scheduler.trial():
        room = group.launcher.launch(offering, 0).free
    return not any(map(room.shortage, sizes))

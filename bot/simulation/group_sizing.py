"""How many nodes of one type a managed node group needs.

The Cluster Autoscaler is replayed. Unneeded nodes get `PreferNoSchedule` and drain one at a time.
Their pods go to the emptiest untainted nodes, which can take those over the threshold. A group of a
new type starts at its minimum, and grows by as many nodes as a packing of the pending pods needs.
"""

import heapq
from collections import Counter, deque
from collections.abc import Collection, Container, Iterable, Mapping, Sequence
from copy import copy

from bot.model.pods import Pod
from bot.model.resources import Resources
from bot.scheduling.launcher import Offering
from bot.scheduling.scheduler import Host, Scheduler
from bot.simulation.cluster import Cluster
from bot.simulation.fit import Placement, placement_of
from bot.simulation.pool import NodeGroup
from bot.simulation.removal import remove

# The autoscaler plans again and again. This bounds the work: each plan looks at the whole group.
_ROUNDS = 4
_TAINTINGS = 30  # for one plan; a large group has several drains between two

_Nodes = Mapping[Host, NodeGroup]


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
    """Return how many new nodes the group settles on once its own are replaced.

    The scheduler deals pods to the emptiest node, and the autoscaler adds nodes for those that find
    no room. That is looser than a packing. `without` holds the keys of pods to leave out. None when
    some pod fits no such node.
    """
    scheduler = group.cluster.scheduler
    with scheduler.trial():
        drained = [pod for host in group.hosts for pod in scheduler.drain(host)]
        new = Growing(group, offering, group.min_size)
        waiting = deal(scheduler, (pod for pod in drained if pod.key not in without), new.hosts)
        for _ in range(_ROUNDS):
            if not waiting or not new.scale_up(waiting):
                break
            waiting = deal(scheduler, waiting, new.hosts)
        if scheduler.place(waiting, list(new.hosts), new.launch_for):
            return None
        return len(_scaled_down(dict.fromkeys(new.hosts, group)))


def left_alone(group: NodeGroup) -> list[Offering]:
    """Return the nodes that remain once the Cluster Autoscaler has removed those it can."""
    return left_together([group])[group.name]


def left_together(groups: Sequence[NodeGroup]) -> dict[str, list[Offering]]:
    """Do the same for several groups of one cluster, whose pods may move among them."""
    with groups[0].cluster.scheduler.trial():
        left = _scaled_down({host: group for group in groups for host in group.hosts})
    return {
        group.name: [group.offering_of(host) for host in group.hosts if host in left]
        for group in groups
    }


def _scaled_down(nodes: _Nodes) -> _Nodes:
    """Return the nodes that the autoscaler keeps, if there is one. Call it in a trial."""
    for _ in range(_ROUNDS):
        if not (gone := _removed(nodes)):
            break
        nodes = {host: group for host, group in nodes.items() if host not in gone}
    return nodes


def _removed(nodes: _Nodes) -> set[Host]:
    """Drain the unneeded nodes one by one, down to each group's minimum, and return them."""
    spare = {
        group: size - group.min_size
        for group, size in Counter(nodes.values()).items()
        if group.hosts and scales(group) and group.cluster.cluster_autoscaler.scales_down
        if size > group.min_size
    }
    if not spare:
        return set()
    cluster, gone = next(iter(spare)).cluster, set[Host]()
    is_underused = cluster.cluster_autoscaler.is_underused
    usable = deque(host for host in nodes if host.usable)
    unneeded = _unneeded(nodes, spare.keys())
    at_once = 1 + len(unneeded) // _TAINTINGS
    while unneeded:
        chosen = _within_budgets(cluster, unneeded, at_once)
        tainted, batch = set(chosen), chosen[:at_once]
        for host in batch:
            group = nodes[host]
            if spare[group] and is_underused(host) and _drain(cluster, host, usable, tainted):
                gone.add(host)
                spare[group] -= 1
        # Evicted pods may have taken some over the threshold.
        waiting = (host for host in unneeded if host not in batch and spare[nodes[host]])
        unneeded = list(filter(is_underused, waiting))
    return gone


def _within_budgets(cluster: Cluster, unneeded: list[Host], least: int) -> list[Host]:
    """Return the nodes that one plan marks: each uses up its pods' PDBs (scaledown/pdb/basic.go).

    The first `least` are always among them, as a budget recovers between two drains.
    """
    used, chosen = Counter[tuple[str, str]](), list[Host]()
    for host in unneeded:
        budgets = [budget for pod in host.movable() for budget in cluster.budgets_of(pod)]
        has_room = all(used[b.namespace, b.name] < b.disruptions_allowed for b in budgets)
        if has_room or len(chosen) < least:
            chosen.append(host)
            used.update((budget.namespace, budget.name) for budget in budgets)
    return chosen


def _drain(cluster: Cluster, host: Host, usable: deque[Host], tainted: set[Host]) -> bool:
    """Move the node's pods as kube-scheduler would and take it out of `usable`, if all find room.

    Unneeded nodes are tainted `PreferNoSchedule` (core/scaledown/actuation/softtaint.go), so a pod
    goes to one only when no other node takes it.
    """
    scheduler = cluster.scheduler
    others = deque(other for other in usable if other is not host)
    with scheduler.trial() as trial:
        pods = scheduler.drain(host)
        avoided = tainted - _seem_busy(cluster, pods, others)
        waiting = deal(scheduler, pods, [other for other in others if other not in avoided])
        if waiting and deal(scheduler, waiting, list(others)):
            return False
        trial.kept = True
    usable.clear()
    usable.extend(others)
    return True


def _seem_busy(cluster: Cluster, pods: list[Pod], hosts: deque[Host]) -> set[Host]:
    """Return the nodes that lose their taint while the pods are drained, and rotate `hosts`.

    The autoscaler imagines those pods on the other nodes in turn, tainted or not, before it judges
    utilization (core/podlistprocessor/currently_drained_nodes.go).
    """
    scheduler, given = cluster.scheduler, set[Host]()
    with scheduler.trial():
        for pod in pods:
            if host := scheduler.first_host(pod, hosts):
                scheduler.bind(pod, host)
                given.add(host)
                hosts.rotate(-1 - hosts.index(host))
        return {host for host in given if not cluster.cluster_autoscaler.is_underused(host)}


def _unneeded(nodes: _Nodes, shrinking: Collection[NodeGroup]) -> list[Host]:
    """Return the nodes that could all go together (core/scaledown/planner/planner.go).

    Utilization is judged before any pod moves, so a planned move takes no node over the threshold.
    """
    cluster = next(iter(shrinking)).cluster
    blockers = [(group, blocker) for group in shrinking for blocker in group.blockers]
    blocked = {blocker.node for _, blocker in blockers}.union(
        *(other.staying for other in shrinking)
    )
    # These pods block whichever node they are on, a new one too.
    pinning = {blocker.pod for group, blocker in blockers if group.pins_its_node(blocker)}
    unblocked = (
        host
        for host, group in nodes.items()
        if group in shrinking and host.node.name not in blocked and pinning.isdisjoint(host.pods)
    )
    underused = filter(cluster.cluster_autoscaler.is_underused, unblocked)
    # Empty nodes come first, and the rest in no order (processors/scaledowncandidates).
    candidates = sorted(underused, key=lambda host: bool(host.movable()))
    # Fullest first: a pod that is planned onto a later candidate has to be placed again.
    destinations = sorted((host for host in nodes if host.usable), key=_fullness)[::-1]
    unneeded = []
    with cluster.scheduler.trial():
        for host in candidates:
            others = [other for other in destinations if other is not host]
            with cluster.scheduler.trial() as trial:
                if remove(cluster, [host], others).possible:
                    trial.kept, destinations = True, others
                    unneeded.append(host)
    return unneeded


def deal(scheduler: Scheduler, pods: Iterable[Pod], hosts: list[Host]) -> list[Pod]:
    """Bind each pod to the emptiest node that takes it, and return those that none takes."""
    emptiest = [(_fullness(host), index) for index, host in enumerate(hosts)]
    heapq.heapify(emptiest)
    waiting = []
    for pod in pods:
        if not scheduler.first_host(pod, (hosts[index] for _, index in emptiest)):
            waiting.append(pod)
            continue
        passed = []
        while not scheduler.fits(pod, host := hosts[index := emptiest[0][1]]):
            passed.append(heapq.heappop(emptiest))
        scheduler.bind(pod, host)
        heapq.heapreplace(emptiest, (_fullness(host), index))
        for entry in passed:
            heapq.heappush(emptiest, entry)
    return waiting


def scales(group: NodeGroup) -> bool:
    return group.cluster.autoscaler_of(group.hosts[0].node) == "cluster-autoscaler"


class Growing:
    """An Auto Scaling group keeps its zones level."""

    def __init__(
        self, group: NodeGroup, offering: Offering, start: int, most: int | None = None
    ) -> None:
        self._launcher, self._offering, self._most = group.launcher, offering, most
        self._scheduler = group.cluster.scheduler
        self._in_site = [0] * len(group.launcher.sites)
        self.hosts: list[Host] = []
        for index in range(start):
            self._launch(index % len(self._in_site))

    def scale_up(self, pods: list[Pod]) -> bool:
        """Add the empty nodes that a packing of the pods needs, and return whether there are any.

        The autoscaler packs only to count (estimator/binpacking_estimator.go). It binds no pod.
        """
        estimate = copy(self)
        estimate.hosts, estimate._in_site = [], list(self._in_site)
        with self._scheduler.trial():
            self._scheduler.place(pods, list(self.hosts), estimate.launch_for)
        for site, wanted in enumerate(estimate._in_site):
            while self._in_site[site] < wanted:
                self._launch(site)
        return bool(estimate.hosts)

    def launch_for(self, pod: Pod) -> Host | None:
        if self._most is not None and len(self.hosts) >= self._most:
            return None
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
    """Tell whether the type holds the group's largest pods: the whole week's, and pending ones."""
    cluster, own, today = group.cluster, set(group.hosts), group.hosts[0].node.allocatable
    sizes = {load.largest.get(group.name, Resources()) for load in cluster.history.week()}
    waiting = (
        pod for pod in cluster.report.pods if pod.node is None and not today.shortage(pod.requests)
    )
    sizes |= {pod.requests for pod in waiting if own.intersection(cluster.destinations(pod))}
    with cluster.scheduler.trial():
        room = group.launcher.launch(offering, 0).free
    return not any(map(room.shortage, sizes))

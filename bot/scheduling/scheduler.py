"""A cluster whose pods can be moved, and kube-scheduler's verdict on each move."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import count, islice

from bot.model.nodes import Node
from bot.model.pods import HostPort, Pod
from bot.model.report import ClusterReport
from bot.model.resources import Resources
from bot.model.text import names
from bot.scheduling.node_rules import cordon_rejection, selector_rejection, suits, taint_rejection
from bot.scheduling.rejection import Rejection, Rule
from bot.scheduling.topology import Counts, Topology
from bot.scheduling.volumes import Mount, Volumes, volume_rejection


@dataclass(eq=False, slots=True)
class Host:
    """A node with the pods on it. Only its `Scheduler` changes it."""

    node: Node
    free: Resources
    pods: dict[str, Pod] = field(default_factory=dict)
    ports: Counts[HostPort] = field(default_factory=Counts)
    attached: Counts[tuple[str, str]] = field(default_factory=Counts)  # driver and handle
    sorted_movable: list[Pod] | None = None  # until its pods change

    @property
    def requested(self) -> Resources:
        return self.node.allocatable - self.free

    @property
    def usable(self) -> bool:
        """Whether an autoscaler would count on the node to take pods."""
        return self.node.ready and not self.node.cordoned and self.node.deleted_at is None

    def movable(self) -> list[Pod]:
        if self.sorted_movable is None:
            self.sorted_movable = [pod for _, pod in sorted(self.pods.items()) if pod.movable]
        return self.sorted_movable.copy()

    def daemons(self) -> list[Pod]:
        return sorted((pod for pod in self.pods.values() if pod.daemon), key=lambda pod: pod.key)


# A pod that came to a host (1) or left it (-1). Without a pod, the host itself came.
_Change = tuple[Host, Pod | None, int]


@dataclass(slots=True)
class Trial:
    kept: bool = False
    undo: list[_Change] = field(default_factory=list)


class Scheduler:
    def __init__(self, report: ClusterReport) -> None:
        self.hosts: dict[str, Host] = {}
        self.volumes = Volumes(report)
        self.version = 0  # names the state: each change moves it on, and an undone trial back
        self._versions = count(1)
        self._topology = Topology(report.namespaces)
        self._undo: list[_Change] | None = None
        for node in report.nodes:
            self.add(node)
        for pod in report.pods:
            if host := self.hosts.get(pod.node or ""):
                self.bind(pod, host)

    def rejection(self, pod: Pod, host: Host) -> Rejection | None:
        """Return why the scheduler would not put the unbound pod there, or None if it would."""
        return next(self.rejections(pod, (host,)))

    def rejections(self, pod: Pod, hosts: Iterable[Host]) -> Iterator[Rejection | None]:
        """Yield `rejection` for each host. Other pods are counted once for all of them."""
        rules, mounts, judge = pod.rules, self.volumes.mounts(pod), self._topology.judge(pod)
        for host in hosts:
            node = host.node
            yield (
                selector_rejection(rules, node)
                or taint_rejection(rules, node)
                or volume_rejection(mounts, node)
                or cordon_rejection(rules, node)
                or _port_rejection(rules.host_ports, host)
                or judge(node)
                or _attach_rejection(mounts, host)
                or _resource_rejection(pod, host)
            )

    def fits(self, pod: Pod, host: Host) -> bool:
        """Tell whether the pod fits. It gives no reason, so the cheapest tests can come first."""
        return not host.free.shortage(pod.requests) and self.first_host(pod, (host,)) is not None

    def first_host(self, pod: Pod, hosts: Iterable[Host]) -> Host | None:
        """Return the first host that the pod fits. Other pods are counted once for all hosts."""
        rules, judge = pod.rules, None
        for host in hosts:
            if host.free.shortage(pod.requests) or not suits(rules, host.node):
                continue
            judge = judge or self._topology.judge(pod)
            if judge(host.node):
                continue
            is_simple = not (host.node.cordoned or _holds_ports_or_volumes(pod))
            if is_simple or self.rejection(pod, host) is None:
                return host
        return None

    def is_plain(self, pod: Pod) -> bool:
        """Tell whether a node's room, labels and taints alone decide, wherever other pods are."""
        return not (_holds_ports_or_volumes(pod) or self._topology.concerns(pod))

    def topology_keys(self, pods: Iterable[Pod]) -> tuple[str, ...]:
        """Return the node labels by which other pods may keep these out or let them in."""
        return self._topology.keys_for(pods)

    def place(
        self,
        pods: Iterable[Pod],
        hosts: list[Host],
        launch: Callable[[Pod], Host | None] | None = None,
        placed: dict[str, Host] | None = None,
    ) -> list[Pod]:
        """First-fit decreasing, on `hosts` and then on what `launch` adds to them.

        Returns the pods that found no place. `placed` is told where the others went.
        """
        waiting = sorted(pods, key=_largest_first)
        while True:
            left = self._place_once(waiting, hosts, launch, {} if placed is None else placed)
            # Affinity and spread can let a pod in once others are placed.
            retry = any(pod.rules.affinity or pod.rules.spreads for pod in left)
            if not retry or len(left) == len(waiting):
                return left
            waiting = left

    def unreadable(self, pod: Pod) -> list[str]:
        """List the pod's rules that we cannot evaluate. Such a pod stays where it is."""
        found = list(pod.rules.unreadable)
        mounts = self.volumes.mounts(pod)
        if mounts and (unknown := [mount.claim for mount in mounts if not mount.known]):
            found.append(f"a volume whose place the report does not show ({names(unknown)})")
        if not self._topology.can_read(pod.rules):
            found.append("a namespace selector, and the report has no namespaces")
        return found

    def add(self, node: Node, pods: Iterable[Pod] = ()) -> Host:
        host = self.hosts[node.name] = Host(node, node.allocatable)
        self._topology.add_node(node)
        self.version = next(self._versions)
        if self._undo is not None:
            self._undo.append((host, None, 1))
        for pod in pods:
            self.bind(pod, host)
        return host

    def bind(self, pod: Pod, host: Host) -> None:
        self._count(pod, host, 1)
        if self._undo is not None:
            self._undo.append((host, pod, 1))

    def unbind(self, pod: Pod, host: Host) -> None:
        self._count(pod, host, -1)
        if self._undo is not None:
            self._undo.append((host, pod, -1))

    def drain(self, host: Host) -> list[Pod]:
        """Empty the node, and return the pods that need a place.

        The node stays, as it does during a real drain, so its zone still counts in a spread.
        """
        displaced = host.movable()
        for pod in list(host.pods.values()):
            self.unbind(pod, host)
        return displaced

    @contextmanager
    def trial(self) -> Iterator[Trial]:
        """Undo every change made inside, unless it is kept for the trial around it."""
        outer, version, trial = self._undo, self.version, Trial()
        self._undo = trial.undo
        try:
            yield trial
        finally:
            self._undo = outer
            if trial.kept and outer is not None:
                outer += trial.undo
            else:
                for host, pod, by in reversed(trial.undo):
                    if pod is None:
                        self._drop(host)
                    else:
                        self._count(pod, host, -by)
                self.version = version

    def _place_once(
        self,
        pods: list[Pod],
        hosts: list[Host],
        launch: Callable[[Pod], Host | None] | None,
        placed: dict[str, Host],
    ) -> list[Pod]:
        left: list[Pod] = []
        previous, roomy, start = None, 0, 0
        skips: dict[int, int] = {}
        for pod in pods:
            # Room only shrinks here, so the hosts before `roomy` stay too full for one size.
            same_size = previous is not None and previous.requests == pod.requests
            roomy = _first_with_room(pod.requests, hosts, roomy if same_size else 0)
            if skips and not same_size:
                skips = {}
            start = max(start, roomy) if previous and _fails_alike(previous, pod) else roomy
            previous = pod
            candidates: Iterable[Host] = islice(hosts, start, None)
            if pod.rules.spreads or pod.rules.affinity:  # each replica searches from the start
                candidates = _with_room(pod.requests, hosts, start, skips)
            found = self.first_host(pod, candidates)
            start = hosts.index(found, start) if found else len(hosts)
            if start == len(hosts) and launch and (new := launch(pod)):
                hosts.append(new)
            if start < len(hosts):
                self.bind(pod, hosts[start])
                placed[pod.key] = hosts[start]
            else:
                left.append(pod)
        return left

    def _drop(self, host: Host) -> None:
        """Remove the newest host, since a trial is undone from its end."""
        del self.hosts[host.node.name]
        self._topology.drop_last_node()

    def _count(self, pod: Pod, host: Host, by: int) -> None:
        self.version, host.sorted_movable = next(self._versions), None
        if by > 0:
            host.pods[pod.key] = pod
            host.free -= pod.requests
        else:
            del host.pods[pod.key]
            host.free += pod.requests
        if _holds_ports_or_volumes(pod):
            for port in pod.rules.host_ports:
                host.ports.step(port, by)
            for mount in self.volumes.mounts(pod):
                host.attached.step((mount.driver, mount.handle) if mount.driver else None, by)
        self._topology.count_pod(pod, host.node, by)


def _first_with_room(requests: Resources, hosts: list[Host], start: int) -> int:
    """Return the index of the first host with CPU and memory to spare, or `len(hosts)`."""
    cpu, memory = requests.cpu_millis, requests.memory_bytes
    for index in range(start, len(hosts)):
        free = hosts[index].free
        if (cpu <= free.cpu_millis or not cpu) and (memory <= free.memory_bytes or not memory):
            return index
    return len(hosts)


def _with_room(
    requests: Resources, hosts: list[Host], start: int, skips: dict[int, int]
) -> Iterator[Host]:
    """Yield the hosts with room. `skips` remembers the runs of hosts too full for this size."""
    while True:
        found = skips[start] = _first_with_room(requests, hosts, skips.get(start, start))
        if found == len(hosts):
            return
        yield hosts[found]
        start = found + 1


def _holds_ports_or_volumes(pod: Pod) -> bool:
    return bool(pod.rules.host_ports or pod.claims or pod.ephemeral_claims)


def _largest_first(pod: Pod) -> tuple[int, int, str]:
    return -pod.requests.cpu_millis, -pod.requests.memory_bytes, pod.key


def _fails_alike(earlier: Pod, later: Pod) -> bool:
    """Tell whether every host that refused one pod must refuse the next too."""
    rules = later.rules
    return (
        (earlier.requests, earlier.rules, earlier.namespace, earlier.labels)
        == (later.requests, rules, later.namespace, later.labels)
    ) and not (rules.affinity or rules.spreads or earlier.claims or earlier.ephemeral_claims)


def _port_rejection(wanted: tuple[HostPort, ...], host: Host) -> Rejection | None:
    for ours in wanted:
        for theirs in host.ports:
            same_address = ours.ip == theirs.ip or not ours.ip or not theirs.ip
            if same_address and (ours.port, ours.protocol) == (theirs.port, theirs.protocol):
                return Rejection(Rule.HOST_PORT, f"{ours.port}/{ours.protocol}")
    return None


def _attach_rejection(mounts: tuple[Mount, ...], host: Host) -> Rejection | None:
    for driver, limit in host.node.attach_limits.items() if mounts else ():
        attached = {handle for of_driver, handle in host.attached if of_driver == driver}
        new = {mount.handle for mount in mounts if mount.driver == driver} - attached
        if new and len(attached) + len(new) > limit:
            return Rejection(Rule.ATTACH_LIMIT, driver)
    return None


def _resource_rejection(pod: Pod, host: Host) -> Rejection | None:
    resource = host.free.shortage(pod.requests)
    return Rejection(Rule.RESOURCES, resource) if resource else None

"""Where pods land once their workloads change, and the nodes that are launched for them.

A pod keeps its node while that still suits and holds it. The others, and new ones, go to the
emptiest node that takes them, as kube-scheduler's default scores have it. Karpenter launches nodes
for the rest, and the Cluster Autoscaler for what is left then.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cached_property
from operator import attrgetter

from msgspec.structs import replace

from bot import kinds
from bot.impact.placement.no_place import why_none_serves
from bot.impact.placement.supply import Supply, kind_of, supply_after
from bot.impact.scenario import Scenario
from bot.model.node_groups import GroupDefinition
from bot.model.patches import Patch
from bot.model.pods import Pod
from bot.model.report import ClusterReport
from bot.model.resources import Resources
from bot.scheduling.node_rules import suits
from bot.scheduling.scheduler import Host
from bot.simulation.cluster import Cluster
from bot.simulation.forecast.sample_nodes import launch_for
from bot.simulation.group_sizing import Growing, deal
from bot.simulation.pool import KarpenterPool, NodeGroup
from bot.simulation.week import Moment

_BATCH = 100  # pods that Karpenter is shown at once; its work grows with their square
_AMONG_PODS = attrgetter("affinity", "anti_affinity", "spreads", "host_ports")


class RolledOut(Moment):
    """A moment with a change to its workloads, budgets, HPAs or autoscalers."""

    unpatched: Moment

    def __init__(self, unpatched: Moment, cluster: Cluster) -> None:
        super().__init__(cluster)
        self.unpatched = unpatched
        self.is_rescheduled = False  # whether any pod needed a node
        self.homeless: dict[str, list[Pod]] = {}  # by the reason
        self.crowded_out: list[Pod] = []  # DaemonSet pods that fit only once other pods have left

    @cached_property
    def changed(self) -> tuple[list[Pod], list[Pod]]:
        """The pods that differ, as they were and as they are."""
        old, new = self.unpatched.cluster.report.pods, self.cluster.report.pods
        same = set(map(id, old)) & set(map(id, new))
        return [pod for pod in old if id(pod) not in same], [
            pod for pod in new if id(pod) not in same
        ]

    @cached_property
    def only_adds(self) -> bool:
        """Whether every pod stays, under the same rules, and asks for at least as much."""
        old, new = self.changed
        later = {pod.key: pod for pod in new}

        def is_kept(pod: Pod) -> bool:
            now = later.get(pod.key)
            if now is None or (now.rules, now.annotations) != (pod.rules, pod.annotations):
                return False
            return not now.requests.shortage(pod.requests)

        is_same_setup = _settings(self.unpatched.cluster.report) == _settings(self.cluster.report)
        return is_same_setup and all(map(is_kept, old))


def _settings(report: ClusterReport) -> object:
    blocking = [
        budget.name for budget in report.disruption_budgets if not budget.disruptions_allowed
    ]
    return report.karpenter, blocking


def rolled_out(
    moment: Moment,
    of_pods: Sequence[Patch],
    of_pools: Sequence[Patch],
    groups: Mapping[str, GroupDefinition],
) -> RolledOut:
    """Return the moment with `of_pods` applied. New nodes come from the pools as patched."""
    today = moment.cluster
    report = kinds.apply(kinds.Objects(today.report, {}), of_pods).report
    patched = RolledOut(moment, today.with_pods_of(report))
    work = _Rescheduling(patched, of_pools, groups)
    with patched.cluster.scheduler.trial():
        if not work.run():
            return patched
        launched = list(patched.cluster.scheduler.hosts.values())[len(patched.cluster.hosts) :]
        report = work.report(launched)
    settled = RolledOut(moment, today.with_pods_of(report))
    settled.launched = frozenset(host.node.name for host in launched)
    settled.is_rescheduled = True
    settled.homeless, settled.crowded_out = dict(work.homeless), work.crowded_out
    return settled


class _Rescheduling:
    """Run it inside a trial."""

    def __init__(
        self, moment: RolledOut, of_pools: Sequence[Patch], groups: Mapping[str, GroupDefinition]
    ) -> None:
        self._moment, self._of_pools, self._groups = moment, of_pools, groups
        self._cluster, self._scheduler = moment.cluster, moment.cluster.scheduler
        self._old = {pod.key: pod for pod in moment.changed[0]}
        self._waiting: dict[str, Pod] = {}  # each still names the node that it left
        self.homeless: dict[str, list[Pod]] = defaultdict(list)
        self.crowded_out: list[Pod] = []

    def run(self) -> bool:
        """Place the pods that need a node, and return whether there were any."""
        changed = [pod for pod in self._moment.changed[1] if not pod.terminating]
        bound = [pod for pod in changed if pod.node in self._scheduler.hosts]
        # A pod that was pending before the change is none of its doing.
        self._waiting = {
            pod.key: pod for pod in changed if not pod.node and pod.key not in self._old
        }
        restarting = [pod for pod in bound if not pod.daemon and pod.key in self._old]
        self._leave_unsuited(restarting)
        self._leave_neighbours([pod for pod in restarting if pod.key not in self._waiting])
        grown = defaultdict(list)
        for pod in bound:
            if pod.key not in self._waiting and self._growth(pod) != Resources():
                grown[self._host_of(pod)].append(pod)
        for host, pods in grown.items():
            self._make_room(host, pods)
        if self._waiting:
            self._place([pod for pod in self._waiting.values() if not pod.daemon])
        return bool(self._waiting)

    def report(self, launched: Sequence[Host]) -> ClusterReport:
        report = self._cluster.report
        hosts = self._scheduler.hosts.values()
        places = {key: host.node.name for host in hosts for key in host.pods.keys() & self._waiting}
        pods = [
            replace(pod, node=places.get(pod.key)) if pod.key in self._waiting else pod
            for pod in report.pods
            if not (pod.daemon and pod.key in self._waiting)
        ]
        for host in launched:
            name = host.node.name
            pods += (replace(pod, name=f"{pod.name} {name}", node=name) for pod in host.daemons())
        nodes = (*report.nodes, *(host.node for host in launched))
        return replace(report, nodes=nodes, pods=tuple(pods))

    def _host_of(self, pod: Pod) -> Host:
        return self._scheduler.hosts[pod.node or ""]

    def _growth(self, pod: Pod) -> Resources:
        old = self._old.get(pod.key)
        return (pod.requests - old.requests).at_least(Resources()) if old else pod.requests

    def _evict(self, pod: Pod) -> None:
        self._scheduler.unbind(pod, self._host_of(pod))
        self._waiting[pod.key] = pod

    def _leave_unsuited(self, pods: Sequence[Pod]) -> None:
        for pod in pods:
            node = self._host_of(pod).node
            if not suits(pod.rules, node) and suits(self._old[pod.key].rules, node):
                self._evict(pod)

    def _leave_neighbours(self, pods: Sequence[Pod]) -> None:
        """Try the pods whose rules about other pods change on their own nodes, one by one."""
        trying = [
            pod for pod in pods if _AMONG_PODS(pod.rules) != _AMONG_PODS(self._old[pod.key].rules)
        ]
        for pod in trying:
            self._evict(pod)
        while trying:
            for pod in trying:
                host = self._host_of(pod)
                if self._scheduler.fits(replace(pod, requests=Resources()), host):
                    self._scheduler.bind(self._waiting.pop(pod.key), host)
            left = [pod for pod in trying if pod.key in self._waiting]
            trying = left if len(left) < len(trying) else []

    def _make_room(self, host: Host, grown: Sequence[Pod]) -> None:
        """Evict from a node that the change overfills: its own pods, then others for a daemon."""
        wanted = Resources.total(map(self._growth, grown)).amounts()

        def relieves(pod: Pod) -> bool:
            free, asked = host.free.amounts(), pod.requests.amounts()
            return any(
                wanted[resource] and free.get(resource, 0) < 0 < asked.get(resource, 0)
                for resource in wanted
            )

        for pod in grown:
            if not pod.daemon and relieves(pod):
                self._evict(pod)
        room = host.node.allocatable - Resources.total(pod.requests for pod in host.daemons())
        for daemon in (pod for pod in grown if pod.daemon and relieves(pod)):
            if short := (room + daemon.requests).shortage(daemon.requests):
                room += daemon.requests
                self._evict(daemon)
                self.homeless[f"even an empty node has too little `{short}`"].append(daemon)
                continue
            self.crowded_out.append(daemon)
            for pod in sorted(host.movable(), key=_least_missed_first):
                if relieves(pod):
                    self._evict(pod)

    @cached_property
    def _scenario(self) -> Scenario:
        return Scenario(self._moment, self._groups, self._of_pools)

    @cached_property
    def _supply(self) -> Supply:
        return supply_after(self._scenario)

    def _place(self, pods: Sequence[Pod]) -> None:
        pods = sorted(pods, key=lambda pod: (-pod.requests.cpu_millis, pod.key))
        alike = {pod.rules: pod for pod in pods}.values()
        usable = list({host: None for pod in alike for host in self._cluster.destinations(pod)})
        if not (left := self._dealt(pods, usable)):
            return
        left = list(map(self._as_far_as_known, left))
        launched: list[Host] = []
        while left:
            waiting = self._grow_groups(self._provision(left, launched), launched)
            # A new node's zone can let a spread use older nodes again.
            waiting = self._dealt(waiting, [*usable, *launched])
            if len(waiting) == len(left):
                break
            left = waiting
        whys: dict[object, str] = {}
        for pod in left:
            # A group that the change itself defines is sized by its own plan.
            if not any(self._is_served_by(group.name, pod) for group in self._scenario.groups):
                if (kind := kind_of(pod, self._cluster)) not in whys:
                    whys[kind] = why_none_serves(pod, self._pool_left_by(pod), self._supply)
                self.homeless[whys[kind]].append(pod)

    def _is_served_by(self, group: str, pod: Pod) -> bool:
        return group in self._supply.launchers and self._supply.serves(group, pod)

    def _pool_left_by(self, pod: Pod) -> str | None:
        host = self._scheduler.hosts.get(self._waiting[pod.key].node or "")
        return host.node.pool if host else None

    def _dealt(self, pods: Sequence[Pod], hosts: list[Host]) -> list[Pod]:
        while True:
            left = deal(self._scheduler, pods, hosts)
            may_wait = any(pod.rules.affinity or pod.rules.spreads for pod in left)
            if not may_wait or len(left) == len(pods):
                return left
            pods = left

    def _as_far_as_known(self, pod: Pod) -> Pod:
        """Drop what a node that suits the pod has, and its pool does not show: an agent's label."""
        suited = self._cluster.destinations(pod)
        witness = next((host for host in suited if host.node.pool), None)
        if witness is None or witness.node.allocatable.shortage(pod.requests):
            return replace(pod, node=None)
        known = self._supply.as_far_as_known(replace(pod, node=witness.node.name))
        rules = replace(known.rules, affinity=pod.rules.affinity)
        return replace(known, node=None, rules=rules)

    def _provision(self, pods: list[Pod], launched: list[Host]) -> list[Pod]:
        """Launch Karpenter's nodes into `launched`, and return the pods that it cannot serve."""
        cluster, left = self._scenario.after, list[Pod]()
        for start in range(0, len(pods), _BATCH):
            batch = self._dealt(pods[start : start + _BATCH], launched)
            running = _by_pool([*cluster.hosts, *launched])
            pools = [
                KarpenterPool(pool, cluster, running[pool.name], ())
                for pool in cluster.report.node_pools
            ]
            new = launch_for(batch, pools) if pools and batch else []
            launched += new
            left += (pod for pod in batch if not any(pod.key in host.pods for host in new))
        return left

    def _grow_groups(self, pods: list[Pod], launched: list[Host]) -> list[Pod]:
        """Add nodes to the groups, each up to its `max_size`, and return the pods that are left."""
        cluster, running = self._cluster, _by_pool([*self._cluster.hosts, *launched])
        edited = {group.name for group in self._scenario.groups}
        for name in self._supply.launchers:
            hosts = running[name]
            if not pods or name in edited or not (hosts and hosts[0].node.node_group):
                continue
            group = NodeGroup(name, cluster, hosts, (), self._groups.get(name))
            if group.sized:
                most = group.definition.max_size
                room = None if most is None else most - len(hosts)
                new = Growing(group, group.offering_of(hosts[0]), 0, room)
                pods = self._scheduler.place(pods, [], new.launch_for)
                launched += new.hosts
        return pods


def _by_pool(hosts: Sequence[Host]) -> dict[str | None, list[Host]]:
    grouped = defaultdict(list)
    for host in hosts:
        if host.node.deleted_at is None:
            grouped[host.node.pool].append(host)
    return grouped


def _least_missed_first(pod: Pod) -> tuple[bool, int, int, str]:
    """Preemption takes the lowest priority (plugins/defaultpreemption)."""
    return bool(pod.claims), pod.priority, pod.requests.cpu_millis, pod.key

"""Pending pods that no pool can serve, and the rule that rejects them."""

from collections import defaultdict
from collections.abc import Iterator

from msgspec.structs import replace

from bot.model import keys
from bot.model.history import LONG_PENDING
from bot.model.labels import Requirement
from bot.model.nodes import Node
from bot.model.pods import Pod, Rules, Toleration
from bot.model.quantity import MIB
from bot.model.resources import Resources
from bot.model.review import Finding
from bot.model.text import code, count, listed, names
from bot.review.context import Cluster
from bot.review.findings.census import age, census, cpu, size
from bot.scheduling.launcher import Launcher, Offering
from bot.scheduling.node_rules import selector_rejection, taint_rejection
from bot.scheduling.rejection import Rejection, Rule
from bot.scheduling.scheduler import Host

# Bounds on the search. A pod that they cut short is not reported.
_WORKLOADS = 20
_NODES_TRIED = 30_000

_TAGS = "k8s.io/cluster-autoscaler/node-template/"
_ZONAL = (Rule.VOLUME, Rule.TOPOLOGY_SPREAD, Rule.POD_AFFINITY, Rule.POD_ANTI_AFFINITY)
_PASSING_TAINTS = ("node.kubernetes.io/", "ToBeDeletedByClusterAutoscaler", "DeletionCandidate")
_WORDS = {
    Rule.NODE_SELECTOR: ("no node would match {}", "Correct the selector, or let a pool offer it."),
    Rule.TAINT: ("it does not tolerate {}", "Add the toleration, or a pool without the taint."),
    Rule.VOLUME: ("no node could reach claim {}", "Let a pool launch in the volume's zone."),
    Rule.HOST_PORT: ("a DaemonSet has its host port {}", "Use another port."),
    Rule.POD_AFFINITY: ("its pod affinity on {} is unmet", "Start the pods that it must be with."),
    Rule.POD_ANTI_AFFINITY: ("anti-affinity on {} excludes it", "Add a zone, or relax the rule."),
    Rule.TOPOLOGY_SPREAD: ("its spread on {} excludes it", "Add a zone, or relax the spread."),
    Rule.ATTACH_LIMIT: ("no node could attach all its {} volumes", "Mount fewer volumes."),
    Rule.RESOURCES: ("no node would have room for {}", "Request less, or allow a type that fits."),
}


def unservable_pods(cluster: Cluster) -> Iterator[Finding]:
    """One finding for each rejection, however many workloads meet it."""
    workloads = _long_pending(cluster)
    if not workloads or not _shows_every_node_pool(cluster):
        return
    search = _Search(cluster)
    rejected: dict[tuple[str, Rejection], list[Pod]] = defaultdict(list)
    for pods in workloads:
        if nearest := search.nearest_miss(pods[0]):
            rejected[nearest] += pods
    for (pool, rejection), pods in rejected.items():
        why, cure = _WORDS[rejection.rule]
        detail = (
            f"No pool can serve {count(len(pods), 'pending pod')} of "
            f"{names((pod.workload_key for pod in pods), 3)}: in the nearest, {code(pool)}, "
            f"{why.format(code(rejection.subject))}. {cure}{_cure_for_groups(rejection, cluster)}"
        )
        yield Finding("unservable-pods", "reliability", None, None, detail)


def _cure_for_groups(rejection: Rejection, cluster: Cluster) -> str:
    if cluster.report.cluster_autoscaler is None:
        return ""
    if rejection.rule in _ZONAL:
        return (
            " The Cluster Autoscaler cannot pick a zone within a group, so run one group in each "
            f"zone, with {code('--balance-similar-node-groups')}."
        )
    tags = listed(code(tag) for tag in ("label/<key>", "taint/<key>", "resources/<name>"))
    return (
        " If a group with no nodes should take it, give its Auto Scaling group the "
        f"scale-from-zero tags {tags} under {code(_TAGS)}."
    )


def _shows_every_node_pool(cluster: Cluster) -> bool:
    report = cluster.report
    runs_karpenter = report.karpenter or any(node.node_pool for node in report.nodes)
    return not report.provisioners and ("NodePool" in report.kinds or not runs_karpenter)


def _long_pending(cluster: Cluster) -> list[list[Pod]]:
    """Alike pods together, the most numerous first."""
    alike: dict[object, list[Pod]] = defaultdict(list)
    for pod in census(cluster).pending:
        if age(pod.created_at, cluster) > LONG_PENDING and not cluster.scheduler.unreadable(pod):
            alike[pod.workload_key, pod.rules, pod.requests, pod.claims].append(pod)
    return sorted(alike.values(), key=len, reverse=True)[:_WORKLOADS]


class _Search:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._scheduler = cluster.scheduler
        self._tries_left = _NODES_TRIED
        # The Cluster Autoscaler takes a group's next node to be like one that runs.
        self._examples = {
            (host.node.node_group or "self-managed", host.node.zone, host.node.instance_type): host
            for host in self._scheduler.hosts.values()
            if host.node.node_group or cluster.autoscaler_of(host.node) == "cluster-autoscaler"
        }

    def nearest_miss(self, pod: Pod) -> tuple[str, Rejection] | None:
        """The pool where the pod passes the most filters. None if any might take it."""
        if any(self._scheduler.fits(pod, host) for host in self._scheduler.hosts.values()):
            return None
        misses = []
        for pool, rejection in self._verdicts(pod):
            if rejection is None:
                return None
            misses.append((pool, rejection))
        return max(misses, key=lambda miss: list(Rule).index(miss[1].rule), default=None)

    def _verdicts(self, pod: Pod) -> Iterator[tuple[str, Rejection | None]]:
        for (group, _, _), host in self._examples.items():
            yield group, self._on_copy_of(host, pod)
        for name, launcher in self._cluster.launchers.items():
            if launcher.offerings():
                yield name, self._on_any_node_of(launcher, pod)

    def _on_copy_of(self, host: Host, pod: Pod) -> Rejection | None:
        node, name = host.node, "(new node)"
        fresh = Node(
            name,
            node.labels | {keys.HOSTNAME: name},
            node.allocatable,
            taints=tuple(t for t in node.taints if not t.key.startswith(_PASSING_TAINTS)),
            attach_limits=node.attach_limits,
        )
        with self._scheduler.trial():
            copy = self._scheduler.add(fresh, census(self._cluster).daemons[node.name])
            rejection = self._scheduler.rejection(pod, copy)
        return _too_large(pod) if rejection and rejection.rule is Rule.RESOURCES else rejection

    def _on_any_node_of(self, launcher: Launcher, pod: Pod) -> Rejection | None:
        rules = pod.rules
        with self._scheduler.trial():
            sample = launcher.launch(launcher.offerings()[0], 0)
            # A rule that does not depend on the type or zone spares the search of every offering.
            fixed = tuple(each for each in rules.node_selector if _is_fixed(each, launcher))
            if rejection := selector_rejection(Rules(node_selector=fixed), sample.node):
                return rejection
            mismatch = selector_rejection(rules, sample.node)
            taint = taint_rejection(rules, sample.node)
        if taint and not mismatch:
            return taint
        if not mismatch and not any(_large_enough(each, pod) for each in launcher.offerings()):
            return _too_large(pod)
        self._tries_left -= len(launcher.offerings()) * len(launcher.sites)
        if self._tries_left < 0:
            return taint
        return None if launcher.can_serve(pod) else self._first_unmet(launcher, pod, taint)

    def _first_unmet(self, launcher: Launcher, pod: Pod, taint: Rejection | None) -> Rejection:
        """Give the pod its demands back one by one, until no node of the pool takes it."""
        rules = pod.rules
        placed = Rules(rules.node_selector, rules.node_affinity, (Toleration(operator="Exists"),))
        bare = Pod(pod.namespace, pod.name, Resources(), rules=placed)
        if not launcher.can_serve(bare):
            terms = rules.node_affinity or ()
            wanted = [*rules.node_selector, *(r for t in terms for r in t.labels + t.fields)]
            return Rejection(Rule.NODE_SELECTOR, "; ".join(map(str, wanted)))
        if taint:
            return taint
        if not launcher.can_serve(replace(bare, claims=pod.claims)):
            return Rejection(Rule.VOLUME, ", ".join(pod.claims))
        has_room = launcher.can_serve(replace(bare, claims=pod.claims, requests=pod.requests))
        return (has_room and self._by_other_pods(launcher, pod)) or _too_large(pod)

    def _by_other_pods(self, launcher: Launcher, pod: Pod) -> Rejection | None:
        rules = replace(pod.rules, node_selector=(), node_affinity=None)
        unpinned = replace(pod, rules=rules, claims=(), requests=Resources())
        for site in range(len(launcher.sites)):
            with self._scheduler.trial():
                host = launcher.launch(launcher.offerings()[0], site)
                if rejection := self._scheduler.rejection(unpinned, host):
                    return rejection
        return None


def _is_fixed(requirement: Requirement, launcher: Launcher) -> bool:
    """Whether every node of the pool has the same value for the key, or none."""
    key = keys.ALIASES.get(requirement.key, requirement.key)
    varies = key in (keys.ARCH, keys.CAPACITY_TYPE, *launcher.sites[0]) or "/instance-" in key
    return not varies


def _large_enough(offering: Offering, pod: Pod) -> bool:
    instance, requests = offering.instance, pod.requests
    has_cpu = instance.vcpus * 1000 >= requests.cpu_millis
    return has_cpu and instance.memory_mib * MIB >= requests.memory_bytes


def _too_large(pod: Pod) -> Rejection:
    requests = pod.requests
    amounts = [f"cpu: {cpu(requests.cpu_millis)}", f"memory: {size(requests.memory_bytes)}"]
    amounts += (f"{name}: {n if '/' in name else size(n)}" for name, n in requests.other)
    return Rejection(Rule.RESOURCES, ", ".join(amounts))

"""Pending pods that no pool can serve, and the rule that rejects them."""

from collections import defaultdict
from collections.abc import Iterator

from bot.model import keys
from bot.model.history import LONG_PENDING
from bot.model.nodes import Node
from bot.model.pods import Pod
from bot.model.quantity import MIB
from bot.model.review import Finding
from bot.model.text import code, count, listed, names
from bot.scheduling.launcher import Launcher, Offering
from bot.scheduling.node_rules import lasting_taints, selector_rejection, taint_rejection
from bot.scheduling.rejection import Rejection, Rule
from bot.scheduling.scheduler import Host
from bot.simulation.cluster import Cluster
from bot.simulation.pod_categories import age, categories
from bot.simulation.refusals import fixed_rejection, refusal_of, too_large, why_and_cure

# Bounds on the search. A pod that they cut short is not reported.
_WORKLOADS = 20
_NODES_TRIED = 30_000

_TAGS = "k8s.io/cluster-autoscaler/node-template/"
_ZONAL = (Rule.VOLUME, Rule.TOPOLOGY_SPREAD, Rule.POD_AFFINITY, Rule.POD_ANTI_AFFINITY)


def unservable_pods(cluster: Cluster) -> Iterator[Finding]:
    """Yield one finding for each rejection, however many workloads meet it."""
    workloads = _long_pending(cluster)
    if not workloads or not cluster.shows_every_node_pool:
        return
    search = _Search(cluster)
    rejected: dict[tuple[str, Rejection], list[Pod]] = defaultdict(list)
    for pods in workloads:
        if nearest := search.nearest_miss(pods[0]):
            rejected[nearest] += pods
    for (pool, rejection), pods in rejected.items():
        why, cure = why_and_cure(rejection)
        detail = (
            f"No pool can serve {count(len(pods), 'pending pod')} of "
            f"{names((pod.workload_key for pod in pods), 3)}: in the nearest, {code(pool)}, "
            f"{why}. {cure}{_cure_for_groups(rejection, cluster)}"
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


def _long_pending(cluster: Cluster) -> list[list[Pod]]:
    """Return the pods that have long been pending, in like groups, the largest first."""
    alike: dict[object, list[Pod]] = defaultdict(list)
    for pod in categories(cluster).pending:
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
        """Return the pool where the pod passes the most filters, or None if any might take it."""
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
            taints=lasting_taints(node),
            attach_limits=node.attach_limits,
        )
        with self._scheduler.trial():
            copy = self._scheduler.add(fresh, categories(self._cluster).daemons[node.name])
            rejection = self._scheduler.rejection(pod, copy)
        return too_large(pod) if rejection and rejection.rule is Rule.RESOURCES else rejection

    def _on_any_node_of(self, launcher: Launcher, pod: Pod) -> Rejection | None:
        rules = pod.rules
        with self._scheduler.trial():
            sample = launcher.launch(launcher.offerings()[0], 0)
            # A rule that does not depend on the type or zone spares the search of every offering.
            if rejection := fixed_rejection(rules, sample.node, launcher):
                return rejection
            mismatch = selector_rejection(rules, sample.node)
            taint = taint_rejection(rules, sample.node)
        if taint and not mismatch:
            return taint
        if not mismatch and not any(
            _large_enough(offering, pod) for offering in launcher.offerings()
        ):
            return too_large(pod)
        self._tries_left -= len(launcher.offerings()) * len(launcher.sites)
        if self._tries_left < 0:
            return taint
        return None if launcher.can_serve(pod) else refusal_of(launcher, self._scheduler, pod)


def _large_enough(offering: Offering, pod: Pod) -> bool:
    instance, requests = offering.instance, pod.requests
    has_cpu = instance.vcpus * 1000 >= requests.cpu_millis
    return has_cpu and instance.memory_mib * MIB >= requests.memory_bytes

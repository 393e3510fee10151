"""Which NodePools share pods, and so must be forecast together."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from functools import cache
from typing import NamedTuple
from weakref import WeakKeyDictionary

from bot.model import keys
from bot.model.karpenter import NodePool
from bot.model.labels import Labels, with_aliases
from bot.model.nodes import Node
from bot.model.pods import Rules
from bot.model.resources import EPHEMERAL_STORAGE, Resources
from bot.scheduling.launcher import Launcher, Offering
from bot.scheduling.node_rules import suits
from bot.simulation.cluster import Cluster
from bot.simulation.karpenter.limits import launches_nothing
from bot.simulation.once import once_per_cluster


class _Needs(NamedTuple):
    """What some pods ask of a node, whatever their size and neighbours."""

    rules: Rules
    devices: frozenset[str]  # such as GPUs

    def met_by(self, node: Node) -> bool:
        return suits(self.rules, node) and (
            not self.devices or self.devices <= _devices(node.allocatable)
        )


class _Reads(NamedTuple):
    """What some needs look at. Nodes that agree on it, and on their taints, are alike to them."""

    labels: tuple[str, ...]
    name: bool
    devices: bool


# For each launcher, the pools whose pods it could launch a node for.
_SERVED: WeakKeyDictionary[Launcher, set[str]] = WeakKeyDictionary()


def pools_sharing_pods(
    names: Collection[str], before: Cluster, after: Cluster
) -> list[tuple[str, ...]]:
    """Return the systems that hold any of the named NodePools.

    Two pools are in one system when, before or after a change, one could launch a node for a pod
    of the other, or has a node that suits it.
    """
    known = {pool.name for cluster in (before, after) for pool in cluster.report.node_pools}
    linked: dict[str, set[str]] = defaultdict(set)
    for cluster in (before, after):
        for receiver, senders in _receivers(cluster):
            if receiver in known:
                for sender in senders & known:
                    linked[receiver].add(sender)
                    linked[sender].add(receiver)
    systems = []
    waiting = known.intersection(names)
    while waiting:
        system, reached = set[str](), {waiting.pop()}
        while reached:
            system |= reached
            reached = {other for name in reached for other in linked[name]} - system
        waiting -= system
        systems.append(tuple(sorted(system)))
    return sorted(systems)


def _receivers(cluster: Cluster) -> Iterator[tuple[str, set[str]]]:
    """Yield pools, each with the pools whose pods it could take."""
    yield from _hosted(cluster).items()
    for pool in cluster.report.node_pools:
        if pool.spec.replicas is None and not launches_nothing(pool.spec.limits):
            launcher = cluster.launchers[pool.name]
            if launcher not in _SERVED:
                _SERVED[launcher] = _served(pool, cluster)
            yield pool.name, _SERVED[launcher]


@once_per_cluster
def _needs(cluster: Cluster) -> dict[_Reads, dict[_Needs, set[str]]]:
    """Return the pools that run pods with each set of needs."""
    pool_of = {node.name: node.node_pool for node in cluster.report.nodes}
    pools = defaultdict(set)
    for pod in cluster.report.pods:
        if pod.movable and (pool := pool_of.get(pod.node or "")):
            pools[pod.rules, _devices(pod.requests)].add(pool)
    found: dict[_Reads, dict[_Needs, set[str]]] = defaultdict(lambda: defaultdict(set))
    for (rules, devices), names in pools.items():
        labels = tuple(sorted({entry.key for entry in rules.node_requirements()}))
        by_name = any(term.fields for term in rules.node_affinity or ())
        found[_Reads(labels, by_name, bool(devices))][_Needs(rules.node_only(), devices)] |= names
    return found


@once_per_cluster
def _hosted(cluster: Cluster) -> dict[str, set[str]]:
    """Return, for each pool, the pools whose pods today's nodes of it suit."""
    members = defaultdict(list)
    for host in cluster.hosts:
        if host.node.node_pool and host.usable:
            members[host.node.node_pool].append(host.node)
    hosted: dict[str, set[str]] = defaultdict(set)
    for reads, needs in _needs(cluster).items():
        for name, nodes in members.items():
            hosted[name] |= _suited(needs, _distinct(nodes, reads), {name, *hosted[name]})
    return hosted


def _served(pool: NodePool, cluster: Cluster) -> set[str]:
    launcher, domain = cluster.launchers[pool.name], pool.spec.label_domain
    labelled = [(offering, _labels(offering, domain)) for offering in launcher.offerings()]
    of_types = {key for _, labels in labelled for key in labels}

    @cache
    def next_nodes(read: tuple[str, ...], devices: bool) -> list[Node]:
        distinct = {
            (
                tuple(map(labels.get, read)),
                devices and _devices(launcher.allocatable(offering.instance)),
            ): offering
            for offering, labels in labelled
        }
        with cluster.scheduler.trial():
            sites = range(len(launcher.sites))
            return [launcher.launch(o, site).node for o in distinct.values() for site in sites]

    served: set[str] = set()
    for reads, needs in _needs(cluster).items():
        nodes = next_nodes(tuple(key for key in reads.labels if key in of_types), reads.devices)
        served |= _suited(needs, _distinct(nodes, reads), {pool.name, *served})
    return served


@cache
def _labels(offering: Offering, domain: str) -> Labels:
    purchase = {keys.CAPACITY_TYPE: offering.capacity_type}
    return with_aliases({**offering.instance.labels(domain), **purchase})


def _suited(needs: dict[_Needs, set[str]], nodes: list[Node], known: set[str]) -> set[str]:
    """Return the `known` pools, and those with a pod that one of the nodes suits."""
    for need, pools in needs.items():
        if not pools <= known and any(map(need.met_by, nodes)):
            known = known | pools
    return known


def _distinct(nodes: Iterable[Node], reads: _Reads) -> list[Node]:
    def likeness(node: Node) -> object:
        labels = tuple(map(node.labels.get, reads.labels))
        devices = reads.devices and _devices(node.allocatable)
        return labels, node.taints, reads.name and node.name, devices

    return list({likeness(node): node for node in nodes}.values())


def _devices(resources: Resources) -> frozenset[str]:
    return frozenset(name for name, _ in resources.other if name != EPHEMERAL_STORAGE)

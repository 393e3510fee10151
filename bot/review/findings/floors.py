"""Hard placement rules that need more nodes than the pods' requests do."""

import math
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from bot.model import keys
from bot.model.labels import matches
from bot.model.pods import Pod, PodTerm, Rules, Spread
from bot.model.review import Finding
from bot.model.text import code, count, names
from bot.simulation.pod_categories import nodes_needed
from bot.simulation.pool import KarpenterPool, Pool


class _FloorKind(NamedTuple):
    code: str
    field: str
    rule: str
    cure: str


class _Floor(NamedTuple):
    kind: _FloorKind
    nodes: int
    key: str
    pods: list[Pod]


_ANTI_AFFINITY = _FloorKind(
    "anti-affinity-floor",
    "podAntiAffinity",
    "Required anti-affinity",
    f"If replicas may share a node, use a spread with a {code('maxSkew')} above 1, or run fewer.",
)
_SPREAD = _FloorKind(
    "spread-floor",
    "topologySpreadConstraints",
    "A hard spread",
    f"Raise {code('maxSkew')}, or keep the spread and use smaller nodes.",
)
_SELECTOR = _FloorKind(
    "node-affinity-floor",
    "nodeAffinity",
    "Node affinity",
    "Let the workloads accept more than one value, so that they can share a node.",
)


def node_floors(pool: Pool) -> Iterator[Finding]:
    """Yield a finding for the highest floor of each kind."""
    floors = [floor for floor in _floors(pool) if floor.nodes > 1]
    needed = nodes_needed(pool) if floors else 0
    for kind in (_ANTI_AFFINITY, _SPREAD, _SELECTOR):
        binding = [floor for floor in floors if floor.kind is kind and floor.nodes > needed]
        if not binding:
            continue
        top = max(binding, key=lambda floor: floor.nodes)
        tied = (floor for floor in binding if (floor.nodes, floor.key) == (top.nodes, top.key))
        workloads = names((pod.workload_key for floor in tied for pod in floor.pods), 3)
        detail = (
            f"{kind.rule} on {code(top.key)} keeps {workloads} on at least {top.nodes} nodes, "
            f"while the pool's requests add up to {count(needed, 'node')}. {kind.cure}"
        )
        yield Finding(kind.code, "saving", kind.field, None, detail)


def _floors(pool: Pool) -> Iterator[_Floor]:
    by_rules: dict[Rules, list[Pod]] = defaultdict(list)
    for pod in pool.pods:
        by_rules[pod.rules].append(pod)
    kept_apart: dict[PodTerm | Spread, list[Pod]] = defaultdict(list)
    pinned: dict[str, dict[str, list[Pod]]] = defaultdict(lambda: defaultdict(list))
    for rules, pods in by_rules.items():
        terms: tuple[PodTerm | Spread, ...] = (*rules.anti_affinity, *rules.spreads)
        for term in dict.fromkeys(terms):
            kept_apart[term] += _selected(term, pods)
        for key, value in _pins(rules):
            pinned[key][value] += pods
    for term, pods in kept_apart.items():
        yield _floor_of(term, pods, pool)
    for key, by_value in pinned.items():
        if len(by_value) > 1:
            pods = [pod for same in by_value.values() for pod in same]
            yield _Floor(_SELECTOR, min(len(by_value), len(pool.hosts)), key, pods)


def _floor_of(term: PodTerm | Spread, pods: list[Pod], pool: Pool) -> _Floor:
    hosts, key = pool.cluster.scheduler.hosts, term.topology_key
    domains = len({hosts[pod.node or ""].node.labels.get(key) for pod in pods} - {None})
    if isinstance(term, PodTerm):
        return _Floor(_ANTI_AFFINITY, domains, key, pods)
    # A removed node stops being a domain, but Karpenter always counts an empty one that it may add.
    if key == keys.HOSTNAME and not isinstance(pool, KarpenterPool):
        domains = min(domains, term.min_domains)
    # While a domain is empty, no other may hold more than maxSkew.
    return _Floor(_SPREAD, min(domains, math.ceil(len(pods) / max(term.max_skew, 1))), key, pods)


def _selected(term: PodTerm | Spread, pods: list[Pod]) -> list[Pod]:
    """Return the pods that the term keeps from one another, and not just from other pods."""
    selector = term.pods
    if selector.labels is None:
        return []
    everywhere = selector.namespace_labels == ()
    return [
        pod
        for pod in pods
        if (everywhere or pod.namespace in selector.namespaces)
        and matches(selector.labels, pod.labels)
    ]


def _pins(rules: Rules) -> Iterator[tuple[str, str]]:
    """Yield the labels of which a pod accepts one value only."""
    terms = rules.node_affinity or ()
    for requirement in rules.node_selector + (terms[0].labels if len(terms) == 1 else ()):
        if requirement.operator == "In" and len(requirement.values) == 1:
            yield requirement.key, requirement.values[0]

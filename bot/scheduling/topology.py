"""The filters that look at other pods: affinity, anti-affinity and spread.

They mirror the scheduler's interpodaffinity and podtopologyspread plugins. Those count pods afresh
for each pod; we keep each count up to date from the first time that it is asked for.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from bot.model import keys
from bot.model.labels import Labels, matches
from bot.model.nodes import Node
from bot.model.pods import Pod, PodSelector, PodTerm, Rules, Spread
from bot.model.record import Record
from bot.scheduling.node_rules import selector_rejection, taint_rejection
from bot.scheduling.pod_index import PodIndex, SelectorIndex
from bot.scheduling.rejection import Rejection, Rule

Key = TypeVar("Key")

_NO_RULES = Rules()


class Counts(dict[Key, int], Generic[Key]):
    """Holds no zeros, so its length is the number of keys in use."""

    def step(self, key: Key | None, by: int) -> None:
        if key is None:
            return
        if total := self.get(key, 0) + by:
            self[key] = total
        else:
            del self[key]


class _Scope(Record):
    """The nodes that a count covers, and the label that sorts them into domains."""

    topology_key: str
    rules: Rules | None = None  # of a spread: what a node must satisfy to be counted
    honors_taints: bool = False
    other_keys: frozenset[str] = frozenset()

    def domain(self, node: Node) -> str | None:
        if self.rules is not None and (
            not self.other_keys <= node.labels.keys()
            or (self.rules is not _NO_RULES and selector_rejection(self.rules, node))
            or (self.honors_taints and taint_rejection(self.rules, node))
        ):
            return None
        return node.labels.get(self.topology_key)


@dataclass(eq=False, slots=True)
class _Tally:
    """Pods by domain."""

    scope: _Scope
    counts: Counts[str] = field(default_factory=Counts)

    def step(self, node: Node, by: int) -> None:
        self.counts.step(self.scope.domain(node), by)


@dataclass(eq=False, slots=True)
class _Twins:
    """Pods that no selector can tell apart."""

    namespace: str
    labels: Labels
    terminating: bool
    nodes: Counts[str] = field(default_factory=Counts)
    counted_in: list[_Tally] = field(default_factory=list)
    repelled_by: list[_Tally] = field(default_factory=list)


@dataclass(eq=False, slots=True)
class _Arrival:
    """One adding of a node, which may be dropped and added again."""

    node: Node


@dataclass(eq=False, slots=True)
class _Domains:
    """Nodes by domain. It catches up when it is asked, since most launches concern few scopes."""

    scope: _Scope
    counted: list[_Arrival] = field(default_factory=list)
    counts: Counts[str] = field(default_factory=Counts)

    def number_in(self, arrivals: list[_Arrival]) -> int:
        counted = self.counted
        while counted and (
            len(counted) > len(arrivals) or counted[-1] is not arrivals[len(counted) - 1]
        ):
            self.counts.step(self.scope.domain(counted.pop().node), -1)
        for arrival in arrivals[len(counted) :]:
            counted.append(arrival)
            self.counts.step(self.scope.domain(arrival.node), 1)
        return len(self.counts)


class Topology:
    def __init__(self, namespaces: Mapping[str, Labels]) -> None:
        self._namespaces = namespaces
        self._nodes: dict[str, Node] = {}
        self._arrivals: list[_Arrival] = []
        self._twins: dict[tuple[str, frozenset[tuple[str, str]], bool], _Twins] = {}
        self._twins_index: PodIndex[_Twins] | None = None  # made for the first rule
        self._tally_index: SelectorIndex[tuple[tuple[PodSelector, ...], _Tally]] = SelectorIndex()
        self._repeller_index: SelectorIndex[tuple[PodSelector, _Tally]] = SelectorIndex()
        self._repelling_keys: set[str] = set()
        self._tallies: dict[tuple[tuple[PodSelector, ...], _Scope], _Tally] = {}
        self._repellers: dict[PodTerm, _Tally] = {}
        self._avoided: dict[Rules, list[_Tally]] = {}
        self._domains: dict[_Scope, _Domains] = {}
        self._spreads: dict[Rules, list[tuple[Spread, _Tally, _Domains]]] = {}

    def add_node(self, node: Node) -> None:
        self._nodes[node.name] = node
        self._arrivals.append(_Arrival(node))

    def drop_last_node(self) -> None:
        del self._nodes[self._arrivals.pop().node.name]

    def count_pod(self, pod: Pod, node: Node, by: int) -> None:
        twins = self.meet(pod)
        twins.nodes.step(node.name, by)
        for tally in twins.counted_in:
            tally.step(node, by)
        for term in pod.rules.anti_affinity:
            self._repeller(term).step(node, by)

    def meet(self, pod: Pod) -> _Twins:
        key = (pod.namespace, frozenset(pod.labels.items()), pod.deleted_at is None)
        if twins := self._twins.get(key):
            return twins
        twins = self._twins[key] = _Twins(pod.namespace, pod.labels, pod.terminating)
        if self._twins_index is None:
            return twins
        self._twins_index.add(pod.namespace, pod.labels, twins)
        for selectors, tally in self._tally_index.shortlist(pod.namespace, pod.labels):
            if self._is_counted(twins, selectors, tally.scope):
                twins.counted_in.append(tally)
        for selector, tally in self._repeller_index.shortlist(pod.namespace, pod.labels):
            if self._selects(selector, twins):
                twins.repelled_by.append(tally)
        return twins

    def can_read(self, rules: Rules) -> bool:
        """Selecting namespaces by label takes a report that has the namespaces."""
        if self._namespaces or not (rules.affinity or rules.anti_affinity):
            return True
        return all(
            requirement.key == keys.NAMESPACE_NAME
            for term in rules.affinity + rules.anti_affinity
            for requirement in term.pods.namespace_labels or ()
        )

    def concerns(self, pod: Pod) -> bool:
        """Tell whether other pods have a say in where this one goes."""
        rules = pod.rules
        if rules.affinity or rules.anti_affinity or rules.spreads:
            return True
        return bool(self._repellers and self.meet(pod).repelled_by)

    def keys_for(self, pods: Iterable[Pod]) -> tuple[str, ...]:
        """Return the node labels that the pods' own rules, or those of any bound pod, may read."""
        found = set(self._repelling_keys)
        for rules in {pod.rules for pod in pods}:
            found.update(term.topology_key for term in rules.affinity + rules.anti_affinity)
            found.update(spread.topology_key for spread in rules.spreads)
        return tuple(found)

    def judge(self, pod: Pod) -> Callable[[Node], Rejection | None]:
        """Return a test of nodes for the pod. It holds until a pod or a node comes or goes."""
        twins, rules = self.meet(pod), pod.rules
        # Both ways: the pods that this one avoids, and the pods that avoid it.
        avoided = self._avoided_by(rules) + twins.repelled_by
        ceilings = [self._ceiling(twins, *spread) for spread in self._spreads_of(rules)]

        def rejection(node: Node) -> Rejection | None:
            if rules.affinity and (key := self._missing_company(twins, rules.affinity, node)):
                return Rejection(Rule.POD_AFFINITY, key)
            labels = node.labels
            for tally in avoided:
                if labels.get(tally.scope.topology_key) in tally.counts:
                    return Rejection(Rule.POD_ANTI_AFFINITY, tally.scope.topology_key)
            for key, counts, most in ceilings:
                if key not in labels or counts.get(labels[key], 0) > most:
                    return Rejection(Rule.TOPOLOGY_SPREAD, key)
            return None

        return rejection

    def _avoided_by(self, rules: Rules) -> list[_Tally]:
        if not rules.anti_affinity:
            return []
        if rules not in self._avoided:
            self._avoided[rules] = [
                self._tally((term.pods,), _Scope(term.topology_key)) for term in rules.anti_affinity
            ]
        return self._avoided[rules]

    def _missing_company(self, twins: _Twins, terms: tuple[PodTerm, ...], node: Node) -> str | None:
        """Return the topology key of an affinity term that the node fails.

        Only pods that match every term count.
        """
        selectors = tuple(term.pods for term in terms)
        tallies = {t.topology_key: self._tally(selectors, _Scope(t.topology_key)) for t in terms}
        # The first of a group that wants to be together may start anywhere.
        first = not any(tally.counts for tally in tallies.values()) and all(
            self._selects(selector, twins) for selector in selectors
        )
        for key, tally in tallies.items():
            if key not in node.labels or not (first or node.labels[key] in tally.counts):
                return key
        return None

    def _ceiling(
        self, twins: _Twins, spread: Spread, tally: _Tally, domains: _Domains
    ) -> tuple[str, Counts[str], int]:
        """Return the spread's key and counts, and the most pods that a domain may already hold."""
        counts = tally.counts
        all_occupied = len(counts) == domains.number_in(self._arrivals) >= spread.min_domains
        smallest = min(counts.values(), default=0) if all_occupied else 0
        most = smallest + spread.max_skew - self._selects(spread.pods, twins)
        return spread.topology_key, counts, most

    def _spreads_of(self, rules: Rules) -> list[tuple[Spread, _Tally, _Domains]]:
        if not rules.spreads:
            return []
        if rules not in self._spreads:
            every_key = frozenset(spread.topology_key for spread in rules.spreads)
            found = self._spreads[rules] = []
            for spread in rules.spreads:
                scope = _Scope(
                    spread.topology_key, _honored(rules, spread), spread.honors_taints, every_key
                )
                domains = self._domains.setdefault(scope, _Domains(scope))
                found.append((spread, self._tally((spread.pods,), scope), domains))
        return self._spreads[rules]

    def _tally(self, selectors: tuple[PodSelector, ...], scope: _Scope) -> _Tally:
        if tally := self._tallies.get((selectors, scope)):
            return tally
        tally = self._tallies[selectors, scope] = _Tally(scope)
        self._tally_index.add(selectors[0], (selectors, tally))
        for twins in self._shortlist(selectors[0]):
            if self._is_counted(twins, selectors, scope):
                twins.counted_in.append(tally)
                for name, pods in twins.nodes.items():
                    tally.step(self._nodes[name], pods)
        return tally

    def _repeller(self, term: PodTerm) -> _Tally:
        """Return the tally of the pods that carry this anti-affinity term."""
        if tally := self._repellers.get(term):
            return tally
        tally = self._repellers[term] = _Tally(_Scope(term.topology_key))
        self._repeller_index.add(term.pods, (term.pods, tally))
        self._repelling_keys.add(term.topology_key)
        for twins in self._shortlist(term.pods):
            if self._selects(term.pods, twins):
                twins.repelled_by.append(tally)
        return tally

    def _shortlist(self, selector: PodSelector) -> Iterable[_Twins]:
        if self._twins_index is None:
            self._twins_index = PodIndex()
            for twins in self._twins.values():
                self._twins_index.add(twins.namespace, twins.labels, twins)
        return self._twins_index.shortlist(selector)

    def _is_counted(self, twins: _Twins, selectors: tuple[PodSelector, ...], scope: _Scope) -> bool:
        if twins.terminating and scope.rules is not None:  # a spread skips them; affinity does not
            return False
        return all(self._selects(selector, twins) for selector in selectors)

    def _selects(self, selector: PodSelector, twins: _Twins) -> bool:
        if selector.labels is None or not matches(selector.labels, twins.labels):
            return False
        if twins.namespace in selector.namespaces:
            return True
        if selector.namespace_labels is None:
            return False
        name = {keys.NAMESPACE_NAME: twins.namespace}
        if (labels := self._namespaces.get(twins.namespace)) is not None:
            return matches(selector.namespace_labels, {**name, **labels})
        # Labels that we cannot see are taken to match, which keeps pods apart.
        return matches(tuple(r for r in selector.namespace_labels if r.key in name), name)


def _honored(rules: Rules, spread: Spread) -> Rules:
    """Return only the rules that the spread reads, so that workloads share their counts."""
    honored = Rules(
        node_selector=rules.node_selector if spread.honors_affinity else (),
        node_affinity=rules.node_affinity if spread.honors_affinity else None,
        tolerations=rules.tolerations if spread.honors_taints else (),
    )
    return _NO_RULES if honored == _NO_RULES else honored

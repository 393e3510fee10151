"""PodDisruptionBudgets that allow no eviction even when every pod is healthy."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple

from bot.model.labels import Selector, matches
from bot.model.pods import Owner, Pod
from bot.model.quantity import is_count
from bot.model.report import ClusterReport, DisruptionBudget, HorizontalAutoscaler
from bot.simulation.cluster import Cluster
from bot.simulation.once import once_per_cluster

_SEARCHED_REPLICAS = 100  # enough for `minAvailable: 99%`


class Covered(NamedTuple):
    """The pods of one workload that a budget selects."""

    pods: list[Pod]
    fewest: int  # the replicas that it runs at its smallest
    scaler: HorizontalAutoscaler | None


def never_allows(budget: DisruptionBudget, cluster: Cluster) -> bool:
    """Judged at the workloads' replicas, or at the minimum of an HPA that scales them."""
    covered = covered_by(budget, cluster)
    if budget.disruptions_allowed > 0 and not any(replicas.scaler for replicas in covered):
        return False
    return bool(covered) and not budget.evictions_among(sum(own.fewest for own in covered))


def covered_by(budget: DisruptionBudget, cluster: Cluster) -> list[Covered]:
    if budget.selector is None:
        return []
    return list(_index(cluster).covered(budget.namespace, budget.selector))


def replicas_needed(budget: DisruptionBudget, today: int) -> int | None:
    """Return the fewest replicas above today's at which one may be evicted, if any number helps."""
    written = budget.min_available or ""
    start = max(today, int(written) if is_count(written) else 0) + 1
    tried = range(start, start + _SEARCHED_REPLICAS)
    return next((replicas for replicas in tried if budget.evictions_among(replicas)), None)


_WorkloadKey = tuple[str, Owner | None]
_Twins = list[Pod]  # of one workload, with the same labels


class _Index:
    """Pods by label, so that a budget is not tried on every pod of its namespace."""

    def __init__(self, report: ClusterReport) -> None:
        self._replicas = {(w.namespace, w.kind, w.name): w.replicas for w in report.workloads}
        self._scalers: dict[_WorkloadKey, HorizontalAutoscaler] = {
            (scaler.namespace, scaler.workload): scaler for scaler in report.horizontal_autoscalers
        }
        self._running: dict[_WorkloadKey, int] = defaultdict(int)
        self._by_namespace: dict[str, list[_Twins]] = defaultdict(list)
        self._by_label: dict[tuple[str, str, str], list[_Twins]] = defaultdict(list)
        budgeted = {budget.namespace for budget in report.disruption_budgets}
        live = (p for p in report.pods if p.namespace in budgeted and p.deleted_at is None)
        alike = attrgetter("namespace", "workload", "labels")
        for (namespace, workload, labels), same in groupby(live, alike):
            twins = list(same)
            self._running[namespace, workload] += len(twins)
            self._by_namespace[namespace].append(twins)
            for key, value in labels.items():
                self._by_label[namespace, key, value].append(twins)

    def covered(self, namespace: str, selector: Selector) -> Iterator[Covered]:
        selected: dict[Owner | None, list[Pod]] = defaultdict(list)
        for twins in self._shortlist(namespace, selector):
            if matches(selector, twins[0].labels):
                selected[twins[0].workload] += twins
        for workload, pods in selected.items():
            # Replicas say nothing of a part of a workload, such as a database's primary.
            if workload is None or len(pods) < self._running[namespace, workload]:
                yield Covered(pods, len(pods), None)
            elif scaler := self._scalers.get((namespace, workload)):
                yield Covered(pods, max(scaler.min_replicas, 1), scaler)
            else:
                replicas = self._replicas.get((namespace, workload.kind, workload.name))
                yield Covered(pods, replicas or len(pods), None)

    def _shortlist(self, namespace: str, selector: Selector) -> list[_Twins]:
        def having(key: str, values: tuple[str, ...]) -> list[list[_Twins]]:
            return [self._by_label.get((namespace, key, v), []) for v in sorted(set(values))]

        options = [having(entry.key, entry.values) for entry in selector if entry.operator == "In"]
        everything = [self._by_namespace.get(namespace, [])]
        shortest = min(options, key=lambda lists: sum(map(len, lists)), default=everything)
        return [twins for some in shortest for twins in some]


@once_per_cluster
def _index(cluster: Cluster) -> _Index:
    return _Index(cluster.report)

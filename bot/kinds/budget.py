"""PodDisruptionBudgets. A path is a field of the spec."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from msgspec.structs import replace

from bot.kinds.kind import Kind, Objects, Values, manifest_change
from bot.kinds.pods import owner_of
from bot.model.changes import Change
from bot.model.labels import matches
from bot.model.patches import BUDGET, Patch, Target
from bot.model.pods import Pod
from bot.model.report import ClusterReport, DisruptionBudget

_FIELDS = {
    "minAvailable": "min_available",
    "maxUnavailable": "max_unavailable",
    "selector": "selector",
    "unhealthyPodEvictionPolicy": "always_evicts_unhealthy",
}


def target_of(budget: DisruptionBudget) -> Target:
    return Target(BUDGET, budget.name, budget.namespace)


def patches_between(before: DisruptionBudget, after: DisruptionBudget) -> Iterator[Patch]:
    return KIND.compare(before.name, before, after, before.namespace)


def with_pods(report: ClusterReport, pods: Mapping[Target, Sequence[Pod]]) -> ClusterReport:
    """Return the report with these workloads' pods, and with budgets that count them."""
    namespaces = {target.namespace for target in pods}
    new = {pod.key: pod for own in pods.values() for pod in own}
    waiting, old, kept = dict(new), [], []
    for pod in report.pods:
        if pod.namespace in namespaces and owner_of(pod) in pods:
            old.append(pod)
            kept += [waiting.pop(pod.key)] if pod.key in waiting else []
        else:
            kept.append(pod)
    kept += waiting.values()
    budgets = tuple(
        _with_status(budget, kept)
        if budget.namespace in namespaces
        and len(_covered(budget, old)) != len(_covered(budget, new.values()))
        else budget
        for budget in report.disruption_budgets
    )
    return replace(report, pods=tuple(kept), disruption_budgets=budgets)


def _covered(budget: DisruptionBudget, pods: Iterable[Pod]) -> list[Pod]:
    selector = budget.selector
    near = (pod for pod in pods if pod.namespace == budget.namespace and not pod.terminating)
    return [] if selector is None else [pod for pod in near if matches(selector, pod.labels)]


def _live(objects: Objects) -> dict[Target, DisruptionBudget]:
    return {target_of(budget): budget for budget in objects.report.disruption_budgets}


def _put(objects: Objects, budgets: Mapping[Target, DisruptionBudget]) -> Objects:
    live, pods = _live(objects), defaultdict(list)
    for pod in objects.report.pods:
        pods[pod.namespace].append(pod)
    counted = tuple(
        budget if budget is live.get(target) else _with_status(budget, pods[budget.namespace])
        for target, budget in budgets.items()
    )
    return replace(objects, report=replace(objects.report, disruption_budgets=counted))


def _with_status(budget: DisruptionBudget, pods: Sequence[Pod]) -> DisruptionBudget:
    """Return the budget with the evictions that its controller would then allow."""
    covered = _covered(budget, pods)
    unhealthy = sum(pod.ready is False for pod in covered)
    allowed = max(budget.evictions_among(len(covered)) - unhealthy, 0)
    return replace(budget, expected_pods=len(covered), disruptions_allowed=allowed)


def _values(budget: DisruptionBudget) -> Values:
    return {(key,): getattr(budget, field) for key, field in _FIELDS.items()}


def _with_values(budget: DisruptionBudget, values: Values) -> DisruptionBudget:
    fields: dict[str, Any] = {field: values[key,] for key, field in _FIELDS.items()}
    return replace(budget, **fields)


def _as_change(patch: Patch) -> Change:
    return manifest_change(patch.target, ("spec", *patch.path), patch.before, patch.after)


KIND = Kind(BUDGET, _live, _put, _values, _with_values, _as_change)

"""PodDisruptionBudgets. A path is a field of the spec."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from msgspec.structs import replace

from bot.kinds.kind import Kind, Objects, Values, manifest_change
from bot.model.changes import Change
from bot.model.labels import matches
from bot.model.patches import BUDGET, Patch, Target
from bot.model.pods import Pod
from bot.model.report import DisruptionBudget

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


def _live(objects: Objects) -> dict[Target, DisruptionBudget]:
    return {target_of(budget): budget for budget in objects.report.disruption_budgets}


def _put(objects: Objects, budgets: Mapping[Target, DisruptionBudget]) -> Objects:
    live, pods = _live(objects), defaultdict(list)
    for pod in objects.report.pods:
        if not pod.terminating:
            pods[pod.namespace].append(pod)
    counted = tuple(
        budget if budget is live.get(target) else _with_status(budget, pods[budget.namespace])
        for target, budget in budgets.items()
    )
    return replace(objects, report=replace(objects.report, disruption_budgets=counted))


def _with_status(budget: DisruptionBudget, pods: Sequence[Pod]) -> DisruptionBudget:
    """Return the budget with the evictions that its controller would then allow."""
    selector = budget.selector
    covered = [] if selector is None else [pod for pod in pods if matches(selector, pod.labels)]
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

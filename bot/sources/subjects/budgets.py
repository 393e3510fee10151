"""PodDisruptionBudgets and HorizontalPodAutoscalers: a few numbers directly under `spec`."""

from collections.abc import Iterator
from functools import partial

from bot.model.gitops import DeployMarks
from bot.model.patches import BUDGET, SCALER, Path, Target
from bot.model.report import ClusterReport, DisruptionBudget, HorizontalAutoscaler
from bot.model.requests import FieldChange
from bot.sources.documents import Object, dig
from bot.sources.fields import with_changes
from bot.sources.subjects.shapes import Neighbour, Shape, maps_in, moved_to, own_places
from bot.sources.subjects.subject import Changes, Subject, is_unknown
from renderers.yaml_splice import KeyPath, value_at


def subjects_in(report: ClusterReport) -> Iterator["_Numbers"]:
    yield from (LiveBudget(report, budget) for budget in report.disruption_budgets)
    yield from (LiveScaler(report, scaler) for scaler in report.horizontal_autoscalers)


class _Numbers(Subject):
    numbers: dict[str, object]  # live, by key
    defaults: Object

    def differing(self, found: Object, changes: Changes, is_named: bool) -> Iterator[Path]:
        for key, live in self.numbers.items():
            value = dig(found, "spec", key)
            value = self.defaults.get(key) if value is None else value
            if str(value) != str(live) and not is_unknown(value):
                yield "spec", key

    def in_values(self, chart: Object, changes: Changes) -> list[list[FieldChange]]:
        """Take each map that has some of the numbers under their own names, and all as live."""
        done = {change.path[-1]: change.value for change in changes}
        agreeing = [at for at, _ in maps_in(chart["values"]) if self._agrees_at(chart, done, at)]
        neighbours = [
            Neighbour([other.name], partial(other._agrees_at, chart, {}))
            for other in subjects_in(self.report)
            if other.release == self.release and other.target != self.target
        ]
        shapes: list[Shape] = [
            {("spec", key): (*at, key) for key in self.numbers}
            for at in own_places(chart, agreeing, [self.name], neighbours)
        ]
        return list(filter(None, (moved_to(shape, changes) for shape in shapes)))

    def _agrees_at(self, chart: Object, done: Object, at: KeyPath) -> bool:
        """Tell whether the values at a place have the live numbers.

        A value that is already as wanted is no evidence, either way.
        """
        said = {key: value_at(chart, (*at, key)) for key in self.numbers}
        rest = [key for key, value in said.items() if value not in (None, "", done.get(key))]
        return bool(rest) and all(str(said[key]) == str(self.numbers[key]) for key in rest)

    def _after(self, changes: Changes) -> Object:
        return dig(with_changes({"spec": self.numbers}, changes), "spec") or {}


class LiveBudget(_Numbers):
    group = "policy"

    def __init__(self, report: ClusterReport, budget: DisruptionBudget) -> None:
        target = Target(BUDGET, budget.name, budget.namespace)
        super().__init__(report, target, budget.marks or DeployMarks(), budget.owner)
        self.numbers = {
            "minAvailable": budget.min_available,
            "maxUnavailable": budget.max_unavailable,
        }
        self.defaults = {}

    def faults(self, changes: Changes) -> Iterator[str]:
        after = self._after(changes)
        if all(after.get(key) is not None for key in self.numbers):
            yield "a budget cannot have both `minAvailable` and `maxUnavailable`"


class LiveScaler(_Numbers):
    group = "autoscaling"

    def __init__(self, report: ClusterReport, scaler: HorizontalAutoscaler) -> None:
        target = Target(SCALER, scaler.name, scaler.namespace)
        super().__init__(report, target, scaler.marks or DeployMarks(), scaler.owner)
        self.numbers = {"minReplicas": scaler.min_replicas, "maxReplicas": scaler.max_replicas}
        self.defaults = {"minReplicas": 1}

    def faults(self, changes: Changes) -> Iterator[str]:
        after = self.defaults | self._after(changes)
        if not 1 <= after["minReplicas"] <= after.get("maxReplicas", 0):
            yield "`minReplicas` must be at least 1, and at most `maxReplicas`"

    def faults_after(self, before: Object, after: Object) -> Iterator[str]:
        is_first_version = after.get("apiVersion") == "autoscaling/v1"
        for key in ("metrics", "behavior"):
            if is_first_version and dig(after, "spec", key):
                yield f"its source is in autoscaling/v1, which has no `{key}`"
        if not all(dig(metric, "type") for metric in dig(after, "spec", "metrics") or ()):
            yield "it has no such metric"

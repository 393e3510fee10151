"""HorizontalPodAutoscalers. A path is a bound, or one metric by its position."""

from collections.abc import Iterator, Mapping
from typing import Any

from msgspec.structs import replace

from bot.kinds.kind import Kind, Objects, Values, manifest_change, under
from bot.model.changes import Change
from bot.model.patches import SCALER, Patch, Target
from bot.model.report import HorizontalAutoscaler, ScalingMetric


def target_of(scaler: HorizontalAutoscaler) -> Target:
    return Target(SCALER, scaler.name, scaler.namespace)


def patches_between(before: HorizontalAutoscaler, after: HorizontalAutoscaler) -> Iterator[Patch]:
    return KIND.compare(before.name, before, after, before.namespace)


def _live(objects: Objects) -> dict[Target, HorizontalAutoscaler]:
    return {target_of(scaler): scaler for scaler in objects.report.horizontal_autoscalers}


def _put(objects: Objects, scalers: Mapping[Target, HorizontalAutoscaler]) -> Objects:
    report = replace(objects.report, horizontal_autoscalers=tuple(scalers.values()))
    return replace(objects, report=report)


def _values(scaler: HorizontalAutoscaler) -> Values:
    values: Values = {("minReplicas",): scaler.min_replicas, ("maxReplicas",): scaler.max_replicas}
    for position, metric in enumerate(scaler.metrics or ()):
        values["metrics", str(position)] = metric
    return values


def _with_values(scaler: HorizontalAutoscaler, values: Mapping[Any, Any]) -> HorizontalAutoscaler:
    metrics: dict[str, Any] = under("metrics", dict(values))
    return replace(
        scaler,
        min_replicas=values["minReplicas",],
        max_replicas=values["maxReplicas",],
        metrics=tuple(metrics.values()) or (scaler.metrics and ()),
    )


def _as_change(patch: Patch) -> Change:
    path, before, after = ("spec", *patch.path), patch.before, patch.after
    if isinstance(before, ScalingMetric) and isinstance(after, ScalingMetric):
        holder = "containerResource" if after.container else "resource"
        path += (holder, "target", "averageUtilization")
        before, after = before.utilization, after.utilization
    return manifest_change(patch.target, path, before, after)


KIND = Kind(SCALER, _live, _put, _values, _with_values, _as_change)

"""HorizontalPodAutoscalers. A path is a bound, or one metric by its position."""

from collections.abc import Iterator, Mapping
from typing import Any

from msgspec.structs import replace

from bot.kinds import workload
from bot.kinds.budget import with_pods
from bot.kinds.kind import Kind, Objects, Values, manifest_change, under
from bot.kinds.pods import pods_by_owner, scaled
from bot.model.changes import Change
from bot.model.patches import SCALER, Patch, Target
from bot.model.report import HorizontalAutoscaler, ScalingMetric


def target_of(scaler: HorizontalAutoscaler) -> Target:
    return Target(SCALER, scaler.name, scaler.namespace)


def workload_of(scaler: HorizontalAutoscaler) -> Target:
    return Target(scaler.workload.kind, scaler.workload.name, scaler.namespace)


def patches_between(before: HorizontalAutoscaler, after: HorizontalAutoscaler) -> Iterator[Patch]:
    return KIND.compare(before.name, before, after, before.namespace)


def _live(objects: Objects) -> dict[Target, HorizontalAutoscaler]:
    return {target_of(scaler): scaler for scaler in objects.report.horizontal_autoscalers}


def _put(objects: Objects, scalers: Mapping[Target, HorizontalAutoscaler]) -> Objects:
    """Bring each workload within its new range. One with no pods is switched off, and stays so."""
    live, report = _live(objects), objects.report
    ranges = {
        workload_of(new): _range(new)
        for target, new in scalers.items()
        if target not in live or _range(new) != _range(live[target])
    }
    workloads = {workload.target_of(found): found for found in report.workloads if ranges}
    pods = {}
    for target, own in pods_by_owner(report, ranges).items():
        (least, most), running = ranges[target], sum(not pod.terminating for pod in own)
        if running and not least <= running <= most:
            pods[target] = scaled(own, workloads.get(target), min(max(running, least), most))
    report = replace(report, horizontal_autoscalers=tuple(scalers.values()))
    return replace(objects, report=with_pods(report, pods) if pods else report)


def _range(scaler: HorizontalAutoscaler) -> tuple[int, int]:
    return scaler.min_replicas, scaler.max_replicas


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
    if patch.path[0] == "metrics" and not _differ_in_utilization(before, after):
        before, after = (_spelt(metric) for metric in (before, after))
    elif isinstance(before, ScalingMetric) and isinstance(after, ScalingMetric):
        holder = "containerResource" if after.container else "resource"
        path += (holder, "target", "averageUtilization")
        before, after = before.utilization, after.utilization
    return manifest_change(patch.target, path, before, after)


def _differ_in_utilization(before: Any, after: Any) -> bool:
    return bool(before and after) and replace(before, utilization=after.utilization) == after


def _spelt(metric: Any) -> str | None:
    return metric and f"{metric.name}: {metric.value or f'{metric.utilization}%'}"


KIND = Kind(SCALER, _live, _put, _values, _with_values, _as_change)

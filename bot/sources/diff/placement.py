"""Whether a change to a workload, a budget or an HPA touches what decides where pods run."""

import re
from collections.abc import Iterable, Iterator, Sequence

from bot.model.difference import WorkloadChange
from bot.model.labels import Selector, matches
from bot.model.pods import Pod, Rules
from bot.model.report import (
    Autoscaler,
    ClusterReport,
    DisruptionBudget,
    HorizontalAutoscaler,
    Workload,
)
from bot.sources.files import Files
from renderers.yaml_splice import YamlError, load, walk

# For what cannot be rendered: the keys under which charts and manifests keep such settings.
_KEYS = re.compile(
    r"resources|replica|nodeselector|affinity|toleration|topologyspread|autoscaling|\bhpa\b|\bpdb\b"
    r"|disruptionbudget|minavailable|maxunavailable|do-not-disrupt|safe-to-evict|\b(cpu|memory)\b",
    re.IGNORECASE,
)


def deciding(changes: Sequence[WorkloadChange], report: ClusterReport) -> list[WorkloadChange]:
    """Leave out the changes to images, variables, limits, and labels that nothing selects by."""
    return [
        change
        for change in changes
        if _essentials(change.before) != _essentials(change.after)
        or _is_reselected(change, changes, report)
    ]


def _essentials(record: object) -> object:
    match record:
        case Workload(pod_template=template) if template:
            pod, is_idle = template.pod, record.schedule and record.schedule.suspended
            held_by = pod.annotations, pod.local_volumes, pod.host_data
            return record.replicas, is_idle, pod.requests, pod.rules, held_by
        case DisruptionBudget():
            numbers = record.min_available, record.max_unavailable
            return record.selector, numbers, record.always_evicts_unhealthy
        case HorizontalAutoscaler():
            return record.workload, record.min_replicas, record.max_replicas, record.metrics
        case Autoscaler():
            return record.settings
    return record


def _is_reselected(
    change: WorkloadChange, changes: Sequence[WorkloadChange], report: ClusterReport
) -> bool:
    old, new = _pod_of(change.before), _pod_of(change.after)
    if not (old and new) or old.labels == new.labels:
        return False
    records = [*report.workloads, *report.disruption_budgets, *(other.after for other in changes)]
    selectors = _selectors(records, change.target.namespace)
    return any(matches(found, old.labels) != matches(found, new.labels) for found in selectors)


def _pod_of(record: object) -> Pod | None:
    return record.pod_template.pod if isinstance(record, Workload) and record.pod_template else None


def _selectors(records: Iterable[object], namespace: str) -> Iterator[Selector]:
    for record in records:
        if isinstance(record, DisruptionBudget) and record.namespace == namespace:
            yield record.selector or ()
        rules = pod.rules if (pod := _pod_of(record)) else Rules()
        for own in (rules, rules.preferences):
            yield from (term.pods.labels or () for term in (*own.affinity, *own.anti_affinity))
            yield from (spread.pods.labels or () for spread in own.spreads)


def is_only_images(path: str, old: Files, new: Files) -> bool:
    """Tell whether a file differs in nothing but images and comments, with no need to render it."""
    changed = _changed_keys(path, old, new)
    return changed is not None and all({"image", "images"} & {*keys} for keys in changed)


def seems_to_decide(path: str, old: Files, new: Files) -> bool:
    """Tell by its keys whether a file's change may decide placement."""
    if (changed := _changed_keys(path, old, new)) is not None:
        return any(_KEYS.search(" ".join(map(str, keys))) for keys in changed)
    lines = {*old.read(path).splitlines()} ^ {*new.read(path).splitlines()}
    return any(map(_KEYS.search, lines))


def differs_in_placement(old: object, new: object) -> bool:
    """Tell by their keys whether two objects, or two sets of values, may differ in placement."""
    return any(_KEYS.search(" ".join(map(str, keys))) for keys in _differing(old, new))


def _changed_keys(path: str, old: Files, new: Files) -> list[tuple[object, ...]] | None:
    """Return None for a file that is not plain YAML on both sides."""
    if not all(path in side.paths and side.is_manifest(path) for side in (old, new)):
        return None
    try:
        return _differing(load(old.read(path)), load(new.read(path)))
    except YamlError:
        return None


def _differing(old: object, new: object) -> list[tuple[object, ...]]:
    was, now = _leaves(old), _leaves(new)
    return [keys for keys in was | now if was.get(keys) != now.get(keys)]


def _leaves(value: object) -> dict[tuple[object, ...], str]:
    """Return each scalar by its path. A string that holds YAML counts by what it holds."""
    found = dict(walk(value))
    holders = {keys[:-1] for keys in found if keys}
    return {keys: repr(inner) for keys, inner in found.items() if keys not in holders}

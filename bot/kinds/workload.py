"""Deployments, StatefulSets, DaemonSets and CronJobs. A path is a field of the pods' template.

A patch reaches the running pods too, as the rollout would leave them. What a webhook or a
LimitRange has added to a pod stays.
"""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

from msgspec.structs import asdict, replace

from bot.kinds.kind import Kind, Objects, Values, manifest_change, under
from bot.model.changes import Change
from bot.model.containers import Container, PodTemplate, pod_total
from bot.model.labels import selector_of
from bot.model.patches import WORKLOADS, Patch, Path, Target
from bot.model.pods import Pod, Rules
from bot.model.quantity import spelt_exactly
from bot.model.report import Workload
from bot.model.requests import pod_template_path
from bot.model.resources import Resources

_SIDES = ("requests", "limits")


def target_of(workload: Workload) -> Target:
    return Target(workload.kind, workload.name, workload.namespace)


def owner_of(pod: Pod) -> Target | None:
    return Target(pod.workload.kind, pod.workload.name, pod.namespace) if pod.workload else None


def setting(workload: Workload, values: Values) -> Iterator[Patch]:
    """Yield the patches that give these paths their values."""
    live = _values(workload)
    for path, value in values.items():
        if live.get(path) != value:
            yield Patch(target_of(workload), path, live.get(path), value)


def amount_path(container: Container, side: str, resource: str) -> Path:
    """Return the path of one of a container's `requests` or `limits`."""
    holder = "containers" if container.role == "main" else "initContainers"
    return (holder, container.name, "resources", side, resource)


def _live(kind: str, objects: Objects) -> dict[Target, Workload]:
    workloads = objects.report.workloads
    return {target_of(found): found for found in workloads if found.kind == kind}


def _put(kind: str, objects: Objects, workloads: Mapping[Target, Workload]) -> Objects:
    report, live = objects.report, _live(kind, objects)
    templates = {
        target: (old, new)
        for target, workload in workloads.items()
        if target in live and workload is not live[target]
        if (old := live[target].pod_template) and (new := workload.pod_template)
    }
    namespaces = {target.namespace for target in templates}
    pods = []
    for pod in report.pods:
        owner = owner_of(pod) if pod.namespace in namespaces else None
        old, new = templates.get(owner, (None, None)) if owner else (None, None)
        pods.append(_restarted(pod, old.pod, new.pod) if old and new else pod)
    others = (workload for workload in report.workloads if workload.kind != kind)
    report = replace(report, workloads=(*others, *workloads.values()), pods=tuple(pods))
    return replace(objects, report=report)


def _restarted(pod: Pod, old: Pod, new: Pod) -> Pod:
    """Return a pod with the difference between its old template and its new one."""
    before, after = asdict(old.rules), asdict(new.rules)
    rules = {name: rule for name, rule in after.items() if rule != before[name]}
    if "node_selector" in rules:
        added = set(pod.rules.node_selector) - set(old.rules.node_selector)
        rules["node_selector"] = (*new.rules.node_selector, *sorted(added, key=str))
    limit = pod.memory_limit_bytes
    if new.memory_limit_bytes != old.memory_limit_bytes:
        injected = limit - old.memory_limit_bytes if limit and old.memory_limit_bytes else 0
        limit = new.memory_limit_bytes and new.memory_limit_bytes + injected
    return replace(
        pod,
        requests=(pod.requests + new.requests - old.requests).at_least(Resources()),
        memory_limit_bytes=limit,
        rules=replace(pod.rules, **rules),
        labels=_merged(pod.labels, old.labels, new.labels),
        annotations=_merged(pod.annotations, old.annotations, new.annotations),
    )


def _merged(live: dict[str, str], old: dict[str, str], new: dict[str, str]) -> dict[str, str]:
    if old == new:
        return live
    return {key: value for key, value in live.items() if key not in old} | new


def _values(workload: Workload) -> Values:
    if (template := workload.pod_template) is None:
        return {}
    pod = template.pod
    values: Values = {("rules", name): rule for name, rule in asdict(pod.rules).items()}
    del values["rules", "node_selector"]
    values |= {("nodeSelector", entry.key): entry.values[0] for entry in pod.rules.node_selector}
    values |= {("labels", key): value for key, value in pod.labels.items()}
    values |= {("annotations", key): value for key, value in pod.annotations.items()}
    for container in template.containers:
        for side in _SIDES:
            for resource, amount in getattr(container, side).items():
                values[amount_path(container, side, resource)] = amount
    return values


def _with_values(workload: Workload, values: Values) -> Workload:
    if (template := workload.pod_template) is None:
        return workload
    maps: dict[str, Any] = {
        name: under(name, values) for name in ("rules", "nodeSelector", "labels", "annotations")
    }
    containers = tuple(_sized(container, values) for container in template.containers)
    after = replace(template, containers=containers)
    pod = replace(
        template.pod,
        requests=template.pod.requests + _requests(after) - _requests(template),
        memory_limit_bytes=_memory_limit(after),
        rules=Rules(node_selector=selector_of(maps["nodeSelector"]), **maps["rules"]),
        labels=maps["labels"],
        annotations=maps["annotations"],
    )
    on_new_nodes = workload.template and _restarted(workload.template, template.pod, pod)
    return replace(workload, pod_template=replace(after, pod=pod), template=on_new_nodes)


def _sized(container: Container, values: Mapping[Path, Any]) -> Container:
    def amounts(side: str) -> dict[str, int]:
        block = amount_path(container, side, "")[:-1]
        own = ((path[-1], amount) for path, amount in values.items() if path[:-1] == block)
        return {resource: amount for resource, amount in own if amount is not None}

    return replace(container, requests=amounts("requests"), limits=amounts("limits"))


def _requests(template: PodTemplate) -> Resources:
    """The API server takes a limit for a request that is not written."""
    total = pod_total((own.role, own.limits | own.requests) for own in template.containers)
    return Resources.of(total | template.requests)


def _memory_limit(template: PodTemplate) -> int | None:
    running = [container for container in template.containers if container.role != "init"]
    if "memory" in template.limits:
        return template.limits["memory"]
    if all("memory" in container.limits for container in running):
        return sum(container.limits["memory"] for container in running)
    return None


def _as_change(patch: Patch) -> Change:
    before: Any = patch.before
    after: Any = patch.after
    if "resources" in patch.path:
        before, after = (
            None if amount is None else spelt_exactly(patch.path[-1], amount)
            for amount in (before, after)
        )
    section = "metadata" if patch.path[0] in ("labels", "annotations") else "spec"
    path = (*pod_template_path(patch.target.kind), section, *patch.path)
    return manifest_change(patch.target, path, before, after)


KINDS = tuple(
    Kind(kind, partial(_live, kind), partial(_put, kind), _values, _with_values, _as_change)
    for kind in WORKLOADS
)

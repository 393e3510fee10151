"""Deployments, StatefulSets, DaemonSets and CronJobs. A path is `replicas`, or in the template.

A patch reaches the running pods too, as the rollout would leave them. What a webhook or a
LimitRange has added to a pod stays.
"""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

from msgspec.structs import asdict, replace

from bot.kinds.budget import with_pods
from bot.kinds.kind import Kind, Objects, Values, manifest_change, under
from bot.kinds.pods import owner_of, pods_by_owner, restarted, rolled_out
from bot.model.changes import Change
from bot.model.containers import Container, PodTemplate, pod_total
from bot.model.labels import selector_of
from bot.model.patches import WORKLOADS, Patch, Path, Target
from bot.model.pods import (
    HostPort,
    NodeTerm,
    PodTerm,
    Preferences,
    Rules,
    Spread,
    Toleration,
)
from bot.model.quantity import spelt_exactly
from bot.model.report import Workload
from bot.model.requests import pod_template_path
from bot.model.resources import Resources

__all__ = ["KINDS", "REPLICAS", "amount_path", "owner_of", "setting", "target_of"]

REPLICAS = ("replicas",)

_VOLUMES = ("volumes",)  # those on the node
_HOLDERS = ("containers", "initContainers")
_RULE_FIELDS = {
    "node_affinity": ("affinity", "nodeAffinity"),
    "affinity": ("affinity", "podAffinity"),
    "anti_affinity": ("affinity", "podAntiAffinity"),
    "preferences": ("affinity", "preferred"),
    "spreads": ("topologySpreadConstraints",),
    "host_ports": ("hostPorts",),
}
_SIDES = ("requests", "limits")


def target_of(workload: Workload) -> Target:
    return Target(workload.kind, workload.name, workload.namespace)


def setting(workload: Workload, values: Mapping[Path, object]) -> Iterator[Patch]:
    """Yield the patches that give these paths their values."""
    live = _values(workload)
    for path, value in values.items():
        if live.get(path) != value:
            yield Patch(target_of(workload), path, live.get(path), value)


def amount_path(container: Container, side: str, resource: str) -> Path:
    """Return the path of one of a container's `requests` or `limits`."""
    return (*_path_of(container), "resources", side, resource)


def _path_of(container: Container) -> Path:
    return ("containers" if container.role == "main" else "initContainers", container.name)


def _live(kind: str, objects: Objects) -> dict[Target, Workload]:
    workloads = objects.report.workloads
    return {target_of(found): found for found in workloads if found.kind == kind}


def _put(kind: str, objects: Objects, workloads: Mapping[Target, Workload]) -> Objects:
    report, live = objects.report, _live(kind, objects)
    changed = [
        target for target in {**live, **workloads} if workloads.get(target) is not live.get(target)
    ]
    pods = {
        target: rolled_out(own, live.get(target), workloads[target], report.nodes)
        if target in workloads
        else []
        for target, own in pods_by_owner(report, changed).items()
    }
    others = (workload for workload in report.workloads if workload.kind != kind)
    report = replace(report, workloads=(*others, *workloads.values()))
    return replace(objects, report=with_pods(report, pods))


def _values(workload: Workload) -> Values:
    if (template := workload.pod_template) is None:
        return {REPLICAS: workload.replicas}
    pod = template.pod
    values: Values = {("rules", name): rule for name, rule in asdict(pod.rules).items()}
    del values["rules", "node_selector"]
    values |= {("nodeSelector", entry.key): entry.values[0] for entry in pod.rules.node_selector}
    values |= {("labels", key): value for key, value in pod.labels.items()}
    values |= {("annotations", key): value for key, value in pod.annotations.items()}
    values |= {("resources", "requests", name): n for name, n in template.requests.items()}
    values |= {REPLICAS: workload.replicas, _VOLUMES: (pod.local_volumes, pod.host_data)}
    for container in template.containers:
        values[_path_of(container)] = container.role
        for side in _SIDES:
            for resource, amount in getattr(container, side).items():
                values[amount_path(container, side, resource)] = amount
    return values


def _with_values(workload: Workload, values: Mapping[Path, Any]) -> Workload:
    workload = replace(workload, replicas=values[REPLICAS])
    if (template := workload.pod_template) is None:
        return workload
    maps: dict[str, Any] = {
        name: under(name, dict(values))
        for name in ("rules", "nodeSelector", "labels", "annotations")
    }
    containers = tuple(_sized(container, values) for container in _containers(template, values))
    of_pod = {path[-1]: n for path, n in values.items() if path[0] == "resources" and n is not None}
    after = replace(template, containers=containers, requests=of_pod)
    local_volumes, host_data = values[_VOLUMES]
    pod = replace(
        template.pod,
        requests=template.pod.requests + _requests(after) - _requests(template),
        memory_limit_bytes=_memory_limit(after),
        rules=Rules(node_selector=selector_of(maps["nodeSelector"]), **maps["rules"]),
        labels=maps["labels"],
        annotations=maps["annotations"],
        local_volumes=local_volumes,
        host_data=host_data,
    )
    on_new_nodes = workload.template and restarted(workload.template, template.pod, pod)
    return replace(workload, pod_template=replace(after, pod=pod), template=on_new_nodes)


def _containers(template: PodTemplate, values: Mapping[Path, Any]) -> list[Container]:
    """Return the containers that the values describe, init containers and sidecars first."""
    known = {_path_of(container): container for container in template.containers}
    containers = (
        replace(known.get(path) or Container(path[1]), role=role)
        for path, role in values.items()
        if path[0] in _HOLDERS and len(path) == 2 and role
    )
    return sorted(containers, key=lambda container: container.role == "main")


def _sized(container: Container, values: Mapping[Path, Any]) -> Container:
    def amounts(side: str) -> dict[str, int]:
        block = amount_path(container, side, "")[:-1]
        own = ((path[-1], amount) for path, amount in values.items() if path[:-1] == block)
        return {resource: amount for resource, amount in own if amount is not None}

    return replace(container, requests=amounts("requests"), limits=amounts("limits"))


def _requests(template: PodTemplate) -> Resources:
    """Return the pod's requests. The API server takes a limit for a request that is not written."""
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
    if patch.path == REPLICAS:
        return manifest_change(patch.target, ("spec", *REPLICAS), before, after)
    inside = patch.path
    if inside[0] == "rules":
        inside = _RULE_FIELDS.get(inside[1], inside[1:])
        before, after = (_spelt(rule) or None for rule in (before, after))
    elif inside == _VOLUMES:
        before, after = (", ".join(own[0]) or None if own else None for own in (before, after))
    elif inside[-3:-2] == ("resources",):
        before, after = (
            None if amount is None else spelt_exactly(patch.path[-1], amount)
            for amount in (before, after)
        )
    section = "metadata" if patch.path[0] in ("labels", "annotations") else "spec"
    path = (*pod_template_path(patch.target.kind), section, *inside)
    return manifest_change(patch.target, path, before, after)


def _spelt(rule: object) -> str:
    """Return a placement rule in a few words, for a table."""
    match rule:
        case tuple():
            return "; ".join(filter(None, map(_spelt, rule)))
        case Preferences():
            return _spelt((rule.node_affinity, rule.affinity, rule.anti_affinity, rule.spreads))
        case Toleration():
            taint = "=".join(filter(None, (rule.key or "*", rule.value)))
            return ":".join(filter(None, (taint, rule.effect)))
        case NodeTerm():
            return ", ".join(map(str, rule.labels + rule.fields))
        case PodTerm():
            return f"{_spelt(rule.pods.labels)} by {rule.topology_key}"
        case Spread():
            return f"{_spelt(rule.pods.labels)} by {rule.topology_key}, maxSkew {rule.max_skew}"
        case HostPort():
            return f"{rule.port}/{rule.protocol}"
    return "" if rule is None else str(rule)


KINDS = tuple(
    Kind(kind, partial(_live, kind), partial(_put, kind), _values, _with_values, _as_change)
    for kind in WORKLOADS
)

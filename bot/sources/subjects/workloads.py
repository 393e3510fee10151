"""Deployments, StatefulSets, DaemonSets and CronJobs."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from bot.model.containers import PodTemplate
from bot.model.gitops import DeployMarks
from bot.model.patches import Path, Target
from bot.model.report import ClusterReport, Workload
from bot.model.requests import FieldChange
from bot.model.resources import amount_of
from bot.model.text import code
from bot.sources.documents import Object, dig, items
from bot.sources.fields import holds, value_of
from bot.sources.subjects import autoscalers
from bot.sources.subjects.subject import (
    Changes,
    Facts,
    Subject,
    is_unknown,
    maps_in,
    meet,
    moved_to,
)
from renderers.yaml_splice import KeyPath

GROUPS = {"Deployment": "apps", "StatefulSet": "apps", "DaemonSet": "apps", "CronJob": "batch"}

_REPLICAS = ("spec", "replicas")
# Any other manager is a controller that writes to the object.
_APPLIERS = ("argocd", "kustomize-controller", "helm", "terraform", "kubectl", "before-first-apply")


def subjects_in(report: ClusterReport) -> Iterator[Subject]:
    for workload in report.workloads:
        if workload.kind in GROUPS and workload.pod_template:
            yield LiveWorkload(report, workload, workload.pod_template)


def pod_spec_of(kind: str) -> Path:
    return ("spec", *(("jobTemplate", "spec") if kind == "CronJob" else ()), "template", "spec")


class LiveWorkload(Subject):
    """Replicas and image tags are never compared, since autoscalers and updaters change them."""

    def __init__(self, report: ClusterReport, workload: Workload, template: PodTemplate) -> None:
        self.group = GROUPS[workload.kind]
        target = Target(workload.kind, workload.name, workload.namespace)
        super().__init__(report, target, workload.marks or DeployMarks(), workload.owner)
        self._replicas, self._template = workload.replicas, template
        self._pod = pod_spec_of(workload.kind)

    def differing(self, found: Object, changes: Changes, is_named: bool) -> Iterator[Path]:
        """What only the live object has, a webhook may have added. Else it tells sources apart."""
        written, live = self._written(found), self._facts()
        paths = [path for path, value in written.items() if value != live.get(path)]
        paths = [path for path in paths if not is_unknown(written[path])]
        if not is_named:
            own = {path[:-1] for path in written if path[-1] == "image"}
            paths += (path for path in live.keys() - written.keys() if path[:-3] in own)
            return iter(sorted(paths))
        paths = [path for path in paths if path[-1] != "image" or path not in live]
        if self._is_written_by_a_controller():
            paths = [path for path in paths if any(meet(path, change.path) for change in changes)]
        return iter(paths)

    def faults(self, changes: Changes) -> Iterator[str]:
        for scaler in self.report.horizontal_autoscalers:
            scaled = Target(scaler.workload.kind, scaler.workload.name, scaler.namespace)
            if scaled == self.target and any(x.path == _REPLICAS and x.value for x in changes):
                yield f"the HPA {code(scaler.name)} sets its replicas"
        names = {container.name for container in self._template.containers}
        for change in changes:
            inside = change.path[len(self._pod) :]
            if inside[:1] in (("containers",), ("initContainers",)) and inside[1] not in names:
                yield f"it has no container {code(inside[1])}"

    def faults_after(self, before: Object, after: Object) -> Iterator[str]:
        facts = self._written(after)
        for path, limit in facts.items():
            request = facts.get((*path[:-2], "requests", path[-1])) if path[-2] == "limits" else 0
            if isinstance(request, int) and isinstance(limit, int) and request > limit:
                yield f"{code(path[-4])} would request more {code(path[-1])} than its limit"
        old, new = (
            dig(found, "spec", "template", "metadata", "labels") for found in (before, after)
        )
        for key in dig(after, "spec", "selector", "matchLabels") or ():
            if dig(old, key) != dig(new, key):
                yield f"its selector, which cannot change, needs the label {code(key)}"
        for key in ("containers", "initContainers"):
            was, now = (items(value_of(found, (*self._pod, key))) for found in (before, after))
            if len(now) > len(was):
                yield "that container is not in its source, so something else adds it"

    def in_values(self, chart: Object, changes: Changes) -> list[list[FieldChange]]:
        if known := autoscalers.in_known_chart(self.report, self.target, chart, changes):
            return [known]
        places: list[list[FieldChange]] = [[]]
        for change in changes:
            options = [
                x for shape in self._blocks(chart, change) for x in moved_to(shape, [change]) or ()
            ]
            places = [[*place, option] for place in places for option in options][:2]
        return places if changes else []

    def _blocks(self, chart: Object, change: FieldChange) -> Iterator[dict[Path, KeyPath]]:
        """Yield each value that is named like the field's block, and agrees with the live one."""
        path, inside = change.path, change.path[len(self._pod) :]
        is_resources = inside[2:3] == ("resources",)
        block = path[: len(self._pod) + (3 if is_resources else 1)] if inside else path
        for at, scope in maps_in(chart["values"]):
            for key, value in scope.items():
                shape = {block: (*at, key)}
                if path == _REPLICAS and key in ("replicas", "replicaCount"):
                    yield from [shape] if value in (self._replicas, change.value) else []
                elif (
                    key.lower().endswith(block[-1].lower()) and path[: len(self._pod)] == self._pod
                ):
                    is_done = holds(
                        {"": value}, FieldChange(("", *path[len(block) :]), change.value)
                    )
                    if self._agrees(block, value, path if is_done else None):
                        # If a neighbour agrees too, it may be the neighbour's.
                        yield from [shape] * (2 if self._has_twin(block, value, at) else 1)

    def _agrees(self, block: Path, value: Any, excused: Path | None) -> bool:
        said, live = _facts_of(block, value), self._facts()
        return bool(said) and all(live.get(p) == x or p == excused for p, x in said.items())

    def _has_twin(self, block: Path, value: Any, at: KeyPath) -> bool:
        """Tell whether another container of the release has these resources too."""
        if block[-1] != "resources":
            return False
        same_release = (
            other
            for other in subjects_in(self.report)
            if isinstance(other, LiveWorkload) and other._release == self._release
        )
        return any(
            other._agrees(own, value, None)
            for other in same_release
            for own in {path[:-2] for path in other._facts() if path[-3] == "resources"}
            if (other.target, own) != (self.target, block)
        )

    @property
    def _release(self) -> object:
        annotations = self.marks.annotations
        tracked = annotations.get("argocd.argoproj.io/tracking-id", "").partition(":")[0]
        instance = self.marks.labels.get("app.kubernetes.io/instance")
        release = annotations.get("meta.helm.sh/release-name") or tracked or instance
        return self.target.namespace, release

    def _is_written_by_a_controller(self) -> bool:
        managers = (manager.lower() for manager in self.marks.managers)
        return any(not any(tool in manager for tool in _APPLIERS) for manager in managers)

    def _facts(self) -> Facts:
        rules, pod = self._template.pod.rules, self._pod
        facts: Facts = {(*pod, "nodeSelector", x.key): x.values[0] for x in rules.node_selector}
        for toleration in rules.tolerations:
            facts[(*pod, "tolerations", toleration.key, toleration.effect)] = toleration.value
        for container in self._template.containers:
            at = (
                *pod,
                "containers" if container.role == "main" else "initContainers",
                container.name,
            )
            facts[(*at, "image")] = _image_name(container.image)
            for side, amounts in (("requests", container.requests), ("limits", container.limits)):
                facts |= {(*at, "resources", side, name): n for name, n in amounts.items()}
        return facts

    def _written(self, found: Object) -> Facts:
        """Return what a source says of the same fields. It may be too rough for the parser."""
        facts: Facts = {}
        for key in ("nodeSelector", "tolerations"):
            facts |= _facts_of((*self._pod, key), value_of(found, (*self._pod, key)))
        for key in ("containers", "initContainers"):
            for container in items(value_of(found, (*self._pod, key))):
                at = (*self._pod, key, str(dig(container, "name")))
                image = str(dig(container, "image") or "")
                facts[(*at, "image")] = image if is_unknown(image) else _image_name(image)
                facts |= _facts_of((*at, "resources"), dig(container, "resources"))
        return facts


def _facts_of(block: Path, value: Any) -> Facts:
    """Read a container's `resources`, or a pod's `nodeSelector` or `tolerations`."""
    if block[-1] == "tolerations":
        rows = ([dig(x, key) or "" for key in ("key", "effect", "value")] for x in items(value))
        known = (row for row in rows if not is_unknown(row))
        return {(*block, str(key), str(effect)): str(text) for key, effect, text in known}
    if not isinstance(value, dict):
        return {}
    if block[-1] != "resources":
        return {(*block, key): text for key, text in value.items() if text is not None}
    facts: Facts = {}
    for side in ("requests", "limits"):
        amounts = value.get(side)
        for name, amount in amounts.items() if isinstance(amounts, dict) else ():
            if amount is not None:
                facts[(*block, side, name)] = amount
                with suppress(ValueError, TypeError):
                    facts[(*block, side, name)] = amount_of(name, amount)
    return facts


def _image_name(image: str) -> str:
    """Return it less its tag, and less its registry, which a mirror's webhook may change."""
    return image.partition("@")[0].rpartition("/")[2].partition(":")[0]

"""Deployments, StatefulSets, DaemonSets and CronJobs."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import Any

from bot.model.containers import PodTemplate
from bot.model.gitops import DeployMarks
from bot.model.patches import Path, Target
from bot.model.report import ClusterReport, Workload
from bot.model.requests import FieldChange, pod_template_path
from bot.model.resources import amount_of
from bot.model.text import code, names
from bot.sources.documents import Object, dig, items
from bot.sources.fields import holds, value_of, with_changes
from bot.sources.subjects import autoscalers
from bot.sources.subjects.shapes import (
    Neighbour,
    Shape,
    flat_amounts,
    maps_in,
    moved_to,
    own_places,
    unflattened,
)
from bot.sources.subjects.subject import Changes, Facts, Subject, is_unknown, meet
from renderers.yaml_splice import KeyPath, value_at

GROUPS = {"Deployment": "apps", "StatefulSet": "apps", "DaemonSet": "apps", "CronJob": "batch"}

_REPLICAS = ("spec", "replicas")
# Any other manager is a controller that writes to the object.
_APPLIERS = ("argocd", "kustomize-controller", "helm", "terraform", "kubectl", "before-first-apply")


def subjects_in(report: ClusterReport) -> Iterator["LiveWorkload"]:
    for workload in report.workloads:
        if workload.kind in GROUPS and workload.pod_template:
            yield LiveWorkload(report, workload, workload.pod_template)


class LiveWorkload(Subject):
    """Replicas and image tags are never compared, since autoscalers and updaters change them."""

    def __init__(self, report: ClusterReport, workload: Workload, template: PodTemplate) -> None:
        self.group = GROUPS[workload.kind]
        target = Target(workload.kind, workload.name, workload.namespace)
        super().__init__(report, target, workload.marks or DeployMarks(), workload.owner)
        self._replicas, self._template = workload.replicas, template
        self._pod = (*pod_template_path(workload.kind), "spec")

    def differing(self, found: Object, changes: Changes, is_named: bool) -> Iterator[Path]:
        """Yield the fields that differ.

        A webhook may have added what only the live object has, so that counts only where nothing
        but equal values shows the source.
        """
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
            if scaled == self.target and any(
                wanted.path == _REPLICAS and wanted.value for wanted in changes
            ):
                yield f"the HPA {code(scaler.name)} sets its replicas"
        containers = {container.name for container in self._template.containers}
        for change in changes:
            inside = change.path[len(self._pod) :]
            if inside[:1] in (("containers",), ("initContainers",)) and inside[1] not in containers:
                yield f"it has no container {code(inside[1])}, only {names(containers)}"
        yield from _over_limits(self._facts(), changes)

    def faults_after(self, before: Object, after: Object) -> Iterator[str]:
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
            variables = (variable for container in now for variable in items(dig(container, "env")))
            for variable in variables:
                if dig(variable, "value") and dig(variable, "valueFrom"):
                    yield f"{code(variable.get('name'))} takes its value from elsewhere"

    def in_values(self, chart: Object, changes: Changes) -> list[list[FieldChange]]:
        if known := autoscalers.in_known_chart(self.report, self.target, chart, changes):
            return [known]
        places: list[list[FieldChange]] = [[]]
        for change in changes:
            block = self._block_of(change)
            shapes = (_shape(chart, block, at) for at in self._places_of(chart, block, change))
            options = [moved for shape in shapes for moved in moved_to(shape, [change]) or ()]
            places = [[*place, option] for place in places for option in options][:2]
        return places if changes else []

    def _block_of(self, change: FieldChange) -> Path:
        """Return the block that charts take whole: `resources`, `nodeSelector` or the like."""
        inside = change.path[len(self._pod) :]
        return change.path[: len(self._pod) + (3 if inside[2:3] == ("resources",) else 1)]

    def _places_of(self, chart: Object, block: Path, change: FieldChange) -> list[KeyPath]:
        """Return the values that are named like the block, and that agree with the live one."""
        inside = FieldChange(("block", *change.path[len(block) :]), change.value)
        agreeing = []
        for at in dict.fromkeys(_named_like(block, chart)):
            value = _block_at(chart, block, at)
            if self._agrees(block, value, change.path if holds({"block": value}, inside) else None):
                agreeing.append(at)
        neighbours = [
            Neighbour(other._names(own), partial(other._agrees_at, chart, own))
            for other in subjects_in(self.report)
            if other.release == self.release
            for own in other._blocks_like(block)
            if (other.target, own) != (self.target, block)
        ]
        return own_places(chart, agreeing, self._names(block), neighbours)

    def _blocks_like(self, block: Path) -> set[Path]:
        if block[-1] == "resources":
            return {(*path[:-1], "resources") for path in self._facts() if path[-1] == "image"}
        return {block if block == _REPLICAS else (*self._pod, block[-1])}

    def _names(self, block: Path) -> list[str]:
        return [self.name, block[-2]] if block[-1] == "resources" else [self.name]

    def _agrees_at(self, chart: Object, block: Path, at: KeyPath) -> bool:
        return self._agrees(block, _block_at(chart, block, at), None)

    def _agrees(self, block: Path, value: Any, done: Path | None) -> bool:
        """Tell whether a block of values agrees with the live one.

        A value that is already as wanted is no evidence, either way.
        """
        if block == _REPLICAS:
            return bool(value == self._replicas)
        said, live = _facts_of(block, value), self._facts()
        rest = [path for path in said if path != done]
        return bool(rest) and all(live.get(path) == said[path] for path in rest)

    def _is_written_by_a_controller(self) -> bool:
        managers = (manager.lower() for manager in self.marks.managers)
        return any(not any(tool in manager for tool in _APPLIERS) for manager in managers)

    def _facts(self) -> Facts:
        rules, pod = self._template.pod.rules, self._pod
        facts: Facts = {
            (*pod, "nodeSelector", selector.key): selector.values[0]
            for selector in rules.node_selector
        }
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


def _named_like(block: Path, chart: Object) -> Iterator[KeyPath]:
    """Yield the places among a chart's values whose keys suggest this block."""
    endings = ("replicas", "replicacount") if block == _REPLICAS else (block[-1].lower(),)
    is_resources = block[-1] == "resources"
    for at, scope in maps_in(chart["values"]):
        if is_resources and flat_amounts(scope):
            yield at
        has_parts = is_resources and at[-1] == "resources"  # such as `resources.operator`
        yield from ((*at, key) for key in scope if has_parts or key.lower().endswith(endings))


def _block_at(chart: Object, block: Path, at: KeyPath) -> Any:
    value = value_at(chart, at)
    return unflattened(value) if block[-1] == "resources" else value


def _shape(chart: Object, block: Path, at: KeyPath) -> Shape:
    """Map the block to its place. Of flat keys, only those that are there are known."""
    flat = flat_amounts(value_at(chart, at)) if block[-1] == "resources" else {}
    return {(*block, *path): (*at, key) for path, key in flat.items()} or {block: at}


def _over_limits(live: Facts, changes: Changes) -> Iterator[str]:
    facts = dict(live)
    for change in (change for change in changes if "resources" in change.path):
        block = change.path[: change.path.index("resources") + 1]
        facts = {path: value for path, value in facts.items() if not meet(path, change.path)}
        written = with_changes({}, [FieldChange(change.path[len(block) - 1 :], change.value)])
        facts |= _facts_of(block, written.get("resources"))
    for path, limit in facts.items():
        request = facts.get((*path[:-2], "requests", path[-1]), 0)
        if path[-2] == "limits" and request > limit:
            yield f"{code(path[-4])} would request more {code(path[-1])} than its limit"


def _facts_of(block: Path, value: Any) -> Facts:
    """Read a container's `resources`, or a pod's `nodeSelector` or `tolerations`."""
    if block[-1] == "tolerations":
        rows = (
            [dig(entry, key) or "" for key in ("key", "effect", "value")] for entry in items(value)
        )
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

"""Karpenter's and the Cluster Autoscaler's settings. A path says where its container has one."""

from collections.abc import Iterator, Mapping
from typing import Any

from msgspec.structs import replace

from bot.kinds.kind import Kind, Objects, Values, manifest_change
from bot.model.changes import Change
from bot.model.patches import AUTOSCALER, Patch, Target
from bot.model.report import Autoscaler
from bot.model.requests import pod_template_path


def target_of(autoscaler: Autoscaler) -> Target:
    return Target(AUTOSCALER, autoscaler.name, autoscaler.namespace)


def setting_to(autoscaler: Autoscaler, flag: str, value: str) -> Iterator[Patch]:
    """Yield the patch that gives a flag this value, unless it has it."""
    after = replace(autoscaler, settings=autoscaler.settings | {flag: value})
    return KIND.compare(autoscaler.name, autoscaler, after, autoscaler.namespace)


def _live(objects: Objects) -> dict[Target, Autoscaler]:
    found = filter(None, (objects.report.karpenter, objects.report.cluster_autoscaler))
    return {target_of(autoscaler): autoscaler for autoscaler in found}


def _put(objects: Objects, autoscalers: Mapping[Target, Autoscaler]) -> Objects:
    report = objects.report
    karpenter, other = (
        autoscalers.get(target_of(live)) if live else None
        for live in (report.karpenter, report.cluster_autoscaler)
    )
    return replace(objects, report=replace(report, karpenter=karpenter, cluster_autoscaler=other))


def _values(autoscaler: Autoscaler) -> Values:
    place = (autoscaler.container, autoscaler.settings_in)
    return {(*place, flag): value for flag, value in autoscaler.settings.items()}


def _with_values(autoscaler: Autoscaler, values: Values) -> Autoscaler:
    hidden = [flag for flag, value in autoscaler.settings.items() if value is None]
    given: dict[str, Any] = {path[-1]: text for path, text in values.items() if text is not None}
    return replace(autoscaler, settings=dict.fromkeys(hidden) | given)


def _as_change(patch: Patch) -> Change:
    container, holder, flag = patch.path
    setting = (flag.upper().replace("-", "_"), "value") if holder == "env" else (f"--{flag}",)
    path = (*pod_template_path("Deployment"), "spec", "containers", container, holder, *setting)
    return manifest_change(
        replace(patch.target, kind="Deployment"), path, patch.before, patch.after
    )


KIND = Kind(AUTOSCALER, _live, _put, _values, _with_values, _as_change)

"""The patches that a change to workloads, budgets, HPAs and autoscalers makes to live objects."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from bot import kinds
from bot.kinds.scaler import workload_of
from bot.kinds.workload import REPLICAS
from bot.model.difference import WorkloadChange
from bot.model.notes import Note
from bot.model.patches import AUTOSCALER, SCALER, Patch, Target
from bot.model.report import ClusterReport, HorizontalAutoscaler, Workload
from bot.model.text import code


class WorkloadPatches:
    def __init__(self, changes: Sequence[WorkloadChange], report: ClusterReport) -> None:
        objects = kinds.Objects(report, {})
        changed = {SCALER, *(change.target.kind for change in changes)}
        self._live = {
            target: found
            for kind in changed
            for target, found in kinds.named(kind).live(objects).items()
        }
        scalers = self._live | {change.target: change.after for change in changes}
        self._scalers = {
            workload_of(found): found
            for found in scalers.values()
            if isinstance(found, HorizontalAutoscaler)
        }
        self.by_target = {change.target: list(self._patches(change)) for change in changes}

    def _patches(self, change: WorkloadChange) -> Iterator[Patch]:
        """Yield the change's own difference only, so that older drift is not blamed on it."""
        target, after = change.target, change.after
        live = self._live.get(target)
        if live is None and (after is None or target.kind == AUTOSCALER):
            return
        is_new = not live and target.kind in ("Deployment", "StatefulSet")
        if is_new and isinstance(after, Workload) and after.replicas is None:
            after = replace(after, replicas=1)
        before = live and (change.before or live)
        for patch in kinds.named(target.kind).compare(target.name, before, after, target.namespace):
            # An HPA overrules any number of replicas but 0, and one that is left out stays.
            is_overruled = patch.after is None or (patch.after and target in self._scalers)
            if not (patch.path == REPLICAS and is_overruled):
                yield patch

    def notes(self, target: Target) -> Iterator[Note]:
        """Say what the plan has to assume of one object."""
        patches, live = self.by_target[target], self._live.get(target)
        subjects, name = (f"{target.namespace}/{target.name}",), code(target)
        if patches and isinstance(live, Workload) and not live.pod_template:
            text = f"The report is too old to have the template of {name}. Upgrade the agent."
            yield Note("validity", "unknown", "no-template", text, subjects)
        scaler = self._scalers.get(target)
        by_use = (
            {metric.name for metric in scaler.metrics or () if metric.utilization}
            if scaler
            else set()
        )
        if any(
            patch.path[:1] == ("metrics",)
            or ("requests" in patch.path and patch.path[-1] in by_use)
            for patch in patches
        ):
            text = "Its HPA will choose other replicas for the same load. The plan keeps today's."
            yield Note("cost", "notice", "replicas-follow-use", text, subjects)

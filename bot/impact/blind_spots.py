"""What the report cannot show of a change."""

from collections.abc import Iterator

from bot.impact.placement.stranded import DisplacedPods
from bot.impact.scenario import Scenario
from bot.model.notes import Level, Note, workloads_of
from bot.model.text import listed, names
from bot.simulation.missing_kinds import why_absent

# Many clusters have none of the other kinds, so only a failure to list those leaves a doubt.
_ALWAYS_THERE = ("Node", "Pod", "NodePool")


def blind_spots(scenario: Scenario, placement: DisplacedPods) -> Iterator[Note]:
    report = scenario.today.report
    for kind, matter in _needed(scenario):
        if kind not in report.kinds:
            is_gap = kind in _ALWAYS_THERE or report.failed_to_list(kind)
            level: Level = "unjudged" if is_gap else "unknown"
            text = f"Without {kind} objects, {matter} is unknown. {why_absent(report, kind)}"
            yield Note("stranded", level, "missing-kind", text, (kind,))
    if pods := placement.unreadable:
        scheduler = scenario.today.scheduler
        causes = sorted({cause for pod in pods for cause in scheduler.unreadable(pod)})
        workloads = workloads_of(pods)
        text = f"nodeopt cannot tell where {names(workloads)} may run: {listed(causes, 3)}."
        yield Note("stranded", "unjudged", "unreadable-rules", text, workloads)


def _needed(scenario: Scenario) -> Iterator[tuple[str, str]]:
    """Yield each kind of object that this change needs, and what for."""
    deltas = scenario.deltas.values()
    yield "Node", "what the change replaces"
    yield "Pod", "whether every pod keeps a place"
    if deltas or scenario.classes:
        yield "NodePool", "what the change replaces"
    if any(delta.nodes and "requirements" in delta.fields for delta in deltas):
        yield "NodeClaim", "whether older nodes lack a required label"
    launching = (
        delta.after
        for delta in deltas
        if delta.after and (delta.drift.nodes or not delta.live or "requirements" in delta.fields)
    )
    if scenario.classes or any(not pool.spec.auto_mode for pool in launching):
        yield "EC2NodeClass", "where new nodes can launch"
    rolls = any(group.rolling or group.replacing or not group.after for group in scenario.groups)
    if rolls or any(delta.at_stake for delta in deltas):
        yield "PodDisruptionBudget", "what would stall the replacement"

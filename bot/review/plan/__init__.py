"""What a change to a repository would do to a running cluster. See docs/plan-effects.md."""

from collections.abc import Iterator, Sequence
from datetime import timedelta

from msgspec.structs import replace

from bot.model.difference import ClassChange, Difference, PoolChange
from bot.model.duration import in_words
from bot.model.plan import FOREIGN_BILL, Conclusion, Effect, Plan, PoolPlan
from bot.model.report import ClusterReport
from bot.model.text import code, listed, names
from bot.review.plan.disruption import arrival_effects
from bot.review.plan.groups import plan_group
from bot.review.plan.pools import outline, plan_of
from bot.review.plan.preference import move_effects
from bot.review.plan.proposal import Proposal
from bot.review.plan.stranded import Placement
from bot.simulation.cluster import Cluster
from bot.simulation.missing_kinds import why_absent
from bot.simulation.week import Week

__all__ = ["plan_for"]


def plan_for(
    name: str,
    difference: Difference,
    cluster: Cluster | None,
    stale_after: timedelta,
    reports: Sequence[ClusterReport] = (),
) -> Plan:
    """`reports` are the history's samples, oldest first. The newest may be among them."""
    changes: list[PoolChange | ClassChange] = [*difference.pools, *difference.classes]
    unknown = list(difference.unknown)
    if cluster is None:
        pools = [*map(outline, changes), *map(outline, difference.groups)]
        unknown.append(f"There is no report of {code(name)}, so only the schema was checked.")
        return Plan(name, _conclusion(pools, unknown), None, None, tuple(pools), tuple(unknown))
    unknown += _staleness(cluster, stale_after)
    proposal = Proposal(cluster, difference)
    earlier = [each for each in reports if each is not cluster.report]
    placement, week = Placement(proposal, earlier), Week(cluster, earlier, {})
    planned = [plan_of(change, proposal, placement, week) for change in changes]
    for group in difference.groups:
        homeless = {pod.key for pod in placement.homeless(group.name)}
        plan, doubts = plan_group(group, cluster, homeless, difference)
        moved = placement.moved[group.name]
        own = (
            *placement.effects(group.name),
            *move_effects(moved),
            *arrival_effects(moved, placement),
        )
        planned.append((replace(plan, effects=(*plan.effects, *own)), doubts))
    pools = [_with_bill_warning(plan, cluster) for plan, _ in planned]
    unknown += _gaps(proposal, placement)
    unknown += [sentence for _, sentences in planned for sentence in sentences]
    conclusion = _conclusion(pools, unknown)
    taken_at = cluster.report.taken_at
    return Plan(name, conclusion, taken_at, cluster.currency, tuple(pools), tuple(unknown))


def _with_bill_warning(pool: PoolPlan, cluster: Cluster) -> PoolPlan:
    if pool.monthly_change == 0 or not cluster.bill_warning:
        return pool
    warning = Effect("cost", "warning", FOREIGN_BILL, cluster.bill_warning)
    return replace(pool, effects=(*pool.effects, warning))


def _conclusion(pools: Sequence[PoolPlan], unknown: Sequence[str]) -> Conclusion:
    levels = {effect.level for pool in pools for effect in pool.effects}
    if "failure" in levels:
        return "failure"
    unsure = any(None in (pool.nodes_replaced, pool.monthly_change) for pool in pools)
    return "neutral" if unknown or unsure or "warning" in levels else "success"


def _staleness(cluster: Cluster, stale_after: timedelta) -> Iterator[str]:
    taken_at = cluster.report.taken_at
    if taken_at is None:
        yield "The report does not say when it was taken."
    elif (age := cluster.now - taken_at) > stale_after:
        yield f"The report is {in_words(age)} old, so the cluster may have changed since."
    elif -age > stale_after:
        yield f"The report is dated {in_words(-age)} from now, so its age is unknown."


def _gaps(proposal: Proposal, placement: Placement) -> Iterator[str]:
    report = proposal.today.report
    for kind, matter in _needed(proposal):
        if kind not in report.kinds:
            yield f"Without {kind} objects, {matter} is unknown. {why_absent(report, kind)}"
    if pods := placement.unreadable:
        scheduler = proposal.today.scheduler
        causes = sorted({cause for pod in pods for cause in scheduler.unreadable(pod)})
        yield (
            f"nodeopt cannot tell where {names(pod.workload_key for pod in pods)} may run: "
            f"{listed(causes, 3)}."
        )


def _needed(proposal: Proposal) -> Iterator[tuple[str, str]]:
    """Each kind of object that this change needs, and what for."""
    difference, edits = proposal.difference, proposal.edits.values()
    yield "Node", "what the change replaces"
    yield "Pod", "whether every pod keeps a place"
    if difference.pools or difference.classes:
        yield "NodePool", "what the change replaces"
    if any(edit.nodes and "requirements" in edit.fields for edit in edits):
        yield "NodeClaim", "whether older nodes lack a required label"
    launching = (
        edit.after
        for edit in edits
        if edit.after and (edit.drift.nodes or not edit.live or "requirements" in edit.fields)
    )
    if difference.classes or any(not pool.spec.auto_mode for pool in launching):
        yield "EC2NodeClass", "where new nodes can launch"
    rolls = any(each.rolling or each.replacing or not each.after for each in difference.groups)
    if rolls or any(edit.at_stake for edit in edits):
        yield "PodDisruptionBudget", "what would stall the replacement"

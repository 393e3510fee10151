"""The plan of a change to a repository: its patches' impact, beside the lines that make them."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import timedelta
from decimal import Decimal
from typing import Literal

from msgspec.structs import replace

from bot.impact.drift import drift_of
from bot.impact.evaluation import impact_of
from bot.kinds import as_change, node_class, node_group, node_pool
from bot.model.changes import Change
from bot.model.difference import (
    ClassChange,
    Difference,
    Fault,
    GroupChange,
    Lines,
    PoolChange,
    WorkloadChange,
)
from bot.model.duration import in_words
from bot.model.impact import PoolImpact
from bot.model.karpenter import NodePool
from bot.model.node_groups import GroupDefinition
from bot.model.notes import Level, Note, about
from bot.model.patches import NODE_CLASS, NODE_GROUP, NODE_POOL, Patch, Target
from bot.model.plan import Conclusion, Effect, Plan, PoolPlan, WorkloadPlan
from bot.model.report import ClusterReport
from bot.model.text import code, count, names
from bot.review.workload_plan import WorkloadPatches
from bot.simulation.cluster import Cluster
from bot.simulation.week import Week

_AnyChange = PoolChange | ClassChange | GroupChange
_DOUBTS = ("unjudged", "unknown")


def plan_for(
    name: str,
    difference: Difference,
    cluster: Cluster | None,
    stale_after: timedelta,
    reports: Sequence[ClusterReport] = (),
    groups: Mapping[str, GroupDefinition] | None = None,
) -> Plan:
    """Judge a change on a cluster. `reports` are the history's samples, oldest first.

    `groups` are the base branch's definitions, for the groups that only their pods reach.
    """
    changes: list[_AnyChange] = [*difference.pools, *difference.classes, *difference.groups]
    doubts = [Note("validity", "unjudged", "unrendered", text) for text in difference.unknown]
    doubts += [Note("validity", "unknown", "unrendered", text) for text in difference.unread]
    if cluster is None:
        text = f"There is no report of {code(name)}, so only the schema was checked."
        doubts.append(Note("validity", "unjudged", "no-report", text))
        return _plan(name, list(map(_outline, changes)), [], doubts, None)
    # An object with faults is never applied, so it stays as it is.
    sound = [change for change in changes if not change.faults]
    patches = [patch for change in sound for patch in _patches_in(change, cluster.report)]
    of_pods = WorkloadPatches(difference.workloads, cluster.report)
    patches += (patch for own in of_pods.by_target.values() for patch in own)
    written = dict(groups or {}) if difference.workloads else {}
    written |= {group.name: group.before for group in difference.groups if group.before}
    new = {group.name for group in difference.groups if group.before is None}
    week = Week(cluster, reports, written)
    week.groups = {name: group for name, group in week.groups.items() if name not in new}
    impact = impact_of(patches, week)
    faulty = {change.name for change in difference.classes if change.faults}
    pools = []
    for change in changes:
        own = [pool for pool in impact.pools if pool.cause == _target_of(change)]
        pools.append(_planned(change, own, faulty, cluster))
    lines = tuple(dict.fromkeys(run for change in difference.workloads for run in change.lines))
    pools += (_reached(pool, lines) for pool in impact.pools if not pool.cause.makes_nodes)
    assumed = [note for target in of_pods.by_target for note in of_pods.notes(target)]
    workloads = _workload_plans(difference.workloads, of_pods, [*impact.of_pods, *assumed])
    disrupts = any(pool.nodes_replaced != 0 or pool.nodes_drained for pool in impact.pools)
    doubts += _staleness(cluster, stale_after, "unjudged" if disrupts else "unknown")
    doubts += [note for note in (*impact.notes, *assumed) if note.level in _DOUBTS]
    return _plan(name, pools, workloads, doubts, cluster)


def _reached(impact: PoolImpact, lines: tuple[Lines, ...]) -> PoolPlan:
    return PoolPlan(
        name=impact.pool.name,
        kind="nodepool" if impact.pool.kind == NODE_POOL else "nodegroup",
        action="reach",
        changes=(),
        node_count=impact.node_count,
        nodes_replaced=impact.nodes_replaced,
        monthly_change=impact.monthly_change,
        effects=tuple(map(_as_effect, filter(_is_effect, impact.notes))),
        lines=lines,
        nodes_drained=impact.nodes_drained,
        pods_evicted=impact.pods_evicted,
        node_change=impact.node_change,
    )


def _workload_plans(
    changes: Sequence[WorkloadChange], patches: WorkloadPatches, notes: Sequence[Note]
) -> list[WorkloadPlan]:
    """Show each note under the first object that it names, or else under the first of all."""
    effects: dict[Target, list[Effect]] = {change.target: [] for change in changes}
    for note in filter(_is_effect, notes):
        named = (
            change
            for change in changes
            if f"{change.target.namespace}/{change.target.name}" in note.subjects
        )
        effects[next(named, changes[0]).target].append(_as_effect(note))
    plans = []
    for change in changes:
        target, own = change.target, patches.by_target[change.target]
        is_new = any(not patch.path and patch.after for patch in own)
        plans.append(
            WorkloadPlan(
                name=f"{target.namespace}/{target.name}",
                kind=target.kind,
                action="create" if is_new else "change" if change.after else "delete",
                changes=tuple(
                    replace(as_change(patch, target), target="") for patch in own if patch.path
                ),
                effects=tuple(effects[target]),
                lines=change.lines,
            )
        )
    return plans


def _is_effect(note: Note) -> bool:
    return note.level not in (*_DOUBTS, "step")


def _target_of(change: _AnyChange) -> Target:
    kinds = {PoolChange: NODE_POOL, ClassChange: NODE_CLASS, GroupChange: NODE_GROUP}
    return Target(kinds[type(change)], change.name)


def _patches_in(change: _AnyChange, report: ClusterReport) -> Iterable[Patch]:
    """Return the change's own difference only, so that older drift is not blamed on it."""
    if isinstance(change, GroupChange):
        return node_group.patches_in(change)
    if isinstance(change, PoolChange):
        if pool := report.node_pool(change.name):
            after = change.after and replace(pool, spec=change.after.spec)
            before = replace(pool, spec=change.before.spec) if change.before else pool
            patches = list(node_pool.KIND.compare(change.name, before, after))
            if not change.recreated:
                return patches
            # Even a new comment can make the deployer delete it.
            patches = patches or [Patch(_target_of(change), (), pool, pool)]
            return [replace(patch, rollout="replace") for patch in patches]
    elif live := next((found for found in report.node_classes if found.name == change.name), None):
        return node_class.KIND.compare(change.name, change.before or live, change.after)
    return [Patch(_target_of(change), (), change.before, change.after)]


def _plan(
    name: str,
    pools: Sequence[PoolPlan],
    workloads: Sequence[WorkloadPlan],
    doubts: Sequence[Note],
    cluster: Cluster | None,
) -> Plan:
    levels = {effect.level for pool in pools for effect in pool.effects}
    levels |= {effect.level for workload in workloads for effect in workload.effects}
    is_unsure = any(None in (pool.nodes_replaced, pool.monthly_change) for pool in pools)
    conclusion: Conclusion = "success"
    if "failure" in levels:
        conclusion = "failure"
    elif any(note.level == "unjudged" for note in doubts):
        conclusion = "action_required"
    elif doubts or is_unsure or "warning" in levels:
        conclusion = "neutral"
    unknown = tuple(dict.fromkeys(note.text for note in doubts))
    if cluster is None:
        return Plan(name, conclusion, None, None, tuple(pools), unknown)
    return Plan(
        name,
        conclusion,
        cluster.report.taken_at,
        cluster.currency,
        tuple(pools),
        unknown,
        cluster.priced_from,
        tuple(workloads),
    )


def _outline(change: _AnyChange) -> PoolPlan:
    """Say all that can be said without a cluster."""
    kind: Literal["nodepool", "nodegroup", "nodeclass"] = "nodeclass"
    changes: Iterable[Change] = ()
    if isinstance(change, PoolChange):
        kind = "nodepool"
        if change.after:
            before = change.before.spec if change.before else None
            changes = node_pool.changes_shown(before, change.after.spec)
    elif isinstance(change, GroupChange):
        kind = "nodegroup"
        arguments = change.replacing | change.rolling | change.in_place
        changes = (Change(field, old or None, new) for field, (old, new) in arguments.items())
    stays = change.after or change.faults
    return PoolPlan(
        name=change.name,
        kind=kind,
        action="create" if not change.before else "change" if stays else "delete",
        changes=tuple(changes),
        node_count=0,
        nodes_replaced=None,
        monthly_change=None,
        effects=(*(_rejection(fault, kind) for fault in change.faults), *_of_deployer(change)),
        lines=change.lines,
    )


def _of_deployer(change: _AnyChange) -> Iterator[Effect]:
    """Say why the deployer does something other than update the pool, and the cure."""
    if not isinstance(change, PoolChange):
        return
    if change.recreated and (change.after or change.faults):
        then = "may fail to create it again" if change.faults else "creates it again"
        detail = f"The deployer deletes the pool, and {then}. {change.recreated}"
        yield Effect("replacement", "warning", "deployer-deletes", detail)
    if change.held_back:
        detail = f"The merge alone does not deploy all that is shown here. {change.held_back}"
        yield Effect("replacement", "warning", "would-not-deploy", detail)


def _rejection(fault: Fault, kind: str) -> Effect:
    if kind == "nodegroup":
        return Effect("validity", "failure", "invalid-group", fault.message, fault.lines)
    named = fault.field and code(fault.field) not in fault.message
    detail = f"{code(fault.field)}: {fault.message}" if named else fault.message
    return Effect("validity", "failure", "rejected", detail, fault.lines)


def _planned(
    change: _AnyChange, impacts: Sequence[PoolImpact], faulty_classes: set[str], cluster: Cluster
) -> PoolPlan:
    """Return one change's plan. A class's covers its pools that do not change themselves."""
    plan, is_class = _outline(change), isinstance(change, ClassChange)
    nodes = [
        node.name
        for node in cluster.report.nodes
        if node.pool == change.name and not node.deleted_at
    ]
    if change.faults:
        return replace(plan, node_count=0 if is_class else len(nodes))
    effects = [
        _as_effect(
            note, f"NodePool {code(impact.pool.name)}: " if impact.pool != impact.cause else ""
        )
        for impact in impacts
        for note in impact.notes
        if _is_effect(note)
        and not (note.code == "missing-class" and faulty_classes.issuperset(note.subjects))
    ]
    if isinstance(change, PoolChange):
        effects += _of_deployer(change)
        effects += map(_as_effect, _against_git(change, cluster, nodes))
    elif is_class and not impacts:
        detail = "Its NodePools, if any use it, are judged under their own names."
        effects.append(Effect("replacement", "notice", "class-only", detail))
    replaced = [pool.nodes_replaced for pool in impacts if pool.nodes_replaced is not None]
    monthly = [pool.monthly_change for pool in impacts if pool.monthly_change is not None]
    return replace(
        plan,
        node_count=sum(impact.node_count for impact in impacts) or (0 if is_class else len(nodes)),
        nodes_replaced=sum(replaced) if len(replaced) == len(impacts) else None,
        nodes_drained=sum(impact.nodes_drained for impact in impacts),
        pods_evicted=sum(impact.pods_evicted for impact in impacts),
        monthly_change=sum(monthly, Decimal(0)) if len(monthly) == len(impacts) else None,
        effects=tuple(effects),
        node_change=sum(impact.node_change for impact in impacts),
    )


def _as_effect(note: Note, prefix: str = "") -> Effect:
    level: Literal["failure", "warning", "notice"] = "warning"
    if note.level == "failure" or note.level == "notice":
        level = note.level
    return Effect(note.topic, level, note.code, prefix + note.text, subjects=note.subjects)


def _against_git(change: PoolChange, cluster: Cluster, nodes: Sequence[str]) -> Iterator[Note]:
    """Say where the live pool has the change already, or differs from Git in other fields."""
    live = cluster.report.node_pool(change.name)
    if not (live and change.after):
        return
    patched = node_pool.KIND.patched(live, list(_patches_in(change, cluster.report)))
    if not node_pool.differing(live.spec, patched.spec) and not change.recreated:
        text = "The cluster's pool has these settings already."
        yield Note("replacement", "notice", "already-live", text)
    written = _as_applied(change.after, patched)
    if not (fields := node_pool.differing(patched.spec, written.spec)):
        return
    if_reset, as_planned = (drift_of(live, pool, nodes, cluster) for pool in (written, patched))
    further = set() if change.recreated else set(if_reset.nodes) - set(as_planned.nodes)
    settings = about(map(node_pool.spelt, fields))
    text = f"Apart from this change, the cluster differs from Git in {names(settings)}."
    if further:
        text += f" If the apply resets that, it replaces {count(len(further), 'more node')}."
    yield Note(
        "replacement", "warning" if further else "notice", "differs-from-git", text, settings
    )


def _as_applied(written: NodePool, patched: NodePool) -> NodePool:
    """Return the written pool with the live one's empty lists, which an apply leaves alone."""
    live, own = patched.spec.empty_in_template, written.spec.empty_in_template
    # A report in format 1 does not show them.
    empty = None if live is None else about([*live, *(own or ())])
    return replace(written, spec=replace(written.spec, empty_in_template=empty))


def _staleness(cluster: Cluster, stale_after: timedelta, level: Level) -> Iterator[Note]:
    taken_at = cluster.report.taken_at
    if taken_at is None:
        text = "The report does not say when it was taken."
    elif (age := cluster.now - taken_at) > stale_after:
        text = f"The report is {in_words(age)} old, so the cluster may have changed since."
    elif -age > stale_after:
        text = f"The report is dated {in_words(-age)} from now, so its age is unknown."
    else:
        return
    yield Note("validity", level, "stale-report", text)

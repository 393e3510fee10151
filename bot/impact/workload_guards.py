"""What a change to workloads is to blame for: pods with no place, and nodes that it holds."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from decimal import Decimal

from msgspec.structs import replace

from bot.impact.cost import Cost
from bot.impact.hours import Hour
from bot.impact.placement.no_place import why_none_serves
from bot.impact.pod_changes import pods_reached
from bot.impact.rescheduling import RolledOut, rolled_out
from bot.kinds import scaler
from bot.kinds.pods import MOST_NEW_PODS
from bot.model import keys
from bot.model.blockers import Blocker
from bot.model.labels import matches
from bot.model.notes import Level, Note, about, workloads_of
from bot.model.patches import Patch
from bot.model.pods import Pod
from bot.model.text import code, count, money, names
from bot.simulation.blockers.placement import PLACEMENT_REASONS
from bot.simulation.cluster import Cluster
from bot.simulation.week import Moment

_MOST_REASONS = 5


def no_place_notes(hour: Hour) -> Iterator[Note]:
    """Name the pods that the rollout would leave Pending at one hour."""
    moment = hour.scenario.moment
    if not isinstance(moment, RolledOut):
        return
    before = moment.unpatched.cluster.report
    stuck = {(pod.workload_key, pod.rules, pod.requests) for pod in before.pods if not pod.node}
    for why, pods in list(moment.homeless.items())[:_MOST_REASONS]:
        if all((pod.workload_key, pod.rules, pod.requests) in stuck for pod in pods):
            text = f"Even today, pods of {names(workloads_of(pods))} are Pending: {why}."
            yield Note("stranded", "warning", "unplaceable-already", text, workloads_of(pods))
        else:
            yield _stranded(pods, why, hour)
    if pods := moment.crowded_out:
        text = (
            f"On {count(len(pods), 'node')} there is no room for {names(workloads_of(pods))}. Its "
            "pod stays Pending there, unless its priority preempts others. The plan assumes that "
            "it does."
        )
        yield Note("stranded", "warning", "daemonset-no-room", text, workloads_of(pods))


def _stranded(pods: Sequence[Pod], why: str, hour: Hour) -> Note:
    text = f"{count(len(pods), 'pod')} of {names(workloads_of(pods))} would have no place: {why}."
    cluster = hour.scenario.today
    level: Level = "failure"
    if not cluster.shows_every_node_pool or any(pod.rules.unreadable for pod in pods):
        level = "unjudged"
    elif idle := _empty_groups(hour.scenario.definitions, cluster):
        level = "unjudged"
        text += f" Nothing shows the next node of {names(idle)}, which may take them."
    return Note("stranded", level, "stranded", text, workloads_of(pods))


def _empty_groups(defined: Collection[str], cluster: Cluster) -> set[str]:
    """Return the groups that the Cluster Autoscaler may have scaled to no nodes."""
    if not cluster.report.cluster_autoscaler:
        return set()
    seen = {life.pool for life in cluster.history.nodes if life.pool}
    return {*defined, *seen} - {node.pool for node in cluster.report.nodes} - {*cluster.launchers}


def workload_notes(cost: Cost, now: Hour) -> Iterator[Note]:
    """Yield what needs a look at today's report only."""
    moment = now.scenario.moment
    if isinstance(moment, RolledOut):
        yield from _jobs_with_no_place(moment, now)
        yield from _new_blockers(moment)
        yield from _kept_apart(moment, cost)
        yield from _at_the_ceilings(moment, cost)
        yield from _too_many(moment)


def _jobs_with_no_place(moment: RolledOut, now: Hour) -> Iterator[Note]:
    """Fail a CronJob whose next run would have no place. Its template stands for that run."""
    before, after = moment.unpatched.cluster, moment.cluster
    running = workloads_of(moment.changed[1])
    for key, job in after.workloads.items():
        old = before.workloads.get(key)
        if job is old or not (job.schedule and job.pod_template) or job.schedule.suspended:
            continue
        pod = job.pod_template.pod
        if pod.workload_key in running or _has_a_place(pod, now):
            continue
        if not (old and old.pod_template) or _has_a_place(old.pod_template.pod, now):
            yield _stranded([pod], why_none_serves(pod, None, now.placement.after), now)


def _has_a_place(pod: Pod, now: Hour) -> bool:
    cluster = now.scenario.today
    is_roomy = cluster.scheduler.first_host(pod, cluster.destinations(pod))
    return bool(is_roomy) or any(now.placement.after.pools_for(pod))


def _new_blockers(moment: RolledOut) -> Iterator[Note]:
    """Name each cause that keeps more nodes from being consolidated than it does today."""
    old, new = pods_reached(moment)
    was = _causes(moment.unpatched, old)
    for cause, blockers in _causes(moment, new).items():
        nodes = {blocker.node for blocker in blockers}
        if len(nodes) <= len({blocker.node for blocker in was.get(cause, ())}):
            continue
        first, held = blockers[0], {blocker.pod for blocker in blockers}
        text = (
            f"{first.detail} That blocks the consolidation of {count(len(nodes), 'node')}"
            f"{_costing(nodes, moment.cluster)}. {first.fix}"
        )
        subjects = about([first.subject, *workloads_of(pod for pod in new if pod.key in held)])
        yield Note("cost", "warning", "blocks-consolidation", text, subjects)


def _causes(moment: Moment, pods: Sequence[Pod]) -> dict[tuple[str, str], list[Blocker]]:
    own, causes = {pod.key for pod in pods}, defaultdict(list)
    nodes = sorted({pod.node or "" for pod in pods} & moment.cluster.scheduler.hosts.keys())
    for blocker in moment.blockers_on(nodes):
        if blocker.pod in own and blocker.reason not in PLACEMENT_REASONS:
            causes[blocker.reason, blocker.subject].append(blocker)
    return causes


def _kept_apart(moment: RolledOut, cost: Cost) -> Iterator[Note]:
    """Name the workloads whose replicas begin to shun each other's nodes."""
    old, new = moment.changed
    already, nodes = set(workloads_of(filter(_shuns_replicas, old))), defaultdict(set)
    for pod in filter(_shuns_replicas, new):
        if pod.node and pod.workload_key not in already:
            nodes[pod.workload_key].add(pod.node)
    is_free = not any(system.unknown for system in cost.systems) and (
        sum(cost.monthly_changes().values()) <= 0
    )
    for name, own in sorted(nodes.items()):
        if len(own) > 1:
            text = (
                f"Its anti-affinity keeps the pods of {code(name)} on {count(len(own), 'node')}"
                f"{_costing(own, moment.cluster)}. Consolidation cannot go below that."
            )
            yield Note("cost", "notice" if is_free else "warning", "kept-apart", text, (name,))


def _shuns_replicas(pod: Pod) -> bool:
    """Tell whether the pod avoids its replicas' nodes. Karpenter keeps to a preference too."""
    terms = (*pod.rules.anti_affinity, *pod.rules.preferences.anti_affinity)
    selectors = (term.pods.labels for term in terms if term.topology_key == keys.HOSTNAME)
    return not pod.daemon and any(
        selector is not None and matches(selector, pod.labels) for selector in selectors
    )


def _at_the_ceilings(moment: RolledOut, cost: Cost) -> Iterator[Note]:
    """Say what the HPAs whose maximum rises would need there. No report shows that load yet."""
    report = moment.unpatched.cluster.report
    before = {scaler.target_of(old): old.max_replicas for old in report.horizontal_autoscalers}
    raised = [
        new
        for new in moment.cluster.report.horizontal_autoscalers
        if new.max_replicas > max(before.get(scaler.target_of(new), 0), new.min_replicas)
    ]
    if not raised:
        return
    floors: list[Patch] = []
    for new in raised:
        floors += scaler.patches_between(new, replace(new, min_replicas=new.max_replicas))
    full = rolled_out(moment, floors, cost.of_pools, cost.week.groups)
    subjects = about(f"{new.namespace}/{new.workload.name}" for new in raised)
    text = f"At the new maximum, {names(subjects)} would need "
    if full.homeless:
        why, pods = next(iter(full.homeless.items()))
        text += f"a place for {count(len(pods), 'pod')} that none has: {why}."
        yield Note("stranded", "warning", "no-room-at-maximum", text, subjects)
    elif full.launched:
        text += f"{count(len(full.launched), 'more node')}{_costing(full.launched, full.cluster)}."
        yield Note("cost", "notice", "at-maximum", text, subjects)
    else:
        yield Note("cost", "notice", "at-maximum", f"{text}no more nodes.", subjects)


def _too_many(moment: RolledOut) -> Iterator[Note]:
    old, added = {pod.key for pod in moment.changed[0]}, defaultdict[str, int](int)
    for pod in moment.changed[1]:
        added[pod.workload_key] += not pod.daemon and pod.key not in old
    if large := about(name for name, pods in added.items() if pods >= MOST_NEW_PODS):
        text = f"Only the first {MOST_NEW_PODS:,} new pods of {names(large)} were placed."
        yield Note("stranded", "unjudged", "too-many-pods", text, large)


def _costing(nodes: Collection[str], cluster: Cluster) -> str:
    prices = [cluster.monthly(cluster.scheduler.hosts[name].node) for name in nodes]
    if None in prices:
        return ", whose cost is unknown"
    return f", at {money(sum(filter(None, prices), Decimal(0)), cluster.currency)} a month"

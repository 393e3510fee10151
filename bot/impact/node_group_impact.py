"""What a change does to one managed node group, apart from its cost."""

from collections.abc import Iterator, Sequence

from bot.impact.cost import SystemCost
from bot.impact.hours import Hour, over_the_week
from bot.impact.launches import launch_notes, unmet_need_notes
from bot.impact.new_nodes import Route, route_notes, routes_of
from bot.impact.node_groups import notes as group_notes
from bot.impact.node_groups.guards import GROUP_GUARDS, lost_data
from bot.impact.node_groups.outcome import GroupOutcome
from bot.impact.node_pools.rollout import NO_POD_WAITS
from bot.impact.placement.preference import move_notes
from bot.impact.scenario import may_lose_room
from bot.model.impact import PoolImpact
from bot.model.notes import Note
from bot.model.patches import NODE_GROUP, Target


def node_group_impact(name: str, system: SystemCost, hours: Sequence[Hour]) -> PoolImpact:
    """Judge a group at each of the hours, of which the first is now."""
    now, *earlier = hours
    outcome = _outcome(name, now)
    notes = over_the_week(
        [
            (now, [*group_notes.notes_of(outcome), *_pod_notes(outcome, now)]),
            *((hour, _pod_notes(_outcome(name, hour), hour)) for hour in earlier),
        ]
    )
    nodes = system.shown.after.nodes[name] if system.shown else ()
    target = Target(NODE_GROUP, name)
    return PoolImpact(
        pool=target,
        cause=target,
        node_count=outcome.count,
        notes=(*notes, *group_notes.steps(outcome), NO_POD_WAITS),
        nodes_replaced=outcome.count if outcome.loses_nodes else 0,
        nodes_drained=_drained(outcome, system, now),
        pods_evicted=len(outcome.today.pods) if outcome.loses_nodes else 0,
        forecast=outcome.today.counted(nodes),
        arrives=group_notes.arrival(outcome),
        effect=group_notes.effect(outcome, len(nodes)),
        way_back=group_notes.way_back(outcome),
    )


def _outcome(name: str, hour: Hour) -> GroupOutcome:
    return GroupOutcome(hour.scenario, name, {pod.key for pod in hour.placement.homeless(name)})


def _pod_notes(outcome: GroupOutcome, hour: Hour) -> Iterator[Note]:
    """Yield what depends on the pods of the hour."""
    change, placement = outcome.change, hour.placement
    pods, moved = hour.pods_to_judge(change.name), placement.moved[change.name]
    if hour.is_now or may_lose_room(change):
        yield from group_notes.room(outcome)
    yield from placement.notes(change.name)
    yield from move_notes(moved)
    yield from route_notes(routes_of(moved, hour.scenario))
    yield from lost_data(outcome, pods)
    yield from unmet_need_notes(pods if outcome.loses_nodes else (), placement)
    if change.after:
        yield from launch_notes(outcome.today, outcome.after, pods)
    if change.before and change.after:
        yield from route_notes([Route(outcome.today, outcome.after, pods)])
        for guard in GROUP_GUARDS:
            yield from guard(outcome)


def _drained(outcome: GroupOutcome, system: SystemCost, now: Hour) -> int:
    """Count the nodes that lower sizes take away, at the apply or through the autoscaler."""
    outlook = system.known_outlook(now.scenario.moment)
    if outcome.loses_nodes or outlook is None:
        return outcome.removed
    return max(len(outlook.without.offerings) - len(outlook.after.offerings), outcome.removed)

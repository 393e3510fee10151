"""The nodes that a managed node group settles on, without a change and with it."""

from weakref import WeakKeyDictionary

from bot.impact.node_groups.outcome import GroupOutcome
from bot.impact.outlook import CostUnknown, Outlook, PoolsAndNodes
from bot.impact.scenario import Scenario, may_lose_room
from bot.model.difference import GroupChange
from bot.model.patches import NODE_GROUP
from bot.model.text import count, names
from bot.scheduling.launcher import Offering
from bot.simulation.group_sizing import left_alone, left_together
from bot.simulation.week import Moment

_SETTLED: WeakKeyDictionary[Moment, dict[tuple[str, ...], dict[str, PoolsAndNodes]]] = (
    WeakKeyDictionary()
)


def may_change_size(change: GroupChange) -> bool:
    before, after = change.before, change.after
    if before is None or after is None or may_lose_room(change):
        return True
    return before.min_size != after.min_size or not after.ignores_desired_size


def group_outlook(scenario: Scenario, name: str) -> Outlook:
    if all(group.name != name for group in scenario.groups):
        return _reached_outlook(scenario, name)
    outcome = GroupOutcome(scenario, name)
    group, size = scenario.unaided.group(name, outcome.change.before), outcome.settled
    if size is None or not group.sized or (size and not outcome.offerings):
        raise CostUnknown("the number or the type of its nodes is not known")
    old = left_alone(group) if group.hosts else []
    new = _launched(outcome, old, size)
    if new != old:
        _check_known(outcome, {*old, *new}, size)
    return Outlook(
        PoolsAndNodes({name: group}, {name: old}), PoolsAndNodes({name: outcome.after}, {name: new})
    )


def _reached_outlook(scenario: Scenario, name: str) -> Outlook:
    """Return the outlook of a group whose pods or autoscaler change, and not its definition."""
    edited = {group.name for group in scenario.groups}
    groups = (pool.name for pool in scenario.reached if pool.kind == NODE_GROUP)
    together = tuple(other for other in groups if other not in edited)
    before, after = (_settled(side, together).get(name) for side in (scenario.unaided, scenario))
    if not (before and after):
        raise CostUnknown("some of its nodes have no price")
    return Outlook(before, after)


def _settled(scenario: Scenario, names: tuple[str, ...]) -> dict[str, PoolsAndNodes]:
    """Return where each group ends. Their pods move among them, so they are worked out at once."""
    known = _SETTLED.setdefault(scenario.moment, {})
    if names not in known:
        every = (scenario.group(name, scenario.definitions.get(name)) for name in names)
        groups = [group for group in every if group.sized and group.priced]
        left = left_together(groups) if groups else {}
        known[names] = {
            one.name: PoolsAndNodes({one.name: one}, {one.name: left[one.name]}) for one in groups
        }
    return known[names]


def _check_known(outcome: GroupOutcome, offerings: set[Offering], size: int) -> None:
    if not outcome.cluster.has_prices:
        raise CostUnknown("there is no bill")
    if unpriced := [offering for offering in offerings if not outcome.today.rate(offering)]:
        wanted = names(
            f"{offering.instance.name} {offering.capacity_type}" for offering in unpriced
        )
        raise CostUnknown(f"the bill gives no rate for {wanted}")
    if (outcome.leaving or size < (outcome.need or 0)) and (left := outcome.overflow(size)):
        raise CostUnknown(f"{count(len(left), 'pod')} would need a place in another pool")


def _launched(outcome: GroupOutcome, old: list[Offering], size: int) -> list[Offering]:
    """Return the new nodes: of the first listed type, or the dearest where EC2 picks Spot."""
    before, after = outcome.change.before, outcome.written
    bought = (after.instance_types, after.capacity_type)
    if old and before and bought == (before.instance_types, before.capacity_type):
        return [old[index % len(old)] for index in range(size)]
    order, rate = after.instance_types or (), outcome.today.rate
    listed = sorted(
        outcome.offerings, key=lambda o: (*order, o.instance.name).index(o.instance.name)
    )
    if after.capacity_type == "SPOT":
        listed.sort(key=lambda offering: -(known.hourly if (known := rate(offering)) else 0))
    return listed[:1] * size

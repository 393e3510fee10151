"""The nodes that a managed node group settles on, without a change and with it."""

from bot.impact.node_groups.outcome import GroupOutcome
from bot.impact.outlook import Outlook, Side, Unknown
from bot.impact.scenario import Scenario, may_lose_room
from bot.model.difference import GroupChange
from bot.model.text import count, names
from bot.scheduling.launcher import Offering
from bot.simulation.group_sizing import left_alone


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
        raise Unknown("the number or the type of its nodes is not known")
    old = left_alone(group) if group.hosts else []
    new = _launched(outcome, old, size)
    if new != old:
        _check_known(outcome, {*old, *new}, size)
    return Outlook(Side({name: group}, {name: old}), Side({name: outcome.after}, {name: new}))


def _reached_outlook(scenario: Scenario, name: str) -> Outlook:
    """Return the outlook of a group whose pods or autoscaler change, and not its definition."""
    definition = scenario.definitions.get(name)
    before, after = (side.group(name, definition) for side in (scenario.unaided, scenario))
    if not (before.sized and before.priced):
        raise Unknown("some of its nodes have no price")
    without, changed = (Side({name: x}, {name: left_alone(x)}) for x in (before, after))
    return Outlook(without, changed)


def _check_known(outcome: GroupOutcome, offerings: set[Offering], size: int) -> None:
    if not outcome.cluster.has_prices:
        raise Unknown("there is no bill")
    if unpriced := [offering for offering in offerings if not outcome.today.rate(offering)]:
        wanted = names(f"{x.instance.name} {x.capacity_type}" for x in unpriced)
        raise Unknown(f"the bill gives no rate for {wanted}")
    if (outcome.leaving or size < (outcome.need or 0)) and (left := outcome.overflow(size)):
        raise Unknown(f"{count(len(left), 'pod')} would need a place in another pool")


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

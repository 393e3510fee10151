"""`impact_of`: apply a change's patches to the week's reports, and say what comes of it."""

from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal

from msgspec.structs import replace

from bot.impact.blind_spots import blind_spots
from bot.impact.cost import Cost, SystemCost
from bot.impact.guards import OUTLOOK_GUARDS, expires_soon
from bot.impact.hours import Hour, Hours, over_the_week
from bot.impact.last_node import NO_NODE_LEFT, pools_that_empty_the_cluster
from bot.impact.node_group_impact import node_group_impact
from bot.impact.node_pool_impact import cannot_be_judged, node_pool_impact, with_forecast
from bot.impact.node_pools.validity import class_in_use
from bot.impact.outlook import Outlook
from bot.impact.pod_changes import pod_change_notes
from bot.impact.reached_pool_impact import reached_pool_impact
from bot.impact.risks import RISKS, Forecasts, changed_disks
from bot.impact.scenario import Scenario
from bot.impact.workload_guards import no_place_notes, workload_notes
from bot.model.impact import Impact, PoolImpact
from bot.model.notes import Note
from bot.model.patches import NODE_CLASS, NODE_GROUP, NODE_POOL, Patch, Target
from bot.model.plan import FOREIGN_BILL
from bot.model.text import code, count, money
from bot.simulation.week import Week

# Notes after which the pool does not reach the forecast, so that it has no cost.
_NO_PLACE = ("stranded", "stranded-at-times", "no-room")
_STANDSTILLS = ("drift-blocked", "budget-used-up", "limits-stall")


def impact_of(patches: Sequence[Patch], week: Week) -> Impact:
    """Return what a change costs and when, what it does to nodes and pods, and its notes."""
    cost = Cost(patches, week)
    hours, now = Hours(cost), cost.scenario
    pools = list(_of_classes_in_use(now))
    of_workloads = list(_of_workloads(cost, hours))
    stop = _why_it_stops(of_workloads)
    orphaning = {impact.cause for impact in pools}
    for system in cost.systems:
        for name in system.patched:
            delta = now.deltas.get(name) if system.kind == NODE_POOL else None
            if delta is None or delta.cause not in orphaning:
                pools.append(_of_pool(name, system, cost, hours.of(system), stop))
    emptying = pools_that_empty_the_cluster(now)
    pools = [_with(pool, [NO_NODE_LEFT]) if pool.pool.name in emptying else pool for pool in pools]
    doubts = over_the_week([(hours.now, blind_spots(now, hours.now.placement))])
    of_pods = (*pod_change_notes(patches, week.cluster), *of_workloads)
    charges = None if cost.charges.unknown else cost.charges.monthly_change
    return Impact(tuple(pools), tuple(doubts), cost.stranded, cost.freed, of_pods, charges)


def commitment_note(stranded: Decimal, currency: str | None) -> Note:
    if stranded:
        text = (
            f"It strands {money(stranded, currency)} a month of usage that Savings Plans or "
            "Reserved Instances already pay for. The figure is net of that."
        )
        return Note("cost", "notice", "stranded-commitments", text)
    text = (
        "The saving counts on the bill's uncovered usage to take up the commitments that this "
        "frees. It shrinks if that usage does."
    )
    return Note("cost", "notice", "freed-commitments", text)


def _of_workloads(cost: Cost, hours: Hours) -> Iterator[Note]:
    if cost.of_pods:
        judged = dict.fromkeys(
            [hours.now, *(hour for own in cost.systems for hour in hours.of(own))]
        )
        yield from over_the_week((hour, no_place_notes(hour)) for hour in judged)
        yield from workload_notes(cost, hours.now)


def _of_classes_in_use(now: Scenario) -> Iterator[PoolImpact]:
    """Yield a failure for each deleted class that a pool still names."""
    for name in now.classes:
        if note := class_in_use(name, now):
            target = Target(NODE_CLASS, name)
            nodes = sum(len(now.nodes_of(pool)) for pool in note.subjects)
            yield PoolImpact(target, target, nodes, (note,))


def _of_pool(
    name: str, system: SystemCost, cost: Cost, hours: Sequence[Hour], stop: str | None
) -> PoolImpact:
    """Return the impact on one pool. `stop` says why the change's pods prevent any forecast."""
    if name in system.reached and stop:
        nodes = len(cost.scenario.unaided.moment.nodes.get(name, ()))
        impact = PoolImpact(Target(system.kind, name), cost.of_pods[0].target, nodes, (), 0)
    elif name in system.reached:
        impact = reached_pool_impact(name, system, hours[0], cost.of_pods[0].target)
    elif system.kind == NODE_GROUP:
        impact = node_group_impact(name, system, hours)
    elif dead_end := cannot_be_judged(name, cost.scenario):
        return dead_end
    else:
        impact = node_pool_impact(name, system, hours)
    if why := stop or _why_it_stops(impact.notes):
        return _with(impact, _unknown_cost(name, why, cost))
    if system.shown and name == system.speaker:
        added = len(system.shown.after.offerings) - len(system.shown.without.offerings)
        impact = replace(impact, node_change=added)
    if name == system.speaker:
        impact = _with(impact, over_the_week((hour, _guarded(system, hour)) for hour in hours))
    if system.kind == NODE_POOL and name in system.edited:
        impact = with_forecast(impact, system, cost.scenario)
    if system.unknown:
        return _with(impact, _unknown_cost(name, system.unknown, cost))
    change = cost.monthly_changes()[impact.pool]
    return _with(replace(impact, monthly_change=change), _cost_notes(name, change, system, cost))


def _with(impact: PoolImpact, notes: Iterable[Note]) -> PoolImpact:
    return replace(impact, notes=(*impact.notes, *notes))


def _why_it_stops(notes: Sequence[Note]) -> str | None:
    if any(note.code in _NO_PLACE and note.level == "failure" for note in notes):
        return "there is no saving while pods have no place"
    if any(note.level == "failure" and note.topic != "disruption" for note in notes):
        return "the pool would not work"
    if any(note.code in _STANDSTILLS for note in notes):
        return "its budgets or `limits` hold back the replacement"
    return None


def _guarded(system: SystemCost, hour: Hour) -> Iterator[Note]:
    if outlook := system.known_outlook(hour.scenario.moment):
        for guard in OUTLOOK_GUARDS:
            yield from guard(outlook)


def _unknown_cost(pool: str, why: str, cost: Cost) -> Iterator[Note]:
    if warning := cost.week.cluster.bill_warning:
        yield Note("cost", "warning", FOREIGN_BILL, warning)
    text = f"The cost of the change to {code(pool)} is unknown: {why}."
    yield Note("cost", "unknown", "cost-unknown", text)


def _cost_notes(name: str, change: Decimal, system: SystemCost, cost: Cost) -> Iterator[Note]:
    cluster, now, shown = cost.week.cluster, cost.scenario, system.shown
    if change and cluster.bill_warning:
        yield Note("cost", "warning", FOREIGN_BILL, cluster.bill_warning)
    yield Note("cost", "notice", "cost", _cost_in_words(change, shown, cluster.currency))
    pool = now.pool_after(name) if system.kind == NODE_POOL else None
    if pool and change < 0 and not (name in now.deltas and now.deltas[name].at_stake):
        yield from expires_soon(pool)
    if shown and name == system.speaker:
        yield from changed_disks(shown)
    if shown and change and name == system.speaker:
        forecasts = Forecasts(cluster, system, shown)
        for risk in RISKS:
            yield from risk(forecasts)
    if cluster.commitments and (change < 0 or cost.stranded):
        yield commitment_note(cost.stranded, cluster.currency)


def _cost_in_words(change: Decimal, shown: Outlook | None, currency: str | None) -> str:
    if shown is None:
        return "Nothing changes that decides its cost."
    if shown.is_as_launched:
        added = len(shown.after.offerings) - len(shown.without.offerings)
        if not change:
            return "The pods fit on the nodes that run."
        return (
            f"Karpenter launches {count(added, 'more node')} for the pods, at "
            f"{money(change, currency)} a month. It may consolidate some of that later."
        )
    if not change:
        return "The forecast is the same with the change."
    return (
        f"The forecast is {money(abs(change), currency)} a month "
        f"{'more' if change > 0 else 'less'}: {count(len(shown.after.offerings), 'node')}, "
        f"against {len(shown.without.offerings):,} without the change."
    )

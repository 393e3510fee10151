"""`impact_of`: apply a change's patches to the week's reports, and say what comes of it."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from decimal import Decimal

from msgspec.structs import replace

from bot.impact import guards
from bot.impact.blind_spots import blind_spots
from bot.impact.cost import Cost, SystemCost
from bot.impact.evictions import data_notes, eviction_notes
from bot.impact.node_groups import notes as group_notes
from bot.impact.node_groups.guards import GROUP_GUARDS
from bot.impact.node_groups.outcome import GroupOutcome
from bot.impact.node_pools import rollout
from bot.impact.node_pools.disruption import (
    arrival_notes,
    disruption_of,
    exposed_pods,
    newly_exposed,
)
from bot.impact.node_pools.replacement import replacement_of
from bot.impact.node_pools.validity import class_in_use, unjudged, unseen_subnets, validity_of
from bot.impact.outlook import Outlook, Unknown
from bot.impact.placement.limits import limit_notes
from bot.impact.placement.preference import diverted_by, move_notes, preference_notes
from bot.impact.placement.week import WeekPlacement, at_that_time
from bot.impact.risks import RISKS, Forecasts
from bot.impact.scenario import PoolDelta, Scenario
from bot.model.impact import Impact, PoolImpact
from bot.model.notes import Level, Note
from bot.model.patches import NODE_CLASS, NODE_GROUP, NODE_POOL, Patch, Target
from bot.model.plan import FOREIGN_BILL
from bot.model.pods import Pod
from bot.model.text import code, count, money
from bot.simulation.week import Week

_STANDSTILLS = ("drift-blocked", "budget-used-up", "limits-stall")


def impact_of(patches: Sequence[Patch], week: Week) -> Impact:
    """Return what a change costs and when, what it does to nodes and pods, and its notes."""
    return _Evaluation(Cost(patches, week)).impact()


class _Evaluation:
    def __init__(self, cost: Cost) -> None:
        self._cost, self._now = cost, cost.scenario
        self._cluster = cost.week.cluster
        self._changes = cost.monthly_changes()
        self._earlier = [cost.at(moment) for moment in cost.week.earlier()]
        self._placement = WeekPlacement(self._now, self._earlier)

    def impact(self) -> Impact:
        now = self._now
        in_use = {name: note for name in now.classes if (note := class_in_use(name, now))}
        pools = [self._of_deleted_class(name, note) for name, note in in_use.items()]
        for system in self._cost.systems:
            for name in system.patched:
                if system.kind == NODE_GROUP:
                    pools.append(self._of_group(name, system))
                elif now.deltas[name].cause not in {pool.cause for pool in pools[: len(in_use)]}:
                    pools.append(self._of_node_pool(now.deltas[name], system))
        doubts = tuple(blind_spots(now, self._placement.now))
        return Impact(tuple(pools), doubts, self._cost.stranded, self._cost.freed)

    def _of_deleted_class(self, name: str, note: Note) -> PoolImpact:
        target = Target(NODE_CLASS, name)
        nodes = sum(len(self._now.nodes_of(pool)) for pool in note.subjects)
        return PoolImpact(target, target, nodes, (note,))

    def _of_node_pool(self, delta: PoolDelta, system: SystemCost) -> PoolImpact:
        now, name = self._now, delta.name
        impact = PoolImpact(Target(NODE_POOL, name), delta.cause, len(delta.nodes), ())
        if not {"Node", "NodePool"} <= set(now.report.kinds):
            return impact
        validity = tuple(validity_of(delta, now))
        # Karpenter disrupts no node of a pool whose types it cannot list.
        if any(note.code == "missing-class" for note in validity):
            return replace(impact, notes=validity)
        notes = [*validity, *replacement_of(delta, now), *self._placement_notes(delta, system)]
        why_unknown = _why_it_stops(notes) or system.unknown
        shown = None if _why_it_stops(notes) else self._shown(system)
        notes += disruption_of(delta, now)
        if any(note.code == "no-room-to-launch" for note in notes):
            notes = [note for note in notes if note.code != "limit-nearly-reached"]
        is_first = name == system.patched[0]  # it speaks for the system's other pools too
        drained = [
            host
            for host in (now.hosts(shown.drained) if shown and self._is_now(shown) else ())
            if host.node.pool == name or (is_first and host.node.pool not in system.patched)
        ]
        evicted = {pod.key: pod for host in drained for pod in host.movable()}
        notes += self._eviction_notes(delta, evicted.values())
        notes += self._guard_notes(name, system)
        after = now.pool_after(name)
        if after and shown and shown.drained and is_first:
            notes.append(
                Note("replacement", "notice", "consolidation", rollout.drains(after, shown))
            )
        if after and self._changes.get(impact.pool, 0) < 0 and not delta.at_stake:
            notes += guards.expires_soon(after)
        notes += self._cost_notes(impact.pool, system, shown, why_unknown)
        impact = replace(
            impact,
            notes=_once_each([*notes, *rollout.steps(name)]),
            nodes_replaced=None if delta.drift.maybe else len(delta.drift.nodes),
            nodes_drained=len(drained),
            pods_evicted=len(evicted) + sum(len(h.movable()) for h in now.hosts(delta.drift.nodes)),
            monthly_change=None if why_unknown else self._changes[impact.pool],
            way_back=rollout.way_back(delta),
        )
        if not (after and shown):
            return impact
        pool = shown.after.pools[name]
        assert isinstance(pool, type(after))
        return replace(
            impact,
            forecast=pool.counted(shown.after.nodes[name]),
            arrives=rollout.arrival(pool, system.on_expiry),
            effect=rollout.effect(delta, pool, shown),
        )

    def _placement_notes(self, delta: PoolDelta, system: SystemCost) -> Iterator[Note]:
        now, placement = self._now, self._placement.now
        moved = placement.moved[delta.name]
        diverted = diverted_by(delta, system.names, placement, now)
        yield from self._placement.notes(delta.name)
        yield from limit_notes(delta, now)
        yield from move_notes(moved)
        yield from preference_notes(diverted)
        yield from arrival_notes(moved, placement)
        yield from arrival_notes(diverted, placement)
        launches = delta.live is None or delta.drift.nodes or "requirements" in delta.fields
        level: Level = "unjudged" if delta.at_stake else "unknown"
        for name in [*([delta.name] if launches else ()), *moved]:
            yield from unjudged(name, now, level)
        yield from unseen_subnets(delta, now)

    def _eviction_notes(self, delta: PoolDelta, evicted: Iterable[Pod]) -> Iterator[Note]:
        now, cluster = self._now, self._cluster
        pods = list({pod.key: pod for pod in [*exposed_pods(delta, now), *evicted]}.values())
        yield from data_notes(pods, cluster, "unsafe" if delta.drift.maybe else "failure")
        yield from eviction_notes(pods, cluster)
        for scenario in (now, *self._earlier):
            yield from newly_exposed(scenario.deltas[delta.name], scenario)

    def _of_group(self, name: str, system: SystemCost) -> PoolImpact:
        target, placement = Target(NODE_GROUP, name), self._placement.now
        outcome = GroupOutcome(self._now, name, {pod.key for pod in placement.homeless(name)})
        moved = placement.moved[name]
        notes = [
            *group_notes.notes_of(outcome),
            *self._placement.notes(name),
            *self._no_room_earlier(name),
            *move_notes(moved),
            *arrival_notes(moved, placement),
            *self._guard_notes(name, system),
        ]
        why_unknown = system.unknown
        if placement.homeless(name):
            why_unknown = "there is no saving while pods have no place"
        shown = self._shown(system)
        notes += self._cost_notes(target, system, shown, why_unknown)
        nodes = shown.after.nodes[name] if shown else ()
        lost = outcome.count if outcome.loses_nodes else 0
        return PoolImpact(
            pool=target,
            cause=target,
            node_count=outcome.count,
            notes=_once_each([*notes, *group_notes.steps(outcome), rollout.NO_POD_WAITS]),
            nodes_replaced=lost,
            pods_evicted=len(outcome.today.pods) if lost else 0,
            monthly_change=None if why_unknown else self._changes[target],
            forecast=outcome.today.counted(nodes),
            arrives=group_notes.ARRIVAL,
            effect=group_notes.effect(outcome, len(nodes)),
            way_back=group_notes.WAY_BACK,
        )

    def _no_room_earlier(self, name: str) -> Iterator[Note]:
        for scenario in self._earlier:
            for note in group_notes.room(GroupOutcome(scenario, name)):
                yield at_that_time(note, scenario, note.code)

    def _guard_notes(self, name: str, system: SystemCost) -> Iterator[Note]:
        """Each guard is asked at the newest moment, and at those that the cost is weighed over."""
        moments = dict.fromkeys([self._cost.week.newest, *(x.moment for x in system.moments)])
        for scenario in map(self._cost.at, moments):
            yield from _pool_guard_notes(scenario, system.kind, name)
        if name == system.patched[0]:
            for outlook in filter(None, [self._shown(system), *system.outlooks]):
                yield from (note for guard in guards.OUTLOOK_GUARDS for note in guard(outlook))

    def _shown(self, system: SystemCost) -> Outlook | None:
        """Return the outlook to describe: today's, or the busiest if the pools are empty now."""
        newest = self._cost.week.newest
        if system.outlooks and any(newest.nodes.get(name) for name in system.names):
            with suppress(Unknown):
                return system.outlook_at(newest)
        return system.outlooks[-1] if system.outlooks else None

    def _is_now(self, outlook: Outlook) -> bool:
        scheduler = self._cluster.scheduler
        return all(pool.cluster.scheduler is scheduler for pool in outlook.after.pools.values())

    def _cost_notes(
        self, pool: Target, system: SystemCost, shown: Outlook | None, why_unknown: str | None
    ) -> Iterator[Note]:
        cluster = self._cluster
        change = None if why_unknown else self._changes[pool]
        if change != 0 and cluster.bill_warning:
            yield Note("cost", "warning", FOREIGN_BILL, cluster.bill_warning)
        if change is None:
            text = f"The cost of the change to {code(pool.name)} is unknown: {why_unknown}."
            yield Note("cost", "unknown", "cost-unknown", text)
            return
        yield Note("cost", "notice", "cost", _cost_in_words(change, shown, cluster.currency))
        if shown and change and pool.name == system.patched[0]:
            forecasts = Forecasts(cluster, system, shown)
            yield from (note for rule in RISKS for note in rule(forecasts))
        if cluster.commitments and (change < 0 or self._cost.stranded):
            yield commitment_note(self._cost.stranded, cluster.currency)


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


def _pool_guard_notes(scenario: Scenario, kind: str, name: str) -> Iterator[Note]:
    if kind == NODE_GROUP:
        outcome = GroupOutcome(scenario, name)
        if outcome.change.before and outcome.change.after:
            yield from (note for guard in GROUP_GUARDS for note in guard(outcome))
            for guard in guards.POOL_GUARDS:
                yield from guard(outcome.today, outcome.after)
    elif (before := scenario.pool_before(name)) and (after := scenario.pool_after(name)):
        yield from (note for guard in guards.POOL_GUARDS for note in guard(before, after))


def _why_it_stops(notes: Sequence[Note]) -> str | None:
    if any(note.level == "failure" for note in notes):
        return "the pool would not work"
    if any(note.code in _STANDSTILLS for note in notes):
        return "its budgets or `limits` hold back the replacement"
    return None


def _cost_in_words(change: Decimal, shown: Outlook | None, currency: str | None) -> str:
    if shown is None:
        return "Nothing changes that decides its cost."
    if not change:
        return "The forecast is the same with the change."
    return (
        f"The forecast is {money(abs(change), currency)} a month "
        f"{'more' if change > 0 else 'less'}: {count(len(shown.after.offerings), 'node')}, "
        f"against {len(shown.without.offerings):,} without the change."
    )


def _once_each(notes: Iterable[Note]) -> tuple[Note, ...]:
    """Drop a note whose code and subjects an earlier one has, as another moment may repeat it."""
    said: dict[str, set[str]] = {}
    kept = []
    for note in notes:
        is_repeat = note.code in said and said[note.code].issuperset(note.subjects)
        if not is_repeat or (note.topic == "validity" and note not in kept):
            kept.append(note)
        said.setdefault(note.code, set()).update(note.subjects)
    return tuple(kept)

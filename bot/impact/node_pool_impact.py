"""What a change does to one NodePool, apart from its cost."""

from collections.abc import Iterable, Iterator, Sequence

from msgspec.structs import replace

from bot.impact.cost import SystemCost
from bot.impact.evictions import data_notes, eviction_notes
from bot.impact.hours import Hour, over_the_week
from bot.impact.launches import launch_notes, unmet_need_notes
from bot.impact.new_nodes import (
    Route,
    new_architecture_notes,
    route_notes,
    routes_of,
    unfit_for_spot_notes,
)
from bot.impact.node_pools import rollout
from bot.impact.node_pools.disruption import disruption_of
from bot.impact.node_pools.exposure import ANNOTATE, Exposure
from bot.impact.node_pools.losses import loss_notes
from bot.impact.node_pools.replacement import replacement_of
from bot.impact.node_pools.validity import stoppages_after, unjudged, unseen_subnets, validity_of
from bot.impact.placement.limits import limit_notes
from bot.impact.placement.preference import diverted_by, move_notes, preference_notes
from bot.impact.scenario import Scenario
from bot.model.impact import PoolImpact
from bot.model.notes import Level, Note
from bot.model.patches import NODE_POOL, Target
from bot.scheduling.scheduler import Host
from bot.simulation.pool import KarpenterPool

# A note says all that the finding with this code would.
_SUPERSEDES = {"no-room-to-launch": "limit-nearly-reached"}


def cannot_be_judged(name: str, now: Scenario) -> PoolImpact | None:
    """Return the little that is known of a pool that the report lacks, or that is stopped."""
    delta = now.deltas[name]
    impact = PoolImpact(Target(NODE_POOL, name), delta.cause, len(delta.nodes), ())
    if not {"Node", "NodePool"} <= set(now.report.kinds):
        return impact
    stopped = tuple(stoppages_after(delta, now))
    return replace(impact, notes=stopped) if stopped else None


def node_pool_impact(name: str, system: SystemCost, hours: Sequence[Hour]) -> PoolImpact:
    """Judge a pool at each of the hours, of which the first is now."""
    now = hours[0].scenario
    delta = now.deltas[name]
    today, *earlier = (_PoolAtHour(name, system, hour) for hour in hours)
    notes = over_the_week(
        [
            (today.hour, [*today.setting_notes(), *today.pod_notes()]),
            *((then.hour, then.pod_notes()) for then in earlier),
        ]
    )
    drained = today.drained()
    return PoolImpact(
        pool=Target(NODE_POOL, name),
        cause=delta.cause,
        node_count=len(delta.nodes),
        notes=(*_not_superseded(notes), *rollout.steps(name)),
        nodes_replaced=None if delta.drift.maybe else len(delta.drift.nodes),
        nodes_drained=len(drained),
        pods_evicted=sum(len(host.movable()) for host in [*drained, *now.hosts(delta.drift.nodes)]),
        way_back=rollout.way_back(delta),
    )


def with_forecast(impact: PoolImpact, system: SystemCost, now: Scenario) -> PoolImpact:
    """Add the nodes that the pool should reach, and how it gets there."""
    name, shown = impact.pool.name, system.shown
    if shown is None or now.deltas[name].after is None:
        return impact
    pool = shown.after.pools[name]
    assert isinstance(pool, KarpenterPool)
    notes = impact.notes
    if shown.drained and name == system.speaker:
        notes += (Note("replacement", "notice", "consolidation", rollout.drains(pool, shown)),)
    return replace(
        impact,
        notes=notes,
        forecast=pool.counted(shown.after.nodes[name]),
        arrives=rollout.arrival(pool, system.on_expiry),
        effect=rollout.effect(now.deltas[name], pool, shown),
    )


class _PoolAtHour:
    def __init__(self, name: str, system: SystemCost, hour: Hour) -> None:
        self.hour, self._name, self._system = hour, name, system
        self._scenario = scenario = hour.scenario
        self._delta = scenario.deltas[name]
        self._before, self._after = scenario.pool_before(name), scenario.pool_after(name)
        self._exposure = Exposure(self._delta, scenario, self._before) if self._before else None

    def drained(self) -> list[Host]:
        """Return the nodes that go to save money, or for want of `replicas`."""
        surplus = self._exposure.surplus if self._exposure else set()
        nodes = {*self._consolidated(), *surplus}.difference(self._delta.drift.nodes)
        return self._scenario.hosts(sorted(nodes))

    def setting_notes(self) -> Iterator[Note]:
        """Yield what today's report is enough to say."""
        delta, scenario, exposure = self._delta, self._scenario, self._exposure
        yield from validity_of(delta, scenario)
        yield from replacement_of(delta, scenario)
        yield from limit_notes(delta, scenario)
        yield from disruption_of(delta, scenario, exposure)
        going = {*self._consolidated(), *(exposure.going if exposure else ())}
        evicted = [pod for host in scenario.hosts(sorted(going)) for pod in host.movable()]
        yield from eviction_notes(evicted, scenario.today)
        if exposure:
            yield from exposure.sheltered_jobs()
            yield from exposure.node_data_notes(self._consolidated())

    def pod_notes(self) -> Iterator[Note]:
        """Yield what depends on the pods of the hour."""
        delta, scenario, placement = self._delta, self._scenario, self.hour.placement
        moved = placement.moved[self._name]
        diverted = diverted_by(delta, self._system.names, placement, scenario)
        yield from placement.notes(self._name)
        yield from move_notes(moved)
        yield from loss_notes(delta, scenario, moved)
        yield from preference_notes(diverted)
        yield from self._doubts(moved)
        yield from self._data_notes()
        yield from route_notes(routes_of(moved, scenario))
        yield from route_notes(routes_of(diverted, scenario))
        judged, drifted = self.hour.pods_to_judge(self._name), set(delta.drift.nodes)
        yield from unmet_need_notes((pod for pod in judged if pod.node in drifted), placement)
        if self._after:
            yield from launch_notes(self._before, self._after, judged)
        if self._before and self._after:
            own = Route(self._before, self._after, judged, self._system.names)
            yield from route_notes([own])
            for route in self._routes_from_neighbours(self._after) if own.adds_spot else ():
                yield from unfit_for_spot_notes(route)
            if own.added_architectures and not self.hour.is_now:  # today's route has them all
                for route in self._routes_from_neighbours(self._after):
                    yield from new_architecture_notes(route)

    def _routes_from_neighbours(self, after: KarpenterPool) -> Iterator[Route]:
        """Other pools' pods can land on this pool's nodes too, whichever pool is tried first."""
        supply = self.hour.placement.after
        for name in self._system.names:
            if name != self._name and (neighbour := self._scenario.pool_before(name)):
                one_each = {pod.workload_key: pod for pod in self.hour.pods_to_judge(name)}
                pods = [pod for pod in one_each.values() if supply.serves(self._name, pod)]
                if pods:
                    yield Route(neighbour, after, pods, self._system.names)

    def _doubts(self, receiving_pools: Iterable[str]) -> Iterator[Note]:
        delta = self._delta
        level: Level = "unjudged" if delta.at_stake else "unknown"
        if delta.live is None or delta.drift.nodes or "requirements" in delta.fields:
            yield from unjudged(self._name, self._scenario, level)
        for receiving_pool in receiving_pools:
            yield from unjudged(receiving_pool, self._scenario, level)
        yield from unseen_subnets(delta, self._scenario)

    def _data_notes(self) -> Iterator[Note]:
        scenario, consolidated = self._scenario, self._consolidated()
        if self._exposure:
            yield from self._exposure.data_notes(self.hour.pods_to_judge(self._name), consolidated)
        neighbours = {host.node.pool or "" for host in scenario.hosts(consolidated)} - {self._name}
        pods = (pod for pool in sorted(neighbours) for pod in self.hour.pods_to_judge(pool))
        lost = [pod for pod in pods if pod.node in consolidated]
        yield from data_notes(lost, scenario.today, "failure", ANNOTATE)

    def _consolidated(self) -> set[str]:
        """Return the nodes that the forecast drains. The system's speaker has unpatched pools'."""
        system = self._system
        outlook = system.known_outlook(self._scenario.moment)
        pools = {self._name}
        if self._name == system.speaker:
            pools |= set(system.names) - set(system.patched)
        hosts = self._scenario.hosts(outlook.drained if outlook else ())
        return {host.node.name for host in hosts if host.node.pool in pools}


def _not_superseded(notes: Sequence[Note]) -> list[Note]:
    """Leave out a finding that a note of the change says better."""
    superseded = {_SUPERSEDES[note.code] for note in notes if note.code in _SUPERSEDES}
    objections = {note.code for note in notes if note.level == "unsafe"}
    return [
        note
        for note in notes
        if note.code not in superseded and not (note.level == "warning" and note.code in objections)
    ]

"""What Karpenter makes of some NodePools that share pods, without a change and with it."""

from collections.abc import Sequence
from decimal import Decimal

from msgspec.structs import replace

from bot.impact.outlook import CostUnknown, Outlook, PoolsAndNodes
from bot.impact.rescheduling import RolledOut
from bot.impact.scenario import PoolDelta, Scenario
from bot.model.patches import NODE_POOL
from bot.model.samples import size_of
from bot.model.text import code, names
from bot.scheduling.launcher import Offering
from bot.simulation.forecast import Forecast
from bot.simulation.forecast.expiry import expiring
from bot.simulation.forecast.sample import is_sampled
from bot.simulation.pool import KarpenterPool


def may_change_cost(scenario: Scenario, system: Sequence[str]) -> bool:
    deltas = _deltas(scenario, system)
    if any(delta.after and delta.after.spec.replicas and not delta.nodes for delta in deltas):
        return True
    idle = {"weight"} if len(system) == 1 else set()
    has_nodes = any(map(scenario.nodes_of, system))
    return has_nodes and any(
        delta.drift.nodes or set(delta.fields) - idle or not delta.live for delta in deltas
    )


def system_outlook(scenario: Scenario, system: Sequence[str], on_expiry: bool) -> Outlook:
    """Forecast both sides: once consolidation has settled, or once today's nodes have expired."""
    grows = _only_grows(scenario, system)
    if grows and is_sampled(_standing(scenario, system)):  # a sample's error would hide it
        return _as_launched(scenario, system)
    before, after = _before(scenario.unaided, system), _after(scenario, system)
    _check_known(scenario, system, before, after)
    focus = _focus(scenario, system)
    drifted = _drifted(scenario, system)
    changed = scenario.moment.forecast(after, drifted, focus, expires=on_expiry)
    if changed.stuck:
        raise CostUnknown("no type with a rate on the bill could replace some of its nodes")
    unaided = scenario.unaided.moment.forecast(before, (), focus, expires=on_expiry)
    gone_anyway = set(unaided.removed)
    if on_expiry:
        changed, unaided = changed.on_expiry or changed, unaided.on_expiry or unaided
    is_cheaper = changed.monthly < unaided.monthly
    if is_cheaper and grows:  # by the luck of the replay
        return _as_launched(scenario, system)
    if is_cheaper:
        # What would come about by itself makes a saving smaller, and never makes it a cost.
        anyway = min(unaided, *_anyway(scenario.unaided, before, drifted, focus), key=_monthly)
        unaided = max(changed, anyway, key=_monthly)
    nodes = {
        name: _resized(some, scenario.deltas.get(name)) for name, some in changed.nodes.items()
    }
    patched = {node for name in focus for node in scenario.nodes_of(name)}
    not_ours = drifted | (gone_anyway - patched) | scenario.moment.launched
    drained = [node for node in changed.removed if node not in not_ours]
    if on_expiry or not is_cheaper:
        drained = []
    going = set(drained)
    return Outlook(
        PoolsAndNodes({pool.name: pool for pool in before}, _of_pools(unaided, before)),
        PoolsAndNodes({pool.name: pool for pool in after}, nodes),
        drained,
        [pod for pod in changed.evicted if pod.node in going],
    )


def _only_grows(scenario: Scenario, system: Sequence[str]) -> bool:
    """Tell whether the change adds to what the pools' pods request, and does nothing else."""
    moment = scenario.moment
    if not isinstance(moment, RolledOut) or _deltas(scenario, system) or not moment.only_adds:
        return False
    before, after = (
        sum(size_of(host.requested) for name in system for host in side.hosts(side.nodes_of(name)))
        for side in (scenario.unaided, scenario)
    )
    return after > before > 0


def _standing(scenario: Scenario, system: Sequence[str]) -> list[KarpenterPool]:
    """Return the pools without their blockers, which only a replay needs."""
    cluster = scenario.before
    return [
        KarpenterPool(pool, cluster, scenario.hosts(scenario.nodes_of(pool.name)), ())
        for pool in cluster.report.node_pools
        if pool.name in system
    ]


def _as_launched(scenario: Scenario, system: Sequence[str]) -> Outlook:
    """Return the nodes that stand, without and with those that the change's pods bring."""
    before, after = _standing(scenario.unaided, system), _standing(scenario, system)
    _check_known(scenario, system, before, after)
    without, changed = (
        PoolsAndNodes(
            {pool.name: pool for pool in pools},
            {pool.name: [*map(pool.offering_of, pool.hosts)] for pool in pools},
        )
        for pools in (before, after)
    )
    return Outlook(without, changed, is_as_launched=True)


def sampling_error(scenario: Scenario, system: Sequence[str]) -> Decimal:
    """Return the larger side's, since a change can bring a pool's neighbours into play."""
    focus = _focus(scenario, system)
    unaided = scenario.unaided.moment.forecast(_before(scenario.unaided, system), (), focus)
    changed = scenario.moment.forecast(_after(scenario, system), _drifted(scenario, system), focus)
    return max(unaided.sampling_error, changed.sampling_error)


def _anyway(
    scenario: Scenario, before: Sequence[KarpenterPool], drifted: set[str], focus: Sequence[str]
) -> list[Forecast]:
    """Forecast what needs no change: pods that move to node groups, and nodes that expire."""
    has_others = sum(len(pool.hosts) for pool in before) < len(scenario.today.hosts)
    forecasts = [scenario.moment.forecast(before, (), focus, borrows=has_others)]
    mortal = {
        host.node.name
        for pool in before
        for host in expiring(pool, pool.spec, (h for h in pool.hosts if h.node.name in drifted))
    }
    if mortal:
        forecasts.append(scenario.moment.forecast(before, mortal, focus))
    return forecasts


def _monthly(forecast: Forecast) -> Decimal:
    return forecast.monthly


def _of_pools(forecast: Forecast, pools: Sequence[KarpenterPool]) -> dict[str, Sequence[Offering]]:
    """Return a forecast's nodes by pool. Those of a pool that this side lacks go to the first."""
    nodes: dict[str, Sequence[Offering]] = {
        pool.name: forecast.nodes.get(pool.name, ()) for pool in pools
    }
    for name in forecast.nodes.keys() - nodes.keys():
        nodes[pools[0].name] = (*nodes[pools[0].name], *forecast.nodes[name])
    return nodes


def _deltas(scenario: Scenario, system: Sequence[str]) -> list[PoolDelta]:
    return [scenario.deltas[name] for name in system if name in scenario.deltas]


def _drifted(scenario: Scenario, system: Sequence[str]) -> set[str]:
    return {node for delta in _deltas(scenario, system) for node in delta.drift.nodes}


def _focus(scenario: Scenario, system: Sequence[str]) -> list[str]:
    return [
        name for name in system if name in scenario.deltas or scenario.is_reached(NODE_POOL, name)
    ]


def _before(scenario: Scenario, system: Sequence[str]) -> list[KarpenterPool]:
    return list(filter(None, map(scenario.pool_before, system)))


def _after(scenario: Scenario, system: Sequence[str]) -> list[KarpenterPool]:
    """Return the patched pools. A deleted one is among them, with a limit of no nodes."""
    pools = []
    for name in system:
        if after := scenario.pool_after(name):
            pools.append(after)
        elif gone := scenario.pool_before(name):
            closed = replace(gone.node_pool, spec=replace(gone.spec, limits={"nodes": 0}))
            pools.append(KarpenterPool(closed, scenario.before, gone.hosts, ()))
    return pools


def _resized(nodes: Sequence[Offering], delta: PoolDelta | None) -> Sequence[Offering]:
    if delta is None or "replicas" not in delta.fields:
        return nodes
    replicas = (delta.after and delta.after.spec.replicas) or 0
    return [nodes[index % len(nodes)] for index in range(replicas if nodes else 0)]


def _check_known(
    scenario: Scenario,
    system: Sequence[str],
    before: Sequence[KarpenterPool],
    after: Sequence[KarpenterPool],
) -> None:
    for delta in _deltas(scenario, system):
        if delta.after and delta.after.spec.replicas and not delta.nodes:
            raise CostUnknown("it has no node yet to show which types it will launch")
    if not before and (not scenario.moment.launched or any(map(scenario.unaided.nodes_of, system))):
        raise CostUnknown("the report lacks the NodePool that its nodes have today")
    if "Pod" not in scenario.report.kinds:
        raise CostUnknown("the report lacks its pods")
    if unsized := [pool.name for pool in before if not pool.sized]:
        raise CostUnknown(f"the types of some nodes of {names(unsized)} are not known")
    if not scenario.today.has_prices:
        return
    if unpriced := [pool.name for pool in (*before, *after) if not pool.priced]:
        raise CostUnknown(f"the bill gives no rate for some nodes of {names(unpriced)}")
    for pool in after:
        if pool.name in scenario.deltas and (old := scenario.pool_before(pool.name)):
            _check_new_types(old, pool)
            _check_disks(old, pool)


def _check_disks(before: KarpenterPool, after: KarpenterPool) -> None:
    """Refuse to count disks on one side only, which would show their whole cost as a change."""
    unpriced = [pool for pool in (before, after) if pool.disks_monthly is None]
    if len(unpriced) == 1:
        types = names(disk.volume_type for disk in unpriced[0].disks)
        raise CostUnknown(f"the bill gives no rate for its disks ({types})")


def _check_new_types(before: KarpenterPool, after: KarpenterPool) -> None:
    allowed = after.launcher.offerings(after.spec.requirements)
    if not allowed:
        raise CostUnknown(f"nodeopt knows no type that {code(after.name)} could launch")
    added = set(allowed) - set(before.launcher.offerings())
    if added and not any(map(after.rate, added)):
        families = names((f"{new.capacity_type} {new.instance.family}" for new in added), 3)
        raise CostUnknown(f"the bill gives no rate for {families}")

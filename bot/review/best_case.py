"""The cheapest nodes that would hold a pool's pods, whether or not an autoscaler gets there."""

from collections.abc import Collection
from decimal import Decimal

from bot.levers.families import new_families
from bot.levers.group_types import listed_types, offerings_of
from bot.levers.instance_types import candidates
from bot.model import keys
from bot.pricing.prices import cents
from bot.scheduling.launcher import Offering
from bot.simulation.fit import Packing, Placement, best_fit, cost_of, placement_of
from bot.simulation.group_sizing import packed
from bot.simulation.pool import KarpenterPool, NodeGroup, Pool
from bot.simulation.spend import share_spent


def packing_for(pool: Pool, levers: Collection[str]) -> Packing:
    """Pack the pods afresh, bought as today's nodes are. New families count once proposed."""
    if isinstance(pool, KarpenterPool):
        families = new_families(pool) if "families" in levers else ()
        more_sizes, larger = pool.settings.allows("sizes"), pool.settings.allow_larger_nodes
        return best_fit(pool, candidates(pool, families, more_sizes, larger))
    assert isinstance(pool, NodeGroup)
    return _group_packing(pool)


def best_case(pool: Pool, packing: Packing, levers: Collection[str]) -> Decimal:
    """Return the projected spend, less that of the fitted set as the levers let it be bought."""
    nodes = [
        _on_spot(pool, placement) if "spot" in levers else placement.offering
        for placement in packing.placements
    ]
    return (pool.spend_today() - pool.spend_on(nodes)) * share_spent(pool)


def _group_packing(group: NodeGroup) -> Packing:
    listed = [*listed_types(group), *group.instances]
    families = {instance.family for instance in listed} | new_families(group)
    sizes, may_resize = {instance.size for instance in listed}, group.settings.allows("sizes")
    purchase, larger = group.hosts[0].node.capacity_type, group.settings.allow_larger_nodes
    offerings = [
        offering
        for offering in offerings_of(group, families, purchase, larger)
        if may_resize or offering.instance.size in sizes
    ]
    today = [placement_of(group, host) for host in group.hosts]
    sets = [today, *filter(None, (packed(group, offering) for offering in offerings))]
    best = min(
        sets, key=lambda nodes: (cents(cost_of(group, nodes)), nodes is not today, len(nodes))
    )
    return Packing(best, cost_of(group, best), None)


def _on_spot(pool: Pool, placement: Placement) -> Offering:
    """Return the node at its Spot rate, unless it must stay or a pod on it refuses Spot."""
    spot = Offering(placement.offering.instance, "spot")
    asked = (entry for pod in placement.pods for entry in pod.rules.node_requirements())
    refused = any(entry.key == keys.CAPACITY_TYPE and not entry.allows("spot") for entry in asked)
    stays = refused or placement.node in pool.staying or not pool.rate(spot)
    return placement.offering if stays else spot

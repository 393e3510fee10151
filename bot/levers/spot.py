"""Spot, with enough types that one shortage cannot take the pool."""

from bot.levers import sizes
from bot.levers.group_types import listed_types, listing, shapes_of
from bot.levers.lever import Alternatives, Lever, patches_for
from bot.model import keys
from bot.model.changes import change_to
from bot.pricing.prices import extras_of
from bot.scheduling.launcher import Offering
from bot.simulation.pool import KarpenterPool, NodeGroup

_GROUP_TYPES = 4


def for_node_pool(pool: KarpenterPool) -> Alternatives:
    """On-Demand stays, as the fallback. More sizes come too where the types would be too few."""
    entries = {entry for entry in pool.spec.requirements if entry.key == keys.CAPACITY_TYPE}
    is_billed = all(pool.has_billed_family(Offering(x, "spot")) for x in pool.instances)
    if len(entries) != 1 or not is_billed:
        return
    [entry] = entries
    if entry.operator != "In" or "spot" in entry.values:
        return
    spot = patches_for(pool, [change_to(pool.spec, keys.CAPACITY_TYPE, (*entry.values, "spot"))])
    yield spot
    if pool.settings.allows("sizes"):
        for wider in sizes.LEVER.propose(pool)[:1]:
            yield [*wider, *spot]


def for_node_group(group: NodeGroup) -> Alternatives:
    """Today's types, and the cheapest others of the same shape and make-up that are no older."""
    listed = listed_types(group)
    if group.definition.capacity_type == "SPOT" or group.hosts[0].node.capacity_type != "on-demand":
        return
    own, first = {instance.family for instance in listed}, listed[0]
    siblings = {
        instance.family
        for instance in group.cluster.catalogue.values()
        if instance.category == first.category
        and extras_of(instance) == extras_of(first)
        and int(instance.generation or 0) >= int(first.generation or 0)
    }
    families = own | siblings if group.settings.allows("families") else own
    for alike in shapes_of(group, families, "spot"):
        shape = alike[0].instance
        if (shape.vcpus, shape.memory_mib) != (first.vcpus, first.memory_mib):
            continue
        kept = [offering for offering in alike if offering.instance.family in own]
        others = [offering for offering in alike if offering not in kept]
        chosen = kept + others[: max(_GROUP_TYPES - len(kept), 0)]
        if any(map(group.has_billed_family, chosen)):
            yield listing(group, chosen)


LEVER = Lever("spot", for_node_pool, for_node_group, stands_alone=True)

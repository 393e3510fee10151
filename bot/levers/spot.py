"""Spot, with enough types that one shortage cannot take the pool."""

from collections.abc import Collection, Iterator, Sequence
from itertools import product

from bot.impact.new_nodes import spot_types
from bot.levers.group_types import listed_types, listing, shapes_of
from bot.levers.instance_types import candidates, changes_to_allow
from bot.levers.lever import Alternatives, Lever, edited, patches_for
from bot.levers.sizes import FEWEST_VCPUS
from bot.model import keys
from bot.model.changes import Change, change_to
from bot.pricing.prices import extras_of
from bot.scheduling.catalogue import InstanceType
from bot.scheduling.launcher import Offering
from bot.simulation.pool import KarpenterPool, NodeGroup, Pool
from bot.simulation.removal import SPOT_CHOICES
from bot.simulation.shape import GIB_PER_VCPU_OF

_GROUP_TYPES = 4


def for_node_pool(pool: KarpenterPool) -> Alternatives:
    """Add Spot, and as few further types as make enough. On-Demand stays, as the fallback."""
    entries = {entry for entry in pool.spec.requirements if entry.key == keys.CAPACITY_TYPE}
    is_billed = all(pool.has_billed_family(Offering(own, "spot")) for own in pool.instances)
    if len(entries) != 1 or not is_billed:
        return
    [entry] = entries
    if entry.operator != "In" or "spot" in entry.values:
        return
    spot = change_to(pool.spec, keys.CAPACITY_TYPE, (*entry.values, "spot"))

    def is_enough(wider: Sequence[Change]) -> bool:
        after = edited(pool, [*wider, spot])
        return len(spot_types(after, after.allowed, pool.pods)) >= SPOT_CHOICES

    # Where no widening is enough, Spot alone is priced, and its note asks for more types.
    wider = [] if is_enough([]) else next(filter(is_enough, _widenings(pool)), [])
    yield patches_for(pool, [*wider, spot])


def _widenings(pool: KarpenterPool) -> Iterator[list[Change]]:
    """Yield ever wider edits, first without smaller sizes, which would also repack the pods.

    Families with a Spot rate of their own come first, and then those of today's categories.
    """
    running, allowed = pool.instances, {offering.instance for offering in pool.allowed}
    categories = {own.category for own in running}
    is_general = categories <= GIB_PER_VCPU_OF.keys()
    families = _siblings(pool, running, GIB_PER_VCPU_OF if is_general else categories)
    new = [
        offering.instance
        for offering in candidates(pool, families, pool.settings.allows("sizes"))
        if offering.instance not in allowed and pool.rate(Offering(offering.instance, "spot"))
    ]
    billed = [instance for instance in new if pool.has_billed_family(Offering(instance, "spot"))]
    alike = [instance for instance in new if instance in billed or instance.category in categories]
    smallest = min(instance.vcpus for instance in (*allowed, *running))
    smaller = {instance.vcpus for instance in new if FEWEST_VCPUS <= instance.vcpus < smallest}
    for floors in ([smallest], sorted(smaller, reverse=True)):
        for instances, fewest in product((billed, alike, new), floors):
            wanted = (instance for instance in instances if instance.vcpus >= fewest)
            if changes := changes_to_allow(pool, wanted):
                yield changes


def for_node_group(group: NodeGroup) -> Alternatives:
    """List today's types, and the cheapest siblings of the same shape."""
    listed = listed_types(group)
    if group.definition.capacity_type == "SPOT" or group.hosts[0].node.capacity_type != "on-demand":
        return
    own, first = {instance.family for instance in listed}, listed[0]
    for alike in shapes_of(group, own | _siblings(group, [first], [first.category]), "spot"):
        shape = alike[0].instance
        if (shape.vcpus, shape.memory_mib) != (first.vcpus, first.memory_mib):
            continue
        kept = [offering for offering in alike if offering.instance.family in own]
        others = [offering for offering in alike if offering not in kept]
        chosen = kept + others[: max(_GROUP_TYPES - len(kept), 0)]
        if any(map(group.has_billed_family, chosen)):
            yield listing(group, chosen)


def _siblings(pool: Pool, types: Sequence[InstanceType], categories: Collection[str]) -> set[str]:
    """Return the families of those categories that have the types' extras, and are no older."""
    if not pool.settings.allows("families"):
        return set()
    extras, oldest = set(map(extras_of, types)), min(int(own.generation or 0) for own in types)
    return {
        instance.family
        for instance in pool.cluster.catalogue.values()
        if instance.category in categories
        and extras_of(instance) in extras
        and int(instance.generation or 0) >= oldest
    }


LEVER = Lever("spot", for_node_pool, for_node_group, stands_alone=True)

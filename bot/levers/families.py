"""Families of a better shape for the pods, and those that the settings ask for."""

from bot.levers.group_types import listed_types, listings, shapes_of
from bot.levers.instance_types import candidates, changes_to_allow, new_families
from bot.levers.lever import Alternatives, Lever, patches_for
from bot.simulation.pool import KarpenterPool, NodeGroup


def for_node_pool(pool: KarpenterPool) -> Alternatives:
    families = new_families(pool)
    offerings = candidates(pool, families, lifts_size_pin=False) if families else []
    new = (offering.instance for offering in offerings if offering.instance.family in families)
    yield patches_for(pool, changes_to_allow(pool, new))


def for_node_group(group: NodeGroup) -> Alternatives:
    listed = listed_types(group)
    sizes = {own.vcpus for own in listed}
    shapes = shapes_of(group, {own.family for own in listed} | new_families(group))
    yield from listings(group, [alike for alike in shapes if alike[0].instance.vcpus in sizes])


LEVER = Lever("families", for_node_pool, for_node_group)

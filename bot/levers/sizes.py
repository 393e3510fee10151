"""Smaller sizes: beside a NodePool's one size, or in the place of a node group's."""

from bot.levers.group_types import listed_types, listings, shapes_of
from bot.levers.instance_types import candidates, changes_to_allow
from bot.levers.lever import Alternatives, Lever, patches_for
from bot.simulation.pool import KarpenterPool, NodeGroup

FEWEST_VCPUS = 2  # on a smaller node, DaemonSets take most of the room
_MOST_TIMES_LARGER = 4  # with `allow_larger_nodes`


def for_node_pool(pool: KarpenterPool) -> Alternatives:
    """Lift a pin on size. Every size in between comes too, so that Karpenter can step down."""
    most = max(instance.vcpus for instance in pool.instances) * _MOST_TIMES_LARGER
    allowed = {offering.instance for offering in pool.allowed}
    new = {offering.instance for offering in candidates(pool)} - allowed
    new = {instance for instance in new if FEWEST_VCPUS <= instance.vcpus <= most}
    for fewest in sorted({instance.vcpus for instance in new}):
        wanted = (instance for instance in new if instance.vcpus >= fewest)
        yield patches_for(pool, changes_to_allow(pool, wanted))


def for_node_group(group: NodeGroup) -> Alternatives:
    listed = listed_types(group)
    sizes = {own.vcpus for own in listed}
    shapes = shapes_of(group, {own.family for own in listed})
    yield from listings(group, [alike for alike in shapes if alike[0].instance.vcpus not in sizes])


LEVER = Lever("sizes", for_node_pool, for_node_group)

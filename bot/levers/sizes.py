"""Smaller sizes: beside those that a NodePool allows, or in the place of a node group's."""

from collections.abc import Collection

from bot.levers.families import new_families
from bot.levers.group_types import listed_types, listings, may_save, shapes_of
from bot.levers.instance_types import candidates, changes_to_allow
from bot.levers.lever import Alternatives, Lever, patches_for
from bot.scheduling.catalogue import InstanceType
from bot.simulation.pool import KarpenterPool, NodeGroup
from bot.simulation.shape import PoolDemand

FEWEST_VCPUS = 2  # on a smaller node, DaemonSets take most of the room
_FEW_NODES = 50  # among more, one node that is partly empty is under 2% of the cost


def for_node_pool(pool: KarpenterPool) -> Alternatives:
    """Lift the limits on size. Every size in between comes too, so that Karpenter can step down."""
    allowed = {offering.instance for offering in pool.allowed}
    new = {offering.instance for offering in candidates(pool)} - allowed
    new = {instance for instance in new if instance.vcpus >= FEWEST_VCPUS}
    if not _may_shrink(pool, new):
        return
    for fewest in sorted({instance.vcpus for instance in new}):
        wanted = (instance for instance in new if instance.vcpus >= fewest)
        yield patches_for(pool, changes_to_allow(pool, wanted))


def _may_shrink(pool: KarpenterPool, new: Collection[InstanceType]) -> bool:
    """Tell whether some node's pods fit a new type, or what consolidation leaves over matters."""
    rooms = set(map(pool.launcher.allocatable, new))
    return len(pool.hosts) <= _FEW_NODES or any(
        not room.shortage(host.requested) for room in rooms for host in pool.hosts
    )


def for_node_group(group: NodeGroup) -> Alternatives:
    """List each other size that may save: as it is, or in a family that `families` then lists."""
    listed, load = listed_types(group), PoolDemand.on(group)
    own, sizes = {instance.family for instance in listed}, {instance.vcpus for instance in listed}
    shapes = shapes_of(group, own)
    hopeful = {
        alike[0].instance.vcpus
        for alike in shapes + shapes_of(group, new_families(group))
        if may_save(group, alike, load)
    }
    yield from listings(
        group, [alike for alike in shapes if alike[0].instance.vcpus in hopeful - sizes]
    )


LEVER = Lever("sizes", for_node_pool, for_node_group)

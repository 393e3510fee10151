"""Larger sizes, where DaemonSets, reserved resources, disks and fees eat small nodes."""

from collections.abc import Iterable

from bot.levers.group_types import listed_types, listings, may_save, shapes_of
from bot.levers.instance_types import candidates, changes_to_allow
from bot.levers.lever import Alternatives, Lever, patches_for
from bot.scheduling.launcher import Offering
from bot.simulation.pool import KarpenterPool, NodeGroup, Pool
from bot.simulation.shape import PoolDemand

_MOST_TIMES_LARGER = 8  # than today's largest node
_FEWEST_NODES = 2  # that the pods fill
_WORTH_A_CHANGE = 0.95  # of the cost on today's sizes
_WORTH_A_SIZE = 0.98  # of the cost on the sizes below it


def for_node_pool(pool: KarpenterPool) -> Alternatives:
    """Allow the sizes above the pool's largest, with every size in between."""
    today = max((offering.instance.vcpus for offering in pool.allowed), default=0)
    if not _is_asked(pool) or today >= _most_vcpus(pool):
        return
    load = PoolDemand.on(pool)
    found = candidates(pool, larger=True)
    larger = [offering for offering in found if offering.instance.vcpus > today]
    for most in reversed(_sizes_that_pay(load, set(pool.allowed).intersection(found), larger)):
        wanted = (offering.instance for offering in larger if offering.instance.vcpus <= most)
        yield patches_for(pool, changes_to_allow(pool, wanted))


def for_node_group(group: NodeGroup) -> Alternatives:
    listed = listed_types(group)
    today = max(instance.vcpus for instance in listed)
    is_shrunk = all(today < running.vcpus for running in group.instances)  # by `sizes`
    if not _is_asked(group) or is_shrunk:
        return
    load = PoolDemand.on(group)
    shapes = shapes_of(group, {instance.family for instance in listed}, larger=True)
    own = (offering for alike in shapes for offering in alike if offering.instance in listed)
    larger = [
        alike
        for alike in shapes
        if alike[0].instance.vcpus > today and may_save(group, alike, load)
    ]
    sizes = _sizes_that_pay(load, own, [alike[0] for alike in larger])
    yield from listings(group, [alike for alike in larger if alike[0].instance.vcpus in sizes])


def _is_asked(pool: Pool) -> bool:
    return pool.settings.allow_larger_nodes and pool.settings.allows("sizes")


def _most_vcpus(pool: Pool) -> int:
    return max((instance.vcpus for instance in pool.instances), default=0) * _MOST_TIMES_LARGER


def _sizes_that_pay(
    load: PoolDemand, own: Iterable[Offering], larger: Iterable[Offering]
) -> list[int]:
    """Return the vCPUs of each size that holds the pods for less than all smaller sizes do."""
    today = best = min(map(load.cost_on, own), default=0)
    most, sizes = _most_vcpus(load.pool), []
    costs = sorted(
        (offering.instance.vcpus, load.cost_on(offering))
        for offering in larger
        if offering.instance.vcpus <= most and load.nodes_of(offering.instance) >= _FEWEST_NODES
    )
    for vcpus, cost in costs:
        if cost < min(best * _WORTH_A_SIZE, today * _WORTH_A_CHANGE):
            best = cost
            sizes.append(vcpus)
    return sizes


LEVER = Lever("larger-nodes", for_node_pool, for_node_group, opt_in="allow_larger_nodes")

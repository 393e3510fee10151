"""A NodePool's `limits`, which cap the summed capacity of its nodes."""

import math
from collections.abc import Callable, Mapping, Sequence

from bot.model.quantity import MIB
from bot.model.resources import Resources
from bot.scheduling.launcher import Offering
from bot.scheduling.scheduler import Host
from bot.simulation.pool import KarpenterPool, Pool

NEAR_PERCENT = 90


def near_limit(pool: Pool) -> str | None:
    """Return the resource that is nearest its limit, if it has reached 90% of it."""
    if not isinstance(pool, KarpenterPool):
        return None
    used = pool.node_pool.usage.amounts()
    percents = {
        resource: 100 * used[resource] / max(limit, 1)
        for resource, limit in sorted(pool.spec.limits.items())
        if resource in used
    }
    near = (resource for resource, percent in percents.items() if percent >= NEAR_PERCENT)
    return max(near, key=percents.__getitem__, default=None)


def launches_nothing(limits: Mapping[str, int]) -> bool:
    """Return whether a limit is 0 on something that every node has."""
    return any(limits.get(name) == 0 for name in ("cpu", "memory", "nodes"))


def within_limits(
    limits: Mapping[str, int], running: Sequence[Host], leaving: Sequence[Host] = ()
) -> Callable[[Offering], bool]:
    """Return a test of whether one more node would stay within the limits.

    Nodes that leave make room for their replacement, unless the pool is over already.
    """
    if not limits:
        return lambda _: True
    if launches_nothing(limits):
        return lambda _: False
    used, freed = usage_of(running), usage_of(leaving)
    if any(used.get(name, 0) > limit for name, limit in limits.items()):
        return lambda _: False
    left = {name: n - used.get(name, 0) + freed.get(name, 0) for name, n in limits.items()}

    cpu, memory = (left.get(name, math.inf) for name in ("cpu", "memory"))
    if left.get("nodes", 1) < 1:
        return lambda _: False

    def fits(offering: Offering) -> bool:
        instance = offering.instance
        return instance.vcpus * 1000 <= cpu and instance.memory_mib * MIB <= memory

    return fits


def usage_of(hosts: Sequence[Host]) -> dict[str, int]:
    """Return what the nodes count against limits. One not launched yet has only its allocatable."""
    sizes = (host.node.capacity.at_least(host.node.allocatable) for host in hosts)
    return Resources.total(sizes).amounts() | {"nodes": len(hosts)}

"""How a pool's pods fill its nodes, and the instance category that would suit them."""

import math
from collections.abc import Sequence
from typing import NamedTuple, Self

from bot.model.quantity import GIB
from bot.model.resources import Resources
from bot.scheduling.catalogue import InstanceType
from bot.scheduling.launcher import Offering
from bot.scheduling.scheduler import Host
from bot.simulation.pool import KarpenterPool, Pool

GIB_PER_VCPU_OF = {"m": 4, "c": 2, "r": 8}  # a tie goes to the first


class PoolDemand(NamedTuple):
    """What a pool's nodes must hold. It compares types in fractions of a node, with no forecast."""

    pool: Pool
    pods: Resources
    daemons: Resources  # on each node

    @classmethod
    def on(cls, pool: Pool) -> Self:
        each_node = (Resources.total(pod.requests for pod in host.daemons()) for host in pool.hosts)
        daemons = min(each_node, key=lambda requests: requests.cpu_millis, default=Resources())
        return cls(pool, Resources.total(pod.requests for pod in pool.pods), daemons)

    def nodes_of(self, instance: InstanceType) -> float:
        room = self.pool.launcher.allocatable(instance) - self.daemons
        if min(room.cpu_millis, room.memory_bytes, room.pods) <= 0:
            return math.inf
        return max(
            self.pods.cpu_millis / room.cpu_millis,
            self.pods.memory_bytes / room.memory_bytes,
            self.pods.pods / room.pods,
        )

    def cost_on(self, offering: Offering) -> float:
        """Return a month of those nodes, with their disks and fees."""
        return self.nodes_of(offering.instance) * float(self.pool.spend_on([offering]))


def better_category(pool: Pool) -> str | None:
    """Return the category nearest the pods' memory for each vCPU, if the pool does not allow it."""
    running = pool.instances
    # Any other category was chosen for its disks, accelerators or credits, not for its shape.
    if not running or any(own.category not in GIB_PER_VCPU_OF for own in running):
        return None
    if (wanted := gib_per_vcpu(pool)) is None:
        return None
    nearest = min(GIB_PER_VCPU_OF, key=lambda category: abs(GIB_PER_VCPU_OF[category] - wanted))
    return None if any(own.category == nearest for own in allowed_types(pool)) else nearest


def gib_per_vcpu(pool: Pool) -> float | None:
    """Return what the pods request: None unless most of them request both CPU and memory."""
    if 2 * sum(pod.sized for pod in pool.pods) <= len(pool.pods):
        return None
    requested = Resources.total(pod.requests for pod in pool.pods)
    return requested.memory_bytes / GIB * 1000 / requested.cpu_millis


def requested_shares(hosts: Sequence[Host]) -> tuple[float, float]:
    """Return how much of the nodes' CPU, and of their memory, is requested."""
    offered = Resources.total(host.node.allocatable for host in hosts)
    requested = Resources.total(host.requested for host in hosts)
    return (
        requested.cpu_millis / max(offered.cpu_millis, 1),
        requested.memory_bytes / max(offered.memory_bytes, 1),
    )


def allowed_types(pool: Pool) -> list[InstanceType]:
    """List a NodePool's types. A group's list is not in the cluster, so its nodes stand in."""
    if not isinstance(pool, KarpenterPool):
        return pool.instances
    return list(dict.fromkeys(offering.instance for offering in pool.launcher.offerings()))

"""Add up savings across pools, which may share pods and share a bill's commitments."""

from collections.abc import Collection, Sequence
from decimal import Decimal

from bot.impact.cost import added_up
from bot.levers.trials import NOTHING, Priced, price
from bot.model.patches import NODE_POOL, Target
from bot.pricing.commitments import Removed
from bot.pricing.prices import cents
from bot.simulation.systems import pools_sharing_pods
from bot.simulation.week import Week

System = tuple[Target, ...]


def systems_of(pools: Sequence[Target], week: Week) -> dict[Target, System]:
    """Return, for each pool, those that share pods with it, itself included."""
    systems: dict[Target, System] = {pool: (pool,) for pool in pools}
    if node_pools := [pool.name for pool in pools if pool.kind == NODE_POOL]:
        for members in pools_sharing_pods(node_pools, week.cluster, week.cluster):
            system = tuple(Target(NODE_POOL, name) for name in members)
            systems |= dict.fromkeys(system, system)
    return systems


class Tally:
    """The joint saving of one change for each of some pools, with nothing counted twice."""

    def __init__(self, systems: dict[Target, System], week: Week) -> None:
        self._systems, self._week = systems, week
        self._changes: dict[Target, Priced] = {}
        self._joint: dict[System, Priced] = {}
        self.total = Decimal(0)

    @property
    def freed(self) -> Removed:
        return added_up(priced.freed for priced in self._joint.values())

    def neighbours(self, pool: Target) -> list[Target]:
        """List the other pools of its system that have a change."""
        return [other for other in self._systems[pool] if other != pool and other in self._changes]

    def joint(self, pool: Target, change: Priced) -> Priced:
        """Price the change together with those of its neighbours."""
        others = (self._changes[other] for other in self.neighbours(pool))
        theirs = [patch for other in others for patch in other.patches]
        return price([*theirs, *change.patches], self._week) if theirs else change

    def gross_so_far(self, pool: Target) -> Decimal:
        """Return what the pool's system saves already, before commitments."""
        return self._joint.get(self._systems[pool], NOTHING).gross

    def add(self, pool: Target, change: Priced) -> Decimal:
        """Count the change in the place of the pool's earlier one, and return what that adds."""
        if change.saving <= 0:
            return Decimal(0)
        joint = self._joint | {self._systems[pool]: self.joint(pool, change)}
        added = self._net(joint.values()) - self.total
        if added <= 0:
            return Decimal(0)
        self._changes[pool], self._joint = change, joint
        self.total += added
        return added

    def _net(self, systems: Collection[Priced]) -> Decimal:
        freed = added_up(system.freed for system in systems)
        stranded = cents(self._week.cluster.commitments.stranded(freed))
        return sum((system.gross for system in systems), Decimal(0)) - stranded

"""Add up savings across pools, which may share pods and share a bill's commitments."""

from collections.abc import Collection
from decimal import Decimal
from typing import NamedTuple

from msgspec.structs import replace

from bot.impact.charges import NodeCounts
from bot.impact.cost import added_up
from bot.levers.trials import Priced, price
from bot.model.commitments import GrossSaving
from bot.model.patches import Target
from bot.pricing.commitments import Removed, as_freed
from bot.pricing.prices import cents
from bot.simulation.week import Week


class _Overlap(NamedTuple):
    """Changes that reach the same nodes, each under its pool's name, and their joint price."""

    changes: dict[Target, Priced]
    joint: Priced


class Tally:
    """The joint saving of one change for each of some pools, with nothing counted twice."""

    def __init__(self, week: Week, *, is_net: bool = True) -> None:
        """Unless it `is_net`, it counts as if no commitment were owed."""
        self._week, self._is_net = week, is_net
        self._overlaps: list[_Overlap] = []
        self.total = Decimal(0)

    @property
    def freed(self) -> Removed:
        return added_up(overlap.joint.freed for overlap in self._overlaps)

    @property
    def gross(self) -> GrossSaving:
        monthly = sum((overlap.joint.gross for overlap in self._overlaps), Decimal(0))
        return GrossSaving(monthly, as_freed(self.freed))

    @property
    def node_counts(self) -> NodeCounts:
        return added_up(overlap.joint.node_counts for overlap in self._overlaps)

    def neighbours(self, pool: Target, change: Priced) -> list[Target]:
        """List the other pools whose changes reach the same nodes."""
        return [
            other
            for overlap in self._met(pool, change)
            for other in overlap.changes
            if other != pool
        ]

    def joint(self, pool: Target, change: Priced) -> Priced:
        """Price the change together with those of its neighbours."""
        return self._joined(pool, change).joint

    def gross_so_far(self, pool: Target, change: Priced) -> Decimal:
        """Return what is saved already on the nodes that it reaches, before commitments."""
        return sum((overlap.joint.gross for overlap in self._met(pool, change)), Decimal(0))

    def add(self, pool: Target, change: Priced) -> Decimal:
        """Count the change in the place of the pool's earlier one, and return what that adds."""
        if (change.saving if self._is_net else change.gross) <= 0:
            return Decimal(0)
        met = self._met(pool, change)
        overlaps = [
            *(overlap for overlap in self._overlaps if overlap not in met),
            self._joined(pool, change),
        ]
        added = self._net([overlap.joint for overlap in overlaps]) - self.total
        if added <= 0:
            return Decimal(0)
        self._overlaps, self.total = overlaps, self.total + added
        return added

    def _met(self, pool: Target, change: Priced) -> list[_Overlap]:
        return [
            overlap
            for overlap in self._overlaps
            if pool in overlap.changes or overlap.joint.pools & change.pools
        ]

    def _joined(self, pool: Target, change: Priced) -> _Overlap:
        met = self._met(pool, change)
        changes = {other: own for overlap in met for other, own in overlap.changes.items()}
        changes[pool] = change
        if len(changes) == 1:
            return _Overlap(changes, change)
        patches = dict.fromkeys(patch for own in changes.values() for patch in own.patches)
        joint = price(list(patches), self._week)
        # Where chance favours a rough forecast, the whole must not exceed its parts.
        excess = joint.gross - sum(own.gross for own in changes.values())
        if self._week.cluster.is_rough and excess > 0:
            joint = replace(joint, saving=joint.saving - excess)
        return _Overlap(changes, joint)

    def _net(self, changes: Collection[Priced]) -> Decimal:
        freed = added_up(change.freed for change in changes)
        stranded = cents(self._week.cluster.commitments.stranded(freed)) if self._is_net else 0
        return sum((change.gross for change in changes), Decimal(0)) - stranded

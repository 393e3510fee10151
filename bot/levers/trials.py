"""What some patches come to: their price alone, or all of their impact."""

from collections.abc import Sequence
from decimal import Decimal
from itertools import accumulate, pairwise

from msgspec import field

from bot.impact.charges import NodeCounts
from bot.impact.cost import Cost
from bot.model.impact import Impact
from bot.model.notes import Note
from bot.model.patches import Part, Patch, Target
from bot.model.record import Record
from bot.model.teams import Team
from bot.pricing.commitments import Removed
from bot.simulation.week import Week


class Priced(Record):
    """The cost half of `impact_of`. An unknown cost saves nothing."""

    patches: tuple[Patch, ...]
    saving: Decimal
    stranded: Decimal  # commitments left unused, already taken off the saving
    freed: Removed
    on_expiry: bool = False
    is_known: bool = True
    pools: frozenset[Target] = frozenset()  # whose nodes may change
    node_counts: NodeCounts = field(default_factory=dict)  # that those pools reach
    unpriced: tuple[Target, ...] = ()  # whose charges the saving leaves out

    @property
    def gross(self) -> Decimal:
        return self.saving + self.stranded


NOTHING = Priced((), Decimal(0), Decimal(0), {})


def price(patches: Sequence[Patch], week: Week, beside: NodeCounts | None = None) -> Priced:
    cost = Cost(patches, week, beside)
    saving = Decimal(0) - sum(cost.monthly_changes().values()) - cost.charges.monthly_change
    is_known = not any(system.unknown for system in cost.systems)
    return Priced(
        tuple(patches),
        saving,
        cost.stranded,
        cost.freed,
        cost.on_expiry,
        is_known,
        cost.pools,
        cost.node_counts,
        tuple(cost.charges.unknown),
    )


class Judged(Record):
    parts: tuple[Part, ...]
    priced: Priced
    impact: Impact
    so_far: tuple[Decimal, ...] = ()  # the saving of each part with those before it, but the last
    # Each team's parts, judged alone. None for a team that must wait for the others.
    shares: "dict[Team, Judged | None]" = field(default_factory=dict)

    def savings_by_part(self) -> list[Decimal | None]:
        """Return what each part adds to those before it, if that is known."""
        if len(self.so_far) + 1 < len(self.parts):
            return [None] * len(self.parts)
        totals = [Decimal(0), *(min(max(total, Decimal(0)), self.saving) for total in self.so_far)]
        return [
            after - before for before, after in pairwise(accumulate([*totals, self.saving], max))
        ]

    @property
    def saving(self) -> Decimal:
        return self.impact.monthly_saving or Decimal(0)

    @property
    def levers(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(part.lever for part in self.parts))


def objections_in(impact: Impact) -> tuple[Note, ...]:
    return tuple(note for note in impact.notes if note.stops_a_proposal)

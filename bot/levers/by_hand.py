"""The savings that a person carries out: each is a row with steps, and never a pull request."""

from decimal import Decimal

from bot.impact.cost import LEAST_SAVING
from bot.levers import BY_HAND
from bot.levers.lever import Draft
from bot.levers.tally import Tally
from bot.levers.trials import Priced, price
from bot.model.notes import Note, about
from bot.model.patches import Patch
from bot.model.review import Opportunity
from bot.model.text import names
from bot.simulation.week import Week


class ByHand:
    def __init__(self, week: Week) -> None:
        self._week = week
        self._patches: list[Patch] = []
        self.opportunities: list[Opportunity] = []
        for lever in BY_HAND if week.cluster.has_prices else ():
            for draft in lever.for_cluster(week) if lever.for_cluster else ():
                priced = price(draft.patches, week)
                if priced.saving >= LEAST_SAVING or priced.unpriced:
                    self._patches += draft.patches
                    self.opportunities.append(_opportunity(lever.name, draft, priced))

    def most_beside(self, best: Tally) -> Decimal:
        """Return the joint saving with the tally's changes, whose lost nodes have no disks."""
        beside = price(self._patches, self._week, best.node_counts).saving
        alone = sum(filter(None, (row.monthly_saving for row in self.opportunities)), Decimal(0))
        return max(best.total + beside, alone)


def _opportunity(lever: str, draft: Draft, priced: Priced) -> Opportunity:
    notes = draft.obstacles
    if priced.unpriced:
        unpriced = about(target.name for target in priced.unpriced)
        text = (
            f"The figure leaves out {names(unpriced)}, for which neither the bill nor a price list "
            "shows a charge."
        )
        notes += (Note("cost", "unknown", "cost-unknown", text, unpriced),)
    return Opportunity(
        lever=lever,
        pool=min(priced.pools).name if priced.pools else "",
        targets=about([*priced.pools, *(patch.target for patch in draft.patches)]),
        monthly_saving=priced.saving if priced.saving > 0 else None,
        status="manual",
        detail=" ".join(note.text for note in notes),
        notes=notes,
    )

"""The best set that we can find."""

from collections.abc import Sequence

from bot.review.fit.first_fit import first_fit
from bot.review.fit.packing import Packing, cost_of
from bot.review.pool import Pool
from bot.scheduling.launcher import Offering


def best_fit(pool: Pool, offerings: Sequence[Offering]) -> Packing:
    placements = first_fit(pool, offerings)
    return Packing(placements, cost_of(pool, placements), None)

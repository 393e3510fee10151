"""The best set that we can find, and how much better any set could be."""

from collections.abc import Sequence
from dataclasses import replace
from decimal import Decimal
from fractions import Fraction

from bot.scheduling.launcher import Offering
from bot.simulation.fit.bound import lower_bound
from bot.simulation.fit.drained import Drained, drained, spot_share
from bot.simulation.fit.first_fit import first_fit
from bot.simulation.fit.model import MOST_OPEN, Model
from bot.simulation.fit.packing import Packing, Placement, cautious_cost, cost_of, placement_of
from bot.simulation.fit.placing import placed
from bot.simulation.fit.problem import Effort
from bot.simulation.fit.search import cheapest
from bot.simulation.pool import Pool

# The search of a whole cluster gets so many steps, and its pools share them by their pods.
_LEAST_STEPS, _STEPS_A_POD, _MOST_STEPS = 500, 2, 3500
# For each step of the search, the bound and first-fit get this much besides.
_BOUND_STEPS = 0.4
_FIRST_FIT_MOVES = 5


def best_fit(pool: Pool, offerings: Sequence[Offering]) -> Packing:
    """Return the cheapest set of nodes found, which is never dearer than first-fit or today.

    `offerings` come cheapest first.
    """
    today = [placement_of(pool, host) for host in pool.hosts]
    everywhere = len(pool.cluster.report.pods) or 1
    steps_a_pod = min(_LEAST_STEPS + _STEPS_A_POD * everywhere, _MOST_STEPS) / everywhere
    steps = steps_a_pod * len(pool.pods)
    with drained(pool, offerings) as start:
        best = baseline = first_fit(start, today, tries=max(int(steps_a_pod * _FIRST_FIT_MOVES), 1))
        # First-fit exceeds today's share only for pods that can have nothing but Spot.
        spot = max(
            spot_share(placement.offering for placement in nodes) for nodes in (today, baseline)
        )
        fixed = pool.spend_on(map(pool.offering_of, start.kept))
        floor = _floor(start, spot, steps)
        if cost_of(pool, baseline) > fixed + floor + Decimal("0.01"):
            found = _mixed(start, spot, baseline, floor, Effort(steps))
            if found is not None and _beats(pool, found, baseline):
                best = found
    # Today's nodes need not be on offer, so they alone can cost less than the bound.
    bound = min(fixed + floor, cost_of(pool, best)) if pool.priced else None
    return Packing(best, cost_of(pool, baseline), bound)


def _floor(start: Drained, spot: Fraction, steps: float) -> Decimal:
    """Return a proven lower bound on the cost of the new nodes."""
    if not (start.pods and start.samples and (model := Model(start, spot, (), steps)).solvable):
        return Decimal(0)
    return round(Decimal(lower_bound(model.problem, Effort(steps * _BOUND_STEPS))), 4)


def _mixed(
    start: Drained, spot: Fraction, guide: list[Placement], floor: Decimal, effort: Effort
) -> list[Placement] | None:
    scheduler = start.pool.cluster.scheduler
    with scheduler.trial():
        if len(start.open) > MOST_OPEN:
            start = replace(start, pods=scheduler.place(start.pods, start.open), topped_up=True)
        if not (start.pods and start.samples):
            return None
        model = Model(start, spot, guide, effort.steps)
        if not model.solvable:
            return None
        return placed(start, model, cheapest(model.problem, float(floor), effort), spot)


def _beats(pool: Pool, ours: list[Placement], theirs: list[Placement]) -> bool:
    """Tell whether our set costs less, and by more than the doubt about its rates."""
    cautious = [
        cautious_cost(pool, (placement.offering for placement in nodes)) for nodes in (ours, theirs)
    ]
    return round(cost_of(pool, theirs) - cost_of(pool, ours), 2) > 0 and cautious[0] < cautious[1]

"""Clusters on one bill are together credited no more than it fell by."""

from decimal import Decimal

import pytest
from msgspec.structs import replace

from bot.follow_up.commitments import OtherChanges, stranded_by
from bot.model.bill import BillMonth, BillSummary, CoveredSpend, UncoveredSpend, UnusedCommitment
from bot.model.commitments import FreedUsage
from bot.model.predictions import Measurement, Period
from tests.follow_up.timeline import Timeline, at
from tests.support.reviews import usage

EACH = Decimal(730)  # a month, which is 24 a day


def day(number):
    return at(number).date()


def billed(used, plan):
    """Return a bill of `used(day)` On-Demand value a day, under a plan that covers `plan(day)`."""
    days = {number: day(number) for number in range(-9, 40)}
    rows = {"usage": [], "covered": [], "uncovered": [], "unused_commitments": []}
    for number, date in days.items():
        total, most = Decimal(used(number)), Decimal(plan(number))
        covered = min(total, most)
        rows["usage"].append(replace(usage("m6i.xlarge", total / 24), day=date))
        rows["covered"].append(CoveredSpend(date, "us-east-1", "m6i", "compute_plan", covered))
        rows["uncovered"].append(UncoveredSpend(date, "us-east-1", "m6i", total - covered))
        unused = (most - covered) * Decimal("0.7")
        rows["unused_commitments"].append(UnusedCommitment("compute_plan", "", "", unused, date))
    months = (
        BillMonth(first, **{
            key: tuple(row for row in own if row.day.month == first.month)
            for key, own in rows.items()
        })
        for first in sorted({date.replace(day=1) for date in days.values()})
    )  # fmt: skip
    return BillSummary("USD", tuple(months))


def credited(merges, plan, other=lambda number: 0):
    """Measure a change of 24 a day in each of some clusters, and return what each has saved."""
    bill = billed(lambda n: 240 - 24 * sum(n >= merge for merge in merges) + other(n), plan)
    made = []
    for turn, merge in enumerate(merges, 1):
        pairs = [(day(merge - 7 + n), day(merge + 3 + n)) for n in range(7)]
        before, after = (
            Period(side[0], side[-1], cost)
            for side, cost in zip(zip(*pairs, strict=True), (EACH, Decimal(0)), strict=True)
        )
        freed = (FreedUsage("us-east-1", "m6i", EACH),)
        found = Measurement("commitments", 7, before, after, Decimal(1), "cpu", EACH, freed=freed)
        later = tuple(replace(freed[0], shown_from=at(other)) for other in merges[turn:])
        stranded = stranded_by(found, pairs, OtherChanges(made, later), bill)
        made.append(replace(found, raw_stranded=stranded, stranded=stranded))
    return [round(found.saving) for found in made]


@pytest.mark.parametrize("merges", [(0, 0, 0), (0, 1, 2), (0, 4, 8), (0, 12, 24)])
@pytest.mark.parametrize(("plan", "fall"), [(100, 2190), (204, 1095), (216, 730), (240, 0)])
def test_the_savings_add_up_to_the_bills_fall(merges, plan, fall):
    savings = credited(merges, lambda number: plan)
    assert sum(savings) == pytest.approx(fall, abs=1)
    assert min(savings) >= 0


def test_a_change_does_not_bear_what_a_later_one_strands():
    assert credited((0, 4, 8), lambda number: 204) == [730, 365, 0]


def test_unused_commitment_that_the_days_before_did_not_foretell_is_not_saved():
    assert credited([0], lambda n: 216, other=lambda n: -12 * (n >= 0)) == [365]


def test_a_commitment_that_expires_strands_nothing():
    assert credited([0], lambda n: 216 if n < 0 else 100) == [730]


@pytest.mark.parametrize(("others", "saving"), [(0, 292), (1, 0)])
def test_a_follow_up_counts_what_other_clusters_were_credited(others, saving):
    plan = Decimal("9.6")
    twin = Timeline(plan=plan).until(12).measurement
    state = Timeline(plan=plan, elsewhere=[twin] * others).until(12)
    assert state.billed_monthly_saving == saving

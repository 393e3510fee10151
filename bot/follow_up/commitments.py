"""Share out what a bill's changes left of its commitments unused, so that no saving counts twice.

Changes that follow each other closely are taken together, against the days before the first. Each
measurement bears what they strand together, less what the earlier ones have borne. What a change
that is yet to be measured has stranded meanwhile is left for that one to bear.
"""

from collections.abc import Collection, Sequence
from datetime import date, timedelta
from decimal import Decimal

from bot.follow_up import billed
from bot.follow_up.daily_usage import Pairs, days_from
from bot.model.bill import BillSummary
from bot.model.commitments import Freed
from bot.model.predictions import Measurement
from bot.model.record import Record
from bot.pricing.commitments import Family, as_removed
from bot.pricing.prices import HOURS_A_MONTH

_ZERO = Decimal(0)
_LONGEST_RUN = timedelta(weeks=6)  # after which the account's other usage has moved too far
# The On-Demand value that a commitment covers for each unit of its cost, at a discount of 75%.
_MOST_COVERED = 4


class OtherChanges(Record):
    """The other merged changes on a bill."""

    measured: Sequence[Measurement] = ()
    unmeasured: Freed = ()  # what the rest were predicted to free

    def with_more(self, measured: Sequence[Measurement]) -> "OtherChanges":
        return OtherChanges((*self.measured, *measured), self.unmeasured)


def stranded_by(
    own: Measurement, pairs: Pairs, on_bill: OtherChanges, bill: BillSummary
) -> Decimal:
    """Return the part of the usage that a change freed which did not leave the bill."""
    before, after = [day for day, _ in pairs], [day for _, day in pairs]
    others = [other for other in on_bill.measured if other.freed]
    others.sort(key=lambda other: other.before.first_day)
    for other in reversed(others):
        first, last = other.before.first_day, other.before.last_day
        leads_in = first < min(before) < other.after.first_day
        if leads_in and own.before.first_day - first <= _LONGEST_RUN:
            before = sorted(billed.covers(bill, days_from(first, last))) or before
    run = [other for other in others if other.before.first_day >= min(before)]
    removed = as_removed(tuple(usage for change in (*run, own) for usage in change.freed))
    foreseen = billed.commitments_on(bill, before).stranded(removed)
    theirs = _gone_on(after, on_bill.unmeasured) - _gone_on(before, on_bill.unmeasured)
    unused = _newly_unused(bill, before, after, removed) - max(theirs, _ZERO)
    shown = min(unused, sum(removed.values(), _ZERO))
    rest = max(foreseen, shown) - sum(other.raw_stranded for other in run)
    most = sum((max(usage.monthly, _ZERO) for usage in own.freed), _ZERO)
    return min(max(rest, _ZERO), most)


def _gone_on(days: Sequence[date], freed: Freed) -> Decimal:
    """Return the mean over the days of the freed usage that had gone by then, a month."""
    dated = [(usage.shown_from.date(), usage.monthly) for usage in freed if usage.shown_from]
    gone = (monthly for day in days for first_day, monthly in dated if first_day <= day)
    return sum(gone, _ZERO) / len(days)


def _newly_unused(
    bill: BillSummary, before: Sequence[date], after: Sequence[date], families: Collection[Family]
) -> Decimal:
    """Return the On-Demand value a month that commitments stopped covering, and are still owed.

    One that has expired covers less too, but leaves nothing unused.
    """
    uncovered = _covered(bill, before, families) - _covered(bill, after, families)
    unused = _unused(bill, after, families) - _unused(bill, before, families)
    return min(uncovered, unused * _MOST_COVERED) * HOURS_A_MONTH / 24


def _covered(bill: BillSummary, days: Sequence[date], families: Collection[Family]) -> Decimal:
    """Return the daily mean of what the commitments covered that could cover these families."""
    rows = (row for month in bill.months for row in month.covered if row.day in days)
    ours = (row for row in rows if billed.could_cover(row, families))
    return sum((row.on_demand_cost for row in ours), _ZERO) / len(days)


def _unused(bill: BillSummary, days: Sequence[date], families: Collection[Family]) -> Decimal:
    """Return the daily mean of what they left unused. A month's sum is spread over its days."""
    total = _ZERO
    for month in bill.months:
        billed_days = {row.day for row in month.usage}
        for row in month.unused_commitments:
            if not any(
                row.region in ("", region) and row.family in ("", family)
                for region, family in families
            ):
                continue
            if row.day in days:
                total += row.cost
            elif row.day is None and billed_days:
                total += row.cost * len(billed_days.intersection(days)) / len(billed_days)
    return total / len(days)

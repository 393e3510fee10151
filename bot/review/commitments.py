"""Savings Plans and Reserved Instances are owed whether they are used or not.

Which node a commitment covers is an accident. On-Demand usage that goes is saved only as far as the
account has uncovered usage, in the same hour, to take up the commitment that it frees.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from datetime import date
from decimal import Decimal
from itertools import pairwise

from bot.model.bill import BillMonth, BillSummary, InstanceUsage
from bot.model.history import REVIEW_WINDOW
from bot.review.context import Cluster
from bot.review.once import once_per_cluster
from bot.review.prices import HOURS_A_MONTH

Family = tuple[str, str]  # a region, and a family in it
Removed = Mapping[Family, Decimal]  # On-Demand value a month; negative where usage is added

_ZERO = Decimal(0)
_NEW_COMMITMENT = Decimal("1.1")  # a day that covers this much more than the last


class Commitments:
    def __init__(self, bill: BillSummary | None) -> None:
        months = bill.months if bill else ()
        days = _telling_days(months)
        self._matching = _platform_shares(months, days)
        self._hours = [(day, hour) for day in days for hour in range(24)]
        # Each in On-Demand value an hour.
        self._uncovered: dict[Family, dict[tuple[date, int], Decimal]] = defaultdict(dict)
        self._own: dict[Family, dict[date, Decimal]] = defaultdict(lambda: defaultdict(Decimal))
        self._shared: dict[Family, dict[date, Decimal]] = defaultdict(lambda: defaultdict(Decimal))
        for month in months:
            for spend in (row for row in month.uncovered if row.day in days):
                costs = spend.by_hour or (spend.cost / 24,) * 24
                self._uncovered[spend.region, spend.family] |= {
                    (spend.day, h): c for h, c in enumerate(costs)
                }
            for covered in (row for row in month.covered if row.day in days):
                scope = self._shared if covered.commitment == "compute_plan" else self._own
                scope[covered.region, covered.family][covered.day] += covered.on_demand_cost / 24
        for unused in months[-1].unused_commitments if months else ():
            if unused.cost > 0:
                self._assume_no_room(unused.region, unused.family)

    def __bool__(self) -> bool:
        return bool(self._own or self._shared)

    def stranded(self, removed: Removed) -> Decimal:
        """The part of `removed` that would not leave the bill."""
        if not self:
            return _ZERO
        hourly = {family: amount / HOURS_A_MONTH for family, amount in removed.items()}
        total = sum((self._stranded_in(slot, hourly) for slot in self._hours), _ZERO)
        return total / len(self._hours) * HOURS_A_MONTH

    def _stranded_in(self, slot: tuple[date, int], removed: Removed) -> Decimal:
        """AWS applies a family's own commitments first, and Compute plans to what is left."""
        day, own = slot[0], _ZERO
        for family, amount in removed.items():
            uncovered = self._uncovered.get(family, {}).get(slot, _ZERO)
            shared = self._shared.get(family, {}).get(day, _ZERO)
            beyond = (uncovered + shared) * self._matching.get(family, 1)
            own += min(max(amount - beyond, _ZERO), self._own.get(family, {}).get(day, _ZERO))
        room = sum((costs.get(slot, _ZERO) for costs in self._uncovered.values()), _ZERO)
        plans = sum((costs.get(day, _ZERO) for costs in self._shared.values()), _ZERO)
        return own + min(max(sum(removed.values()) - own - room, _ZERO), plans)

    def _assume_no_room(self, region: str, family: str) -> None:
        """A commitment goes unused only in hours with nothing to cover. A daily bill hides them."""
        scope = [
            key for key in self._uncovered if region in ("", key[0]) and family in ("", key[1])
        ]
        shows_them = any(
            not any(self._uncovered[key].get(slot) for key in scope) for slot in self._hours
        )
        for key in () if shows_them else scope:
            self._uncovered[key].clear()


def _telling_days(months: Sequence[BillMonth]) -> list[date]:
    """The last week, less the days before the newest commitment was bought."""
    covered = dict.fromkeys(sorted({row.day for month in months for row in month.usage}), _ZERO)
    for row in (row for month in months for row in month.covered if row.day in covered):
        covered[row.day] += row.on_demand_cost
    days = list(covered)[-REVIEW_WINDOW.days - 1 :]
    rises = (
        day for before, day in pairwise(days) if covered[day] > covered[before] * _NEW_COMMITMENT
    )
    since = max(rises, default=date.min)
    # Services report late, so the last day is left out when a week stands before it.
    return [day for day in days if day >= since][: REVIEW_WINDOW.days]


def _platform_shares(months: Sequence[BillMonth], days: Collection[date]) -> dict[Family, Decimal]:
    """A reservation is for one platform: the share of a family's other usage that it can cover."""
    reserved: dict[Family, set[str]] = defaultdict(set)
    others: dict[Family, list[InstanceUsage]] = defaultdict(list)
    for row in (row for month in months for row in month.usage if row.day in days):
        family = (row.region, row.instance_type.partition(".")[0])
        if row.purchase == "reserved":
            reserved[family].add(row.platform)
        elif row.purchase != "spot" and row.rated_cost:
            others[family].append(row)
    return {
        family: Decimal(sum(x.rated_cost for x in others[family] if x.platform in platforms))
        / sum(x.rated_cost for x in others[family])
        for family, platforms in reserved.items()
        if others[family]
    }


@once_per_cluster
def commitments_of(cluster: Cluster) -> Commitments:
    return Commitments(cluster.bill)

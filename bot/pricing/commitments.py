"""Savings Plans and Reserved Instances are owed whether they are used or not.

Which node a commitment covers is an accident. On-Demand usage that goes is saved only as far as the
account has uncovered usage, in the same hour, to take up the commitment that it frees.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from datetime import UTC, date, datetime, time
from decimal import Decimal
from itertools import pairwise

from bot.model.bill import PARTIAL_DAYS, BillMonth, BillSummary, InstanceUsage, UnusedCommitment
from bot.model.commitments import Freed, FreedUsage, HeldBack
from bot.model.duration import DAY, HOUR
from bot.model.history import REVIEW_WINDOW
from bot.pricing.prices import HOURS_A_MONTH, cents

Family = tuple[str, str]  # a region, and a family in it
Slot = tuple[date, int]  # a day, and an hour of it
Removed = Mapping[Family, Decimal]  # On-Demand value a month; negative where usage is added

_ZERO = Decimal(0)
_NEW_COMMITMENT = Decimal("1.1")  # a day that covers this much more than the last
_CENTS = Decimal("0.02")  # unused in an hour, which says nothing however small the commitment
# Shares of the usage that a commitment covers in an hour.
_ROUNDING = Decimal("0.01")  # less than this unused is no sign that usage has run out
_DIP = Decimal("0.1")  # taken as unused in an idle hour, where only the day's sum is known


def as_freed(removed: Removed) -> Freed:
    amounts = ((family, cents(amount)) for family, amount in sorted(removed.items()))
    return tuple(FreedUsage(*family, amount) for family, amount in amounts if amount)


def as_removed(freed: Freed) -> Removed:
    removed: dict[Family, Decimal] = defaultdict(Decimal)
    for usage in freed:
        removed[usage.region, usage.family] += usage.monthly
    return dict(removed)


class Commitments:
    def __init__(
        self, bill: BillSummary | None, complete: Collection[date] = (), freed_elsewhere: Freed = ()
    ) -> None:
        """Index the bill's last complete week by family and hour.

        `complete` names the bill's complete days, where it is a part of a longer bill.

        `freed_elsewhere` is what other changes free. It counts in the hours that do not show it.
        """
        months = bill.months if bill else ()
        complete = set(complete or (bill.complete_days() if bill else ()))
        days = _representative_days(months, complete)
        self._matching = _platform_shares(months, days)
        self._hours = [(day, hour) for day in days for hour in range(24)]
        # Each in On-Demand value an hour.
        self._uncovered: dict[Family, dict[Slot, Decimal]] = defaultdict(dict)
        self._own: dict[Family, dict[date, Decimal]] = defaultdict(lambda: defaultdict(Decimal))
        self._shared: dict[Family, dict[date, Decimal]] = defaultdict(lambda: defaultdict(Decimal))
        for month in months:
            for spend in (row for row in month.uncovered if row.day in days):
                costs = spend.by_hour or (spend.cost / 24,) * 24
                self._uncovered[spend.region, spend.family] |= {
                    (spend.day, hour): cost for hour, cost in enumerate(costs)
                }
            for covered in (row for row in month.covered if row.day in days):
                scope = self._shared if covered.commitment == "compute_plan" else self._own
                scope[covered.region, covered.family][covered.day] += covered.on_demand_cost / 24
        # The hours in which a family's commitments, or the Compute plans, already go unused.
        self._idle_own: dict[Family, set[Slot]] = defaultdict(set)
        self._idle_shared: set[Slot] = set()
        for month in months:
            for unused in month.unused_commitments:
                if unused.day in days and unused.day in complete:
                    self._note_unused(unused, [unused.day], unused.cost)
                elif unused.day is None and month is months[-1] and month.usage:
                    billed_days = len({row.day for row in month.usage})
                    self._note_unused(unused, days, unused.cost / billed_days)
        ends = {end for month in months[-1:] for end in month.commitment_ends}
        self._ends = tuple(sorted(end for end in ends if days and end >= days[-1]))
        is_hourly = any(row.by_hour for month in months for row in month.uncovered)
        self._elsewhere = {
            slot: _not_yet_shown(freed_elsewhere, slot, is_hourly) for slot in self._hours
        }
        self._stranded_elsewhere = self._stranded({})

    def __bool__(self) -> bool:
        return bool(self._own or self._shared)

    def stranded(self, removed: Removed) -> Decimal:
        """Return the part of `removed` that would not leave the bill, after other clusters."""
        return max(self._stranded(removed) - self._stranded_elsewhere, _ZERO)

    def held_back(self, monthly: Decimal, proposed: Freed, uncommitted: Freed) -> HeldBack | None:
        """Say what to renew, where commitments keep a saving of `monthly` from being made."""
        if not self or monthly < 1:
            return None
        renewals = (self._still_used(freed) for freed in (proposed, uncommitted))
        after_proposals, after_all = map(cents, renewals)
        covered = sum(self._covered_on(day) for day, _ in self._hours) / Decimal(len(self._hours))
        after_proposals = min(after_proposals, cents(covered))
        return HeldBack(
            monthly, self._ends, cents(covered), after_proposals, min(after_all, after_proposals)
        )

    def _covered_on(self, day: date) -> Decimal:
        scopes = (*self._own.values(), *self._shared.values())
        return sum((costs.get(day, _ZERO) for costs in scopes), _ZERO)

    def _still_used(self, freed: Freed) -> Decimal:
        """Return the covered usage of the hour that has the least, once `freed` has gone."""
        removed = as_removed(freed)
        used = (self._covered_on(at[0]) - self._stranded_in(at, removed) for at in self._hours)
        return max(min(used), _ZERO)

    def _stranded(self, removed: Removed) -> Decimal:
        if not (self and (removed or any(self._elsewhere.values()))):
            return _ZERO
        total = sum((self._stranded_in(slot, removed) for slot in self._hours), _ZERO)
        return total / len(self._hours) * HOURS_A_MONTH

    def _stranded_in(self, slot: Slot, monthly: Removed) -> Decimal:
        """Return what `monthly` and the other changes strand in one hour.

        AWS applies a family's own commitments first, and Compute plans to what is left.
        """
        elsewhere = self._elsewhere[slot]
        removed = {
            family: (monthly.get(family, _ZERO) + elsewhere.get(family, _ZERO)) / HOURS_A_MONTH
            for family in {**elsewhere, **monthly}
        }
        day, own = slot[0], _ZERO
        for family, amount in removed.items():
            uncovered = self._uncovered.get(family, {}).get(slot, _ZERO)
            shared = self._shared.get(family, {}).get(day, _ZERO)
            beyond = (uncovered + shared) * self._matching.get(family, 1)
            if slot in self._idle_own.get(family, ()):
                beyond = _ZERO
            own += min(max(amount - beyond, _ZERO), self._own.get(family, {}).get(day, _ZERO))
        room = sum((costs.get(slot, _ZERO) for costs in self._uncovered.values()), _ZERO)
        if slot in self._idle_shared:
            room = _ZERO
        plans = sum((costs.get(day, _ZERO) for costs in self._shared.values()), _ZERO)
        return own + min(max(sum(removed.values()) - own - room, _ZERO), plans)

    def _note_unused(self, unused: UnusedCommitment, days: Sequence[date], daily: Decimal) -> None:
        """Mark the hours with no room: usage that leaves some unused cannot take up more."""
        families = [
            key
            for key in {*self._uncovered, *self._own, *self._shared}
            if unused.region in ("", key[0]) and unused.family in ("", key[1])
        ]
        is_shared = unused.commitment == "compute_plan" and bool(self._shared)
        covers = self._shared if is_shared else self._own
        idle: set[Slot] = set()
        for day in days:
            covered = sum((covers.get(key, {}).get(day, _ZERO) for key in families), _ZERO)
            if unused.by_hour:
                costs, least = enumerate(unused.by_hour), max(covered * _ROUNDING, _CENTS)
                idle.update((day, hour) for hour, cost in costs if cost > least)
            elif covered > 0 and daily > 24 * _CENTS:
                idle.update((day, hour) for hour in range(min(int(daily / covered / _DIP), 24)))
        # Hours with nothing uncovered explain a day's sum, and already give no room.
        if not unused.by_hour and self._runs_out(families, days):
            return
        if is_shared:
            self._idle_shared |= idle
        else:
            for family in families:
                self._idle_own[family] |= idle

    def _runs_out(self, families: Sequence[Family], days: Sequence[date]) -> bool:
        return any(
            not any(self._uncovered.get(family, {}).get((day, hour)) for family in families)
            for day in days
            for hour in range(24)
        )


def _not_yet_shown(freed: Freed, slot: Slot, is_hourly: bool) -> Removed:
    """Return the freed usage that an hour of a bill still has. A daily bill has the day's mean."""
    day, hour = slot
    start = datetime.combine(day, time(hour if is_hourly else 0), UTC)
    span = HOUR if is_hourly else DAY
    removed: dict[Family, Decimal] = defaultdict(Decimal)
    for usage in freed:
        share = min((usage.shown_from - start) / span, 1) if usage.shown_from else 1
        if share > 0:
            removed[usage.region, usage.family] += usage.monthly * Decimal(share)
    return removed


def _representative_days(months: Sequence[BillMonth], complete: Collection[date]) -> list[date]:
    """Return the last complete week, less the days before the newest commitment was bought."""
    covered = dict.fromkeys(sorted({row.day for month in months for row in month.usage}), _ZERO)
    for row in (row for month in months for row in month.covered if row.day in covered):
        covered[row.day] += row.on_demand_cost
    days = list(covered)[-REVIEW_WINDOW.days - PARTIAL_DAYS :]
    rises = (
        day for before, day in pairwise(days) if covered[day] > covered[before] * _NEW_COMMITMENT
    )
    since = max(rises, default=date.min)
    days = [day for day in days if day >= since]
    return ([day for day in days if day in complete] or days)[-REVIEW_WINDOW.days :]


def _platform_shares(months: Sequence[BillMonth], days: Collection[date]) -> dict[Family, Decimal]:
    """Return the share of each family's other usage that is on its reservations' platforms."""
    reserved: dict[Family, set[str]] = defaultdict(set)
    others: dict[Family, list[InstanceUsage]] = defaultdict(list)
    for row in (row for month in months for row in month.usage if row.day in days):
        family = (row.region, row.instance_type.partition(".")[0])
        if row.purchase == "reserved":
            reserved[family].add(row.platform)
        elif row.purchase != "spot" and row.rated_cost:
            others[family].append(row)
    return {
        family: Decimal(sum(row.rated_cost for row in others[family] if row.platform in platforms))
        / sum(row.rated_cost for row in others[family])
        for family, platforms in reserved.items()
        if others[family]
    }

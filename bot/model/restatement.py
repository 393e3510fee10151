"""Tell a restated month of a bill from a part of it.

AWS restates costs, and moves hours between On-Demand, reservations and Savings Plans. It does not
take back a day on which an instance ran. So only what ran is compared, never what it cost.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator
from datetime import date
from decimal import Decimal

from bot.model.bill import BillMonth
from bot.model.text import count

# Fewer hours than one instance's day are a correction.
_INSTANCE_DAY_HOURS = 24
# So is this share of a type's hours, where resource ids show that no instance has gone.
_CORRECTED_SHARE = Decimal("0.01")
_MOST_NAMED = 3
_LONGEST_NAME = 60


def losses(stored: BillMonth, pushed: BillMonth) -> list[str]:
    """List, in words, what would be lost if `pushed` replaced `stored`."""
    lost_days = _days(stored) - _days(pushed)
    if stored.granularity == "monthly" and _days(pushed):
        lost_days = set()  # its one date stands for the whole month
    found = []
    if lost_days:
        found.append(f"{count(len(lost_days), 'day')} ({_named(set(map(str, lost_days)))})")
    # What went with a whole day is not named again.
    found += _lost_instances(stored, pushed, lost_days) or _lost_hours(stored, pushed, lost_days)
    return [*found, *_lost_storage(stored, pushed)]


def _days(month: BillMonth) -> set[date]:
    days = {row.day for row in month.usage if row.hours > 0}
    return days | {row.day for row in month.spend if row.hours > 0}


def _period(day: date, stored: BillMonth) -> date:
    """Return the day, or the month if that is stored as one total and so compared as a whole."""
    return stored.month if stored.granularity == "monthly" else day


def _lost_instances(stored: BillMonth, pushed: BillMonth, lost_days: set[date]) -> list[str]:
    kept = {(_period(row.day, stored), row.instance_id) for row in pushed.spend if row.hours > 0}
    lost = {
        row.instance_id
        for row in stored.spend
        if row.hours > 0
        and row.day not in lost_days
        and (_period(row.day, stored), row.instance_id) not in kept
    }
    if not lost:
        return []
    instances = count(len(lost), "instance")
    if not pushed.spend:
        return [f"the resource ids of {instances}"]
    return [f"some or all days of {instances} ({_named(lost)})"]


def _lost_hours(stored: BillMonth, pushed: BillMonth, lost_days: set[date]) -> list[str]:
    """List the hours lost by type, which is all that shows a lost instance without resource ids."""
    after = _hours_by_type(pushed, stored)
    lost = {}
    for name, days in _hours_by_type(stored, stored).items():
        before = {day: hours for day, hours in days.items() if hours > 0 and day not in lost_days}
        left = after[name]
        fall = sum(max(hours - left[day], Decimal(0)) for day, hours in before.items())
        allowed = Decimal(_INSTANCE_DAY_HOURS)
        if stored.spend:
            allowed = max(allowed, _CORRECTED_SHARE * sum(before.values()))
        if fall >= allowed or any(left[day] <= 0 for day in before):
            lost[name] = fall
    return [f"{sum(lost.values()):,.0f} instance hours ({_named(lost)})"] if lost else []


def _hours_by_type(month: BillMonth, stored: BillMonth) -> dict[str, dict[date, Decimal]]:
    hours: dict[str, dict[date, Decimal]] = defaultdict(lambda: defaultdict(Decimal))
    for row in month.usage:
        hours[f"{row.instance_type} in {row.region}"][_period(row.day, stored)] += row.hours
    return hours


def _lost_storage(stored: BillMonth, pushed: BillMonth) -> Iterator[str]:
    def volumes(month: BillMonth) -> set[str]:
        return {row.volume_id for row in month.volumes if row.gib_months > 0}

    def types(month: BillMonth) -> set[str]:
        return {f"{row.volume_type} in {row.region}" for row in month.storage if row.gib_months > 0}

    if lost := volumes(stored) - volumes(pushed):
        yield f"{count(len(lost), 'volume')} ({_named(lost)})"
    elif lost := types(stored) - types(pushed):
        yield f"EBS storage ({_named(lost)})"


def _named(names: Collection[str]) -> str:
    first = ", ".join(name[:_LONGEST_NAME] for name in sorted(names)[:_MOST_NAMED])
    return f"{first} and {len(names) - _MOST_NAMED:,} more" if len(names) > _MOST_NAMED else first

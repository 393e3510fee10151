"""Schedules in Karpenter's cron dialect: the standard parser of robfig/cron 3.0.1, in UTC.

Unlike most, it has no day 7, no range that wraps, and no `L`, `W` or `#`.
"""

import re
from collections.abc import Iterator
from datetime import UTC, date, datetime, time, timedelta
from functools import lru_cache
from typing import NamedTuple

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_WEEKDAYS = ("sun", "mon", "tue", "wed", "thu", "fri", "sat")
# The parser has `@every` too, but the API server refuses it.
_DESCRIPTORS = {
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
    "@monthly": "0 0 1 * *",
    "@weekly": "0 0 * * 0",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@hourly": "0 * * * *",
}
_NUMBER = re.compile(r"\+?0*([0-9]{1,18})")
_LEAP_YEAR = [date(2028, 1, 1) + timedelta(days=day) for day in range(366)]


class _Field(NamedTuple):
    values: frozenset[int]
    is_star: bool


class Schedule(NamedTuple):
    minutes: _Field
    hours: _Field
    days: _Field
    months: _Field
    weekdays: _Field

    @property
    def repeats_weekly(self) -> bool:
        return len(self.days.values) == 31 and len(self.months.values) == 12

    @property
    def ever_fires(self) -> bool:
        """False for a date that never comes, such as 30 February."""
        return any(map(self.hits_on, _LEAP_YEAR))

    def hits_on(self, day: date) -> list[datetime]:
        """Return the day's hits, in order."""
        by_date = day.day in self.days.values
        by_weekday = day.isoweekday() % 7 in self.weekdays.values
        needs_both = self.days.is_star or self.weekdays.is_star
        matches = (by_date and by_weekday) if needs_both else (by_date or by_weekday)
        if not matches or day.month not in self.months.values:
            return []
        return [
            datetime.combine(day, time(hour, minute), UTC)
            for hour in sorted(self.hours.values)
            for minute in sorted(self.minutes.values)
        ]

    def hits(self, start: date, days: int) -> Iterator[datetime]:
        """Yield the last hit before `start`, and those of so many days from it."""
        earlier = (self.hits_on(start - timedelta(days=back)) for back in range(1, 8 * 366))
        yield from next(filter(None, earlier), [])[-1:]
        for day in range(days):
            yield from self.hits_on(start + timedelta(days=day))


@lru_cache(maxsize=256)
def parse_schedule(text: str) -> Schedule | None:
    """Return None for a schedule that Karpenter cannot read."""
    try:
        minutes, hours, days, months, weekdays = _DESCRIPTORS.get(text.strip(), text).split()
        return Schedule(
            _field(minutes, 0, 59),
            _field(hours, 0, 23),
            _field(days, 1, 31),
            _field(months, 1, 12, _MONTHS),
            _field(weekdays, 0, 6, _WEEKDAYS),
        )
    except ValueError:
        return None


def _field(text: str, least: int, most: int, names: tuple[str, ...] = ()) -> _Field:
    def value(word: str) -> int:
        return least + names.index(word.lower()) if word.lower() in names else _number(word)

    values: set[int] = set()
    is_star = False
    for part in filter(None, text.split(",")):
        span, slash, stride = part.partition("/")
        first, hyphen, last = span.partition("-")
        step = _number(stride) if slash else 1
        if first in ("*", "?"):
            start, end = least, most
            is_star = is_star or step == 1
        elif hyphen:
            start, end = value(first), value(last)
        else:
            start, end = value(first), most if slash else value(first)
        if not (step and least <= start <= end <= most):
            raise ValueError(part)
        values.update(range(start, end + 1, step))
    return _Field(frozenset(values), is_star)


def _number(word: str) -> int:
    if (match := _NUMBER.fullmatch(word)) is None:
        raise ValueError(word)
    return int(match[1])

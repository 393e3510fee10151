"""What a NodePool's disruption budgets really allow (Karpenter, apis/v1/nodepool.go)."""

import math
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from itertools import pairwise
from typing import Literal

from croniter import croniter

from bot.model.duration import parse_duration
from bot.model.karpenter import Budget
from bot.model.record import Record

Reason = Literal["Empty", "Underutilized", "Drifted"]

WEEK = timedelta(days=7)

_Span = tuple[datetime, datetime]


class Window(Record):
    start: datetime
    end: datetime
    nodes: int | None  # at once; None when no budget applies


def week_of(budgets: Sequence[Budget], reason: Reason, nodes: int, now: datetime) -> list[Window]:
    """The seven days from this midnight, UTC, cut wherever the allowance changes."""
    start = now.astimezone(UTC).replace(hour=0, minute=0, second=0, microsecond=0)
    active = [
        (span, _allowed(budget, nodes))
        for budget in budgets
        if not budget.reasons or reason in budget.reasons
        for span in _active_spans(budget, start)
    ]
    edges = sorted({start, start + WEEK, *(edge for span, _ in active for edge in span)})
    windows: list[Window] = []
    for begin, end in pairwise(edges):
        allowed = min((n for (since, until), n in active if since <= begin < until), default=None)
        if windows and windows[-1].nodes == allowed:
            begin = windows.pop().start
        windows.append(Window(begin, end, allowed))
    return windows


def most_at_once(budgets: Sequence[Budget], reason: Reason, nodes: int, now: datetime) -> int:
    """How many nodes may go together at the best hour of the week."""
    allowances = (window.nodes for window in week_of(budgets, reason, nodes, now))
    return max(nodes if allowed is None else min(allowed, nodes) for allowed in allowances)


def _allowed(budget: Budget, nodes: int) -> int:
    """A budget that Karpenter cannot read allows nothing."""
    number = budget.nodes.removesuffix("%")
    if not number.isdecimal() or not _has_valid_schedule(budget):
        return 0
    return int(number) if number == budget.nodes else math.ceil(nodes * int(number) / 100)


@lru_cache(maxsize=256)
def _has_valid_schedule(budget: Budget) -> bool:
    if budget.schedule is None:
        return True
    try:
        parse_duration(budget.duration or "")
    except ValueError:
        return False
    return len(budget.schedule.split()) in (1, 5) and croniter.is_valid(budget.schedule)


@lru_cache(maxsize=256)
def _active_spans(budget: Budget, start: datetime) -> list[_Span]:
    if budget.schedule is None or not _has_valid_schedule(budget):
        return [(start, start + WEEK)]
    length = parse_duration(budget.duration or "")
    spans: list[_Span] = []
    for hit in _hits(budget.schedule, start):
        begin, end = max(hit, start), min(hit + length, start + WEEK)
        if spans and begin <= spans[-1][1]:
            begin = spans.pop()[0]
        if begin < end:
            spans.append((begin, end))
    return spans


def _hits(schedule: str, start: datetime) -> Iterator[datetime]:
    """The last one before the week, and those within it."""
    try:
        cron = croniter(schedule, start)
        hit = cron.get_prev(datetime)
        while hit < start + WEEK:
            yield hit
            hit = cron.get_next(datetime)
    except ValueError:  # a date that never comes, such as 30 February
        return

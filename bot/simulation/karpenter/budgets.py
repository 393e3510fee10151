"""What a NodePool's disruption budgets really allow (Karpenter, apis/v1/nodepool.go)."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import UTC, datetime, time, timedelta
from functools import lru_cache
from itertools import pairwise
from typing import Literal

from bot.model.duration import parse_duration
from bot.model.karpenter import Budget
from bot.model.quantity import is_count, scaled_count
from bot.model.record import Record
from bot.simulation.karpenter.cron import parse_schedule

Reason = Literal["Empty", "Underutilized", "Drifted"]

REASONS: tuple[Reason, ...] = ("Underutilized", "Drifted", "Empty")
WEEK = timedelta(days=7)

_Span = tuple[datetime, datetime]


class BudgetWindow(Record):
    start: datetime
    end: datetime
    nodes: int | None  # at once; None when no budget applies


class Slot(Record):
    """Windows that are alike but for their day."""

    days: tuple[int, ...]  # on which it starts; Monday is 0
    start: time
    length: timedelta
    nodes: int | None


def week_of(
    budgets: Sequence[Budget], reason: Reason, nodes: int, now: datetime
) -> list[BudgetWindow]:
    """Return the seven days from this midnight, UTC, cut wherever the allowance changes."""
    start = now.astimezone(UTC).replace(hour=0, minute=0, second=0, microsecond=0)
    active = [
        (span, _allowed(budget, nodes))
        for budget in budgets
        if _covers(budget, reason)
        for span in _active_spans(budget, start)
    ]
    edges = sorted({start, start + WEEK, *(edge for span, _ in active for edge in span)})
    windows: list[BudgetWindow] = []
    for begin, end in pairwise(edges):
        allowed = min((n for (since, until), n in active if since <= begin < until), default=None)
        if windows and windows[-1].nodes == allowed:
            begin = windows.pop().start
        windows.append(BudgetWindow(begin, end, allowed))
    return windows


def most_at_once(budgets: Sequence[Budget], reason: Reason, nodes: int, now: datetime) -> int:
    """Return how many nodes may go together at the best hour of the week."""
    allowances = (window.nodes for window in week_of(budgets, reason, nodes, now))
    return max(nodes if allowed is None else min(allowed, nodes) for allowed in allowances)


def timetable(budgets: Sequence[Budget], reason: Reason, nodes: int, now: datetime) -> list[Slot]:
    """Return the week as people say it, with no cut at the midnight where it begins."""
    windows = week_of(budgets, reason, nodes, now)
    if len(windows) == 1:
        return [Slot((0,), time(), WEEK, windows[0].nodes)]
    if windows[0].nodes == windows[-1].nodes:
        first, *middle, last = windows
        windows = [*middle, BudgetWindow(last.start, first.end + WEEK, last.nodes)]
    days = defaultdict(list)
    for window in windows:
        days[window.start.time(), window.end - window.start, window.nodes].append(
            window.start.weekday()
        )
    slots = (Slot(tuple(sorted(on)), *alike) for alike, on in days.items())
    return sorted(slots, key=lambda slot: (slot.start, slot.days))


def forbidding(budgets: Sequence[Budget], reason: Reason) -> list[Budget]:
    """Return the budgets that allow no node while they are active."""
    return [
        budget for budget in budgets if _covers(budget, reason) and not _allowed(budget, nodes=1)
    ]


def is_readable(budget: Budget) -> bool:
    return is_count(budget.nodes.removesuffix("%")) and _has_valid_schedule(budget)


def repeats_weekly(budget: Budget) -> bool:
    """Tell whether one week shows all that the budget does."""
    schedule = parse_schedule(budget.schedule or "@daily")
    return schedule is None or schedule.repeats_weekly


def _covers(budget: Budget, reason: Reason) -> bool:
    """Tell whether the budget applies. One that Karpenter cannot read applies to every reason."""
    return not budget.reasons or reason in budget.reasons or not is_readable(budget)


def _allowed(budget: Budget, nodes: int) -> int:
    """Return how many nodes the budget lets go: none, if Karpenter cannot read it."""
    return (scaled_count(budget.nodes, nodes) or 0) if is_readable(budget) else 0


@lru_cache(maxsize=256)
def _has_valid_schedule(budget: Budget) -> bool:
    if budget.schedule is None:
        return True
    try:
        parse_duration(budget.duration or "")
    except ValueError:
        return False
    return parse_schedule(budget.schedule) is not None


@lru_cache(maxsize=256)
def _active_spans(budget: Budget, start: datetime) -> list[_Span]:
    schedule = parse_schedule(budget.schedule or "") if is_readable(budget) else None
    # With no next hit, Karpenter takes the year 1 for it, and so finds the budget active.
    if schedule is None or not schedule.ever_fires:
        return [(start, start + WEEK)]
    length = parse_duration(budget.duration or "")
    spans: list[_Span] = []
    for hit in schedule.hits(start.date(), WEEK.days):
        begin, end = max(hit, start), hit + min(length, start + WEEK - hit)
        if spans and begin <= spans[-1][1]:
            begin = spans.pop()[0]
        if begin < end:
            spans.append((begin, end))
    return spans

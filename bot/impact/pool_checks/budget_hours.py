"""Findings about what a NodePool's disruption budgets allow, hour by hour in UTC."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import date, datetime, timedelta

from bot.model.duration import HOUR
from bot.model.karpenter import Budget
from bot.model.review import Finding
from bot.model.text import code, count, listed
from bot.simulation.karpenter.budgets import (
    REASONS,
    WEEK,
    Reason,
    Slot,
    forbidding,
    is_readable,
    repeats_weekly,
    timetable,
)
from bot.simulation.pool import KarpenterPool

_DAYS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")
_MOST_SLOTS = 4

_Timetables = dict[Reason, list[Slot]]


def budget_blocks_consolidation(pool: KarpenterPool, nodes: int = 0) -> Iterator[Finding]:
    blocked = [reason for reason, slots in _timetables(pool, nodes).items() if _always(slots, 0)]
    if "Underutilized" not in blocked:
        return
    culprits = listed(
        _spelt(budget) + ("" if is_readable(budget) else " (which Karpenter cannot read)")
        for budget in forbidding(pool.spec.budgets, "Underutilized")
    )
    others = " or ".join(code(reason) for reason in blocked if reason != "Underutilized")
    detail = (
        f"Because of {culprits}, no `Underutilized` node may go at any hour of the coming week"
        f"{others and f', nor any {others} one'}. No other change brings consolidation until the "
        "budgets allow at least one node for some hours."
    )
    yield Finding("budget-blocks-consolidation", "saving", "budgets", None, detail)


def budget_gap(pool: KarpenterPool, nodes: int = 0) -> Iterator[Finding]:
    """Find the reasons and hours that no budget covers, in which nothing limits Karpenter."""
    timetables = _timetables(pool, nodes)
    if not (gaps := _gaps(pool, timetables)):
        return
    unlimited = listed(f"{code(reason)} is unlimited {_share(gaps[reason])}" for reason in gaps)
    cure = f"Add {_spelt(Budget())} to cap every reason at all hours"
    reason, slots = next(iter(gaps.items()))
    if not _always(slots, None) and all(map(repeats_weekly, pool.spec.budgets)):
        closed = listed((_spelt(_closing(slot, reason)) for slot in slots), _MOST_SLOTS)
        cure += f", and {closed} if those hours were meant to be closed"
    detail = (
        f"Where no budget applies, Karpenter may disrupt every node at once: {unlimited}. "
        f"{_in_words(timetables)} {cure}."
    )
    yield Finding("budget-gap", "reliability", "budgets", None, detail)


def budget_schedule(pool: KarpenterPool) -> Iterator[Finding]:
    timetables = _timetables(pool)
    if any(len(slots) > 1 for slots in timetables.values()) and not _gaps(pool, timetables):
        detail = (
            f"{_in_words(timetables)} Karpenter reads schedules in UTC only, so shift any that "
            "was written in local time."
        )
        yield Finding("budget-schedule", "notice", "budgets", None, detail)


def allowances(pool: KarpenterPool, nodes: int) -> str:
    return _in_words(_timetables(pool, nodes))


def _timetables(pool: KarpenterPool, nodes: int = 0) -> _Timetables:
    """Return the week's allowances by reason, for so many `nodes` or the pool's own."""
    budgets, nodes = pool.spec.budgets, nodes or len(pool.hosts)
    # Any percentage of no nodes is 0, which would say nothing of the budget.
    reasons = REASONS if nodes else ()
    return {reason: timetable(budgets, reason, nodes, pool.cluster.now) for reason in reasons}


def _gaps(pool: KarpenterPool, timetables: _Timetables) -> _Timetables:
    """Return the unlimited hours of the reasons that evict pods."""
    consolidates = pool.spec.evicts_to_consolidate and pool.spec.replicas is None
    evicting = ("Underutilized", "Drifted") if consolidates else ("Drifted",)
    unlimited = {
        reason: [slot for slot in slots if slot.nodes is None]
        for reason, slots in timetables.items()
        if reason in evicting
    }
    return {reason: slots for reason, slots in unlimited.items() if slots}


def _always(slots: Sequence[Slot], nodes: int | None) -> bool:
    return (slots[0].length, slots[0].nodes) == (WEEK, nodes)


def _share(slots: Sequence[Slot]) -> str:
    if _always(slots, None):
        return "all day"
    hours = sum(slot.length / HOUR * len(slot.days) for slot in slots)
    daily = all(len(slot.days) == len(_DAYS) for slot in slots)
    hours, span = (hours / len(_DAYS), "day") if daily else (hours, "week")
    return f"for {hours:.4g} {'hour' if hours == 1 else 'hours'} a {span}"


def _in_words(timetables: _Timetables) -> str:
    reasons = defaultdict(list)
    for reason, slots in timetables.items():
        reasons[slots_in_words(slots)].append(code(reason))
    clauses = (f"for {listed(alike)}, {allowance}" for allowance, alike in reasons.items())
    return f"In UTC, this week's budgets allow: {'; '.join(clauses)}."


def slots_in_words(slots: Sequence[Slot]) -> str:
    return listed(map(_slot_in_words, slots), _MOST_SLOTS)


def _slot_in_words(slot: Slot) -> str:
    nodes = "any number" if slot.nodes is None else count(slot.nodes, "node")
    if slot.length == WEEK:
        return f"{nodes} at all hours"
    end = datetime.combine(date.min, slot.start) + slot.length
    if slot.length >= timedelta(days=1) and len(slot.days) == 1:
        first, last = slot.days[0], (slot.days[0] + (end.date() - date.min).days) % len(_DAYS)
        return f"{nodes} from {_DAYS[first]} {slot.start:%H:%M} to {_DAYS[last]} {end:%H:%M}"
    days = "" if len(slot.days) == len(_DAYS) else f" ({_days_in_words(slot.days)})"
    return f"{nodes} from {slot.start:%H:%M} to {end:%H:%M}{days}"


def _days_in_words(days: Sequence[int]) -> str:
    if len(days) > 2 and days[-1] - days[0] == len(days) - 1:
        return f"{_DAYS[days[0]]} to {_DAYS[days[-1]]}"
    return ", ".join(_DAYS[day] for day in days)


def _closing(slot: Slot, reason: Reason) -> Budget:
    cron_days = sorted((day + 1) % len(_DAYS) for day in slot.days)  # Sunday is 0
    days = "*" if len(cron_days) == len(_DAYS) else ",".join(map(str, cron_days))
    hours, minutes = divmod(slot.length // timedelta(minutes=1), 60)
    duration = f"{hours}h{minutes}m" if minutes else f"{hours}h"
    return Budget("0", (reason,), f"{slot.start.minute} {slot.start.hour} * * {days}", duration)


def _spelt(budget: Budget) -> str:
    return code(str(budget))

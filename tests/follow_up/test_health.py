from datetime import timedelta

import pytest
from msgspec.structs import replace

from bot.model.history import History
from tests.follow_up.timeline import EVER, KINDS, Run, Timeline
from tests.support.objects import NOW, node, pod, report


def rises(until=3, **fields):
    return [rise.what for rise in Timeline(**fields).until(until).rises]


def test_a_rise_in_pending_pods_is_seen_at_the_next_review_and_kept_as_first_seen():
    timeline = Timeline(pending=lambda day: 0 if day < 1 else 6 if day < 2 else 50)
    [rise] = timeline.until(1.5).rises
    assert (rise.what, rise.before.pending_pods, rise.after.pending_pods) == ("pending_pods", 0, 6)
    assert timeline.until(12).rises == (rise,)


@pytest.mark.parametrize(
    "pending",
    [
        lambda day: 6,
        lambda day: 40 * (day == 1),  # one report
        lambda day: 20 if day < 1 else 24,
        lambda day: 9 * (day % 1 < 0.5),  # every night, before and after
    ],
)
def test_pending_pods_that_are_usual_or_brief_are_no_rise(pending):
    assert rises(pending=pending) == []


@pytest.mark.parametrize(
    ("restarts", "expected"),
    [
        (lambda day: [(5, False)] * 2 * (day > 1), ["restarts"]),
        (lambda day: [(300, True)] * 2 * (day == 2), ["oom_kills"]),
        (lambda day: [(5, False)] * 9 * (day == 1), []),  # once, as the nodes were replaced
        (lambda day: [(5, True)] * 9, []),  # as before
        (lambda day: [(5, True)] * (day > 1), []),  # one container may be chance
        (lambda day: [(2000, True)] * 9 * (day > 1), []),  # long ago
        (lambda day: [(5, True)] * 9 if day > 1 else None, []),  # an older agent did not tell
    ],
)
def test_restarts_and_oom_kills_rise_when_well_above_the_week_before(restarts, expected):
    assert rises(restarts=restarts) == expected


def test_a_change_that_is_not_live_is_not_blamed():
    assert rises(live=(EVER, EVER), pending=lambda day: 9 * (day > 1)) == []


def test_an_unknown_baseline_is_not_taken_for_zero():
    def kinds(day):
        return KINDS if day > 0.4 else ("Node", "NodePool")

    fields = {"pending": lambda day: 9, "interruptions": (1, 1.1, 1.2, 1.3)}
    assert rises(runs=[Run(4, spot=True)], kinds=kinds, **fields) == []


@pytest.mark.parametrize(
    ("days", "expected"),
    [
        ((1, 1.1, 1.2), ["interruptions"]),
        ((1, 2), []),
        (tuple(n / 2 for n in range(-14, 6)), []),
        ((-5, -2, *(1 + n / 10 for n in range(8))), ["interruptions"]),
    ],
)
def test_interruptions_rise_when_well_above_their_old_rate(days, expected):
    assert rises(runs=[Run(4, spot=True)], interruptions=days) == expected


@pytest.mark.parametrize(("number", "expected"), [(5, []), (9, ["interruptions"])])
def test_new_spot_nodes_may_be_interrupted_as_often_as_is_ordinary(number, expected):
    runs = [Run(4, end=0.5), Run(300, start=0.5, spot=True)]
    days = tuple(1 + step / 4 for step in range(number))
    assert rises(runs=runs, interruptions=days) == expected


def test_the_history_counts_only_pods_that_have_waited_for_long():
    taken = replace(report(node(), pod(), pod("old-0", None), pod("new-0", None)), taken_at=NOW)
    just_now = NOW - timedelta(minutes=1)
    pods = tuple(
        replace(own, created_at=just_now) if own.name == "new-0" else own for own in taken.pods
    )
    assert History.of([replace(taken, pods=pods)]).loads[0].pending == 1
    assert History.of([replace(taken, kinds=("Node",))]).loads[0].pending is None

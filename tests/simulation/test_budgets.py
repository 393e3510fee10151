from datetime import UTC, datetime

import pytest

from bot.model.karpenter import Budget
from bot.simulation.karpenter.budgets import is_readable, most_at_once, week_of
from tests.support.objects import NOW


@pytest.mark.parametrize(
    ("budgets", "allowed"),
    [
        ([Budget("10%")], 2),
        ([Budget("50%"), Budget("3")], 3),
        ([Budget("0", ("Drifted",))], 11),
        ([Budget("0", (), "0 9 * * *", "8h")], 11),
        ([Budget("0", (), "@daily", "24h")], 0),
        ([Budget("0", (), "0 9 * * *", "12h"), Budget("0", (), "0 21 * * *", "12h")], 0),
        ([Budget("5", (), "whenever", "1h")], 0),
        ([Budget("0", (), "0 0 30 2 *", "1h")], 0),
        ([Budget("5", ("Drifted",), "0 0 * * sat-sun", "24h")], 0),
    ],
)
def test_the_smallest_active_budget_wins(budgets, allowed):
    assert most_at_once(budgets, "Underutilized", 11, NOW) == allowed


def test_a_window_that_began_yesterday_is_still_open():
    windows = week_of([Budget("0", (), "0 22 * * *", "4h")], "Empty", 5, NOW)[:3]
    assert [(w.start.hour, w.end.hour, w.nodes) for w in windows] == [
        (0, 2, 0),
        (2, 22, None),
        (22, 2, 0),
    ]


@pytest.mark.parametrize(
    "schedule",
    [
        "0 0 * * sat-sun",
        "0 0 * * 7",
        "0 0 * * 1-7",
        "0 22-2 * * *",
        "0 24 * * *",
        "0 0 0 * *",
        "0 0 L * *",
        "0 0 15W * *",
        "0 0 * * mon#1",
        "0 0 * * monday",
        "*/0 0 * * *",
        "*/2/2 0 * * *",
        "1-2-3 0 * * *",
        "0 0 0 * * *",
        "0 0 * *",
        "@Daily",
        "@daily 0",
        "CRON_TZ=Asia/Tokyo 0 9 * * *",
    ],
)
def test_karpenter_cannot_read(schedule):
    assert not is_readable(Budget("1", (), schedule, "1h"))


@pytest.mark.parametrize(
    ("schedule", "days"),
    [
        ("0 0 * * SAT,sun", [28, 29]),
        ("0 0 ? * mon-wed", [30, 1, 2]),
        ("0 0 * * 3/2", [2, 4]),
        ("0 0 * * */3", [28, 29, 2]),
        ("0 0 * dec thu-sat", [3, 4]),
        ("0 0 1 * fri", [1, 4]),
        ("0 0 */2 * mon", [29, 30, 1, 3]),
        ("0 0 */1 * mon", [30]),
        ("0 0 1-31 * mon", [28, 29, 30, 1, 2, 3, 4]),
        ("+0 00 2,,3, * *", [2, 3]),
        ("@weekly", [29]),
        ("@monthly", [1]),
        ("@yearly", []),
    ],
)
def test_a_schedule_opens_on_the_days_that_karpenter_reads(schedule, days):
    saturday = datetime(2026, 11, 28, tzinfo=UTC)
    windows = week_of([Budget("0", (), schedule, "1h")], "Empty", 5, saturday)
    assert [window.start.day for window in windows if window.nodes == 0] == days

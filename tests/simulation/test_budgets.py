import pytest

from bot.model.karpenter import Budget
from bot.simulation.karpenter.budgets import most_at_once, week_of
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
        ([Budget("0", (), "0 0 30 2 *", "1h")], 11),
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

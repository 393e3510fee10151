import pytest

from tests.support.objects import node, node_pool
from tests.support.settings_findings import found

NODES = [node(f"n{index}") for index in range(10)]
ALWAYS = {"nodes": "10%"}


def budget(nodes, schedule, duration, *reasons):
    return {"nodes": nodes, "schedule": schedule, "duration": duration, "reasons": list(reasons)}


def detail(code, *budgets):
    finding = found(code, node_pool(budgets=list(budgets)), NODES)
    return finding and finding.detail


BY_DAY = budget("20%", "0 6 * * *", "20h", "Empty")
BY_NIGHT = budget("20%", "0 2 * * *", "4h", "Empty", "Underutilized")


def test_hours_that_no_budget_covers_are_unlimited_not_forbidden():
    words = detail("budget-gap", BY_DAY, BY_NIGHT)
    assert "`Underutilized` is unlimited for 20 hours a day" in words
    assert "`Drifted` is unlimited all day" in words
    assert "2 nodes from 02:00 to 06:00 and any number from 06:00 to 02:00" in words
    assert '{nodes: "0", reasons: [Underutilized], schedule: "0 6 * * *", duration: 20h}' in words


def test_the_suggested_budgets_close_the_gap():
    closed = [BY_DAY, BY_NIGHT, ALWAYS, budget("0", "0 6 * * *", "20h", "Underutilized")]
    assert not detail("budget-gap", *closed)
    assert "0 nodes from 06:00 to 02:00" in detail("budget-schedule", *closed)


def test_a_weekend_gap_is_one_stretch():
    words = detail("budget-gap", budget("1", "0 0 * * 1-5", "24h"))
    assert "48 hours a week" in words
    assert "any number from Sat 00:00 to Mon 00:00" in words
    assert 'schedule: "0 0 * * 6", duration: 48h' in words


def test_a_monthly_budget_gets_no_weekly_window():
    assert 'nodes: "0"' not in detail("budget-gap", budget("1", "0 0 10 * *", "4h"))


def test_office_hours_are_shown_in_utc():
    words = detail("budget-schedule", ALWAYS, budget("0", "0 9 * * mon-fri", "8h"))
    assert "0 nodes from 09:00 to 17:00 (Mon to Fri)" in words
    assert "1 node from Fri 17:00 to Mon 09:00" in words


@pytest.mark.parametrize("code", ["budget-gap", "budget-schedule", "budget-blocks-consolidation"])
def test_the_default_budget_needs_no_comment(code):
    assert not detail(code, ALWAYS)


def test_a_permanent_zero_is_named():
    words = detail("budget-blocks-consolidation", ALWAYS, {"nodes": "0"})
    assert 'Because of `{nodes: "0"}`, no `Underutilized` node' in words
    assert "nor any `Drifted` or `Empty` one" in words


def test_a_schedule_that_karpenter_cannot_read_allows_nothing():
    assert "cannot read" in detail("budget-blocks-consolidation", budget("5", "0 25 * * *", "1h"))


@pytest.mark.parametrize(
    "zero", [budget("0", "0 1 * * *", "23h"), {"nodes": "0", "reasons": ["Drifted"]}]
)
def test_a_zero_with_an_open_hour_or_another_reason_does_not_block(zero):
    assert not detail("budget-blocks-consolidation", ALWAYS, zero)

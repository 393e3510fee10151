from datetime import date
from decimal import Decimal

import pytest

from bot.model.board import Board, MergedChange, PoolOutcome, Status
from bot.model.commitments import HeldBack
from bot.model.fleet import Fleet, FleetCluster, FleetMonth, Progress
from bot.model.predictions import FollowUp
from bot.model.review import Savings
from renderers import fleet as views
from renderers import markdown
from tests.follow_up.timeline import OFFER, at

SAVINGS, SPEND = Savings(Decimal(200), Decimal(400)), Decimal(920)
PROGRESS = Progress(Decimal(100), Decimal(50), Decimal(30))


def fleet_of(clusters):
    held = HeldBack(Decimal(70), (date(2027, 3, 1),), Decimal(3), Decimal(2), Decimal(1))
    months = (FleetMonth(date(2026, 12, 1), SPEND, Decimal(400), PROGRESS),)
    return Fleet("USD", SPEND, SAVINGS, tuple(clusters), (), held, (), PROGRESS, months)


def test_the_issue_has_each_saving_as_money_and_as_a_share_of_the_spend_before_any():
    cluster = FleetCluster("dev", 1, SPEND, SAVINGS, progress=PROGRESS, url="https://example.com/1")
    issue = views.as_issue(fleet_of([cluster, FleetCluster("prod", 2, error="@ann <b>")]))
    figures = "$920 | $400 (40%) | $100 (10%) | $50 (5%) | $30 (3%) |"
    assert f"[`dev`](https://example.com/1) | 1 | {figures}" in issue
    assert f"2026-12 | {figures}" in issue
    assert all(text in issue for text in ("```mermaid", "2027-03-01", "`@ann <b>`"))


@pytest.mark.parametrize(
    ("statuses", "follow_up", "step"),
    [
        ([Status.OPEN, Status.STAGED], None, "Merge 1 change"),
        ([Status.HELD], None, "See what holds 1 change"),
        ([Status.STOPPED], None, "Its rollout is stopped"),
        ([Status.MERGED, Status.HELD], {"stage": "live"}, "Wait for the bill"),
        ([Status.HELD], {"stage": "overdue"}, "Deploy what was merged"),
        ([Status.OPEN], {"revert": "open", "revert_number": 7}, "[Decide on a revert](pull/7)"),
        ([Status.CLOSED], {"stage": "reverted", "revert": "merged"}, ""),
    ],
)
def test_the_next_step_is_one_that_the_reader_can_take(statuses, follow_up, step):
    rows = tuple(PoolOutcome(OFFER.pool, "branch", status, "") for status in statuses)
    merged = (MergedChange("pull/3", OFFER, FollowUp(at(0), **follow_up)),) if follow_up else ()
    assert views.next_step(Board("dev", (), rows, merged)) == step


def test_the_issue_of_a_large_fleet_fits():
    clusters = [FleetCluster(f"{'c' * 90}{n}", 1, SPEND, SAVINGS) for n in range(1000)]
    assert len(views.as_issue(fleet_of(clusters)).encode()) <= markdown.ROOM

from datetime import date
from decimal import Decimal

from bot.model.commitments import HeldBack
from bot.model.fleet import Fleet, FleetCluster, FleetMonth, Progress
from bot.model.review import Savings
from renderers import fleet as views
from renderers import markdown

SAVINGS, SPEND = Savings(Decimal(200), Decimal(400)), Decimal(1000)
PROGRESS = Progress(Decimal(100), Decimal(50), Decimal(30))


def fleet_of(clusters):
    held = HeldBack(Decimal(70), (date(2027, 3, 1),), Decimal(3), Decimal(2), Decimal(1))
    months = (FleetMonth(date(2026, 12, 1), SPEND, Decimal(400), PROGRESS),)
    return Fleet("USD", SPEND, SAVINGS, tuple(clusters), (), held, (), PROGRESS, months)


def test_the_issue_has_each_saving_as_money_and_as_a_share():
    cluster = FleetCluster("dev", 1, SPEND, SAVINGS, progress=PROGRESS, url="https://example.com/1")
    issue = views.as_issue(fleet_of([cluster, FleetCluster("prod", 2, error="@ann <b>")]))
    figures = "$1,000 | $400 (40%) | $100 (10%) | $50 (5%) | $30 (3%) |"
    assert f"[`dev`](https://example.com/1) | 1 | {figures}" in issue
    assert f"2026-12 | {figures}" in issue
    assert all(text in issue for text in ("```mermaid", "2027-03-01", "`@ann <b>`"))


def test_the_issue_of_a_large_fleet_fits():
    clusters = [FleetCluster(f"{'c' * 90}{n}", 1, SPEND, SAVINGS) for n in range(1000)]
    assert len(views.as_issue(fleet_of(clusters)).encode()) <= markdown.ROOM

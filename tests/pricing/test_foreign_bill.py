"""A bill that names instances, and none of the cluster's."""

from datetime import date, timedelta
from decimal import Decimal

import pytest
from msgspec.structs import replace

from bot.model.bill import InstanceSpend, VolumeSpend
from bot.model.history import History
from bot.model.report import Volume
from bot.pricing.foreign_bill import foreign_bill_warning
from bot.review.explain import explain
from renderers import document
from renderers import plan as plan_views
from renderers import review as review_views
from renderers.blockers import explanation_blocks
from renderers.dashboard.analysis import data
from tests.follow_up.timeline import Timeline
from tests.levers.clusters import APPS
from tests.review.plan.plans import change, plan
from tests.support.objects import SIZE, node, node_class, node_pool, report
from tests.support.reviews import RATES, bill, cluster_of, earlier, review, usage

SAID = "probably not the cluster's bill"
OVERSIZED = [
    node_pool("general", {SIZE: ["4xlarge"]}, policy="WhenEmpty"),
    [node(name, "m6i.4xlarge") for name in "abc"],
    APPS,
]


def naming(*instance_ids, days=(5, 6, 7), hours=96, **month):
    """A bill of 96 instance hours a day, with `hours` of them under each of these ids."""
    rows = [usage(name, rate, day=day) for name, rate in RATES.items() for day in days]
    spend = tuple(
        InstanceSpend(date(2026, 9, day), instance_id, Decimal(hours), Decimal(1))
        for day in days
        for instance_id in instance_ids
    )
    return bill({}, extra=rows, spend=spend, **month)


@pytest.mark.parametrize(
    ("account", "age_hours", "is_foreign"),
    [
        (naming("i-other"), 72, True),
        (naming("i-other", days=[7]), 72, True),
        (naming("i-other", "i-a"), 72, False),
        (naming(), 72, False),
        (naming("i-other", hours=48), 72, False),
        (naming("i-other"), 6, False),
        (naming("i-other"), 30, False),
        (naming("i-other", days=range(1, 31), granularity="monthly"), 72, False),
        (None, 72, False),
    ],
    ids=[
        "another account",
        "one day of another account",
        "the payer's",
        "no ids",
        "ids for some accounts only",
        "nodes newer than the bill",
        "nodes of the bill's last day",
        "a monthly report that may have ended before the nodes began",
        "no bill",
    ],
)
def test_only_a_bill_that_should_name_a_node_is_doubted(account, age_hours, is_foreign):
    cluster = cluster_of(node("a", age=timedelta(hours=age_hours)), bill=account)
    assert bool(cluster.bill_warning) == is_foreign


@pytest.mark.parametrize(("billed", "is_foreign"), [("i-gone", False), ("i-other", True)])
def test_a_departed_node_tells_either_way(billed, is_foreign):
    young = node("a", age=timedelta(hours=1))
    cluster = cluster_of(young, bill=naming(billed), earlier=[earlier(40, node("gone"))])
    assert bool(cluster.bill_warning) == is_foreign


def test_a_volume_of_the_cluster_shows_that_the_bill_is_its_own():
    ours = replace(report(node("a")), volumes=(Volume("data", handle="vol-1"),))
    volumes = (VolumeSpend("vol-1", "us-east-1", "gp3", Decimal(1), Decimal(1)),)
    assert foreign_bill_warning(naming("i-other"), ours, History())
    assert not foreign_bill_warning(naming("i-other", volumes=volumes), ours, History())


@pytest.mark.parametrize(("billed", "is_foreign"), [("i-a", False), ("i-other", True)])
def test_every_page_with_a_figure_says_it(billed, is_foreign):
    account = naming(billed)
    found = review(OVERSIZED, bill=account)
    assert {item.status for item in found.opportunities} == {
        "blocked" if is_foreign else "proposed"
    }
    explained = explain("a", cluster_of(OVERSIZED, bill=account))
    larger = change(node_class(), node_class(kubelet={"systemReserved": {"cpu": "2"}}))
    planned = plan(larger, bill=account)
    pages = [
        review_views.as_text(found),
        review_views.as_markdown(found),
        review_views.as_json(found),
        document.as_markdown(data(found)),
        document.as_json(explained),
        document.as_text(explanation_blocks(explained)),
        document.as_json(planned),
        plan_views.title([planned]),
        plan_views.summary([planned]),
    ]
    assert [SAID in " ".join(page.split()) for page in pages] == [is_foreign] * len(pages)


def test_no_saving_is_realised_on_it():
    def of_strangers(account):
        months = (
            replace(
                month,
                spend=tuple(
                    InstanceSpend(row.day, "i-other", row.hours, row.amortized_cost)
                    for row in month.usage
                ),
            )
            for month in account.months
        )
        return replace(account, months=tuple(months))

    assert Timeline(edit_bill=of_strangers).until(14).billed_monthly_saving is None

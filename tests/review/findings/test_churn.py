"""Churn as the events and the bill show it, and for node groups."""

from datetime import timedelta
from decimal import Decimal

import pytest
from msgspec.structs import replace

from bot.model.bill import BriefInstances
from tests.support.objects import (
    NOW,
    cluster_autoscaler,
    event,
    group_node,
    node,
    node_pool,
    pod,
    report,
)
from tests.support.reviews import bill, codes_of, earlier, pool_review, usage
from tests.support.settings_findings import found

CHURN = "consolidation-churn"


def rounds(launched=(50, 45, 40), each=2, reason="Empty"):
    return [
        event(name, message, on=f"general-{minutes}x{index}", kind="NodeClaim", minutes=age)
        for minutes in launched
        for index in range(each)
        for name, message, age in (
            ("Launched", "", minutes),
            ("DisruptionTerminating", f"Disrupting NodeClaim: {reason}", minutes - 4),
        )
    ]


@pytest.mark.parametrize(
    ("after", "events", "raised_to"),
    [
        ("30s", rounds(), "`10m`"),
        ("12m", rounds((50, 35, 20)), "`30m`"),
        ("10m", rounds(), None),
        ("30s", rounds(each=1), None),
        pytest.param("30s", rounds((50,), each=9), None, id="one batch"),
        pytest.param("30s", rounds((500, 300, 100)), None, id="rare batches"),
        pytest.param("30s", rounds()[1::2], None, id="a scale-down of old nodes"),
        ("30s", rounds(reason="Drifted"), None),
    ],
)
def test_rounds_of_empty_nodes_need_a_wait_longer_than_their_gap(after, events, raised_to):
    finding = found(CHURN, node_pool(policy="WhenEmpty", after=after), node(), events)
    assert (raised_to in finding.detail) if raised_to else finding is None


@pytest.mark.parametrize(
    ("pool", "cluster", "instances", "days_ago", "fires"),
    [
        ("general", "", 24, 1, True),
        ("general", "", 23, 1, False),
        ("other", "", 500, 1, False),
        ("general", "elsewhere", 500, 1, False),
        ("general", "", 500, 5, False),
    ],
)
def test_the_bill_alone_shows_churn(pool, cluster, instances, days_ago, fires):
    day = NOW.date() - timedelta(days=days_ago)
    brief = BriefInstances(day, cluster, pool, Decimal(instances), Decimal(2), Decimal(1))
    latest = replace(usage("m6i.xlarge", "0.2"), day=NOW.date() - timedelta(days=1))
    billed = bill({}, extra=[latest], brief_instances=(brief,))
    assert bool(found(CHURN, node_pool(), node(), bill=billed)) == fires


@pytest.mark.parametrize(
    ("flags", "fires"), [(["--scale-down-unneeded-time=1m"], True), ([], False)]
)
def test_a_group_churns_under_a_short_unneeded_time(flags, fires):
    group = [cluster_autoscaler(*flags), group_node()]
    gone = report([group_node(f"gone-{n}", age=timedelta(minutes=20)) for n in range(5)]).nodes
    before = [replace(report(group), departed=gone)]
    finding = found(CHURN, group, name="workers", earlier=before)
    assert (finding and finding.field) == ("--scale-down-unneeded-time" if fires else None)


def test_a_pool_that_churns_is_not_sized_from_a_snapshot():
    objects = [node_pool(policy="WhenEmpty"), node("a"), node("b"), pod(), pod("api-0", "b")]
    assert pool_review(objects).recommendation
    churning = pool_review(objects, rounds())
    assert (churning.recommendation, codes_of(churning.reasons)) == (None, ["churning"])
    assert pool_review(objects, rounds(), earlier=[earlier(30, objects)]).recommendation

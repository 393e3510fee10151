from datetime import timedelta

import pytest

from bot.model.difference import Difference, Fault
from bot.review.plan import plan_for
from tests.review.plan.plans import (
    SHOP,
    STALE_AFTER,
    TAINT,
    change,
    edit,
    plan,
    requiring,
    said,
)
from tests.support.objects import FAMILY, NOW, node_pool, pod

HARMLESS = requiring({FAMILY: ["m6i", "m7i"]})


def test_a_stale_report_never_passes():
    assert plan(HARMLESS, now=NOW + STALE_AFTER).conclusion == "success"
    found = plan(HARMLESS, now=NOW + timedelta(hours=7))
    assert found.conclusion == "neutral"
    assert "7 hours old" in found.unknown[0]


@pytest.mark.parametrize("kind", ["Node", "Pod", "NodePool", "NodeClaim", "EC2NodeClass"])
def test_a_report_that_lacks_what_is_needed_neither_passes_nor_fails(kind):
    found = plan(HARMLESS, without=[kind])
    assert found.conclusion == "neutral"
    assert any(f"Without {kind} objects" in each for each in found.unknown)


def test_without_the_live_pool_no_number_is_claimed():
    [pool] = plan(edit(template=TAINT), without=["NodePool"]).pools
    assert (pool.node_count, pool.nodes_replaced, pool.monthly_change) == (3, None, None)


def test_without_a_report_only_a_fault_decides():
    assert plan_for("prod", HARMLESS, None, STALE_AFTER).conclusion == "neutral"
    faulty = change(node_pool(), None, (Fault("spec", "It is missing."),))
    assert plan_for("prod", faulty, None, STALE_AFTER).conclusion == "failure"


def test_what_could_not_be_rendered_is_passed_on():
    found = plan(HARMLESS + Difference(unknown=("A chart failed.",)))
    assert (found.conclusion, found.unknown) == ("neutral", ("A chart failed.",))


def test_long_lists_are_cut_short():
    pods = [pod(f"app{index}-0", cpu="1m") for index in range(40)]
    assert "and 36 more" in said(plan(edit(template=TAINT), SHOP, pods), "stranded")


def test_a_report_from_the_future_never_passes():
    assert plan(edit(weight=1), now=NOW - timedelta(days=1)).conclusion == "neutral"

from datetime import timedelta

import pytest

from bot.model.difference import Difference, Fault
from bot.review.plan import plan_for
from tests.review.plan.plans import (
    ROLLS,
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


def test_a_stale_report_cannot_clear_a_change_that_replaces_nodes():
    assert plan(edit(**ROLLS), now=NOW + timedelta(hours=7)).conclusion == "action_required"


@pytest.mark.parametrize(
    ("kind", "conclusion"),
    [
        ("Node", "action_required"),
        ("Pod", "action_required"),
        ("NodePool", "action_required"),
        ("NodeClaim", "neutral"),
        ("EC2NodeClass", "neutral"),
    ],
)
def test_a_report_that_lacks_what_is_needed_neither_passes_nor_fails(kind, conclusion):
    found = plan(HARMLESS, without=[kind])
    assert found.conclusion == conclusion
    assert any(f"Without {kind} objects" in text for text in found.unknown)


def test_an_unknown_cost_alone_is_neutral():
    assert plan(HARMLESS, bill=None).conclusion == "neutral"


def test_without_the_live_pool_no_number_is_claimed():
    [pool] = plan(edit(template=TAINT), without=["NodePool"]).pools
    assert (pool.node_count, pool.nodes_replaced, pool.monthly_change) == (3, None, None)


def test_without_a_report_only_a_fault_decides():
    assert plan_for("prod", HARMLESS, None, STALE_AFTER).conclusion == "action_required"
    faulty = change(node_pool(), None, (Fault("spec", "It is missing."),))
    assert plan_for("prod", faulty, None, STALE_AFTER).conclusion == "failure"


def test_what_could_not_be_rendered_is_passed_on():
    found = plan(HARMLESS + Difference(unknown=("A chart failed.",)))
    assert (found.conclusion, found.unknown) == ("action_required", ("A chart failed.",))


def test_long_lists_are_cut_short():
    pods = [pod(f"app{index}-0", cpu="1m") for index in range(40)]
    assert "and 36 more" in said(plan(edit(template=TAINT), SHOP, pods), "stranded")


def test_a_report_from_the_future_never_passes():
    assert plan(edit(weight=1), now=NOW - timedelta(days=1)).conclusion == "neutral"

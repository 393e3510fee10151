import pytest

from bot.model import keys
from tests.review.plan.plans import (
    NODES,
    ROLLS,
    SHOP,
    WEB,
    change,
    codes,
    edit,
    plan,
    requiring,
    said,
    subjects,
)
from tests.support.objects import (
    FAMILY,
    ZONES,
    bound_volume,
    expression,
    mounts,
    node_class,
    node_pool,
    pod,
)

FRAGILE = [pod("login-0", "a"), pod("build-0", "a", owner="Job")]
OFFICE_HOURS = [{"nodes": "10%"}, {"nodes": "0", "schedule": "0 9 * * 1-5", "duration": "8h"}]


def test_f09_budgets_that_leave_hours_unlimited():
    budgets = [
        {"nodes": "20%", "reasons": ["Empty"], "schedule": "0 6 * * *", "duration": "20h"},
        {
            "nodes": "20%",
            "reasons": ["Empty", "Underutilized"],
            "schedule": "0 2 * * *",
            "duration": "4h",
        },
    ]
    for difference in (edit(budgets=budgets), change(None, node_pool("new", budgets=budgets))):
        found = plan(difference)
        detail = said(found, "budget-gap")
        assert found.conclusion == "neutral"
        assert "`Underutilized` is unlimited for 20 hours a day" in detail
        assert "`Drifted` is unlimited all day" in detail
        assert (
            'nodes: "0", reasons: [Underutilized], schedule: "0 6 * * *", duration: 20h' in detail
        )


def test_f09_a_permanent_zero_is_named_and_saves_nothing():
    found = plan(edit(budgets=[{"nodes": "0"}]), node_pool(), node_class(), NODES, pod())
    assert '`{nodes: "0"}`' in said(found, "budget-blocks-consolidation")
    assert found.pools[0].monthly_change > 0


def test_sound_budgets_are_spelt_out_and_pass():
    found = plan(edit(budgets=OFFICE_HOURS))
    assert found.conclusion == "success"
    assert "0 nodes from 09:00 to 17:00 (Mon to Fri)" in said(found, "budgets")


@pytest.mark.parametrize("policy", ["WhenEmpty", "WhenEmptyOrUnderutilized"])
@pytest.mark.parametrize(("days", "is_readable"), [("sat-sun", False), ("sat,sun", True)])
def test_a_schedule_that_karpenter_cannot_read_warns(policy, days, is_readable):
    weekend = {"nodes": "0", "schedule": f"0 0 * * {days}", "duration": "24h"}
    found = plan(edit(policy=policy, budgets=[{"nodes": "10%"}, weekend]))
    assert codes(found, "warning") == (set() if is_readable else {"unreadable-budget"})


def test_f10_a_short_expiry_drifts_all_nodes_and_then_ignores_the_budgets():
    before = node_pool(budgets=OFFICE_HOURS)
    after = node_pool(budgets=OFFICE_HOURS, template={"expireAfter": "24h"})
    found = plan(change(before, after), before, node_class(), NODES, WEB)
    assert found.conclusion == "neutral"
    assert (found.pools[0].nodes_replaced, subjects(found, "drift")) == (3, {"expireAfter"})
    assert "0 nodes from 09:00 to 17:00" in said(found, "pace")
    assert "ignores the budgets" in said(found, "expiry")
    assert "expire together" in said(found, "expiry")


def test_one_replica_workloads_and_jobs_are_named_when_their_node_goes():
    found = plan(edit(**ROLLS), SHOP, FRAGILE)
    assert subjects(found, "one-replica") == {"default/login"}
    assert subjects(found, "lost-work") == {"default/build"}
    elsewhere = plan(requiring({keys.ZONE: ZONES[:2]}), SHOP, FRAGILE)
    assert not codes(elsewhere) & {"one-replica", "lost-work"}


def test_a_local_volume_goes_with_its_node():
    volume = bound_volume("disk", expression(keys.HOSTNAME, "In", "a"), local=True)
    found = plan(edit(**ROLLS), SHOP, volume, pod("db-0", volumes=mounts("disk")))
    assert subjects(found, "local-volume", "failure") == {"default/db"}


def test_consolidation_that_starts_evicts_what_was_sheltered():
    for sheltered in ({"policy": "WhenEmpty"}, {"after": "Never"}, {"budgets": [{"nodes": "0"}]}):
        before = node_pool(**sheltered)
        found = plan(change(before, node_pool()), before, node_class(), NODES, WEB, FRAGILE)
        assert codes(found, "warning") == {
            "now-consolidates",
            "one-replica",
            "lost-work",
            "sheltered-jobs",
        }


def test_spot_only_has_no_fallback_and_spares_no_pod():
    careful = pod("train-0", annotations={keys.DO_NOT_DISRUPT: "true"})
    found = plan(requiring({keys.CAPACITY_TYPE: ["spot"]}), SHOP, careful)
    assert "spot-no-fallback" in codes(found, "warning")
    assert subjects(found, "spot-unsafe") == {"default/train"}


def test_a_new_architecture_names_the_workloads_that_nothing_keeps_off_it():
    both = requiring({keys.ARCH: ["amd64", "arm64"], FAMILY: ["m6i", "m7g"]})
    found = plan(both, SHOP, pod("tied-0", nodeSelector={keys.ARCH: "amd64"}))
    assert subjects(found, "new-architecture") == {"default/web"}


def test_a_weight_matters_when_it_changes_the_first_choice():
    cluster = [node_pool(weight=10), node_class(), NODES, WEB, node_pool("spare", weight=5)]
    found = plan(change(node_pool(weight=10), node_pool(weight=1)), cluster)
    assert "try `spare` first" in said(found, "first-choice")
    assert (found.conclusion, found.pools[0].monthly_change) == ("success", 0)
    assert plan(change(node_pool(weight=10), node_pool(weight=6)), cluster).conclusion == "success"


@pytest.mark.parametrize("deleted", [False, True])
def test_another_pools_architecture_counts_when_pods_go_there(deleted):
    arm = change(None, node_pool("arm", {keys.ARCH: ["arm64"], FAMILY: ["m7g"]}, weight=9))
    found = plan(change(node_pool(), None) + arm if deleted else arm)
    assert subjects(found, "new-architecture") == {"default/web"}

import random
from datetime import date
from decimal import Decimal

import msgspec
import pytest

from bot.model import keys
from bot.model.bill import InstanceSpend
from bot.model.changes import apply_changes
from bot.model.labels import matches
from tests.support.objects import (
    FAMILY,
    SIZE,
    apart,
    bound_volume,
    expression,
    karpenter,
    mounts,
    node,
    node_pool,
    pod,
    replicas,
    report,
    term,
    together,
)
from tests.support.reviews import bill, changes_of, pool_review, review, types_of, usage
from tests.support.shop import shop_bill, shop_objects

PIN = {SIZE: ["4xlarge"]}
BIG = [node(name, "m6i.4xlarge") for name in "abc"]
WEB = replicas("web", "abc", cpu="1")


def test_a_pinned_idle_pool_gains_a_size_and_consolidates():
    pool = pool_review(node_pool(requirements=PIN, policy="WhenEmpty", after="24h"), BIG, WEB)
    assert changes_of(pool) == {
        SIZE: ("4xlarge", "xlarge"),
        "consolidationPolicy": "WhenEmptyOrUnderutilized",
        "consolidateAfter": "1h",
    }
    assert pool.recommendation.monthly_saving == Decimal(1752 - 146)
    assert "drain 3 nodes of 3, at most 1 at a time" in pool.recommendation.effect


def test_the_saving_leaves_out_what_karpenter_would_do_unaided():
    advice = pool_review(node_pool(requirements=PIN), BIG, WEB).recommendation
    assert (advice.monthly_saving, advice.best_case_monthly_saving) == (584 - 146, 1752 - 146)


@pytest.mark.parametrize(
    ("pin", "widened"),
    [
        ({"karpenter.k8s.aws/instance-cpu": ["16"]}, ("16", "4")),
        ({keys.INSTANCE_TYPE: ["m6i.4xlarge"]}, ("m6i.4xlarge", "m6i.xlarge")),
    ],
)
def test_widening_a_pin_drifts_no_node(pin, widened):
    cluster = [node_pool(requirements=pin), BIG, WEB]
    pool = pool_review(cluster)
    assert changes_of(pool) == dict.fromkeys(pin, widened)
    live = report(cluster)
    after = apply_changes(live.node_pools[0].spec, pool.recommendation.changes)
    assert all(matches(after.requirements, each.labels) for each in live.nodes)


def test_a_size_that_would_let_burstable_types_in_is_not_added():
    lists = PIN | {FAMILY: ["m6i", "t3"]}  # t3 stops at 2xlarge
    assert pool_review(node_pool(requirements=lists), BIG, WEB).recommendation is None


def test_karpenter_never_splits_a_node():
    cluster = [
        node_pool(requirements={SIZE: ["2xlarge"]}),
        node("a", "m6i.2xlarge"),
        replicas("web", "aaa", cpu="1600m"),
    ]
    pool = pool_review(cluster)
    assert pool.fit.fitted_monthly < pool.fit.today_monthly
    assert "replaces them with one cheaper node" in pool.declined


@pytest.mark.parametrize(("budget", "merged"), [("10%", False), ("2", True)])
def test_two_nodes_merge_into_one_only_if_the_budget_lets_both_go(budget, merged):
    pool = node_pool(policy="WhenEmpty", budgets=[{"nodes": budget}])
    cluster = [pool, node("a"), node("b"), replicas("web", "ab", cpu="3")]
    prices = bill({"m6i.xlarge": "0.2", "m6i.2xlarge": "0.3"})
    advice = pool_review(cluster, bill=prices, allow_larger_nodes=True).recommendation
    assert (advice and types_of(advice.forecast)) == ({"m6i.2xlarge": 1} if merged else None)


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"budgets": [{"nodes": "0"}]}, "budgets never let"),
        ({"limits": {"cpu": "50"}, "status": {"cpu": "48"}}, "`cpu` limit"),
        ({"replicas": 3}, "static pool"),
    ],
)
def test_a_pool_that_cannot_move_is_declined_with_the_reason(fields, reason):
    assert (
        reason
        in pool_review(node_pool(requirements=PIN, policy="WhenEmpty", **fields), BIG, WEB).declined
    )


@pytest.mark.parametrize("off", [{"policy": "WhenEmpty"}, {"after": "Never"}])
@pytest.mark.parametrize("owner", ["Job", None])
def test_consolidation_is_not_turned_on_over_pods_that_it_would_kill(owner, off):
    pool = pool_review(node_pool(requirements=PIN, **off), BIG, WEB, pod("build-1", owner=owner))
    assert "`default/build" in pool.declined
    assert keys.DO_NOT_DISRUPT in pool.declined


@pytest.mark.parametrize("gate", ["false", "true"])
def test_one_spot_node_needs_the_gate_and_fifteen_cheaper_types(gate):
    lists = PIN | {keys.CAPACITY_TYPE: ["spot"]}
    cluster = [node_pool(requirements=lists), node("a", "m6i.4xlarge", capacity_type="spot"), pod()]
    controller = karpenter(FEATURE_GATES=f"SpotToSpotConsolidation={gate}")
    pool = pool_review(cluster, controller, bill=bill(spot={"m6i.4xlarge": "0.3"}))
    assert ("SpotToSpotConsolidation" in pool.declined) == (gate == "false")


def test_the_saving_shrinks_when_the_nodes_are_billed_less_than_their_rates():
    spend = tuple(InstanceSpend(date(2026, 9, 7), f"i-{n}", Decimal(10), Decimal(4)) for n in "abc")
    covered = bill(extra=[usage("m6i.4xlarge", "0.8", "savings_plan")], spend=spend)
    advice = pool_review(
        node_pool(requirements=PIN, policy="WhenEmpty"), BIG, WEB, bill=covered
    ).recommendation
    assert advice.monthly_saving == Decimal(1752 - 146) / 2
    assert any("Savings Plans" in risk for risk in advice.risks)


def test_risks_name_this_pools_workloads():
    fragile = [
        pod("cron-0", "b"),
        pod("lazy-0", cpu="0"),
        pod("lazy-1", volumes=[{"name": "tmp", "emptyDir": {}}]),
    ]
    advice = pool_review(
        node_pool(requirements=PIN, policy="WhenEmpty"), BIG, WEB, fragile
    ).recommendation
    risks = "\n".join(advice.risks)
    assert "down while they move: `default/cron`." in risks
    assert "no memory request: `default/lazy`." in risks
    assert "are lost for `default/lazy`." in risks
    assert "`default/cron` a second replica" in advice.steps[0]


def test_the_order_of_a_dump_changes_no_byte_of_the_review():
    objects = shop_objects()
    shuffled = random.Random(1).sample(objects, len(objects))
    first, second = (
        msgspec.json.encode(review(each, bill=shop_bill())) for each in (objects, shuffled)
    )
    assert first == second


def test_no_smaller_size_is_offered_to_a_node_that_holds_a_local_volume():
    disk = bound_volume("disk", expression(keys.HOSTNAME, "In", "a"), local=True)
    pods = [pod("db-0", volumes=mounts("disk")), pod(on="b", affinity=apart(term("db")))]
    assert "`default/db`" in pool_review(node_pool(requirements=PIN), BIG[:2], disk, pods).declined


def test_a_label_of_the_users_own_is_no_size_pin():
    pool = pool_review(node_pool(requirements=PIN | {"example.com/instance-type": ["x"]}), BIG, WEB)
    assert list(changes_of(pool)) == [SIZE]


def test_pods_that_must_be_together_move_together():
    pods = [pod(affinity=together(term("cache"))), pod("cache-0")]
    pool = pool_review(node_pool(requirements=PIN), BIG[0], pods)
    assert types_of(pool.recommendation.forecast) == {"m6i.large": 1}


def test_a_node_that_a_pending_pod_is_about_to_fill_is_no_saving():
    pods = [pod(cpu="15"), pod("web-1", None, cpu="15")]
    assert pool_review(node_pool(after="Never"), BIG[:2], pods).recommendation is None

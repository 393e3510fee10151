import random
from datetime import date, timedelta
from decimal import Decimal

import msgspec
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from bot.model import keys
from bot.model.bill import InstanceSpend, PoolSpend
from bot.model.changes import apply_changes
from bot.model.labels import matches
from tests.review.shop_review import review_of_shop, shop_review
from tests.support.objects import (
    FAMILY,
    NOW,
    SIZE,
    apart,
    bound_volume,
    container,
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
from tests.support.reviews import bill, changes_of, earlier, pool_review, types_of
from tests.support.shop import shop_objects

CATEGORY, GENERATION = (f"karpenter.k8s.aws/instance-{key}" for key in ("category", "generation"))
PIN = {SIZE: ["4xlarge"]}
BIG = [node(name, "m6i.4xlarge") for name in "abc"]
WEB = replicas("web", "abc", cpu="1", memory="4Gi")
IDLE = node_pool(requirements=PIN, policy="WhenEmpty")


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


def test_a_size_that_would_let_burstable_types_in_comes_with_a_list_of_families():
    by_category = PIN | {
        FAMILY: None,
        CATEGORY: ["m", "t"],
        GENERATION: ["4"],
    }  # t4g stops at 2xlarge
    nodes = [node(name, "m4.4xlarge") for name in "abc"]
    pool = node_pool(requirements=by_category | {keys.ARCH: None})
    changes = changes_of(pool_review(pool, nodes, WEB, bill=bill({"m4.4xlarge": "0.8"})))
    assert changes[FAMILY] == ("m4",)


def test_a_size_is_not_added_to_a_list_that_names_burstable_types():
    lists = PIN | {FAMILY: ["m6i", "t3"]}
    assert pool_review(node_pool(requirements=lists), BIG, WEB).recommendation is None


def test_karpenter_never_splits_a_node_so_a_widening_promises_nothing():
    pods = replicas("web", "aa", cpu="3500m", memory="13Gi")
    prices = bill({"m6i.2xlarge": "0.29", "m6i.xlarge": "0.135"})
    pool = pool_review(node_pool(), node("a", "m6i.2xlarge"), pods, bill=prices)
    assert types_of(pool.fit.fitted) == {"m6i.xlarge": 2}
    assert "never splits one" in pool.declined
    assert "drifts their nodes" in pool.declined


@pytest.mark.parametrize(("budget", "merged"), [("10%", False), ("2", True)])
def test_two_nodes_merge_into_one_only_if_the_budget_lets_both_go(budget, merged):
    pool = node_pool(policy="WhenEmpty", budgets=[{"nodes": budget}])
    cluster = [pool, node("a"), node("b"), replicas("web", "ab", cpu="3", memory="12Gi")]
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


def test_with_the_gate_off_a_spot_pool_saves_only_as_its_nodes_are_replaced():
    lists = PIN | {keys.CAPACITY_TYPE: ["spot"]}
    cluster = [
        node_pool(requirements=lists),
        node("a", "m6i.4xlarge", capacity_type="spot"),
        WEB[0],
    ]
    advice = pool_review(
        cluster, karpenter(), bill=bill(spot={"m6i.4xlarge": "0.3"})
    ).recommendation
    assert advice.arrives == "As nodes are replaced: each expires within 30 days."
    assert any("spotToSpotConsolidation: true" in step for step in advice.steps)


def test_the_saving_shrinks_when_the_pool_was_smaller_on_the_bill():
    spend = (PoolSpend(date(2026, 9, 7), "", "general", "on_demand", Decimal(36), Decimal("28.8")),)
    advice = pool_review(IDLE, BIG, WEB, bill=bill(pools=spend)).recommendation
    assert advice.monthly_saving == advice.best_case_monthly_saving == Decimal(1752 - 146) / 2


def test_a_node_younger_than_the_bill_is_not_taken_for_an_idle_one():
    young = [node(name, "m6i.4xlarge", age=timedelta(hours=18)) for name in "abc"]
    spend = tuple(
        InstanceSpend(date(2026, 9, 7), f"i-{n}", Decimal(6), Decimal("4.8")) for n in "abc"
    )
    assert (
        pool_review(IDLE, young, WEB, bill=bill(spend=spend)).recommendation.monthly_saving
        == 1752 - 146
    )


def test_risks_name_this_pools_workloads():
    many = replicas("api", "abcabcabc", memory="400Mi")
    scratch = replicas("cache", "abc", volumes=[{"name": "tmp", "emptyDir": {}}])
    advice = pool_review(
        IDLE,
        BIG,
        WEB,
        many,
        [pod(f"cron{on}-0", on) for on in "abc"],
        pod("lazy-0", cpu="0"),
        scratch,
    ).recommendation
    risks = "\n".join(advice.risks)
    assert "down while they move: `default/cron" in risks
    assert "no memory request: `default/lazy`." in risks
    assert "are lost for `default/cache`." in risks
    assert "a second replica" in advice.steps[0]


def test_the_order_of_a_dump_changes_no_byte_of_the_review():
    objects = shop_objects()
    shuffled = random.Random(1).sample(objects, len(objects))
    assert msgspec.json.encode(review_of_shop(shuffled)) == msgspec.json.encode(shop_review())


def test_no_smaller_size_is_offered_to_a_node_that_holds_a_local_volume():
    disk = bound_volume("disk", expression(keys.HOSTNAME, "In", "a"), local=True)
    pods = [pod("db-0", volumes=mounts("disk")), pod(on="b", affinity=apart(term("db")))]
    assert "`default/db`" in pool_review(node_pool(requirements=PIN), BIG[:2], disk, pods).declined


def test_a_label_of_the_users_own_is_no_size_pin():
    pool = pool_review(node_pool(requirements=PIN | {"example.com/instance-type": ["x"]}), BIG, WEB)
    assert list(changes_of(pool)) == [SIZE]


def test_pods_that_must_be_together_move_together():
    pods = [pod(affinity=together(term("cache")), memory="700Mi"), pod("cache-0")]
    pool = pool_review(node_pool(requirements=PIN), BIG[0], pods)
    assert types_of(pool.recommendation.forecast) == {"m6i.large": 1}


def test_a_node_that_a_pending_pod_is_about_to_fill_is_no_saving():
    pods = [pod(cpu="15", memory="50Gi"), pod("web-1", None, cpu="15", memory="50Gi")]
    assert pool_review(node_pool(after="Never"), BIG[:2], pods).recommendation is None


def hungry(*objects, **options):
    nodes = [node(name, "m7g.2xlarge") for name in "ab"]
    pods = replicas("render", "ab", cpu="7", memory="7Gi")
    return pool_review(objects, nodes, pods, bill=bill({"m7g.2xlarge": "0.26"}), **options)


ARM = {keys.ARCH: ["arm64"]}


def test_the_better_shape_joins_the_pools_own_family():
    assert changes_of(hungry(node_pool(requirements=ARM | {FAMILY: ["m7g"]}))) == {
        FAMILY: ("m7g", "c7g")
    }


def test_a_new_category_brings_in_one_family_only():
    lists = ARM | {FAMILY: None, CATEGORY: ["m"], GENERATION: ["7"]}
    assert changes_of(hungry(node_pool(requirements=lists))) == {
        CATEGORY: ("m", "c"),
        FAMILY: ("c7g", "m7g", "m7gd"),
    }


FULL = [node_pool(), node("a"), node("b"), replicas("web", "ab", cpu="3500m", memory="13Gi")]


def test_spot_comes_beside_on_demand_with_its_risk():
    pool = pool_review(FULL, bill=bill(spot={"m6i.xlarge": "0.07"}))
    assert changes_of(pool) == {keys.CAPACITY_TYPE: ("on-demand", "spot")}
    assert (
        pool.recommendation.monthly_saving
        == pool.recommendation.best_case_monthly_saving
        == Decimal("189.80")
    )
    assert any("interruption rate is unknown" in risk for risk in pool.recommendation.risks)
    assert {each.capacity_type for each in pool.fit.nodes} == {"on-demand"}


def test_no_spot_without_a_spot_rate_or_for_a_pod_that_cannot_take_it():
    assert pool_review(FULL).recommendation is None
    stubborn = pod("db-0", annotations={keys.SAFE_TO_EVICT: "false"})
    assert (
        pool_review(FULL, stubborn, bill=bill(spot={"m6i.xlarge": "0.07"})).recommendation is None
    )


def test_ci_jobs_keep_a_when_empty_pool_off_consolidation_and_spot():
    pool = pool_review(
        IDLE,
        BIG,
        replicas("build", "abc", cpu="4", memory="16Gi", owner="Job"),
        bill=bill(spot={"m6i.4xlarge": "0.2"}),
    )
    assert "`default/build`" in pool.declined
    assert keys.DO_NOT_DISRUPT in pool.declined


def test_v1beta1_takes_its_own_policy_and_no_delay():
    legacy = node_pool(policy="WhenEmpty", after="6h") | {"apiVersion": "karpenter.sh/v1beta1"}
    assert changes_of(pool_review(legacy, BIG, WEB)) == {
        "consolidationPolicy": "WhenUnderutilized",
        "consolidateAfter": "0s",
    }


def test_auto_mode_takes_its_own_keys():
    size, reference = (
        "eks.amazonaws.com/instance-size",
        {"group": "eks.amazonaws.com", "name": "default"},
    )
    lists = {FAMILY: None, "eks.amazonaws.com/instance-family": ["m6i"], size: ["4xlarge"]}
    pool = node_pool(requirements=lists, template={"nodeClassRef": reference})
    assert changes_of(pool_review(pool, BIG, WEB)) == {size: ("4xlarge", "xlarge")}


def test_a_size_that_another_entry_excludes_is_not_added():
    pool = node_pool(requirements=PIN, extra=[expression(SIZE, "NotIn", "xlarge", "large")])
    assert changes_of(pool_review(pool, BIG, WEB)) == {SIZE: ("4xlarge", "2xlarge")}


@pytest.mark.parametrize(
    "tiny",
    [container(), container(requests={"cpu": "100m", "memory": "256Mi"}, limits={"memory": "8Gi"})],
)
def test_a_shrink_that_rests_on_tiny_or_missing_requests_is_withheld(tiny):
    pool = pool_review(IDLE, BIG, replicas("java", "abc", containers=[tiny]))
    assert "3 pods of 3 request little or nothing: `default/java`" in pool.declined
    assert "of allocatable" in pool.declined


def test_a_stale_report_gets_no_recommendation():
    assert "2 days old" in pool_review(IDLE, BIG, WEB, now=NOW + timedelta(days=2)).declined


def test_the_saving_weighs_the_weeks_quiet_and_busy_reports():
    busy = replicas("web", "abc", cpu="15", memory="50Gi")
    advice = pool_review(
        IDLE, BIG, WEB, earlier=[earlier(hours, IDLE, BIG, busy) for hours in (1, 2, 3)]
    ).recommendation
    assert advice.monthly_saving == Decimal(1752 - 146) / 4
    assert "$1,606 a month at the week's quietest, and $0 at its busiest" in advice.risks[-1]


@st.composite
def pools(draw):
    choices = [
        {SIZE: ["4xlarge"]},
        {keys.INSTANCE_TYPE: ["m6i.4xlarge"]},
        {FAMILY: None, CATEGORY: ["m"], GENERATION: ["6"]},
    ]
    lists = {
        key: values
        for each in draw(st.lists(st.sampled_from(choices)))
        for key, values in each.items()
    }
    pool = node_pool(
        requirements=lists, policy=draw(st.sampled_from(["WhenEmpty", "WhenEmptyOrUnderutilized"]))
    )
    sizes = draw(
        st.lists(
            st.tuples(st.sampled_from("abc"), st.integers(1, 3), st.integers(1, 12)),
            min_size=1,
            max_size=4,
        )
    )
    return [
        pool,
        BIG,
        [
            pod(f"app{n}-0", on, cpu=str(cpu), memory=f"{gib}Gi")
            for n, (on, cpu, gib) in enumerate(sizes)
        ],
    ]


@given(pools())
@settings(max_examples=25)
def test_no_recommended_edit_drifts_a_node(objects):
    live, found = report(objects), pool_review(objects, bill=bill(spot={"m6i.4xlarge": "0.3"}))
    assume(found.recommendation)
    before = live.node_pools[0].spec
    after = apply_changes(before, found.recommendation.changes)
    assert all(matches(after.requirements, each.labels) for each in live.nodes)
    assert (after.labels, after.taints, after.expire_after) == (
        before.labels,
        before.taints,
        before.expire_after,
    )
    assert 0 < found.recommendation.monthly_saving <= found.recommendation.best_case_monthly_saving


def test_a_ci_runner_is_a_job_whatever_its_controller():
    runner = pod("ci-0", owner="EphemeralRunner", restartPolicy="Never")
    assert "`default/ci`" in pool_review(IDLE, BIG, WEB, runner).declined


def test_jobs_of_an_earlier_report_count_too():
    night = earlier(9, IDLE, BIG, WEB, pod("build-0", owner="Job"))
    pool = pool_review(IDLE, BIG, WEB, earlier=[night])
    assert "`default/build`" in pool.declined
    assert "`default/build`" in pool.balance.held_back

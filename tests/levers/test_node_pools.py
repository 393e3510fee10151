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
from tests.levers.clusters import APPS, BIG, CATEGORY, GENERATION, PIN, QUEUE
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
from tests.support.reviews import (
    bill,
    changes_of,
    codes_of,
    earlier,
    obstacles_of,
    pool_of,
    pool_review,
    review,
    types_of,
)
from tests.support.shop import shop_objects

SMALLER = ("4xlarge", "2xlarge", "xlarge", "large")
IDLE = node_pool(requirements=PIN, policy="WhenEmpty")


def in_the_way_of(lever, *objects, **options):
    """Return the subjects of each note that blocks the lever, by its code."""
    found = review(*objects, **options)
    blocked = (entry for entry in found.opportunities if entry.lever == lever)
    assert not any(lever in advice.levers for advice in found.pools[0].proposals)
    return {note.code: " ".join(note.subjects) for entry in blocked for note in entry.notes}


def test_a_pinned_idle_pool_gains_a_size_and_consolidates():
    pool = pool_review(node_pool(requirements=PIN, policy="WhenEmpty", after="24h"), BIG, APPS)
    assert changes_of(pool) == {
        SIZE: SMALLER,
        "consolidationPolicy": "WhenEmptyOrUnderutilized",
        "consolidateAfter": "1h",
    }
    assert pool.recommendation.monthly_saving == Decimal(1752 - 146)
    assert pool.recommendation.levers == ("sizes", "consolidation")
    assert (pool.recommendation.nodes_replaced, pool.recommendation.pods_moved) == (3, 3)


def test_the_saving_leaves_out_what_karpenter_would_do_unaided():
    advice = pool_review(node_pool(requirements=PIN), BIG, APPS).recommendation
    assert (advice.monthly_saving, advice.best_case_monthly_saving) == (584 - 146, 1752 - 146)


@pytest.mark.parametrize(
    ("pin", "widened"),
    [
        ({"karpenter.k8s.aws/instance-cpu": ["16"]}, ("16", "8", "4", "2")),
        ({keys.INSTANCE_TYPE: ["m6i.4xlarge"]}, tuple(f"m6i.{size}" for size in SMALLER)),
    ],
)
def test_widening_a_pin_drifts_no_node(pin, widened):
    cluster = [node_pool(requirements=pin), BIG, APPS]
    pool = pool_review(cluster)
    assert changes_of(pool) == dict.fromkeys(pin, widened)
    live = report(cluster)
    after = apply_changes(live.node_pools[0].spec, pool.recommendation.changes)
    assert all(matches(after.requirements, running.labels) for running in live.nodes)


def test_a_size_that_would_let_burstable_types_in_comes_with_a_list_of_families():
    by_category = PIN | {
        FAMILY: None,
        CATEGORY: ["m", "t"],
        GENERATION: ["4"],
    }  # t4g stops at 2xlarge
    nodes = [node(name, "m4.4xlarge") for name in "abc"]
    pool = node_pool(requirements=by_category | {keys.ARCH: None})
    changes = changes_of(pool_review(pool, nodes, APPS, bill=bill({"m4.4xlarge": "0.8"})))
    assert changes[FAMILY] == ("m4",)


def test_a_size_is_not_added_to_a_list_that_names_burstable_types():
    lists = PIN | {FAMILY: ["m6i", "t3"]}
    assert pool_review(node_pool(requirements=lists), BIG, APPS).recommendation is None


def test_karpenter_never_splits_a_node_so_a_widening_promises_nothing():
    pods = replicas("web", "aa", cpu="3500m", memory="13Gi")
    prices = bill({"m6i.2xlarge": "0.29", "m6i.xlarge": "0.135"})
    pool = pool_review(node_pool(), node("a", "m6i.2xlarge"), pods, bill=prices)
    assert types_of(pool.fit.fitted) == {"m6i.xlarge": 2}
    assert codes_of(pool.reasons) == ["out-of-reach"]


@pytest.mark.parametrize(("budget", "merged"), [("10%", False), ("2", True)])
def test_two_nodes_merge_into_one_only_if_the_budget_lets_both_go(budget, merged):
    pool = node_pool(policy="WhenEmpty", budgets=[{"nodes": budget}])
    cluster = [pool, node("a"), node("b")]
    cluster += [pod(f"app-{on}-0", on, cpu="3", memory="12Gi") for on in "ab"]
    prices = bill({"m6i.xlarge": "0.2", "m6i.2xlarge": "0.3"})
    advice = pool_review(cluster, bill=prices, allow_larger_nodes=True).recommendation
    assert (advice and types_of(advice.forecast)) == ({"m6i.2xlarge": 1} if merged else None)


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"budgets": [{"nodes": "0"}]}, "no-budget"),
        ({"limits": {"cpu": "50"}, "status": {"cpu": "48"}}, "near-limit"),
        ({"replicas": 3}, "static"),
    ],
)
def test_a_pool_that_cannot_move_is_declined_with_the_reason(fields, reason):
    pool = pool_review(node_pool(requirements=PIN, policy="WhenEmpty", **fields), BIG, APPS)
    assert (pool.recommendation, codes_of(pool.reasons)) == (None, [reason])


def test_a_pool_that_is_near_its_limit_only_by_day_is_declined_at_night_too():
    pool = node_pool(requirements=PIN, limits={"cpu": "50"}, status={"cpu": "16"})
    night = [pool, BIG[0], APPS[0]]
    assert pool_review(night).recommendation
    found = pool_review(night, earlier=[earlier(12, pool, BIG, APPS)])
    assert codes_of(found.reasons) == ["near-limit"]


@pytest.mark.parametrize("off", [{"policy": "WhenEmpty"}, {"after": "Never"}])
@pytest.mark.parametrize("owner", ["Job", None])
def test_consolidation_is_not_turned_on_over_pods_that_it_would_kill(owner, off):
    cluster = [node_pool(requirements=PIN, **off), BIG, APPS, pod("build-1", owner=owner)]
    assert "sheltered-jobs" in in_the_way_of("consolidation", cluster)
    advice = pool_review(cluster).recommendation
    assert (advice.levers, advice.nodes_replaced) == (("sizes",), 0)  # as nodes expire


def test_with_the_gate_off_a_spot_pool_saves_only_as_its_nodes_are_replaced():
    lists = PIN | {keys.CAPACITY_TYPE: ["spot"]}
    cluster = [
        node_pool(requirements=lists),
        node("a", "m6i.4xlarge", capacity_type="spot"),
        APPS[0],
    ]
    advice = pool_review(
        cluster, karpenter(), bill=bill(spot={"m6i.4xlarge": "0.3"})
    ).recommendation
    assert advice.arrives == "As nodes are replaced: each expires within 30 days."
    assert any("spotToSpotConsolidation: true" in step for step in advice.steps)


def test_the_saving_shrinks_when_the_pool_was_smaller_on_the_bill():
    spend = (PoolSpend(date(2026, 9, 7), "", "general", "on_demand", Decimal(36), Decimal("28.8")),)
    advice = pool_review(IDLE, BIG, APPS, bill=bill(pools=spend)).recommendation
    assert advice.monthly_saving == advice.best_case_monthly_saving == Decimal(1752 - 146) / 2


def test_a_node_younger_than_the_bill_is_not_taken_for_an_idle_one():
    young = [node(name, "m6i.4xlarge", age=timedelta(hours=18)) for name in "abc"]
    spend = tuple(
        InstanceSpend(date(2026, 9, 7), f"i-{n}", Decimal(6), Decimal("4.8")) for n in "abc"
    )
    assert (
        pool_review(IDLE, young, APPS, bill=bill(spend=spend)).recommendation.monthly_saving
        == 1752 - 146
    )


def test_risks_name_this_pools_workloads():
    many = replicas("api", "abcabcabc", memory="400Mi")
    scratch = replicas("cache", "abc", volumes=[{"name": "tmp", "emptyDir": {}}])
    advice = pool_review(
        IDLE,
        BIG,
        APPS,
        replicas("pair", "ab", affinity=apart(term("pair"))),
        many,
        [pod(f"cron{on}-0", on) for on in "abc"],
        pod("lazy-0", cpu="0"),
        scratch,
    ).recommendation
    subjects = {note.code: note.subjects for note in advice.notes}
    assert "default/crona" in subjects["one-replica"]
    assert "default/api" not in subjects["one-replica"]
    assert "second-replica" in subjects
    assert {("default/lazy",), ("default/cache",)} <= set(subjects.values())


def test_the_order_of_a_dump_changes_no_byte_of_what_is_reviewed():
    objects = shop_objects()
    shuffled = random.Random(1).sample(objects, len(objects))
    assert msgspec.json.encode(report(shuffled)) == msgspec.json.encode(report(objects))


def test_no_smaller_size_is_offered_to_a_node_that_holds_a_local_volume():
    disk = bound_volume("disk", expression(keys.HOSTNAME, "In", "a"), local=True)
    pods = [pod("db-0", volumes=mounts("disk")), pod(on="b", affinity=apart(term("db")))]
    assert "`default/db`" in pool_review(node_pool(requirements=PIN), BIG[:2], disk, pods).declined


def test_a_label_of_the_users_own_is_no_size_pin():
    pool = pool_review(
        node_pool(requirements=PIN | {"example.com/instance-type": ["x"]}), BIG, APPS
    )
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


def test_the_better_shape_joins_the_pools_own_category():
    lists = ARM | {FAMILY: None, CATEGORY: ["m"], GENERATION: ["7"]}
    assert changes_of(hungry(node_pool(requirements=lists))) == {CATEGORY: ("m", "c")}


def test_ci_jobs_keep_a_when_empty_pool_off_consolidation_and_spot():
    cluster = [IDLE, BIG, QUEUE, replicas("build", "abc", cpu="4", memory="16Gi", owner="Job")]
    prices = bill(spot={"m6i.4xlarge": "0.2"})
    assert in_the_way_of("consolidation", cluster, bill=prices)["sheltered-jobs"] == "default/build"
    assert in_the_way_of("spot", cluster, bill=prices)["spot-unsafe"] == "default/build"


def test_v1beta1_takes_its_own_policy_and_no_delay():
    legacy = node_pool(policy="WhenEmpty", after="6h") | {"apiVersion": "karpenter.sh/v1beta1"}
    assert changes_of(pool_review(legacy, BIG, APPS)) == {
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
    assert changes_of(pool_review(pool, BIG, APPS)) == {size: SMALLER}


def test_a_size_that_another_entry_excludes_is_not_added():
    pool = node_pool(requirements=PIN, extra=[expression(SIZE, "NotIn", "xlarge", "large")])
    assert changes_of(pool_review(pool, BIG, APPS)) == {SIZE: ("4xlarge", "2xlarge")}


@pytest.mark.parametrize(
    "tiny",
    [container(), container(requests={"cpu": "100m", "memory": "256Mi"}, limits={"memory": "8Gi"})],
)
def test_a_shrink_that_rests_on_tiny_or_missing_requests_is_withheld(tiny):
    pods = [pod(f"java-{on}-0", on, containers=[tiny]) for on in "abc"]
    assert "unsized-pods" in obstacles_of(IDLE, BIG, pods)
    advice = pool_review(IDLE, BIG, pods).recommendation
    assert not advice or "m6i.large" not in types_of(advice.forecast)


def test_a_stale_report_gets_no_recommendation():
    pool = pool_review(IDLE, BIG, APPS, now=NOW + timedelta(days=2))
    assert (pool.recommendation, codes_of(pool.reasons)) == (None, ["old-report"])


def test_the_saving_weighs_the_weeks_quiet_and_busy_reports():
    busy = replicas("web", "abc", cpu="15", memory="50Gi")
    advice = pool_review(
        IDLE, BIG, APPS, earlier=[earlier(hours, IDLE, BIG, busy) for hours in (1, 2, 3)]
    ).recommendation
    assert advice.monthly_saving == Decimal(1752 - 146) / 4
    assert any("$1,606" in risk for risk in advice.risks)


@st.composite
def pools(draw):
    choices = [
        {SIZE: ["4xlarge"]},
        {keys.INSTANCE_TYPE: ["m6i.4xlarge"]},
        {FAMILY: None, CATEGORY: ["m"], GENERATION: ["6"]},
    ]
    lists = {
        key: values
        for choice in draw(st.lists(st.sampled_from(choices)))
        for key, values in choice.items()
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
@settings(max_examples=10, deadline=None)
def test_no_recommended_edit_drifts_a_node(objects):
    live, found = (
        report(objects),
        pool_review(objects, QUEUE, bill=bill(spot={"m6i.4xlarge": "0.3"})),
    )
    assume(found.recommendation)
    before = live.node_pools[0].spec
    after = apply_changes(before, found.recommendation.changes)
    assert all(matches(after.requirements, running.labels) for running in live.nodes)
    assert (after.labels, after.taints, after.expire_after) == (
        before.labels,
        before.taints,
        before.expire_after,
    )
    assert 0 < found.recommendation.monthly_saving <= found.recommendation.best_case_monthly_saving


def test_a_ci_runner_is_a_job_whatever_its_controller():
    runner = pod("ci-0", owner="EphemeralRunner", restartPolicy="Never")
    assert in_the_way_of("consolidation", IDLE, BIG, APPS, runner)["sheltered-jobs"] == "default/ci"


def test_jobs_of_an_earlier_report_count_too():
    night = earlier(9, IDLE, BIG, APPS, pod("build-0", owner="Job"))
    pool = pool_review(IDLE, BIG, APPS, earlier=[night])
    blocked = in_the_way_of("consolidation", IDLE, BIG, APPS, earlier=[night])
    assert blocked["sheltered-jobs"] == "default/build"
    assert "`default/build`" in pool.balance.held_back


def let_in(cluster, **options):
    """Return the types that the pool's recommendation newly allows."""
    pool, advice = pool_of(cluster, **options), pool_review(cluster, **options).recommendation
    after = pool.launcher.offerings(apply_changes(pool.spec, advice.changes).requirements)
    return {offering.instance for offering in set(after) - set(pool.allowed)}


def test_a_size_that_would_let_arm64_in_comes_with_a_list_of_families():
    lists = {keys.ARCH: None, FAMILY: None, CATEGORY: ["m"], GENERATION: ["6"], SIZE: ["24xlarge"]}
    added = let_in([node_pool(requirements=lists), node("a", "m6i.24xlarge"), APPS[0]])
    assert {instance.arch for instance in added} == {"amd64"}  # m6g stops at 16xlarge

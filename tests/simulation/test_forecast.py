import random
from datetime import timedelta

import pytest

from bot.model import keys
from bot.simulation.forecast import forecast
from tests.support.objects import (
    FAMILY,
    SIZE,
    ago,
    apart,
    expression,
    flat,
    karpenter,
    node,
    node_pool,
    pod,
    replicas,
    spread,
    term,
)
from tests.support.reviews import RATES, bill, pool_of

ALL_AT_ONCE = [{"nodes": "100%"}]
SPOT_RATES = {"m6i.large": "0.04", "m6i.xlarge": "0.08", "m6i.2xlarge": "0.16"}
WITH_SPOT = bill(spot=SPOT_RATES)
MANY_FAMILIES = [
    f"{category}{line}" for category in "cmr" for line in ("5", "5a", "6i", "6a", "7i")
]
GATE_ON = karpenter(FEATURE_GATES="SpotToSpotConsolidation=true")


def replayed(*objects, **options):
    pool = pool_of(*objects, **options)
    return forecast([pool])


def nodes_of(result):
    return [offering for nodes in result.nodes.values() for offering in nodes]


def sizes(result):
    return sorted(each.instance.size for each in nodes_of(result))


def sized(*allowed, **fields):
    return node_pool(requirements={SIZE: list(allowed)}, **fields)


def spot_pool(families=("m6i",), **fields):
    return node_pool(requirements={keys.CAPACITY_TYPE: ["spot"], FAMILY: families}, **fields)


def oversized(**fields):
    return [node("a", "m6i.2xlarge", **fields), pod(cpu="1")]


def legacy(pool):
    pool["spec"]["disruption"] |= {"consolidationPolicy": "WhenUnderutilized"}
    del pool["spec"]["disruption"]["consolidateAfter"]
    return pool | {"apiVersion": "karpenter.sh/v1beta1"}


def other_pools(count):
    names = [f"other-{index}" for index in range(count)]
    return [[node_pool(name), node(name, pool=name)] for name in names]


def half_full(nodes, seed=0):
    rng, names = random.Random(seed), [f"n{index:03}" for index in range(nodes)]
    pods = [
        pod(f"app{name}-{index}", name, cpu=f"{rng.choice([100, 250, 500, 750])}m")
        for name in names
        for index in range(10)
    ]
    return [[node(name, "m6i.2xlarge") for name in names], pods]


def test_a_node_goes_when_its_pods_fit_on_the_rest():
    result = replayed(
        sized("xlarge"), node("a"), node("b"), replicas("web", "abb", cpu="1", memory="1Gi")
    )
    assert (result.removed, result.monthly) == (("a",), 146)
    assert [each.name for each in result.evicted] == ["web-0"]


def test_a_node_gives_way_to_the_cheapest_that_holds_its_pods():
    assert sizes(replayed(node_pool(), oversized())) == ["large"]


def test_a_node_is_never_split():
    result = replayed(node_pool(), node("a", "m6i.2xlarge"), replicas("web", "aaaaa", cpu="1"))
    assert (sizes(result), result.removed, result.on_expiry) == (["2xlarge"], (), None)


@pytest.mark.parametrize(("budgets", "expected"), [(None, 2), (ALL_AT_ONCE, 1)])
def test_merging_needs_a_budget_of_several_nodes(budgets, expected):
    pool, pods = sized("xlarge", "2xlarge", budgets=budgets), replicas("web", "ab", cpu="2")
    rates = bill(RATES | {"m6i.2xlarge": "0.35"})
    assert len(replayed(pool, node("a"), node("b"), pods, bill=rates).nodes["general"]) == expected


def test_a_merge_keeps_a_node_rather_than_buy_its_type_again():
    pool = sized("xlarge", budgets=ALL_AT_ONCE)
    assert len(replayed(pool, node("a"), node("b"), replicas("web", "ab")).removed) == 1


@pytest.mark.parametrize(
    ("pool", "removed"),
    [
        (node_pool(), {"a", "empty"}),
        (node_pool(policy="WhenEmpty"), {"empty"}),
        (node_pool(budgets=[{"nodes": "0", "reasons": ["Underutilized"]}]), {"empty"}),
        (node_pool(budgets=[{"nodes": "0"}]), set()),
        (node_pool(after="Never"), set()),
        (node_pool(replicas=2), set()),
    ],
)
def test_settings_decide_which_nodes_may_go(pool, removed):
    assert set(replayed(pool, oversized(), node("empty")).removed) == removed


@pytest.mark.parametrize(("after", "removed"), [("1h", ()), ("5m", ("a",))])
def test_jobs_that_keep_restarting_the_timer_stop_everything(after, removed):
    job = pod("report-29814465-x", owner="Job", status={"startTime": ago(minutes=15)})
    assert replayed(node_pool(after=after), oversized(), job).removed == removed


def test_a_blocked_node_stays_even_on_expiry():
    result = replayed(node_pool(), oversized(annotations={keys.DO_NOT_DISRUPT: "true"}))
    assert (result.removed, result.on_expiry) == ((), None)


@pytest.mark.parametrize(("policy", "removed"), [("WhenEmptyOrUnderutilized", 1), ("Balanced", 0)])
def test_balanced_will_not_evict_everything_to_save_a_little(policy, removed):
    pool = node_pool(requirements={FAMILY: ["m6i", "c6i"]}, policy=policy)
    rates = bill(RATES | {"c6i.xlarge": "0.17"})
    assert len(replayed(pool, node(), pod(cpu="3"), bill=rates).removed) == removed


@pytest.mark.parametrize(
    ("pool", "version", "first"),
    [
        (sized("large"), "1.14.1", "dear"),
        (sized("large"), "1.8.0", "cheap"),
        (legacy(sized("large")), "0.37.0", "cheap"),
    ],
)
def test_the_order_of_candidates_follows_the_version(pool, version, first):
    nodes = [node("dear", "m6i.4xlarge"), node("cheap", "m6i.xlarge")]
    pods = replicas("web", ["dear", "dear", "cheap"], cpu="1")
    assert replayed(pool, karpenter(version), nodes, pods).removed == (first,)


@pytest.mark.parametrize(("policy", "nodes"), [("Respect", 3), ("Ignore", 1)])
def test_a_soft_spread_keeps_nodes_alive(policy, nodes):
    soft = [spread("web", keys.HOSTNAME, whenUnsatisfiable="ScheduleAnyway")]
    result = replayed(
        node_pool(),
        karpenter(PREFERENCE_POLICY=policy),
        [node(name, "m6i.large") for name in "abc"],
        replicas("web", "abc", topologySpreadConstraints=soft),
    )
    assert len(nodes_of(result)) == nodes


@pytest.mark.parametrize(("wanted", "size"), [(2, "large"), (3, "2xlarge")])
def test_min_values_counts_only_the_cheaper_types(wanted, size):
    flexible = expression(SIZE, "Exists") | {"minValues": wanted}
    assert sizes(replayed(node_pool(extra=[flexible]), oversized())) == [size]


@pytest.mark.parametrize(("cpu", "size"), [("8", "large"), ("7", "2xlarge")])
def test_a_pool_over_its_limit_launches_nothing(cpu, size):
    assert sizes(replayed(node_pool(limits={"cpu": cpu}), oversized())) == [size]


def test_pending_pods_take_their_room_first():
    assert sizes(replayed(node_pool(), oversized(), pod("new-0", None, cpu="2"))) == ["xlarge"]


@pytest.mark.parametrize(
    ("selector", "bought"), [({}, "spot"), ({keys.CAPACITY_TYPE: "on-demand"}, "on-demand")]
)
def test_spot_is_taken_first_where_the_pods_allow_it(selector, bought):
    pool = node_pool(requirements={keys.CAPACITY_TYPE: ["on-demand", "spot"]})
    result = replayed(pool, node(), pod(nodeSelector=selector), bill=WITH_SPOT)
    assert [each.capacity_type for each in nodes_of(result)] == [bought]


def test_a_billed_spot_rate_is_preferred_to_a_cheaper_guess():
    pool = node_pool(requirements={keys.CAPACITY_TYPE: None, FAMILY: ["m6i", "c6i"]})
    result = replayed(pool, oversized(), bill=WITH_SPOT)
    assert [each.instance.name for each in nodes_of(result)] == ["m6i.large"]


@pytest.mark.parametrize(
    ("gate", "families", "size"),
    [
        ([], MANY_FAMILIES, "2xlarge"),
        (GATE_ON, ["m6i"], "2xlarge"),
        (GATE_ON, MANY_FAMILIES, "large"),
    ],
)
def test_a_spot_node_shrinks_with_the_gate_and_fifteen_types(gate, families, size):
    rates = bill(spot={f"{family}.2xlarge": "0.16" for family in MANY_FAMILIES})
    result = replayed(spot_pool(families), gate, oversized(capacity_type="spot"), bill=rates)
    assert sizes(result) == [size]


def test_without_the_gate_a_spot_node_shrinks_on_expiry():
    result = replayed(spot_pool(), oversized(capacity_type="spot"), bill=WITH_SPOT)
    assert (result.removed, result.on_expiry.removed) == ((), ("a",))
    assert sizes(result.on_expiry) == ["large"]


def test_nodes_that_never_expire_bring_nothing_later():
    pool = spot_pool(template={"expireAfter": "Never"})
    assert replayed(pool, oversized(capacity_type="spot"), bill=WITH_SPOT).on_expiry is None


def test_expiry_may_launch_several_nodes_for_one():
    pool, pods = sized("large", policy="WhenEmpty"), replicas("web", "aa", cpu="1500m")
    assert sizes(replayed(pool, node("a", "m6i.2xlarge"), pods).on_expiry) == ["large", "large"]


def test_expiry_keeps_pods_apart_that_must_be():
    nodes = [node(name, age=timedelta(days=days)) for name, days in (("a", 3), ("b", 9))]
    pods = replicas("web", "ab", affinity=apart(term("web")))
    result = replayed(node_pool(policy="WhenEmpty"), nodes, pods)
    assert sizes(result.on_expiry) == ["large", "large"]


def test_no_edit_counts_on_the_room_of_another_pool():
    pool = pool_of(node_pool(), node_pool("other"), oversized(), node("b", pool="other"))
    assert sizes(forecast([pool], borrows=True)) == []
    assert sizes(forecast([pool])) == ["large"]


def test_a_replay_leaves_the_cluster_as_it_was():
    pool = pool_of(node_pool(), half_full(8))
    hosts = pool.cluster.scheduler.hosts

    def state():
        return {name: (host.free, set(host.pods)) for name, host in hosts.items()}

    before = state()
    assert forecast([pool]).removed
    assert state() == before


@pytest.mark.parametrize("seed", range(3))
def test_the_order_of_the_input_changes_nothing(seed):
    objects = flat([node_pool(), half_full(8, seed)])
    assert replayed(objects) == replayed(random.Random(seed).sample(objects, len(objects)))


@pytest.mark.parametrize("seed", range(5))
def test_what_is_left_costs_less_and_has_room_for_every_pod(seed):
    pool = pool_of(node_pool(), half_full(12, seed))
    result = forecast([pool])
    offered = sum(each.instance.vcpus * 1000 for each in nodes_of(result))
    assert offered >= sum(each.requests.cpu_millis for each in pool.pods)
    assert result.monthly < pool.cost(pool.hosts)


def test_a_huge_pool_among_many_is_scaled_from_a_sample():
    objects, others = [node_pool(), half_full(80)], other_pools(60)
    exact, scaled = replayed(objects), replayed(objects, others)
    assert exact.sampled_nodes is None
    assert scaled.sampled_nodes < 40
    assert float(scaled.monthly) == pytest.approx(float(exact.monthly), rel=0.05)


def test_a_pool_of_a_few_hundred_pods_is_never_sampled():
    others = other_pools(200)
    assert replayed(node_pool(), half_full(40), others).sampled_nodes is None

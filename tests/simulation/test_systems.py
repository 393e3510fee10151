"""Pools that share pods: which they are, and their forecast."""

import pytest

from bot.model import keys
from bot.simulation.blockers import blockers_in
from bot.simulation.forecast import forecast, sample
from bot.simulation.pool import pools_of
from bot.simulation.systems import pools_sharing_pods
from tests.simulation.test_forecast import WITH_SPOT, half_full, oversized
from tests.support.objects import (
    SIZE,
    apart,
    expression,
    group_node,
    karpenter,
    node,
    node_pool,
    pod,
    replicas,
    term,
)
from tests.support.reviews import RATES, bill, cluster_of

SPOT = {keys.CAPACITY_TYPE: ["spot"]}
TAINT = {"taints": [{"key": "team", "effect": "NoSchedule"}]}
HELD = {"annotations": {keys.DO_NOT_DISRUPT: "true"}}
SMALL = {
    "nodeAffinity": {
        "requiredDuringSchedulingIgnoredDuringExecution": {
            "nodeSelectorTerms": [{"matchExpressions": [expression(SIZE, "NotIn", "2xlarge")]}]
        }
    }
}
TOLERANT = [{"key": "team", "operator": "Exists"}]


def node_pools(*objects, **options):
    cluster = cluster_of(*objects, **options)
    return [pool for pool in pools_of(cluster, blockers_in(cluster)) if pool.kind == "nodepool"]


def ends(*objects, drifted=(), **options):
    result = forecast(node_pools(*objects, **options), drifted)
    return {
        name: sorted(offering.instance.size for offering in nodes)
        for name, nodes in result.nodes.items()
        if nodes
    }


@pytest.mark.parametrize(
    ("other", "rules", "shared"),
    [
        (node_pool("other"), {}, True),
        (node_pool("other", template=TAINT), {}, False),
        (node_pool("other", template=TAINT), {"tolerations": TOLERANT}, True),
        (node_pool("other"), {"nodeSelector": {keys.NODE_POOL: "general"}}, False),
        (node_pool("other"), {"nodeSelector": {SIZE: "xlarge"}}, True),
        (node_pool("other", requirements={SIZE: ["large"]}), {"nodeSelector": {SIZE: "x"}}, False),
        (node_pool("other", limits={"cpu": "0"}), {}, False),
        (node_pool("other", replicas=0), {}, False),
        ([node_pool("other", limits={"cpu": "0"}), node("b", pool="other")], {}, True),
    ],
)
def test_pools_are_one_system_when_one_could_take_a_pod_of_the_other(other, rules, shared):
    cluster = cluster_of(node_pool(), other, node(), pod(**rules))
    expected = [("general", "other")] if shared else [("general",), ("other",)]
    assert pools_sharing_pods(["general", "other"], cluster, cluster) == expected


def test_a_pool_that_a_change_adds_or_deletes_is_in_the_system():
    before, after = (cluster_of(node_pool(name), node(), pod()) for name in ("general", "new"))
    assert pools_sharing_pods(["new"], before, after) == [("general", "new")]


@pytest.mark.parametrize(
    ("other", "expected"),
    [
        (node_pool("big", weight=50), {"big": ["large"]}),
        (node_pool("big", weight=5), {"general": ["large"]}),
        (node_pool("big", weight=10), {"general": ["large"]}),
        (node_pool("later", weight=10), {"later": ["large"]}),
        (node_pool("big", weight=50, template=TAINT), {"general": ["large"]}),
        (node_pool("big", weight=50, limits={"cpu": "0"}), {"general": ["large"]}),
        (node_pool("big", weight=50, limits={"cpu": "1"}), {"general": ["large"]}),
        (node_pool("big", weight=50, requirements={SIZE: ["2xlarge"]}), {"general": ["2xlarge"]}),
    ],
)
def test_a_replacement_comes_from_the_first_pool_that_takes_the_pods(other, expected):
    assert ends(node_pool(weight=10), other, oversized()) == expected


def test_a_preferred_pool_with_no_rate_is_not_passed_over():
    pools = [node_pool(), node_pool("spot", weight=50, requirements=SPOT)]
    assert ends(pools, oversized()) == {"general": ["2xlarge"]}


def test_without_a_bill_an_empty_pool_is_weighed_by_size_too():
    assert ends(node_pool(), node_pool("new", weight=1), oversized(), bill=None) == {
        "new": ["large"]
    }


@pytest.mark.parametrize(
    ("policy", "expected"),
    [
        ("WhenEmpty", {"general": ["xlarge"] * 3}),
        ("WhenEmptyOrUnderutilized", {"general": ["xlarge"], "spot": ["xlarge"] * 2}),
    ],
)
def test_a_fallback_returns_its_pods_until_the_spot_pool_is_at_its_limit(policy, expected):
    spot = node_pool("spot", weight=50, requirements=SPOT | {SIZE: ["xlarge"]}, limits={"cpu": "8"})
    nodes, pods = list(map(node, "abc")), replicas("web", "abc", cpu="3")
    assert ends(node_pool(policy=policy), spot, nodes, pods, bill=WITH_SPOT) == expected


def test_nodes_of_two_pools_merge_each_within_its_own_budget():
    sizes = {SIZE: ["xlarge", "2xlarge"]}
    pools = [node_pool(name, requirements=sizes) for name in ("general", "other")]
    objects = [pools, node("a"), node("b", pool="other"), replicas("web", "ab", cpu="2")]
    assert ends(objects, bill=bill(RATES | {"m6i.2xlarge": "0.35"})) == {"other": ["2xlarge"]}


def test_a_pool_that_never_consolidates_still_takes_pods():
    pools = [node_pool(), node_pool("other", policy="WhenEmpty")]
    assert ends(pools, node("a"), node("b", pool="other"), replicas("web", "ab")) == {
        "other": ["xlarge"]
    }


def test_a_deleted_pool_hands_its_pods_to_the_next():
    pools = [node_pool(weight=50, limits={"nodes": "0"}), node_pool("heir", policy="WhenEmpty")]
    assert ends(pools, oversized(), drifted=["a"]) == {"heir": ["large"]}


def test_a_drifted_node_with_no_pool_to_launch_from_is_stuck():
    assert forecast(node_pools(node_pool(limits={"memory": "0"}), oversized()), ["a"]).stuck


def test_a_drifted_node_overflows_into_the_next_pool_at_the_limit():
    small = {SIZE: ["large"]}
    pools = [node_pool(weight=9, requirements=small, limits={"cpu": "4"}), node_pool("a-spare")]
    objects = [pools, node("a"), replicas("web", "aaa", cpu="1100m")]
    assert ends(objects, drifted=["a"]) == {"general": ["large"] * 2, "a-spare": ["large"]}


def test_a_static_pool_replaces_node_for_node():
    pool = node_pool(replicas=2, requirements={SIZE: ["large"]})
    assert ends(pool, node("a"), node("b"), pod(), drifted="ab") == {"general": ["large"] * 2}


def test_only_a_forecast_that_borrows_takes_room_in_a_node_group():
    pools = node_pools(node_pool(), oversized(), group_node("b"))
    assert [forecast(pools, borrows=borrows).monthly for borrows in (False, True)] == [73, 0]


def test_a_move_that_loses_money_still_happens():
    """The plan keeps `b` for the large pod, but kube-scheduler gives it to the small ones."""
    objects = [
        [node_pool(requirements={SIZE: ["2xlarge"]}), node("a"), pod("large-0", cpu="2")],
        replicas("small", "a" * 12, cpu="100m"),
        [node("b", **HELD), pod("base-0", "b", cpu="1850m")],
        [node("c", **HELD), pod("base-1", "c", cpu="2600m")],
    ]
    assert ends(objects) == {"general": ["2xlarge", "xlarge", "xlarge"]}


@pytest.mark.parametrize(
    ("version", "after", "launched"),
    [("1.14.1", "5m", ["large"]), ("1.14.1", "0s", None), ("1.8.0", "5m", None)],
)
def test_a_node_that_just_gained_a_pod_takes_no_more_for_a_while(version, after, launched):
    pools = [node_pool(after=after), node_pool("first", weight=1, policy="WhenEmpty")]
    nodes = [node("a", "m6i.2xlarge"), node("b", **HELD), node("c", "m6i.2xlarge")]
    pods = [pod("db-0", "b"), replicas("web", "ac", cpu="1", affinity=SMALL)]
    assert ends(pools, karpenter(version), nodes, pods).get("first") == launched


@pytest.fixture
def few_steps(monkeypatch):
    monkeypatch.setattr(sample, "_STEPS", 300**2)


def beside_a_large_pool(policy):
    own = [node(f"s{index}", "m6i.2xlarge", pool="a-small") for index in range(3)]
    pods = replicas("small", ["s0", "s1", "s2"], cpu="1", nodeSelector={keys.NODE_POOL: "a-small"})
    large = [node_pool(policy="WhenEmpty"), half_full(80)]
    return node_pools(large, node_pool("a-small", policy=policy), own, pods)


@pytest.mark.usefixtures("few_steps")
def test_a_small_pool_in_focus_is_not_lost_in_the_error_of_a_large_one():
    before, after = (
        forecast(beside_a_large_pool(policy), focus=["a-small"])
        for policy in ("WhenEmpty", "WhenEmptyOrUnderutilized")
    )
    assert before.sampled_nodes
    assert before.sampling_error == after.sampling_error == 0
    assert before.monthly - after.monthly == 3 * 292 - 146


@pytest.mark.usefixtures("few_steps")
def test_a_sample_gets_its_share_of_the_limits_of_the_whole_pool():
    spot = node_pool("spot", weight=50, requirements=SPOT, limits={"cpu": "100"})
    pools = node_pools(node_pool(), half_full(80), spot, bill=WITH_SPOT)
    result = forecast(pools, focus=["spot"])
    vcpus = sum(offering.instance.vcpus for offering in result.nodes["spot"])
    assert vcpus == pytest.approx(100, abs=8)  # scaling rounds to whole nodes
    assert result.sampling_error


def test_a_replay_that_runs_out_of_steps_starts_again_on_fewer_nodes(monkeypatch):
    names = [f"n{index:03}" for index in range(100)]
    pods = replicas("web", names, cpu="1", affinity=apart(term("web")))
    pools = node_pools(node_pool(), [node(name, "m6i.2xlarge") for name in names], pods)
    monkeypatch.setattr(sample, "_STEPS", 200**2)
    monkeypatch.setattr(sample, "_FEWEST_STEPS", 200**2)
    result = forecast(pools)
    assert (result.monthly, result.sampled_nodes) == (100 * 73, 25)

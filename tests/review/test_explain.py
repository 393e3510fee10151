import pytest

from bot.model import keys
from bot.model.blockers import NEW_NODE, Move, Replacement
from bot.model.errors import InputError
from bot.review.explain import explain
from tests.support.objects import (
    SIZE,
    ago,
    apart,
    cluster_autoscaler,
    event,
    group_node,
    karpenter,
    node,
    node_pool,
    pod,
    replicas,
    spread,
    term,
)
from tests.support.reviews import bill, cluster_of


def why(*objects, **options):
    return explain("a", cluster_of(*objects, **options))


def test_a_low_node_with_no_cheaper_replacement_gets_a_verdict():
    pods = [replicas("web", "ab", affinity=apart(term("web"))), pod("cache-0")]
    said = event("Unconsolidatable", "Can't replace with a cheaper node")
    found = why(node_pool(requirements={SIZE: ["xlarge"]}), node("a"), node("b"), pods, said)
    assert found.moves == (
        Move("default/cache-0", "b", None),
        Move(
            "default/web-0", NEW_NODE, "1 node barred by anti-affinity on `kubernetes.io/hostname`"
        ),
    )
    assert found.replacement == Replacement("m6i.xlarge", "on-demand", 146)
    assert "`m6i.xlarge` at $146.00 a month, which saves nothing" in found.verdict
    assert found.karpenter_says[0].age_seconds == 300


@pytest.mark.parametrize(
    ("settings", "code", "words"),
    [
        ({"policy": "WhenEmpty"}, "policy", "WhenEmpty"),
        ({"after": "Never"}, "timer", "Never"),
        ({"after": "3h"}, "timer", "2 hours to run"),
        ({"budgets": [{"nodes": "0"}]}, "budget", "at any hour"),
        (
            {"budgets": [{"nodes": "0", "schedule": "0 9 * * *", "duration": "8h"}]},
            "budget",
            "Tuesday 17:00 UTC",
        ),
        ({"replicas": 2}, "static-pool", "static"),
    ],
)
def test_a_setting_in_the_way_is_named(settings, code, words):
    found = why(
        node_pool(**settings), node("a"), node("b"), pod(status={"startTime": ago(hours=1)})
    )
    assert [each.code for each in found.obstacles] == [code]
    assert words in found.verdict


def test_a_node_that_nothing_holds_says_so():
    found = why(node_pool(), node("a"), node("b"), pod())
    assert (found.obstacles, "should consolidate it soon" in found.verdict) == ((), True)


def test_preferences_are_named_when_only_they_hold_it():
    soft = [spread("web", keys.HOSTNAME, whenUnsatisfiable="ScheduleAnyway")]
    nodes = [node(name, "m6i.large") for name in "ab"]
    found = why(node_pool(), nodes, replicas("web", "ab", topologySpreadConstraints=soft))
    assert [each.code for each in found.obstacles] == ["preferences"]


@pytest.mark.parametrize(("gate", "code"), [("true", "few-spot-types"), ("false", "spot-gate")])
def test_a_spot_node_needs_the_gate_and_fifteen_types(gate, code):
    pool = node_pool(requirements={keys.CAPACITY_TYPE: ["spot"]})
    controller = karpenter(FEATURE_GATES=f"SpotToSpotConsolidation={gate}")
    prices = bill(spot={"m6i.4xlarge": "0.3"})
    found = why(
        pool, controller, node("a", "m6i.4xlarge", capacity_type="spot"), pod(), bill=prices
    )
    assert [each.code for each in found.obstacles] == [code]
    assert "3 of the 15 needed" in found.verdict


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ([], "threshold of 50%"),
        (["--scale-down-utilization-threshold=0.7"], "probably at its minimum size"),
        (["--scale-down-enabled=false"], "--scale-down-enabled=false"),
    ],
)
def test_the_cluster_autoscalers_real_flags_decide(flags, words):
    assert (
        words
        in why(
            cluster_autoscaler(*flags), group_node("a"), group_node("b"), pod(cpu="2500m")
        ).verdict
    )


def test_a_pod_that_cannot_be_judged_is_not_given_a_place():
    found = why(node_pool(), node("a"), node("b"), pod(schedulerName="volcano"))
    assert found.moves[0].to is None
    assert "cannot tell" in found.verdict


def test_a_node_is_found_by_its_short_name_or_instance_id():
    cluster = cluster_of(node("ip-1.ec2.internal", providerID="aws:///z/i-0abc"))
    assert {explain(name, cluster).node for name in ("ip-1", "i-0abc")} == {"ip-1.ec2.internal"}
    with pytest.raises(InputError, match=r"Did you mean `ip-1\.ec2\.internal`"):
        explain("ip-2.ec2.internal", cluster)


def test_the_replacement_comes_from_the_pool_of_highest_weight():
    first = node_pool("first", requirements={SIZE: ["2xlarge"]}, weight=50)
    found = why(node_pool(), first, node("a"), pod())
    assert found.replacement == Replacement("m6i.2xlarge", "on-demand", 292)
    assert "saves nothing. Karpenter would launch it from the NodePool `first`." in found.verdict

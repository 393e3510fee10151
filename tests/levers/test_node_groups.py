from decimal import Decimal

import pytest

from bot.model.changes import Change
from bot.model.node_groups import GroupDefinition
from tests.levers.clusters import BESIDE_A_GROUP
from tests.support.objects import (
    ZONES,
    apart,
    group_node,
    karpenter,
    node_pool,
    pdb,
    pod,
    replicas,
    term,
    workload,
)
from tests.support.reviews import (
    RATES,
    bill,
    changes_of,
    codes_of,
    earlier,
    obstacles_of,
    pool_review,
    types_of,
)

NODES = [
    group_node(name, "m6i.2xlarge", zone=zone) for name, zone in zip("abc", ZONES, strict=True)
]
WEB = replicas("web", "abc", cpu="1", memory="4Gi", affinity=apart(term("web")))
SAFE = {"create_before_destroy": True, "generated_name": True, "desired_size": 3}
UNSCALED = [workload("Deployment", "shop"), BESIDE_A_GROUP[1]]


def group(*objects, written=None, **options):
    definitions = {"workers": GroupDefinition(**written)} if written else None
    return pool_review(BESIDE_A_GROUP, *objects, name="workers", definitions=definitions, **options)


def test_a_group_moves_to_one_smaller_type_and_keeps_its_number_of_nodes():
    found = group(NODES, WEB)
    assert changes_of(found) == {"instance_types": ("m6i.large",)}
    assert types_of(found.fit.fitted) == types_of(found.recommendation.forecast) == {"m6i.large": 3}
    assert {fitted.zone for fitted in found.fit.nodes} == set(ZONES)
    assert found.recommendation.monthly_saving == 3 * (292 - 73)


def test_the_edit_is_a_draft_with_the_safe_steps_until_its_terraform_is_read():
    advice = group(NODES, WEB).recommendation
    assert (advice.draft, advice.nodes_replaced) == (True, 3)
    assert "drain-group" in codes_of(advice.notes)
    assert not group(NODES, WEB, written=SAFE).recommendation.draft


def test_a_written_size_below_the_live_one_is_raised():
    advice = group(NODES, WEB, written=SAFE | {"desired_size": 1}).recommendation
    assert (advice.draft, advice.changes[-1]) == (False, Change("desired_size", "1", "3"))


def test_a_lower_minimum_lets_the_autoscaler_take_its_share_unaided():
    pods = [pod(f"app-{on}-0", on, cpu="500m", memory="2Gi") for on in "abc"]
    advice = group(NODES, pods, written=SAFE | {"min_size": 1}).recommendation
    assert advice.monthly_saving == 292 - 73


def test_the_type_holds_the_weeks_peak():
    peak = earlier(5, BESIDE_A_GROUP, NODES, WEB, pod("batch-0", cpu="3", memory="12Gi"))
    assert changes_of(group(NODES, WEB, earlier=[peak])) == {"instance_types": ("m6i.xlarge",)}


@pytest.mark.parametrize("holder", [pdb("web"), pod("shell", owner=None)])
def test_a_group_with_a_pod_that_cannot_be_evicted_is_not_replaced(holder):
    assert group(NODES, WEB, holder).recommendation is None
    assert "held-pods" in obstacles_of(BESIDE_A_GROUP, NODES, WEB, holder, name="workers")


def test_spot_lists_four_types_of_one_shape_and_prices_the_dearest():
    nodes = [*NODES[:2], group_node("c", "m6a.2xlarge")]
    spot = {"m6i.large": "0.04", "m6a.large": "0.03", "m6a.xlarge": "0.035"}
    found = group(nodes, WEB, bill=bill(RATES | {"m6a.2xlarge": "0.4"}, spot))
    assert [advice.levers for advice in found.proposals] == [("sizes",), ("spot",)]
    changes = changes_of(found)
    assert (changes["capacity_type"], len(changes["instance_types"])) == ("SPOT", 4)
    assert changes["instance_types"][:2] == ("m6a.large", "m6i.large")
    assert found.recommendation.monthly_saving == 3 * (292 - Decimal("29.2"))


def test_one_type_is_not_enough_for_spot():
    options = {"bill": bill(spot={"m6i.large": "0.03"}), "exclude_families": ("m6a", "m7*", "m8*")}
    assert "capacity_type" not in changes_of(group(NODES, WEB, **options))


FOUR = [
    [group_node(name, "m6i.2xlarge") for name in "abcd"],
    replicas("web", "aaaabbbbcccddd", cpu="1700m", memory="6Gi"),
]
MANY_SMALL = bill({"m6i.2xlarge": "0.384", "m6i.xlarge": "0.25", "m6i.large": "0.096"})


def test_more_nodes_come_with_the_fee_at_which_the_saving_vanishes():
    advice = group(FOUR, bill=MANY_SMALL).recommendation
    assert types_of(advice.forecast) == {"m6i.large": 14}
    assert any(
        "10 higher than without the change. A fee of $0.0192" in risk for risk in advice.risks
    )


def test_a_fee_for_each_node_can_cancel_the_saving():
    found = group(FOUR, bill=MANY_SMALL, node_fee_hourly=0.03)
    assert (found.recommendation, found.fit.fitted_monthly) == (None, Decimal("1.656") * 730)


def test_a_group_that_nothing_scales_is_not_given_more_nodes():
    found = pool_review(UNSCALED, FOUR, name="workers", bill=MANY_SMALL)
    assert "no autoscaler to add more" in found.declined


def test_a_budget_at_zero_protects_a_group_that_no_autoscaler_manages():
    cluster = [UNSCALED, NODES, WEB, pdb("web")]
    assert pool_review(cluster, name="workers").recommendation is None
    assert "pdb-overridden" in obstacles_of(cluster, name="workers")


def test_a_group_that_pods_select_by_its_generated_name_is_not_replaced():
    name = "workers-20231029093419615600000018"
    cluster = [
        BESIDE_A_GROUP,
        group_node(group=name),
        pod(nodeSelector={"eks.amazonaws.com/nodegroup": name}),
    ]
    assert obstacles_of(cluster, name=name) == {"selected-by-name"}


def test_the_type_holds_a_pod_that_is_waiting():
    assert changes_of(group(NODES, WEB, pod("big-0", None, cpu="3"))) == {
        "instance_types": ("m6i.xlarge",)
    }


def test_max_size_grows_as_the_type_shrinks():
    changes = changes_of(group(NODES, WEB, written=SAFE | {"max_size": 6}))
    assert changes == {"instance_types": ("m6i.large",), "max_size": "24"}


@pytest.mark.parametrize(
    ("others", "size"),
    [([], "m6i.xlarge"), ([pod("cluster-autoscaler-0", "system")], "m6i.large")],
)
def test_without_deployments_only_its_pod_shows_that_there_is_an_autoscaler(others, size):
    cluster = [BESIDE_A_GROUP[1], NODES, replicas("web", "abc", cpu="1", memory="4Gi"), others]
    assert changes_of(pool_review(cluster, name="workers")) == {"instance_types": (size,)}


@pytest.mark.parametrize(("is_ready", "is_proposed"), [("True", True), ("False", False)])
def test_karpenters_own_group_is_not_replaced_while_no_pool_can_launch(is_ready, is_proposed):
    pool = node_pool(template={"taints": [{"key": "x", "effect": "NoSchedule"}]})
    pool["status"]["conditions"] = [{"type": "NodeClassReady", "status": is_ready}]
    controller = [karpenter(), pod("karpenter-0", "a", namespace="karpenter")]
    found = group(NODES, WEB, pool, controller)
    assert (found.recommendation is not None) == is_proposed


def test_a_group_that_nothing_scales_stops_at_the_type_that_leaves_room():
    cluster = [UNSCALED, NODES, replicas("web", "abc", cpu="1", memory="4Gi")]
    assert changes_of(pool_review(cluster, name="workers")) == {"instance_types": ("m6i.xlarge",)}
    assert obstacles_of(cluster, name="workers") == {"no-spare-room"}

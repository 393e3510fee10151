from decimal import Decimal

import pytest

from bot.model.changes import Change
from bot.model.node_groups import GroupDefinition
from tests.support.objects import (
    ZONES,
    apart,
    cluster_autoscaler,
    group_node,
    pdb,
    pod,
    replicas,
    term,
    workload,
)
from tests.support.reviews import RATES, bill, changes_of, earlier, pool_review, types_of

NODES = [
    group_node(name, "m6i.2xlarge", zone=zone) for name, zone in zip("abc", ZONES, strict=True)
]
WEB = replicas("web", "abc", cpu="1", memory="4Gi", affinity=apart(term("web")))
SAFE = {"create_before_destroy": True, "generated_name": True}


def group(*objects, written=None, **options):
    definitions = {"workers": GroupDefinition(**written)} if written else None
    return pool_review(
        cluster_autoscaler(), *objects, name="workers", definitions=definitions, **options
    )


def test_a_group_moves_to_one_smaller_type_and_keeps_its_number_of_nodes():
    found = group(NODES, WEB)
    assert changes_of(found) == {"instance_types": ("m6i.large",)}
    assert types_of(found.fit.fitted) == types_of(found.recommendation.forecast) == {"m6i.large": 3}
    assert {each.zone for each in found.fit.nodes} == set(ZONES)
    assert found.recommendation.monthly_saving == 3 * (292 - 73)


def test_the_edit_is_a_draft_with_the_safe_steps_unless_terraform_creates_first():
    advice = group(NODES, WEB).recommendation
    assert advice.effect.startswith("This replaces all 3 nodes at once, and PDBs will not stop it.")
    assert (advice.draft, any("kubectl drain" in step for step in advice.steps)) == (True, True)
    assert not group(NODES, WEB, written=SAFE | {"desired_size": 3}).recommendation.draft


def test_a_written_size_below_the_live_one_is_a_warning_and_is_raised():
    advice = group(NODES, WEB, written=SAFE | {"desired_size": 1}).recommendation
    assert "`desired_size` is 1 and the group runs 3 nodes" in advice.risks[0]
    assert (advice.draft, advice.changes[-1]) == (False, Change("desired_size", "1", "3"))


def test_a_lower_minimum_lets_the_autoscaler_take_its_share_unaided():
    pods = replicas("web", "abc", cpu="500m", memory="2Gi")
    advice = group(NODES, pods, written={"min_size": 1}).recommendation
    assert advice.monthly_saving == 292 - 73


def test_the_type_holds_the_weeks_peak():
    peak = earlier(5, cluster_autoscaler(), NODES, WEB, pod("batch-0", cpu="3", memory="12Gi"))
    assert changes_of(group(NODES, WEB, earlier=[peak])) == {"instance_types": ("m6i.xlarge",)}


@pytest.mark.parametrize("holder", [pdb("web"), pod("shell", owner=None)])
def test_a_group_with_a_pod_that_cannot_be_evicted_is_not_replaced(holder):
    assert "replaces every node" in group(NODES, WEB, holder).declined


def test_spot_lists_two_types_of_one_shape_and_prices_the_dearer():
    nodes = [*NODES[:2], group_node("c", "m6a.2xlarge")]
    spot = {"m6i.large": "0.04", "m6a.large": "0.03", "m6a.xlarge": "0.035"}
    found = group(nodes, WEB, bill=bill(RATES | {"m6a.2xlarge": "0.4"}, spot))
    assert changes_of(found) == {
        "instance_types": ("m6a.large", "m6i.large"),
        "capacity_type": "SPOT",
    }
    assert found.recommendation.monthly_saving == 3 * (292 - Decimal("29.2"))


def test_one_type_is_not_enough_for_spot():
    assert "capacity_type" not in changes_of(
        group(NODES, WEB, bill=bill(spot={"m6i.large": "0.03"}))
    )


FOUR = [
    [group_node(name, "m6i.2xlarge") for name in "abcd"],
    replicas("web", "aaaabbbbcccddd", cpu="1700m", memory="6Gi"),
]
MANY_SMALL = bill({"m6i.2xlarge": "0.384", "m6i.xlarge": "0.25", "m6i.large": "0.096"})


def test_more_nodes_come_with_the_fee_at_which_the_saving_vanishes():
    advice = group(FOUR, bill=MANY_SMALL).recommendation
    assert types_of(advice.forecast) == {"m6i.large": 14}
    assert any("grows by 10 nodes. A fee of $0.0192" in risk for risk in advice.risks)


def test_a_fee_for_each_node_can_cancel_the_saving():
    found = group(FOUR, bill=MANY_SMALL, node_fee_hourly=0.03)
    assert (found.recommendation, found.fit.fitted_monthly) == (None, Decimal("1.656") * 730)


def test_a_group_that_nothing_scales_is_not_given_more_nodes():
    found = pool_review(workload("Deployment", "shop"), FOUR, name="workers", bill=MANY_SMALL)
    assert "no autoscaler to add more" in found.declined


def test_a_budget_at_zero_protects_a_group_that_no_autoscaler_manages():
    found = pool_review(workload("Deployment", "shop"), NODES, WEB, pdb("web"), name="workers")
    assert "replaces every node" in found.declined


def test_a_group_that_pods_select_by_its_generated_name_is_not_replaced():
    name = "workers-20231029093419615600000018"
    cluster = [
        cluster_autoscaler(),
        group_node(group=name),
        pod(nodeSelector={"eks.amazonaws.com/nodegroup": name}),
    ]
    assert "`default/web` select this one" in pool_review(cluster, name=name).declined


def test_the_type_holds_a_pod_that_is_waiting():
    assert changes_of(group(NODES, WEB, pod("big-0", None, cpu="3"))) == {
        "instance_types": ("m6i.xlarge",)
    }

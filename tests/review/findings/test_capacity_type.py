import pytest

from bot.model.keys import CAPACITY_TYPE
from tests.support.objects import (
    FAMILY,
    expression,
    group_node,
    karpenter,
    node,
    node_pool,
    pod,
    report,
)
from tests.support.settings_findings import found


def buying(*capacity_types, families=("m6i",), **fields):
    return node_pool(requirements={CAPACITY_TYPE: capacity_types, FAMILY: families}, **fields)


def test_a_pool_whose_pods_can_be_interrupted_could_use_spot():
    assert found("on-demand-only", buying("on-demand"), node(), pod()).field == CAPACITY_TYPE
    not_spot = buying(extra=[expression(CAPACITY_TYPE, "NotIn", "spot")])
    assert found("on-demand-only", not_spot, node(), pod())


def test_one_pod_without_a_controller_keeps_a_pool_on_demand():
    assert not found("on-demand-only", buying("on-demand"), node(), pod(), pod("x", owner=None))


def test_no_requirement_on_capacity_type_means_spot_with_a_fallback():
    assert not found("on-demand-only", buying(), node(), pod())
    assert not found("spot-no-fallback", buying(), node(), pod())


def test_spot_alone_has_no_fallback():
    assert found("spot-no-fallback", buying("spot"), node()).impact == "reliability"
    assert not found("spot-no-fallback", buying("spot", "on-demand"), node())


def test_a_spot_group_needs_a_second_type():
    one, other = group_node(spot=True), group_node("b", "m5.xlarge", spot=True)
    assert "`m6i.xlarge`" in found("spot-no-fallback", one, name="workers").detail
    assert not found("spot-no-fallback", one, other, name="workers")
    assert not found("spot-no-fallback", one, name="workers", earlier=[report(other)])
    assert not found("spot-no-fallback", group_node(), name="workers")


def test_one_family_is_too_few_spot_types():
    assert "10 Spot types" in found("few-spot-types", buying("spot"), node()).detail
    assert not found("few-spot-types", buying("spot", families=["m6i", "m6a"]), node())
    assert not found("few-spot-types", buying("on-demand"), node())


@pytest.mark.parametrize(
    ("controller", "capacity_type", "fires"),
    [
        (karpenter(), "spot", True),
        (karpenter(), "on-demand", False),
        (karpenter(INTERRUPTION_QUEUE="prod"), "spot", False),
        ([], "spot", False),
    ],
)
def test_spot_nodes_need_an_interruption_queue(controller, capacity_type, fires):
    objects = [buying(), node(capacity_type=capacity_type), controller]
    assert bool(found("interruption-handling-off", objects)) == fires

"""A pool that its deployer deletes and creates again loses all its nodes at once."""

import pytest
from msgspec.structs import replace

from bot.model import keys
from bot.model.difference import Difference, Fault
from tests.review.plan.plans import SHOP, change, codes, edit, plan, said, subjects
from tests.support.objects import bound_volume, expression, mounts, node_pool, pod

CURE = "First remove `force_new`."
LIMITED = edit(limits={"cpu": "400"})


def recreated(difference):
    return Difference(pools=tuple(replace(pool, recreated=CURE) for pool in difference.pools))


@pytest.mark.parametrize("difference", [LIMITED, change(node_pool(), node_pool())])
def test_all_nodes_go_at_once_though_none_would_drift(difference):
    assert plan(difference).pools[0].nodes_replaced == 0
    found = plan(recreated(difference))
    assert (found.pools[0].nodes_replaced, found.conclusion) == (3, "neutral")
    assert "created again. Karpenter drains all its nodes at once" in said(found, "pool-recreated")
    assert CURE in said(found, "deployer-deletes")
    assert codes(found).isdisjoint({"no-drift", "pace", "already-live"})


def test_local_data_fails_the_plan():
    volume = bound_volume("disk", expression(keys.HOSTNAME, "In", "a"), local=True)
    cluster = [SHOP, volume, pod("db-0", volumes=mounts("disk"))]
    assert "local-volume" not in codes(plan(LIMITED, cluster))
    assert subjects(plan(recreated(LIMITED), cluster), "local-volume", "failure") == {"default/db"}


def test_a_rejected_pool_may_not_come_back():
    found = plan(recreated(change(node_pool(), None, (Fault("spec", "Invalid."),))))
    assert "may fail to create it again" in said(found, "deployer-deletes")


def test_a_change_that_is_not_deployed_is_no_success():
    held_back = Difference(pools=(replace(LIMITED.pools[0], held_back="Raise `version`."),))
    assert (plan(LIMITED).conclusion, plan(held_back).conclusion) == ("success", "neutral")
    assert "Raise `version`." in said(plan(held_back), "would-not-deploy")


def test_a_budget_of_zero_does_not_save_the_data():
    frozen = node_pool(budgets=[{"nodes": "0"}])
    volume = bound_volume("disk", expression(keys.HOSTNAME, "In", "a"), local=True)
    cluster = [frozen, *SHOP[1:], volume, pod("db-0", volumes=mounts("disk"))]
    found = plan(recreated(change(frozen, frozen)), cluster)
    assert subjects(found, "local-volume", "failure") == {"default/db"}

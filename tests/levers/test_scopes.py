"""Changes that reach several pools, or a pool that cannot be edited."""

import pytest

from bot.model.node_groups import GroupDefinition
from tests.levers.clusters import BESIDE_A_GROUP
from tests.support.objects import ZONES, group_node, replicas
from tests.support.reviews import bill, codes_of, review

WITH_SPOT = bill(spot={"m6i.xlarge": "0.07", "m6a.xlarge": "0.07"})
SIZE = {"cpu": "3500m", "memory": "13Gi"}
SAFE = GroupDefinition(("m6i.xlarge",), "ON_DEMAND", 1, 4, 1, True, True)


def zonal(**second):
    nodes = [
        group_node("a", group="web-a", zone=ZONES[0]),
        group_node("b", group="web-b", **{"zone": ZONES[1]} | second),
    ]
    definitions = {"web-a": SAFE, "web-b": SAFE}
    cluster = [BESIDE_A_GROUP, nodes, replicas("web", "ab", **SIZE)]
    found = review(cluster, bill=WITH_SPOT, definitions=definitions, allowed_changes=KINDS)
    return {pool.name: pool for pool in found.pools}


KINDS = ("spot", "families", "node-group-replacement")


def test_groups_that_differ_only_in_their_zone_change_in_one_proposal():
    pools = zonal()
    [advice] = (advice for advice in pools["web-a"].proposals if advice.levers == ("spot",))
    bought = [change for change in advice.changes if change.field == "capacity_type"]
    assert [change.target for change in bought] == ["", "NodeGroup/web-b"]
    assert advice.other_pools == ("NodeGroup/web-b",)
    assert sum(nodes.count for nodes in advice.forecast) == 2
    assert codes_of(pools["web-b"].reasons) == ["with-siblings"]


@pytest.mark.parametrize("second", [{"zone": ZONES[0]}, {"labels": {"team": "data"}}])
def test_other_groups_change_apart(second):
    for pool in zonal(**second).values():
        assert "with-siblings" not in codes_of(pool.reasons)
        assert not any(advice.other_pools for advice in pool.proposals)

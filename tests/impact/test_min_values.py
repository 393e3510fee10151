import pytest

from bot.model import keys
from tests.review.plan.plans import SHOP, plan, requiring, said
from tests.support.objects import SIZE, ZONES, bound_volume, expression, karpenter, mounts, pod


@pytest.mark.parametrize(
    ("least", "policy", "conclusion"),
    [(3, "Strict", "failure"), (3, "BestEffort", "success"), (2, "Strict", "success")],
)
def test_only_the_types_that_hold_a_pod_count(least, policy, conclusion):
    sizes = expression(SIZE, "In", "large", "xlarge", "2xlarge") | {"minValues": least}
    found = plan(requiring(None, sizes), SHOP, karpenter(MIN_VALUES_POLICY=policy))
    assert (found.conclusion, found.pools[0].nodes_replaced) == (conclusion, 0)


def test_a_volume_leaves_its_pod_one_zone():
    difference = requiring(None, expression(keys.ZONE, "In", *ZONES) | {"minValues": 2})
    volume = bound_volume("data", expression(keys.ZONE, "In", ZONES[0]))
    found = plan(difference, SHOP, volume, pod("db-0", "a", volumes=mounts("data")))
    assert "1 pod of `default/db`" in said(found, "stranded")
    assert "1 of the 2 values" in said(found, "stranded")

from decimal import Decimal

import pytest

from bot.model import keys
from tests.levers.clusters import APPS, BIG, PIN, QUEUE, SPOT
from tests.support.objects import (
    FAMILY,
    SIZE,
    expression,
    karpenter,
    node,
    node_affinity,
    node_pool,
    pod,
    replicas,
    workload,
)
from tests.support.reviews import (
    RATES,
    bill,
    changes_of,
    obstacles_of,
    opportunities_in,
    pool_review,
    review,
)

FULL = [node("a"), node("b"), replicas("web", "ab", cpu="3500m", memory="13Gi")]
WIDE = node_pool(requirements={FAMILY: ["m6i", "m6a", "m7i"]})
WITH_SPOT = bill(spot={"m6i.xlarge": "0.07"})
SAVING = Decimal("189.80")


def test_spot_comes_beside_on_demand_with_its_risk():
    pool = pool_review(WIDE, FULL, QUEUE, bill=WITH_SPOT)
    advice = pool.recommendation
    assert changes_of(pool) == SPOT
    assert advice.monthly_saving == advice.best_case_monthly_saving == SAVING
    assert any("interruption rate is unknown" in risk for risk in advice.risks)
    assert {fitted.capacity_type for fitted in pool.fit.nodes} == {"on-demand"}


def test_the_risk_is_told_although_a_pool_that_shares_its_pods_runs_spot_already():
    other = node_pool("spare", {keys.CAPACITY_TYPE: ["spot"]})
    its_node = node("c", pool="spare", capacity_type="spot")
    its_pod = pod("batch-0", "c", cpu="3500m", memory="13Gi")
    first = node_pool(requirements={FAMILY: ["m6i", "m6a", "m7i"]}, weight=10)
    pool = pool_review(first, FULL, QUEUE, other, its_node, its_pod, bill=WITH_SPOT)
    assert changes_of(pool) == SPOT
    assert "spot-interruptions" in {note.code for note in pool.recommendation.notes}


def test_there_is_no_spot_without_a_spot_rate():
    assert review(WIDE, FULL, QUEUE).opportunities == ()


@pytest.mark.parametrize(
    ("objects", "code"),
    [
        ([karpenter()], "no-interruption-queue"),
        ([QUEUE, pod("db-0", terminationGracePeriodSeconds=600)], "spot-unsafe"),
    ],
)
def test_unsafe_spot_shows_its_saving_and_only_the_cure_that_it_needs(objects, code):
    found = review(node_pool(), FULL, objects, bill=WITH_SPOT)
    assert opportunities_in(found) == {("spot", "blocked"): SAVING}
    assert [note.code for note in found.opportunities[0].notes] == [code]
    assert (found.savings.proposed_monthly, found.savings.possible_monthly) == (0, SAVING)


def test_too_few_types_gain_families_before_sizes():
    pool = node_pool(requirements={SIZE: ["xlarge", "2xlarge", "4xlarge"]})
    changes = changes_of(pool_review(pool, FULL, QUEUE, bill=WITH_SPOT))
    assert changes.keys() == {keys.CAPACITY_TYPE, FAMILY}
    assert (
        {"m6i", "m6a", "m7i"} <= set(changes[FAMILY]) <= {"m6i", "m6a", "m7i", "m7a", "m8i", "m8a"}
    )


def test_families_with_a_spot_rate_of_their_own_come_first():
    pool = node_pool(requirements={SIZE: ["xlarge", "2xlarge", "4xlarge", "8xlarge", "12xlarge"]})
    prices = bill(spot=dict.fromkeys(["m6i.xlarge", "m6a.xlarge", "r6i.xlarge"], "0.07"))
    assert changes_of(pool_review(pool, FULL, QUEUE, bill=prices))[FAMILY] == ("m6i", "m6a", "r6i")


def test_spot_is_blocked_where_no_widening_gives_enough_types():
    lists = {FAMILY: ["m6i"], SIZE: ["xlarge"], "karpenter.k8s.aws/instance-generation": ["6"]}
    cluster = [node_pool(requirements=lists), FULL, QUEUE]
    assert obstacles_of(cluster, bill=WITH_SPOT) == {"few-spot-types"}


def test_spot_is_a_proposal_of_its_own_and_the_saving_is_joint():
    prices = bill(RATES, {"m6i.4xlarge": "0.3"})
    idle = node_pool(requirements={FAMILY: ["m6i", "m6a", "m7i"]}, policy="WhenEmpty")
    found = review(idle, BIG, APPS, QUEUE, bill=prices)
    [pool] = found.pools
    assert [advice.levers for advice in pool.proposals] == [("consolidation",), ("spot",)]
    assert pool.recommendation.monthly_saving == 1752 - Decimal("54.75")  # one xlarge on Spot
    assert found.savings.proposed_monthly == pool.recommendation.monthly_saving


def test_spot_takes_more_families_where_a_daemon_set_rules_out_smaller_sizes():
    big_only = node_affinity([expression(SIZE, "In", "4xlarge", "2xlarge")])
    cluster = [node_pool(requirements=PIN), BIG, APPS, QUEUE]
    cluster.append(workload("DaemonSet", "agent", affinity=big_only))
    spot = pool_review(cluster, bill=WITH_SPOT).proposals[-1]
    assert spot.levers == ("spot",)
    assert {change.field: change.after for change in spot.changes}[SIZE] == ("4xlarge", "2xlarge")

from bot.model import keys
from tests.review.plan.plans import NODES, ROLLS, WEB, change, edit, plan, requiring
from tests.support.objects import FAMILY, SIZE, node, node_class, node_pool, replicas
from tests.support.reviews import bill, earlier, pool_review

PINNED = node_pool(requirements={SIZE: ["4xlarge"]})


def monthly(found):
    return found.pools[0].monthly_change


def test_drift_onto_a_dearer_type_costs_the_difference():
    assert monthly(plan(requiring({SIZE: ["4xlarge"]}))) == 584 - 3 * 146


def test_drift_onto_the_same_types_costs_nothing():
    assert monthly(plan(edit(**ROLLS))) == 0


def test_drift_onto_spot_saves_by_the_bill():
    found = plan(requiring({keys.CAPACITY_TYPE: ["spot"]}), bill=bill(spot={"m6i.xlarge": "0.1"}))
    assert monthly(found) == -3 * 73


def test_a_renamed_pool_is_priced_under_its_new_settings():
    dearer = node_pool("main", {SIZE: ["4xlarge"]})
    found = plan(change(node_pool(), None) + change(None, dearer))
    assert [each.monthly_change for each in found.pools] == [146, 0]


def test_our_own_recommendation_is_planned_at_the_saving_that_it_claims():
    cluster = [PINNED, node_class(), node("a", "m6i.4xlarge"), replicas("web", "aa", cpu="1")]
    advice = pool_review(cluster).recommendation
    lists = {SIZE: ["4xlarge"]} | {each.field: list(each.after) for each in advice.changes}
    found = plan(change(PINNED, node_pool(requirements=lists)), cluster)
    assert monthly(found) == -advice.monthly_saving < 0


def test_the_weeks_other_hours_count():
    night = earlier(10, node_pool(), node_class(), NODES[0], WEB[0])
    found = plan(requiring({SIZE: ["4xlarge"]}), earlier=[night])
    assert monthly(found) == (146 + 438) / 2


def test_an_unknown_cost_has_its_reason_and_does_not_pass():
    arm = requiring({keys.ARCH: ["arm64"], FAMILY: ["m7g"]})
    wider = requiring({FAMILY: ["m6i", "m7i"]})
    for found, why in (
        (plan(arm), "no rate for `on-demand m7g`"),
        (plan(wider, bill=None), "no bill"),
    ):
        assert (found.conclusion, monthly(found)) == ("neutral", None)
        assert any(why in each for each in found.unknown)


def test_drift_that_the_budgets_forbid_claims_no_saving():
    shut = {"budgets": [{"nodes": "0"}]}
    before = node_pool(**shut)
    idle = replicas("web", "abc")
    found = plan(change(before, node_pool(**shut, **ROLLS)), before, node_class(), NODES, idle)
    assert found.pools[0].monthly_change is None
    assert "hold back the replacement" in found.unknown[0]

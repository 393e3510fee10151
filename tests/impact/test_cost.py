import pytest
from msgspec.structs import replace

from bot.model import keys
from bot.simulation import week
from bot.simulation.forecast import forecast
from tests.review.plan.plans import NODES, ROLLS, TAINT, WEB, change, edit, plan, requiring
from tests.support.objects import FAMILY, SIZE, node, node_class, node_pool, replicas
from tests.support.reviews import bill, earlier, pool_review

PINNED = node_pool(requirements={SIZE: ["4xlarge"]})
IDLE = replicas("web", "abc")


def monthly(found):
    return found.pools[0].monthly_change


def test_drift_onto_a_dearer_type_costs_the_difference():
    assert monthly(plan(requiring({SIZE: ["4xlarge"]}))) == 584 - 3 * 146


def test_drift_onto_the_same_types_costs_nothing():
    assert monthly(plan(edit(**ROLLS))) == 0


def test_drift_onto_spot_saves_by_the_bill():
    found = plan(requiring({keys.CAPACITY_TYPE: ["spot"]}), bill=bill(spot={"m6i.xlarge": "0.1"}))
    assert monthly(found) == -3 * 73


def test_pods_that_a_taint_sends_to_another_pool_are_priced_there():
    large = node_pool("large", {SIZE: ["4xlarge"]})
    found = plan(edit(template=TAINT), [node_pool(), large, node_class(), NODES, WEB])
    assert monthly(found) == 584 - 3 * 146


def test_a_renamed_pool_is_priced_under_its_new_settings():
    dearer = node_pool("main", {SIZE: ["4xlarge"]})
    found = plan(change(node_pool(), None) + change(None, dearer))
    assert [pool.monthly_change for pool in found.pools] == [146, 0]


def test_our_own_recommendation_is_planned_at_the_saving_that_it_claims():
    cluster = [PINNED, node_class(), node("a", "m6i.4xlarge"), replicas("web", "aa", cpu="1")]
    advice = pool_review(cluster).recommendation
    lists = {SIZE: ["4xlarge"]} | {line.field: list(line.after) for line in advice.changes}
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
        assert any(why in text for text in found.unknown)


def test_drift_that_the_budgets_forbid_claims_no_saving():
    shut = {"budgets": [{"nodes": "0"}]}
    before = node_pool(**shut)
    found = plan(change(before, node_pool(**shut, **ROLLS)), before, node_class(), NODES, IDLE)
    assert found.pools[0].monthly_change is None
    assert "hold back the replacement" in found.unknown[0]


def scattered(**template):
    """Three nodes that `WhenEmpty` keeps, though one would hold their pods."""
    return node_pool(policy="WhenEmpty", template=template)


@pytest.mark.parametrize("after", [{"expireAfter": "24h"}, {"terminationGracePeriod": "1h"}])
def test_a_repacking_that_expiry_brings_anyway_is_no_saving(after):
    found = plan(change(scattered(), scattered(**after)), scattered(), node_class(), NODES, IDLE)
    assert monthly(found) == 0


def test_renaming_a_pool_saves_nothing_that_expiry_would():
    renamed = change(scattered(), None) + change(None, node_pool("main", policy="WhenEmpty"))
    assert monthly(plan(renamed, scattered(), node_class(), NODES, IDLE)) == 0


def test_repacking_nodes_that_would_never_expire_is_a_saving():
    before = scattered(expireAfter="Never")
    found = plan(change(before, scattered(expireAfter="24h")), before, node_class(), NODES, IDLE)
    assert monthly(found) < 0


def test_a_saving_within_the_error_of_a_sample_is_unknown(monkeypatch):
    def sampled(*args, **options):
        return replace(forecast(*args, **options), sampled_nodes=2)

    monkeypatch.setattr(week, "forecast", sampled)
    spot = requiring({keys.CAPACITY_TYPE: ["spot"]})
    found = plan(spot, bill=bill(spot={"m6i.xlarge": "0.195"}))
    assert monthly(found) is None
    assert "within the error" in found.unknown[0]
    assert monthly(plan(spot, bill=bill(spot={"m6i.xlarge": "0.1"}))) == -3 * 73

from datetime import date
from decimal import Decimal

import pytest
from msgspec.structs import replace

from bot.fleet.allowance import freed_before, member_of, settle
from bot.model.fleet import RolledOutChange
from bot.model.settings import RolloutSettings
from tests.levers.clusters import QUEUE
from tests.pricing.test_commitments import RATE, committed, full
from tests.support.reviews import review

BILL = committed(4, 3, beside="c5")  # each cluster has two of the four covered nodes
WHOLE, REST = Decimal("178.12"), Decimal("37.96")


@pytest.fixture(scope="module")
def alone():
    return review(full(), QUEUE, bill=BILL)


def twins(alone):
    return [replace(member_of(alone), name=name) for name in "ab"]


def test_clusters_that_are_reviewed_in_order_add_up_to_the_fleet(alone):
    fleet, rollout = twins(alone), RolloutSettings()
    assert freed_before("a", fleet, rollout) == ()
    freed = freed_before("b", fleet, rollout)
    assert freed == alone.pools[0].recommendation.freed
    second = review(full(), QUEUE, bill=BILL, freed_elsewhere=freed)
    assert [result.savings.proposed_monthly for result in (alone, second)] == [WHOLE, REST]
    settled = settle(fleet, BILL, rollout)
    assert settled.clusters == {"a": alone.savings, "b": second.savings}
    assert settled.total.proposed_monthly == WHOLE + REST


def test_an_earlier_stage_has_first_call(alone):
    settled = settle(twins(alone), BILL, RolloutSettings((("b",),)))
    assert settled.clusters["b"].proposed_monthly == WHOLE


def test_merged_changes_come_before_any_proposal(alone):
    first, second = twins(alone)
    merged = RolledOutChange(("spot",), freed=second.gross.proposed.freed)
    fleet = [first, replace(second, merged=(merged,))]
    assert freed_before("a", fleet, RolloutSettings()) == merged.freed
    assert settle(fleet, BILL, RolloutSettings()).total.proposed_monthly == REST


def test_it_says_what_commitments_hold_back_and_what_to_renew(alone):
    assert alone.held_back is None
    held = settle(twins(alone), BILL, RolloutSettings()).held_back
    assert held.monthly == WHOLE - REST
    assert (held.covered_hourly, held.renew_hourly) == (round(4 * RATE, 2), round(3 * RATE, 2))


def test_a_fully_covered_cluster_shows_the_saving_that_it_cannot_have():
    ended, running = date(2026, 9, 2), date(2027, 3, 1)
    held = review(full(), QUEUE, bill=committed(2, commitment_ends=(ended, running))).held_back
    assert held.ends == (running,)
    assert (held.monthly, held.renew_hourly_after_all) == (WHOLE, 0)
    assert held.renew_hourly == held.covered_hourly

"""What a cluster or a bill can really hold, however unlikely, still gets a review."""

from decimal import Decimal

import pytest

from bot.model.bill import StorageUsage
from bot.model.karpenter import Budget
from bot.simulation.karpenter.budgets import is_readable
from tests.support.objects import SIZE, node, node_class, node_pool, pdb, pod, workload
from tests.support.reviews import bill, pool_review

POOL = [node_pool(requirements={SIZE: ["4xlarge"]}), node_class(), node("a", "m6i.4xlarge")]


def test_a_pod_may_have_the_name_of_a_daemon_set():
    def saving(name):
        found = pool_review(POOL, workload("DaemonSet", "logs"), pod(name))
        return found.recommendation.monthly_saving

    assert saving("logs") == saving("web")


@pytest.mark.parametrize("rate", ["-0.8", "1e-30", "1e13"])
def test_a_refund_or_an_absurd_price_tells_no_rate(rate):
    one, cost = Decimal(1), Decimal(rate)
    odd = bill({"m6i.4xlarge": rate}, storage=(StorageUsage("r", "gp3", one, one, one, cost),))
    assert pool_review(POOL, pod(), bill=odd).fit.today_monthly is None
    assert odd.storage_prices() == {}


def test_a_budget_of_thousands_of_digits_is_not_read():
    assert not is_readable(Budget("9" * 5000))
    assert pool_review(POOL, pod(), pdb("web", minAvailable="9" * 5000 + "%")).node_count == 1

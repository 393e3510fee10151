"""What a node costs besides its region's rate: CPU credits, and a Local Zone's rate."""

import pytest
from msgspec.structs import replace

from bot.billing.read import read_bill
from bot.impact.outlook import Outlook, PoolsAndNodes
from bot.model.bill import CreditSpend
from bot.review.explain import explain
from bot.scheduling.launcher import Offering
from tests.follow_up.timeline import Timeline
from tests.support.bills import cpu_credits, on_demand, write_bill
from tests.support.objects import node, node_pool
from tests.support.reviews import pool_of

BOSTON = "us-east-1-bos-1a"


@pytest.fixture
def read(tmp_path):
    return lambda *rows: read_bill([str(write_bill(tmp_path / "b.csv", rows))])


def t3_hour(resource):
    return on_demand("t3.xlarge", resource=resource, cost="0.2")


@pytest.mark.parametrize(
    ("ours", "theirs", "buyer", "monthly"),
    [("i-a", "i-z", "i-a", 219), ("i-a", "i-z", "i-z", 146), (None, None, None, 182.5)],
    ids=["its own", "another instance's", "the family's, on a bill with no ids"],
)
def test_a_burstable_node_costs_its_credits_too(read, ours, theirs, buyer, monthly):
    bill = read(t3_hour(ours), t3_hour(theirs), cpu_credits(resource=buyer, cost="0.1"))
    pool = pool_of(node_pool(), node("a", "t3.xlarge"), bill=bill)
    assert pool.spend_today() == explain("a", pool.cluster).monthly == monthly


@pytest.mark.parametrize(("instance_type", "saving"), [("t3.xlarge", 146), ("m6i.xlarge", 292)])
def test_credits_are_saved_only_by_leaving_burstable_types(read, instance_type, saving):
    bill = read(
        *(t3_hour(f"i-{name}") for name in "ab"),
        *(cpu_credits(resource=f"i-{name}", cost="0.1") for name in "ab"),
        on_demand("m6i.xlarge", cost="0.2"),
    )
    pool = pool_of(node_pool(), [node(name, "t3.xlarge") for name in "ab"], bill=bill)
    after = [Offering(pool.cluster.catalogue[instance_type], "on-demand")]
    today = list(map(pool.offering_of, pool.hosts))
    sides = (PoolsAndNodes({pool.name: pool}, {pool.name: nodes}) for nodes in (today, after))
    assert Outlook(*sides).monthly_change == -saving


def test_a_realised_saving_counts_the_credits_that_went():
    def with_credits(bill):
        def credits(month):
            old = (row for row in month.spend if row.instance_id.endswith("n0-0"))
            return tuple(
                CreditSpend(row.day, "us-east-1", "t3", row.instance_id, row.hours / 10)
                for row in old
            )

        return replace(bill, months=tuple(replace(m, cpu_credits=credits(m)) for m in bill.months))

    assert Timeline(edit_bill=with_credits).until(14).billed_monthly_saving == 292 + 73


@pytest.mark.parametrize("zone", [BOSTON, None], ids=["by its zone", "by its usage type"])
@pytest.mark.parametrize(
    ("zones", "monthly"), [([BOSTON], 219), (["us-east-1a"], 146), (["us-east-1a", BOSTON], 365)]
)
def test_a_node_in_a_local_zone_has_that_zones_rate(read, zone, zones, monthly):
    local = on_demand(usage_type="USE1-BOS1-BoxUsage:m6i.xlarge", zone=zone, cost="0.3")
    bill = read(on_demand("m6i.xlarge", cost="0.2"), local)
    nodes = [node(f"n{number}", zone=name) for number, name in enumerate(zones)]
    assert pool_of(node_pool(), nodes, bill=bill).spend_today() == monthly


def test_a_regions_rate_does_not_price_a_local_zone(read):
    bill = read(on_demand("m6i.xlarge", cost="0.2"))
    assert not pool_of(node_pool(), node(zone=BOSTON), bill=bill).priced

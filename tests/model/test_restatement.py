from datetime import date
from decimal import Decimal

import pytest
from msgspec.structs import replace

from bot.model.bill import BillMonth, InstanceSpend, StorageUsage, VolumeSpend
from bot.model.restatement import losses
from tests.support.reviews import usage

ONE = Decimal(1)
WEEK = range(1, 8)


def month(days=WEEK, instances="abc", hours=24, *, ids=True, rate="0.1", purchase="on_demand"):
    rows = [
        usage("m5.large", rate, purchase, day=day, hours=hours * len(instances)) for day in days
    ]
    spend = [
        InstanceSpend(date(2026, 9, day), f"i-{name}", Decimal(hours), Decimal(rate) * hours)
        for day in days
        for name in instances
    ]
    return BillMonth(date(2026, 9, 1), tuple(rows), tuple(spend if ids else ()))


MONTHLY = replace(month([1], hours=7 * 24), granularity="monthly")
FLEET = [str(number) for number in range(1000)]
WITH_DISKS = replace(
    month(),
    storage=(StorageUsage("us-east-1", "gp3", ONE, ONE, ONE, ONE),),
    volumes=(VolumeSpend("vol-1", "us-east-1", "gp3", ONE, ONE),),
)
WITH_GPU = replace(month(ids=False), usage=(*month().usage, usage("p3.2xlarge", "3", hours=2)))


@pytest.mark.parametrize(
    ("stored", "pushed"),
    [
        pytest.param(month(), month(range(1, 9), "abcd"), id="more days and instances"),
        pytest.param(month(hours=5), month(), id="days filled in"),
        pytest.param(month(), month(rate="0"), id="a refund"),
        pytest.param(month(), month(purchase="savings_plan"), id="a plan applied later"),
        pytest.param(month(), month(hours=23), id="hours corrected"),
        pytest.param(
            month(instances=FLEET), month(WEEK, FLEET, Decimal("23.9")), id="a fleet corrected"
        ),
        pytest.param(month(ids=False), month(), id="ids added"),
        pytest.param(MONTHLY, month(), id="days for a total"),
        pytest.param(month(range(1, 31), hours=0), month(), id="days on which nothing ran"),
    ],
)
def test_a_restatement_loses_nothing(stored, pushed):
    assert losses(stored, pushed) == []


@pytest.mark.parametrize(
    ("stored", "pushed", "lost"),
    [
        (month(), month([1]), "6 days (2026-09-02, 2026-09-03, 2026-09-04 and 3 more)"),
        (month(), month(range(2, 20)), "1 day (2026-09-01)"),
        (month(), month(instances="ab"), "some or all days of 1 instance (i-c)"),
        (month(), month(instances="abd"), "some or all days of 1 instance (i-c)"),
        (
            month(),
            replace(month(), spend=month().spend[1:]),
            "some or all days of 1 instance (i-a)",
        ),
        (month(), month(ids=False), "the resource ids of 3 instances"),
        (month(), month(hours=12), "252 instance hours (m5.large in us-east-1)"),
        (
            month(instances=FLEET, ids=False),
            month(instances=FLEET[1:], ids=False),
            "168 instance hours (m5.large in us-east-1)",
        ),
        (WITH_GPU, month(), "2 instance hours (p3.2xlarge in us-east-1)"),
        (MONTHLY, month(range(1, 4)), "288 instance hours (m5.large in us-east-1)"),
        (month(), MONTHLY, "6 days (2026-09-02, 2026-09-03, 2026-09-04 and 3 more)"),
        (WITH_DISKS, month(), "1 volume (vol-1)"),
        (replace(WITH_DISKS, volumes=()), month(), "EBS storage (gp3 in us-east-1)"),
    ],
)
def test_a_part_of_a_month_is_told_what_it_lacks(stored, pushed, lost):
    assert losses(stored, pushed) == [lost]

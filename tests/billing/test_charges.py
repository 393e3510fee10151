"""What each kind of row adds to the summary."""

from datetime import date
from decimal import Decimal

import pytest

from bot.model import wire
from bot.model.errors import InputError
from tests.support.bills import idle_reservation, on_demand, reserved, savings_plan, spot, volume


def figures(bill):
    """Purchase, hours, unblended cost, amortised cost and rate."""
    return [
        (
            total.purchase,
            float(total.hours),
            float(total.unblended_cost),
            float(total.amortized_cost),
            total.hourly_rate and float(total.hourly_rate),
        )
        for total in bill.totals()
    ]


def test_each_way_to_buy_an_hour_is_kept_apart(read):
    assert figures(read(on_demand(), reserved(), savings_plan(), spot())) == [
        ("on_demand", 1, 0.096, 0.096, 0.096),
        ("reserved", 1, 0, 0.06, 0.096),
        ("savings_plan", 1, 0.096, 0.07, 0.096),
        ("spot", 1, 0.035, 0.035, 0.035),
    ]


@pytest.mark.parametrize(
    "line_type",
    [
        "SavingsPlanNegation",
        "SavingsPlanUpfrontFee",
        "Fee",
        "Credit",
        "Refund",
        "Tax",
        "SomethingNew",
    ],
)
def test_a_row_that_is_not_usage_adds_nothing_though_it_has_a_usage_type(read, line_type):
    others = [on_demand(line_type=line_type, cost="-5"), volume(line_type=line_type, cost="-5")]
    assert read(savings_plan(), *others) == read(savings_plan())


@pytest.mark.parametrize(
    ("product", "usage_type"),
    [
        ("AmazonEC2", "DedicatedUsage:m5.large"),
        ("AmazonEC2", "HostBoxUsage:m5.large"),
        ("AmazonEC2", "EU-HostUsage:m5"),
        ("AmazonEC2", "Reservation:m5.large"),
        ("AmazonEC2", "DedicatedRes:m5.large"),
        ("AmazonEC2", "UnusedBox:m5.large"),
        ("AmazonEC2", "UnusedDed:m5.large"),
        ("AmazonEC2", "EBSOptimized:m5.large"),
        ("AmazonEC2", "HeavyUsage:m5.large"),
        ("AmazonEC2", "CPUCredits:t3"),
        ("AmazonEC2", "EBS:VolumeP-IOPS.gp3"),
        ("AmazonEC2", "EBS:VolumeP-IOPS.io2.tier2"),
        ("AmazonEC2", "EBS:VolumeP-Throughput.gp3"),
        ("AmazonEC2", "EBS:VolumeIOUsage"),
        ("AmazonEC2", "EBS:SnapshotUsage"),
        ("AmazonEC2", "EBS:FastSnapshotRestore"),
        ("AmazonEC2", "EBS:directAPI.snapshot.Get"),
        ("marketplace-product", "SoftwareUsage:m5.large"),
        ("AmazonRDS", "InstanceUsage:db.m5.large"),
        ("ElasticMapReduce", "BoxUsage:m5.large"),
        ("AmazonEKS", "USE1-EKS-Auto:m5.large-management-hours"),
        ("AmazonEKS", "USE1-EKS-EC2-vCPU-Hours"),
        ("AmazonEKS", "USE1-EKS-EC2-GB-Hours"),
    ],
)
def test_a_lookalike_is_neither_instance_hours_nor_storage(read, product, usage_type):
    bill = read(on_demand(), on_demand(product=product, usage_type=usage_type))
    assert figures(bill) == [("on_demand", 1, 0.096, 0.096, 0.096)]
    assert [row.hours for row in bill.spend()] == [1]
    assert bill.ebs_storage_cost() == 0


def test_storage_of_every_volume_type_is_summed(read):
    suffixes = ["", ".gp2", ".gp3", ".piops", ".io2", ".st1", ".sc1"]
    rows = [volume(f"EBS:VolumeUsage{suffix}") for suffix in suffixes]
    bill = read(*rows, volume("EU-EBS:VolumeUsage.gp3", region=""))
    assert (bill.ebs_storage_cost(), figures(bill)) == (Decimal("0.64"), [])


@pytest.mark.parametrize(
    ("usage_type", "instance_type"),
    [
        ("BoxUsage:m7i-flex.large", "m7i-flex.large"),
        ("EU-BoxUsage:c7i.metal-24xl", "c7i.metal-24xl"),
        ("APS3-SpotUsage:u-6tb1.56xlarge", "u-6tb1.56xlarge"),
        ("BoxUsage", "m1.small"),
    ],
)
def test_the_instance_type_comes_from_the_usage_type(read, usage_type, instance_type):
    [usage] = read(on_demand(usage_type=usage_type)).usage()
    assert usage.instance_type == instance_type


@pytest.mark.parametrize(
    ("row", "platform"),
    [
        (on_demand(), "linux"),
        (on_demand(operation="RunInstances:0002"), "windows"),
        (on_demand(operation="RunInstances:0010"), "rhel"),
        (on_demand(operation="RunInstances:000g"), "suse"),
        (on_demand(operation="RunInstances:0g00"), "ubuntu-pro"),
        (on_demand(operation="RunInstances:0800"), "windows-byol"),
        (on_demand(operation="RunInstances:0004"), "licence-0004"),
        (on_demand(operation=None), "linux"),
        (on_demand(operation=None, description="Linux with SQL Std m5.large"), "unknown"),
        (spot(), "linux"),
        (spot(operation="RunInstances:0002:SV006"), "windows"),
        (spot(description="m5.large Windows Spot Instance-hour"), "windows"),
        (spot(description="m5.large SUSE Linux Spot Instance-hour"), "suse"),
        (spot(description="m5.large Red Hat Enterprise Linux Spot Instance-hour"), "rhel"),
        (spot(description=None), "unknown"),
    ],
)
def test_the_platform_comes_from_the_operation_or_else_the_description(read, row, platform):
    assert [usage.platform for usage in read(row).usage()] == [platform]


@pytest.mark.parametrize(
    ("fields", "region"),
    [
        ({"region": "ap-south-1"}, "ap-south-1"),
        ({"region": "", "region_code": "ap-south-1"}, "ap-south-1"),
        ({"region": None, "zone": "us-gov-west-1b"}, "us-gov-west-1"),
        ({"region": None, "usage_type": "BoxUsage:m5.large"}, "us-east-1"),
    ],
)
def test_the_region_comes_from_the_first_column_that_tells_it(read, fields, region):
    [usage] = read(on_demand(**{"usage_type": "APS3-BoxUsage:m5.large"} | fields)).usage()
    assert usage.region == region


def test_net_costs_are_used_where_they_are_filled(read):
    bill = read(
        on_demand(net_cost="0.09"),
        on_demand(line_type="EdpDiscount", cost="-0.006"),
        reserved(net_reserved_cost="0.05"),
        savings_plan(net_plan_cost="0.065", net_cost="0"),
        spot(net_cost=""),
    )
    assert figures(bill) == [
        ("on_demand", 1, 0.09, 0.09, 0.09),
        ("reserved", 1, 0, 0.05, 0.096),
        ("savings_plan", 1, 0.096, 0.065, 0.096),
        ("spot", 1, 0.035, 0.035, 0.035),
    ]


def test_free_tier_hours_count_but_do_not_lower_the_rate(read):
    assert figures(read(on_demand(), on_demand(hour=1, cost="0"))) == [
        ("on_demand", 2, 0.096, 0.096, 0.096)
    ]
    assert figures(read(on_demand(cost="0"))) == [("on_demand", 1, 0, 0, None)]


def test_local_zone_hours_count_but_do_not_set_the_regions_rate(read):
    row = on_demand(usage_type="USW2-LAX1-BoxUsage:m5.large", region="us-west-2", cost="0.115")
    assert figures(read(row)) == [("on_demand", 1, 0.115, 0.115, None)]


def test_a_rate_is_weighted_by_hours(read):
    bill = read(spot(quantity="3", cost="0.09"), spot(hour=5, quantity="1", cost="0.07"))
    assert figures(bill) == [("spot", 4, 0.16, 0.16, 0.04)]


def test_a_partly_covered_hour_is_one_hour_of_its_instance(read):
    arn = "arn:aws:ec2:us-east-1:012345678901:instance/i-0a"
    bill = read(
        on_demand(quantity="0.75", cost="0.072"),
        reserved(quantity="0.25", reserved_cost="1.5E-2", resource=arn),
    )
    [spend] = bill.spend()
    assert (spend.instance_id, spend.hours, spend.amortized_cost) == ("i-0a", 1, Decimal("0.087"))


@pytest.mark.parametrize(
    "start",
    [
        "2026-09-02T23:00:00Z",
        "2026-09-02T23:00:00.000Z",
        "2026-09-02 23:00:00",
        "2026-09-03T01:00:00+02:00",
    ],
)
def test_days_are_utc_days(read, start):
    [usage] = read(on_demand(start=start, end="2026-09-03T00:00:00Z")).usage()
    assert usage.day == date(2026, 9, 2)


def test_a_monthly_row_is_shared_over_its_days_and_loses_nothing(read):
    bill = read(on_demand(end="2026-10-01T00:00:00Z", quantity="720", cost="70"))
    assert [(row.day.day, row.hours) for row in bill.usage()] == [(n, 24) for n in range(1, 31)]
    assert sum(row.amortized_cost for row in bill.spend()) == 70


def test_late_usage_belongs_to_the_month_that_billed_it(read):
    [month] = read(on_demand(day="2026-08-31", period="2026-09-01T00:00:00Z")).months
    assert (month.month, month.usage[0].day) == (date(2026, 9, 1), date(2026, 8, 31))


def test_the_order_of_rows_changes_no_byte(read):
    costs = ["0.1", "0.2", "0.3", "9999999.0000000001", "5.0792E-5"]
    rows = [spot(hour=hour, cost=cost) for hour, cost in enumerate(costs)]
    bill = read(*rows)
    assert wire.encode(bill) == wire.encode(read(*reversed(rows)))
    assert next(bill.usage()).amortized_cost == sum(map(Decimal, costs))


def test_a_bill_without_ec2_still_has_its_month_and_currency(read):
    bill = read(on_demand(product="AmazonS3", quantity="9e15", currency="CNY"))
    assert (bill.currency, bill.months[0].month, figures(bill)) == ("CNY", date(2026, 9, 1), [])


@pytest.mark.parametrize(
    ("row", "missing"),
    [
        (on_demand(), []),
        (on_demand(operation=None), []),
        (on_demand(currency=None), ["lineItem/CurrencyCode"]),
        (on_demand(resource=None), ["lineItem/ResourceId"]),
        (volume(resource=None), []),
        (spot(description=None), ["lineItem/LineItemDescription"]),
        (reserved(public_cost=None), ["pricing/publicOnDemandCost"]),
    ],
)
def test_a_missing_column_is_named_when_it_matters(read, row, missing):
    assert [column.name for column in read(row).missing_columns()] == missing


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (on_demand(cost=None, product=None), "without lineItem/ProductCode, lineItem/Unblended"),
        (reserved(reserved_cost=None), "Reserved hours but no reservation/EffectiveCost column"),
        (savings_plan(plan_cost=""), "Savings Plan hours with a blank savingsPlan/SavingsPlanEff"),
        (on_demand(region=None, usage_type="EU-BoxUsage:m5.large"), "no product/region column"),
        (on_demand(quantity=""), "usage with a blank lineItem/UsageAmount"),
        (on_demand(start=""), "usage with a blank lineItem/UsageStartDate"),
        (on_demand(cost=""), "usage with a blank lineItem/UnblendedCost"),
        (on_demand(cost="0.0.96"), '"0.0.96" in lineItem/UnblendedCost, which is not a number'),
        (on_demand(net_cost="NaN"), '"NaN" in lineItem/NetUnblendedCost'),
        (on_demand(start="Tuesday"), '"Tuesday" in lineItem/UsageStartDate, which is not a time'),
        (on_demand(line_item_usage_type="x"), "more than one lineItem/UsageType column"),
    ],
)
def test_a_row_that_cannot_be_read_right_is_refused(read, row, message):
    with pytest.raises(InputError, match=f"b.csv .*{message}"):
        read(row)


def test_a_second_currency_is_refused_even_on_another_service(read):
    with pytest.raises(InputError, match=r"mixes currencies: 'CNY' in .* and 'USD' in"):
        read(on_demand(), on_demand(product="AmazonS3", currency="CNY"))


def test_idle_hours_of_a_reservation_are_kept_by_zone_and_are_no_instances(read):
    zone = "lineItem/AvailabilityZone"
    rows = [idle_reservation(hour=hour, **{zone: "us-east-1a"}) for hour in (0, 1)]
    rows += [idle_reservation(resource="", **{zone: f"us-east-1{letter}"}) for letter in "bc"]
    bill = read(on_demand(**{zone: "us-east-1a"}), *rows)
    assert [
        (row.zone, row.instance_type, row.reservation_id, row.hours)
        for row in bill.months[0].idle_reservations
    ] == [
        ("us-east-1a", "m5.large", "cr-0a", 2),
        ("us-east-1b", "m5.large", "", 1),
        ("us-east-1c", "m5.large", "", 1),
    ]
    assert [total.hours for total in bill.totals()] == [1]


def test_a_pools_instances_that_ran_under_an_hour_are_counted(read):
    runs = [("i-1", 0, "jobs"), ("i-2", 0, "jobs"), ("i-2", 1, "jobs"), ("i-3", 0, "")]
    runs += [("i-4", hour, "jobs") for hour in range(3)]
    rows = [
        on_demand(resource=name, hour=hour, pool=pool, quantity="0.4") for name, hour, pool in runs
    ]
    [brief] = read(*rows).months[0].brief_instances
    assert (brief.pool, brief.instances, brief.hours) == ("jobs", 2, Decimal("1.2"))

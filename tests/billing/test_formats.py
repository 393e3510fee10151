"""The same usage in each format, and what the summary makes of it."""

from datetime import date
from decimal import Decimal

import pytest
from msgspec.structs import astuple

from bot.billing.read import read_bill
from bot.model import wire
from bot.model.errors import InputError
from tests.support.bills import (
    as_cur_2,
    as_focus,
    auto_mode_fee,
    cpu_credits,
    on_demand,
    plan_fee,
    reservation_fee,
    reserved,
    savings_plan,
    spot,
    volume,
    write_bill,
)

DAY = date(2026, 9, 1)
ROWS = [
    on_demand(cluster="shop", pool="web"),
    on_demand("m5.xlarge", hour=5, resource="i-0b", cost="0.192", node_group="system"),
    spot(hour=1, resource="i-0c", cluster="shop", pool="web"),
    reserved(hour=1),
    reservation_fee(),
    savings_plan(hour=2, plan="arn:compute"),
    savings_plan("c7g.large", hour=2, plan="arn:c7g", resource="i-0d", cost="0.0725"),
    on_demand(hour=2, line_type="SavingsPlanNegation", cost="-0.096"),
    plan_fee(plan="arn:compute"),
    plan_fee("EC2SP:c7g.1yrNoUpfront", plan="arn:c7g", used="0.5"),
    plan_fee("SageMakerSP:1yrNoUpfront", plan="arn:ml"),
    reservation_fee("db.m5.large", product="AmazonRDS"),
    volume(quantity="10", cost="0.8", pool="web"),
    volume("EBS:VolumeUsage.piops", resource="vol-0b", cost="0.125"),
    volume(resource="vol-0c", cost="0"),
    auto_mode_fee(),
    cpu_credits(),
    on_demand(line_type="Tax", cost="9"),
]
FORMATS = {
    "legacy": ROWS,
    "cur-2.0": [as_cur_2(row) for row in ROWS],
    "focus-1.0": [each for row in ROWS for each in as_focus(row)],
    "focus-1.2": [each for row in ROWS for each in as_focus(row, "SkuMeter")],
}


@pytest.fixture(scope="module")
def bill(tmp_path_factory):
    return read_bill([str(write_bill(tmp_path_factory.mktemp("bill") / "b.csv", ROWS))])


def plain(records):
    return [
        tuple(str(field) if isinstance(field, Decimal) else field for field in astuple(record))
        for record in records
    ]


@pytest.mark.parametrize("name", ["b.csv.gz", "b.parquet"])
@pytest.mark.parametrize("rows", FORMATS.values(), ids=FORMATS)
def test_every_format_gives_the_same_summary(read, bill, rows, name):
    assert read(*rows, name=name) == bill
    assert wire.encode(read(*reversed(rows), name=name)) == wire.encode(bill)


def test_instances_are_tied_to_pools_by_their_tags_and_root_volumes_are_not(bill):
    assert plain(bill.months[0].pools) == [
        (DAY, "", "system", "on_demand", "1", "0.192"),
        (DAY, "shop", "web", "on_demand", "1", "0.096"),
        (DAY, "shop", "web", "spot", "1", "0.035"),
    ]


@pytest.mark.parametrize(
    ("tags", "pools"),
    [
        ('{"resourceTags/karpenter.sh/nodepool": "web"}', ["web"]),
        ("{user_team=a, user_karpenter_sh_nodepool=web}", ["web"]),
        ('{"user_old_karpenter_sh_nodepool": "web"}', []),
        ('{"accountTag/karpenter.sh/nodepool": "web"}', []),
    ],
)
def test_a_pool_tag_is_found_however_the_map_is_written(read, tags, pools):
    assert [row.pool for row in read(on_demand(tags=tags)).months[0].pools] == pools


def test_uncovered_spend_is_on_demand_only_by_family_and_hour(bill):
    [row] = bill.months[0].uncovered
    assert (row.region, row.family, row.cost) == ("us-east-1", "m5", Decimal("0.288"))
    spent = {hour: str(cost) for hour, cost in enumerate(row.by_hour) if cost}
    assert (spent, len(row.by_hour)) == ({0: "0.096", 5: "0.192"}, 24)


@pytest.mark.parametrize(
    ("fields", "granularity", "hours"),
    [
        ({}, "hourly", 24),
        ({"end": "2026-09-02T00:00:00Z"}, "daily", 0),
        ({"interval": "2026-09-01T00:00:00Z/2026-09-02T00:00:00Z"}, "daily", 0),
        ({"end": None}, "daily", 0),
        ({"end": "2026-10-01T00:00:00Z"}, "monthly", 0),
    ],
)
def test_only_an_hourly_bill_tells_hours(read, fields, granularity, hours):
    [month] = read(on_demand(**fields)).months
    assert (month.granularity, len(month.uncovered[0].by_hour)) == (granularity, hours)


def test_covered_hours_have_their_on_demand_value_and_scope(bill):
    assert plain(bill.months[0].covered) == [
        (DAY, "us-east-1", "c7g", "instance_plan", "0.0725"),
        (DAY, "us-east-1", "m5", "compute_plan", "0.096"),
        (DAY, "us-east-1", "m5", "reserved", "0.096"),
    ]


@pytest.mark.parametrize(
    ("offering", "kind"), [("ComputeSavingsPlans", "compute_plan"), (None, "savings_plan")]
)
def test_a_plan_of_another_account_is_known_by_its_offering_or_not_at_all(read, offering, kind):
    assert read(savings_plan(offering=offering)).months[0].covered[0].commitment == kind


def test_unused_commitments_are_those_that_could_cover_ec2(bill):
    assert [row[:4] for row in plain(bill.unused_in(bill.months[0]))] == [
        ("compute_plan", "", "", "0.25"),
        ("instance_plan", "us-east-1", "c7g", "0.5"),
        ("reserved", "us-east-1", "m5", "0.6066666667"),  # a day of the fee, less the hour used
    ]


def test_a_fee_that_does_not_tell_its_unused_part_is_not_taken_as_used(read):
    missing = read(plan_fee(used=None)).missing_columns()
    assert "savingsPlan/UsedCommitment" in [column.name for column in missing]


def test_volumes_are_priced_by_type_without_the_free_tier(bill):
    assert bill.storage_prices() == {
        ("us-east-1", "gp3"): Decimal("0.08"),
        ("us-east-1", "io1"): Decimal("0.125"),
    }
    assert plain(bill.months[0].volumes)[0] == ("vol-0a", "us-east-1", "gp3", "10", "0.8")


def test_the_auto_mode_fee_is_priced_by_type(bill):
    assert bill.auto_mode_rates() == {("us-east-1", "m5.large"): Decimal("0.0115")}


def test_focus_leaves_out_other_clouds_and_corrections(read):
    [row] = as_focus(on_demand())
    other_cloud = row | {"ProviderName": "Microsoft", "BillingCurrency": "EUR"}
    assert read(row, other_cloud, row | {"ChargeClass": "Correction"}) == read(row)


@pytest.mark.parametrize(
    "row",
    [
        on_demand(
            "m7i-flex.large", description="$1 per On Demand Linux m7i-flex.large Instance Hour"
        ),
        spot("c7i.metal-24xl"),
        volume(
            description="$0.08 per GB-month of General Purpose (gp3) provisioned storage - Ohio"
        ),
    ],
)
def test_focus_without_usage_types_is_read_by_its_descriptions(read, row):
    assert read(as_focus(row, "SkuMeter")[0] | {"SkuMeter": "Some usage"}) == read(row)


def test_focus_reserved_hours_of_an_unknown_size_are_refused(read):
    [row] = as_focus(reserved(description="Linux, m5.large reserved instance applied"), "Other")
    with pytest.raises(InputError, match="Reserved hours but no x_UsageType column"):
        read(row)


def test_the_case_of_a_focus_label_changes_nothing(read):
    [row] = as_focus(on_demand())
    assert read(row | {"ProviderName": "aws", "ChargeCategory": "USAGE"}) == read(row)

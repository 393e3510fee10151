import json
from datetime import date
from decimal import Decimal

from bot.model.bill import (
    AutoModeFee,
    BillMonth,
    BillSummary,
    InstanceUsage,
    MissingColumn,
    UnusedCommitment,
)
from renderers.bill import as_json, as_markdown, as_text

SEPTEMBER = date(2026, 9, 1)


def usage(instance_type, purchase, *figures, day=1):
    labels = ("us-east-1", instance_type, "linux", purchase)
    return InstanceUsage(SEPTEMBER.replace(day=day), *labels, *map(Decimal, figures))


BILL = BillSummary(
    "USD",
    (
        BillMonth(
            SEPTEMBER,
            usage=(
                usage("m5.large", "spot", "1000", "30", "30", "1000", "30"),
                usage("m5.large", "spot", "1000", "40", "40", "1000", "40", day=2),
                usage("c5.large", "reserved", "24", "0", "1.2", "0", "0", day=2),
            ),
            ebs_storage_cost=Decimal("12.5"),
            missing_columns=(MissingColumn("pricing/publicOnDemandCost", "reserved_rate"),),
        ),
    ),
)

TEXT = """\
AWS bill for September 2026, in USD

Region     Type      Platform  Purchase     Hours  Unblended  Amortised     Rate
us-east-1  c5.large  linux     Reserved     24.00       0.00       1.20  unknown
us-east-1  m5.large  linux     Spot      2,000.00      70.00      70.00   0.0350

Amortised is what the hours cost, with their share of commitments.
Rate is the price of an hour: Spot for Spot hours, On-Demand for all others.

Instance hours from 2026-09-01 to 2026-09-02
Reserved: $1.20
Spot: $70.00
EBS storage: $12.50

No pricing/publicOnDemandCost column: Reserved hours tell no On-Demand rate."""


def test_text_sums_the_days_of_each_type_and_purchase():
    assert as_text(BILL) == TEXT


def test_markdown_has_the_same_figures_and_warnings():
    lines = as_markdown(BILL).splitlines()
    row = "| `us-east-1` | `m5.large` | `linux` | Spot | 2,000.00 | 70.00 | 70.00 | 0.0350 |"
    assert row in lines
    assert lines[-1].startswith("- No `pricing/publicOnDemandCost` column")


def test_json_has_decimal_strings_and_null_for_an_unknown_rate():
    shown = json.loads(as_json(BILL))
    assert (shown["currency"], shown["ebs_storage_cost"]) == ("USD", "12.5")
    assert shown["months"] == ["2026-09"]
    assert [(row["amortized_cost"], row["hourly_rate"]) for row in shown["instances"]] == [
        ("1.2", None),
        ("70", "0.035000"),
    ]


def test_a_bill_without_instances_says_so_in_place_of_a_table():
    bill = BillSummary("CNY", (BillMonth(SEPTEMBER),))
    assert as_text(bill).splitlines()[2:] == [
        "This bill has no EC2 instance hours, so it prices no node.",
        "EBS storage: 0.00 CNY",
    ]
    assert "|" not in as_markdown(bill)


def test_the_bills_own_text_cannot_steer_a_terminal_or_mention_anyone():
    row = usage("\x1b[2J|@team", "spot", "1", "1", "1", "1", "1")
    bill = BillSummary("\x1b[2J", (BillMonth(SEPTEMBER, usage=(row,)),))
    assert "\x1b" not in as_text(bill)
    assert r"| `[2J\|@team` |" in as_markdown(bill)


def test_unused_commitments_and_the_auto_mode_fee_are_shown():
    month = BillMonth(
        SEPTEMBER,
        unused_commitments=(
            UnusedCommitment("compute_plan", "", "", Decimal(5)),
            UnusedCommitment("reserved", "us-east-1", "m5", Decimal(3)),
        ),
        auto_mode_fees=(AutoModeFee("us-east-1", "m5.large", Decimal(100), Decimal("1.15")),),
    )
    assert as_text(BillSummary("USD", (month,))).splitlines()[-4:] == [
        "EKS Auto Mode fee: $1.15",
        "",
        "Unused Compute Savings Plans: $5.00",
        "Unused Reserved Instances (m5, us-east-1): $3.00",
    ]

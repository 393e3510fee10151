"""Discounts that a bill shows as rows of their own."""

from decimal import Decimal

import pytest

from bot.billing.read import read_bill
from tests.support.bills import (
    as_cur_2,
    as_focus,
    discount,
    on_demand,
    savings_plan,
    spot,
    volume,
    write_bill,
)

NET = on_demand(cost="0.072")  # a quarter off


def rates(bill):
    return {(row.instance_type, row.purchase): float(row.hourly_rate) for row in bill.totals()}


@pytest.mark.parametrize(
    "line_type",
    ["EdpDiscount", "PrivateRateDiscount", "BundledDiscount", "SppDiscount", "Discount"],
)
def test_every_figure_is_as_if_the_usage_were_billed_net(read, line_type):
    assert read(on_demand(), discount(line_type=line_type)) == read(NET)


@pytest.mark.parametrize("convert", [lambda row: [as_cur_2(row)], as_focus], ids=["CUR 2", "FOCUS"])
def test_other_formats_are_discounted_alike(read, convert):
    assert read(*convert(on_demand()), *convert(discount())) == read(NET)


def test_a_discount_may_be_in_another_chunk(read, tmp_path):
    write_bill(tmp_path / "chunks/b-1.csv", [on_demand()])
    write_bill(tmp_path / "chunks/b-2.csv", [discount()])
    assert read_bill([str(tmp_path / "chunks")]) == read(NET)


def test_net_columns_and_discount_rows_are_not_both_applied(read):
    assert read(on_demand(net_cost="0.072"), discount(net_cost="0")) == read(NET)


def test_a_discount_reaches_only_its_own_usage_type_and_day(read):
    others = [spot(), on_demand("c5.large"), on_demand(day="2026-09-02")]
    assert read(on_demand(), discount(), *others) == read(NET, *others)


@pytest.mark.parametrize("fields", [{"end": "2026-10-01T00:00:00Z"}, {"day": "2026-09-30"}])
def test_one_row_for_the_month_is_shared_by_its_days(read, fields):
    bill = read(on_demand(), on_demand(day="2026-09-02"), discount(cost="-0.048", **fields))
    assert [row.rated_cost for row in bill.usage()] == [Decimal("0.072")] * 2


def test_hours_under_a_plan_have_the_discounted_on_demand_rate(read):
    bill = read(on_demand(), discount(), savings_plan(), savings_plan("c5.large", cost="0.08"))
    assert rates(bill) == {
        ("m5.large", "on_demand"): 0.072,
        ("m5.large", "savings_plan"): 0.072,
        ("c5.large", "savings_plan"): 0.06,
    }


def test_storage_is_discounted(read):
    off = discount(usage_type="EBS:VolumeUsage.gp3", cost="-0.02", day="2026-09-02")
    assert read(volume(day="2026-09-02"), off) == read(volume(day="2026-09-02", cost="0.06"))

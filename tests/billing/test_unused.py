"""Unused commitments in an open month."""

from datetime import date

import pytest

from tests.support.bills import as_focus, plan_fee, reservation_fee, reserved, savings_plan

FORMATS = pytest.mark.parametrize("convert", [lambda row: [row], as_focus], ids=["CUR", "FOCUS"])


def unused(read, convert, rows):
    bill = read(*(converted for row in rows for converted in convert(row)))
    return float(sum(row.cost for row in bill.unused_in(bill.months[0])))


def days(last):
    return [f"2026-09-{day:02}" for day in range(1, last + 1)]


@FORMATS
@pytest.mark.parametrize(("billed", "total"), [(5, 0.75), (1, 0.25), (30, 7.5)])
def test_a_plan_is_judged_on_complete_days_only(read, convert, billed, total):
    past = [row(day=day) for day in days(billed) for row in (savings_plan, plan_fee)]
    rest_of_today = plan_fee(day=days(billed)[-1], hour=1, used="0")
    to_come = [plan_fee(day=day, used="0") for day in days(30)[billed:]]
    assert unused(read, convert, [*past, rest_of_today, *to_come]) == total


def test_the_bill_keeps_the_days_on_which_commitments_end(read):
    fees = [
        plan_fee() | {"savingsPlan/EndTime": "2027-03-01T11:59:59.000Z"},
        plan_fee(hour=1) | {"savingsPlan/EndTime": "soon"},
        reservation_fee() | {"reservation/EndTime": "2026-11-30T00:00:00Z"},
    ]
    ends = read(savings_plan(), *fees).months[0].commitment_ends
    assert ends == (date(2026, 11, 30), date(2027, 3, 1))


def test_each_hour_keeps_its_own_amount(read):
    bill = read(savings_plan(hour=5), plan_fee(hour=2), plan_fee(hour=3, used="1"))
    [row] = bill.months[0].unused_commitments
    assert {hour: float(cost) for hour, cost in enumerate(row.by_hour) if cost} == {2: 0.25}


@FORMATS
@pytest.mark.parametrize(
    ("used_a_day", "billed", "reported", "total"),
    [("1", 10, "20", 0), ("0.5", 10, "25", 4), ("0.5", 10, "5", 4), ("0.5", 30, "15", 15)],
    ids=["fully used", "half used", "half used, reported to date", "a closed month"],
)
def test_a_reservations_days_to_come_are_not_unused(
    read, convert, used_a_day, billed, reported, total
):
    fee = reservation_fee(cost="30", unused_recurring=reported, unused_upfront="0")
    hours = [reserved(day=day, reserved_cost=used_a_day) for day in days(billed)]
    assert unused(read, convert, [fee, *hours]) == total

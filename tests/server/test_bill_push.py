"""A push may restate a bill, and drops nothing unless it is forced."""

from datetime import UTC, date, datetime

import pytest

from bot.model import wire
from bot.model.bill import BillMonth, BillSummary
from tests.support.reviews import usage

AUGUST, SEPTEMBER = date(2026, 8, 1), date(2026, 9, 1)


def september(days, rate="0.1"):
    return BillMonth(
        SEPTEMBER, tuple(usage("m5.large", rate, day=day) for day in range(1, days + 1))
    )


async def push(routes, *months, query=""):
    body = wire.encode(BillSummary("USD", months))
    return await routes.call("POST", f"/v1/bills{query}", body, "main")


async def stored(routes):
    bodies = await routes.store.newest_bill_months("main", 3)
    return [wire.decode(body, BillSummary, "It").months[0] for body in bodies]


@pytest.mark.parametrize(
    ("query", "status"), [("", 409), ("?force=false", 409), ("?force=no", 400)]
)
async def test_a_push_that_would_lose_days_stores_none_of_its_months(routes, query, status):
    await push(routes, september(7))

    answer = await push(routes, BillMonth(AUGUST), september(1), query=query)

    assert answer.status == status
    assert await stored(routes) == [september(7)]


@pytest.mark.parametrize(
    ("month", "query"), [(september(8, "0.05"), ""), (september(1), "?force=true")]
)
async def test_a_restated_or_forced_month_replaces_the_stored_one(routes, month, query):
    await push(routes, september(7))

    assert (await push(routes, month, query=query)).status == 200
    assert await stored(routes) == [month]


async def test_a_damaged_month_is_replaced(routes):
    await routes.store.replace_bill_months("main", {SEPTEMBER: b"damaged"}, datetime.now(UTC))

    assert (await push(routes, september(1))).status == 200
    assert await stored(routes) == [september(1)]

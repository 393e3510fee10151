"""Choose the list prices of a review, and add them to a bill for the server."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path

from msgspec.structs import replace

from bot.billing import ec2
from bot.billing.price_file import built_in_prices, read_price_file
from bot.model.bill import BillSummary
from bot.model.errors import InputError
from bot.model.price_list import PriceList
from bot.model.text import quoted


def prices_for(
    source: str | None, bill: BillSummary | None, region: str | None
) -> PriceList | None:
    """Return what `--prices` names. By default: the list sent with the bill, else the built-in."""
    if source is None:
        return (bill.price_list(region) if bill else None) or built_in_prices()
    lists = _read(source, [region] if region else [])
    return next((found for found in lists if found.is_for(region)), lists[0] if lists else None)


def with_prices(bill: BillSummary, source: str | None) -> BillSummary:
    """Return the bill with the list prices of its regions, in its newest month."""
    if source is None or not bill.months:
        return bill
    *earlier, newest = bill.months
    regions = sorted({row.region for row in bill.usage() if re.fullmatch(ec2.REGION, row.region)})
    return replace(bill, months=(*earlier, replace(newest, price_lists=_read(source, regions))))


def _read(source: str, regions: Sequence[str]) -> tuple[PriceList, ...]:
    """Read `none`, a file, `aws` for `regions`, or `aws:REGION,REGION`."""
    if source == "none":
        return ()
    word, colon, named = source.partition(":")
    if word != "aws":
        return (read_price_file(Path(source)),)
    if colon:
        regions = list(dict.fromkeys(region.strip() for region in named.split(",")))
    if not regions:
        raise InputError("--prices aws cannot tell the region. Name it, as in aws:eu-west-1.")
    for region in regions:
        if not re.fullmatch(ec2.REGION, region):
            raise InputError(f"{quoted(region)} is not a region. Name one, as in aws:eu-west-1.")
    from bot.billing.aws_prices import fetch_prices  # boto3 is slow to import

    return tuple(fetch_prices(region, datetime.now(UTC)) for region in regions)

"""Read list prices from a CSV file, or from the built-in one."""

import csv
from datetime import date
from decimal import Decimal, InvalidOperation
from functools import cache
from importlib.resources import files
from pathlib import Path

from bot.model.encoding import decode_text
from bot.model.errors import InputError
from bot.model.price_list import ListPrice, PriceList

# docs/prices.md gives the origin of its figures.
_BUILT_IN_REGION, _BUILT_IN_DATE = "us-east-1", date(2026, 7, 20)


@cache
def built_in_prices() -> PriceList:
    name = f"{_BUILT_IN_REGION}.csv"
    text = files(__package__).joinpath(name).read_text(encoding="utf-8")
    return PriceList("built-in", _parse(text, name), _BUILT_IN_REGION, _BUILT_IN_DATE)


def read_price_file(path: Path) -> PriceList:
    try:
        content = path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    return PriceList("file", _parse(decode_text(content, str(path)), str(path)))


def _parse(text: str, source: str) -> tuple[ListPrice, ...]:
    try:
        return tuple(
            ListPrice(
                row["instance_type"],
                Decimal(row["on_demand_usd_hour"]) if row["on_demand_usd_hour"] else None,
                Decimal(row["spot_usd_hour"]) if row.get("spot_usd_hour") else None,
            )
            for row in csv.DictReader(text.splitlines())
        )
    except (KeyError, InvalidOperation) as error:
        raise InputError(
            f"{source} needs the columns instance_type and on_demand_usd_hour, with numbers."
        ) from error

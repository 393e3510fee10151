"""Read list prices from a CSV file, as a person may have saved it, or from the built-in one."""

import csv
import io
import json
import re
import unicodedata
from collections.abc import Iterator, Sequence
from datetime import date
from decimal import Decimal
from functools import cache
from importlib.resources import files
from pathlib import Path

from bot.billing.content import column_key, find_header, unreadable
from bot.model.errors import InputError
from bot.model.price_list import ListPrice, PriceList, is_hourly_price
from bot.model.text import quoted

# docs/bills.md gives the origin of its figures.
_BUILT_IN_REGION, _BUILT_IN_DATE = "us-east-1", date(2026, 7, 20)

_TYPE, _ON_DEMAND, _SPOT = _COLUMNS = ("instance_type", "on_demand_usd_hour", "spot_usd_hour")
_INSTANCE_TYPE = re.compile(r"[a-z][a-z0-9-]*\.[a-z0-9-]+")
# No instance costs a thousand an hour, so a comma is always a decimal mark.
_PRICE = re.compile(r"(?:(?:US)?\$|USD)? *((?:\d+[.,]?\d*|[.,]\d+)(?:E[-+]?\d{1,2})?) *(?:\$|USD)?")
_NO_PRICE = ("", "-", "N/A", "NA", "#N/A", "NULL", "NONE", "NAN")


@cache
def built_in_prices() -> PriceList:
    name = f"{_BUILT_IN_REGION}.csv"
    text = files(__package__).joinpath(name).read_text(encoding="utf-8")
    return PriceList("built-in", _parse(text, name), _BUILT_IN_REGION, _BUILT_IN_DATE)


def read_price_file(path: Path) -> PriceList:
    try:
        content = path.read_bytes()
    except OSError as error:
        raise unreadable(path, error) from error
    # Excel's plain CSV is in a Windows code page. All that we read of it is ASCII.
    text = content.decode(json.detect_encoding(content), "replace")
    return PriceList("file", _parse(text, str(path)))


def _parse(text: str, source: str) -> tuple[ListPrice, ...]:
    prices: dict[str, ListPrice] = {}
    for line, cells in _rows(text, source):
        place = f"{source}, line {line}"
        name = cells[_TYPE].lower()
        if not _INSTANCE_TYPE.fullmatch(name):
            raise InputError(
                f"{place}: {quoted(name)} is not an instance type such as m5.large. "
                "Correct the row, or delete it."
            )
        on_demand, spot = (_price(cells.get(column, ""), column, place) for column in _COLUMNS[1:])
        price = ListPrice(name, on_demand, spot)
        if prices.setdefault(name, price) != price:
            raise InputError(
                f"{place}: {name} is listed again with another price. Keep one row for each type: "
                "that of Linux in the cluster's region."
            )
    if not any(price.on_demand or price.spot for price in prices.values()):
        raise InputError(f"{source} has no prices. Add a row for each type, or use --prices none.")
    return tuple(prices[name] for name in sorted(prices))


def _rows(text: str, source: str) -> Iterator[tuple[int, dict[str, str]]]:
    """Yield each row's line number, and its cells in the columns that we read."""
    found = find_header(text, _is_header)
    if found is None:
        raise InputError(
            f"{source} has no row with the column names {_TYPE} and {_ON_DEMAND}. "
            f"Give a CSV file with those, and optionally {_SPOT}."
        )
    header, separator, title_lines = found
    keys = [_key(name) for name in header]
    if twice := [column for column in _COLUMNS if keys.count(_key(column)) > 1]:
        raise InputError(f"{source} has more than one {twice[0]} column. Keep one.")
    positions = {column: keys.index(_key(column)) for column in _COLUMNS if _key(column) in keys}
    lines = list(io.StringIO(text, newline=""))[title_lines + 1 :]
    rows = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    try:
        for row in rows:
            cells = [_plain(cell) for cell in row]
            if not any(cells) or cells[0].startswith("#") or _is_header(cells):
                continue
            if any(cells[len(header) :]):
                raise csv.Error(f"it has {len(row)} fields, and the header has {len(header)}")
            cells += [""] * (len(header) - len(cells))
            named = {column: cells[position] for column, position in positions.items()}
            yield title_lines + 1 + rows.line_num, named
    except csv.Error as error:
        line = title_lines + 1 + rows.line_num
        raise InputError(f"{source}, line {line}: {error}. Correct the row.") from error


def _is_header(names: Sequence[str]) -> bool:
    return {_key(_TYPE), _key(_ON_DEMAND)} <= set(map(_key, names))


def _key(name: str) -> str:
    return column_key(_plain(name))


def _plain(cell: str) -> str:
    """Return the cell with ordinary letters, digits and spaces, and no padding."""
    return unicodedata.normalize("NFKC", cell).strip(" \t\x1a")


def _price(cell: str, column: str, place: str) -> Decimal | None:
    if cell.upper() in _NO_PRICE:
        return None
    if match := _PRICE.fullmatch(cell.upper()):
        price = Decimal(match[1].replace(",", ".")).normalize()
        if not price or is_hourly_price(price):
            return price or None
    raise InputError(
        f"{place}: {quoted(cell)} in {column} is not an hour's price in USD, such as 0.096. "
        "Correct it, or leave the cell empty."
    )

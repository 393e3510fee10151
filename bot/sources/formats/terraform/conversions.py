"""Terraform's implicit conversions: to what a parameter takes, and to one type for several values.

A value does not carry its type. So what is null or unknown is taken to fit the others.
"""

import re
from dataclasses import replace
from decimal import Decimal
from fractions import Fraction
from typing import Any

from bot.sources.formats.terraform.values import Invalid, Value, as_text

_NUMBER = re.compile(r"-?[0-9]{1,30}(\.[0-9]{1,30})?")


class Unsure(ValueError):
    """Terraform may fail or may give a value, so the result is unknown."""


def as_number(value: Value) -> Fraction:
    """Convert to a number that binary holds exactly. Terraform has 512 bits, and Python 53."""
    if value.data is None or isinstance(value.data, bool | list | dict):
        raise Invalid
    text = as_text(value.data)
    if not _NUMBER.fullmatch(text):
        raise Unsure
    number = Fraction(text)
    if abs(number) >= 2**63 or number != float(number) or (not number and text[0] == "-"):
        raise Unsure
    return number


def as_whole(value: Value) -> int:
    number = as_number(value)
    if number.denominator != 1:
        raise Unsure
    return int(number)


def from_number(number: Fraction) -> int | float:
    if number.denominator == 1:
        return int(number)
    if Decimal(repr(float(number))) != number:
        raise Unsure
    return float(number)


def as_list(value: Value) -> list[Value]:
    if not isinstance(value.data, list):
        raise Unsure
    return value.data


def as_sequence(value: Value) -> list[Value]:
    """Return the items of a list or a tuple, but not of a set."""
    if value.is_set:
        raise Invalid
    return as_list(value)


def as_map(value: Value) -> dict[str, Value]:
    if not isinstance(value.data, dict):
        raise Unsure
    return value.data


def are_equal(left: Value, right: Value) -> bool:
    """Compare as `==` does, which converts nothing."""
    if _may_be_equal(left.plain, right.plain):
        if isinstance(left.data, list | dict):
            raise Unsure  # a list never equals a tuple, nor a map an object
        return True
    return False


def unified(values: list[Value]) -> list[Value]:
    """Convert the values to one type, as for a list's items or a conditional's branches."""
    typed = [value for value in values if value.data is not None and not value.is_unknown]
    kinds = {_kind(value.data) for value in typed}
    if len(typed) < 2:
        return values
    if kinds in ({list}, {dict}):
        converted = iter(_unified_collections(typed))
    elif len(kinds) == 1:
        return values
    elif str in kinds and not kinds & {list, dict}:
        converted = (replace(value, data=as_text(value.data)) for value in typed)
    else:
        raise Unsure
    return [v if v.data is None or v.is_unknown else next(converted) for v in values]


def require_one_type(values: list[Value]) -> None:
    """Raise `Unsure` if there is anything to convert, where Terraform may or may not do so."""
    if [value.plain for value in unified(values)] != [value.plain for value in values]:
        raise Unsure


def _unified_collections(collections: list[Value]) -> list[Value]:
    """Convert collections of one shape place by place, and any others as lists or maps."""
    if len({value.is_set for value in collections if value.data}) > 1:
        raise Unsure
    tables: list[dict[Any, Value]] = [
        dict(value.data if isinstance(value.data, dict) else enumerate(value.data))
        for value in collections
    ]
    is_one_shape = all(table.keys() == tables[0].keys() for table in tables)
    is_typed = not is_one_shape or any(value.is_typed or value.is_set for value in collections)
    if not is_typed:
        groups = [[(table, key) for table in tables] for key in tables[0]]
    else:
        groups = [[(table, key) for table in tables for key in table]]
    for group in groups:
        items = unified([table[key] for table, key in group])
        for (table, key), item in zip(group, items, strict=True):
            table[key] = item
    results = [
        replace(
            value,
            data=table if isinstance(value.data, dict) else [*table.values()],
            is_typed=is_typed,
        )
        for value, table in zip(collections, tables, strict=True)
    ]
    if any(value.is_set for value in collections):
        if any(value.is_typed and not value.is_set for value in collections):
            raise Unsure  # a set beside a list becomes a list, and beside a tuple stays a set
        return [replace(value, is_set=True) for value in results]
    return results


def _kind(data: Any) -> type:
    return float if type(data) is int else type(data)


def _may_be_equal(left: Any, right: Any) -> bool:
    if _kind(left) is not _kind(right):
        return False
    if isinstance(left, list):
        return len(left) == len(right) and all(map(_may_be_equal, left, right))
    if isinstance(left, dict):
        return left.keys() == right.keys() and all(_may_be_equal(left[k], right[k]) for k in left)
    return bool(left == right)

"""Kubernetes quantities, parsed exactly (apimachinery, pkg/api/resource/quantity.go)."""

import math
import re
from fractions import Fraction
from functools import lru_cache

from bot.model.text import quoted

MIB = 2**20
GIB = 2**30

_BINARY = {f"{letter}i": Fraction(1024) ** power for power, letter in enumerate("KMGTPE", 1)}
_DECIMAL = {
    suffix: Fraction(1000) ** power
    for power, suffix in enumerate(["n", "u", "m", "", "k", "M", "G", "T", "P", "E"], -3)
}
_SUFFIXES = _BINARY | _DECIMAL
_QUANTITY = re.compile(
    r"(?P<number>[+-]?(?:\d{1,40}(?:\.\d{0,40})?|\.\d{1,40}))"
    r"(?:[eE](?P<exponent>[+-]?\d{1,2})|(?P<suffix>[KMGTPE]i|[numkMGTPE]?))",
    re.ASCII,
)

# YAML and JSON may spell a plain quantity as a number.
Quantity = str | int | float


def is_count(text: str) -> bool:
    """Tell whether it is digits alone, and no more than 64 bits need: `int` fails on thousands."""
    return text.isdecimal() and len(text) <= 20


def scaled_count(written: str, total: int) -> int | None:
    """Return a count, or a percentage of `total` rounded up. None when it is neither."""
    number = written.removesuffix("%")
    if not is_count(number):
        return None
    return int(number) if number == written else (total * int(number) + 99) // 100


def parse_quantity(quantity: Quantity) -> Fraction:
    match = _QUANTITY.fullmatch(str(quantity).strip())
    if not match:
        raise ValueError(f"{quoted(quantity)} is not a quantity such as 250m, 2 or 512Mi")
    exponent = match["exponent"]
    scale = Fraction(10) ** int(exponent) if exponent else _SUFFIXES[match["suffix"]]
    return Fraction(match["number"]) * scale


@lru_cache(maxsize=4096)
def to_millis(quantity: Quantity) -> int:
    return math.ceil(parse_quantity(quantity) * 1000)


@lru_cache(maxsize=4096)
def to_units(quantity: Quantity) -> int:
    return math.ceil(parse_quantity(quantity))


def spelt_cpu(millis: int) -> str:
    """Spell CPU as a manifest would."""
    return f"{millis}m" if millis % 1000 else str(millis // 1000)


def spelt_bytes(size_bytes: int) -> str:
    return f"{round(size_bytes / GIB, 1):g}Gi" if size_bytes >= GIB else f"{size_bytes / MIB:.0f}Mi"


def spelt_exactly(resource: str, amount: int) -> str:
    """Return an amount as a manifest would spell it, with nothing rounded."""
    if resource == "cpu":
        return spelt_cpu(amount)
    for suffix, unit in (("Gi", GIB), ("Mi", MIB), ("G", 10**9), ("M", 10**6), ("Ki", 1024)):
        if amount and amount % unit == 0:
            return f"{amount // unit}{suffix}"
    return str(amount)

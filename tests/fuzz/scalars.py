"""Quantities and durations, against exact arithmetic of another kind."""

import math
import re
from decimal import Decimal, localcontext

from bot.model.duration import parse_duration
from bot.model.quantity import to_millis, to_units
from tests.fuzz import mutate
from tests.fuzz.harness import Target, refused

_SUFFIXES = {f"{letter}i": 1024**power for power, letter in enumerate("KMGTPE", 1)} | {
    letter: Decimal(1000) ** power for power, letter in enumerate("num kMGTPE", -3)
}
_NANOSECONDS = {"ns": 1, "us": 10**3, "µs": 10**3, "μs": 10**3, "ms": 10**6, "s": 10**9}
_NANOSECONDS |= {"m": 60 * 10**9, "h": 3600 * 10**9}


def _number(rng):
    whole = str(rng.randrange(10 ** rng.choice((1, 1, 3, 6, 20))))
    return rng.choice([whole, whole, f"{whole}.", f".{whole}", f"{rng.randrange(99)}.{whole}"])


def _quantity(rng):
    scale = rng.choice([*_SUFFIXES, f"e{rng.randint(-120, 120)}", "E+3"]).strip()
    valid = rng.choice(["", "", "+", "-"]) + _number(rng) + scale
    return valid if rng.random() < 0.3 else mutate.text(rng, valid, [*_SUFFIXES, *"e.-+1"])


def _check_quantity(text):
    try:
        amounts = to_units(text), to_millis(text)
    except ValueError as error:
        return refused(error, naming="quantity")
    number, suffix = re.fullmatch(r"(.*?)([a-zA-Z]i?)?", text.strip()).groups(" ")
    with localcontext(prec=500):
        exact = Decimal(number) * _SUFFIXES[suffix]
        assert amounts == (math.ceil(exact), math.ceil(exact * 1000))
    return True


def _duration(rng):
    parts = (_number(rng) + rng.choice([*_NANOSECONDS]) for _ in range(rng.randint(1, 3)))
    valid = rng.choice(["", "", "+", "-"]) + "".join(parts)
    return valid if rng.random() < 0.3 else mutate.text(rng, valid, [*_NANOSECONDS, *"d.-+1"])


def _check_duration(text):
    try:
        seconds = parse_duration(text).total_seconds()
    except ValueError as error:
        return refused(error, naming="duration")
    parts = re.findall(r"([0-9.]+)([^0-9.]+)", text)
    exact = sum(Decimal(number) * _NANOSECONDS[unit] for number, unit in parts)
    assert exact <= 2**63
    assert math.isclose(seconds * (-1 if text[0] == "-" else 1), exact / 10**9, abs_tol=1e-6)
    return True


QUANTITIES = Target(_quantity, _check_quantity)
DURATIONS = Target(_duration, _check_duration)

"""Text from a cluster, a bill or a repository, made safe to put in a sentence.

Anyone who can deploy to a cluster can write its names and messages, and we publish them under the
bot's name. Our sentences are Markdown that also reads well in a terminal.
"""

import re
import unicodedata
from collections.abc import Iterable
from decimal import ROUND_HALF_UP, Decimal

_LONGEST = 300
_INVISIBLE = {"Cc", "Cf", "Cs"}  # control, bidirectional and surrogate characters


def visible(text: str) -> str:
    """Return one line, with nothing that steers a terminal or reorders what the reader sees."""
    line = " ".join(text.split())
    if line.isprintable():
        return line
    return "".join(char for char in line if unicodedata.category(char) not in _INVISIBLE)


def longest_backtick_run(text: str) -> int:
    return max(map(len, re.findall("`+", text)), default=0)


def code(text: object) -> str:
    """Return a code span, in which text cannot mention, link or close anything."""
    return whole_code(clipped(visible(str(text))))


def whole_code(text: str) -> str:
    """Return a code span that is never cut short, for text that people paste."""
    line = visible(text) or " "
    run = longest_backtick_run(line)
    ticks, pad = "`" * (run + 1), " " if run else ""
    return f"{ticks}{pad}{line}{pad}{ticks}"


def quoted(value: object) -> str:
    """Quote a value for an error's message, which is not Markdown."""
    return clipped(repr(value), _LONGEST // 2)


def clipped(line: str, most: int = _LONGEST) -> str:
    return line if len(line) <= most else f"{line[: most - 1]}…"


def listed(items: Iterable[str], most: int = 5) -> str:
    """Join items as "a, b and c", cut short after `most`."""
    words = list(items)
    if len(words) > most:
        words[most:] = [f"{len(words) - most} more"]
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def names(items: Iterable[object], most: int = 5) -> str:
    """List outside names as code spans, each once and in order."""
    return listed(map(code, sorted(set(map(str, items)))), most)


def count(number: int, noun: str, plural: str | None = None) -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def money(amount: Decimal | None, currency: str | None, places: int = 2) -> str:
    if amount is None:
        return "unknown"
    rounded = amount.quantize(Decimal(10) ** -places, ROUND_HALF_UP)
    sign, digits = "-" if rounded < 0 else "", f"{abs(rounded):,}"
    if currency == "USD":
        return f"{sign}${digits}"
    return f"{sign}{digits} {re.sub('[^A-Za-z]', '', currency or '')}".rstrip()

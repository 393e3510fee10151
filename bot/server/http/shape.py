"""Refuse JSON that would take too much memory as records, before one is built.

A few kilobytes of gzip can hold millions of objects. This reads a piece at a time and keeps none.
"""

from array import array
from collections.abc import Iterable, Iterator
from itertools import accumulate

from bot.model import wire
from bot.model.quantity import MIB

MAX_DEPTH = 32
MAX_OBJECTS = 8_000_000  # lists included
MAX_VALUES = 25_000_000
# Names and figures take room: a report or a bill has an object for each 50 bytes or more.
MIN_BYTES_PER_OBJECT = 8

_ALL_BUT_STRUCTURE = bytes(set(range(256)) - set(b'"{}[],'))
_STEP_IN_OR_OUT = bytes.maketrans(b"{[}]", b"\x01\x01\xff\xff")


def check_shape(body: bytes, source: str) -> None:
    size = depth = objects = commas = 0
    for length, marks in _structure(wire.pieces(body, source, MIB)):
        steps = array("b", marks.translate(_STEP_IN_OR_OUT, delete=b","))
        deepest = max(accumulate(steps, initial=depth))
        size += length
        depth += sum(steps)
        objects += steps.count(1)
        commas += marks.count(b",")
        if deepest > MAX_DEPTH:
            excess = f"is nested more than {MAX_DEPTH} deep"
        elif objects > MAX_OBJECTS:
            excess = f"has more than {MAX_OBJECTS:,} objects and lists"
        elif objects + commas > MAX_VALUES:
            excess = f"has more than {MAX_VALUES:,} values"
        elif objects > max(size, MIB) // MIN_BYTES_PER_OBJECT:
            excess = f"has more than one object or list for each {MIN_BYTES_PER_OBJECT} bytes"
        else:
            continue
        raise wire.TooLarge(f"{source} {excess}, which is the limit.")


def _structure(pieces: Iterable[bytes]) -> Iterator[tuple[int, bytes]]:
    """Yield each piece's length, and those of its brackets and commas that are in no string."""
    in_string, open_escape = False, b""
    for piece in pieces:
        text = (open_escape + piece).replace(b"\\\\", b"").replace(b'\\"', b"")
        open_escape = b"\\" if text.endswith(b"\\") else b""
        # Dropping two quotes that touch leaves the rest on the same side, and little to split.
        parts = text.translate(None, _ALL_BUT_STRUCTURE).replace(b'""', b"").split(b'"')
        yield len(piece), b"".join(parts[in_string::2])
        in_string ^= len(parts) % 2 == 0

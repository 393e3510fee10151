"""Blocks of plain text for a terminal."""

import io
import re
import textwrap
from collections.abc import Collection, Iterable, Sequence
from itertools import zip_longest

from bot.model.text import visible

WIDTH = 100

_NAME = 32  # a longer word may be broken
_GLUE = "\0"  # `visible` leaves none in a text


def paragraph(text: str, indent: int = 0, marker: str = "") -> str:
    """Wrap text. A code span stays on one line where it can, so that a command can be pasted."""
    margin = indent + len(marker)

    def unbroken(span: re.Match[str]) -> str:
        fits = len(span[0]) < WIDTH - margin
        return span[0].replace(" ", _GLUE) if fits else span[0]

    return textwrap.fill(
        re.sub("`[^`]+`", unbroken, visible(text)),
        WIDTH,
        initial_indent=" " * indent + marker,
        subsequent_indent=" " * margin,
        break_on_hyphens=False,
    ).replace(_GLUE, " ")


def table(
    header: Sequence[str],
    rows: Iterable[Sequence[str]],
    right: Collection[int] = (),
    width: int = WIDTH,
) -> str:
    """Lay out a table, wrapping its widest columns. `right` holds the columns to align right."""
    lines = [[visible(cell) for cell in row] for row in (header, *rows)]
    widths = _widths(list(zip(*lines, strict=True)), width)

    def aligned(column: int, cell: str) -> str:
        return cell.rjust(widths[column]) if column in right else cell.ljust(widths[column])

    def wrapped(row: list[str]) -> Iterable[Sequence[str]]:
        cells = (
            [cell] if len(cell) <= most else textwrap.wrap(cell, most, break_on_hyphens=False)
            for cell, most in zip(row, widths, strict=True)
        )
        return zip_longest(*cells, fillvalue="")

    printed = (line for row in lines for line in wrapped(row))
    return "\n".join("  ".join(map(aligned, range(len(line)), line)).rstrip() for line in printed)


def _widths(columns: Sequence[Sequence[str]], width: int) -> list[int]:
    """Narrow the columns to fit. Sentences give way before names do."""
    widths = [max(map(len, column)) for column in columns]
    longest_words = [max(map(len, " ".join(column).split()), default=0) for column in columns]
    while sum(widths) + 2 * (len(widths) - 1) > width and max(widths) > 1:
        spare = [now - min(word, _NAME) for now, word in zip(widths, longest_words, strict=True)]
        widths[spare.index(max(spare)) if max(spare) > 0 else widths.index(max(widths))] -= 1
    return widths


def unquoted(rows: Iterable[Sequence[str]]) -> list[list[str]]:
    """Drop the backticks, since a column sets its names apart without them."""
    return [[cell.replace("`", "") for cell in row] for row in rows]


def verbatim(text: str) -> str:
    """Return the lines as they are, without the characters that steer a terminal."""
    return "".join(char for char in text if char.isprintable() or char in "\n\t")


def rendered(markdown: str) -> str:
    """Lay out our own Markdown for reading, with its folds open."""
    from rich.console import Console
    from rich.markdown import Markdown

    unfolded = re.sub(r"^<details>\n<summary>(.*)</summary>$", r"### \1", markdown, flags=re.M)
    unfolded = unfolded.replace("> [!WARNING]\n> ", "> Warning: ")
    page = io.StringIO()
    Console(file=page, width=WIDTH, color_system=None).print(Markdown(unfolded))
    return "\n".join(line.rstrip() for line in page.getvalue().splitlines()).strip("\n")

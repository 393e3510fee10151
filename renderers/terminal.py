"""Blocks of plain text for a terminal."""

import io
import re
import textwrap
from collections.abc import Collection, Iterable, Sequence
from itertools import zip_longest

from bot.model.text import visible

WIDTH = 100


def paragraph(text: str, indent: int = 0, marker: str = "") -> str:
    return textwrap.fill(
        visible(text),
        WIDTH,
        initial_indent=" " * indent + marker,
        subsequent_indent=" " * (indent + len(marker)),
        break_on_hyphens=False,
    )


def table(
    header: Sequence[str],
    rows: Iterable[Sequence[str]],
    right: Collection[int] = (),
    width: int = WIDTH,
) -> str:
    """`right` holds the indexes of the columns to align right. The widest columns wrap to fit."""
    lines = [[visible(cell) for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    while sum(widths) + 2 * (len(widths) - 1) > width and max(widths) > 1:
        widths[widths.index(max(widths))] -= 1

    def aligned(column: int, cell: str) -> str:
        return cell.rjust(widths[column]) if column in right else cell.ljust(widths[column])

    def wrapped(row: list[str]) -> Iterable[Sequence[str]]:
        cells = (
            [c] if len(c) <= most else textwrap.wrap(c, most)
            for c, most in zip(row, widths, strict=True)
        )
        return zip_longest(*cells, fillvalue="")

    printed = (line for row in lines for line in wrapped(row))
    return "\n".join("  ".join(map(aligned, range(len(line)), line)).rstrip() for line in printed)


def unquoted(rows: Iterable[Sequence[str]]) -> list[list[str]]:
    """A column sets its names apart without backticks."""
    return [[cell.replace("`", "") for cell in row] for row in rows]


def verbatim(text: str) -> str:
    """Lines as they are, less the characters that steer a terminal."""
    return "".join(char for char in text if char.isprintable() or char in "\n\t")


def rendered(markdown: str) -> str:
    """Our own Markdown, laid out for reading, with its folds open."""
    from rich.console import Console
    from rich.markdown import Markdown

    unfolded = re.sub(r"^<details>\n<summary>(.*)</summary>$", r"### \1", markdown, flags=re.M)
    unfolded = unfolded.replace("> [!WARNING]\n> ", "> Warning: ")
    page = io.StringIO()
    Console(file=page, width=WIDTH, color_system=None).print(Markdown(unfolded))
    return "\n".join(line.rstrip() for line in page.getvalue().splitlines()).strip("\n")

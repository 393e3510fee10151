"""Blocks of plain text for a terminal."""

import textwrap
from collections.abc import Collection, Iterable, Sequence

from bot.model.text import visible as plain

__all__ = ["WIDTH", "paragraph", "plain", "table"]

WIDTH = 100


def paragraph(text: str, indent: int = 0, marker: str = "") -> str:
    return textwrap.fill(
        plain(text),
        WIDTH,
        initial_indent=" " * indent + marker,
        subsequent_indent=" " * (indent + len(marker)),
        break_on_hyphens=False,
        break_long_words=False,
    )


def table(header: Sequence[str], rows: Iterable[Sequence[str]], right: Collection[int] = ()) -> str:
    """`right` holds the indexes of the columns to align right."""
    lines = [[plain(cell) for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]

    def aligned(column: int, cell: str) -> str:
        return cell.rjust(widths[column]) if column in right else cell.ljust(widths[column])

    return "\n".join("  ".join(map(aligned, range(len(row)), row)).rstrip() for row in lines)

"""Blocks of plain text for a terminal."""

import io
import re
import textwrap
from collections.abc import Collection, Iterable, Sequence

from bot.model.text import visible

WIDTH = 100


def paragraph(text: str, indent: int = 0, marker: str = "") -> str:
    return textwrap.fill(
        visible(text),
        WIDTH,
        initial_indent=" " * indent + marker,
        subsequent_indent=" " * (indent + len(marker)),
        break_on_hyphens=False,
        break_long_words=False,
    )


def table(header: Sequence[str], rows: Iterable[Sequence[str]], right: Collection[int] = ()) -> str:
    """`right` holds the indexes of the columns to align right."""
    lines = [[visible(cell) for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]

    def aligned(column: int, cell: str) -> str:
        return cell.rjust(widths[column]) if column in right else cell.ljust(widths[column])

    return "\n".join("  ".join(map(aligned, range(len(row)), row)).rstrip() for row in lines)


def unquoted(rows: Iterable[Sequence[str]]) -> list[list[str]]:
    """A column sets its names apart without backticks."""
    return [[cell.strip("`") for cell in row] for row in rows]


def verbatim(text: str) -> str:
    """Lines as they are, less the characters that steer a terminal."""
    return "".join(char for char in text if char.isprintable() or char in "\n\t")


def rendered(markdown: str) -> str:
    """Our own Markdown, laid out for reading, with its folds open."""
    from rich.console import Console
    from rich.markdown import Markdown

    unfolded = re.sub(r"^<details>\n<summary>(.*)</summary>$", r"### \1", markdown, flags=re.M)
    page = io.StringIO()
    Console(file=page, width=WIDTH, color_system=None).print(Markdown(unfolded))
    return "\n".join(line.rstrip() for line in page.getvalue().splitlines()).strip("\n")

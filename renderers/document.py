"""One description of a page, for the terminal and for Markdown.

Every string is inline Markdown, with outside text in code spans.
"""

import textwrap
from collections.abc import Iterable, Sequence

import msgspec

from bot.model.record import Record
from bot.model.text import visible
from renderers import markdown, terminal


class Table(Record):
    header: Sequence[str]
    rows: Sequence[Sequence[str]]  # the most valuable first
    right: Sequence[int] = ()  # the columns of numbers


class Bullets(Record):
    items: Sequence[str]  # the most valuable first
    marker: str = "-"  # in Markdown


class Commands(Record):
    """Lines that are never wrapped or cut, so that they can be pasted."""

    lines: Sequence[str]


class Section(Record):
    title: str
    blocks: Sequence["Block"]


class Folded(Record):
    """Blocks that are closed until the reader opens them. For GitHub only."""

    summary: str  # HTML, in which a code span protects nothing
    blocks: Sequence["Block"]


class Series(Record):
    """Like blocks, which are cut short as the rows of a table are. For GitHub only."""

    items: Sequence["Block"]  # the most valuable first


Block = str | Table | Bullets | Commands | Section | Folded | Series | None

# A few whole items of a series say more than many stubs.
_ROWS_IN_SERIES = 24


def as_markdown(blocks: Iterable[Block], most: int | None = None, level: int = 2) -> str:
    """Write blocks as Markdown. `most` is the most rows that a table or list shows."""

    def written(block: Block) -> str | None:
        match block:
            case Section(title, inner):
                body = as_markdown(inner, most, level + 1)
                return body and markdown.join([f"{'#' * level} {title}", body])
            case Table(header, rows, right) if rows:
                return markdown.join(
                    [markdown.table(header, rows[:most], right), _more(rows, most)]
                )
            case Commands(commands) if commands:
                return markdown.fence("\n".join(map(visible, commands)), "sh")
            case Bullets(items, marker):
                return markdown.join([markdown.bullets(items[:most], marker), _more(items, most)])
            case Folded(summary, inner):
                body = as_markdown(inner, most, level + 1)
                return body and markdown.folded(summary, body)
            case Series(parts):
                body = as_markdown(parts[:most], _ROWS_IN_SERIES, level)
                return markdown.join([body, _more(parts, most)])
        return block if isinstance(block, str) else None

    return markdown.join(map(written, blocks))


def as_text(blocks: Iterable[Block], most: int | None = None, indent: int = 0) -> str:
    def lines(parts: Iterable[str | None]) -> str:
        return "\n".join(filter(None, parts))

    def written(block: Block) -> str | None:
        match block:
            case Section(title, inner):
                body = as_text(inner, most, indent + 2)
                return body and lines([terminal.paragraph(title.replace("`", ""), indent), body])
            case Table(header, rows, right) if rows:
                cells = terminal.unquoted(rows[:most])
                table = terminal.table(header, cells, right, terminal.WIDTH - indent)
                return textwrap.indent(lines([table, _more(rows, most)]), " " * indent)
            case Commands(commands):
                return lines(" " * (indent + 2) + visible(command) for command in commands)
            case Bullets(items):
                shown = [*items[:most], _more(items, most)]
                return lines(
                    terminal.paragraph(_plain(item), indent, "- ") for item in shown if item
                )
        return terminal.paragraph(block, indent) if isinstance(block, str) else None

    return markdown.join(map(written, blocks))


def as_json(value: object) -> str:
    return msgspec.json.format(msgspec.json.encode(value)).decode()


def _plain(item: str) -> str:
    """Drop the stars of a bold lead-in."""
    return item.replace("**", "", 2) if item.startswith("**") else item


def _more(items: Sequence[object], most: int | None) -> str | None:
    return f"And {len(items) - most:,} more." if most is not None and len(items) > most else None

"""Blocks of GitHub Markdown. Outside text goes through `code` first."""

import re
from collections.abc import Collection, Iterable, Sequence

from bot.model.text import longest_backtick_run

# GitHub allows 65,535 bytes. The rest is for our hidden marker.
MAX_BODY_BYTES = 58_000

UNTICKED = "- [ ]"

_LEFT_OUT = "Part of this text was left out to fit GitHub's size limit."
ROOM = MAX_BODY_BYTES - len(_LEFT_OUT) - 2  # for blocks, each with the blank line after it


def join(blocks: Iterable[str | None]) -> str:
    return "\n\n".join(block for block in blocks if block)


def bullets(items: Iterable[str], marker: str = "-") -> str:
    if marker == UNTICKED:
        # cmark-gfm draws a tick for an `[x]` anywhere on the line, even in a code span.
        items = (re.sub(r"\[([xX])\]", r"[ \1 ]", item) for item in items)
    return "\n".join(f"{marker} {item}" for item in items)


def table(header: Sequence[str], rows: Iterable[Sequence[str]], right: Collection[int] = ()) -> str:
    """Write a table. `right` holds the indexes of the columns to align right."""
    rule = ["---:" if column in right else "---" for column in range(len(header))]
    # A pipe ends the cell even inside a code span.
    lines = ([cell.replace("|", r"\|") for cell in row] for row in (header, rule, *rows))
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def fence(text: str, language: str = "") -> str:
    ticks = "`" * max(3, longest_backtick_run(text) + 1)
    return "\n".join([f"{ticks}{language}", *text.splitlines(), ticks])


def folded(summary: str, body: str) -> str:
    return f"<details>\n<summary>{summary}</summary>\n\n{body}\n\n</details>"


def warning(blocks: Iterable[str | None]) -> str:
    lines = join(blocks).splitlines()
    return "\n".join(f"> {line}".rstrip() for line in ["[!WARNING]", *lines]) if lines else ""


def within_limit(blocks: Iterable[str]) -> str:
    """Join the blocks that fit GitHub's limit. Whole ones go, so no table or fence is cut."""
    kept, room = [], ROOM
    shortened = False
    for block in blocks:
        size = len(block.encode()) + 2
        if size <= room:
            kept.append(block)
            room -= size
        else:
            shortened = True
    return join([*kept, _LEFT_OUT if shortened else None])


def words_in(page: str) -> int:
    """Count the words that a reader sees before unfolding anything."""
    shown = re.sub(r"</summary>.*?</details>|<details>|<summary>|<!--.*?-->", " ", page, flags=re.S)
    return sum(any(map(str.isalnum, word)) for word in shown.split())

"""Finding a command in a comment's Markdown."""

from collections.abc import Iterator
from enum import StrEnum
from itertools import pairwise

from markdown_it import MarkdownIt
from markdown_it.token import Token

PREFIX = "/nodeopt"


class Command(StrEnum):
    RECHECK = "recheck"


def find_command(markdown: str) -> Command | None:
    """The first command that has a line to itself, outside quotes, lists, code and HTML."""
    if PREFIX not in markdown.lower():
        return None
    commands = {f"{PREFIX} {command}": command for command in Command}
    lines = (" ".join(line.lower().split()) for line in _own_lines(markdown))
    return next((commands[line] for line in lines if line in commands), None)


def _own_lines(markdown: str) -> Iterator[str]:
    for block, inline in pairwise(MarkdownIt("commonmark").parse(markdown)):
        if block.type == "paragraph_open" and block.level == 0:
            yield from "".join(map(_plain_text, inline.children or ())).split("\n")


def _plain_text(token: Token) -> str:
    if token.type in ("softbreak", "hardbreak"):
        return "\n"
    # Any markup spoils its line.
    return token.content if token.type == "text" else "\N{OBJECT REPLACEMENT CHARACTER}"

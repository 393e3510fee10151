"""Finding a command in a comment's Markdown."""

from enum import StrEnum
from html.parser import HTMLParser

from markdown_it import MarkdownIt

PREFIX = "/nodeopt"


class Command(StrEnum):
    RECHECK = "recheck"


def find_command(markdown: str) -> Command | None:
    """The first command that has a line to itself, outside quotes, lists and code."""
    if PREFIX not in markdown.lower():
        return None
    # Read as rendered, since a quote or code may be written in Markdown or in HTML.
    prose = _Prose()
    prose.feed(MarkdownIt("commonmark").render(markdown))
    commands = {f"{PREFIX} {command}": command for command in Command}
    lines = (" ".join(line.split()) for line in prose.text.lower().split("\n"))
    return next((commands[line] for line in lines if line in commands), None)


class _Prose(HTMLParser):
    """What the writer says in their own voice. Anything else leaves a mark that spoils its line."""

    _SET_APART = frozenset({"blockquote", "code", "li", "pre"})

    def __init__(self) -> None:
        super().__init__()
        self.text = ""
        self._depth = 0

    def handle_starttag(self, tag: str, attrs: object) -> None:
        if tag in self._SET_APART:
            self._depth += 1
            self.text += "\N{OBJECT REPLACEMENT CHARACTER}"

    def handle_endtag(self, tag: str) -> None:
        if tag in self._SET_APART and self._depth:
            self._depth -= 1

    def handle_data(self, data: str) -> None:
        if not self._depth:
            self.text += data

    def parse_marked_section(self, i: int, report: object = True) -> int:
        return i + len("<![")  # the base class fails an assertion on one it does not know

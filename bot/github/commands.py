"""Finding a command in a comment's Markdown."""

import re
from html.parser import HTMLParser
from typing import Literal

from markdown_it import MarkdownIt

from bot.model.record import Record

PREFIX = "/nodeopt"
LONGEST_SNOOZE_DAYS = 365

_USUAL_SNOOZE_DAYS = 30
_LINE = re.compile(rf"{PREFIX}(?: (.*))?", re.IGNORECASE)
_NAME = r"[A-Za-z0-9][\w.-]{0,252}"
_PART = rf"{_NAME}(?:/{_NAME})?"  # a lever, or a workload with its namespace
_SPAN = re.compile(r"(?<!\S)([0-9]{1,4}) ?(d|w|days?|weeks?)(?!\S)", re.IGNORECASE)
_NO_CHARACTER = re.compile("&#[0-9]{20,};?")  # `HTMLParser` fails on thousands of digits


class Command(Record):
    verb: Literal["recheck", "explain", "ignore", "snooze", "skip", "unskip", "help", "unknown"]
    subject: str | None = None  # a node, a pool or a part
    days: int = 0


def find_command(markdown: str) -> Command | None:
    """Return the first command that has a line to itself, outside quotes, lists and code."""
    if PREFIX not in markdown.lower():
        return None
    # Read as rendered, since a quote or code may be written in Markdown or in HTML.
    html, prose = MarkdownIt("commonmark").render(markdown), _Prose()
    prose.feed(_NO_CHARACTER.sub("\N{REPLACEMENT CHARACTER}", html))
    lines = (_LINE.fullmatch(" ".join(line.split())) for line in prose.text.split("\n"))
    return next((_parsed(match[1] or "help") for match in lines if match), None)


def _parsed(words: str) -> Command:
    verb, _, rest = words.partition(" ")
    verb, days = verb.lower(), _USUAL_SNOOZE_DAYS
    if verb == "snooze" and (span := _SPAN.search(rest)):
        days = int(span[1]) * (7 if span[2].lower().startswith("w") else 1)
        rest = (rest[: span.start()] + rest[span.end() :]).strip()
    if verb in ("skip", "unskip"):
        # With no name or a mangled one, the answer lists the parts.
        part = rest if re.fullmatch(_PART, rest, re.ASCII) else None
        return Command("skip" if verb == "skip" else "unskip", part)
    if rest and not re.fullmatch(_NAME, rest, re.ASCII):
        return Command("unknown")
    match verb, rest or None:
        case "recheck", None:
            return Command("recheck")
        case "help", None:
            return Command("help")
        case "explain", str(node):
            return Command("explain", node)
        case "ignore", pool:
            return Command("ignore", pool)
        case "snooze", pool if 0 < days <= LONGEST_SNOOZE_DAYS:
            return Command("snooze", pool, days)
    return Command("unknown")


class _Prose(HTMLParser):
    """What the writer says in their own voice. Anything else leaves a mark that spoils its line."""

    _SET_APART = frozenset({"blockquote", "code", "li", "pre"})

    def __init__(self) -> None:
        super().__init__()
        self.text = ""
        self._depth = 0

    def handle_starttag(self, tag: str, attrs: object) -> None:
        # A name is often pasted from the dashboard with its backticks.
        is_argument = tag == "code" and _LINE.match(self.text[self.text.rfind("\n") + 1 :])
        if tag in self._SET_APART and (self._depth or not is_argument):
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

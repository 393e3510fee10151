"""Read a text document by document, so that a change to one costs the parsing of one."""

import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import pairwise
from typing import Any, NamedTuple

from renderers.yaml_splice.builder import MAX_VALUES, TOO_MANY_VALUES
from renderers.yaml_splice.cache import DocumentCache
from renderers.yaml_splice.tree import KeyPath, YamlError, YamlNode, line_at

__all__ = [
    "MAX_CHARACTERS",
    "Document",
    "YamlNode",
    "documents",
    "line_at",
    "line_of",
    "load",
    "parse",
    "preamble",
    "split",
]

MAX_CHARACTERS = 1_000_000

_CACHE = DocumentCache(most_bytes=128 * 2**20)  # some 6,000 Applications
_ODD_LINE_BREAK = re.compile("\r(?!\n)|[\x85\u2028\u2029]")  # parsers disagree on these
# No scalar can hold a line that starts with `---`, so finding documents needs no parser.
_OPENING = re.compile(r"\n(?:---(?![^ \t\r\n])|(?P<directive>%(?:YAML|TAG)[ \t]))")
_COMMENTS = re.compile(r"(?:[ \t\r\n]|#.*)*+")


class Document(NamedTuple):
    start: int  # in the whole text
    text: str  # from its `---` to the next; the first also has the comments above it
    root: YamlNode  # placed in the document's own text

    @property
    def end(self) -> int:
        return self.start + len(self.text)


def load(text: str) -> list[Any]:
    """Return the value of each document. Callers share it, so they must not change it."""
    return [document.root.data for document in split(text)]


def documents(text: str) -> list[str]:
    """Return each document's own text, with its `---`. The first has the comments above it."""
    return [document.text for document in split(text)]


@lru_cache(maxsize=8)
def parse(text: str) -> YamlNode:
    """Return the list of a text's documents, placed in the whole text."""
    roots = tuple(document.root.moved(document.start) for document in split(text))
    return YamlNode("list", load(text), 0, 0, len(text), children=roots)


def line_of(text: str, path: KeyPath) -> int:
    """Return the line of the path's last step that is written out."""
    found = split(text)
    if not path or path[0] not in range(len(found)):
        return 1
    start, _, node = found[int(path[0])]
    offset = node.start
    for step in path[1:]:
        if (index := node.position(step)) is None:
            break
        offset, node = (node.keys or node.children)[index].start, node.children[index]
    return line_at(text, start + offset)


@lru_cache(maxsize=8)
def split(text: str) -> tuple[Document, ...]:
    """Cut a text into its documents, and parse those that are new."""
    if len(text) > MAX_CHARACTERS:
        raise YamlError(f"it is longer than {MAX_CHARACTERS:,} characters", 1)
    if odd := _ODD_LINE_BREAK.search(text):
        raise YamlError("it has a line break other than LF or CRLF", line_at(text, odd.start()))
    found, values = [], 0
    for start, end in pairwise([*_starts(text), len(text)]):
        own = text[start:end]
        try:
            built = _CACHE.built(own)
        except YamlError as error:
            error.line += line_at(text, start) - 1
            raise
        values += built.values
        if values > MAX_VALUES:
            raise YamlError(TOO_MANY_VALUES, line_at(text, start))
        if built.root:
            found.append(Document(start, own, built.root))
    return tuple(found)


def preamble(text: str) -> str:
    """Return the comments and blank lines that a text starts with."""
    comments = _COMMENTS.match(text)
    return comments[0] if comments else ""


def _starts(text: str) -> Iterator[int]:
    """Yield where each document starts: past a byte-order mark, then at `---` or its directives."""
    body = text.lstrip("\ufeff")
    first, content = len(text) - len(body), len(preamble(body))
    yield first
    after_directive = False
    for opening in _OPENING.finditer("\n" + body):
        if opening.start() > content and not after_directive:
            yield first + opening.start()
        after_directive = bool(opening["directive"])

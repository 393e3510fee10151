"""A text as nodes that know their value and their place. Places count characters, not bytes.

Built from ruamel.yaml's events, because its composer gives an alias the place of its anchor.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any, Literal

from ruamel.yaml import YAML, events
from ruamel.yaml.error import YAMLError

from bot.model.encoding import STRAY_BYTE
from renderers.yaml_splice.scalars import read_plain

MAX_CHARACTERS = 1_000_000
MAX_DEPTH = 100
MAX_VALUES = 500_000  # in one text, with its aliases expanded

_ODD_LINE_BREAK = re.compile("\r(?!\n)|[\x85\u2028\u2029]")  # parsers disagree on these
_PROPERTIES = re.compile(r"(?:[&!][^\s,\[\]{}]*(?:\s|#.*)*)*")

# A document's index, then keys and list indexes.
KeyPath = tuple[str | int, ...]


class YamlError(Exception):
    """Why a text cannot be read or changed, as a clause that quotes none of the text."""

    def __init__(self, reason: str, line: int) -> None:
        super().__init__(reason)
        self.line = line


@dataclass(frozen=True, slots=True)
class Node:
    kind: Literal["scalar", "list", "map", "alias"]
    data: Any = field(repr=False)
    start: int  # at its anchor or tag, if it has one
    body: int  # past those
    end: int
    quote: str = ""
    flow: bool = False
    keys: tuple["Node", ...] = ()
    children: tuple["Node", ...] = ()
    depth: int = 1

    def position(self, step: str | int) -> int | None:
        """Which child a key or index names. A key that is only merged in names none."""
        steps = [key.data for key in self.keys] if self.keys else range(len(self.children))
        return next((index for index, known in enumerate(steps) if known == step), None)

    def child(self, step: str | int) -> "Node | None":
        index = self.position(step)
        return None if index is None else self.children[index]

    def walk(self) -> Iterator["Node"]:
        yield self
        for child in self.children:
            yield from child.walk()


def load(text: str) -> list[Any]:
    """The value of each document. Callers share it, so they must not change it."""
    return [document.data for document in parse(text).children]


@lru_cache(maxsize=32)
def parse(text: str) -> Node:
    """The list of a text's documents."""
    if len(text) > MAX_CHARACTERS:
        raise YamlError(f"it is longer than {MAX_CHARACTERS:,} characters", 1)
    if odd := _ODD_LINE_BREAK.search(text):
        raise YamlError("it has a line break other than LF or CRLF", line_at(text, odd.start()))
    try:
        documents = tuple(_Builder(text).documents())
    # ruamel.yaml asserts on an unknown %YAML version, and lets chr() fail on a bad escape.
    except (YAMLError, AssertionError, ValueError, OverflowError) as error:
        mark = getattr(error, "problem_mark", None)
        raise YamlError("it is not valid YAML", mark.line + 1 if mark else 1) from error
    return Node("list", [node.data for node in documents], 0, 0, len(text), children=documents)


def line_at(text: str, offset: int) -> int:
    return text.count("\n", 0, offset) + 1


class _Builder:
    def __init__(self, text: str) -> None:
        self._text = text
        # As kubectl reads a byte that is not UTF-8. Every character keeps its place.
        readable = STRAY_BYTE.sub("\N{REPLACEMENT CHARACTER}", text)
        self._events: Iterator[Any] = YAML(typ="safe", pure=True).parse(readable)
        self._anchors: dict[str, tuple[Node, int]] = {}  # with the number of values in each
        self._values = 0

    def documents(self) -> Iterator[Node]:
        for event in self._events:
            if isinstance(event, events.DocumentStartEvent):
                self._anchors.clear()
                yield self._node(next(self._events), level=1)

    def _node(self, event: Any, level: int) -> Node:
        start, values_before = event.start_mark.index, self._values
        if level > MAX_DEPTH:
            raise self._error(f"it nests deeper than {MAX_DEPTH} levels", start)
        if isinstance(event, events.AliasEvent):
            return self._alias(event, level)
        self._values += 1
        properties = _PROPERTIES.match(self._text, start) if event.anchor or event.tag else None
        body = properties.end() if properties else start
        if isinstance(event, events.ScalarEvent):
            node = self._scalar(event, body)
        else:
            node = self._collection(event, body, level)
        if event.anchor:
            self._anchors[event.anchor] = node, self._values - values_before
        return node

    def _alias(self, event: Any, level: int) -> Node:
        start, end = event.start_mark.index, event.end_mark.index
        if event.anchor not in self._anchors:
            raise self._error("an alias has no finished anchor before it", start)
        target, values = self._anchors[event.anchor]
        self._values += values
        if self._values > MAX_VALUES or level + target.depth > MAX_DEPTH:
            raise self._error("its aliases expand too far", start)
        return Node("alias", target.data, start, start, end, depth=target.depth)

    def _scalar(self, event: Any, body: int) -> Node:
        start, end = event.start_mark.index, event.end_mark.index
        if event.style in ("|", ">"):  # its mark takes in the blank lines that follow
            end = start + len(self._text[start:end].rstrip())
        is_string = event.style or event.tag == "tag:yaml.org,2002:str"
        data = event.value if is_string else read_plain(event.value)
        quote = event.style if event.style in ("'", '"') else ""
        return Node("scalar", data, start, min(body, end), end, quote)

    def _collection(self, event: Any, body: int, level: int) -> Node:
        nodes = []
        while not isinstance(inner := next(self._events), events.CollectionEndEvent):
            nodes.append(self._node(inner, level + 1))
        start, flow = event.start_mark.index, bool(event.flow_style)
        keys: tuple[Node, ...] = ()
        if isinstance(event, events.MappingStartEvent):
            keys = tuple(map(self._key, nodes[::2]))
            nodes = list(map(self._after_colon, keys, nodes[1::2]))
        end = inner.end_mark.index if flow else nodes[-1].end
        depth = 1 + max((node.depth for node in nodes), default=0)
        node = Node("list", None, start, body, end, "", flow, keys, tuple(nodes), depth)
        if isinstance(event, events.MappingStartEvent):
            return replace(node, kind="map", data=self._mapping(node))
        return replace(node, data=[item.data for item in nodes])

    def _key(self, node: Node) -> Node:
        if isinstance(node.data, dict | list):
            raise self._error("it has a key that is not text", node.start)
        if isinstance(node.data, str):
            return node
        return replace(node, data=self._text[node.body : node.end])

    def _after_colon(self, key: Node, value: Node) -> Node:
        """Place a value that is left out, which ruamel.yaml marks at whatever comes next."""
        if value.start < value.end:
            return value
        offset = max(key.end, self._text.find(":", key.end, value.end) + 1)
        return replace(value, start=offset, body=offset, end=offset)

    def _mapping(self, node: Node) -> dict[str, Any]:
        """Parsers disagree on a repeated key, and on a merge that follows the key it sets."""
        own: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        for key, value in zip(node.keys, node.children, strict=True):
            is_merge = key.data == "<<" and not key.quote
            entries = self._merged(value) if is_merge else {key.data: value.data}
            if any(name in own or (is_merge and name in merged) for name in entries):
                raise self._error("it sets a key twice", key.start)
            (merged if is_merge else own).update(entries)
        return merged | own

    def _merged(self, value: Node) -> dict[str, Any]:
        maps = value.data if isinstance(value.data, list) else [value.data]
        if not all(isinstance(entries, dict) for entries in maps):
            raise self._error("it merges something that is not a map", value.start)
        return {key: data for entries in reversed(maps) for key, data in entries.items()}

    def _error(self, reason: str, offset: int) -> YamlError:
        return YamlError(reason, line_at(self._text, offset))

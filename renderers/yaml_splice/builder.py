"""Build one document's nodes from the events of libyaml, which go-yaml was ported from.

Events, because a composer gives an alias the place of its anchor.
"""

import json
import re
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import yaml

from bot.model.encoding import STRAY_BYTE
from renderers.yaml_splice.scalars import read_plain
from renderers.yaml_splice.tree import YamlError, YamlNode, line_at

MAX_DEPTH = 100
MAX_VALUES = 500_000  # in one text, with its aliases expanded
TOO_MANY_VALUES = "its aliases expand too far"

_INVALID = "it is not valid YAML"
_PROPERTIES = re.compile(r"(?:[&!][^\s,\[\]{}]*(?:\s|#.*)*)*")
_SURROGATE_PAIR = re.compile(r"\\u[dD][89abAB]\w\w\\u[dD][c-fC-F]\w\w")


class Built(NamedTuple):
    root: YamlNode | None  # None for a text of nothing but comments
    values: int  # with its aliases expanded


def build(text: str) -> Built:
    """Parse a text that has at most one document, and no byte-order mark before it."""
    try:
        return _Builder(text).document()
    except (yaml.YAMLError, ValueError) as error:  # a lone surrogate cannot be encoded
        mark = getattr(error, "problem_mark", None)
        raise YamlError(_INVALID, line_at(text, mark.index) if mark else 1) from error


def _is_json_with_surrogates(text: str) -> bool:
    """Say whether it spells an emoji as JSON does, which kubectl reads and libyaml refuses."""
    if _SURROGATE_PAIR.search(text):
        with suppress(ValueError, RecursionError):
            return bool(json.loads(text))
    return False


class _Builder:
    def __init__(self, text: str) -> None:
        self._text = text
        # As kubectl reads a byte that is not UTF-8. Every character keeps its place.
        readable = STRAY_BYTE.sub("\N{REPLACEMENT CHARACTER}", text)
        self._is_masked = _is_json_with_surrogates(text)
        if self._is_masked:
            readable = _SURROGATE_PAIR.sub(r"\\ufffd\\ufffd", readable)
        self._next: Any = yaml.CSafeLoader(readable).get_event
        self._anchors: dict[str, tuple[YamlNode, int]] = {}  # with the number of values in each
        self._values = 0

    def document(self) -> Built:
        self._next()  # the stream's start
        if isinstance(self._next(), yaml.StreamEndEvent):
            return Built(None, 0)
        root = self._node(self._next(), level=1)
        self._next()  # the document's end
        if not isinstance(event := self._next(), yaml.StreamEndEvent):
            raise self._error(_INVALID, event.start_mark.index)
        return Built(root, self._values)

    def _node(self, event: Any, level: int) -> YamlNode:
        start = body = event.start_mark.index
        if level > MAX_DEPTH:
            raise self._error(f"it nests deeper than {MAX_DEPTH} levels", start)
        kind, values_before = type(event), self._values
        if kind is yaml.AliasEvent:
            return self._alias(event, level)
        self._values += 1
        if (event.anchor or event.tag) and (properties := _PROPERTIES.match(self._text, start)):
            body = properties.end()
        if kind is yaml.ScalarEvent:
            node = self._scalar(event, start, body)
        else:
            node = self._collection(event, start, body, level)
        if event.anchor:
            self._anchors[event.anchor] = node, self._values - values_before
        return node

    def _alias(self, event: Any, level: int) -> YamlNode:
        start, end = event.start_mark.index, event.end_mark.index
        if event.anchor not in self._anchors:
            raise self._error("an alias has no finished anchor before it", start)
        target, values = self._anchors[event.anchor]
        self._values += values
        if self._values > MAX_VALUES or level + target.depth > MAX_DEPTH:
            raise self._error(TOO_MANY_VALUES, start)
        return YamlNode("alias", target.data, start, start, end, depth=target.depth)

    def _scalar(self, event: Any, start: int, body: int) -> YamlNode:
        end, style, data = event.end_mark.index, event.style, event.value
        if not style:
            if event.tag != "tag:yaml.org,2002:str":
                data = read_plain(data)
            return YamlNode("scalar", data, start, min(body, end), end)
        if style in "|>":  # its mark takes in the blank lines that follow
            return YamlNode(
                "scalar", data, start, body, start + len(self._text[start:end].rstrip())
            )
        if self._is_masked:
            data = json.loads(self._text[body:end])
        return YamlNode("scalar", data, start, body, end, style)

    def _collection(self, event: Any, start: int, body: int, level: int) -> YamlNode:
        nodes = []
        while not isinstance(inner := self._next(), yaml.CollectionEndEvent):
            nodes.append(self._node(inner, level + 1))
        keys: tuple[YamlNode, ...] = ()
        is_map, flow = isinstance(event, yaml.MappingStartEvent), bool(event.flow_style)
        if is_map:
            keys = tuple(map(self._key, nodes[::2]))
            nodes = list(map(self._after_colon, keys, nodes[1::2]))
        data = self._mapping(keys, nodes) if is_map else [item.data for item in nodes]
        end = inner.end_mark.index if flow else nodes[-1].end  # type: ignore[union-attr]
        depth = 1 + max([node.depth for node in nodes], default=0)
        return YamlNode(
            "map" if is_map else "list", data, start, body, end, "", flow, keys, tuple(nodes), depth
        )

    def _key(self, node: YamlNode) -> YamlNode:
        if isinstance(node.data, str):
            return node
        if isinstance(node.data, dict | list):
            raise self._error("it has a key that is not text", node.start)
        return replace(node, data=self._text[node.body : node.end])

    def _after_colon(self, key: YamlNode, value: YamlNode) -> YamlNode:
        """Place a value that is left out, which may be marked at whatever comes next."""
        if value.start < value.end:
            return value
        offset = max(key.end, self._text.find(":", key.end, value.end) + 1)
        return replace(value, start=offset, body=offset, end=offset)

    def _mapping(self, keys: tuple[YamlNode, ...], values: list[YamlNode]) -> dict[str, Any]:
        """Join the entries. Parsers disagree on a repeated key, and on a merge after its key."""
        own = {key.data: value.data for key, value in zip(keys, values, strict=True)}
        if len(own) == len(keys) and "<<" not in own:
            return own
        own = {}
        merged: dict[str, Any] = {}
        for key, value in zip(keys, values, strict=True):
            entries = self._merged(value) if is_merge(key) else {key.data: value.data}
            if any(name in own or (is_merge(key) and name in merged) for name in entries):
                raise self._error("it sets a key twice", key.start)
            (merged if is_merge(key) else own).update(entries)
        return merged | own

    def _merged(self, value: YamlNode) -> dict[str, Any]:
        maps = value.data if isinstance(value.data, list) else [value.data]
        if not all(isinstance(entries, dict) for entries in maps):
            raise self._error("it merges something that is not a map", value.start)
        return {key: data for entries in reversed(maps) for key, data in entries.items()}

    def _error(self, reason: str, offset: int) -> YamlError:
        return YamlError(reason, line_at(self._text, offset))


def is_merge(key: YamlNode) -> bool:
    return key.data == "<<" and not key.quote

"""Paths that go on into YAML held in a string: after the string's key comes a document's index."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from renderers.yaml_splice import lines
from renderers.yaml_splice.nodes import KeyPath, Node, YamlError, line_at, load, parse
from renderers.yaml_splice.splice import append_item, unshare, with_value
from renderers.yaml_splice.writer import Data, Writer

_MOST_STEPS = 60
_COLLECTION = re.compile(r"\A\s*\[|\n|: ")


def value_at(value: Any, path: KeyPath) -> Any:
    """None where the path ends early."""
    for step in path:
        value = _inside(value).get(step)
    return value


def walk(value: Any, path: KeyPath = ()) -> Iterator[tuple[KeyPath, Any]]:
    """A value and all that it holds, each with its path."""
    yield path, value
    if len(path) < _MOST_STEPS:
        for step, inner in _inside(value).items():
            yield from walk(inner, (*path, step))


def put(text: str, path: KeyPath, value: Data) -> str:
    """Set a value at this path alone, whatever string, alias or empty file is on the way."""
    documents = load(text)
    if not documents or (documents == [None] and path[0] == 0):
        return _first_document(text, with_value(None, path[1:], value))
    for cut in range(1, len(path)):
        if isinstance(value_at(documents, path[:cut]), str):
            return _within(text, path[:cut], path[cut:], value)
    old = value_at(documents, path)
    if old and isinstance(value, list) and value[:-1] == old and isinstance(value[-1], dict):
        with suppress(YamlError):  # the list may be an alias
            return append_item(text, path, value[-1])
    return unshare(text, path, value)


def _inside(value: Any) -> dict[Any, Any]:
    if isinstance(value, str) and _COLLECTION.search(value):
        try:
            documents = enumerate(load(value))
        except YamlError:
            return {}
        return {index: inner for index, inner in documents if isinstance(inner, dict | list)}
    if isinstance(value, list):
        return dict(enumerate(value))
    return value if isinstance(value, dict) else {}


def _first_document(text: str, data: Data) -> str:
    written = Writer(text, parse(text), len(text)).value(data, None, "", flow=False)
    newline = lines.newline(text, len(text))
    after = text + (newline if text and not text.endswith("\n") else "") + written + newline
    if load(after) != [data]:
        raise YamlError("its empty document cannot be filled", 1)
    return after


def _within(text: str, outer: KeyPath, inner: KeyPath, value: Data) -> str:
    wanted = put(value_at(load(text), outer), inner, value)
    node: Node | None = parse(text)
    for step in outer:
        node = node and node.child(step)
    if not node or not text.startswith("|", node.body):
        return unshare(text, outer, wanted)
    start = text.index("\n", node.body) + 1
    end = text.find("\n", node.end) + 1 or len(text)
    block = text[start:end]
    margin = lines.indent(block, len(block) - len(block.lstrip()))
    edited = put(re.sub(rf"(?m)^{margin}(?=.*\S)", "", block), inner, value)
    after = text[:start] + re.sub(r"(?m)^(?=.*\S)", margin, edited) + text[end:]
    held = value_at(load(after), outer)
    is_alone = load(after) == with_value(load(text), outer, held)
    if not is_alone or not isinstance(held, str) or load(held) != load(wanted):
        raise YamlError("a block of text cannot be changed safely", line_at(text, node.start))
    return after

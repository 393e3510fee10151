"""Paths that go on into YAML held in a string: after the string's key comes a document's index."""

import re
from collections.abc import Iterator
from typing import Any

from renderers.yaml_splice import lines
from renderers.yaml_splice.checks import (
    Splice,
    in_document,
    own_trail,
    reads_as,
    refusal,
    written_trail,
)
from renderers.yaml_splice.copies import copy
from renderers.yaml_splice.data import ABSENT, Data, find, plain, same, with_value
from renderers.yaml_splice.nodes import line_of, load, parse, split
from renderers.yaml_splice.removal import remove
from renderers.yaml_splice.rewrite import rewrite
from renderers.yaml_splice.tree import KeyPath, YamlError, line_at
from renderers.yaml_splice.writer import Writer

_MOST_STEPS = 60
_COLLECTION = re.compile(r"\A\s*\[|\n|: ")


def value_at(value: Any, path: KeyPath) -> Any:
    """Return the value at a path, or None where the path ends early."""
    found = _find(value, path)
    return None if found is ABSENT else found


def walk(value: Any, path: KeyPath = ()) -> Iterator[tuple[KeyPath, Any]]:
    """Yield a value and all that it holds, each with its path."""
    yield path, value
    if len(path) < _MOST_STEPS:
        held = _held(value) if isinstance(value, str) else value
        if isinstance(held, dict | list):
            for step, inner in held.items() if isinstance(held, dict) else enumerate(held):
                yield from walk(inner, (*path, step))


def put(text: str, path: KeyPath, value: Data) -> str:
    """Set any value at this path alone, whatever string, alias or empty file is on the way.

    An index equal to a list's length adds an item, or a document.
    """
    data = plain(value)
    if path and path[0] == len(split(text)):
        return _with_document(text, with_value(None, path[1:], data))
    if cut := _string_on(text, path):
        return _within(text, path, cut, lambda held, inner: put(held, inner, data))
    return in_document(text, path, lambda own, at: rewrite(own, at, data))


def drop(text: str, path: KeyPath) -> str:
    """Remove an entry, an item or a document, with its trailing comment. It may be missing.

    A block that this leaves empty goes too, unless it is a list's item or a document's root.
    """
    if not (cut := _string_on(text, path)):
        return remove(text, path)
    if _find(load(text), path) is ABSENT:
        return text
    in_document(text, path[:cut], _unless_shared)
    return _within(text, path, cut, drop)


def duplicate(text: str, path: KeyPath, key: str | None = None) -> str:
    """Copy a document or an item to the end, or a map's entry to right after it under `key`."""
    if cut := _string_on(text, path):
        return _within(text, path, cut, lambda held, inner: duplicate(held, inner, key))
    return copy(text, path, key)


def _find(value: Any, path: KeyPath) -> Any:
    for step in path:
        value = find(_held(value) if isinstance(value, str) else value, (step,))
    return value


def _held(value: str) -> dict[int, Any]:
    """Return the maps and lists that a string holds, by their document's index."""
    if not _COLLECTION.search(value):
        return {}
    try:
        documents = enumerate(load(value))
    except YamlError:
        return {}
    return {index: inner for index, inner in documents if isinstance(inner, dict | list)}


def _string_on(text: str, path: KeyPath) -> int:
    """Return how many steps lead to a string that the path goes on into, or else 0."""
    value = load(text)
    for cut, step in enumerate(path):
        if isinstance(value, str):
            return cut if isinstance(step, int) or _held(value) else 0
        value = find(value, (step,))
    return 0


def _unless_shared(text: str, path: KeyPath) -> str:
    own_trail(text, path)
    return text


def _with_document(text: str, data: Any) -> str:
    documents, newline = load(text), lines.newline(text, len(text))
    written = Writer(text, parse(""), len(text)).value(data, None, "", flow=False)
    after = lines.ended(text) + (f"---{newline}" if documents else "") + written + newline
    if not reads_as(after, [*documents, data]):
        raise YamlError("a document cannot be added to it", line_at(text, len(text)))
    return after


def _within(text: str, path: KeyPath, cut: int, splice: Splice) -> str:
    """Run a splice on the string that the path's first `cut` steps lead to."""
    outer, inner = path[:cut], path[cut:]
    old = find(load(text), outer)
    try:
        new = splice(old, inner)
    except YamlError as error:
        error.line += line_of(text, outer) if "\n" in old else line_of(text, outer) - 1
        raise
    if new == old:
        return text
    return in_document(text, outer, lambda own, at: _with_string(own, at, new, splice, inner))


def _with_string(text: str, path: KeyPath, new: str, splice: Splice, inner: KeyPath) -> str:
    trail = written_trail(text, path)
    node = trail[-1]
    if len(trail) <= len(path) or not text.startswith("|", node.body) or not node.data.strip():
        return rewrite(text, path, new)
    # The block's own lines are spliced, which keeps its header, line ends and blank lines.
    start = text.index("\n", node.body) + 1
    end = text.find("\n", node.end) + 1 or len(text)
    block = text[start:end]
    margin = lines.indent(block, len(block) - len(block.lstrip()))
    edited = splice(re.sub(rf"(?m)^{margin}(?=.*\S)", "", block), inner)
    after = text[:start] + re.sub(r"(?m)^(?=.*\S)", margin, edited) + text[end:]
    held = find(load(after), path)
    is_alone = reads_as(after, with_value(load(text), path, held))
    if not is_alone or not isinstance(held, str) or not same(load(held), load(new)):
        raise refusal(text, trail)
    return after

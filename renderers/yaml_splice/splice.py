"""Edits that keep a value's shape, and refuse what an alias or a merge key brings in."""

from collections.abc import Mapping
from typing import Any

from renderers.yaml_splice.checks import UNSAFE, checked, in_document, own_trail
from renderers.yaml_splice.data import ABSENT, Data, Scalar, find, plain, same, with_value
from renderers.yaml_splice.entries import arrange
from renderers.yaml_splice.nodes import load
from renderers.yaml_splice.rewrite import Rewriter
from renderers.yaml_splice.tree import KeyPath, YamlError, line_at


def set_value(text: str, path: KeyPath, value: Data) -> str:
    """Set a scalar or a list. Keys that are missing on the way are added, with any value."""
    return in_document(text, path, lambda own, at: _set(own, at, plain(value)))


def append_item(text: str, path: KeyPath, item: Data) -> str:
    """Add to the end of a list an item that looks like the last one with the same keys."""
    return in_document(text, path, lambda own, at: _append(own, at, plain(item)))


def remove_key(text: str, path: KeyPath) -> str:
    """Remove a key from a map that has others."""
    return text if find(load(text), path) is ABSENT else in_document(text, path, _remove)


def _set(text: str, path: KeyPath, data: Any) -> str:
    if same(find(load(text), path), data):
        return text
    wanted = with_value(load(text), path, data)
    *parents, node = trail = own_trail(text, path)
    reached, missing = path[: len(parents)], path[len(parents) :]
    new, parent = find(wanted, reached), parents[-1]
    rewriter = Rewriter(text, trail[1], node.end)
    is_blank = node.data is None and parent.kind == "map"
    if is_blank or (node.kind == "scalar" and isinstance(new, Scalar)):
        after = rewriter.replaced(text, parent, node, new)
    elif node.kind == "map" and isinstance(new, Mapping) and (missing or new.keys() - node.data):
        after = rewriter.arranged(text, node, node.data | new)
    elif node.kind == "list" and isinstance(new, list) and not missing and (new or node.flow):
        after = rewriter.with_items(text, node, new)
    else:
        raise YamlError(UNSAFE, line_at(text, node.start))
    return checked(text, after, trail, wanted)


def _append(text: str, path: KeyPath, item: Any) -> str:
    trail = own_trail(text, path)
    node = trail[-1]
    if len(trail) <= len(path) or node.kind != "list":
        raise YamlError("the list is missing", line_at(text, node.start))
    items = [*node.data, item]
    after = Rewriter(text, trail[1], node.end).with_items(text, node, items)
    return checked(text, after, trail, with_value(load(text), path, items))


def _remove(text: str, path: KeyPath) -> str:
    trail = own_trail(text, path)
    parent = trail[-2]
    kept = [index for index, key in enumerate(parent.keys) if key.data != path[-1]]
    after = arrange(text, parent, kept, gap=" ")
    return checked(text, after, trail, with_value(load(text), path, ABSENT))

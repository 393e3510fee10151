"""The edits. Each reads its own result, and raises unless exactly the named value changed."""

from collections.abc import Mapping, Sequence
from typing import Any

from renderers.yaml_splice import lines
from renderers.yaml_splice.entries import arrange, dash
from renderers.yaml_splice.nodes import KeyPath, Node, YamlError, line_at, load, parse
from renderers.yaml_splice.writer import Data, Scalar, Writer

_REMOVED = object()
_UNSAFE = "the value is written in a form that cannot be changed safely"


class SharedValueError(YamlError):
    def __init__(self, line: int) -> None:
        super().__init__("an anchor, alias or merge key shares the value with another place", line)


def set_value(text: str, path: KeyPath, value: Data) -> str:
    """Set a scalar or a list. Keys that are missing on the way are added, with any value."""
    return _set(text, path, list(value) if isinstance(value, tuple) else value, may_reshape=False)


def _set(text: str, path: KeyPath, data: Data, may_reshape: bool) -> str:
    wanted = with_value(load(text), path, data)
    if wanted == load(text):
        return text
    *parents, node = trail = _trail(text, path)
    writer = Writer(text, trail[1], node.end)
    missing = path[len(parents) :]
    added: Data = data
    for key in reversed(missing):
        added = {str(key): added}
    grows = may_reshape and added not in ({}, []) and node.start == node.body
    is_blank = node.data is None or (node.data in ({}, []) and not parents[-1].flow and grows)
    if is_blank and parents[-1].kind == "map":
        after = _fill(text, parents[-1], str(path[len(parents) - 1]), added, writer)
    elif node.kind == "map" and isinstance(added, Mapping):
        after = _add_key(text, node, added, writer)
    elif node.kind == "list" and isinstance(added, list) and (added or node.flow):
        after = _set_items(text, node, added, writer)
    elif node.kind == "scalar" and isinstance(added, Scalar):
        after = text[: node.body] + writer.value(added, node, "", flow=True) + text[node.end :]
    else:
        raise YamlError(_UNSAFE, line_at(text, node.start))
    return _checked(text, after, trail, wanted)


def append_item(text: str, path: KeyPath, item: Data) -> str:
    """Add to the end of a list an item that looks like the last one with the same keys."""
    trail = _trail(text, path)
    node = trail[-1]
    if len(trail) <= len(path) or node.kind != "list":
        raise YamlError("the list is missing", line_at(text, node.start))
    writer = Writer(text, trail[1], node.end)
    keys = set(item) if isinstance(item, Mapping) else set()
    alike = [child for child in node.children if keys <= {key.data for key in child.keys}]
    like = next(reversed(alike or node.children), None)
    new = writer.value(item, like, _item_margin(text, node, like), node.flow)
    after = arrange(text, node, [*range(len(node.children)), new], writer.gap())
    return _checked(text, after, trail, with_value(load(text), path, [*node.data, item]))


def unshare(text: str, path: KeyPath, value: Data) -> str:
    """Like `set_value`, but an alias or a merged key on the way becomes a copy of its own.

    An empty `{}` or `[]` is filled in the style of its neighbours.
    """
    wanted = with_value(load(text), path, value)
    trail, copy = [parse(text)], wanted
    for step in path:
        parent, child = trail[-1], trail[-1].child(step)
        is_merged = not child and parent.kind == "map" and step in parent.data
        if not child and not is_merged:
            break
        copy, writer = copy[step], Writer(text, trail[1] if trail[1:] else parent, parent.end)
        if not child:
            return _checked(text, _add_key(text, parent, {str(step): copy}, writer), trail, wanted)
        if child.kind == "alias":
            if parent.kind == "map":
                after = _fill(text, parent, str(step), copy, writer)
            else:
                new = writer.value(copy, None, _item_margin(text, parent, child), parent.flow)
                after = text[: child.start] + new + text[child.end :]
            return _checked(text, after, trail, wanted)
        trail.append(child)
    return _set(text, path, value, may_reshape=True)


def remove_key(text: str, path: KeyPath) -> str:
    trail = _trail(text, path)
    if len(trail) <= len(path):
        return text
    parent = trail[-2]
    kept = [index for index, key in enumerate(parent.keys) if key.data != path[-1]]
    after = arrange(text, parent, kept, gap=" ")
    return _checked(text, after, trail, with_value(load(text), path, _REMOVED))


def line_of(text: str, path: KeyPath) -> int:
    """The line of the path's last step that is written out."""
    node, offset = parse(text), 0
    for step in path:
        if (index := node.position(step)) is None:
            break
        offset, node = (node.keys or node.children)[index].start, node.children[index]
    return line_at(text, offset)


def _trail(text: str, path: KeyPath) -> list[Node]:
    """The list of documents, then the node at each step, for as many steps as exist."""
    trail = [parse(text)]
    for step in path:
        node = trail[-1]
        child = node.child(step)
        is_merged = not child and node.kind == "map" and step in node.data
        if is_merged or (child and child.kind == "alias"):
            raise SharedValueError(line_at(text, (child or node).start))
        if not child:
            break
        trail.append(child)
    return trail


def _set_items(text: str, node: Node, values: Sequence[Data], writer: Writer) -> str:
    unused = dict(enumerate(node.data))
    like = next(iter(node.children), None)
    wanted: list[int | str] = []
    for value in values:
        index = next((index for index, old in unused.items() if old == value), None)
        if index is None:
            wanted.append(writer.value(value, like, _item_margin(text, node, like), node.flow))
        else:
            wanted.append(index)
            like = node.children[index]
            del unused[index]
    return arrange(text, node, wanted, writer.gap())


def _item_margin(text: str, node: Node, like: Node | None) -> str:
    if node.flow:
        return lines.indent(text, like.start if like else node.body)
    return " " * (lines.column(text, node.body) + len(dash(text, node)))


def _add_key(text: str, node: Node, added: Mapping[str, Data], writer: Writer) -> str:
    if node.flow:
        margin = lines.indent(text, node.keys[-1].start if node.keys else node.body)
    else:
        margin = " " * lines.column(text, node.body)
    new = [writer.entry(key, data, node, margin, node.flow) for key, data in added.items()]
    return arrange(text, node, [*range(len(node.keys)), *new], writer.gap())


def _fill(text: str, parent: Node, key: str, data: Data, writer: Writer) -> str:
    """Give a value to a key that has none. A comment on the key's line stays there."""
    name, null = next(
        entry for entry in zip(parent.keys, parent.children, strict=True) if entry[0].data == key
    )
    margin = " " * lines.column(text, name.start)
    if parent.flow:
        margin = lines.indent(text, name.start)
    new = writer.after_colon(key, data, parent, margin, parent.flow)
    head = text[: null.body].rstrip(" ")
    cut = lines.line_end(text, null.end) if new.startswith(("\r", "\n")) else null.end
    return head + text[null.end : cut] + new + text[cut:]


def with_value(data: Any, path: KeyPath, value: object) -> Any:
    """A copy with one value changed. What an alias shares with it stays as it was."""
    if not path:
        return value
    step, rest = path[0], path[1:]
    if isinstance(data, list):
        return [with_value(item, rest, value) if i == step else item for i, item in enumerate(data)]
    entries = data if isinstance(data, dict) else {}
    changed = entries | {step: with_value(entries.get(step), rest, value)}
    return {key: inner for key, inner in changed.items() if inner is not _REMOVED}


def _checked(before: str, after: str, trail: Sequence[Node], wanted: object) -> str:
    try:
        if load(after) == wanted:
            return after
    except YamlError:
        pass
    involved = (*trail, *trail[-1].children)
    anchored = [node for node in involved if "&" in before[node.start : node.body]]
    if anchored:
        raise SharedValueError(line_at(before, anchored[-1].start))
    raise YamlError(_UNSAFE, line_at(before, trail[-1].start))

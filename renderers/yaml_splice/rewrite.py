"""Turn a node into any other value, and keep the entries and comments that stay."""

import re
from collections.abc import Sequence
from typing import Any

from renderers.yaml_splice import lines
from renderers.yaml_splice.builder import MAX_DEPTH, is_merge
from renderers.yaml_splice.checks import checked, refusal, written_trail
from renderers.yaml_splice.data import ABSENT, Scalar, find, same, with_value
from renderers.yaml_splice.entries import arrange, block_end, dash
from renderers.yaml_splice.nodes import load
from renderers.yaml_splice.tree import KeyPath, YamlError, YamlNode, line_at
from renderers.yaml_splice.writer import Writer

_ANCHOR = re.compile(r"&[\w-]+")
_COLON = re.compile(r"\s*:")
_REMARK = re.compile(r"[ \t]+#[^\r\n]*")
_LINE_BREAK = re.compile(r"\r?\n|\Z")


def rewrite(text: str, path: KeyPath, data: Any) -> str:
    """Set a value in a text of one document. An alias on the way becomes a copy of its own."""
    wanted = with_value(load(text), path, data)
    first_trail = trail = written_trail(text, path)
    if find(wanted, path) is ABSENT:
        raise YamlError("the list has no such item", line_at(text, trail[-1].start))
    reached = path[: len(trail) - 1]
    target, after = find(wanted, reached), text
    # A collection whose entries change is read again before the values in it are changed.
    for _ in range(MAX_DEPTH):
        if len(trail) != len(first_trail) or same(trail[-1].data, target):
            break
        before = after
        after = Rewriter(after, trail[1], trail[-1].end).nearer(after, trail[-2], trail[-1], target)
        if after == before:
            break
        try:
            trail = written_trail(after, reached)
        except YamlError:
            raise refusal(text, first_trail) from None
    return checked(text, after, first_trail, wanted)


class Rewriter:
    """Each method takes a text that is still the original up to the end of its node."""

    def __init__(self, text: str, root: YamlNode, at: int) -> None:
        self._root = root
        self._writer = Writer(text, root, at)

    def nearer(self, text: str, parent: YamlNode, node: YamlNode, data: Any) -> str:
        """Make the changes toward `data` that need no second reading of the text."""
        if same(node.data, data):
            return text
        if not data or node.kind == "alias" or not self._can_hold(parent, node, data):
            return self.replaced(text, parent, node, data)
        if node.kind == "map":
            changed = self.arranged(text, node, data)
            values = [ABSENT if is_merge(key) else data.get(key.data) for key in node.keys]
        else:
            changed, values = self.with_items(text, node, data, may_adapt=True), data
        if changed != text:
            return changed
        for child, value in reversed([*zip(node.children, values, strict=True)]):
            if value is not ABSENT:
                text = self.nearer(text, node, child, value)
        return text

    def arranged(self, text: str, node: YamlNode, data: dict[str, Any]) -> str:
        """Give a map the keys of `data`. Those that it has keep their values."""
        own = {key.data for key in node.keys if not is_merge(key)}
        merged = {key: value for key, value in node.data.items() if key not in own}
        keeps_merge = merged.keys() <= data.keys()
        kept = [
            index
            for index, key in enumerate(node.keys)
            if (keeps_merge if is_merge(key) else key.data in data)
        ]
        if node.flow:
            margin = lines.indent(text, node.keys[-1].start if node.keys else node.body)
        else:
            margin = " " * lines.column(text, node.body)
        new = [
            self._writer.entry(key, value, node, margin, node.flow)
            for key, value in data.items()
            if key not in own and not (keeps_merge and same(merged.get(key, ABSENT), value))
        ]
        return self._with_entries(text, node, [*kept, *new])

    def with_items(
        self, text: str, node: YamlNode, items: list[Any], may_adapt: bool = False
    ) -> str:
        """Give a list these items. With `may_adapt`, an old item stands in for a similar one."""
        wanted: list[int | str] = []
        like = next(iter(node.children), None)
        for item, index in zip(items, _matches(node.data, items, may_adapt), strict=True):
            if index is None:
                model = _with_keys_of(item, node) or like
                margin = _item_margin(text, node, model)
                wanted.append(self._writer.value(item, model, margin, node.flow))
            else:
                wanted.append(index)
                like = node.children[index]
        return self._with_entries(text, node, wanted)

    def replaced(self, text: str, parent: YamlNode, node: YamlNode, data: Any) -> str:
        """Write `data` in a node's place. Its anchor stays, and so does its line's comment."""
        properties = text[node.start : node.body]
        is_lines = isinstance(data, str) and "\n" in data and not node.quote
        is_scalar = node.kind == "scalar" and node.body < node.end and isinstance(data, Scalar)
        if is_scalar and not is_lines and (isinstance(data, str) or "!" not in properties):
            new = self._writer.value(data, node, "", flow=True)
            return text[: node.body] + new + text[node.end :]
        if node is self._root:
            return self._replaced_root(text, data)
        found = _ANCHOR.search(properties)
        anchor = f" {found[0]}" if found else ""
        index = next(index for index, child in enumerate(parent.children) if child is node)
        if parent.kind == "map":
            return self._replaced_value(text, parent, index, data, anchor)
        like = _with_keys_of(data, parent) or node
        space = " " if node.start == node.end else ""  # after a bare dash
        margin = " " * lines.column(text, node.start) + space
        if parent.flow:
            margin = lines.indent(text, node.start)
        new = self._writer.value(data, like, margin, parent.flow)
        if anchor:
            is_block = not isinstance(data, Scalar) and not new.startswith(("[", "{"))
            new = anchor[1:] + (lines.newline(text, node.end) + margin if is_block else " ") + new
        end = node.end
        if node.is_block:
            end = block_end(text, end, lines.column(text, parent.body))
        return _spliced(text, node.start, end, space + new, parent.flow)

    def _replaced_value(
        self, text: str, parent: YamlNode, index: int, data: Any, anchor: str
    ) -> str:
        key, node = parent.keys[index], parent.children[index]
        column = lines.column(text, key.start)
        margin = lines.indent(text, key.start) if parent.flow else " " * column
        new = anchor + self._writer.after_colon(key.data, data, parent, margin, parent.flow)
        colon = _COLON.match(text, key.end, node.start)
        if not colon:
            return text[: key.end] + ":" + new + text[node.end :]
        start, key_line_end = colon.end(), lines.line_end(text, colon.end())
        if parent.flow or node.body <= key_line_end:
            return _spliced(text, start, node.end, new, parent.flow)
        remark = _REMARK.search(text, start, key_line_end)
        rest = (remark[0] if remark else "") + text[block_end(text, node.end, column) :]
        return _spliced(text[:start] + rest, start, start, new, flow=False)

    def _replaced_root(self, text: str, data: Any) -> str:
        node, newline = self._root, lines.newline(text, self._root.start)
        head, new = text[: node.start], self._writer.value(data, None, "", flow=False)
        if lines.column(text, node.start):  # after `---`, or after a last line with no end
            head = head.rstrip(" ") if node.start < node.end else head
            head += "" if head.endswith("\n") or not head else newline
        if node.start == node.end:
            new += newline
        end = lines.line_end(text, node.end) if node.is_block else node.end
        return head + new + text[end:]

    def _can_hold(self, parent: YamlNode, node: YamlNode, data: Any) -> bool:
        """Say whether `data` goes between the node's brackets or among its entries."""
        if node.kind == "scalar" or type(node.data) is not type(data):
            return False
        # An empty `{}` or `[]` is filled in the style of its neighbours.
        return bool(node.children) or parent.flow

    def _with_entries(self, text: str, node: YamlNode, wanted: Sequence[int | str]) -> str:
        if wanted == list(range(len(node.children))):
            return text
        return arrange(text, node, wanted, self._writer.gap() if node.flow else " ")


def _matches(old: list[Any], new: list[Any], may_adapt: bool) -> list[int | None]:
    """Return, for each new item, the index of the old one that it keeps."""
    unused = dict(enumerate(old))
    matches: list[int | None] = []
    for item in new:
        index = next((index for index, known in unused.items() if same(known, item)), None)
        matches.append(index)
        if index is not None:
            del unused[index]
    for slot, item in enumerate(new):
        if may_adapt and matches[slot] is None and _is_similar(unused.get(slot), item):
            matches[slot] = slot
    return matches


def _is_similar(old: Any, new: Any) -> bool:
    """Say whether two maps are about one thing: the first entry is usually its name or key."""
    if not (isinstance(old, dict) and isinstance(new, dict) and old):
        return False
    first = "name" if "name" in old else next(iter(old))
    return same(old[first], new.get(first, ABSENT))


def _with_keys_of(item: Any, node: YamlNode) -> YamlNode | None:
    """Return the list's last item that has all the keys of a map, or else its last map."""
    if not isinstance(item, dict):
        return None
    maps = [child for child in reversed(node.children) if child.keys]
    alike = [child for child in maps if item.keys() <= child.data.keys()]
    return next(iter(alike or maps), None)


def _item_margin(text: str, node: YamlNode, like: YamlNode | None) -> str:
    if node.flow:
        return lines.indent(text, like.start if like else node.body)
    return " " * (lines.column(text, node.body) + len(dash(text, node)))


def _spliced(text: str, start: int, end: int, new: str, flow: bool) -> str:
    """Replace a span. In a block, the rest of its line stays on the first of the new lines."""
    first_break = _LINE_BREAK.search(new)
    cut = first_break.start() if first_break and not flow else len(new)
    line_end = lines.line_end(text, end)
    return text[:start] + new[:cut] + text[end:line_end] + new[cut:] + text[line_end:]

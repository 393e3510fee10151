"""The edits that might turn one value into another. Only a trial shows which one does."""

import json
from collections.abc import Callable, Iterator
from contextlib import suppress
from difflib import SequenceMatcher
from typing import Any, NamedTuple

from bot.sources.formats.terraform.syntax import SyntaxNode
from bot.sources.formats.terraform.values import Site, ValueKind
from renderers import hcl_splice as hcl
from renderers import yaml_splice as yaml

# A new setting goes beside one of these.
_NEIGHBOURS = ("instance_types", "capacity_type", "desired_size", "max_size", "min_size")


class Rewrite(NamedTuple):
    site: Site
    text: str  # of the site's whole file


def without_key(site: Site, key: str) -> Iterator[Rewrite]:
    for entry in site.node.entries:
        if entry.word == key:
            yield Rewrite(site, hcl.drop_span(site.node.source.text, _span(entry)))


def written(site: Site, data: Any) -> Iterator[Rewrite]:
    node, text = site.node, site.node.source.text
    if site.kind is ValueKind.DOCUMENT:
        with suppress(yaml.YamlError):
            yield Rewrite(site, yaml.put(text, site.keys, data))
    elif site.kind is ValueKind.GAP:
        if not node.attribute(key := str(site.keys[0])):
            yield Rewrite(site, _with_key(node, key, data))
    elif site.kind is ValueKind.LITERAL and node.kind == "tuple" and isinstance(data, list):
        if not _is_computed(site, data):
            yield Rewrite(site, _with_items(node, site.current, data))
    elif site.kind is not ValueKind.TEXT:
        yield Rewrite(site, hcl.set_value(text, _span(node), data))


def in_template(site: Site, rendered: str) -> Iterator[Rewrite]:
    """Carry a change in what a template renders back to each run of lines that could cause it."""
    old, new = _lines(site.current), _lines(rendered)
    moves = [
        move for move in SequenceMatcher(None, old, new, False).get_opcodes() if move[0] != "equal"
    ]
    if not moves:
        return
    first, last, new_last = moves[0][1], moves[-1][2], moves[-1][4]
    if first == last and not first:
        return
    node, added = site.node, new[first:new_last]
    # Lines that are only added need a neighbour: the one above, or else the one below.
    for start, end in [(first, last)] if first < last else [(first - 1, last), (first, last + 1)]:
        lines, sought = _lines(node.text), [line.strip() for line in old[start:end]]
        for at in range(len(lines)):
            if sought and [line.strip() for line in lines[at : at + len(sought)]] == sought:
                margin = lines[at][: max(_indent(lines[at]) - _indent(old[start]), 0)]
                kept = lines[: at + first - start], lines[at + last - start :]
                body = "".join([*kept[0], *(margin + line for line in added), *kept[1]])
                text = node.source.text
                yield Rewrite(site, text[: node.start] + body + text[node.end :])


def reshaped(site: Site, before: Any, after: Any) -> Iterator[Any]:
    """Yield the new value, in the shape in which the site holds the old one."""
    current = site.current
    if current is None or current == []:
        yield after
    elif isinstance(current, bool):
        if "spot" in str([before, after]).lower():
            yield not current
    elif before is not None:
        for shape in _SHAPES:
            if _shaped(shape, before) == current and (data := _shaped(shape, after)) is not None:
                yield data
        if isinstance(current, list) and isinstance(before, list) and current != before:
            # One part of a concatenation takes whatever the other parts do not give.
            own = [item for item in after if item in current or item not in before]
            if own and all(item in before for item in current):
                yield own


def _shaped(shape: Callable[[Any], Any], data: Any) -> Any:
    try:
        return shape(data)
    except (AttributeError, TypeError, ValueError):
        return None


def _single(items: Any) -> Any:
    return items[0] if isinstance(items, list) and len(items) == 1 else None


def _joined(separator: str) -> Callable[[Any], Any]:
    return lambda items: separator.join(items) if isinstance(items, list) else None


_SHAPES: tuple[Callable[[Any], Any], ...] = (
    lambda data: data,
    _single,
    _joined(","),
    _joined(", "),
    lambda items: f"{{{','.join(items)}}}" if isinstance(items, list) else None,  # Helm's `set`
    lambda data: str(data) if isinstance(data, int) else None,
    json.dumps,
    lambda data: json.dumps(data, separators=(",", ":")),
    lambda text: text.lower(),
    lambda text: text.lower().replace("_", "-"),
)


def _is_computed(site: Site, data: list[Any]) -> bool:
    """Tell whether the list's items come from variables, as in `[var.type]`, and are set there."""
    computed = [
        item
        for item, child in zip(site.current, site.node.children, strict=True)
        if isinstance(item, str) and child.text != hcl.written(item)
    ]
    if data and isinstance(data[-1], hcl.Raw):
        return False
    return bool(computed) and (
        computed == site.current or any(item not in data for item in computed)
    )


def _with_items(node: SyntaxNode, current: list[Any], data: list[Any]) -> str:
    wanted = [current.index(item) if item in current else hcl.written(item) for item in data]
    return hcl.set_items(node.source.text, _span(node), [*map(_span, node.children)], wanted)


def _with_key(node: SyntaxNode, key: str, data: Any) -> str:
    entries = [
        hcl.HclEntry(_span(entry.children[0]), hcl.Span(entry.children[1].start, entry.end))
        for entry in node.entries
    ]
    keys = [entry.word for entry in node.entries]
    beside = next((keys.index(name) for name in _NEIGHBOURS if name in keys), -1)
    braces = None if node.kind == "body" else _span(node)
    return hcl.add_entry(node.source.text, braces, entries, key, data, beside)


def _span(node: SyntaxNode) -> hcl.Span:
    return hcl.Span(node.start, node.end)


def _lines(text: str) -> list[str]:
    return text.splitlines(keepends=True)


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())

"""Copy the very text of a document, an entry or an item."""

import re

from renderers.yaml_splice import lines
from renderers.yaml_splice.checks import (
    UNSAFE,
    SharedValueError,
    checked,
    in_document,
    own_trail,
    reads_as,
)
from renderers.yaml_splice.data import ABSENT, find, with_value
from renderers.yaml_splice.entries import arrange, block_span
from renderers.yaml_splice.nodes import line_of, load, preamble, split
from renderers.yaml_splice.tree import KeyPath, YamlError, YamlNode, line_at
from renderers.yaml_splice.writer import Writer

# With the space after it or, at the end of a line, the space before it.
_ANCHOR = re.compile(r"&[\w-]+ +(?=[^\s#])| *&[\w-]+(?![\w-]| +[^\s#])")
_BLANK_LINE = re.compile(r"\n[ \t]*\r?\n")


def copy(text: str, path: KeyPath, key: str | None) -> str:
    """Copy what is at a path that enters no string."""
    if not path or find(load(text), path) is ABSENT:
        raise YamlError("the value to copy is missing", line_of(text, path))
    if isinstance(path[-1], str) != (key is not None):
        raise ValueError("A copy needs a new key if, and only if, it is a map's entry.")
    if len(path) > 1:
        return in_document(text, path, lambda own, at: _copy_entry(own, at, key))
    document = split(text)[int(path[0])]
    # Its anchors stay: they end with their document, and its aliases need them.
    own = document.text.removeprefix(preamble(document.text))
    if not re.match(r"---(?!\S)|%", own):
        own = "---" + lines.newline(text, len(text)) + document.text
    after = lines.ended(text) + own
    if not reads_as(after, [*load(text), document.root.data]):
        raise YamlError(UNSAFE, line_at(text, document.start))
    return after


def _copy_entry(text: str, path: KeyPath, key: str | None) -> str:
    trail = own_trail(text, path[:-1])
    parent = trail[-1]
    index = parent.position(path[-1])
    if index is None:  # it is merged in
        raise SharedValueError(line_at(text, parent.start))
    if key is not None and key in parent.data:
        raise YamlError("the copy's key is taken", line_of(text, (*path[:-1], key)))
    node, count = parent.children[index], len(parent.children)
    writer = Writer(text, trail[1], node.end)
    if parent.flow:
        start, end = (parent.keys or parent.children)[index].start, node.end
    else:
        start, end = block_span(text, parent, index)
    new = _without_anchors(text, node, start, end)
    if key is not None:
        old_key = parent.keys[index]
        new = writer.value(key, old_key, "", flow=True) + new[old_key.end - start :]
    place = count if key is None else index + 1
    if parent.flow:
        after = arrange(text, parent, [*range(place), new, *range(place, count)], writer.gap())
    else:
        _, at = block_span(text, parent, place - 1)
        after = text[:at] + _lead(text, parent, place - 1) + new + text[at:]
    wanted = with_value(load(text), (*path[:-1], count if key is None else key), node.data)
    return checked(text, after, trail, wanted)


def _without_anchors(text: str, node: YamlNode, start: int, end: int) -> str:
    """Cut out a span, less the node's anchors. Aliases in the copy then name the original's."""
    inner = (part for value in node.walk() for part in (value, *value.keys))
    kept = []
    for part in sorted(inner, key=lambda part: part.start):
        sign = text.find("&", part.start, part.body)
        if sign < 0:
            continue
        anchor = _ANCHOR.search(text, start + len(text[start:sign].rstrip(" ")))
        if anchor:
            kept.append(text[start : anchor.start()])
            start = anchor.end()
    return "".join(kept) + text[start:end]


def _lead(text: str, parent: YamlNode, previous: int) -> str:
    """Return what goes before a block's new entry, with a blank line if its neighbours have one."""
    newline = lines.newline(text, parent.body)
    lead = newline + " " * lines.column(text, parent.body)
    if len(parent.children) == 1:
        return lead
    upper = max(previous - 1, 0)
    gap = block_span(text, parent, upper)[1], block_span(text, parent, upper + 1)[0]
    return newline + lead if _BLANK_LINE.search(text, *gap) else lead

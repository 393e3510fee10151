"""Remove a document, an entry or an item, and the blocks that it leaves empty."""

from renderers.yaml_splice import lines
from renderers.yaml_splice.builder import is_merge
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
from renderers.yaml_splice.nodes import load, preamble, split
from renderers.yaml_splice.rewrite import rewrite
from renderers.yaml_splice.tree import KeyPath, YamlError, YamlNode, line_at


def remove(text: str, path: KeyPath) -> str:
    """Remove what is at a path that enters no string."""
    if not path or find(load(text), path) is ABSENT:
        return text
    if len(path) > 1:
        return in_document(text, path, _remove_entry)
    document = split(text)[int(path[0])]
    header = preamble(document.text)  # above a `---`, comments are about the whole file
    kept = header if document.text.startswith(("---", "%"), len(header)) else ""
    after = text[: document.start] + kept + text[document.end :]
    wanted = with_value(load(text), path, ABSENT)
    if not reads_as(after, wanted):
        raise YamlError(UNSAFE, line_at(text, document.start))
    return after


def _remove_entry(text: str, path: KeyPath) -> str:
    trail = own_trail(text, path[:-1])
    if _is_merged(trail[-1], path[-1]):
        raise SharedValueError(line_at(text, trail[-1].start))
    while _is_left_empty(trail[-1]) and trail[-2].kind == "map":
        trail, path = trail[:-1], path[:-1]
    parent, wanted = trail[-1], with_value(load(text), path, ABSENT)
    index = parent.position(path[-1]) or 0
    if len(parent.children) == 1:
        if parent.flow or len(trail) > 2:
            return rewrite(text, path[:-1], find(wanted, path[:-1]))
        after = _without_lines(text, parent, index)
        return after if reads_as(after, []) else checked(text, after, trail, [None])
    if parent.flow:
        kept = [other for other in range(len(parent.children)) if other != index]
        after = arrange(text, parent, kept, gap=" ")
    else:
        after = _without_lines(text, parent, index)
        # A text with no last line break stays so, unless the break is part of a value.
        bare = after.removesuffix("\n").removesuffix("\r")
        if not text.endswith("\n") and reads_as(bare, wanted):
            return bare
    return checked(text, after, [*trail, parent.children[index]], wanted)


def _is_left_empty(node: YamlNode) -> bool:
    return node.is_block and len(node.children) == 1


def _is_merged(node: YamlNode, step: str | int) -> bool:
    """Say whether a merge key gives this key a value, even one that the map overrides."""
    merges = (node.children[index].data for index, key in enumerate(node.keys) if is_merge(key))
    return any(
        step in source
        for merge in merges
        for source in (merge if isinstance(merge, list) else [merge])
    )


def _without_lines(text: str, parent: YamlNode, index: int) -> str:
    start, end = block_span(text, parent, index)
    line_start, next_line = lines.line_start(text, start), text.find("\n", end) + 1 or len(text)
    if not text[line_start:start].strip():
        return text[:line_start] + text[next_line:]
    # It follows a dash, so what comes next moves up to that dash.
    return text[:start] + text[next_line:].lstrip()

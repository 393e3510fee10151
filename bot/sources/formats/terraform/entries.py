"""Copy or remove the block, the map's entry or the list's item that makes one object."""

import re
from collections.abc import Iterator

from bot.sources.formats.terraform.syntax import Source, SyntaxNode, parse_file
from bot.sources.refusals import Place
from renderers import hcl_splice as hcl


def copies(source: Source, name: str, new_name: str, block: Place) -> Iterator[str]:
    """Yield the file with a copy beside the original, under a key or a label of its own."""
    for node, label in _makers(parse_file(source), name, block):
        span = hcl.Span(node.start, node.end)
        is_block = node.kind == "block"
        own = re.sub(r"\W", "_", new_name) if is_block else new_name
        yield hcl.duplicate_span(source.text, span, label, own if label else "")


def removals(source: Source, name: str, block: Place) -> Iterator[str]:
    for node, _ in _makers(parse_file(source), name, block):
        yield hcl.drop_span(source.text, hcl.Span(node.start, node.end))


def _makers(
    node: SyntaxNode, name: str, block: Place
) -> Iterator[tuple[SyntaxNode, hcl.Span | None]]:
    """Yield each with the span of its key or last label. A whole block comes after its parts."""
    for child in node.children:
        yield from _makers(child, name, block)
        if child.kind == "entry" and (child.word == name or _is_named(child.children[1], name)):
            key = child.children[0]
            yield child, hcl.Span(key.start, key.end)
        elif node.kind == "tuple" and (child.text == hcl.written(name) or _is_named(child, name)):
            yield child, None
        elif child.kind == "block" and child.word[0] != "locals" and child.place == block:
            start = child.start + child.text.partition("{")[0].rindex(child.word[-1])
            is_quoted = child.source.text[start - 1] == '"'
            yield child, hcl.Span(start - is_quoted, start + len(child.word[-1]) + is_quoted)


def _is_named(node: SyntaxNode, name: str) -> bool:
    own = node.attribute("name") if node.kind == "object" else None
    return own is not None and own.text == hcl.written(name) and len(node.entries) > 1

"""The template language of quoted strings, heredocs and template files."""

import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import pairwise

from bot.sources.formats.terraform.syntax import SyntaxNode, parse_expression, unreadable

_OPENING = re.compile(r"\$\$\{|%%\{|[$%]\{")
_DIRECTIVE = re.compile(
    r"\s*(?:(if|else|endif|endfor)\b|(for)\s+([\w-]+(?:\s*,\s*[\w-]+)?)\s+in\b)"
)
_ESCAPE = re.compile(r"\\(u[0-9a-fA-F]{4}|U[0-9a-fA-F]{8}|.)")
_ESCAPED = {"n": "\n", "r": "\r", "t": "\t"}
_SURROGATES = range(0xD800, 0xE000)


@dataclass
class TemplatePart:
    kind: str  # text, value, if or for; else, endif and endfor until the parts are nested
    text: str = ""
    expression: SyntaxNode | None = None
    names: list[str] = field(default_factory=list)
    body: list["TemplatePart"] = field(default_factory=list)
    otherwise: list["TemplatePart"] = field(default_factory=list)
    trims: tuple[bool, bool] = (False, False)


@lru_cache(maxsize=8192)
def parts_of(node: SyntaxNode) -> list[TemplatePart]:
    start, end, text = node.start, node.end, node.source.text
    if node.kind == "string":
        start, end = start + 1, end - 1
    elif node.kind == "heredoc":
        start, end = text.index("\n", start) + 1, text.rindex("\n", start, end) + 1
    parts = [part for part in _scan(node, start, end) if part.kind != "text" or part.text]
    _trim(parts)
    if node.kind == "heredoc" and node.text.startswith("<<-"):
        _dedent(parts)
    return _nested(parts, node)


def _scan(node: SyntaxNode, at: int, end: int) -> Iterator[TemplatePart]:
    text = node.source.text
    while found := _OPENING.search(text, at, end):
        yield from _text(node, text[at : found.start()])
        if len(found[0]) == 3:
            yield TemplatePart("text", found[0][1:])
            at = found.end()
        else:
            at = _closing(node, found.end(), end) + 1
            yield _sequence(node, found.start(), at)
    yield from _text(node, text[at:end])


def _text(node: SyntaxNode, text: str) -> Iterator[TemplatePart]:
    """Yield a part for each line, since `~` trims no further than that."""
    if node.kind == "string":
        yield TemplatePart("text", _ESCAPE.sub(lambda found: _unescaped(node, found[1]), text))
    else:
        yield from (TemplatePart("text", line) for line in re.findall(r"[^\n]*\n|[^\n]+", text))


def _unescaped(node: SyntaxNode, escape: str) -> str:
    if len(escape) == 1:
        return _ESCAPED.get(escape, escape)
    point = int(escape[1:], 16)
    if point > sys.maxunicode or point in _SURROGATES:
        raise unreadable(node.place)
    return chr(point)


def _closing(node: SyntaxNode, at: int, end: int) -> int:
    text, opened = node.source.text, ["{"]
    while at < end:
        char = text[at]
        if opened[-1] == '"':
            if char == "\\":
                at += 1
            elif char == '"':
                opened.pop()
            elif char == "{" and text[at - 1] in "$%":
                opened.append(char)
        elif char in '{"':
            opened.append(char)
        elif char == "}" and opened.pop() and not opened:
            return at
        at += 1
    raise unreadable(node.place)


def _sequence(node: SyntaxNode, start: int, end: int) -> TemplatePart:
    text = node.source.text
    trims = (text[start + 2] == "~", text[end - 2] == "~")
    first, last = start + 2 + trims[0], end - 1 - trims[1]
    if text[start] == "$":
        return TemplatePart(
            "value", expression=parse_expression(node.source, first, last), trims=trims
        )
    if not (found := _DIRECTIVE.match(text, first, last)):
        raise unreadable(node.place)
    part = TemplatePart(
        found[1] or found[2], names=re.findall(r"[\w-]+", found[3] or ""), trims=trims
    )
    if part.kind in ("if", "for"):
        part.expression = parse_expression(node.source, found.end(), last)
    return part


def _trim(parts: list[TemplatePart]) -> None:
    for left, right in pairwise(parts):
        if right.trims[0]:
            left.text = left.text.rstrip()
        if left.trims[1]:
            right.text = right.text.lstrip()


def _dedent(parts: list[TemplatePart]) -> None:
    """Take off a heredoc's margin, as `flushHeredocTemplateParts` in hashicorp/hcl 2.23 does."""
    firsts = [
        part
        for index, part in enumerate(parts)
        if (index == 0 or parts[index - 1].text.endswith("\n"))
        and (part.text.strip() or not part.text.endswith("\n"))
    ]
    margin = min((len(part.text) - len(part.text.lstrip()) for part in firsts), default=0)
    for part in firsts:
        part.text = part.text[margin:]


def _nested(parts: list[TemplatePart], node: SyntaxNode) -> list[TemplatePart]:
    top: list[TemplatePart] = []
    opened = [top]
    for part in parts:
        if part.kind in ("else", "endif", "endfor"):
            if len(opened) == 1:
                raise unreadable(node.place)
            opened.pop()
            if part.kind == "else":
                opened.append(opened[-1][-1].otherwise)
        else:
            opened[-1].append(part)
            if part.kind in ("if", "for"):
                opened.append(part.body)
    return top

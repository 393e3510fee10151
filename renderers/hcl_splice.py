"""Change one value of an HCL text, and leave every other byte as it is.

The caller parses; spans are in characters. Only a drop or a copy moves its neighbours, into line.
"""

import json
import re
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

from renderers.hcl_columns import with_lines

Data = str | bool | int | float | Sequence["Data"] | Mapping[str, "Data"] | None

_IDENTIFIER = re.compile(r"[A-Za-z_][\w-]*")
_REST_OF_LINE = re.compile(r"[ \t]*(?P<comma>,?)[ \t]*(?:(?:#|//)[^\r\n]*)?\r?\n")
_REMARKS = r"(?:[ \t]|/\*.*?\*/)*+"
_OWN_REST = re.compile(rf"{_REMARKS}(?P<comma>,?){_REMARKS}(?:(?:#|//)[^\r\n]*)?(?:\r?\n|\Z)")
_NEXT_SIGN = re.compile(r"(?:\s|/\*(?s:.*?)\*/|(?:#|//).*)*+(?P<sign>.?)")
_BLANK_LINE = re.compile(r"[ \t]*\r?\n")
_BLOCK = re.compile(r'[\w-]+(?:[ \t]+(?:[\w-]+|"[^"]*"))*[ \t]*\{')
_LAST_SIGN = re.compile(r"([,\[{(])[ \t]*(?:(?:#|//).*)?\s*\Z")


class Raw(str):
    """HCL that is written as it is, such as a reference."""

    __slots__ = ()


class Span(NamedTuple):
    start: int
    end: int


class HclEntry(NamedTuple):
    key: Span
    value: Span


def written(data: Data) -> str:
    if isinstance(data, Raw):
        return str(data)
    if isinstance(data, str):
        return json.dumps(data, ensure_ascii=False).replace("${", "$${").replace("%{", "%%{")
    if data == {}:
        return "{}"
    if isinstance(data, Mapping):
        return f"{{ {', '.join(f'{_key(k)} = {written(v)}' for k, v in data.items())} }}"
    if isinstance(data, Sequence):
        return f"[{', '.join(map(written, data))}]"
    return json.dumps(data, allow_nan=False)


def set_value(text: str, span: Span, data: Data) -> str:
    return _spliced(text, span, written(data))


def set_items(text: str, span: Span, items: Sequence[Span], wanted: Sequence[int | str]) -> str:
    """Rewrite a list. An index keeps that item and its comments; a string is a new item's HCL."""
    rests = [_REST_OF_LINE.match(text, item.end) for item in items]
    if items and all(rests) and not any(_margin(text, item.start).strip() for item in items):
        return _set_lines(text, items, [rest for rest in rests if rest], wanted)
    words = [_cut(text, items[each]) if isinstance(each, int) else each for each in wanted]
    if not items:
        return _spliced(text, Span(span.start + 1, span.start + 1), ", ".join(words))
    between = [text[one.end : other.start] for one, other in pairwise(items)]
    usual = next((gap for gap in between if gap.strip() == ","), ", ")
    # A gap that holds a comment stays, even when the list gets shorter.
    spare = "".join(g.replace(",", "", 1) for g in between[len(words) - 1 :] if g.strip() != ",")
    between += [usual] * len(words)
    joined = words[0] + "".join(gap + word for gap, word in zip(between, words[1:], strict=False))
    ending = Span(items[0].start, items[-1].end)
    comma = re.match(r"\s*,", text[ending.end : span.end]) if spare else None
    return _spliced(
        text, Span(ending.start, ending.end + (comma.end() if comma else 0)), joined + spare
    )


def add_entry(
    text: str,
    braces: Span | None,
    entries: Sequence[HclEntry],
    key: str,
    data: Data,
    beside: int = -1,
) -> str:
    """Add to the paragraph of the entry `beside`. Without braces, the container is the file."""
    name, value, newline = _key(key), written(data), "\r\n" if "\r\n" in text else "\n"
    if not entries:
        return _add_last(text, braces, f"{name} = {value}", newline)
    last = _end_of_paragraph(text, entries, beside % len(entries))
    margin = _margin(text, last.key.start)
    rest = _REST_OF_LINE.match(text + newline, last.value.end)
    if text[last.key.start] == '"':
        name = written(key)
    sign = text[last.key.end : last.value.start]
    if margin.strip() or not rest:  # it shares its line
        if not braces or text[braces.start] != "{":
            return _add_line(text, braces, entries[0], f"{_key(key)} = {value}", newline)
        at = entries[-1].value.end
        return _spliced(text, Span(at, at), f", {name}{' = ' if '=' in sign else ': '}{value}")
    width = last.key.end - last.key.start + len(sign) - len(sign.lstrip()) - 1
    at = rest.end()
    # A longer key would move its neighbours' signs, so it starts a paragraph.
    aligns = len(name) <= width and "\n" not in _cut(text, last.value)
    line = f"{margin}{name.ljust(width) if aligns else name} = {value}{rest['comma']}"
    if not aligns:
        crowded = text[at:].partition("\n")[0].strip()[:1] not in ("", "}")
        line = newline + line + newline * crowded
    if at > len(text):
        return text + newline + line
    return _spliced(text, Span(at, at), line + newline)


def drop_span(text: str, span: Span) -> str:
    """Remove an entry, an item or a block, with its lines, its comma and its trailing comment."""
    span = _trimmed(text, span)
    rest = _rest_of_own_line(text, span)
    if not rest:
        return _drop_inline(text, span)
    start = span.start - len(_margin(text, span.start))
    above, below = text[:start], text[rest.end() :]
    sign, at = _next_sign(below)
    if sign == "," and not rest["comma"]:  # its comma starts the next line
        below = below[:at] + below[at + 1 :].lstrip(" ")
    # Of the blank lines around it, only one that still parts two things stays.
    last_line = _last_line(above)
    is_parted = _BLANK_LINE.fullmatch(last_line)
    if (blank := _BLANK_LINE.match(below)) and (is_parted or _opens(last_line)):
        below = below[blank.end() :]
    elif is_parted and _closes(below):
        above = above.removesuffix(last_line)
    return with_lines(above, text[start : rest.end()], "", below)


def duplicate_span(text: str, span: Span, renamed: Span | None = None, name: str = "") -> str:
    """Copy an entry, an item or a block to right after itself. The copy has `name` at `renamed`."""
    span = _trimmed(text, span)
    copy = _cut(text, span)
    if renamed:
        label = written(name) if text[renamed.start] == '"' else _key(name)
        copy = text[span.start : renamed.start] + label + text[renamed.end : span.end]
    rest = _rest_of_own_line(text, span)
    if not rest:
        return _spliced(text, Span(span.end, span.end), f", {copy}")
    margin, newline = _margin(text, span.start), "\r\n" if "\r\n" in text else "\n"
    above, below = text[: span.start - len(margin)], text[rest.end() :]
    own, new = margin + _cut(text, span), margin + copy + rest[0]
    in_tuple = _next_sign(below)[0] in ("]", ",")
    comma = "," if not rest["comma"] and (in_tuple or _last_sign(_last_line(above)) == ",") else ""
    ending = "" if rest[0].endswith("\n") else newline
    text = with_lines(above, own + rest[0], own + comma + rest[0] + ending, below)
    # The columns below may have moved, but not the number of lines.
    *head, tail = text.split("\n", (above + own).count("\n") + 1)
    upper = "\n".join(head) + "\n"
    if _stands_apart(above, copy, below):
        upper += newline
    return with_lines(upper, "", new, tail)


def _trimmed(text: str, span: Span) -> Span:
    """Return the span without the line break that ends a heredoc."""
    return Span(span.start, span.start + len(_cut(text, span).rstrip()))


def _rest_of_own_line(text: str, span: Span) -> re.Match[str] | None:
    """Match what follows a span, unless it shares a line with other code."""
    return None if _margin(text, span.start).strip() else _OWN_REST.match(text, span.end)


def _drop_inline(text: str, span: Span) -> str:
    head, tail = text[: span.start], text[span.end :]
    sign, at = _next_sign(tail)
    if sign == ",":
        tail = tail[at + 1 :] if "\n" not in tail[:at] else tail[:at] + tail[at + 1 :]
        if _OWN_REST.match(tail):
            return head.rstrip(" \t") + tail
        return head + tail.lstrip(" \t")
    head = head.rstrip(" \t")
    if head.endswith(","):
        return head[:-1] + tail
    return head + tail.lstrip(" \t")


def _stands_apart(above: str, own: str, below: str) -> bool:
    """Say whether a blank line should part a copy from its original, as it does their siblings."""
    while (last_line := _last_line(above)).lstrip().startswith(("#", "//")):
        above = above.removesuffix(last_line)
    gaps = [] if _opens(last_line) else [not last_line.strip()]
    gaps += [] if _closes(below) else [bool(_BLANK_LINE.match(below))]
    if not gaps:
        return bool(_BLOCK.match(own))
    return any(gaps) if "\n" in own else all(gaps)


def _last_line(text: str) -> str:
    return text[text.rfind("\n", 0, -1) + 1 :]


def _last_sign(line: str) -> str:
    match = _LAST_SIGN.search(line)
    return match[1] if match else ""


def _next_sign(text: str) -> tuple[str, int]:
    """Return the first character that is neither space nor comment, and its place."""
    match = _NEXT_SIGN.match(text)
    return (match["sign"], match.start("sign")) if match else ("", 0)


def _opens(line: str) -> bool:
    return not line or _last_sign(line) in ("[", "{", "(")


def _closes(below: str) -> bool:
    return below.lstrip()[:1] in ("", "]", "}", ")")


def _set_lines(
    text: str, items: Sequence[Span], rests: Sequence[re.Match[str]], wanted: Sequence[int | str]
) -> str:
    """One item to a line. Comments between the lines go with the item below them."""
    margin = _margin(text, items[0].start)
    starts = [items[0].start - len(margin), *(rest.end() for rest in rests)]
    newline = "\r\n" if rests[0][0].endswith("\r\n") else "\n"
    lines = []
    for position, each in enumerate(wanted, start=1):
        comma = "," if position < len(wanted) else rests[-1]["comma"]
        if isinstance(each, str):
            lines.append(f"{margin}{each}{comma}{newline}")
        else:
            rest = rests[each][0].replace(",", "", len(rests[each]["comma"]))
            lines.append(text[starts[each] : items[each].end] + comma + rest)
    dropped = (index for index in range(len(items)) if index not in wanted)
    comments = [text[starts[i] : items[i].start].rstrip(" \t") for i in dropped]
    return _spliced(text, Span(starts[0], starts[-1]), "".join(lines + comments))


def _add_line(text: str, block: Span | None, first: HclEntry, entry: str, newline: str) -> str:
    """A block or a file takes no commas, so a block on one line has to unfold."""
    if not block or "\n" in text[block.start : first.key.start]:
        return _add_last(text, block, entry, newline)
    before = _margin(text, block.start)
    margin = newline + before.removesuffix(before.lstrip())
    inside = Span(len(text[: first.key.start].rstrip()), block.end - 1)
    lines = f"{margin}  {_cut(text, inside).strip()}{newline}{margin}  {entry}{margin}"
    return _spliced(text, inside, lines)


def _add_last(text: str, braces: Span | None, entry: str, newline: str) -> str:
    if braces is None:
        return text + newline * (text[-1:] not in ("", "\n")) + entry + newline
    closing = braces.end - 1
    margin = _margin(text, closing)
    if margin.strip():
        inside = Span(len(text[:closing].rstrip(" \t")), closing)
        return _spliced(text, inside, f" {entry} ")
    at = closing - len(margin)
    return _spliced(text, Span(at, at), f"{margin}  {entry}{newline}")


def _end_of_paragraph(text: str, entries: Sequence[HclEntry], index: int) -> HclEntry:
    last = entries[index]
    for entry in entries[index + 1 :]:
        if text.count("\n", last.key.start, entry.value.end) > 1:
            break
        last = entry
    return last


def _key(key: str) -> str:
    return key if _IDENTIFIER.fullmatch(key) else written(key)


def _margin(text: str, at: int) -> str:
    return text[text.rfind("\n", 0, at) + 1 : at]


def _cut(text: str, span: Span) -> str:
    return text[span.start : span.end]


def _spliced(text: str, span: Span, new: str) -> str:
    return text[: span.start] + new + text[span.end :]

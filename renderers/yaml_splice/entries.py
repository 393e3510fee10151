"""Keep, drop, reorder and add the entries of a list or a map. Each keeps its own comments."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from renderers.yaml_splice import lines
from renderers.yaml_splice.tree import YamlNode

_BEFORE_DASH = re.compile(r"(?:\s|#.*)*+")
_FLOW_TAIL = re.compile(r"(?P<comma>[ \t]*,)?(?P<remark>[ \t]*(?:#[^\r\n]*)?(?=\r?\n))?")


@dataclass(frozen=True)
class _Entry:
    text: str
    notes: str = ""  # the comments and blank lines above it
    lead: str = ""  # the line break, indentation and dash before it, or the space after a comma
    comma: str = ""
    remark: str = ""  # the rest of its line


def arrange(text: str, node: YamlNode, wanted: Sequence[int | str], gap: str) -> str:
    """Give a collection these entries: an index keeps an old one, a string is a new one's text.

    `gap` follows a comma where the collection has no example of its own.
    """
    if not node.children:
        return text[: node.body + 1] + f",{gap}".join(map(str, wanted)) + text[node.body + 1 :]
    start, old, end = _split(text, node)
    own_line = _own_line(text, node, old)
    if len(old) > 1 or "\n" in old[0].lead or not node.flow:
        gap = old[-1].lead if node.flow else own_line
    notes = _notes(old, wanted)
    written, after_remark = [old[0].notes], False
    for slot, choice in enumerate(wanted):
        entry = old[choice] if isinstance(choice, int) else _Entry(choice)
        above = notes.get(choice, "")
        lead = (
            old[0].lead if slot == 0 else entry.lead if isinstance(choice, int) and choice else gap
        )
        if (after_remark or above) and "\n" not in lead:
            lead = own_line
        has_comma = node.flow and (slot < len(wanted) - 1 or old[-1].comma)
        written += [
            above,
            lead,
            entry.text,
            (entry.comma or ",") if has_comma else "",
            entry.remark,
        ]
        after_remark = "#" in entry.remark
    written.append(notes.get(None, ""))
    if (after_remark or notes.get(None)) and text[end : lines.line_end(text, end)].strip():
        written.append(own_line)  # a comment must not swallow the closing bracket
    entries = "".join(written)
    return text[:start] + (entries if start else entries.lstrip("\r\n")) + text[end:]


def block_span(text: str, node: YamlNode, index: int) -> tuple[int, int]:
    """Return where a block's entry lies, from its key or dash to the end of its own comments."""
    start = node.keys[index].start if node.keys else node.body
    if index and not node.keys:
        between = _BEFORE_DASH.match(text, node.children[index - 1].end)
        start = between.end() if between else start
    return start, block_end(text, node.children[index].end, lines.column(text, node.body))


def _split(text: str, node: YamlNode) -> tuple[int, list[_Entry], int]:
    start = offset = node.body + 1 if node.flow else _block_start(text, node)
    entries = []
    for first, last in zip(node.keys or node.children, node.children, strict=True):
        before = text[offset : first.start]
        notes = before.rpartition("\n")[0].removesuffix("\r")
        if node.flow and (tail := _FLOW_TAIL.match(text, last.end)):
            comma, remark, offset = tail["comma"] or "", tail["remark"] or "", tail.end()
        else:
            offset = block_end(text, last.end, lines.column(text, node.body))
            comma, remark = "", text[last.end : offset]
        entry = _Entry(text[first.start : last.end], notes, before[len(notes) :], comma, remark)
        entries.append(entry)
    return start, entries, offset


def _block_start(text: str, node: YamlNode) -> int:
    """At the line break before the first entry, unless that shares its line with a dash."""
    start = lines.line_start(text, node.body)
    if start < 2 or text[start : node.body].strip():
        return node.body
    return start - len(lines.newline(text, start - 1))


def block_end(text: str, offset: int, column: int) -> int:
    """Go past the line, and past the comments below that are indented as part of the entry."""
    end = lines.line_end(text, offset)
    deeper = re.compile(rf"(?:\r?\n {{{column + 1},}}#[^\r\n]*)*").match(text, end)
    return deeper.end() if deeper else end


def _own_line(text: str, node: YamlNode, old: Sequence[_Entry]) -> str:
    """The lead of an entry that starts a line."""
    newline = lines.newline(text, node.body)
    if node.flow:
        leads = (entry.lead for entry in reversed(old) if "\n" in entry.lead)
        return next(leads, newline + " " * (lines.column(text, node.body) + 1))
    margin = newline + " " * lines.column(text, node.body)
    return margin + dash(text, node) if node.kind == "list" else margin


def dash(text: str, block_list: YamlNode) -> str:
    """The dash of a block list with the spaces that follow it."""
    first = text[block_list.body : block_list.children[0].start]
    return first if re.fullmatch("- +", first) else "- "


def _notes(old: Sequence[_Entry], wanted: Sequence[int | str]) -> dict[int | str | None, str]:
    """The comments above each kept entry; under None, those that end up after the last.

    Those above a dropped entry pass to the next, since they may be about more than that entry.
    """
    notes: dict[int | str | None, str] = {}
    pending = ""
    for index, entry in enumerate(old[1:], start=1):
        pending += entry.notes
        if index in wanted:
            notes[index], pending = pending, ""
    return notes | {None: pending if pending.strip() else ""}

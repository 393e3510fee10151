"""Keep the signs and comments of neighbouring HCL lines in the columns that `fmt` gives them.

The rules are those of `formatCells` in hashicorp/hcl's hclwrite/format.go.
"""

import re
from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import NamedTuple

_STRING = r'"(?:[^"\\$]|\\.|\$\{(?:[^"{}]|"[^"]*")*+\}|\$(?!\{))*+"'
_ROW = re.compile(
    rf"(?P<margin>[ \t]*+)(?:(?P<key>[\w-]+|{_STRING}) *(?== ))?"
    rf'(?P<code>(?: *+(?:{_STRING}|[^"#/\s]|/(?![/*])))++)'
    r"(?: *(?P<comment>(?:#|//)[^\r\n]*))?(?P<end>\r?\n|\Z)"
)


class _Row(NamedTuple):
    margin: str
    key: str | None
    code: str
    comment: str | None
    end: str


def with_lines(above: str, old: str, new: str, below: str) -> str:
    """Join a text with `new` lines for `old`. Columns move only if they were the formatter's."""
    upper = _run(reversed(_lines(above)), is_upward=True)[::-1]
    lower = _run(_lines(below), is_upward=False)
    if _row(old) or not old:
        was_formatted = _is_aligned([*upper, *_lines(old), *lower])
    else:  # it kept the two runs apart
        was_formatted = _is_aligned(upper) and _is_aligned(lower)
    if not was_formatted or (new and not _row(new)):
        return above + new + below
    middle = "".join(_aligned([*upper, *_lines(new), *lower]))
    return above.removesuffix("".join(upper)) + middle + below.removeprefix("".join(lower))


def _lines(text: str) -> list[str]:
    return re.findall(r"[^\n]*\n|[^\n]+", text)


def _row(line: str) -> _Row | None:
    """Split a line that is a whole attribute, or a whole item with a comment."""
    match = _ROW.fullmatch(line)
    if not match or not (match["key"] or match["comment"]):
        return None
    bare = re.sub(_STRING, "", match["code"])
    if sum(map(bare.count, "([{")) != sum(map(bare.count, ")]}")):
        return None
    return _Row(*match.groups())


def _run(lines: Iterable[str], is_upward: bool) -> list[str]:
    run = []
    for line in lines:
        if not (row := _row(line)):
            break
        run.append(line)
        if not is_upward and row.code.startswith("= <<"):  # a heredoc's text follows
            break
    return run


def _is_aligned(lines: Sequence[str]) -> bool:
    return _aligned(lines) == lines


def _aligned(lines: Sequence[str]) -> list[str]:
    rows = [row for row in map(_row, lines) if row]
    signed = []
    for _, group in groupby(rows, key=lambda row: row.key is None):
        chain = list(group)
        width = max(len(row.key) + 1 if row.key else 0 for row in chain)
        signed += [row._replace(code=(row.key or "").ljust(width) + row.code) for row in chain]
    aligned = []
    for _, group in groupby(signed, key=lambda row: row.comment is None):
        chain = list(group)
        width = max(len(row.code) for row in chain)
        for row in chain:
            body = f"{row.code.ljust(width)} {row.comment}" if row.comment else row.code
            aligned.append(row.margin + body + row.end)
    return aligned

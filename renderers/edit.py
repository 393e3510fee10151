"""An edit as a unified diff, and the views of `nodeopt edit`."""

import difflib
import json
import os
import re
from collections.abc import Iterator

from bot.model.edits import Edit, FileChange, Refusal
from bot.model.text import code
from renderers import markdown, terminal

_NO_NEWLINE = "\n\\ No newline at end of file\n"
_LINE = re.compile(r"[^\n]*\n|[^\n]+")  # git ends a line at LF and nowhere else
_STEERING = re.compile("\r(?!\n)|[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def diff(edit: Edit) -> str:
    """For `git apply`. Line ends are the file's own."""
    return "".join(line for change in edit.files for line in _diff_lines(change))


def as_text(result: Edit | Refusal) -> str:
    if isinstance(result, Refusal):
        return f"Refused: {result.code}\n\n{terminal.paragraph(result.message)}\n"
    return f"{terminal.paragraph(result.message)}\n" + (
        f"\n{shown_diff(result)}" if result.files else ""
    )


def as_markdown(result: Edit | Refusal) -> str:
    if isinstance(result, Refusal):
        return f"**Refused:** {code(result.code)}\n\n{result.message}\n"
    patch = markdown.fence(shown_diff(result), "diff") if result.files else None
    return markdown.join([result.message, patch]) + "\n"


def as_json(result: Edit | Refusal) -> str:
    edit = result if isinstance(result, Edit) else None
    fields = {
        "files": [change.path for change in edit.files] if edit else [],
        "diff": diff(edit) if edit else "",
        "verified": edit.verified if edit else False,
        "refused": result.code if isinstance(result, Refusal) else None,
        "message": result.message,
    }
    return json.dumps(fields, indent=2) + "\n"


def shown_diff(edit: Edit) -> str:
    """The diff, less anything that would steer a terminal or reorder what the reader sees."""
    return _STEERING.sub("\N{REPLACEMENT CHARACTER}", diff(edit))


def _diff_lines(change: FileChange) -> Iterator[str]:
    before, after = (_LINE.findall(content.decode()) for content in (change.before, change.after))
    names = _header(f"a/{change.path}"), _header(f"b/{change.path}")
    for line in difflib.unified_diff(before, after, *names):
        yield line if line.endswith("\n") else line + _NO_NEWLINE


def _header(path: str) -> str:
    """As git writes a path: odd bytes in octal and in quotes, and a tab after one with spaces."""
    escaped = "".join(
        chr(byte) if 32 <= byte < 127 and byte not in b'"\\' else f"\\{byte:03o}"
        for byte in os.fsencode(path)
    )
    return f'"{escaped}"' if escaped != path else f"{path}\t" if " " in path else path

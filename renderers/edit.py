"""An edit as a unified diff, and the views of `nodeopt edit`."""

import base64
import difflib
import json
import os
import re
import string
import zlib
from collections.abc import Iterator

from bot.model.edits import Edit, FileChange, Refusal, blob_id
from bot.model.encoding import STRAY_BYTE, Encoding
from bot.model.text import code
from renderers import markdown, terminal

_NO_NEWLINE = "\n\\ No newline at end of file\n"
_NO_FILE, _NO_BLOB = "/dev/null", "0" * 40
_UNSHOWN = "\N{REPLACEMENT CHARACTER}"
_LENGTHS = string.ascii_uppercase + string.ascii_lowercase  # of a binary patch's lines, from 1
_LINE = re.compile(r"[^\n]*\n|[^\n]+")  # git ends a line at LF and nowhere else
_STEERING = re.compile("\r(?!\n)|[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def diff(edit: Edit) -> str:
    """Return a patch for `git apply`. Line ends are the file's own."""
    return "".join(_patch(change, _needs_headers(edit)) for change in edit.files)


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
    """Return the diff, without anything that would steer a terminal or reorder the text."""
    patches = (_text_patch(change, _needs_headers(edit)) for change in edit.files)
    return _harmless("".join(patches))


def _harmless(text: str) -> str:
    return STRAY_BYTE.sub(_UNSHOWN, _STEERING.sub(_UNSHOWN, text))


def _needs_headers(edit: Edit) -> bool:
    """Say whether a file comes or goes. Only git's own header can say that of an empty one.

    Then every file needs one, or git reads its names as part of the header before.
    """
    return any(None in (change.before, change.after) for change in edit.files)


def _patch(change: FileChange, with_header: bool) -> str:
    """Return a file's patch. Lines that are not UTF-8 become a comment above a binary patch."""
    lines = list(_diff_lines(change))
    if not _encoding(change).is_wide and not any(map(STRAY_BYTE.search, lines)):
        return _text_patch(change, with_header)
    return "".join(f"# {_harmless(line)}" for line in lines) + _binary_patch(change)


def _text_patch(change: FileChange, with_header: bool) -> str:
    return (_git_header(change) if with_header else "") + "".join(_diff_lines(change))


def _git_header(change: FileChange) -> str:
    old, new = (_header(f"{side}/{change.path}").rstrip("\t") for side in "ab")
    header = f"diff --git {old} {new}\n"
    if change.before is None:
        return header + "new file mode 100644\n"
    return header + "deleted file mode 100644\n" if change.after is None else header


def _binary_patch(change: FileChange) -> str:
    old, new = (
        _NO_BLOB if side is None else blob_id(side) for side in (change.before, change.after)
    )
    content = change.after or b""
    lines = [f"index {old}..{new}", "GIT binary patch", f"literal {len(content)}"]
    packed = zlib.compress(content)
    for start in range(0, len(packed), len(_LENGTHS)):
        piece = packed[start : start + len(_LENGTHS)]
        lines.append(_LENGTHS[len(piece) - 1] + base64.b85encode(piece, pad=True).decode())
    return _git_header(change) + "\n".join(lines) + "\n\n"


def _encoding(change: FileChange) -> Encoding:
    return Encoding.of(change.before or change.after or b"")


def _diff_lines(change: FileChange) -> Iterator[str]:
    encoding = _encoding(change)
    if not encoding.is_wide:
        encoding = Encoding("utf-8")  # to git, a byte-order mark is part of the first line
    before, after = (
        _LINE.findall(encoding.decode(side or b"")) for side in (change.before, change.after)
    )
    old = _NO_FILE if change.before is None else _header(f"a/{change.path}")
    new = _NO_FILE if change.after is None else _header(f"b/{change.path}")
    for line in difflib.unified_diff(before, after, old, new):
        yield line if line.endswith("\n") else line + _NO_NEWLINE


def _header(path: str) -> str:
    """Spell a path as git does: odd bytes in octal and in quotes, and a tab after any space."""
    escaped = "".join(
        chr(byte) if 32 <= byte < 127 and byte not in b'"\\' else f"\\{byte:03o}"
        for byte in os.fsencode(path)
    )
    if escaped != path:
        return f'"{escaped}"'
    return f"{path}\t" if " " in path else path

"""Undo what `.gitattributes` makes `git archive` do to a file."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress

from bot.model.edits import blob_id
from bot.model.encoding import Encoding

_DECLARED_ENCODING = re.compile(rb"\bworking-tree-encoding=([\w-]+)")


def declared_encodings(attributes: bytes) -> list[str]:
    return [name.decode() for name in _DECLARED_ENCODING.findall(attributes)]


def largest_archived(blob_bytes: int) -> int:
    """Return a blob's largest size in an archive: as UTF-32 with CRLF, and with `$Id$` expanded."""
    return 8 * blob_bytes + 4096


def restored_blob(archived: bytes, sha: str, encodings: Iterable[str]) -> bytes | None:
    """Return the blob from before `working-tree-encoding`, `eol` and `ident`, proved by its id.

    None where the archive lost something: `export-subst`, or line ends that were mixed.
    """
    for content in _in_utf8(archived, encodings):
        collapsed = content.replace(f"$Id: {sha} $".encode(), b"$Id$")
        if blob_id(collapsed) == sha:
            return collapsed
        if blob_id(with_lf := collapsed.replace(b"\r\n", b"\n")) == sha:
            return with_lf
    return None


def _in_utf8(archived: bytes, encodings: Iterable[str]) -> Iterator[bytes]:
    yield archived
    if (detected := Encoding.of(archived)).is_wide:
        yield detected.decode(archived).encode()
    for name in encodings:
        with suppress(LookupError, UnicodeError):
            yield archived.decode(name).encode()

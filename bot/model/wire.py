"""Reports, bill summaries and histories as they are pushed and stored: versioned JSON, gzipped."""

import gzip
import io
from collections.abc import Iterator
from typing import TypeVar

import msgspec
from xopen import xopen

from bot.model.bill import BillSummary
from bot.model.errors import InputError
from bot.model.history import History
from bot.model.ledger import Ledger
from bot.model.migrations import MIGRATIONS
from bot.model.quantity import MIB
from bot.model.record import Record
from bot.model.report import ClusterReport
from bot.model.text import clipped

Document = TypeVar("Document", ClusterReport, BillSummary, History, Ledger)

MAX_DOCUMENT_BYTES = 512 * MIB


class TooLarge(InputError):
    """Past a stated limit."""


class _VersionedDocument(Record):
    format: str
    version: int
    data: msgspec.Raw


def encode(document: ClusterReport | BillSummary | History | Ledger) -> bytes:
    data = msgspec.Raw(msgspec.json.encode(document, order="deterministic"))
    envelope = _VersionedDocument(document.FORMAT, document.VERSION, data)
    # No timestamp, so that equal documents are equal bytes.
    return gzip.compress(msgspec.json.encode(envelope), compresslevel=6, mtime=0)


def decode(body: bytes, kind: type[Document], source: str) -> Document:
    try:
        envelope = msgspec.json.decode(gunzip(body, source), type=_VersionedDocument)
        if envelope.format != kind.FORMAT:
            raise InputError(f"{source} is a {envelope.format[:40]!r}, not a {kind.FORMAT!r}.")
        if not 1 <= envelope.version <= kind.VERSION:
            raise InputError(
                f"{source} has format version {envelope.version}, and this nodeopt reads up to "
                f"{kind.VERSION}. Upgrade nodeopt."
            )
        if migrate := MIGRATIONS.get((kind, envelope.version)):
            migrated: Document = migrate(envelope.data)
            return migrated
        return msgspec.json.decode(envelope.data, type=kind)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        cause = clipped(str(error))
        raise InputError(f"{source} is not a valid {kind.FORMAT}: {cause}.") from error


def gunzip(body: bytes, source: str, limit: int = MAX_DOCUMENT_BYTES) -> bytes:
    """Return the content of `body`, gzipped or not. It is refused as soon as it passes `limit`."""
    # A read reserves all that it asks for. A plain body is one piece, which is never copied.
    unpacked = pieces(body, source, min(len(body), limit) + 1, limit)
    content = io.BytesIO(next(unpacked, b""))
    content.seek(0, io.SEEK_END)
    content.writelines(unpacked)
    return content.getvalue()


def pieces(body: bytes, source: str, size: int, limit: int = MAX_DOCUMENT_BYTES) -> Iterator[bytes]:
    """Yield the content of `body`, gzipped or not, `size` bytes at a time."""
    # With no threads, xopen starts no program.
    with xopen(io.BytesIO(body), "rb", threads=0) as file:
        # An xz or zstd header may ask for gigabytes before it gives a byte.
        if not isinstance(file, io.BytesIO | gzip.GzipFile):
            raise InputError(f"{source} is compressed, but not with gzip. Unpack it first.")
        while piece := _read(file, size, source):
            if file.tell() > limit:
                raise TooLarge(f"{source} holds more than the limit of {limit // MIB} MiB.")
            yield piece


def _read(file: io.BufferedIOBase, size: int, source: str) -> bytes:
    try:
        return file.read(size)
    except MemoryError:
        raise
    except Exception as error:  # each zlib that xopen may choose has an error class of its own
        raise InputError(
            f"{source} is a truncated or damaged gzip file ({error}). Copy or make it again."
        ) from error

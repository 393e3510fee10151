"""A place that holds a bill's files. A directory, a zip and an S3 prefix are all read as one."""

import os
import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Protocol

from bot.billing.content import unreadable
from bot.model.errors import InputError
from bot.model.record import Record

_DATA_SUFFIXES = (".csv", ".csv.gz", ".parquet", ".zip")
# Not the RedshiftManifest.json or QuickSightManifest.json that AWS can put beside it.
_MANIFEST = re.compile(r"(?:\A|[-/])Manifest\.json\Z")
# Hidden files, and the one-row table that the Athena integration keeps beside the bill.
_PASSED_OVER = re.compile(r"(?:\A|/)(?:\.(?!\.?/)|cost_and_usage_data_status)")


class ListedFile(Record, order=True):
    key: str  # separated by slashes, and only ever text: no path is built from a key of AWS's
    size_bytes: int
    modified: datetime
    etag: str = ""


class BillFolder(Protocol):
    def entries(self) -> Sequence[ListedFile]:
        """List the data files and manifests that it holds now, at any depth."""

    def name(self, key: str) -> str:
        """Return what to call a key in a message."""

    def fetch(self, entry: ListedFile) -> AbstractContextManager[Path]:
        """Provide the entry as a local file."""


class LocalFolder:
    def __init__(self, path: Path) -> None:
        self._given = path
        # Keys are absolute, since the names of the folders above can tell the month.
        self._root = path.resolve()

    def entries(self) -> Sequence[ListedFile]:
        try:
            return list(self._walk(self._root))
        except OSError as error:
            raise unreadable(error.filename, error) from error

    def name(self, key: str) -> str:
        return os.path.normpath(self._given / os.path.relpath(key or ".", self._root))

    def fetch(self, entry: ListedFile) -> AbstractContextManager[Path]:
        return nullcontext(Path(entry.key))

    def _walk(self, folder: Path) -> Iterator[ListedFile]:
        for path in folder.iterdir():
            if path.is_dir() and not _PASSED_OVER.match(path.name):
                yield from self._walk(path)
            elif belongs_to_bill(path.name):
                status = path.stat()
                modified = datetime.fromtimestamp(status.st_mtime, UTC)
                yield ListedFile(path.as_posix(), status.st_size, modified)


def is_manifest(key: str) -> bool:
    return _MANIFEST.search(key) is not None


def belongs_to_bill(key: str) -> bool:
    """Tell whether a key, relative to the user's folder, is a data file or a manifest."""
    wanted = key.lower().endswith(_DATA_SUFFIXES) or is_manifest(key)
    return wanted and not _PASSED_OVER.search(key)


@contextmanager
def scratch_file(name: str, size_bytes: int = 0) -> Iterator[Path]:
    """Provide a private path for a copy of `name`. The name has no part in the path."""
    with TemporaryDirectory(prefix="nodeopt-") as folder:
        if size_bytes > shutil.disk_usage(folder).free:
            raise InputError(
                f"{name} takes {size_bytes:,} bytes, and {Path(folder).parent} has less room. "
                "Set TMPDIR to a larger disk."
            )
        yield Path(folder, "bill")

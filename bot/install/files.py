"""Files that appear whole or not at all, and that no one else can read on the way."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from bot.model.errors import InputError


def write_private(path: Path, content: bytes) -> None:
    """Write over the old bytes, so that room taken on the disk earlier is not given up."""
    with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT, 0o600), "wb") as file:
        file.write(content)
        file.truncate()
        os.fsync(file.fileno())


@contextmanager
def draft_of(path: Path, content: bytes) -> Iterator[Path]:
    """Provide a private file beside `path`, which is deleted unless the caller renames it."""
    descriptor, name = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
    os.close(descriptor)
    draft = Path(name)
    try:
        write_private(draft, content)
        yield draft
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def writing(path: Path, cure: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. {cure}") from error

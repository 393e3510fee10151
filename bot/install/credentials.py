"""The folder that gets the App's secrets, which GitHub hands over only once."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from bot.install.files import write_private, writing
from bot.model.errors import InputError

KEY_FILE = "app.pem"
SECRET_FILE = "webhook-secret"

_ROOM_BYTES = 8192  # a 4096-bit key takes under half
_ANOTHER = "Give another with --credentials-dir."


class ReservedFolder:
    """A hidden folder beside the real one, whose files have already taken their room on disk."""

    def __init__(self, folder: Path, draft: Path) -> None:
        self._folder = folder
        self._draft = draft
        self.is_filled = False

    def fill(self, key: str, secret: str) -> Path:
        """Store the secrets, and return their folder: the hidden one if the real name is taken."""
        self.is_filled = True
        with writing(self._draft, "Generate a new key and secret in the App's settings."):
            write_private(self._draft / KEY_FILE, key.encode())
            write_private(self._draft / SECRET_FILE, secret.encode())
        try:
            return self._draft.rename(self._folder)  # never replaces a folder that holds anything
        except OSError:
            return self._draft


@contextmanager
def reserved(folder: Path) -> Iterator[ReservedFolder]:
    if os.path.lexists(folder):
        raise InputError(f"{folder} exists, and credentials are never overwritten. {_ANOTHER}")
    with writing(folder, _ANOTHER):
        draft = Path(tempfile.mkdtemp(dir=folder.parent, prefix=f".{folder.name}."))
    reservation = ReservedFolder(folder, draft)
    try:
        with writing(folder, _ANOTHER):
            write_private(draft / ".gitignore", b"*\n")
            for name in (KEY_FILE, SECRET_FILE):
                write_private(draft / name, bytes(_ROOM_BYTES))
        yield reservation
    finally:
        if not reservation.is_filled:
            shutil.rmtree(draft, ignore_errors=True)

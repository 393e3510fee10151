"""A zip archive as a folder. Its members are unpacked one at a time."""

import shutil
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path

from bot.billing.content import DOWNLOAD_AGAIN
from bot.billing.folders import ListedFile, belongs_to_bill, scratch_file
from bot.model.errors import InputError
from bot.model.quantity import MIB

# Bills shrink some 10 to 50 times. zipfile never yields more than a member's declared size.
MAX_RATIO = 250
ALWAYS_ALLOWED_BYTES = 64 * MIB
MAX_MEMBER_BYTES = 32 * 1024 * MIB

_WORKBOOK_MEMBERS = {"[Content_Types].xml", "mimetype"}  # Excel's, OpenDocument's
# zipfile would unpack a block of the other methods in memory, whatever its size.
_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
_ENCRYPTED = 0x1
# A member's time has no zone and is often that of the packing, so it orders no deliveries.
_NO_TIME = datetime.fromtimestamp(0, UTC)
_UNPACK_IT = "Unpack it yourself and give the folder."


class Zip:
    def __init__(self, archive: zipfile.ZipFile, name: str, packed_bytes: int) -> None:
        self._archive = archive
        self._name = name
        if _WORKBOOK_MEMBERS.intersection(archive.namelist()):
            raise InputError(f"{name} is a workbook. Save its sheet as CSV.")
        files = [member for member in archive.infolist() if not member.filename.endswith("/")]
        members = [member for member in files if len(files) == 1 or belongs_to_bill(_key(member))]
        self._members = {_key(member): member for member in members}
        if len(self._members) < len(members):
            raise InputError(f"{name} holds two files of one name. {_UNPACK_IT}")
        _check_members(members, name, packed_bytes)

    def entries(self) -> Sequence[ListedFile]:
        return [
            ListedFile(key, member.file_size, _NO_TIME) for key, member in self._members.items()
        ]

    def name(self, key: str) -> str:
        return f"{self._name}/{key}"

    @contextmanager
    def fetch(self, entry: ListedFile) -> Iterator[Path]:
        with scratch_file(self.name(entry.key), entry.size_bytes) as path:
            with (
                _explained(self._name),
                self._archive.open(self._members[entry.key]) as packed,
                path.open("wb") as unpacked,
            ):
                shutil.copyfileobj(packed, unpacked, MIB)
            yield path


@contextmanager
def open_zip(path: Path, name: str) -> Iterator[Zip]:
    with _explained(name):
        archive = zipfile.ZipFile(path)
    with archive:
        yield Zip(archive, name, path.stat().st_size)


def _key(member: zipfile.ZipInfo) -> str:
    return member.filename.replace("\\", "/")  # as Windows PowerShell writes them


def _check_members(members: Sequence[zipfile.ZipInfo], name: str, packed_bytes: int) -> None:
    if any(
        member.flag_bits & _ENCRYPTED or member.compress_type not in _METHODS for member in members
    ):
        raise InputError(f"{name} is encrypted, or not packed with deflate. {_UNPACK_IT}")
    sizes = [member.file_size for member in members]
    allowed_bytes = max(ALWAYS_ALLOWED_BYTES, MAX_RATIO * packed_bytes)
    if sum(sizes) > allowed_bytes or max(sizes, default=0) > MAX_MEMBER_BYTES:
        raise InputError(
            f"{name} would unpack from {packed_bytes:,} to {sum(sizes):,} bytes, which is unlike "
            f"a bill. {_UNPACK_IT}"
        )


@contextmanager
def _explained(name: str) -> Iterator[None]:
    try:
        yield
    except (zipfile.BadZipFile, zlib.error, EOFError, ValueError, NotImplementedError) as error:
        raise InputError(f"{name} is a truncated or damaged zip. {DOWNLOAD_AGAIN}") from error
    except OSError as error:
        raise InputError(f"{name} cannot be unpacked ({error.strerror}). {_UNPACK_IT}") from error

"""Find a bill's files, and tell what each is by its content."""

import csv
import gzip
import io
import os
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Literal

from bot.model.errors import InputError
from bot.model.quantity import MIB
from bot.model.record import Record

Kind = Literal["csv", "parquet", "summary", "empty"]

# A zip is refused when it is opened. Passing over one would lose part of the bill in silence.
DATA_SUFFIXES = (".csv", ".csv.gz", ".csv.zip", ".parquet")
# The Athena integration keeps a one-row Parquet table of this name beside the bill.
STATUS_TABLE = "cost_and_usage_data_status"

DOWNLOAD_AGAIN = "Download it again."
GIVE_A_REPORT = "Give a Cost and Usage Report as AWS delivers it: CSV, CSV.gz or Parquet."


class BillFile(Record):
    path: Path
    kind: Kind
    gzipped: bool = False
    header: tuple[str, ...] = ()  # of a CSV file


def find_files(source: str) -> Sequence[Path]:
    """The file that `source` names, or the data files anywhere under that folder."""
    if "://" in source:
        raise InputError(
            f"{source} is not a local path. Download the bill (`aws s3 sync`) and give its folder."
        )
    path = Path(source)
    try:
        if source and path.is_dir():
            return sorted(_data_files(path))
        if path.is_file():
            return [path]
    except OSError as error:
        raise _unreadable(error.filename, error) from error
    raise InputError(f"{source} is not a file or a folder. Check the path.")


def identify(path: Path) -> BillFile:
    try:
        with path.open("rb") as file:
            gzipped = file.read(2) == b"\x1f\x8b"
        with gzip.open(path) if gzipped else path.open("rb") as file:
            start = file.read(MIB)
            kind = _kind(path, start)
            if kind == "parquet" and gzipped:
                raise InputError(f"{path} is a gzipped Parquet file. Unpack it first.")
            if kind != "csv":
                return BillFile(path, kind, gzipped)
            header = _header(path, start)
            if not _ends_with_line_break(file):
                raise InputError(
                    f"{path} stops in the middle of a line, so it is truncated or not a bill. "
                    f"{DOWNLOAD_AGAIN}"
                )
            return BillFile(path, kind, gzipped, header)
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise InputError(
            f"{path} is a truncated or damaged gzip file ({error}). {DOWNLOAD_AGAIN}"
        ) from error
    except OSError as error:
        raise _unreadable(path, error) from error


def _data_files(folder: Path) -> Iterator[Path]:
    for path in folder.iterdir():
        if path.name.startswith((".", STATUS_TABLE)):
            continue
        if path.is_dir():
            yield from _data_files(path)
        elif path.name.lower().endswith(DATA_SUFFIXES):
            yield path


def _kind(path: Path, start: bytes) -> Kind:
    if start.startswith(b"PK\x03\x04"):
        raise InputError(f"{path} is a zip archive or a workbook. Unpack it or save it as CSV.")
    if start.startswith(b"PAR1"):
        return "parquet"
    if not start.strip():
        return "empty"
    if not start.lstrip().startswith((b"{", b"[")):
        return "csv"
    if b'"format"' in start[:64]:
        return "summary"
    raise InputError(f"{path} is JSON, but not a bill summary. {GIVE_A_REPORT}")


def _header(path: Path, start: bytes) -> tuple[str, ...]:
    try:
        return tuple(next(csv.reader([start.splitlines()[0].decode("utf-8-sig")])))
    except (UnicodeDecodeError, csv.Error) as error:
        raise InputError(f"{path} is neither Parquet nor CSV in UTF-8. {GIVE_A_REPORT}") from error


def _ends_with_line_break(file: io.BufferedIOBase) -> bool:
    if not isinstance(file, gzip.GzipFile):
        file.seek(-1, os.SEEK_END)
        return file.read() == b"\n"
    # Reading a gzip file to its end also verifies its checksum, which DuckDB does not.
    file.seek(0)
    last = b""
    while block := file.read(MIB):
        last = block
    return last.endswith(b"\n")


def _unreadable(path: object, error: OSError) -> InputError:
    return InputError(f"{path} cannot be read ({error.strerror}). Check the path and its access.")

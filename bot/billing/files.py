"""Tell what a bill's file is by its content."""

import csv
import gzip
import io
import os
import zlib
from pathlib import Path
from typing import Literal

from bot.model.errors import InputError
from bot.model.quantity import MIB
from bot.model.record import Record

Kind = Literal["csv", "parquet", "zip", "summary", "empty"]

DOWNLOAD_AGAIN = "Download it again."
GIVE_A_REPORT = "Give a Cost and Usage Report as AWS delivers it: CSV, CSV.gz or Parquet."


class BillFile(Record):
    path: Path
    kind: Kind
    gzipped: bool = False
    header: tuple[str, ...] = ()  # of a CSV file


def identify(path: Path) -> BillFile:
    try:
        with path.open("rb") as file:
            gzipped = file.read(2) == b"\x1f\x8b"
        with gzip.open(path) if gzipped else path.open("rb") as file:
            start = file.read(MIB)
            kind = _kind(path, start)
            if gzipped and kind in ("parquet", "zip"):
                raise InputError(f"{path} is a gzipped {kind.title()} file. Unpack it first.")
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
        raise unreadable(path, error) from error


def _kind(path: Path, start: bytes) -> Kind:
    if start.startswith((b"PK\x03\x04", b"PK\x05\x06")):  # with members, or with none
        return "zip"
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


def unreadable(path: object, error: OSError) -> InputError:
    return InputError(f"{path} cannot be read ({error.strerror}). Check the path and its access.")

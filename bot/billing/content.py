"""Tell what a bill file is by its content, and find the table in one that a person has saved."""

import csv
import gzip
import io
import itertools
import json
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, Literal, cast

from xopen import xopen

from bot.model.errors import InputError
from bot.model.quantity import MIB
from bot.model.record import Record

FileKind = Literal["csv", "parquet", "zip", "summary", "empty"]
Header = tuple[tuple[str, ...], str, int]

_HIVE = "\x01"  # Athena's CREATE TABLE AS writes this separator, and no quotes
_SEPARATORS = (",", ";", "\t", "|", _HIVE)
_LINE_ENDS = ("\n", "\r")
_LONGEST_LINE_BYTES = 2 * MIB
_TITLE_LINES = 50
_BILL_COLUMN = re.compile("lineitem.+|chargecategory|chargeperiodstart|billedcost")

DOWNLOAD_AGAIN = "Download it again."
GIVE_A_BILL = "Give a Cost and Usage Report or a FOCUS export: CSV, CSV.gz or Parquet."


def unreadable(path: object, error: OSError) -> InputError:
    return InputError(f"{path} cannot be read ({error.strerror}). Check the path and its access.")


class BillFile(Record):
    path: Path
    kind: FileKind
    gzipped: bool = False
    # Of a CSV file:
    header: tuple[str, ...] = ()
    separator: str = ","
    encoding: str = "utf-8"
    title_lines: int = 0

    @property
    def quoted(self) -> bool:
        return self.separator != _HIVE

    @property
    def needs_tidying(self) -> bool:
        return self.title_lines > 0 or not self.encoding.startswith("utf-8")


def column_key(name: str) -> str:
    """Return what all spellings of a name share: lineItem/UsageType and line_item_usage_type."""
    return re.sub("[^a-z0-9]", "", name.lower())


def identify(path: Path) -> BillFile:
    with _open(path) as file:
        gzipped = isinstance(file, gzip.GzipFile)
        start = _read(file, path)
        encoding = json.detect_encoding(start)
        # Excel's plain CSV is in a Windows code page. All that we read of a bill is ASCII.
        text = start.decode(encoding, "replace")
        kind = _kind(path, start, text)
        if gzipped and kind in ("parquet", "zip"):
            raise InputError(f"{path} is a gzipped {kind.title()} file. Unpack it first.")
        if kind != "csv":
            return BillFile(path, kind, gzipped)
        header, separator, title_lines = _bill_header(path, text)
        _check_to_the_end(file, path)
        return BillFile(path, kind, gzipped, header, separator, encoding, title_lines)


def tidy(file: BillFile, target: Path) -> BillFile:
    """Write a copy as AWS would: UTF-8 and commas, with no title and no blank row."""
    with target.open("w", encoding="utf-8", newline="") as copy:
        csv.writer(copy).writerows(_rows(file))
    return BillFile(target, "csv", header=file.header)


def _rows(file: BillFile) -> Iterator[list[str]]:
    width, last_line = len(file.header), ""

    def lines(text: Iterable[str]) -> Iterator[str]:
        nonlocal last_line
        for line in itertools.islice(text, file.title_lines, None):
            last_line = line
            yield line

    with _open(file.path) as stream, io.TextIOWrapper(stream, file.encoding, "replace", "") as text:
        rows = csv.reader(
            lines(text),
            delimiter=file.separator,
            quoting=csv.QUOTE_MINIMAL if file.quoted else csv.QUOTE_NONE,
            skipinitialspace=True,
            strict=True,
        )
        try:
            for row in rows:
                if not "".join(row).strip(" \t\x1a"):
                    continue
                if len(row) < width or any(row[width:]):
                    raise csv.Error(f"it has {len(row)} fields, and the header has {width}")
                yield row[:width]
        except csv.Error as error:
            if not last_line.endswith(_LINE_ENDS):
                raise _cut_short(file.path) from error
            line = file.title_lines + rows.line_num
            raise InputError(
                f"{file.path} is damaged at line {line}: {error}. {DOWNLOAD_AGAIN}"
            ) from error


def _cut_short(path: Path) -> InputError:
    return InputError(f"{path} stops in the middle of a line, so it is truncated. {DOWNLOAD_AGAIN}")


@contextmanager
def _open(path: Path) -> Iterator[BinaryIO]:
    try:
        # By its descriptor, or xopen would go by the name. With no threads, it starts no program.
        with (
            os.fdopen(os.open(path, os.O_RDONLY), "rb") as raw,
            xopen(raw, "rb", threads=0) as file,
        ):
            if not isinstance(file, io.BufferedReader | gzip.GzipFile):
                raise InputError(f"{path} is compressed, but not with gzip. Unpack it first.")
            yield cast(BinaryIO, file)
    except OSError as error:
        raise unreadable(path, error) from error


def _read(file: BinaryIO, path: Path) -> bytes:
    try:
        return file.read(_LONGEST_LINE_BYTES)
    except Exception as error:  # each zlib that xopen may choose has an error class of its own
        if isinstance(error, MemoryError) or not isinstance(file, gzip.GzipFile):
            raise
        raise InputError(
            f"{path} is a truncated or damaged gzip file ({error}). {DOWNLOAD_AGAIN}"
        ) from error


def _check_to_the_end(file: BinaryIO, path: Path) -> None:
    """Refuse what DuckDB would pass in silence: a wrong gzip checksum, and a vast last line."""
    while block := _read(file, path):
        if len(block) == _LONGEST_LINE_BYTES and b"\n" not in block and b"\r" not in block:
            raise InputError(
                f"{path} has a line longer than the limit of {_LONGEST_LINE_BYTES // MIB} MiB, "
                f"so it is damaged. {DOWNLOAD_AGAIN}"
            )


def _kind(path: Path, start: bytes, text: str) -> FileKind:
    if start.startswith((b"PK\x03\x04", b"PK\x05\x06")):  # with members, or with none
        return "zip"
    if start.startswith(b"PAR1"):
        return "parquet"
    text = text.strip()
    if not text:
        return "empty"
    if not re.match(r'[{\[]\s*["{}\]]', text):
        return "csv"
    if '"format"' in text[:64]:
        return "summary"
    raise InputError(f"{path} is JSON, but not a bill summary. {GIVE_A_BILL}")


def find_header(text: str, is_header: Callable[[Sequence[str]], bool]) -> Header | None:
    """Return the column names, their separator and the number of lines above them.

    DuckDB's sniffer takes a padded title for the header, and one short row for a single column.
    """
    for number, line in enumerate(itertools.islice(io.StringIO(text, newline=""), _TITLE_LINES)):
        for separator in _SEPARATORS:
            names = _fields(line, separator)
            if is_header(names):
                return names, separator, number
    return None


def _is_bill_header(names: Sequence[str]) -> bool:
    return sum(bool(_BILL_COLUMN.fullmatch(column_key(name))) for name in names) > 1


def _bill_header(path: Path, text: str) -> Header:
    if found := find_header(text, _is_bill_header):
        lines = itertools.islice(io.StringIO(text, newline=""), found[2], None)
        if not next(lines).endswith(_LINE_ENDS):
            raise _cut_short(path)
        return found
    raise InputError(
        f"{path} has no row with the column names of a bill, such as lineItem/UsageType or "
        f"ChargeCategory. {GIVE_A_BILL}"
    )


def _fields(line: str, separator: str) -> tuple[str, ...]:
    try:
        return tuple(next(csv.reader([line], delimiter=separator, skipinitialspace=True)))
    except csv.Error:
        return ()

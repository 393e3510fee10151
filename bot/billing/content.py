"""Tell what a bill file is by its content, and find the table in one that a person has saved."""

import csv
import gzip
import io
import itertools
import re
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from msgspec.structs import replace

from bot.billing.cures import DOWNLOAD_AGAIN, GIVE_A_BILL, unreadable
from bot.model.encoding import wide_encoding
from bot.model.errors import InputError
from bot.model.quantity import MIB
from bot.model.record import Record

Kind = Literal["csv", "parquet", "zip", "summary", "empty"]

_HIVE = "\x01"  # Athena's CREATE TABLE AS writes this separator, and no quotes
_SEPARATORS = (",", ";", "\t", "|", _HIVE)
_UTF_8 = "utf-8-sig"  # with a byte-order mark or without
_TITLE_LINES = 50
_BILL_COLUMN = re.compile("lineitem.+|chargecategory|chargeperiodstart|billedcost")


class BillFile(Record):
    path: Path
    kind: Kind
    gzipped: bool = False
    # Of a CSV file:
    header: tuple[str, ...] = ()
    separator: str = ","
    encoding: str = _UTF_8
    title_lines: int = 0
    ends_line: bool = True  # else it was saved by an editor, or cut short

    @property
    def quoted(self) -> bool:
        return self.separator != _HIVE

    @property
    def needs_tidying(self) -> bool:
        return self.title_lines > 0 or self.encoding != _UTF_8 or not self.ends_line


def column_key(name: str) -> str:
    """What all spellings of a name share: lineItem/UsageType and line_item_usage_type."""
    return re.sub("[^a-z0-9]", "", name.lower())


def identify(path: Path) -> BillFile:
    try:
        with path.open("rb") as file:
            gzipped = file.read(2) == b"\x1f\x8b"
        with _open(path, gzipped) as file:
            start = file.read(MIB)
            kind = _kind(path, start)
            if gzipped and kind in ("parquet", "zip"):
                raise InputError(f"{path} is a gzipped {kind.title()} file. Unpack it first.")
            if kind != "csv":
                return BillFile(path, kind, gzipped)
            found = _find_header(path, start, gzipped)
            ended = _last_bytes(file).rstrip(b"\0\x1a ").endswith((b"\n", b"\r"))
            return replace(found, ends_line=ended)
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise InputError(
            f"{path} is a truncated or damaged gzip file ({error}). {DOWNLOAD_AGAIN}"
        ) from error
    except OSError as error:
        raise unreadable(path, error) from error


def tidy(file: BillFile, target: Path) -> BillFile:
    """A copy as AWS would have written it: UTF-8 and commas, with no title and no blank row."""
    with target.open("w", encoding="utf-8", newline="") as copy:
        csv.writer(copy).writerows(_rows(file))
    return BillFile(target, "csv", header=file.header)


def _rows(file: BillFile) -> Iterator[list[str]]:
    width = len(file.header)
    # Excel's plain CSV is in a Windows code page. All that we read of a bill is ASCII.
    with io.TextIOWrapper(_open(file.path, file.gzipped), file.encoding, "replace", "") as text:
        rows = csv.reader(
            itertools.islice(text, file.title_lines, None),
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
            if not file.ends_line and not text.readline():
                raise _cut_short(file) from error
            line = file.title_lines + rows.line_num
            raise InputError(
                f"{file.path} is damaged at line {line}: {error}. {DOWNLOAD_AGAIN}"
            ) from error
        if not file.ends_line and rows.line_num == 1:  # nothing tells that a header is whole
            raise _cut_short(file)


def _cut_short(file: BillFile) -> InputError:
    return InputError(
        f"{file.path} stops in the middle of a line, so it is truncated. {DOWNLOAD_AGAIN}"
    )


def _open(path: Path, gzipped: bool) -> gzip.GzipFile | io.BufferedReader:
    return gzip.open(path) if gzipped else path.open("rb")


def _kind(path: Path, start: bytes) -> Kind:
    if start.startswith((b"PK\x03\x04", b"PK\x05\x06")):  # with members, or with none
        return "zip"
    if start.startswith(b"PAR1"):
        return "parquet"
    text = start.decode(_encoding(start), "replace").strip()
    if not text:
        return "empty"
    if not re.match(r'[{\[]\s*["{}\]]', text):
        return "csv"
    if '"format"' in text[:64]:
        return "summary"
    raise InputError(f"{path} is JSON, but not a bill summary. {GIVE_A_BILL}")


def _encoding(start: bytes) -> str:
    return wide_encoding(start) or _UTF_8


def _find_header(path: Path, start: bytes, gzipped: bool) -> BillFile:
    encoding = _encoding(start)
    lines = io.StringIO(start.decode(encoding, "replace"), newline="")
    for number, line in enumerate(itertools.islice(lines, _TITLE_LINES)):
        for separator in _SEPARATORS:
            names = _fields(line, separator)
            if sum(bool(_BILL_COLUMN.fullmatch(column_key(name))) for name in names) > 1:
                return BillFile(path, "csv", gzipped, names, separator, encoding, number)
    raise InputError(
        f"{path} has no row with the column names of a bill, such as lineItem/UsageType or "
        f"ChargeCategory. {GIVE_A_BILL}"
    )


def _fields(line: str, separator: str) -> tuple[str, ...]:
    try:
        return tuple(next(csv.reader([line], delimiter=separator, skipinitialspace=True)))
    except csv.Error:
        return ()


def _last_bytes(file: io.BufferedIOBase) -> bytes:
    if not isinstance(file, gzip.GzipFile):
        file.seek(max(0, file.seek(0, io.SEEK_END) - 64))
        return file.read()
    # Reading a gzip file to its end also verifies its checksum, which DuckDB does not.
    file.seek(0)
    last = b""
    while block := file.read(MIB):
        last = (last + block[-64:])[-64:]
    return last

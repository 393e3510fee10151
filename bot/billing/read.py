"""Read a bill from the sources that the user names."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, date, datetime
from pathlib import Path

import duckdb

from bot.billing import cur, focus
from bot.billing.charges import Charges
from bot.billing.content import GIVE_A_BILL, BillFile, identify, unreadable
from bot.billing.folders import BillFolder, ListedFile, LocalFolder, is_manifest, scratch_file
from bot.billing.manifests import ExportDelivery, current_deliveries, parse_manifest
from bot.billing.progress import Progress, on_terminal
from bot.billing.summary import combine, summarize
from bot.billing.sums import sum_charges
from bot.billing.table import BillTable, connect, read_table
from bot.billing.zips import open_zip
from bot.model import wire
from bot.model.bill import BillSummary
from bot.model.bounds import refuse_odd_bill
from bot.model.errors import InputError
from bot.model.quantity import MIB

Parts = dict[str, Charges | BillSummary]  # what each file holds, by its name

# Early in a month, a review's week reaches into the one before.
DEFAULT_MONTHS = 2

_ATTEMPTS = 3
_MAX_MANIFEST_BYTES = 16 * MIB
_MAX_ZIP_DEPTH = 2  # a zipped folder of the .csv.zip chunks that AWS delivers


def read_bill(
    sources: Sequence[str], *, months: int | None = None, today: date | None = None
) -> BillSummary:
    """Summarise files, zips, folders, `s3://` addresses and `cost-explorer` as one bill.

    Of S3 and Cost Explorer, only the newest `months` are read. Local input is read whole.
    """
    if not sources:
        raise InputError(f"No bill was named. {GIVE_A_BILL}")
    found: Parts = {}
    with connect() as database, on_terminal() as progress:
        reader = _BillReader(database, progress)
        for source in dict.fromkeys(sources):
            found |= reader.source(
                source, months or DEFAULT_MONTHS, today or datetime.now(UTC).date()
            )
    summaries = {name: part for name, part in found.items() if isinstance(part, BillSummary)}
    if reports := {name: part for name, part in found.items() if isinstance(part, Charges)}:
        report_sources = (source for source in sources if source not in summaries)
        summaries[", ".join(report_sources)] = summarize(reports)
    return combine(summaries)


class _BillReader:
    def __init__(self, database: duckdb.DuckDBPyConnection, progress: Progress) -> None:
        self._database = database
        self._progress = progress

    def source(self, source: str, months: int, today: date) -> Parts:
        if source.partition(":")[0] == "cost-explorer":
            parts = self._cost_explorer(source, months, today)
        elif source.startswith("s3://"):
            from bot.billing.s3 import Prefix

            parts = self._folder(Prefix(source), source, months)
        else:
            parts = self._local(source)
        if not parts:
            raise InputError(
                f"{source} is empty: it has no rows from AWS. Download it again, or wait for AWS's "
                "first delivery, which can take a day."
            )
        return parts

    def _local(self, source: str) -> Parts:
        if "://" in source:
            raise InputError(f"{source} is not a local path or an s3:// address. Download it.")
        # Not Path, which takes "" for "." and raises where access is denied.
        if os.path.isdir(source):  # noqa: PTH112
            return self._folder(LocalFolder(Path(source)), source)
        if not os.path.isfile(source):  # noqa: PTH113
            raise InputError(f"{source} is not a file or a folder. Check the path and its access.")
        if is_manifest(source):
            raise InputError(f"{source} is a manifest. Give the export's folder, which holds it.")
        self._progress(f"Reading {Path(source).name}")
        return self._file(Path(source), source)

    def _cost_explorer(self, source: str, months: int, today: date) -> Parts:
        from bot.billing.cost_explorer import without_fees, write_report

        with scratch_file(source) as path:
            write_report(source, path, months, today, self._progress)
            parts = self._file(path, source)
        # As a summary, its months cannot be added to the same months of an export.
        reports = {name: part for name, part in parts.items() if isinstance(part, Charges)}
        return {source: without_fees(summarize(reports))}

    def _folder(
        self, folder: BillFolder, name: str, months: int | None = None, zips: int = 0
    ) -> Parts:
        """Read a folder, and again what changed meanwhile: AWS may deliver during the read."""
        read: dict[ExportDelivery, Parts] = {}
        entries = self._list(folder, name)
        for _ in range(_ATTEMPTS):
            fault, deliveries = None, []
            try:
                deliveries = current_deliveries(
                    entries, lambda entry: _listed_in(entry, folder), folder.name, months
                )
                for delivery in deliveries:
                    if delivery not in read:
                        read[delivery] = self._delivery(delivery, folder, zips)
            except InputError as error:
                fault = error
            before, entries = entries, self._list(folder, name)
            if entries != before:
                continue
            if fault:
                raise fault
            return {file: part for delivery in deliveries for file, part in read[delivery].items()}
        raise InputError(f"{name} kept changing while it was read. Try again in a few minutes.")

    def _list(self, folder: BillFolder, name: str) -> set[ListedFile]:
        self._progress(f"Listing {name}")
        if entries := set(folder.entries()):
            return entries
        raise InputError(f"{name} holds no .csv, .csv.gz, .zip or .parquet file. {GIVE_A_BILL}")

    def _delivery(self, delivery: ExportDelivery, folder: BillFolder, zips: int) -> Parts:
        parts: Parts = {}
        for number, chunk in enumerate(delivery.chunks, 1):
            self._progress(
                f"Reading {delivery.month or 'the bill'}: file {number} of {len(delivery.chunks)}, "
                f"{chunk.size_bytes / MIB:,.1f} MiB"
            )
            with folder.fetch(chunk) as path:
                parts |= self._file(path, folder.name(chunk.key), zips)
        return parts

    def _file(self, path: Path, name: str, zips: int = 0) -> Parts:
        with _known_as(name, path):
            file = identify(path)
            if file.kind != "zip":
                # An empty file is no fault: AWS blanks the chunks that a delivery does not need.
                part = _read_file(file, self._database)
                return {name: part} if part else {}
        if zips == _MAX_ZIP_DEPTH:
            raise InputError(f"{name} is a zip too deep inside others. Unpack them first.")
        with open_zip(path, name) as archive:
            return self._folder(archive, name, zips=zips + 1)


def _listed_in(manifest: ListedFile, folder: BillFolder) -> list[str]:
    name = folder.name(manifest.key)
    if manifest.size_bytes > _MAX_MANIFEST_BYTES:
        raise InputError(f"{name} is too large for a manifest. Give the export as AWS wrote it.")
    with folder.fetch(manifest) as path:
        try:
            return parse_manifest(path.read_bytes(), name)
        except OSError as error:
            raise unreadable(name, error) from error


@contextmanager
def _known_as(name: str, path: Path) -> Iterator[None]:
    """Name the original in any message about its scratch copy."""
    try:
        yield
    except InputError as error:
        raise InputError(str(error).replace(str(path), name)) from error


def _read_file(file: BillFile, database: duckdb.DuckDBPyConnection) -> Charges | BillSummary | None:
    if file.kind == "empty":
        return None
    if file.kind == "summary":
        summary = wire.decode(file.path.read_bytes(), BillSummary, str(file.path))
        refuse_odd_bill(summary, str(file.path))
        return summary
    charges = read_charges(file, database)
    return charges if charges.months else None


def read_charges(file: BillFile, database: duckdb.DuckDBPyConnection) -> Charges:
    return read_table(file, database, _sum_in_its_format)


def _sum_in_its_format(table: BillTable) -> Charges:
    is_focus = table.has(focus.CATEGORY) or table.has(focus.BILLED_COST)
    return sum_charges(table, focus.row_sql(table) if is_focus else cur.row_sql(table))

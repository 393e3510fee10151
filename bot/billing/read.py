"""Read a bill from the files and folders that the user names."""

from collections.abc import Sequence

import duckdb

from bot.billing import cur
from bot.billing.charges import Charges, Mapping, sum_charges
from bot.billing.files import GIVE_A_REPORT, BillFile, find_files, identify
from bot.billing.summary import combine, summarize
from bot.billing.table import Table, connect, open_table
from bot.model import wire
from bot.model.bill import BillSummary
from bot.model.errors import InputError


def read_bill(sources: Sequence[str]) -> BillSummary:
    """One summary of all the sources: report files, folders of them, and stored summaries."""
    if not sources:
        raise InputError(f"No bill was named. {GIVE_A_REPORT}")
    found: dict[str, Charges | BillSummary] = {}
    with connect() as database:
        for source in dict.fromkeys(sources):
            found |= _read_source(source, database)
    summaries = {name: part for name, part in found.items() if isinstance(part, BillSummary)}
    if reports := {name: part for name, part in found.items() if isinstance(part, Charges)}:
        summaries[", ".join(s for s in sources if s not in summaries)] = summarize(reports)
    return combine(summaries)


def _read_source(
    source: str, database: duckdb.DuckDBPyConnection
) -> dict[str, Charges | BillSummary]:
    paths = find_files(source)
    if not paths:
        raise InputError(f"{source} holds no .csv, .csv.gz or .parquet file. {GIVE_A_REPORT}")
    # A folder may hold empty files: AWS blanks the chunks that a new delivery does not need.
    parts = {str(path): part for path in paths if (part := _read_file(identify(path), database))}
    if not parts:
        raise InputError(
            f"{source} is empty: it has no rows. Download it again, or wait for AWS's first "
            "delivery, which can take a day."
        )
    return parts


def _read_file(file: BillFile, database: duckdb.DuckDBPyConnection) -> Charges | BillSummary | None:
    if file.kind == "empty":
        return None
    if file.kind == "summary":
        return wire.decode(file.path.read_bytes(), BillSummary, str(file.path))
    with open_table(file, database) as table:
        charges = sum_charges(table, _mapping(table))
    return charges if charges.months else None


def _mapping(table: Table) -> Mapping:
    if table.has("ChargeCategory"):
        raise InputError(
            f"{table.path} is a FOCUS export, which nodeopt does not read. {GIVE_A_REPORT}"
        )
    return cur.mapping(table)

"""Read the charges of one bill file, whatever its format."""

import duckdb

from bot.billing import cur, focus
from bot.billing.charges import Charges
from bot.billing.content import BillFile
from bot.billing.sums import sum_charges
from bot.billing.table import BillTable, read_table


def read_charges(file: BillFile, database: duckdb.DuckDBPyConnection) -> Charges:
    return read_table(file, database, _charges)


def _charges(table: BillTable) -> Charges:
    is_focus = table.has(focus.CATEGORY) or table.has(focus.BILLED_COST)
    return sum_charges(table, focus.row_sql(table) if is_focus else cur.row_sql(table))

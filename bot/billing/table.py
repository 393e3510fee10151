"""One bill file as a DuckDB table, and SQL for its typed values.

No text of the file's reaches a query: its path is a parameter and its columns go by position.
"""

import glob
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import duckdb

from bot.billing.files import DOWNLOAD_AGAIN, BillFile
from bot.model.errors import InputError

Sql = str

_SETTINGS: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "temp_directory": "",  # else DuckDB may write to the working directory
}
# Decimal sums are exact, so the order in which threads add rows changes nothing.
# AWS prints ten places, and DuckDB is several times slower above 18 digits.
_NUMBER = "DECIMAL(18, 10)"
_OUR_FAULT = "nodeopt: "
_AS_DELIVERED = "Give the file as AWS delivered it."


class Table:
    def __init__(self, file: BillFile, database: duckdb.DuckDBPyConnection) -> None:
        self.path = file.path
        self._database = database
        # DuckDB takes a path for a pattern.
        self._parameters: dict[str, object] = {"path": glob.escape(str(file.path.absolute()))}
        if file.kind == "parquet":
            reader = "read_parquet($path, hive_partitioning = false)"
            schema = [(name, kind) for name, kind, *_ in self.query(f"DESCRIBE FROM {reader}")]
        else:
            reader = _csv_reader(file)
            schema = [(name, "VARCHAR") for name in file.header]
        self._names = {f"c{index}": _key(name) for index, (name, _) in enumerate(schema)}
        self._types = {f"c{index}": kind for index, (_, kind) in enumerate(schema)}
        self.source: Sql = f"{reader} AS bill({', '.join(self._names)})"

    def query(self, sql: Sql) -> list[tuple[Any, ...]]:
        return self._database.execute(sql, self._parameters).fetchall()

    def has(self, name: str) -> bool:
        return self._column(name) is not None

    def text(self, name: str) -> Sql:
        """The value, or NULL where it is blank or the file has no such column. Likewise below."""
        column = self._column(name)
        return _text(column) if column else "NULL::VARCHAR"

    def number(self, name: str) -> Sql:
        parsed = f"try_cast({self._value(name)} AS {_NUMBER})"
        return self._checked(name, parsed, "a number under 100 million, such as 0.096")

    def time(self, name: str) -> Sql:
        value = self._value(name)
        if self._is_text(name):
            # DuckDB would take 01/02/26 for a day in the year 1.
            value = f"if({value} LIKE '____-__-__%', try_cast({value} AS TIMESTAMPTZ), NULL)"
        parsed = f"try_cast({value} AS TIMESTAMP)"
        return self._checked(name, parsed, "a time such as 2026-09-01T00:00:00Z")

    def texts(self, prefix: str) -> list[Sql]:
        """The value of each column whose name starts with `prefix`."""
        key = _key(prefix)
        return [_text(column) for column, name in self._names.items() if name.startswith(key)]

    def refuse_without(self, name: str, rows: str) -> Sql:
        """Stops the read when it is evaluated: `rows` cannot be understood without this value."""
        if self.has(name):
            return _refusal(_literal(f"has {rows} with a blank {name}. {_AS_DELIVERED}"))
        return _refusal(_literal(f"has {rows} but no {name} column. Export the bill with it."))

    def _checked(self, name: str, parsed: Sql, expected: str) -> Sql:
        shown = f"to_json(left({self.text(name)}, 40))::VARCHAR"
        rest = _literal(f" in {name}, which is not {expected}. {_AS_DELIVERED}")
        refusal = _refusal(f"'has ' || {shown} || {rest}")
        return f"if({self._value(name)} IS NULL, NULL, coalesce({parsed}, {refusal}))"

    def _value(self, name: str) -> Sql:
        column = self._column(name)
        return column if column and not self._is_text(name) else self.text(name)

    def _is_text(self, name: str) -> bool:
        column = self._column(name)
        return column is None or self._types[column] == "VARCHAR"

    def _column(self, name: str) -> Sql | None:
        key = _key(name)
        found = [column for column, other in self._names.items() if other == key]
        if len(found) > 1:
            raise InputError(f"{self.path} has more than one {name} column. {_AS_DELIVERED}")
        return found[0] if found else None


@contextmanager
def connect() -> Iterator[duckdb.DuckDBPyConnection]:
    with duckdb.connect(config=_SETTINGS) as database:
        database.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
        yield database


@contextmanager
def open_table(file: BillFile, database: duckdb.DuckDBPyConnection) -> Iterator[Table]:
    """The file's table. Whatever DuckDB finds wrong with it leaves as an `InputError`."""
    try:
        yield Table(file, database)
    except (duckdb.BinderException, duckdb.ParserException, duckdb.OutOfMemoryException):
        raise  # not the file's fault
    except duckdb.Error as error:
        raise InputError(f"{file.path} {_fault(file, str(error))}") from error


def _key(name: str) -> str:
    """What both spellings of a name share: lineItem/UsageType and line_item_usage_type."""
    return re.sub("[^a-z0-9]", "", name.lower())


def _csv_reader(file: BillFile) -> Sql:
    # Nothing is sniffed: a guess could skip rows, or take an account id for a number.
    columns = ", ".join(f"c{index}: 'VARCHAR'" for index in range(len(file.header)))
    return f"""read_csv(
        $path, columns = {{{columns}}}, compression = '{"gzip" if file.gzipped else "none"}',
        header = true, delim = ',', quote = '"', escape = '"',
        auto_detect = false, strict_mode = true, hive_partitioning = false
    )"""


def _text(column: Sql) -> Sql:
    return f"nullif({column}::VARCHAR, '')"


def _literal(text: str) -> Sql:
    return "'" + text.replace("'", "''") + "'"


def _refusal(message: Sql) -> Sql:
    return f"error({_literal(_OUR_FAULT)} || {message})"


def _fault(file: BillFile, message: str) -> str:
    _, _, cause = message.partition("\n")[0].partition("Error: ")
    if cause.startswith(_OUR_FAULT):
        return cause.removeprefix(_OUR_FAULT)
    if file.kind == "parquet":
        return f"is a truncated or damaged Parquet file. {DOWNLOAD_AGAIN}"
    line = re.match(r"CSV Error on Line: (\d+)", cause)
    place = f"at line {line[1]}" if line else "in its quotes or line breaks"
    return (
        f"is damaged {place}: every row must have the header's {len(file.header)} fields, "
        f"in UTF-8. {DOWNLOAD_AGAIN}"
    )

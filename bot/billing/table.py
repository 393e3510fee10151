"""One bill file as a DuckDB table, and SQL for its typed values.

No text of the file's reaches a query: its path is a parameter and its columns go by position.
"""

import glob
import json
import re
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar, get_args

import duckdb

from bot.billing import spelling
from bot.billing.content import DOWNLOAD_AGAIN, BillFile, column_key, tidy
from bot.billing.spelling import DateOrder, DecimalMark, Sql
from bot.model.errors import InputError

Result = TypeVar("Result")
Way = TypeVar("Way", DecimalMark, DateOrder)

_SETTINGS: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "preserve_insertion_order": False,  # every result is sorted afterwards
    "temp_directory": "",  # else DuckDB may write to the working directory
}
_REFUSED = "nodeopt: "
_MISSPELT = "nodeopt spelling: "
_AS_DELIVERED = "Give the file as AWS delivered it."


class _MisspeltError(InputError):
    """A number or a time is not as AWS spells it."""


class _UntidyError(InputError):
    """DuckDB cannot split a CSV file into rows."""


class BillTable:
    def __init__(self, file: BillFile, database: duckdb.DuckDBPyConnection, path: Path) -> None:
        self.path = path  # the name for messages, since the file may be a tidied copy
        self._csv = file.kind == "csv"
        self._database = database
        # DuckDB takes a path for a pattern.
        self._parameters: dict[str, object] = {"path": glob.escape(str(file.path.absolute()))}
        if self._csv:
            reader = _csv_reader(file)
            schema = [(name, "VARCHAR") for name in file.header]
        else:
            reader = "read_parquet($path, hive_partitioning = false)"
            schema = [(name, kind) for name, kind, *_ in self.query(f"DESCRIBE FROM {reader}")]
        self._names = {f"c{index}": column_key(name) for index, (name, _) in enumerate(schema)}
        self._types = {f"c{index}": kind for index, (_, kind) in enumerate(schema)}
        self.source: Sql = f"{reader} AS bill({', '.join(self._names)})"
        # The text columns that were asked for, each with its ways to be read.
        self._numbers: dict[str, dict[DecimalMark, Sql]] = {}
        self._times: dict[str, dict[DateOrder, Sql]] = {}
        self._mark: DecimalMark | None = None
        self._order: DateOrder | None = None
        self.ambiguity: InputError | None = None  # set when two spellings fit the file

    def query(self, sql: Sql) -> list[tuple[Any, ...]]:
        parameters = self._parameters if "$path" in sql else None
        try:
            return self._database.execute(sql, parameters).fetchall()
        except (duckdb.BinderException, duckdb.ParserException, duckdb.OutOfMemoryException):
            raise  # not the file's fault
        except duckdb.Error as error:
            raise self._fault(str(error)) from error

    def has(self, name: str) -> bool:
        return self._column(name) is not None

    def require(self, *names: str) -> None:
        if missing := [name for name in names if not self.has(name)]:
            raise InputError(
                f"{self.path} cannot be read without {', '.join(missing)}. "
                "Export the bill with all its columns."
            )

    def columns_in(self, *values: Sql) -> list[Sql]:
        """Return the file's columns that the values are read from."""
        words = set(re.findall(r"\w+", " ".join(values)))
        return [column for column in self._names if column in words]

    def raw(self, name: str) -> Sql:
        """Select the column in the file's own type, such as a map."""
        return self._column(name) or "NULL::VARCHAR"

    def text(self, name: str) -> Sql:
        """Select the value, or NULL where it is blank or the file has no such column."""
        column = self._column(name)
        return self._text(column) if column else "NULL::VARCHAR"

    def label(self, name: str) -> Sql:
        """Select text that decides whether a row counts, and refuse look-alike letters in it."""
        if not self.has(name):
            return "NULL::VARCHAR"
        text = self.text(name)
        refusal = self.refuse_value(name, "in plain letters")
        return f"if({spelling.is_full_width(text)}, {refusal}, nullif(trim({text}), ''))"

    def choice(self, name: str, meanings: Mapping[str, str]) -> Sql:
        """Select what the value means, in any case and spacing, or NULL if it is none of these."""
        exact, loose = (
            " ".join(f"WHEN {_literal(spell(k))} THEN {_literal(v)}" for k, v in meanings.items())
            for spell in (str, column_key)
        )
        # AWS's own spelling comes first, since it costs no pattern.
        retyped = f"CASE {spelling.key(self.label(name))} {loose} END"
        return f"CASE {self.text(name)} {exact} ELSE {retyped} END"

    def texts(self, prefix: str) -> dict[str, Sql]:
        """Select each column whose name starts with `prefix`, by the rest of its key."""
        key = column_key(prefix)
        return {
            name.removeprefix(key): self._text(column)
            for column, name in self._names.items()
            if name.startswith(key)
        }

    def number(self, name: str) -> Sql:
        if not self.has(name):
            return f"NULL::{spelling.NUMBER}"
        parsed = spelling.aws_number(self._value(name))
        if self._is_text(name):
            self._numbers[name] = {
                mark: spelling.saved_number(self.text(name), mark) for mark in get_args(DecimalMark)
            }
            parsed = self._numbers[name][self._mark] if self._mark else parsed
        return self._checked(name, parsed, "a number under 100 million, such as 0.096")

    def time(self, name: str, *, starts_month: bool = False) -> Sql:
        if not self.has(name):
            return "NULL::TIMESTAMP"
        if self._types[self.raw(name)] == "TIMESTAMP":
            return self.raw(name)
        parsed = f"try_cast({self.raw(name)} AS TIMESTAMP)"
        if self._is_text(name):
            text = self.text(name)
            ways = {order: spelling.saved_time(text, order) for order in get_args(DateOrder)}
            if starts_month:  # which tells 1/9 from 9/1
                ways = {order: f"if(day({way}) = 1, {way}, NULL)" for order, way in ways.items()}
            self._times[name] = ways
            parsed = ways[self._order] if self._order else spelling.aws_time(text)
        return self._checked(name, parsed, "a time such as 2026-09-01T00:00:00Z")

    def refuse_without(self, name: str, rows: str) -> Sql:
        """Return SQL that stops the read, since `rows` cannot be understood without this value."""
        if self.has(name):
            message = f"has {rows} with a blank {name}. {_AS_DELIVERED}"
        else:
            message = f"has {rows} but no {name} column. Export the bill with it."
        return f"error({_literal(_REFUSED + message)})"

    def refuse_value(self, name: str, expected: str, prefix: str = _REFUSED) -> Sql:
        """Return SQL that stops the read, and shows the value."""
        shown = f"to_json(left({self.text(name)}, 40))::VARCHAR"
        rest = f" in {name}, which is not {expected}. {_AS_DELIVERED}"
        return f"error({_literal(prefix + 'has ')} || {shown} || {_literal(rest)})"

    def learn_spelling(self) -> None:
        """Find how the whole file spells numbers and times, and read them so from now on."""
        self._mark = self._only_way(self._numbers, "with a decimal {}")
        self._order = self._only_way(self._times, "{}")

    def _only_way(self, columns: Mapping[str, Mapping[Way, Sql]], worded: str) -> Way | None:
        if not columns:
            return None
        one, other = next(iter(columns.values()))
        readings = ", ".join(
            f"{{name: {_literal(name)}, value: {self.text(name)}, "
            f"a: {ways[one]}, b: {ways[other]}}}"
            for name, ways in columns.items()
        )
        [examples] = self.query(f"""
            SELECT min((value, name)) FILTER (a IS NOT NULL AND b IS NULL),
                min((value, name)) FILTER (a IS NULL AND b IS NOT NULL),
                min((value, name)) FILTER (a <> b)
            FROM (SELECT unnest([{readings}], recursive := true) FROM {self.source})
        """)
        only_one, only_other, either = (
            example and f"{json.dumps(example[0][:40])} in {example[1]}" for example in examples
        )
        first, second = worded.format(one), worded.format(other)
        if only_one and only_other:
            raise InputError(
                f"{self.path} has {only_one}, written {first}, and {only_other}, written "
                f"{second}. {_AS_DELIVERED}"
            )
        if either and not (only_one or only_other):
            self.ambiguity = self.ambiguity or InputError(
                f"{self.path} has {either}, and nothing tells whether it is written {first} or "
                f"{second}. {_AS_DELIVERED}"
            )
        return other if only_other else one

    def _checked(self, name: str, parsed: Sql, expected: str) -> Sql:
        refusal = self.refuse_value(name, expected, _MISSPELT)
        return f"coalesce({parsed}, if({self._value(name)} IS NULL, NULL, {refusal}))"

    def _value(self, name: str) -> Sql:
        return self.text(name) if self._is_text(name) else self.raw(name)

    def _text(self, column: Sql) -> Sql:
        return f"nullif({f'trim({column})' if self._csv else f'{column}::VARCHAR'}, '')"

    def _is_text(self, name: str) -> bool:
        column = self._column(name)
        return column is None or self._types[column] == "VARCHAR"

    def _column(self, name: str) -> Sql | None:
        key = column_key(name)
        found = [column for column, other in self._names.items() if other == key]
        if len(found) > 1:
            raise InputError(f"{self.path} has more than one {name} column. {_AS_DELIVERED}")
        return found[0] if found else None

    def _fault(self, message: str) -> InputError:
        _, _, cause = message.partition("\n")[0].partition("Error: ")
        if cause.startswith(_REFUSED):
            return InputError(f"{self.path} {cause.removeprefix(_REFUSED)}")
        if cause.startswith(_MISSPELT):
            return _MisspeltError(f"{self.path} {cause.removeprefix(_MISSPELT)}")
        if self._csv:
            return _UntidyError(f"{self.path} is a damaged CSV file. {DOWNLOAD_AGAIN}")
        return InputError(f"{self.path} is a truncated or damaged Parquet file. {DOWNLOAD_AGAIN}")


@contextmanager
def connect() -> Iterator[duckdb.DuckDBPyConnection]:
    with duckdb.connect(config=_SETTINGS) as database:
        database.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
        yield database


def read_table(
    file: BillFile, database: duckdb.DuckDBPyConnection, read: Callable[[BillTable], Result]
) -> Result:
    """Apply `read` to the file. One from AWS takes one pass; one from Excel takes more."""
    if not file.needs_tidying:
        try:
            return _in_any_spelling(BillTable(file, database, file.path), read)
        except _UntidyError:
            pass  # tidying mends it, or names the line
    with tempfile.TemporaryDirectory() as folder:
        copy = tidy(file, Path(folder, "bill.csv"))
        return _in_any_spelling(BillTable(copy, database, file.path), read)


def _in_any_spelling(table: BillTable, read: Callable[[BillTable], Result]) -> Result:
    try:
        return read(table)
    except _MisspeltError:
        table.learn_spelling()
    # A value such as N/A fits no spelling. This read names it, before a good value is doubted.
    result = read(table)
    if table.ambiguity:
        raise table.ambiguity
    return result


def _csv_reader(file: BillFile) -> Sql:
    # Nothing is sniffed: a guess could skip rows, or take an account id for a number.
    columns = ", ".join(f"c{index}: 'VARCHAR'" for index in range(len(file.header)))
    quote = _literal('"' if file.quoted else "")
    return rf"""read_csv(
        $path, columns = {{{columns}}}, compression = '{"gzip" if file.gzipped else "none"}',
        header = true, delim = {_literal(file.separator)}, quote = {quote}, escape = {quote},
        nullstr = ['', 'NULL', 'null', '\N'],
        auto_detect = false, strict_mode = true, hive_partitioning = false
    )"""


def _literal(text: str) -> Sql:
    return "'" + text.replace("'", "''") + "'"

"""SQL that reads numbers and times from text: as AWS spells them, and as spreadsheets do.

Each reading gives NULL for text that it cannot read.
"""

from typing import Literal

Sql = str
DecimalMark = Literal["point", "comma"]
DateOrder = Literal["day first", "month first"]

# Decimal sums are exact, so the order in which threads add rows changes nothing.
# AWS prints ten places, and DuckDB is several times slower above 18 digits.
NUMBER = "DECIMAL(18, 10)"

_CLOCKS = ("", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p")
_PLAIN_DATES = ("%Y/%m/%d", "%d.%m.%y", "%d.%m.%Y", "%d-%b-%y", "%d-%b-%Y")
_WORDED_DATES = ("%d %b %Y", "%d %B %Y", "%b %d, %Y", "%B %d, %Y")
_ORDERED_DATES: dict[DateOrder, tuple[str, ...]] = {
    "day first": ("%d/%m/%y", "%d/%m/%Y", "%d-%m-%Y"),
    "month first": ("%m/%d/%y", "%m/%d/%Y", "%m-%d-%Y"),
}


def key(text: Sql) -> Sql:
    """Select only the letters and digits, in lower case."""
    return f"regexp_replace(lower({text}), '[^a-z0-9]', '', 'g')"


def is_full_width(text: Sql) -> Sql:
    """Select whether it has the wide Latin letters of an East Asian keyboard."""
    letters = r"[\x{ff21}-\x{ff3a}\x{ff41}-\x{ff5a}]"
    return f"strlen({text}) > length({text}) AND regexp_matches({text}, '{letters}')"


def aws_number(value: Sql) -> Sql:
    return f"try_cast({value} AS {NUMBER})"


def saved_number(text: Sql, mark: DecimalMark) -> Sql:
    """Read a number such as 1.234,50 or $1,234.50, or (0.25) for a negative."""
    decimal, other = (".", ",") if mark == "point" else (",", ".")
    thousands = rf"[{other} ''\x{{a0}}\x{{202f}}\x{{2019}}]"
    whole = rf"(\d*|[1-9]\d{{0,2}}({thousands}\d{{3}})+)"
    shape = rf"[-+]?{whole}([{decimal}]\d*)?([eE][-+]?\d+)?"
    bare = rf"regexp_replace({text}, '[\s\x{{a0}}]*(\p{{Sc}}|USD)[\s\x{{a0}}]*', '')"
    signed = rf"regexp_replace({bare}, '^\((.*)\)$|^\x{{2212}}(.*)|(.*)-$', '-\1\2\3')"
    plain = f"replace(regexp_replace({signed}, '{thousands}', '', 'g'), ',', '.')"
    return f"if(regexp_full_match({signed}, '{shape}'), {aws_number(plain)}, NULL)"


def aws_time(text: Sql) -> Sql:
    # DuckDB would take 01/02/26 for a day in the year 1.
    return f"if({text} LIKE '____-__-__%', try_cast({text} AS TIMESTAMPTZ)::TIMESTAMP, NULL)"


def saved_time(text: Sql, order: DateOrder) -> Sql:
    """Read a time such as 9/1/2026 1:00 PM or 01.09.2026 13:00, or Excel's count of days."""
    dates = (*_ORDERED_DATES[order], *_PLAIN_DATES, *_WORDED_DATES)
    formats = [date + clock for date in dates for clock in _CLOCKS]
    written = f"try_strptime({text}, {formats})"
    minutes = f"round(replace({text}, ',', '.')::DOUBLE * 24 * 60)::BIGINT"
    return rf"""coalesce(
        {aws_time(text)},
        if(year({written}) >= 2000, {written}, NULL),
        if(
            regexp_full_match({text}, '[4-6]\d{{4}}([.,]\d+)?'),
            TIMESTAMP '1899-12-30' + to_minutes({minutes}),
            NULL
        )
    )"""

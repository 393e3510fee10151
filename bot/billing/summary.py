"""From the charges of a bill's files to its summary. No I/O."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from datetime import date

from bot.billing.charges import Charges, LeastRow
from bot.billing.month import granularity_of, summarize_month
from bot.model.bill import BillMonth, BillSummary
from bot.model.errors import InputError

_DEFAULT_CURRENCY = "USD"


def summarize(files: Mapping[str, Charges]) -> BillSummary:
    """Summarise the files, given by name. A copy of a file counts once."""
    names = {charges: name for name, charges in files.items()}
    files = {name: charges for charges, name in names.items()}
    currency = _one_currency(
        (name, currency)
        for name, charges in files.items()
        for currency in charges.currencies or [_DEFAULT_CURRENCY]
    )
    _refuse_repeated_days(files)
    _refuse_rival_exports(files)
    months = sorted({month for charges in files.values() for month in charges.months})
    return BillSummary(currency, tuple(summarize_month(month, files.values()) for month in months))


def combine(summaries: Mapping[str, BillSummary]) -> BillSummary:
    """Join the months of several summaries, given by name."""
    currency = _one_currency((name, summary.currency) for name, summary in summaries.items())
    months: dict[date, tuple[str, BillMonth]] = {}
    for name, summary in summaries.items():
        for month in summary.months:
            other, kept = months.setdefault(month.month, (name, month))
            if kept != month:
                raise InputError(
                    f"{other} and {name} differ on {month.month:%B %Y}. Give only the newer one."
                )
    return BillSummary(currency, tuple(months[month][1] for month in sorted(months)))


def _one_currency(found: Iterable[tuple[str, str]]) -> str:
    names = {currency: name for name, currency in found}
    if len(names) > 1:
        mix = " and ".join(f"{currency!r} in {names[currency]}" for currency in sorted(names))
        raise InputError(f"The bill mixes currencies: {mix}. Give the bill of one currency only.")
    return next(iter(names))


def _refuse_repeated_days(files: Mapping[str, Charges]) -> None:
    """Tell two deliveries of a month, which repeat rows, from the chunks of one, which do not.

    However two deliveries are chunked, the row of a day with the smallest hash is the smallest in
    one chunk of each. So one row for each file and day is enough to compare.
    """
    holders: dict[LeastRow, str] = {}
    for name, charges in files.items():
        for row in charges.least_rows:
            other = holders.setdefault(row, name)
            if other != name:
                raise InputError(
                    f"{other} and {name} both hold the usage of {row.day}. Each delivery of a "
                    "report repeats the month so far: give only the newest delivery of each month."
                )


def _refuse_rival_exports(files: Mapping[str, Charges]) -> None:
    """Refuse two exports of the same usage, whose rows differ since they are split otherwise.

    The chunks of one export have the same columns and periods. So files that differ in those may
    not both hold an account's hours of one type on one day.
    """
    holders: dict[tuple[date, date, str], dict[tuple[int, object], str]] = defaultdict(dict)
    for name, charges in files.items():
        periods = granularity_of([row for row in charges.rows if row.kind == "instance"])
        export = (charges.layout, periods)
        for row in charges.accounts:
            held = holders[row.month, row.day, row.instance_type]
            for (account, other_export), other in held.items():
                may_be_one_account = account == row.account or not (account and row.account)
                if may_be_one_account and other_export != export:
                    raise InputError(
                        f"{other} and {name} are two exports that both hold the usage of "
                        f"{row.day}, which would count twice. Give only one: the hourly one with "
                        "resource IDs, if there is one."
                    )
            held.setdefault((row.account, export), name)

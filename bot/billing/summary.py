"""From the charges of a bill's files to its summary. No I/O."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import date, timedelta
from decimal import ROUND_DOWN, Decimal

from bot.billing import ec2
from bot.billing.charges import Charge, Charges
from bot.model.bill import (
    BillMonth,
    BillSummary,
    InstanceSpend,
    InstanceUsage,
    MissingColumn,
    Purchase,
)
from bot.model.errors import InputError

Figures = Sequence[Decimal]

_DEFAULT_CURRENCY = "USD"
_ZERO = Decimal(0)
_LAST_PLACE = Decimal("1e-10")


def summarize(files: Mapping[str, Charges]) -> BillSummary:
    """The summary of the files, given by name. A copy of a file counts once."""
    names = {charges: name for name, charges in files.items()}
    files = {name: charges for charges, name in names.items()}
    currency = _one_currency(
        (name, currency)
        for name, charges in files.items()
        for currency in charges.currencies or [_DEFAULT_CURRENCY]
    )
    _refuse_repeated_days(files)
    months = sorted({month for charges in files.values() for month in charges.months})
    return BillSummary(currency, tuple(_month(month, files.values()) for month in months))


def combine(summaries: Mapping[str, BillSummary]) -> BillSummary:
    """The months of several summaries, given by name, as one."""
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
    one chunk of each. So one number for each file and day is enough to compare.
    """
    holders: dict[tuple[date, int], str] = {}
    for name, charges in files.items():
        least: dict[date, int] = {}
        for row in charges.rows:
            least[row.day] = min(row.least_identity, least.get(row.day, row.least_identity))
        for day, identity in sorted(least.items()):
            other = holders.setdefault((day, identity), name)
            if other != name:
                raise InputError(
                    f"{other} and {name} both hold the usage of {day}. Each delivery of a report "
                    "repeats the month so far: give only the newest delivery of each month."
                )


def _month(month: date, files: Iterable[Charges]) -> BillMonth:
    files = [charges for charges in files if month in charges.months]
    rows = [row for charges in files for row in charges.rows if row.month == month]
    instances = [(row, hours) for row in rows if (hours := ec2.instance_hours(row.usage_type))]
    storage = (row.amortized_cost for row in rows if ec2.is_volume_storage(row.usage_type))
    usage = _usage(instances)
    missing = {column for charges in files for column in charges.missing_columns}
    return BillMonth(
        month,
        usage=usage,
        spend=_spend(row for row, _ in instances),
        ebs_storage_cost=_total(storage),
        missing_columns=tuple(sorted(column for column in missing if _matters(column, usage))),
    )


def _usage(instances: Iterable[tuple[Charge, ec2.InstanceHours]]) -> tuple[InstanceUsage, ...]:
    parts: dict[tuple[date, str, str, str, Purchase], list[Figures]] = defaultdict(list)
    for row, hours in instances:
        platform = ec2.platform(row.operation, row.description)
        purchase: Purchase = "spot" if hours.spot else row.cover
        # A Local Zone has prices of its own, which would skew its region's rate.
        rated = (_ZERO, _ZERO) if hours.local_zone else (row.rated_quantity, row.rated_cost)
        figures = (row.quantity, row.unblended_cost, row.amortized_cost, *rated)
        for day, part in _by_day(row, figures):
            parts[day, row.region, hours.instance_type, platform, purchase].append(part)
    return tuple(InstanceUsage(*key, *_totals(parts[key])) for key in sorted(parts))


def _spend(rows: Iterable[Charge]) -> tuple[InstanceSpend, ...]:
    parts: dict[tuple[date, str], list[Figures]] = defaultdict(list)
    for row in rows:
        if instance_id := row.resource_id.rpartition("/")[2]:  # bare, or the end of an ARN
            for day, part in _by_day(row, (row.quantity, row.amortized_cost)):
                parts[day, instance_id].append(part)
    return tuple(InstanceSpend(*key, *_totals(parts[key])) for key in sorted(parts))


def _matters(column: MissingColumn, usage: Sequence[InstanceUsage]) -> bool:
    match column.tells:
        case "currency":
            return True
        case "instances":
            return bool(usage)
        case "platform":
            return any(row.platform == ec2.UNKNOWN_PLATFORM for row in usage)
        case "reserved_rate":
            return any(row.purchase == "reserved" for row in usage)
        case "unused_commitments":
            return any(row.purchase in ("reserved", "savings_plan") for row in usage)


def _by_day(row: Charge, figures: Figures) -> Iterator[tuple[date, Figures]]:
    """The figures shared evenly over the row's days. The first day takes the remainder."""
    if row.days == 1:
        yield row.day, figures
        return
    shares = [(figure / row.days).quantize(_LAST_PLACE, ROUND_DOWN) for figure in figures]
    rest = row.days - 1
    yield row.day, [whole - share * rest for whole, share in zip(figures, shares, strict=True)]
    for offset in range(1, row.days):
        yield row.day + timedelta(days=offset), shares


def _totals(parts: Iterable[Figures]) -> Figures:
    return [_total(column) for column in zip(*parts, strict=True)]


def _total(figures: Iterable[Decimal]) -> Decimal:
    """The sum without trailing zeros, which would be most of a stored summary."""
    return Decimal(f"{sum(figures, _ZERO).normalize():f}")

"""From the charges of one month to its part of the summary. No I/O."""

import operator
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import date, timedelta
from decimal import ROUND_DOWN, Decimal
from typing import Any, TypeVar

from msgspec.structs import replace

from bot.billing import ec2
from bot.billing.charges import Charge, Charges, HourCharge, Kind, ResourceCharge
from bot.billing.discounts import Discounts
from bot.billing.unused import commitment_of, covering, unused_by_day
from bot.model.bill import (
    AutoModeFee,
    BillMonth,
    BriefInstances,
    CoveredSpend,
    CreditSpend,
    Fact,
    Granularity,
    IdleReservation,
    InstanceSpend,
    InstanceUsage,
    PoolSpend,
    Purchase,
    StorageUsage,
    SupportFee,
    UncoveredSpend,
    UnusedCommitment,
    VolumeSpend,
)

Total = TypeVar("Total")
Figures = Sequence[Decimal]
Part = tuple[tuple[Any, ...], Figures]  # a record's labels, and a share of its figures

_ZERO = Decimal(0)
_ONE = Decimal(1)
_LAST_PLACE = Decimal("1e-10")


def summarize_month(month: date, files: Iterable[Charges]) -> BillMonth:
    files = [charges for charges in files if month in charges.months]
    gross = [row for charges in files for row in charges.rows if row.month == month]
    discounts = Discounts(gross)
    rows: dict[Kind, list[Charge]] = defaultdict(list)
    for row in gross:
        rows[row.kind].append(discounts.off_charge(row))
    resources: dict[Kind, list[ResourceCharge]] = defaultdict(list)
    for charges in files:
        for resource in charges.resources:
            if resource.month == month:
                resources[resource.kind].append(discounts.off_resource(resource))
    hours = [row for file in files for row in file.hours if row.month == month]
    instances, fees = rows["instance"], rows["fee"]

    usage = _sum(InstanceUsage, _usage(instances))
    granularity = granularity_of(instances)
    matters: dict[Fact, bool] = {
        "currency": True,
        "instances": bool(usage),
        "platform": any(row.platform == ec2.UNKNOWN_PLATFORM for row in usage),
        "reserved_rate": any(row.purchase == "reserved" for row in usage),
        "unused_commitments": any(not row.cost_known for row in fees),
    }
    missing = {column for charges in files for column in charges.missing_columns}
    ends = (row.commitment_end for row in fees if commitment_of(row))
    return BillMonth(
        month,
        usage=usage,
        spend=_sum(InstanceSpend, _spend(resources["instance"])),
        ebs_storage_cost=_plain(sum((row.amortized_cost for row in rows["volume"]), _ZERO)),
        missing_columns=tuple(sorted(column for column in missing if matters[column.tells])),
        granularity=granularity,
        pools=_sum(PoolSpend, _pools(instances)),
        uncovered=_uncovered(usage, hours if granularity == "hourly" else []),
        covered=_sum(CoveredSpend, _covered(instances, fees)),
        unused_commitments=_unused(fees, instances, granularity),
        commitment_ends=tuple(sorted({day for day in ends if day})),
        storage=_sum(StorageUsage, _storage(rows["volume"])),
        extended_support=_sum(SupportFee, _support_fees(rows["support"])),
        volumes=_sum(VolumeSpend, _volumes(resources["volume"])),
        auto_mode_fees=_sum(AutoModeFee, _auto_mode_fees(rows["auto_mode"])),
        cpu_credits=_sum(CreditSpend, _cpu_credits(resources["cpu_credits"])),
        local_usage=_sum(InstanceUsage, _local_usage(instances)),
        idle_reservations=_sum(IdleReservation, _idle_reservations(resources["idle"])),
        brief_instances=_sum(BriefInstances, _brief_instances(resources["instance"])),
    )


def _usage(instances: Iterable[Charge]) -> Iterator[Part]:
    for row in instances:
        yield from _usage_in(row.region, row, _rated(row))


def _local_usage(instances: Iterable[Charge]) -> Iterator[Part]:
    for row in instances:
        if group := ec2.local_zone(row.usage_type, row.region, row.local_zone):
            yield from _usage_in(group, row, (row.rated_quantity, row.rated_cost))


def _usage_in(place: str, row: Charge, rated: Figures) -> list[Part]:
    platform = ec2.platform(row.operation, row.description)
    labels = (place, ec2.instance_type(row.usage_type), platform, _purchase(row))
    return _by_day(row, labels, (row.quantity, row.unblended_cost, row.amortized_cost, *rated))


def _cpu_credits(resources: Iterable[ResourceCharge]) -> Iterator[Part]:
    for row in resources:
        if row.amortized_cost:
            labels = (row.region, row.usage_type.partition(":")[2], row.resource_id)
            yield from _by_day(row, labels, (row.amortized_cost,))


def _idle_reservations(resources: Iterable[ResourceCharge]) -> Iterator[Part]:
    for row in resources:
        labels = (row.region, row.zone, ec2.instance_type(row.usage_type), row.resource_id)
        yield from _by_day(row, labels, (row.quantity, row.amortized_cost))


def _brief_instances(instances: Sequence[ResourceCharge]) -> Iterator[Part]:
    """Yield each pool's instance that ran for under an hour, on its last day."""
    hours: dict[str, Decimal] = defaultdict(Decimal)
    for row in instances:
        hours[row.resource_id] += row.quantity
    brief: dict[str, list[ResourceCharge]] = {
        instance: [] for instance, total in hours.items() if _ZERO < total < _ONE
    }
    for row in instances:
        if row.resource_id in brief:
            brief[row.resource_id].append(row)
    for instance, rows in brief.items():
        # A monthly row does not tell the day.
        tags = [(row.day, row.cluster, row.pool) for row in rows if row.pool and row.days == 1]
        if tags:
            cost = sum((row.amortized_cost for row in rows), _ZERO)
            yield max(tags), (_ONE, hours[instance], cost)


def _spend(instances: Iterable[ResourceCharge]) -> Iterator[Part]:
    for row in instances:
        yield from _by_day(row, (row.resource_id,), (row.quantity, row.amortized_cost))


def _pools(instances: Iterable[Charge]) -> Iterator[Part]:
    for row in instances:
        if row.cluster or row.pool:
            labels = (row.cluster, row.pool, _purchase(row))
            yield from _by_day(row, labels, (row.quantity, row.amortized_cost))


def granularity_of(instances: Sequence[Charge]) -> Granularity | None:
    if not instances:
        return None
    longest = max(row.longest_seconds for row in instances)
    if longest > timedelta(days=1).total_seconds():
        return "monthly"
    # Rows that tell no length are not taken for hours.
    return "hourly" if 0 < longest <= timedelta(hours=1).total_seconds() else "daily"


def _uncovered(
    usage: Iterable[InstanceUsage], hours: Iterable[HourCharge]
) -> tuple[UncoveredSpend, ...]:
    by_hour: dict[tuple[date, str, str], list[Decimal]] = defaultdict(lambda: [_ZERO] * 24)
    for row in hours:
        family = ec2.family(ec2.instance_type(row.usage_type))
        by_hour[row.day, row.region, family][row.hour] += row.cost

    def spend(day: date, region: str, family: str, cost: Decimal) -> UncoveredSpend:
        costs = by_hour.get((day, region, family), [])
        if (gross := sum(costs)) and gross != cost:  # the day's discount is shared by its hours
            costs = [round(hourly * cost / gross, 10) for hourly in costs]
        return UncoveredSpend(day, region, family, cost, tuple(map(_plain, costs)))

    parts = (
        ((row.day, row.region, ec2.family(row.instance_type)), (row.amortized_cost,))
        for row in usage
        if row.purchase == "on_demand" and row.amortized_cost
    )
    return _sum(spend, parts)


def _covered(instances: Sequence[Charge], fees: Sequence[Charge]) -> Iterator[Part]:
    for row, commitment in covering(instances, fees):
        labels = (row.region, ec2.family(ec2.instance_type(row.usage_type)), commitment)
        yield from _by_day(row, labels, (row.rated_cost,))


def _unused(
    fees: Sequence[Charge], instances: Sequence[Charge], granularity: Granularity | None
) -> tuple[UnusedCommitment, ...]:
    return tuple(
        replace(row, cost=_plain(row.cost), by_hour=tuple(map(_plain, row.by_hour)))
        for row in unused_by_day(fees, instances, granularity == "hourly")
    )


def _storage(volumes: Iterable[Charge]) -> Iterator[Part]:
    for row in volumes:
        labels = (row.region, ec2.volume_type(row.usage_type))
        yield labels, (row.quantity, row.amortized_cost, *_rated(row))


def _volumes(resources: Iterable[ResourceCharge]) -> Iterator[Part]:
    for row in resources:
        labels = (row.resource_id, row.region, ec2.volume_type(row.usage_type))
        yield labels, (row.quantity, row.amortized_cost)


def _auto_mode_fees(fees: Iterable[Charge]) -> Iterator[Part]:
    for row in fees:
        yield (row.region, ec2.auto_mode_type(row.usage_type)), (row.quantity, row.amortized_cost)


def _support_fees(fees: Iterable[Charge]) -> Iterator[Part]:
    for row in fees:
        yield (row.day, row.region, row.cluster), (row.quantity, row.amortized_cost)


def _purchase(row: Charge) -> Purchase:
    return "spot" if ec2.is_spot(row.usage_type) else row.cover


def _rated(row: Charge) -> Figures:
    # A Local Zone has prices of its own, which would skew its region's rate.
    local = ec2.local_zone(row.usage_type, row.region, row.local_zone)
    return (_ZERO, _ZERO) if local else (row.rated_quantity, row.rated_cost)


def _by_day(row: Charge | ResourceCharge, labels: tuple[str, ...], figures: Figures) -> list[Part]:
    """Share the figures evenly over the row's days. The first day takes the remainder."""
    if row.days == 1:
        return [((row.day, *labels), figures)]
    shares = [(figure / row.days).quantize(_LAST_PLACE, ROUND_DOWN) for figure in figures]
    parts: list[Part] = []
    for offset in range(1, row.days):
        parts.append(((row.day + timedelta(days=offset), *labels), shares))
        figures = tuple(map(operator.sub, figures, shares))
    return [*parts, ((row.day, *labels), figures)]


def _sum(record: Callable[..., Total], parts: Iterable[Part]) -> tuple[Total, ...]:
    """Add up the parts into one record for each set of labels, in the labels' order."""
    sums: dict[tuple[Any, ...], Figures] = {}
    for labels, figures in parts:
        so_far = sums.get(labels)
        sums[labels] = tuple(map(operator.add, so_far, figures)) if so_far else figures
    return tuple(record(*labels, *map(_plain, sums[labels])) for labels in sorted(sums))


def _plain(figure: Decimal) -> Decimal:
    """Drop trailing zeros, which would be most of a stored summary. Adding 0 undoes 1E+1."""
    return figure.normalize() + _ZERO

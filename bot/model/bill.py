"""What the review needs of an AWS bill. Money is in the bill's currency, net of discounts."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import date, timedelta
from decimal import Decimal
from typing import ClassVar, Literal

from bot.model.price_list import PriceList
from bot.model.record import Record, Stored

Purchase = Literal["on_demand", "reserved", "savings_plan", "spot"]
Fact = Literal["currency", "instances", "platform", "reserved_rate", "unused_commitments"]
Granularity = Literal["hourly", "daily", "monthly"]
# A reservation or an EC2 Instance plan frees only into its own family and region. A Compute plan
# frees into any. "savings_plan" is a plan whose kind the bill does not tell: assume the narrower.
Commitment = Literal["reserved", "instance_plan", "compute_plan", "savings_plan"]

_LEAST_RATE, _MOST_RATE = Decimal("1e-5"), Decimal("1e9")

PARTIAL_DAYS = 2  # services report late, so a bill's last days may be incomplete

_LOCAL_ZONE = re.compile(r"([a-z]+(?:-[a-z]+)+-[0-9]+-.+[0-9])[a-z]?")


class InstanceUsage(Stored):
    """One day of one instance type in shared tenancy."""

    day: date
    region: str
    instance_type: str
    platform: str  # linux, windows, rhel...
    purchase: Purchase
    hours: Decimal
    unblended_cost: Decimal
    amortized_cost: Decimal
    # The hours that tell a rate (so no free tier) and their price: at the Spot rate for Spot, and
    # at the On-Demand rate for the rest, covered or not. Reserved hours tell only the public
    # price, before discounts, so prefer the rate of other hours where there are any.
    rated_hours: Decimal
    rated_cost: Decimal


class InstanceTotal(Record):
    """The sum of one instance type's days."""

    region: str
    instance_type: str
    platform: str
    purchase: Purchase
    hours: Decimal
    unblended_cost: Decimal
    amortized_cost: Decimal
    hourly_rate: Decimal | None  # rated cost over rated hours, where there are any


class InstanceSpend(Stored):
    """One day of one instance. Only a bill with resource ids has these."""

    day: date
    instance_id: str
    hours: Decimal
    amortized_cost: Decimal


class PoolSpend(Stored):
    """One day of the instances with one cluster and pool tag. Either may be blank, not both."""

    day: date
    cluster: str
    pool: str
    purchase: Purchase
    hours: Decimal
    amortized_cost: Decimal


class UncoveredSpend(Stored):
    """One day of a family's On-Demand spend, which a freed commitment could take up."""

    day: date
    region: str
    family: str  # m5, c7g...
    cost: Decimal
    by_hour: tuple[Decimal, ...] = ()  # 24 costs from 00:00 UTC, on an hourly bill only


class CoveredSpend(Stored):
    """One day of a family's hours under one kind of commitment, at On-Demand prices."""

    day: date
    region: str
    family: str
    commitment: Commitment
    on_demand_cost: Decimal


class UnusedCommitment(Stored):
    """What the commitments of one scope cost and did not cover."""

    commitment: Commitment
    region: str  # blank for a Compute plan, or where the bill does not tell. Likewise the family.
    family: str
    cost: Decimal
    day: date | None = None  # None for a whole month
    by_hour: tuple[Decimal, ...] = ()  # 24 costs from 00:00 UTC, where the bill tells them


class CreditSpend(Stored):
    """One day of the CPU credits that burstable instances bought."""

    day: date
    region: str
    family: str
    instance_id: str  # blank on a bill without resource ids
    cost: Decimal


class IdleReservation(Stored):
    """One day of the hours that a capacity reservation held for no instance."""

    day: date
    region: str
    zone: str  # blank where the bill does not tell. Likewise the id.
    instance_type: str
    reservation_id: str
    hours: Decimal
    cost: Decimal


class BriefInstances(Stored):
    """One day of a tagged pool's instances that ran under an hour in all. It needs resource ids."""

    day: date
    cluster: str
    pool: str
    instances: Decimal
    hours: Decimal
    cost: Decimal


class StorageUsage(Stored):
    """A month of one EBS volume type, without IOPS, throughput or snapshots."""

    region: str
    volume_type: str  # as the EC2 API spells it: gp3, io1, standard...
    gib_months: Decimal
    cost: Decimal
    rated_gib_months: Decimal  # as for instances: no free tier, no Local Zone
    rated_cost: Decimal


class VolumeSpend(Stored):
    """A month of one volume's storage. Only a bill with resource ids has these."""

    volume_id: str
    region: str
    volume_type: str
    gib_months: Decimal
    cost: Decimal


class AutoModeFee(Stored):
    """A month of what EKS Auto Mode adds to one instance type."""

    region: str
    instance_type: str
    hours: Decimal
    cost: Decimal


class SupportFee(Stored):
    """One day of what a cluster pays for extended support."""

    day: date
    region: str
    cluster: str  # blank on a bill without resource ids
    hours: Decimal
    cost: Decimal


class MissingColumn(Stored, order=True):
    """A column that the bill was read without, and what only that column could have told."""

    name: str
    tells: Fact


class BillMonth(Stored):
    """AWS restates a month as a whole, so a newer copy replaces this one."""

    month: date  # its first day
    usage: tuple[InstanceUsage, ...] = ()
    spend: tuple[InstanceSpend, ...] = ()
    ebs_storage_cost: Decimal = Decimal(0)
    missing_columns: tuple[MissingColumn, ...] = ()
    granularity: Granularity | None = None  # None with no instance hours
    pools: tuple[PoolSpend, ...] = ()
    uncovered: tuple[UncoveredSpend, ...] = ()
    covered: tuple[CoveredSpend, ...] = ()
    unused_commitments: tuple[UnusedCommitment, ...] = ()
    storage: tuple[StorageUsage, ...] = ()
    volumes: tuple[VolumeSpend, ...] = ()
    auto_mode_fees: tuple[AutoModeFee, ...] = ()
    cpu_credits: tuple[CreditSpend, ...] = ()
    # The part of `usage` in Local Zones, with its rates. Its region is the zone's group.
    local_usage: tuple[InstanceUsage, ...] = ()
    extended_support: tuple[SupportFee, ...] = ()
    price_lists: tuple[PriceList, ...] = ()  # those that were pushed with the month
    idle_reservations: tuple[IdleReservation, ...] = ()
    brief_instances: tuple[BriefInstances, ...] = ()
    commitment_ends: tuple[date, ...] = ()  # of those with a fee in the month, where it is told


class BillSummary(Stored):
    FORMAT: ClassVar[str] = "nodeopt.bill"
    VERSION: ClassVar[int] = 1

    currency: str
    months: tuple[BillMonth, ...] = ()

    def usage(self) -> Iterator[InstanceUsage]:
        return (row for month in self.months for row in month.usage)

    def spend(self) -> Iterator[InstanceSpend]:
        return (row for month in self.months for row in month.spend)

    def price_list(self, region: str | None) -> PriceList | None:
        """Return the region's newest list prices, of those that came with the bill."""
        months = sorted(self.months, key=lambda month: month.month, reverse=True)
        lists = (found for month in months for found in month.price_lists)
        return next((found for found in lists if found.is_for(region)), None)

    def has_usage_in(self, region: str | None) -> bool:
        return any(row.region == region for row in self.usage())

    def last_day(self) -> date | None:
        return max((row.day for row in self.usage()), default=None)

    def complete_days(self) -> list[date]:
        """Return the days with usage, less the partial ones unless there are no others."""
        days = sorted({row.day for row in self.usage()})
        return days[:-PARTIAL_DAYS] or days

    def unused_in(self, month: BillMonth) -> list[UnusedCommitment]:
        """Return what each scope left unused in the month, over its complete days."""
        last_day = self.last_day()
        is_over = last_day is not None and (last_day + timedelta(days=1)).day == 1
        until = date.max if is_over else max(self.complete_days(), default=date.max)
        costs: dict[tuple[Commitment, str, str], Decimal] = defaultdict(Decimal)
        for row in month.unused_commitments:
            if row.day is None or row.day <= until:
                costs[row.commitment, row.region, row.family] += row.cost
        return [UnusedCommitment(*scope, cost) for scope, cost in sorted(costs.items())]

    def missing_columns(self) -> list[MissingColumn]:
        return sorted({column for month in self.months for column in month.missing_columns})

    def ebs_storage_cost(self) -> Decimal:
        return sum((month.ebs_storage_cost for month in self.months), Decimal(0))

    def storage_prices(self) -> dict[tuple[str, str], Decimal]:
        """Return the price of a GiB-month, by region and volume type."""
        return _rates(
            ((row.region, row.volume_type), row.rated_cost, row.rated_gib_months)
            for month in self.months
            for row in month.storage
        )

    def auto_mode_rates(self) -> dict[tuple[str, str], Decimal]:
        """Return the fee for an hour, by region and instance type."""
        return _rates(
            ((row.region, row.instance_type), row.cost, row.hours)
            for month in self.months
            for row in month.auto_mode_fees
        )

    def totals(self) -> Iterator[InstanceTotal]:
        days: dict[tuple[str, str, str, Purchase], list[InstanceUsage]] = defaultdict(list)
        for row in self.usage():
            days[row.region, row.instance_type, row.platform, row.purchase].append(row)
        for key, rows in sorted(days.items()):
            rated_hours = sum(row.rated_hours for row in rows)
            rated_cost = sum((row.rated_cost for row in rows), Decimal(0))
            yield InstanceTotal(
                *key,
                hours=sum((row.hours for row in rows), Decimal(0)),
                unblended_cost=sum((row.unblended_cost for row in rows), Decimal(0)),
                amortized_cost=sum((row.amortized_cost for row in rows), Decimal(0)),
                hourly_rate=round(rated_cost / rated_hours, 6) if rated_hours else None,
            )


def local_zone_group(zone: str | None) -> str | None:
    """Return us-west-2-lax-1 for us-west-2-lax-1a, and None for a region's own zone."""
    local = _LOCAL_ZONE.fullmatch(zone or "")
    return local[1] if local else None


def tells_rate(cost: Decimal, quantity: Decimal) -> bool:
    """Tell whether they give a rate: not so with a refund, or a price that no currency has."""
    return quantity * _LEAST_RATE < cost < quantity * _MOST_RATE


def _rates(
    rows: Iterable[tuple[tuple[str, str], Decimal, Decimal]],
) -> dict[tuple[str, str], Decimal]:
    costs: dict[tuple[str, str], Decimal] = defaultdict(Decimal)
    quantities: dict[tuple[str, str], Decimal] = defaultdict(Decimal)
    for key, cost, quantity in rows:
        costs[key] += cost
        quantities[key] += quantity
    priced = (key for key in sorted(costs) if tells_rate(costs[key], quantities[key]))
    return {key: round(costs[key] / quantities[key], 6) for key in priced}

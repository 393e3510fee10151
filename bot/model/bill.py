"""What the review needs of an AWS bill. Money is in the bill's currency, net of discounts."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import date
from decimal import Decimal
from typing import ClassVar, Literal

from bot.model.record import Record, Stored

Purchase = Literal["on_demand", "reserved", "savings_plan", "spot"]
Fact = Literal["currency", "instances", "platform", "reserved_rate"]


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


class BillSummary(Stored):
    FORMAT: ClassVar[str] = "nodeopt.bill"
    VERSION: ClassVar[int] = 1

    currency: str
    months: tuple[BillMonth, ...] = ()

    def usage(self) -> Iterator[InstanceUsage]:
        return (row for month in self.months for row in month.usage)

    def spend(self) -> Iterator[InstanceSpend]:
        return (row for month in self.months for row in month.spend)

    def missing_columns(self) -> list[MissingColumn]:
        return sorted({column for month in self.months for column in month.missing_columns})

    def ebs_storage_cost(self) -> Decimal:
        return sum((month.ebs_storage_cost for month in self.months), Decimal(0))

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

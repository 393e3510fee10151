"""What the review needs of an AWS bill. Money is in the bill's currency."""

from collections.abc import Iterator
from datetime import date
from decimal import Decimal
from typing import ClassVar, Literal

from bot.model.record import Stored

Purchase = Literal["on_demand", "reserved", "savings_plan", "spot"]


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
    # at the On-Demand rate for the rest, covered or not.
    rated_hours: Decimal
    rated_cost: Decimal


class InstanceSpend(Stored):
    """One day of one instance. Only a bill with resource ids has these."""

    day: date
    instance_id: str
    hours: Decimal
    amortized_cost: Decimal


class BillMonth(Stored):
    """AWS restates a month as a whole, so a newer copy replaces this one."""

    month: date  # its first day
    usage: tuple[InstanceUsage, ...] = ()
    spend: tuple[InstanceSpend, ...] = ()
    ebs_storage_cost: Decimal = Decimal(0)


class BillSummary(Stored):
    FORMAT: ClassVar[str] = "nodeopt.bill"
    VERSION: ClassVar[int] = 1

    currency: str
    months: tuple[BillMonth, ...] = ()

    def usage(self) -> Iterator[InstanceUsage]:
        return (row for month in self.months for row in month.usage)

    def spend(self) -> Iterator[InstanceSpend]:
        return (row for month in self.months for row in month.spend)

"""What AWS asks for Linux instances in shared tenancy, before any discount."""

from collections.abc import Iterator
from datetime import date
from decimal import Decimal
from typing import Literal

from msgspec import field

from bot.model.record import Stored
from bot.model.text import code

PriceSource = Literal["aws", "file", "built-in"]

_LEAST_HOURLY, _MOST_HOURLY = Decimal("1e-5"), Decimal(10_000)


def is_hourly_price(amount: Decimal) -> bool:
    return amount.is_finite() and _LEAST_HOURLY <= amount < _MOST_HOURLY


class ListPrice(Stored):
    """An hour of one instance type. None is a price that the list lacks."""

    instance_type: str
    on_demand: Decimal | None = None
    spot: Decimal | None = None  # the mean over the region's zones
    # By zone id, since the names of zones differ between accounts.
    spot_by_zone: dict[str, Decimal] = field(default_factory=dict)


class PriceList(Stored):
    source: PriceSource
    prices: tuple[ListPrice, ...]
    region: str | None = None  # None for a file, which is taken to be of the cluster's region
    as_of: date | None = None
    currency: str = "USD"
    storage: dict[str, Decimal] = field(default_factory=dict)  # a GiB-month, by EBS volume type

    def is_for(self, region: str | None) -> bool:
        """Tell whether these are the region's own prices, rather than a fallback."""
        return self.region in (None, region)

    def amounts(self) -> Iterator[Decimal]:
        yield from self.storage.values()
        for price in self.prices:
            yield from (amount for amount in (price.on_demand, price.spot) if amount is not None)
            yield from price.spot_by_zone.values()

    @property
    def title(self) -> str:
        if self.source == "file":
            return "the list prices in your file"
        origin = "built-in" if self.source == "built-in" else "AWS's"
        return f"{origin} list prices of {self.as_of} for {code(self.region or '')}"

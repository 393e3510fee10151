"""What AWS asks for Linux instances in shared tenancy, before any discount."""

from datetime import date
from decimal import Decimal
from typing import Literal

from msgspec import field

from bot.model.record import Stored

PriceSource = Literal["aws", "file", "built-in"]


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

    @property
    def title(self) -> str:
        if self.source == "file":
            return "the list prices in your file"
        origin = "built-in" if self.source == "built-in" else "AWS's"
        return f"{origin} list prices of {self.as_of} for {self.region}"

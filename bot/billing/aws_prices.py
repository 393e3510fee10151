"""Ask AWS for a region's list prices, as Karpenter does (providers/pricing/pricing.go)."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from datetime import datetime
from decimal import Decimal

import msgspec

from bot.billing import aws
from bot.model.bill import local_zone_group
from bot.model.errors import InputError
from bot.model.price_list import ListPrice, PriceList, is_hourly_price
from bot.model.record import Record

_LINUX = {
    "operatingSystem": "Linux",
    "preInstalledSw": "NA",
    "capacitystatus": "Used",
    "marketoption": "OnDemand",
}
_VIRTUAL = _LINUX | {"tenancy": "Shared", "productFamily": "Compute Instance"}
_METAL = _LINUX | {"tenancy": "Dedicated", "productFamily": "Compute Instance (bare metal)"}
_STORAGE = {"productFamily": "Storage"}
_SPOT_PRODUCTS = ["Linux/UNIX", "Linux/UNIX (Amazon VPC)"]
_CAUSES = {
    "AccessDeniedException": "access is denied. Allow pricing:GetProducts.",
    "UnauthorizedOperation": "access is denied. Allow ec2:DescribeSpotPriceHistory.",
    "AuthFailure": (
        "EC2 rejected the credentials. Sign in again, or enable the region for this account."
    ),
}


class _Dimension(Record, rename="camel"):
    price_per_unit: dict[str, Decimal]


class _Term(Record, rename="camel"):
    price_dimensions: dict[str, _Dimension]


class _Terms(Record, rename="pascal"):
    on_demand: dict[str, _Term] = msgspec.field(default_factory=dict)


class _Product(Record):
    attributes: dict[str, str]


class _PricedProduct(Record):
    product: _Product
    terms: _Terms = _Terms()


class _SpotPrice(Record, rename="pascal"):
    instance_type: str
    spot_price: Decimal
    timestamp: datetime
    availability_zone: str
    availability_zone_id: str = ""


def fetch_prices(region: str, now: datetime) -> PriceList:
    """Return the region's On-Demand and EBS prices, and each zone's Spot prices of `now`."""
    if region.startswith("us-gov-"):
        raise InputError(f"AWS has no price API in {region}. Give --prices a file.")
    endpoint, currency = (
        ("cn-northwest-1", "CNY") if region.startswith("cn-") else ("us-east-1", "USD")
    )
    name = f"AWS's prices for {region}"
    try:
        with aws.explained(name, _CAUSES):
            pricing = aws.client("pricing", endpoint)

            def products(attribute: str, where: Mapping[str, str]) -> dict[str, Decimal]:
                return dict(
                    _products(pricing, attribute, {"regionCode": region, **where}, currency)
                )

            on_demand = products("instanceType", _VIRTUAL) | products("instanceType", _METAL)
            if not on_demand:
                raise InputError(f"AWS lists no EC2 prices for {region}. Check the region's name.")
            storage = products("volumeApiName", _STORAGE)
            spot = _spot_prices(aws.client("ec2", region), now)
    except msgspec.DecodeError as error:
        raise InputError(f"Cannot read {name}: {error}. Give --prices a file.") from error
    prices = tuple(
        _list_price(instance_type, on_demand.get(instance_type), spot.get(instance_type, {}))
        for instance_type in sorted({*on_demand, *spot})
    )
    return PriceList("aws", prices, region, now.date(), currency, dict(sorted(storage.items())))


def _products(
    pricing: aws.Client, attribute: str, where: Mapping[str, str], currency: str
) -> Iterator[tuple[str, Decimal]]:
    """Yield each matching product's value of `attribute`, with its price."""
    filters = [{"Type": "TERM_MATCH", "Field": key, "Value": value} for key, value in where.items()]
    pages = pricing.get_paginator("get_products").paginate(ServiceCode="AmazonEC2", Filters=filters)
    for text in pages.search("PriceList[]"):
        offer = msgspec.json.decode(text, type=_PricedProduct)
        name = offer.product.attributes.get(attribute)
        for term in offer.terms.on_demand.values():
            for dimension in term.price_dimensions.values():
                price = dimension.price_per_unit.get(currency)
                if name and price and is_hourly_price(price):
                    yield name, price.normalize()


def _spot_prices(ec2: aws.Client, now: datetime) -> dict[str, dict[str, _SpotPrice]]:
    """Return the newest price of each type in each zone."""
    history = ec2.get_paginator("describe_spot_price_history")
    pages = history.paginate(ProductDescriptions=_SPOT_PRODUCTS, StartTime=now)
    rows = msgspec.convert(list(pages.search("SpotPriceHistory[]")), list[_SpotPrice])
    newest: dict[str, dict[str, _SpotPrice]] = defaultdict(dict)
    for row in sorted(rows, key=lambda row: row.timestamp):
        if is_hourly_price(row.spot_price) and not local_zone_group(row.availability_zone):
            newest[row.instance_type][row.availability_zone] = row
    return newest


def _list_price(name: str, on_demand: Decimal | None, zones: Mapping[str, _SpotPrice]) -> ListPrice:
    if not zones:
        return ListPrice(name, on_demand)
    mean = sum((row.spot_price for row in zones.values()), Decimal(0)) / len(zones)
    by_id = {row.availability_zone_id: row.spot_price for row in zones.values()}
    by_id.pop("", None)
    return ListPrice(name, on_demand, round(mean, 6), dict(sorted(by_id.items())))

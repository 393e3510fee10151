"""Hourly rates: the bill's, else list prices scaled by the bill, else an estimate by the core."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from decimal import Decimal
from enum import Enum
from functools import cached_property
from itertools import chain
from statistics import median

from bot.model.bill import BillSummary, InstanceUsage, tells_rate
from bot.model.nodes import CapacityType
from bot.model.price_list import PriceList
from bot.model.record import Record
from bot.scheduling.catalogue import Catalogue, InstanceType

HOURS_A_MONTH = 730
GIB_PER_VCPU = 9  # what a vCPU is taken to cost when the bill cannot tell

_RECENT_DAYS = 7
_AUTO_MODE_SHARE = Decimal("0.12")  # of the On-Demand price, where no bill shows the fee


class Basis(Enum):
    """Where a rate comes from, the most trusted first."""

    BILLED = "instance rates on your bill"
    SCALED = "list prices, scaled by what your bill pays against the list"
    LISTED = "list prices"
    FAMILY = "other sizes of the same family on your bill"
    TYPICAL_SPOT = "On-Demand list prices, less the median Spot discount"
    SOLVED = "per-core and per-GiB rates solved from sibling families on your bill"
    WEIGHED = f"a sibling family on your bill, weighing a vCPU as {GIB_PER_VCPU} GiB"

    @property
    def doubt(self) -> int:
        return list(Basis).index(self)


class Rate(Record):
    hourly: Decimal
    basis: Basis

    @property
    def monthly(self) -> Decimal:
        return self.hourly * HOURS_A_MONTH


class _Billed(Record):
    instance: InstanceType
    hours: Decimal
    cost: Decimal


def weight(instance: InstanceType) -> Decimal:
    return instance.vcpus * GIB_PER_VCPU + _gib(instance)


def cents(amount: Decimal) -> Decimal:
    return amount.quantize(Decimal("0.01"))


class Prices:
    """The rates of one platform in one region, or in a Local Zone, which has its own."""

    def __init__(
        self,
        bill: BillSummary | None,
        catalogue: Catalogue,
        region: str | None,
        platform: str,
        zone_group: str | None = None,
        price_list: PriceList | None = None,
        zone_id: str | None = None,
    ) -> None:
        months = bill.months if bill else ()
        billed = (month.local_usage if zone_group else month.usage for month in months)
        rows: dict[tuple[str, bool], list[InstanceUsage]] = defaultdict(list)
        for row in chain.from_iterable(billed):
            is_here = (row.region, row.platform) == (zone_group or region, platform)
            if is_here and tells_rate(row.rated_cost, row.rated_hours):
                rows[row.instance_type, row.purchase == "spot"].append(row)
        self._billed = {
            (name, spot): _recently(catalogue[name], usage)
            for (name, spot), usage in sorted(rows.items())
            if name in catalogue
        }
        self._listed: dict[tuple[str, bool], Decimal] = {}
        self._in_zone: dict[tuple[str, bool], Decimal] = {}
        if price_list and platform == "linux":  # the lists hold no licences
            for price in price_list.prices:
                for is_spot, hourly in ((False, price.on_demand), (True, price.spot)):
                    if hourly:
                        self._listed[price.instance_type, is_spot] = hourly
                if zone_id and zone_id in price.spot_by_zone:
                    self._in_zone[price.instance_type, True] = price.spot_by_zone[zone_id]
        # Only the bill can carry a list into another currency, or into a Local Zone.
        is_same_currency = not (bill and price_list) or bill.currency == price_list.currency
        self._list_stands_alone = is_same_currency and not zone_group
        is_own_list = self._list_stands_alone and price_list and price_list.is_for(region)
        self._own_source = price_list.source if price_list and is_own_list else None
        self._rates: dict[tuple[str, bool], Rate | None] = {}
        fees = bill.auto_mode_rates() if bill else {}
        self._fees = {
            catalogue[name]: fee
            for (at, name), fee in fees.items()
            if at == region and name in catalogue
        }

    def auto_mode_fee(self, instance: InstanceType) -> Decimal | None:
        """Return an hour of it. A type that has not paid it pays the same share of On-Demand."""
        if instance in self._fees:
            return self._fees[instance]
        paid = ((fee, self.rate(billed, "on-demand")) for billed, fee in self._fees.items())
        shares = [fee / rate.hourly for fee, rate in paid if rate]
        own = self.rate(instance, "on-demand")
        share = max(shares, default=_AUTO_MODE_SHARE if self._listed else None)
        return round(own.hourly * share, 6) if own and share else None

    def rate(self, instance: InstanceType, capacity_type: CapacityType) -> Rate | None:
        key = (instance.name, capacity_type == "spot")
        if key not in self._rates:
            self._rates[key] = self._best_rate(instance, key[1])
        return self._rates[key]

    def asked(self, instance: InstanceType, capacity_type: CapacityType) -> Decimal | None:
        """Return the hourly price that Karpenter compares: AWS's, before any discount.

        The account's rate stands in where the list is another region's, or its Spot prices are old.
        """
        rate, is_spot = self.rate(instance, capacity_type), capacity_type == "spot"
        if rate is None:
            return None
        if self._own_source is None or (is_spot and self._own_source == "built-in"):
            return rate.hourly
        return self._list_price(instance, is_spot) or rate.hourly / self._scales.get(
            (None, is_spot), 1
        )

    def _list_price(self, instance: InstanceType, is_spot: bool) -> Decimal | None:
        key = (instance.name, is_spot)
        return self._in_zone.get(key) or self._listed.get(key)

    def _best_rate(self, instance: InstanceType, is_spot: bool) -> Rate | None:
        if billed := self._billed.get((instance.name, is_spot)):
            return Rate(billed.cost / billed.hours, Basis.BILLED)
        listed = self._list_price(instance, is_spot)
        if listed and (rate := self._from_list(listed, instance, is_spot)):
            return rate
        estimate = _estimate(instance, self._billed_as(is_spot))
        if not is_spot or (estimate and estimate.basis is Basis.FAMILY):
            return estimate
        # Spot rates of different families move apart, so a sibling's tells the least.
        return self._typical_spot(instance) or estimate

    def _billed_as(self, is_spot: bool) -> list[_Billed]:
        return [billed for (_, spot), billed in self._billed.items() if spot == is_spot]

    def _from_list(self, listed: Decimal, instance: InstanceType, is_spot: bool) -> Rate | None:
        """Return what this account would pay for a list price."""
        # Regions and private agreements move a family's On-Demand prices together.
        scale = None if is_spot else self._scales.get((instance.family, False))
        scale = scale or self._scales.get((None, is_spot))
        if scale is None and is_spot and (on_demand := self._scales.get((None, False))):
            # A dearer region is dearer for Spot too, but a discount need not cover Spot.
            scale = max(on_demand, Decimal(1)) if self._list_stands_alone else on_demand
        if scale:
            return Rate(round(listed * scale, 8), Basis.SCALED)
        return Rate(listed, Basis.LISTED) if self._list_stands_alone else None

    @cached_property
    def _scales(self) -> dict[tuple[str | None, bool], Decimal]:
        """What the bill pays against the list: by family (None for all), and by Spot or not."""
        paid: dict[tuple[str | None, bool], Decimal] = defaultdict(Decimal)
        asked: dict[tuple[str | None, bool], Decimal] = defaultdict(Decimal)
        for (name, is_spot), billed in self._billed.items():
            if listed := self._listed.get((name, is_spot)):
                for family in (billed.instance.family, None):
                    paid[family, is_spot] += billed.cost
                    asked[family, is_spot] += billed.hours * listed
        return {key: paid[key] / asked[key] for key in paid}

    def _typical_spot(self, instance: InstanceType) -> Rate | None:
        """Return a Spot rate for a type that is newer than the list's Spot prices."""
        on_demand = self._listed.get((instance.name, False))
        if not (on_demand and self._spot_share) or instance.accelerated or instance.on_demand_only:
            return None
        rate = self._from_list(on_demand * self._spot_share, instance, is_spot=True)
        return Rate(rate.hourly, Basis.TYPICAL_SPOT) if rate else None

    @cached_property
    def _spot_share(self) -> Decimal | None:
        """The median of Spot over On-Demand in the list."""
        shares = [
            hourly / self._listed[name, False]
            for (name, is_spot), hourly in self._listed.items()
            if is_spot and (name, False) in self._listed
        ]
        return round(median(shares), 2) if shares else None


def _recently(instance: InstanceType, usage: list[InstanceUsage]) -> _Billed:
    # Reserved hours carry the public rate, which is before any discount.
    usage = [row for row in usage if row.purchase != "reserved"] or usage
    since = sorted({row.day for row in usage})[-_RECENT_DAYS:][0]
    recent = [row for row in usage if row.day >= since]
    hours, cost = sum(row.rated_hours for row in recent), sum(row.rated_cost for row in recent)
    return _Billed(instance, Decimal(hours), Decimal(cost))


def _estimate(instance: InstanceType, billed: Sequence[_Billed]) -> Rate | None:
    # Accelerators and bursting are not priced by the core.
    if instance.accelerated or instance.burstable:
        return None
    if family := [usage for usage in billed if usage.instance.family == instance.family]:
        return Rate(_by_weight(instance, family), Basis.FAMILY)
    siblings = [usage for usage in billed if _is_sibling(usage.instance, instance)]
    if not siblings:
        return None
    same_line = [usage for usage in siblings if _line(usage.instance) == _line(instance)]
    if solved := _solved(instance, same_line):
        return Rate(solved, Basis.SOLVED)
    nearest = min(siblings, key=lambda usage: _distance(usage.instance, instance)).instance
    family = [usage for usage in siblings if usage.instance.family == nearest.family]
    return Rate(_by_weight(instance, family), Basis.WEIGHED)


def _is_sibling(one: InstanceType, other: InstanceType) -> bool:
    related = one.category == other.category or one.generation == other.generation
    alike = (one.arch, extras_of(one)) == (other.arch, extras_of(other))
    return related and alike and one.ordinary and other.ordinary


def extras_of(instance: InstanceType) -> tuple[str, bool]:
    """Return what costs more than cores and memory: disks, a faster network, a speciality."""
    processor_first = instance.traits[:1] in ("a", "g", "i")
    return instance.traits[processor_first:], instance.category in ("c", "m", "r")


def _line(instance: InstanceType) -> tuple[str, str]:
    """Return the type's line. c6i, m6i and r6i are of one: they differ in memory alone."""
    return instance.generation, instance.traits


def _distance(one: InstanceType, other: InstanceType) -> tuple[bool, bool, int, bool, str]:
    generations = abs(int(one.generation or 0) - int(other.generation or 0))
    makers = one.cpu_manufacturer != other.cpu_manufacturer
    return one.traits != other.traits, makers, generations, one.category != other.category, one.name


def _by_weight(instance: InstanceType, billed: Iterable[_Billed]) -> Decimal:
    costs, weights = zip(
        *((usage.cost, usage.hours * weight(usage.instance)) for usage in billed), strict=True
    )
    return Decimal(sum(costs) * weight(instance) / sum(weights))


def _solved(instance: InstanceType, billed: Sequence[_Billed]) -> Decimal | None:
    """Solve for a rate from the two categories whose memory for each core is nearest the type's."""
    by_shape: dict[Decimal, list[_Billed]] = defaultdict(list)
    for usage in billed:
        by_shape[round(_gib(usage.instance) / usage.instance.vcpus, 0)].append(usage)
    wanted = _gib(instance) / instance.vcpus
    if len(by_shape) < 2:
        return None
    one, other = sorted(by_shape, key=lambda shape: (abs(shape - wanted), shape))[:2]

    def per_core(shape: Decimal) -> Decimal:
        cost = sum(usage.cost for usage in by_shape[shape])
        return cost / Decimal(sum(usage.hours * usage.instance.vcpus for usage in by_shape[shape]))

    per_gib = (per_core(one) - per_core(other)) / (one - other)
    bare_core = per_core(one) - per_gib * one
    if per_gib <= 0 or bare_core <= 0:  # Spot rates need not be that orderly
        return None
    return instance.vcpus * bare_core + _gib(instance) * per_gib


def _gib(instance: InstanceType) -> Decimal:
    return Decimal(instance.memory_mib) / 1024

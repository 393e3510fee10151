"""Hourly rates, from the bill and from nothing else."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from decimal import Decimal
from enum import Enum
from itertools import chain

from bot.model.bill import BillSummary, InstanceUsage, tells_rate
from bot.model.nodes import CapacityType
from bot.model.record import Record
from bot.scheduling.catalogue import Catalogue, InstanceType

HOURS_A_MONTH = 730
GIB_PER_VCPU = 9  # what a vCPU is taken to cost when the bill cannot tell

_RECENT_DAYS = 7


class Basis(Enum):
    """Where a rate comes from, the most trusted first."""

    BILLED = "instance rates on your bill"
    FAMILY = "other sizes of the same family on your bill"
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
    """Of one platform in one region, or in a Local Zone, which has rates of its own."""

    def __init__(
        self,
        bill: BillSummary | None,
        catalogue: Catalogue,
        region: str | None,
        platform: str,
        zone_group: str | None = None,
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
        self._rates: dict[tuple[str, bool], Rate | None] = {}
        fees = bill.auto_mode_rates() if bill else {}
        self._fees = {
            catalogue[name]: fee
            for (at, name), fee in fees.items()
            if at == region and name in catalogue
        }

    def auto_mode_fee(self, instance: InstanceType) -> Decimal | None:
        """An hour of it. For a type that has not paid it, the same share of the On-Demand rate."""
        if instance in self._fees:
            return self._fees[instance]
        paid = ((fee, self.rate(each, "on-demand")) for each, fee in self._fees.items())
        shares = [fee / rate.hourly for fee, rate in paid if rate]
        own = self.rate(instance, "on-demand")
        return round(own.hourly * max(shares), 6) if own and shares else None

    def rate(self, instance: InstanceType, capacity_type: CapacityType) -> Rate | None:
        key = (instance.name, capacity_type == "spot")
        if key not in self._rates:
            billed = self._billed.get(key)
            others = [each for (_, spot), each in self._billed.items() if spot == key[1]]
            self._rates[key] = (
                Rate(billed.cost / billed.hours, Basis.BILLED)
                if billed
                else _estimate(instance, others)
            )
        return self._rates[key]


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
    if family := [each for each in billed if each.instance.family == instance.family]:
        return Rate(_by_weight(instance, family), Basis.FAMILY)
    siblings = [each for each in billed if _is_sibling(each.instance, instance)]
    if not siblings:
        return None
    same_line = [each for each in siblings if _line(each.instance) == _line(instance)]
    if solved := _solved(instance, same_line):
        return Rate(solved, Basis.SOLVED)
    nearest = min((each.instance for each in siblings), key=lambda each: _distance(each, instance))
    family = [each for each in siblings if each.instance.family == nearest.family]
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
    """c6i, m6i and r6i are one line: they differ in memory alone."""
    return instance.generation, instance.traits


def _distance(one: InstanceType, other: InstanceType) -> tuple[bool, bool, int, bool, str]:
    generations = abs(int(one.generation or 0) - int(other.generation or 0))
    makers = one.cpu_manufacturer != other.cpu_manufacturer
    return one.traits != other.traits, makers, generations, one.category != other.category, one.name


def _by_weight(instance: InstanceType, billed: Iterable[_Billed]) -> Decimal:
    costs, weights = zip(*((b.cost, b.hours * weight(b.instance)) for b in billed), strict=True)
    return Decimal(sum(costs) * weight(instance) / sum(weights))


def _solved(instance: InstanceType, billed: Sequence[_Billed]) -> Decimal | None:
    """From the two categories whose memory for each core is nearest the type's."""
    by_shape: dict[Decimal, list[_Billed]] = defaultdict(list)
    for each in billed:
        by_shape[round(_gib(each.instance) / each.instance.vcpus, 0)].append(each)
    wanted = _gib(instance) / instance.vcpus
    if len(by_shape) < 2:
        return None
    one, other = sorted(by_shape, key=lambda shape: (abs(shape - wanted), shape))[:2]

    def per_core(shape: Decimal) -> Decimal:
        cost = sum(each.cost for each in by_shape[shape])
        return cost / Decimal(sum(each.hours * each.instance.vcpus for each in by_shape[shape]))

    per_gib = (per_core(one) - per_core(other)) / (one - other)
    bare_core = per_core(one) - per_gib * one
    if per_gib <= 0 or bare_core <= 0:  # Spot rates need not be that orderly
        return None
    return instance.vcpus * bare_core + _gib(instance) * per_gib


def _gib(instance: InstanceType) -> Decimal:
    return Decimal(instance.memory_mib) / 1024

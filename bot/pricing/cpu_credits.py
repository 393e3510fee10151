"""What burstable nodes pay for CPU credits, on top of their hourly rate."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from datetime import date
from decimal import Decimal

from bot.model.bill import BillSummary
from bot.scheduling.catalogue import Catalogue, InstanceType

_Family = tuple[str | None, str]  # a region, and a family in it


class CpuCredits:
    """The credits that were bought on some days of a bill."""

    def __init__(
        self, bill: BillSummary | None, catalogue: Catalogue, days: Collection[date]
    ) -> None:
        self._by_family: dict[_Family, Decimal] = defaultdict(Decimal)
        self._by_instance: dict[str, Decimal] = defaultdict(Decimal)
        self._vcpu_hours: dict[_Family, Decimal] = defaultdict(Decimal)
        self._hours: dict[str, Decimal] = defaultdict(Decimal)
        for month in bill.months if bill else ():
            for credit in month.cpu_credits:
                if credit.day in days and credit.cost > 0:
                    self._by_family[credit.region, credit.family] += credit.cost
                    self._by_instance[credit.instance_id] += credit.cost
        if bill is None or not self:
            return
        for usage in bill.usage():
            if usage.day in days and (instance := catalogue.get(usage.instance_type)):
                self._vcpu_hours[usage.region, instance.family] += usage.hours * instance.vcpus
        if "" not in self._by_instance:  # else an instance with no credits may have bought some
            for spend in bill.spend():
                if spend.day in days and spend.hours > 0:
                    self._hours[spend.instance_id] += spend.hours

    def __bool__(self) -> bool:
        return bool(self._by_family)

    def paid_by(self, instances: Mapping[str, InstanceType]) -> Decimal | None:
        """Return what these paid for a vCPU-hour, or None if the bill names none that can burst."""
        billed = {
            instance_id: instance.vcpus * self._hours[instance_id]
            for instance_id, instance in instances.items()
            if instance.burstable and instance_id in self._hours
        }
        if not billed:
            return None
        cost = sum(self._by_instance.get(instance_id, Decimal(0)) for instance_id in billed)
        return Decimal(cost) / sum(billed.values())

    def hourly(self, instance: InstanceType, region: str | None, paid: Decimal | None) -> Decimal:
        """Return an hour of a node's credits: at the rate `paid`, or else at its family's."""
        family = (region, instance.family)
        if paid is None and self._vcpu_hours.get(family, 0) > 0:
            paid = self._by_family.get(family, Decimal(0)) / self._vcpu_hours[family]
        return paid * instance.vcpus if paid and instance.burstable else Decimal(0)

"""The share of On-Demand hours that commitments covered in the bill's last week.

Which node a commitment lands on is an accident, so nodes take the share of their family.
"""

from collections import defaultdict
from decimal import Decimal

from bot.model.history import REVIEW_WINDOW
from bot.simulation.cluster import Cluster
from bot.simulation.once import once_per_cluster

_Scope = tuple[str | None, str | None]  # a region, and one family or all


class Coverage:
    def __init__(self, cluster: Cluster) -> None:
        months = cluster.bill.months if cluster.bill else ()
        newest = max(months, key=lambda month: month.month, default=None)
        unused = cluster.bill.unused_in(newest) if cluster.bill and newest else ()
        self.unused = sum((each.cost for each in unused), Decimal(0))
        self._all: dict[_Scope, Decimal] = defaultdict(Decimal)
        self._covered: dict[_Scope, Decimal] = defaultdict(Decimal)
        rows = [row for month in months for row in month.usage]
        days = set(sorted({row.day for row in rows})[-REVIEW_WINDOW.days :])
        for row in rows:
            instance = cluster.catalogue.get(row.instance_type)
            if instance and row.day in days and row.purchase != "spot":
                vcpu_hours = row.hours * instance.vcpus
                for scope in ((row.region, instance.family), (row.region, None)):
                    self._all[scope] += vcpu_hours
                    self._covered[scope] += vcpu_hours * (row.purchase != "on_demand")

    def share(self, region: str | None, family: str) -> Decimal | None:
        """The region's share, for a family that is not on the bill."""
        billed = (scope for scope in ((region, family), (region, None)) if self._all.get(scope))
        return next((self._covered[scope] / self._all[scope] for scope in billed), None)


coverage_of = once_per_cluster(Coverage)

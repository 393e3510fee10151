"""Which zones sell which instance types."""

import csv
from collections.abc import Collection
from functools import cache
from importlib.resources import files

from bot.model import keys
from bot.model.bill import local_zone_group
from bot.model.report import ClusterReport
from bot.scheduling.catalogue import InstanceType

FILE = "instance_zones.csv"


@cache
def zone_ids_by_type(region: str | None) -> dict[str, frozenset[str]]:
    """Return the region's zones that sell each type. Nothing, for a region that we lack."""
    with files(__package__).joinpath(FILE).open(encoding="utf-8") as file:
        rows = csv.reader(file)
        for column, heading in enumerate(next(rows)):
            name, _, prefix = heading.partition(" ")
            if name == region:
                return {row[0]: _zone_ids(prefix, row[column]) for row in rows}
    return {}


@cache
def _zone_ids(prefix: str, numbers: str) -> frozenset[str]:
    return frozenset(f"{prefix}-az{number}" for number in numbers)


class Availability:
    """The shipped offerings, corrected by the cluster's own nodes, which are newer."""

    def __init__(self, report: ClusterReport) -> None:
        self._sold = zone_ids_by_type(report.region)
        self._running = {(node.instance_type or "", node.zone) for node in report.nodes}
        # AWS brings a family to a region or a zone with all its sizes.
        self._new_families = {
            name.partition(".")[0] for name, _ in self._running if not self._sold.get(name, True)
        }
        ids = {
            node.zone: node.labels[keys.ZONE_ID]
            for node in report.nodes
            if keys.ZONE_ID in node.labels
        }
        for node_class in (*report.node_classes, *report.auto_mode_classes):
            ids |= {zone: zone_id for zone, zone_id in node_class.zones.items() if zone_id}
        listed = frozenset().union(*set(self._sold.values()))
        # Zone names differ between accounts, so a zone without an id is judged as its region.
        self._ids = {zone: zone_id for zone, zone_id in ids.items() if zone_id in listed}
        for name, zone in self._running:
            # So is a zone that runs what the region sold only elsewhere: it has grown since.
            if self._sold.get(name) and self._ids.get(zone) not in self._sold[name]:
                self._ids.pop(zone, None)

    def may_sell(self, instance: InstanceType, zone: str | None) -> bool:
        """Tell whether the zone sells the type, or nothing shows that it does not."""
        if not self._is_listed(instance):
            return True
        sold = self._sold[instance.name]
        return self._ids[zone] in sold if zone in self._ids else bool(sold)

    def may_sell_in_all(self, instance: InstanceType, zones: Collection[str | None]) -> bool:
        if not self._is_listed(instance):
            return True
        ordinary = [zone for zone in zones if not local_zone_group(zone)]
        unseen = [zone for zone in ordinary if (instance.name, zone) not in self._running]
        if unseen and len(self._sold[instance.name]) < len(ordinary):
            return False
        return all(self.may_sell(instance, zone) for zone in zones)

    def is_unknown(self, instance: InstanceType, zone: str | None) -> bool:
        """Tell whether the data lacks the type, the region or the zone, and no node fills in."""
        if local_zone_group(zone):
            return (instance.name, zone) not in self._running
        return not (
            self._is_listed(instance) or any(name == instance.name for name, _ in self._running)
        )

    def _is_listed(self, instance: InstanceType) -> bool:
        return instance.name in self._sold and instance.family not in self._new_families

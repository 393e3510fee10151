"""The EBS volume behind each PersistentVolume, and what a month of it costs."""

from collections import defaultdict
from decimal import Decimal

from bot.model import keys
from bot.model.bill import BillSummary, VolumeSpend, tells_rate
from bot.model.report import ClusterReport, StorageClass, Volume
from bot.pricing.disks import Disk, DiskPrices, whole_gib


class VolumePrices:
    """A cluster's EBS volumes, with what the report and the bill tell of each."""

    def __init__(self, report: ClusterReport, bill: BillSummary | None, prices: DiskPrices) -> None:
        self.by_name = {
            volume.name: volume for volume in report.volumes if volume.driver in keys.EBS_DRIVERS
        }
        self.claims = {
            claim.volume: claim
            for claim in report.claims
            if claim.volume and claim.phase == "Bound"
        }
        self._prices = prices
        self._class_types = {
            storage_class.name: type_made_by(storage_class)
            for storage_class in report.storage_classes
        }
        self._lines: dict[str | None, list[VolumeSpend]] = {}  # of each volume's last month
        self._billed_ids: set[str | None] = set()  # in the last month that names volumes
        self._billed_types: set[str] = set()  # likewise
        for month in sorted(bill.months if bill else (), key=lambda month: month.month):
            lines: dict[str | None, list[VolumeSpend]] = defaultdict(list)
            for line in month.volumes:
                if tells_rate(line.cost, line.gib_months):
                    lines[line.volume_id].append(line)
            self._lines |= lines
            self._billed_ids = set(lines) or self._billed_ids
            types = {row.volume_type for row in month.storage if row.region == report.region}
            self._billed_types = types or self._billed_types

    def disk_of(self, volume: Volume) -> Disk | None:
        """Return the volume as EBS has it, or None if nothing tells its type."""
        volume_type = volume.volume_type or self._type_of(volume)
        if volume_type is None:
            return None
        return Disk(volume_type, whole_gib(volume.size_bytes), volume.iops, volume.throughput_mibps)

    def monthly(self, volume: Volume) -> Decimal | None:
        """Return a month of the volume, or None if that is unknown."""
        disk = self.disk_of(volume)
        # A PersistentVolume outlives an EBS volume that someone has deleted in EC2.
        may_be_gone = volume.released and self._billed_ids and volume.handle not in self._billed_ids
        return None if disk is None or may_be_gone else self.monthly_as(volume, disk)

    def monthly_as(self, volume: Volume | None, disk: Disk) -> Decimal | None:
        """Return a month of the volume as this disk: at its own lines' rate, else at the type's."""
        lines = self._lines.get(volume.handle, ()) if volume else ()
        own = (
            line.cost / line.gib_months for line in lines if line.volume_type == disk.volume_type
        )
        return self._prices.monthly(disk, next(own, None))

    def _type_of(self, volume: Volume) -> str | None:
        """Return the volume's type. The bill comes first, since it may differ from its class's."""
        claim = self.claims.get(volume.name)
        storage_class = volume.storage_class or (claim.storage_class if claim else None)
        made_as = self._class_types.get(storage_class or "")
        if billed := {line.volume_type for line in self._lines.get(volume.handle, ())}:
            # Two types in one month mean a change, and nobody changes a volume to gp2.
            return min(billed, key=lambda name: (name == "gp2", name == made_as, name))
        has_left_gp2 = made_as == "gp2" and self._billed_types and made_as not in self._billed_types
        return None if volume.attributes_class or has_left_gp2 else made_as


def type_made_by(storage_class: StorageClass) -> str | None:
    default = "gp3" if storage_class.provisioner in keys.EBS_DRIVERS else None
    return storage_class.volume_type.lower() if storage_class.volume_type else default

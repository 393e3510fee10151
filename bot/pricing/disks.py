"""EBS volumes: which ones a node has, and what a month of one costs."""

import math
from collections.abc import Iterable
from decimal import Decimal

from bot.model.bill import BillSummary
from bot.model.karpenter import BlockDevice, NodeClass
from bot.model.nodes import Node
from bot.model.price_list import PriceList
from bot.model.quantity import GIB
from bot.model.record import Record
from bot.model.resources import EPHEMERAL_STORAGE
from bot.scheduling.catalogue import InstanceType

# USD a month in us-east-1. Another region's are scaled from these.
_GIB = {
    "gp2": Decimal("0.10"),
    "gp3": Decimal("0.08"),
    "io1": Decimal("0.125"),
    "io2": Decimal("0.125"),
    "st1": Decimal("0.045"),
    "sc1": Decimal("0.015"),
    "standard": Decimal("0.05"),
}
_IOPS = {"gp3": Decimal("0.005"), "io1": Decimal("0.065"), "io2": Decimal("0.065")}
_GP3_MIBPS = Decimal("0.04")
GP3_FREE_IOPS, GP3_FREE_MIBPS = 3000, 125
_GP2_IOPS_A_GIB, _GP2_MOST_IOPS = 3, 16_000
_GP2_SLOW_GIB, _GP2_MOST_MIBPS = 170, 250  # a larger volume reaches that throughput

# What a mapping without a type is taken for: the cheaper, so that no saving rests on the guess.
_ASSUMED_TYPE = "gp3"
# GiB by device, the pods' last (karpenter-provider-aws, amifamily: DefaultBlockDeviceMappings).
_LINUX_GIB = 20
_FAMILY_DISKS = {
    "AL2": {"/dev/xvda": _LINUX_GIB},
    "AL2023": {"/dev/xvda": _LINUX_GIB},
    "Bottlerocket": {"/dev/xvda": 4, "/dev/xvdb": _LINUX_GIB},
    "Windows": {"/dev/sda1": 50},
}
_AUTO_MODE_DISKS = {"/dev/xvda": 4, "ephemeralStorage": 80}


class Disk(Record):
    """One EBS volume. None is the IOPS or throughput that its type includes."""

    volume_type: str
    gib: int
    iops: int | None = None
    throughput_mibps: int | None = None


class DiskPrices:
    """A region's EBS rates: the bill's, else the list's, scaled to the bill if there is one."""

    def __init__(
        self, bill: BillSummary | None, price_list: PriceList | None, region: str | None
    ) -> None:
        billed = bill.storage_prices() if bill else {}
        self._by_gib = {kind: price for (at, kind), price in billed.items() if at == region}
        self._has_list = price_list is not None
        if price_list is None:
            return
        listed = _GIB | price_list.storage if price_list.currency == "USD" else price_list.storage
        scales = [price / listed[kind] for kind, price in self._by_gib.items() if kind in listed]
        if scales or bill is None:
            scale = sum(scales) / len(scales) if scales else 1
            scaled = {kind: round(price * Decimal(scale), 6) for kind, price in listed.items()}
            self._by_gib = scaled | self._by_gib

    def __bool__(self) -> bool:
        return bool(self._by_gib)

    def monthly(self, disk: Disk, own_rate: Decimal | None = None) -> Decimal | None:
        """Return a month of the volume, with its IOPS and throughput. None without a rate."""
        by_gib = own_rate or self._by_gib.get(disk.volume_type)
        if by_gib is None:
            return None
        speed = _speed_at_list(disk)
        if not speed:
            return disk.gib * by_gib
        # A bill's summary has no rates for speed, so they follow the type's rate for a GiB.
        return (
            disk.gib * by_gib + speed * by_gib / _GIB[disk.volume_type] if self._has_list else None
        )

    def total(self, disks: Iterable[Disk]) -> Decimal | None:
        costs = [self.monthly(disk) for disk in disks]
        return None if None in costs else sum(filter(None, costs), Decimal(0))


def _speed_at_list(disk: Disk) -> Decimal:
    iops, mibps = disk.iops or 0, 0
    if disk.volume_type == "gp3":
        iops = max(iops - GP3_FREE_IOPS, 0)
        mibps = max((disk.throughput_mibps or 0) - GP3_FREE_MIBPS, 0)
    return iops * _IOPS.get(disk.volume_type, 0) + mibps * _GP3_MIBPS


def speed_of(disk: Disk) -> tuple[int, int]:
    """Return the most IOPS and MiB/s of a gp2 or gp3 volume. A small gp2 bursts to about gp3's."""
    if disk.volume_type != "gp2":
        return disk.iops or GP3_FREE_IOPS, disk.throughput_mibps or GP3_FREE_MIBPS
    iops = min(max(disk.gib * _GP2_IOPS_A_GIB, GP3_FREE_IOPS), _GP2_MOST_IOPS)
    return iops, _GP2_MOST_MIBPS if disk.gib > _GP2_SLOW_GIB else GP3_FREE_MIBPS


def as_gp3(disk: Disk) -> Disk:
    """Return a gp2 volume as an equally fast gp3 if that is cheaper, and any other as it is."""
    if disk.volume_type != "gp2":
        return disk
    iops, mibps = speed_of(disk)
    gp3 = Disk(
        "gp3",
        disk.gib,
        iops if iops > GP3_FREE_IOPS else None,
        mibps if mibps > GP3_FREE_MIBPS else None,
    )
    return gp3 if _speed_at_list(gp3) < disk.gib * (_GIB["gp2"] - _GIB["gp3"]) else disk


def disks_of_class(node_class: NodeClass, auto_mode: bool) -> tuple[Disk, ...] | None:
    """Return each node's disks, or None where only its AMI or its nodes could tell."""
    family = "Windows" if node_class.ami_family.startswith("Windows") else node_class.ami_family
    sizes = _AUTO_MODE_DISKS if auto_mode else _FAMILY_DISKS.get(family, {})
    devices = node_class.block_devices
    if devices is None and node_class.disk_bytes:  # an older agent tells only the pods' disk
        devices = (BlockDevice(next(reversed(sizes), ""), node_class.disk_bytes),)
    if devices is None and not (auto_mode or node_class.digests):  # the report lacks the class
        return None
    disks = {name: Disk(_ASSUMED_TYPE, gib) for name, gib in sizes.items()}
    for device in devices or ():
        # Without a size, a volume is as large as its snapshot.
        gib = whole_gib(device.size_bytes) if device.size_bytes else sizes.get(device.name)
        if gib:
            volume_type = device.volume_type or _ASSUMED_TYPE
            disks[device.name] = Disk(volume_type, gib, device.iops, device.throughput_mibps)
    return tuple(disks.values()) or None


def disks_seen_on(node: Node, instance: InstanceType | None) -> tuple[Disk, ...]:
    """Return the disk that a node's kubelet reports. On an instance store, that is not EBS."""
    size_bytes = node.capacity.amounts().get(EPHEMERAL_STORAGE, 0)
    is_ebs = size_bytes and instance and not instance.local_nvme_gb
    return (Disk(_ASSUMED_TYPE, whole_gib(size_bytes) if is_ebs else _LINUX_GIB),)


def whole_gib(size_bytes: int) -> int:
    return math.ceil(size_bytes / GIB)

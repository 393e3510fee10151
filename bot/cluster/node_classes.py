"""EC2NodeClasses, and the NodeClasses of EKS Auto Mode."""

import hashlib
from typing import Any

import msgspec
from msgspec import field
from msgspec.structs import replace

from bot.cluster.gitops import deploy_marks
from bot.cluster.requests import Quantities
from bot.cluster.schema import (
    Condition,
    Expression,
    Object,
    Schema,
    Time,
    conditions,
    plausible,
    requirements,
    without_nulls,
)
from bot.model.karpenter import Ami, BlockDevice, CapacityReservation, Kubelet, NodeClass, Subnet
from bot.model.nodes import StatusCondition
from bot.model.quantity import to_units
from bot.model.record import Record
from bot.model.text import clipped

_AMI_FAMILIES = {"al2": "AL2", "al2023": "AL2023", "bottlerocket": "Bottlerocket"}
# The device that holds the kubelet's files. A custom AMI is taken to use its last one.
_POD_DEVICES = {
    "AL2": "/dev/xvda",
    "AL2023": "/dev/xvda",
    "Bottlerocket": "/dev/xvdb",
    "Ubuntu": "/dev/sda1",
    "Windows": "/dev/sda1",
}
_METADATA_OPTIONS = {
    "httpEndpoint": "enabled",
    "httpProtocolIPv6": "disabled",
    "httpTokens": "required",
}


class KubeletSchema(Schema):
    max_pods: int | str | None = None  # a string is an expression, which we cannot evaluate
    pods_per_core: int | None = None
    kube_reserved: Quantities = field(default_factory=dict)
    system_reserved: Quantities = field(default_factory=dict)
    eviction_hard: Quantities = field(default_factory=dict)

    def kubelet(self) -> Kubelet:
        return Kubelet(
            self.max_pods if isinstance(self.max_pods, int) else None,
            self.pods_per_core,
            *(
                {name: str(value) for name, value in values.items()}
                for values in (self.kube_reserved, self.system_reserved, self.eviction_hard)
            ),
        )


def digest(value: object) -> str:
    return hashlib.sha256(_encoded(value)).hexdigest()[:16]


def _encoded(value: object) -> bytes:
    return msgspec.json.encode(value, order="sorted")


def _sorted(value: object) -> object:
    """Sort every list in the value, since Karpenter's hash ignores their order."""
    if isinstance(value, dict):
        return {key: _sorted(entry) for key, entry in value.items()}
    return sorted(map(_sorted, value), key=_encoded) if isinstance(value, list) else value


class _AmiTerm(Schema):
    alias: str = ""


class _Ebs(Schema):
    volume_size: str | None = None
    volume_type: str | None = None
    iops: int | None = None
    throughput: int | None = None


class _BlockDeviceMapping(Schema):
    device_name: str = ""
    root_volume: bool = False
    ebs: _Ebs = _Ebs()

    def device(self) -> BlockDevice:
        ebs = self.ebs
        return BlockDevice(
            name=self.device_name,
            size_bytes=to_units(ebs.volume_size) if ebs.volume_size else None,
            volume_type=ebs.volume_type,
            iops=ebs.iops,
            throughput_mibps=ebs.throughput,
            root_volume=self.root_volume,
        )


class _NodeClassSpec(Schema):
    ami_family: str | None = None
    ami_selector_terms: tuple[_AmiTerm, ...] = ()
    kubelet: KubeletSchema = field(default_factory=KubeletSchema)
    block_device_mappings: tuple[_BlockDeviceMapping, ...] = ()
    instance_store_policy: str = ""
    metadata_options: dict[str, str | int] = field(default_factory=dict)
    ip_prefix_count: int | None = None

    @property
    def alias(self) -> str | None:
        return next((term.alias for term in self.ami_selector_terms if term.alias), None)

    @property
    def family(self) -> str:
        alias = (self.alias or "custom").partition("@")[0]
        return self.ami_family or _AMI_FAMILIES.get(alias, alias.title())

    @property
    def release(self) -> str | None:
        versions = (term.alias.partition("@")[2] for term in self.ami_selector_terms)
        return next((version for version in versions if version not in ("", "latest")), None)

    def disk_bytes(self) -> int | None:
        """Return the size of the volume that pods write to (instancetype/types.go)."""
        devices = self.block_device_mappings
        name = _POD_DEVICES.get("Windows" if self.family.startswith("Windows") else self.family)
        roots = [device for device in devices if device.root_volume and device.ebs.volume_size]
        candidates = roots or [device for device in devices if name in (None, device.device_name)]
        size = candidates[-1].ebs.volume_size if candidates else None
        return to_units(size) if size else None


class _SubnetStatus(Schema):
    id: str = ""
    zone: str = ""
    zone_id: str = field(default="", name="zoneID")


class _AmiStatus(Schema):
    id: str = ""
    requirements: tuple[Expression, ...] = ()


class _ReservationStatus(Schema):
    id: str = ""
    instance_type: str = ""
    availability_zone: str = ""
    reservation_type: str = "default"
    state: str = "active"
    end_time: Time | None = None

    def reservation(self) -> CapacityReservation:
        return CapacityReservation(
            id=self.id,
            instance_type=self.instance_type,
            zone=self.availability_zone,
            type=self.reservation_type,
            state=self.state,
            ends_at=plausible(self.end_time),
        )


class _ClassCondition(Condition):
    message: str = ""  # its reason alone is often just NodeClassNotReady

    def condition(self) -> StatusCondition:
        return replace(super().condition(), message=clipped(self.message))


class _NodeClassStatus(Schema):
    conditions: tuple[_ClassCondition, ...] = ()
    amis: tuple[_AmiStatus, ...] = ()
    subnets: tuple[_SubnetStatus, ...] = ()
    capacity_reservations: tuple[_ReservationStatus, ...] = ()


class _ClassObject(Object):
    spec: dict[str, Any]  # whole, because a field that we do not know drifts nodes too
    status: _NodeClassStatus = _NodeClassStatus()

    def _common(self, defaults: dict[str, Any]) -> NodeClass:
        """Return what both kinds have. With `defaults`, a manifest and its live object agree."""
        status = self.status
        return NodeClass(
            name=self.metadata.name,
            zones={subnet.zone: subnet.zone_id for subnet in status.subnets if subnet.zone},
            marks=deploy_marks(self.metadata),
            digests={
                name: digest(_sorted(without_nulls(value)))
                for name, value in sorted((self.spec | defaults).items())
                if value is not None
            },
            conditions=conditions(status.conditions),
            amis=tuple(Ami(ami.id, requirements(ami.requirements)) for ami in status.amis),
            subnets=tuple(Subnet(net.id, net.zone, net.zone_id) for net in status.subnets),
            capacity_reservations=tuple(
                entry.reservation() for entry in status.capacity_reservations
            ),
        )


class NodeClassObject(_ClassObject):
    api_version: str = "karpenter.k8s.aws/v1"

    def record(self) -> NodeClass:
        spec = msgspec.convert(without_nulls(self.spec), _NodeClassSpec)
        hops = {"httpPutResponseHopLimit": 2 if self.api_version.endswith("v1beta1") else 1}
        defaults: dict[str, str | int] = {**_METADATA_OPTIONS, **hops}
        options = defaults | spec.metadata_options
        return replace(
            self._common({"amiFamily": spec.family, "metadataOptions": options}),
            ami_family=spec.family,
            kubelet=spec.kubelet.kubelet(),
            disk_bytes=spec.disk_bytes(),
            uses_instance_store=spec.instance_store_policy == "RAID0",
            ami_release=spec.release,
            ami_alias=spec.alias,
            ip_prefix_count=spec.ip_prefix_count,
            block_devices=tuple(mapping.device() for mapping in spec.block_device_mappings),
            metadata_options={name: options[name] for name in defaults},
        )


class _EphemeralStorage(Schema):
    size: str = "80Gi"
    iops: int | None = None
    throughput: int | None = None


class _AutoModeSpec(Schema):
    ephemeral_storage: _EphemeralStorage = _EphemeralStorage()


class AutoModeClass(Record):
    node_class: NodeClass


class AutoModeClassObject(_ClassObject):
    def record(self) -> AutoModeClass:
        storage = msgspec.convert(without_nulls(self.spec), _AutoModeSpec).ephemeral_storage
        size_bytes = to_units(storage.size)
        disk = BlockDevice("ephemeralStorage", size_bytes, None, storage.iops, storage.throughput)
        node_class = replace(
            self._common({}),
            ami_family="Bottlerocket",
            disk_bytes=size_bytes,
            block_devices=(disk,),
            metadata_options={},
        )
        return AutoModeClass(node_class)

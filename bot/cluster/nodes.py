"""Nodes, their limits on attached volumes, and namespaces."""

from datetime import datetime

from msgspec import field

from bot.cluster.requests import Quantities
from bot.cluster.schema import Condition, Object, Schema, TaintSchema, conditions, only, taints
from bot.model import keys
from bot.model.nodes import Node
from bot.model.record import Record
from bot.model.resources import Resources

_ANNOTATIONS = {keys.DO_NOT_DISRUPT, keys.SCALE_DOWN_DISABLED}


class _NodeSpec(Schema):
    provider_id: str = field(default="", name="providerID")
    taints: tuple[TaintSchema, ...] = ()
    unschedulable: bool = False


class _NodeInfo(Schema):
    kubelet_version: str = ""
    os_image: str = ""


class _NodeStatus(Schema):
    node_info: _NodeInfo = _NodeInfo()
    capacity: Quantities = field(default_factory=dict)
    allocatable: Quantities = field(default_factory=dict)
    conditions: tuple[Condition, ...] = ()


class NodeObject(Object):
    spec: _NodeSpec = _NodeSpec()
    status: _NodeStatus = field(default_factory=_NodeStatus)

    def record(self) -> Node:
        true = [
            condition.type for condition in self.status.conditions if condition.status == "True"
        ]
        instance = self.spec.provider_id.rpartition("/")[2]
        return Node(
            name=self.metadata.name,
            labels=self.metadata.labels,
            allocatable=Resources.parse(self.status.allocatable or self.status.capacity),
            capacity=Resources.parse(self.status.capacity),
            annotations=only(_ANNOTATIONS, self.metadata.annotations),
            taints=taints(self.spec.taints),
            instance_id=instance if instance.startswith("i-") else None,
            ready="Ready" in true,
            cordoned=self.spec.unschedulable,
            pressures=tuple(sorted(name for name in true if name.endswith("Pressure"))),
            created_at=self.metadata.creation_timestamp,
            deleted_at=self.metadata.deletion_timestamp,
            kubelet_version=self.status.node_info.kubelet_version or None,
            os_image=self.status.node_info.os_image or None,
            faults=conditions(filter(_is_fault, self.status.conditions)),
        )

    def heartbeat(self) -> datetime | None:
        """Return when the kubelet last reported, if the node is Ready."""
        ready = (
            condition
            for condition in self.status.conditions
            if (condition.type, condition.status) == ("Ready", "True")
        )
        return next((condition.last_heartbeat_time for condition in ready), None)

    def seen_at(self) -> datetime | None:
        beats = (condition.last_heartbeat_time for condition in self.status.conditions)
        return max(filter(None, beats), default=self.metadata.creation_timestamp)


def _is_fault(condition: Condition) -> bool:
    """Tell a bad condition. Ready and KernelReady should be true, and DiskPressure should not."""
    return condition.type.endswith("Ready") != (condition.status == "True")


class AttachLimits(Record):
    node: str
    by_driver: dict[str, int]


class _Allocatable(Schema):
    count: int | None = None


class _Driver(Schema):
    name: str
    allocatable: _Allocatable = _Allocatable()


class _CSINodeSpec(Schema):
    drivers: tuple[_Driver, ...] = ()


class CSINodeObject(Object):
    spec: _CSINodeSpec = _CSINodeSpec()

    def record(self) -> AttachLimits:
        counts = ((driver.name, driver.allocatable.count) for driver in self.spec.drivers)
        return AttachLimits(
            self.metadata.name, {name: count for name, count in counts if count is not None}
        )


class Namespace(Record):
    name: str
    labels: dict[str, str]


class NamespaceObject(Object):
    def record(self) -> Namespace:
        return Namespace(self.metadata.name, self.metadata.labels)

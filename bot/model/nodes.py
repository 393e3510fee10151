"""Nodes, their taints and their conditions."""

import re
from datetime import datetime
from typing import Literal

from msgspec import field

from bot.model import keys
from bot.model.record import Stored
from bot.model.resources import Resources

CapacityType = Literal["on-demand", "spot", "reserved"]

_CAPACITY_TYPES: dict[str, CapacityType] = {"spot": "spot", "reserved": "reserved"}


def pool_identity(name: str) -> str:
    """Return the name without Terraform's suffix, which changes whenever a group is replaced."""
    # A timestamp and a counter, or random digits: the provider's own parser takes any 26.
    return re.sub(r"-?[0-9a-f]{26}$", "", name) or name


class Taint(Stored):
    key: str
    effect: str
    value: str = ""

    def __str__(self) -> str:
        return f"{self.key}{'=' if self.value else ''}{self.value}:{self.effect}"


class StatusCondition(Stored):
    type: str
    status: str  # True, False or Unknown
    reason: str = ""
    since: datetime | None = None
    # Only a node class's. That of a failed launch may quote anything, such as user data.
    message: str = ""


class Node(Stored):
    name: str
    labels: dict[str, str]
    allocatable: Resources
    capacity: Resources = Resources()
    annotations: dict[str, str] = field(default_factory=dict)  # only those that autoscalers read
    taints: tuple[Taint, ...] = ()
    attach_limits: dict[str, int] = field(default_factory=dict)  # volumes, by CSI driver
    instance_id: str | None = None
    ready: bool = True
    cordoned: bool = False
    pressures: tuple[str, ...] = ()  # conditions such as DiskPressure
    created_at: datetime | None = None
    deleted_at: datetime | None = None
    kubelet_version: str | None = None
    os_image: str | None = None  # such as "Bottlerocket OS 1.42.0 (aws-k8s-1.33)"
    # The conditions that show a fault, such as Ready=Unknown. None in format 1.
    faults: tuple[StatusCondition, ...] | None = None

    @property
    def node_pool(self) -> str | None:
        return self.labels.get(keys.NODE_POOL)

    @property
    def node_group(self) -> str | None:
        return None if self.node_pool else self.labels.get(keys.NODE_GROUP)

    @property
    def pool(self) -> str | None:
        return self.node_pool or self.node_group

    @property
    def instance_type(self) -> str | None:
        return self._label(keys.INSTANCE_TYPE)

    @property
    def zone(self) -> str | None:
        return self._label(keys.ZONE)

    @property
    def region(self) -> str | None:
        return self._label(keys.REGION)

    @property
    def capacity_type(self) -> CapacityType:
        label = self.labels.get(keys.CAPACITY_TYPE) or self.labels.get(keys.GROUP_CAPACITY_TYPE, "")
        return _CAPACITY_TYPES.get(label.lower(), "on-demand")

    def _label(self, key: str) -> str | None:
        if key in self.labels:
            return self.labels[key]
        spellings = (alias for alias, standard in keys.ALIASES.items() if standard == key)
        return next((self.labels[alias] for alias in spellings if alias in self.labels), None)

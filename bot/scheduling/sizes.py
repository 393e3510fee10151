"""What a new node of a type would offer to pods."""

import math
from collections.abc import Iterable, Mapping, Sequence
from fractions import Fraction
from functools import cached_property

from bot.model import keys
from bot.model.karpenter import NodeClass
from bot.model.nodes import Node
from bot.model.quantity import GIB, MIB, parse_quantity
from bot.model.resources import EPHEMERAL_STORAGE, Resources, amount_of
from bot.scheduling.catalogue import Catalogue, InstanceType

# Karpenter's providers/instancetype/types.go, which follows the EKS AMI's kubelet.
_CPU_RESERVED = ((1, 60), (1, 10), (2, 5), (math.inf, 2.5))  # cores, and millicores of each
_VM_OVERHEAD = Fraction(75, 1000)
_GRAVITON_RESERVED_MIB = 64
_DEFAULT_DISK_BYTES = 20 * GIB
_DEVICES = {"nvidia": "nvidia.com/gpu", "amd": "amd.com/gpu", "aws": "aws.amazon.com/neuron"}


def by_formula(
    instance: InstanceType,
    node_class: NodeClass,
    reserved_interfaces: int = 0,
    memory_capacity: int | None = None,
) -> Resources:
    """Allocatable resources after the kubelet's reservations."""
    kubelet, bottlerocket = node_class.kubelet, node_class.ami_family == "Bottlerocket"
    slots = kubelet.max_pods or instance.pod_slots(reserved_interfaces)
    if kubelet.pods_per_core and not bottlerocket:
        slots = min(slots, kubelet.pods_per_core * instance.vcpus)
    on_store = node_class.uses_instance_store and instance.local_nvme_gb * 10**9
    capacity = {
        "cpu": instance.vcpus * 1000,
        "memory": memory_capacity or _estimated_memory(instance),
        EPHEMERAL_STORAGE: on_store or node_class.disk_bytes or _DEFAULT_DISK_BYTES,
    }
    kube_reserved = {
        "cpu": _reserved_cpu_millis(instance.vcpus),
        # Amazon Linux reserves for the interface limit even when maxPods overrides it.
        "memory": (11 * (slots if bottlerocket else instance.pod_slots()) + 255) * MIB,
        EPHEMERAL_STORAGE: GIB,
    } | _amounts(kubelet.kube_reserved, capacity)
    signals = {"memory": "memory.available", EPHEMERAL_STORAGE: "nodefs.available"}
    thresholds = {"memory.available": "100Mi", "nodefs.available": "10%"} | kubelet.eviction_hard
    eviction = _amounts({name: thresholds[signal] for name, signal in signals.items()}, capacity)
    reserved = (kube_reserved, _amounts(kubelet.system_reserved, capacity), eviction)
    left = {name: max(n - sum(r.get(name, 0) for r in reserved), 0) for name, n in capacity.items()}
    devices = {
        _DEVICES.get(instance.gpu_manufacturer): instance.gpu_count,
        _DEVICES.get(instance.accelerator_manufacturer): instance.accelerator_count,
    }
    return Resources.of(left | {"pods": slots} | {name: n for name, n in devices.items() if name})


class NodeSizes:
    """Measured where a node of the type runs; otherwise the smallest of our estimates."""

    def __init__(
        self,
        catalogue: Catalogue,
        node_class: NodeClass,
        alike: Sequence[Node],
        anywhere: Mapping[str, Node],
        reserved_interfaces: int = 0,
    ) -> None:
        """`alike` are the nodes whose kubelet is set up as `node_class` says.

        `anywhere` is `smallest_of_each_type` of the whole cluster.
        """
        self._catalogue = catalogue
        self._node_class = node_class
        self._reserved_interfaces = reserved_interfaces
        self._alike = smallest_of_each_type(alike, catalogue)
        self._anywhere = anywhere
        self._estimates: dict[InstanceType, Resources] = {}

    def allocatable(self, instance: InstanceType) -> Resources:
        if measured := self._alike.get(instance.name):
            return measured.allocatable
        if instance not in self._estimates:
            self._estimates[instance] = self._estimate(instance)
        return self._estimates[instance]

    def _estimate(self, instance: InstanceType) -> Resources:
        elsewhere = self._anywhere.get(instance.name)
        real_memory = elsewhere.capacity.memory_bytes if elsewhere else None
        formula = self._formula(instance, real_memory).amounts()
        if elsewhere and not instance.interfaces:  # a learnt type
            formula["pods"] = elsewhere.allocatable.pods
        for name, ceiling in (*self._family_ratio(instance), *self._observed_ceilings):
            formula[name] = min(formula.get(name, 0), ceiling)
        return Resources.of(formula)

    def attach_limits(self, instance: InstanceType) -> dict[str, int]:
        measured = self._anywhere.get(instance.name)
        if measured and measured.attach_limits:
            return measured.attach_limits
        if not instance.attachments:
            return {}
        # The root volume takes one, and each further network interface may take one.
        taken = instance.interfaces if instance.attachments_shared else 1
        return {keys.EBS_DRIVER: max(instance.attachments - taken, 0)}

    def _formula(self, instance: InstanceType, memory_capacity: int | None = None) -> Resources:
        return by_formula(instance, self._node_class, self._reserved_interfaces, memory_capacity)

    def _family_ratio(self, instance: InstanceType) -> Iterable[tuple[str, int]]:
        seen = (self._catalogue[name] for name in self._anywhere)
        relatives = [each for each in seen if each.family == instance.family]
        if relatives:
            nearest = min(relatives, key=lambda each: (abs(each.vcpus - instance.vcpus), each.name))
            measured = self._anywhere[nearest.name].allocatable
            yield "cpu", measured.cpu_millis * instance.vcpus // nearest.vcpus
            yield (
                "memory",
                measured.memory_bytes * instance.memory_mib // max(nearest.memory_mib, 1),
            )

    @cached_property
    def _observed_ceilings(self) -> list[tuple[str, int]]:
        """Fewer slots or less disk than the formula gives is a setting that we cannot see."""
        ceilings = []
        for name, node in self._alike.items():
            expected, measured = self._formula(self._catalogue[name]), node.allocatable.amounts()
            for resource in ("pods", EPHEMERAL_STORAGE):
                if 0 < measured.get(resource, 0) < expected.amounts().get(resource, 0):
                    ceilings.append((resource, measured[resource]))
        return ceilings


def smallest_of_each_type(nodes: Iterable[Node], catalogue: Catalogue) -> dict[str, Node]:
    def size(node: Node) -> tuple[int, int, int, str]:
        room = node.allocatable
        return room.memory_bytes, room.cpu_millis, room.pods, node.name

    sized = sorted((node for node in nodes if node.allocatable.cpu_millis), key=size, reverse=True)
    return {name: node for node in sized if (name := node.instance_type or "") in catalogue}


def _estimated_memory(instance: InstanceType) -> int:
    mib = instance.memory_mib - (_GRAVITON_RESERVED_MIB if instance.arch == "arm64" else 0)
    return (mib - math.ceil(mib * _VM_OVERHEAD)) * MIB


def _reserved_cpu_millis(vcpus: int) -> int:
    reserved, left = 0, float(vcpus)
    for cores, millis in _CPU_RESERVED:
        reserved += int(min(left, cores) * millis)
        left = max(left - cores, 0)
    return reserved


def _amounts(settings: Mapping[str, str], capacity: Mapping[str, int]) -> dict[str, int]:
    """A value that is an expression is left out, so that its default holds."""
    amounts = {}
    for name in capacity.keys() & settings.keys():
        value = settings[name]
        try:
            if value.endswith("%"):
                # 100% turns the threshold off.
                amounts[name] = math.ceil(capacity[name] * (parse_quantity(value[:-1]) % 100) / 100)
            else:
                amounts[name] = amount_of(name, value)
        except ValueError:
            continue
    return amounts

"""The capacity of a new node and what its kubelet reserves, from its settings alone.

It follows Karpenter's providers/instancetype/types.go, which follows the EKS AMIs.
"""

import math
from collections.abc import Mapping
from typing import Literal

from bot.model.karpenter import NodeClass
from bot.model.quantity import GIB, MIB, is_count, parse_quantity
from bot.model.record import Record
from bot.model.report import Autoscaler
from bot.model.resources import EPHEMERAL_STORAGE, Resources, amount_of
from bot.scheduling.addresses import Addresses
from bot.scheduling.catalogue import InstanceType

BRANCH_INTERFACE = "vpc.amazonaws.com/pod-eni"

_CPU_RESERVED = ((1, 60), (1, 10), (2, 5), (math.inf, 2.5))  # cores, and millicores of each
_VM_OVERHEAD = 0.075
_GRAVITON_RESERVED_MIB = 64
_DISK_BYTES = 20 * GIB
_WINDOWS_DISK_BYTES = 50 * GIB
_KUBELET_MAX_PODS = 110
_DEVICES = {
    "nvidia": "nvidia.com/gpu",
    "amd": "amd.com/gpu",
    "habana": "habana.ai/gaudi",
    "aws": "aws.amazon.com/neuron",
}


class NodeSizing(Record):
    """What decides the size of a new node, besides its type and its class."""

    launched_by: Literal["karpenter", "auto-mode", "node-group"] = "karpenter"
    addresses: Addresses | None = None
    reserved_interfaces: int = 0
    vm_overhead: float = _VM_OVERHEAD
    slots_follow_prefixes: bool = False  # in a node group
    overlays: bool = False  # NodeOverlays may tell Karpenter of further devices


def karpenter_sizing(karpenter: Autoscaler | None, addresses: Addresses | None) -> NodeSizing:
    settings = karpenter.settings if karpenter else {}
    reserved = settings.get("reserved-enis") or ""
    try:
        overhead = float(settings.get("vm-memory-overhead-percent") or 0)
    except ValueError:
        overhead = 0
    gates = (settings.get("feature-gates") or "").lower().replace(" ", "").split(",")
    return NodeSizing(
        addresses=addresses,
        reserved_interfaces=int(reserved) if is_count(reserved) else 0,
        # A lower setting gives the kubelet no more memory.
        vm_overhead=overhead if _VM_OVERHEAD < overhead < 1 else _VM_OVERHEAD,
        overlays="nodeoverlay=true" in gates,
    )


def by_formula(
    instance: InstanceType, node_class: NodeClass, sizing: NodeSizing, memory_capacity: int = 0
) -> Resources:
    """Return what a node advertises. An amount is below zero if more is reserved than there is."""
    capacity = {
        "cpu": instance.vcpus * 1000,
        "memory": memory_capacity or estimated_memory(instance, sizing),
        EPHEMERAL_STORAGE: _disk_bytes(instance, node_class),
    }
    kubelet, slots = node_class.kubelet, max_pods(instance, node_class, sizing)
    # Amazon Linux reserves for the interface limit even when maxPods overrides it.
    follows_slots = node_class.ami_family == "Bottlerocket" or is_windows(node_class)
    kube_reserved = {
        "cpu": _reserved_cpu_millis(instance.vcpus),
        "memory": (11 * (slots if follows_slots else instance.pod_slots()) + 255) * MIB,
        EPHEMERAL_STORAGE: GIB,
    } | _amounts(kubelet.kube_reserved, capacity)
    signals = {"memory": "memory.available", EPHEMERAL_STORAGE: "nodefs.available"}
    thresholds = {"memory.available": "100Mi", "nodefs.available": "10%"} | kubelet.eviction_hard
    eviction = _amounts({name: thresholds[signal] for name, signal in signals.items()}, capacity)
    reserved = (kube_reserved, _amounts(kubelet.system_reserved, capacity), eviction)
    left = {name: n - sum(part.get(name, 0) for part in reserved) for name, n in capacity.items()}
    return Resources.of(left | {"pods": slots} | devices_of(instance, node_class))


def max_pods(instance: InstanceType, node_class: NodeClass, sizing: NodeSizing) -> int:
    kubelet = node_class.kubelet
    if kubelet.max_pods is not None:
        slots = kubelet.max_pods
    elif is_windows(node_class):
        slots = _KUBELET_MAX_PODS
    elif sizing.launched_by == "node-group":
        cni = sizing.addresses
        slots = (
            cni.pods_on(instance) if cni and sizing.slots_follow_prefixes else instance.pod_slots()
        )
        # The cap is EKS's own (EKS guide, choosing-instance-type).
        slots = min(slots, _KUBELET_MAX_PODS if instance.vcpus < 30 else 250)
    elif sizing.launched_by == "auto-mode":
        slots = min(instance.pod_slots(), _KUBELET_MAX_PODS)
    else:
        slots = instance.pod_slots(sizing.reserved_interfaces)
    if kubelet.pods_per_core and node_class.ami_family != "Bottlerocket":
        return min(slots, kubelet.pods_per_core * instance.vcpus)
    return slots


def devices_of(instance: InstanceType, node_class: NodeClass) -> dict[str, int]:
    """Return the extended resources that Karpenter knows the type to have."""
    devices = {
        BRANCH_INTERFACE: instance.branch_interfaces,
        "vpc.amazonaws.com/efa": instance.efa_interfaces,
        "aws.amazon.com/neuroncore": instance.neuron_cores,
    }
    if name := _DEVICES.get(instance.gpu_manufacturer):
        devices[name] = instance.gpu_count
    if name := _DEVICES.get(instance.accelerator_manufacturer):
        devices[name] = instance.accelerator_count
    if is_windows(node_class):
        devices["vpc.amazonaws.com/PrivateIPv4Address"] = instance.windows_addresses
    return {name: number for name, number in devices.items() if number}


def is_windows(node_class: NodeClass) -> bool:
    return node_class.ami_family.startswith("Windows")


def estimated_memory(instance: InstanceType, sizing: NodeSizing) -> int:
    """Return the memory that the kernel would report."""
    mib = instance.memory_mib - (_GRAVITON_RESERVED_MIB if instance.arch == "arm64" else 0)
    return (mib - math.ceil(mib * sizing.vm_overhead)) * MIB


def _disk_bytes(instance: InstanceType, node_class: NodeClass) -> int:
    # Karpenter counts older instance stores too, but the AMIs join only NVMe disks.
    if node_class.uses_instance_store and instance.local_nvme_gb:
        return instance.local_nvme_gb * 10**9
    return node_class.disk_bytes or (_WINDOWS_DISK_BYTES if is_windows(node_class) else _DISK_BYTES)


def _reserved_cpu_millis(vcpus: int) -> int:
    reserved, left = 0, float(vcpus)
    for cores, millis in _CPU_RESERVED:
        reserved += int(min(left, cores) * millis)
        left = max(left - cores, 0)
    return reserved


def _amounts(settings: Mapping[str, str], capacity: Mapping[str, int]) -> dict[str, int]:
    """Parse the kubelet's amounts. An expression is left out, so that its default holds."""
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

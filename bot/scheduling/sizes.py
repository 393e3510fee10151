"""What a new node of a type would offer to pods: the formula, corrected by today's nodes."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property

from msgspec.structs import replace

from bot.model import keys
from bot.model.karpenter import NodeClass
from bot.model.nodes import Node
from bot.model.quantity import MIB
from bot.model.resources import EPHEMERAL_STORAGE, Resources
from bot.scheduling.addresses import AddressShortage
from bot.scheduling.catalogue import Catalogue, InstanceType
from bot.scheduling.kubelet import NodeSizing, by_formula, devices_of, is_windows, max_pods

# A node may reserve this much more than the formula gives, and still have no setting of its own.
_ROUNDING = {"cpu": 30, "memory": 16 * MIB}


class NodeSizes:
    """Measured where a node of the type runs; otherwise the smallest of our estimates."""

    def __init__(
        self,
        catalogue: Catalogue,
        node_class: NodeClass,
        alike: Sequence[Node],
        anywhere: Mapping[str, Node],
        sizing: NodeSizing,
    ) -> None:
        """Learn sizes from `alike`, the nodes whose kubelet is set up as `node_class` says."""
        self._catalogue = catalogue
        self._alike = smallest_of_each_type(alike, catalogue)
        self._sizing = self._with_seen_prefixes(sizing)
        self._anywhere = anywhere
        self._sizes: dict[InstanceType, Resources] = {}
        self.node_class = node_class if node_class.digests else self._with_seen_disks(node_class)

    def is_measured(self, instance: InstanceType) -> bool:
        return instance.name in self._alike

    def allocatable(self, instance: InstanceType) -> Resources:
        """Return what the autoscaler would plan with, less the pod slots that have no address."""
        if instance not in self._sizes:
            measured = self._alike.get(instance.name)
            size = self._as_planned(instance, measured) if measured else self._estimate(instance)
            if shortage := self.address_shortage(instance):
                size = replace(size, pods=min(size.pods, shortage.addresses))
            self._sizes[instance] = size
        return self._sizes[instance]

    @property
    def knows_addresses(self) -> bool:
        return self._sizing.addresses is not None

    def address_shortage(self, instance: InstanceType) -> AddressShortage | None:
        """Return the gap, if a node would advertise more pods than the VPC CNI has addresses."""
        cni = self._sizing.addresses
        if cni is None or is_windows(self.node_class) or not instance.interfaces:
            return None
        advertised, addresses = self._advertised_pods(instance), cni.pods_on(instance)
        if advertised <= addresses:
            return None
        by_karpenter = self._sizing.launched_by == "karpenter"
        return AddressShortage(advertised, addresses, cni.cure(instance, by_karpenter))

    def attach_limits(self, instance: InstanceType) -> dict[str, int]:
        measured = self._anywhere.get(instance.name)
        if measured and measured.attach_limits:
            return measured.attach_limits
        if not instance.attachments:
            return {}
        # The root volume takes one, and each further network interface may take one.
        taken = instance.interfaces if instance.attachments_shared else 1
        return {keys.EBS_DRIVER: max(instance.attachments - taken, 0)}

    def _as_planned(self, instance: InstanceType, node: Node) -> Resources:
        """Return a node's size with the devices that its autoscaler counts.

        The Cluster Autoscaler copies a running node. Karpenter knows the hardware alone, so it
        sees neither time-sliced GPUs nor huge pages (instancetype/types.go, computeCapacity).
        """
        if self._sizing.launched_by == "node-group" or self._sizing.overlays:
            return node.allocatable
        amounts = node.allocatable.amounts()
        if instance.interfaces:  # of a learnt type, we do not know all the hardware
            amounts = {
                name: amounts.get(name, 0) for name in (*_ROUNDING, "pods", EPHEMERAL_STORAGE)
            }
        return Resources.of(amounts | devices_of(instance, self.node_class))

    def _estimate(self, instance: InstanceType) -> Resources:
        elsewhere = self._anywhere.get(instance.name)
        real_memory = elsewhere.capacity.memory_bytes if elsewhere else 0
        size = self._formula(instance, real_memory).amounts()
        if elsewhere and not instance.interfaces:  # a learnt type
            size["pods"] = elsewhere.allocatable.pods
        for name, amount in self._unseen_reservations(instance):
            size[name] -= amount
        for name, ceiling in (*self._family_ratio(instance), *self._observed_ceilings):
            size[name] = min(size.get(name, 0), ceiling)
        return Resources.of(size)

    def _formula(self, instance: InstanceType, memory_capacity: int = 0) -> Resources:
        return by_formula(instance, self.node_class, self._sizing, memory_capacity)

    def _advertised_pods(self, instance: InstanceType) -> int:
        if measured := self._alike.get(instance.name):
            return measured.allocatable.pods
        return self._unseen_max_pods or max_pods(instance, self.node_class, self._sizing)

    @cached_property
    def _unseen_max_pods(self) -> int:
        """A number of pods that the type does not explain is taken to be set for every type."""
        unexplained = [0]
        for name, node in self._alike.items():
            instance, pods = self._catalogue[name], node.allocatable.pods
            if pods not in (
                max_pods(instance, self.node_class, self._sizing),
                instance.pod_slots(),
            ):
                unexplained.append(pods if instance.interfaces else 0)
        return max(unexplained) if self._hides_settings else 0

    @property
    def _hides_settings(self) -> bool:
        """Whether user data, an image or a launch template may set the kubelet up."""
        node_class = self.node_class
        return not node_class.ami_alias or "userData" in node_class.digests

    def _unseen_reservations(self, instance: InstanceType) -> Iterable[tuple[str, int]]:
        """Yield what the nearest size reserves beyond the formula, which never shrinks with a node.

        Bottlerocket's with a fixed `max-pods` is such a reservation, and so is one in user data.
        """
        if not (self._hides_settings and self._reserving):
            return
        nearest = min(
            self._reserving,
            key=lambda other: (abs(other.memory_mib - instance.memory_mib), other.name),
        )
        ours = self._reserved_by_formula(instance)
        for name, (real, expected) in self._reserving[nearest].items():
            if real > expected + _ROUNDING[name]:
                yield name, max(real - ours[name], real - expected)

    @cached_property
    def _reserving(self) -> dict[InstanceType, dict[str, tuple[int, int]]]:
        """What each measured type reserves, and what the formula gives for it."""
        found = {}
        for name, node in self._alike.items():
            instance = self._catalogue[name]
            if instance.interfaces and node.capacity.memory_bytes:
                real = (node.capacity - node.allocatable).amounts()
                expected = self._reserved_by_formula(instance)
                found[instance] = {key: (real[key], expected[key]) for key in _ROUNDING}
        return found

    def _reserved_by_formula(self, instance: InstanceType) -> dict[str, int]:
        whole = Resources(instance.vcpus * 1000, instance.memory_mib * MIB)
        return (whole - self._formula(instance, whole.memory_bytes)).amounts()

    def _family_ratio(self, instance: InstanceType) -> Iterable[tuple[str, int]]:
        seen = (self._catalogue[name] for name in self._anywhere)
        relatives = [other for other in seen if other.family == instance.family]
        if relatives:
            nearest = min(
                relatives, key=lambda other: (abs(other.vcpus - instance.vcpus), other.name)
            )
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
            instance = self._catalogue[name]
            expected, measured = self._formula(instance).amounts(), node.allocatable.amounts()
            # An instance store's size says nothing of another type's.
            on_store = self.node_class.uses_instance_store and instance.local_nvme_gb
            for resource in ("pods",) if on_store else ("pods", EPHEMERAL_STORAGE):
                if 0 < measured.get(resource, 0) < expected.get(resource, 0):
                    ceilings.append((resource, measured[resource]))
        return ceilings

    def _with_seen_prefixes(self, sizing: NodeSizing) -> NodeSizing:
        """Return the sizing, with the pod slots of prefix delegation if a group's nodes have them.

        EKS works those out when it creates a group, so an older group may lack them.
        """
        if sizing.launched_by != "node-group" or not (
            sizing.addresses and sizing.addresses.prefixes
        ):
            return sizing
        measured = ((self._catalogue[name], node) for name, node in self._alike.items())
        lacks = any(node.allocatable.pods == instance.pod_slots() for instance, node in measured)
        return replace(sizing, slots_follow_prefixes=not lacks)

    def _with_seen_disks(self, node_class: NodeClass) -> NodeClass:
        """Return a class that the report lacks, with the disks that its nodes have."""
        volumes, on_store = [], node_class.uses_instance_store
        for name, node in self._alike.items():
            size = node.capacity.amounts().get(EPHEMERAL_STORAGE, 0)
            store = self._catalogue[name].local_nvme_gb * 10**9
            if 0.95 * store < size <= store:  # a file system takes a little
                on_store = True
            elif size:
                volumes.append(size)
        disk_bytes = min(volumes, default=node_class.disk_bytes)
        return replace(node_class, disk_bytes=disk_bytes, uses_instance_store=on_store)


def smallest_of_each_type(nodes: Iterable[Node], catalogue: Catalogue) -> dict[str, Node]:
    def size(node: Node) -> tuple[int, int, int, str]:
        room = node.allocatable
        return room.memory_bytes, room.cpu_millis, room.pods, node.name

    sized = sorted((node for node in nodes if node.allocatable.cpu_millis), key=size, reverse=True)
    return {node.instance_type or "": node for node in sized if node.instance_type in catalogue}

"""EC2 instance types and the labels that Karpenter gives their nodes. No prices."""

import csv
import re
from collections.abc import Iterable, Mapping
from functools import cache
from importlib.resources import files

import msgspec

from bot.model import keys
from bot.model.labels import Labels
from bot.model.nodes import Node
from bot.model.quantity import MIB, is_count
from bot.model.record import Record

FILE = "instance_types.csv"

_FAMILY = re.compile(r"(?P<category>[a-z]+)(?:-\d+tb)?(?P<generation>\d+)(?P<traits>.*)")
_ACCELERATOR_RESOURCES = ("nvidia.com/", "amd.com/", "aws.amazon.com/neuron", "habana.ai/")


class InstanceType(Record, cache_hash=True):
    """A zero or an empty string is a value that the type does not have, or that we do not know."""

    name: str
    vcpus: int
    memory_mib: int
    arch: str
    cpu_manufacturer: str = ""
    clock_mhz: int = 0
    hypervisor: str = ""
    burstable: bool = False
    on_demand_only: bool = False
    interfaces: int = 0  # on the default network card
    addresses_per_interface: int = 0
    network_mbps: int = 0
    encrypts_in_transit: bool = False
    ebs_mbps: int = 0
    attachments: int = 0
    attachments_shared: bool = False  # with network interfaces
    local_nvme_gb: int = 0
    accelerated: bool = False
    gpu_name: str = ""
    gpu_manufacturer: str = ""
    gpu_count: int = 0
    gpu_memory_mib: int = 0
    accelerator_name: str = ""
    accelerator_manufacturer: str = ""
    accelerator_count: int = 0
    neuron_cores: int = 0
    efa_interfaces: int = 0
    branch_interfaces: int = 0  # for pods with security groups of their own
    windows_addresses: int = 0  # for pods, on the one interface that Windows uses

    @property
    def family(self) -> str:
        return self.name.partition(".")[0]

    @property
    def size(self) -> str:
        return self.name.partition(".")[2]

    @property
    def category(self) -> str:
        return _family_parts(self.family)[0]

    @property
    def generation(self) -> str:
        return _family_parts(self.family)[1]

    @property
    def traits(self) -> str:
        """What follows the generation: `gd` of m7gd."""
        return _family_parts(self.family)[2]

    @property
    def flex(self) -> bool:
        return "-flex" in self.family

    @property
    def metal(self) -> bool:
        return self.size.startswith("metal")

    @property
    def ordinary(self) -> bool:
        """Any other type behaves differently enough that a person must ask for it."""
        return not (self.burstable or self.flex or self.accelerated or self.metal)

    def pod_slots(self, reserved_interfaces: int = 0, per_address: int = 1) -> int:
        """Return the pods that its interfaces can serve, and two on the host's network."""
        usable = max(self.interfaces - reserved_interfaces, 0)
        return usable * (self.addresses_per_interface - 1) * per_address + 2 if usable else 0

    @cache  # noqa: B019 (a catalogue's types last as long as the process)
    def labels(self, domain: str = keys.KARPENTER_DOMAIN) -> Labels:
        values = {
            "category": self.category,
            "family": self.family,
            "generation": self.generation,
            "size": self.size,
            "capability-flex": str(self.flex).lower(),
            "cpu": self.vcpus,
            "cpu-manufacturer": self.cpu_manufacturer,
            "cpu-sustained-clock-speed-mhz": self.clock_mhz,
            "memory": self.memory_mib,
            "hypervisor": self.hypervisor,
            "encryption-in-transit-supported": str(self.encrypts_in_transit).lower(),
            "ebs-bandwidth": self.ebs_mbps,
            "network-bandwidth": self.network_mbps,
            "local-nvme": self.local_nvme_gb,
            "gpu-name": self.gpu_name,
            "gpu-manufacturer": self.gpu_manufacturer,
            "gpu-count": self.gpu_count,
            "gpu-memory": self.gpu_memory_mib,
            "accelerator-name": self.accelerator_name,
            "accelerator-manufacturer": self.accelerator_manufacturer,
            "accelerator-count": self.accelerator_count,
        }
        instance = {
            f"{domain}/instance-{key}": str(value) for key, value in values.items() if value
        }
        return instance | {keys.INSTANCE_TYPE: self.name, keys.ARCH: self.arch}


Catalogue = Mapping[str, InstanceType]


@cache
def shipped() -> Catalogue:
    lines = files(__package__).joinpath(FILE).read_text(encoding="utf-8").splitlines()
    rows = [{key: cell for key, cell in row.items() if cell} for row in csv.DictReader(lines)]
    return {
        instance.name: instance
        for instance in msgspec.convert(rows, list[InstanceType], strict=False)
    }


def catalogue_for(nodes: Iterable[Node]) -> Catalogue:
    """Return the shipped types, and those newer than it that the cluster runs."""
    types = dict(shipped())
    for node in nodes:
        name = node.instance_type
        if name and name not in types and (node.capacity.cpu_millis or node.allocatable.cpu_millis):
            types[name] = _learnt(name, node)
    return types


def _learnt(name: str, node: Node) -> InstanceType:
    def label(key: str) -> str:
        domains = (keys.KARPENTER_DOMAIN, keys.AUTO_MODE_DOMAIN)
        return next(filter(None, (node.labels.get(f"{d}/instance-{key}") for d in domains)), "")

    def number(key: str) -> int:
        return int(label(key)) if is_count(label(key)) else 0

    capacity = node.capacity.at_least(node.allocatable)
    devices = any(resource.startswith(_ACCELERATOR_RESOURCES) for resource, _ in capacity.other)
    return InstanceType(
        name=name,
        vcpus=number("cpu") or -(-capacity.cpu_millis // 1000),
        memory_mib=number("memory") or capacity.memory_bytes // MIB,
        arch=node.labels.get(keys.ARCH, "amd64"),
        cpu_manufacturer=label("cpu-manufacturer"),
        clock_mhz=number("cpu-sustained-clock-speed-mhz"),
        hypervisor=label("hypervisor"),
        burstable=_family_parts(name.partition(".")[0])[0] == "t",
        network_mbps=number("network-bandwidth"),
        encrypts_in_transit=label("encryption-in-transit-supported") == "true",
        ebs_mbps=number("ebs-bandwidth"),
        local_nvme_gb=number("local-nvme"),
        accelerated=devices or bool(label("gpu-name") or label("accelerator-name")),
        gpu_name=label("gpu-name"),
        gpu_manufacturer=label("gpu-manufacturer"),
        gpu_count=number("gpu-count"),
        gpu_memory_mib=number("gpu-memory"),
        accelerator_name=label("accelerator-name"),
        accelerator_manufacturer=label("accelerator-manufacturer"),
        accelerator_count=number("accelerator-count"),
    )


@cache
def _family_parts(family: str) -> tuple[str, str, str]:
    match = _FAMILY.fullmatch(family)
    return (match["category"], match["generation"], match["traits"]) if match else ("", "", "")

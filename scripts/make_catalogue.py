"""Write the catalogue and its zones, from EC2's DescribeInstanceTypes and its offerings.

python scripts/make_catalogue.py --moto              moto's copy of AWS's answers
python scripts/make_catalogue.py us-east-1 eu-west-1  AWS itself, with your credentials

Branch interfaces and Windows addresses stay as they are, unless --vpc-limits names Karpenter's
pkg/providers/instancetype/zz_generated.vpclimits.go.
"""

import argparse
import csv
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, TextIO

import boto3
from msgspec.structs import asdict, fields

from bot.scheduling import availability, catalogue
from bot.scheduling.catalogue import InstanceType

Described = dict[str, Any]

ARCHITECTURES = {"x86_64": "amd64", "arm64": "arm64"}
ACCELERATOR_BLOCKS = (
    "GpuInfo",
    "NeuronInfo",
    "InferenceAcceleratorInfo",
    "FpgaInfo",
    "MediaAcceleratorInfo",
)


def describe(region: str, **filters: Any) -> Iterator[Described]:
    paginator = boto3.client("ec2", region_name=region).get_paginator("describe_instance_types")
    for page in paginator.paginate(**filters):
        yield from page["InstanceTypes"]


def describe_with_moto(**filters: Any) -> list[Described]:
    from moto import mock_aws

    os.environ.update(
        AWS_ACCESS_KEY_ID="unused", AWS_SECRET_ACCESS_KEY="unused", AWS_EC2_METADATA_DISABLED="true"
    )
    with mock_aws():
        return list(describe("us-east-1", **filters))


def offerings(region: str) -> Iterator[Described]:
    client = boto3.client("ec2", region_name=region)
    pages = client.get_paginator("describe_instance_type_offerings")
    for page in pages.paginate(LocationType="availability-zone-id"):
        yield from page["InstanceTypeOfferings"]


def offerings_in_moto() -> Mapping[str, Iterable[Described]]:
    from moto.ec2.models.instance_types import INSTANCE_TYPE_OFFERINGS

    return dict(INSTANCE_TYPE_OFFERINGS["availability-zone-id"])


def vpc_limits(source: str) -> dict[str, Described]:
    """Return the fields that come from Karpenter's table, which lacks the newest types."""
    entry = (
        r'"([\w.-]+)": \{[^{}]*IPv4PerInterface: +(\d+),'
        r"\s+IsTrunkingCompatible: +(\w+),\s+BranchInterface: +(\d+)"
    )
    return {
        name: {
            "branch_interfaces": int(branches) if trunks == "true" else 0,
            "windows_addresses": int(addresses) - 1,
        }
        for name, addresses, trunks, branches in re.findall(entry, source)
    }


def shipped_vpc_limits() -> dict[str, Described]:
    return {
        name: {field: getattr(known, field) for field in ("branch_interfaces", "windows_addresses")}
        for name, known in catalogue.shipped().items()
    }


def instance_type(described: Described, limits: Mapping[str, Described]) -> InstanceType | None:
    """Values are those of Karpenter's labels (providers/instancetype/types.go). No Macs."""
    processor, network, ebs = (described[f"{part}Info"] for part in ("Processor", "Network", "Ebs"))
    architectures = [
        ARCHITECTURES[a] for a in processor["SupportedArchitectures"] if a in ARCHITECTURES
    ]
    if not architectures:
        return None
    card = network["NetworkCards"][network["DefaultNetworkCardIndex"]]
    store = described.get("InstanceStorageInfo", {})
    optimized = ebs["EbsOptimizedInfo"] if ebs["EbsOptimizedSupport"] == "default" else {}
    return InstanceType(
        name=described["InstanceType"],
        vcpus=described["VCpuInfo"]["DefaultVCpus"],
        memory_mib=described["MemoryInfo"]["SizeInMiB"],
        arch=architectures[0],
        cpu_manufacturer=label(processor.get("Manufacturer", "")),
        clock_mhz=round(processor.get("SustainedClockSpeedInGhz", 0) * 1000),
        hypervisor=described.get("Hypervisor", ""),
        burstable=described["BurstablePerformanceSupported"],
        on_demand_only="spot" not in described["SupportedUsageClasses"],
        interfaces=card["MaximumNetworkInterfaces"],
        addresses_per_interface=network["Ipv4AddressesPerInterface"],
        network_mbps=round(card.get("BaselineBandwidthInGbps", 0) * 1000),
        encrypts_in_transit=network["EncryptionInTransitSupported"],
        ebs_mbps=optimized.get("MaximumBandwidthInMbps", 0),
        attachments=ebs.get("MaximumEbsAttachments", 0),
        attachments_shared=ebs.get("AttachmentLimitType") != "dedicated",
        local_nvme_gb=store["TotalSizeInGB"]
        if store.get("NvmeSupport", "unsupported") != "unsupported"
        else 0,
        accelerated=any(block in described for block in ACCELERATOR_BLOCKS),
        neuron_cores=sum(
            device["Count"] * device["CoreInfo"]["Count"]
            for device in described.get("NeuronInfo", {}).get("NeuronDevices", ())
        ),
        efa_interfaces=network.get("EfaInfo", {}).get("MaximumEfaInterfaces", 0),
        **limits.get(described["InstanceType"], {}),
        **gpu(described),
        **accelerator(described),
    )


def gpu(described: Described) -> Described:
    match described.get("GpuInfo", {}).get("Gpus"):
        case [device]:
            return named("gpu", device) | {"gpu_memory_mib": device["MemoryInfo"]["SizeInMiB"]}
    return {}


def accelerator(described: Described) -> Described:
    neurons = described.get("NeuronInfo", {}).get("NeuronDevices")
    match neurons or described.get("InferenceAcceleratorInfo", {}).get("Accelerators"):
        case [device]:
            return named("accelerator", device)
    return {}


def named(prefix: str, device: Described) -> Described:
    return {
        f"{prefix}_name": label(device["Name"]),
        f"{prefix}_manufacturer": label(device.get("Manufacturer", "aws")),
        f"{prefix}_count": device["Count"],
    }


def label(words: str) -> str:
    return words.lower().replace(" ", "-")


def write(described: Iterable[Described], limits: Mapping[str, Described], file: TextIO) -> None:
    found = (instance_type(entry, limits) for entry in described)
    types = {instance.name: instance for instance in found if instance}
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(field.name for field in fields(InstanceType))
    for name in sorted(types):
        values = asdict(types[name]).values()
        writer.writerow(1 if value is True else value or "" for value in values)


def write_zones(by_region: Mapping[str, Iterable[Described]], file: TextIO) -> None:
    """Write a column for each region, such as `us-east-1 use1`. A cell of `14` is az1 and az4."""
    cells: dict[str, dict[str, str]] = defaultdict(lambda: defaultdict(str))
    for region, offered in by_region.items():
        for offering in sorted(offered, key=lambda entry: entry["Location"]):
            if zone := re.fullmatch(r"([a-z0-9]+)-az(\d)", offering["Location"]):  # no Local Zone
                cells[offering["InstanceType"]][f"{region} {zone[1]}"] += zone[2]
    columns = sorted({column for row in cells.values() for column in row})
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(["name", *columns])
    for name in sorted(cells):
        writer.writerow([name, *(cells[name][column] for column in columns)])


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("--moto", action="store_true")
    source.add_argument("regions", nargs="*", default=[])
    parser.add_argument("--vpc-limits", type=Path, metavar="FILE")
    args = parser.parse_args()
    if args.vpc_limits:
        limits = vpc_limits(args.vpc_limits.read_text(encoding="utf-8"))
    else:
        limits = shipped_vpc_limits()
    from_aws = (each for region in args.regions for each in describe(region))
    described = describe_with_moto() if args.moto else list(from_aws)
    offered = offerings_in_moto() if args.moto else {r: list(offerings(r)) for r in args.regions}
    folder = Path(catalogue.__file__).parent
    with (folder / catalogue.FILE).open("w", encoding="utf-8") as file:
        write(described, limits, file)
    with (folder / availability.FILE).open("w", encoding="utf-8") as file:
        write_zones(offered, file)


if __name__ == "__main__":
    main()

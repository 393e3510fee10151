"""Write the instance catalogue from `ec2:DescribeInstanceTypes`.

python scripts/make_catalogue.py --moto              moto's copy of AWS's answer
python scripts/make_catalogue.py us-east-1 eu-west-1  AWS itself, with your credentials
"""

import argparse
import csv
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, TextIO

import boto3
from msgspec.structs import asdict, fields

from bot.scheduling import catalogue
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


def instance_type(described: Described) -> InstanceType | None:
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


def write(described: Iterable[Described], file: TextIO) -> None:
    types = {each.name: each for each in map(instance_type, described) if each}
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(field.name for field in fields(InstanceType))
    for name in sorted(types):
        values = asdict(types[name]).values()
        writer.writerow(1 if value is True else value or "" for value in values)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("--moto", action="store_true")
    source.add_argument("regions", nargs="*", default=[])
    args = parser.parse_args()
    from_aws = (each for region in args.regions for each in describe(region))
    described = describe_with_moto() if args.moto else list(from_aws)
    with Path(catalogue.__file__).with_name(catalogue.FILE).open("w", encoding="utf-8") as file:
        write(described, file)


if __name__ == "__main__":
    main()

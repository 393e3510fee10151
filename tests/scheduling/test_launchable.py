"""Which types give a working node, and what such a node offers."""

import io
from importlib.resources import files

import pytest

from bot.model import keys
from bot.model.quantity import GIB, MIB
from bot.scheduling import availability
from bot.scheduling.catalogue import catalogue_for, shipped
from bot.scheduling.launcher import Launcher, Offering
from bot.scheduling.scheduler import Scheduler
from bot.scheduling.templates import GroupTemplate, karpenter_templates
from scripts import make_catalogue
from tests.support.new_nodes import CUSTOM_NETWORKING, PREFIXES, in_paris, vpc_cni
from tests.support.objects import (
    FAMILY,
    SIZE,
    ZONES,
    group_node,
    karpenter,
    node,
    node_class,
    node_pool,
    pod,
    report,
    resource,
)

ANY_TYPE = {FAMILY: None, SIZE: None, keys.ARCH: None}
POOL = node_pool(requirements=ANY_TYPE)
AUTO_MODE = node_pool(
    requirements=ANY_TYPE,
    template={"nodeClassRef": {"group": "eks.amazonaws.com", "kind": "NodeClass", "name": "own"}},
)
GPU, POD_ENI = "nvidia.com/gpu", "vpc.amazonaws.com/pod-eni"
DISK = "ephemeral-storage"


def template_of(*objects):
    """Return the NodePool's template, or else that of a group of all the nodes."""
    cluster = report(*objects)
    catalogue = catalogue_for(cluster.nodes)
    if cluster.node_pools:
        return karpenter_templates(cluster, catalogue)["general"]
    return GroupTemplate(list(cluster.nodes), cluster, catalogue)


def size(name, *objects):
    return template_of(*objects).sizes.allocatable(shipped()[name]).amounts()


def aliased(alias, **spec):
    return node_class(amiSelectorTerms=[{"alias": f"{alias}@latest"}], **spec)


def with_amd64_ami():
    found = node_class(amiFamily="AL2023", amiSelectorTerms=[{"id": "ami-1"}])
    only = [{"key": keys.ARCH, "operator": "In", "values": ["amd64"]}]
    return found | {"status": found["status"] | {"amis": [{"id": "ami-1", "requirements": only}]}}


def reserving(mib, built, image="", pods=None):
    status = built["status"]
    memory = int(status["capacity"]["memory"].removesuffix("Mi")) - mib
    offered = {"memory": f"{memory}Mi"} | ({"pods": str(pods)} if pods else {})
    more = {"allocatable": status["allocatable"] | offered, "nodeInfo": {"osImage": image}}
    return built | {"status": status | more}


def zoned(make, instance_type, *numbers):
    """Return a node in each of those zones of us-east-1."""
    return [
        make(f"n{n}", instance_type, zone=f"us-east-1{'abcdef'[n - 1]}", labels=zone_id(n))
        for n in numbers
    ]


def zone_id(number):
    return {keys.ZONE_ID: f"use1-az{number}"}


def test_the_script_writes_the_zones_that_we_ship():
    written = io.StringIO()
    make_catalogue.write_zones(make_catalogue.offerings_in_moto(), written)
    assert written.getvalue() == files("bot.scheduling").joinpath(availability.FILE).read_text()


def test_the_script_reads_karpenters_limits():
    entry = '"{}": {{\n IPv4PerInterface: 10,\n IsTrunkingCompatible: {},\n BranchInterface: 9,\n}}'
    source = entry.format("a.large", "true") + entry.format("b.large", "false")
    assert make_catalogue.vpc_limits(source) == {
        "a.large": {"branch_interfaces": 9, "windows_addresses": 9},
        "b.large": {"branch_interfaces": 0, "windows_addresses": 9},
    }


@pytest.mark.parametrize(
    ("name", "objects", "obstacle"),
    [
        ("c6a.large", [POOL, in_paris(node)], "not-sold"),
        ("c6i.large", [POOL, in_paris(node)], None),
        ("c6a.large", [in_paris(group_node)], "not-sold"),
        ("c6a.large", [POOL, in_paris(node, "c6a.xlarge")], None),  # it has come since
        ("c6a.large", [POOL, node(labels={keys.REGION: "us-gov-west-1"})], None),
        # use1-az3 sells m4, and no m6i.
        ("m6i.large", [POOL, zoned(node, "m4.large", 3)], "not-sold"),
        ("m6i.large", [POOL, zoned(node, "m4.large", 2, 3)], None),
        ("m6i.large", [zoned(group_node, "m4.large", 2, 3)], "not-in-every-zone"),
        ("m6i.large", [zoned(group_node, "m4.large", 1, 2)], None),
        ("m6i.large", [zoned(group_node, "c6i.large", 2, 3)], None),  # the zone has grown since
        # Without ids: two zones of eu-west-3 sell inf2.
        ("inf2.xlarge", [in_paris(group_node, zones="abc")], "not-in-every-zone"),
        ("inf2.xlarge", [in_paris(group_node, zones="ab")], None),
        ("a1.large", [POOL, aliased("al2023"), node("a", "a1.large", pool="old")], "no-image"),
        ("a1.large", [POOL, aliased("al2"), node("a", "a1.large", pool="old")], None),
        ("m7g.large", [POOL, aliased("windows2022")], "no-image"),
        ("m7g.large", [POOL, with_amd64_ami()], "no-image"),
        ("m6i.large", [POOL, with_amd64_ami()], None),
        ("t3.micro", [POOL, aliased("bottlerocket", kubelet={"maxPods": 110})], "no-room"),
        ("t3.micro", [POOL, aliased("al2023", kubelet={"maxPods": 110})], None),
        ("t3.micro", [POOL, karpenter(RESERVED_ENIS="2")], "no-addresses"),
        ("t3.micro", [POOL, karpenter(RESERVED_ENIS="1")], None),
        ("t3.small", [AUTO_MODE], "not-in-auto-mode"),
        ("t3.medium", [AUTO_MODE], None),
    ],
)
def test_what_rules_a_type_out(name, objects, obstacle):
    instance = catalogue_for(report(*objects).nodes)[name]
    assert template_of(*objects).obstacle(instance) == obstacle


def test_a_pool_launches_a_type_only_in_the_zones_that_sell_it():
    cluster = report(POOL, zoned(node, "m4.large", 2, 3), pod(on=None))
    template = karpenter_templates(cluster, shipped())["general"]
    launcher = Launcher(template, cluster, shipped(), Scheduler(cluster))
    pods, offering = cluster.pods, Offering(shipped()["m6i.large"], "on-demand")
    holds = [launcher.could_hold(pods, pods[0].requests, offering, site) for site in (0, 1)]
    assert holds == [True, False]
    assert offering in launcher.offerings()
    assert set(launcher.ruled_out().values()) == {"not-sold"}
    assert launcher.ruled_out().keys().isdisjoint(sold.instance for sold in launcher.offerings())


def test_a_type_newer_than_the_offerings_is_unknown_unless_it_runs():
    newer = catalogue_for(report(node("a", "m99z.xlarge")).nodes)["m99z.xlarge"]
    for running, is_unknown in (("m6i.xlarge", True), ("m99z.xlarge", False)):
        known = availability.Availability(report(node("a", running)))
        assert known.may_sell(newer, ZONES[0])
        assert known.is_unknown(newer, ZONES[0]) == is_unknown


@pytest.mark.parametrize(
    ("objects", "reserved_mib"),
    [
        ([reserving(1565, group_node("a", "m5.2xlarge"), "Bottlerocket OS", 110)], 1565),
        ([reserving(993, group_node("a", "m5.2xlarge"), "Bottlerocket OS")], 674),
        ([reserving(2148, group_node("a", "m5.2xlarge"), "Amazon Linux 2023")], 2148),
        ([POOL, node_class(userData="#"), reserving(2148, node("a", "m5.2xlarge"))], 2148),
        ([POOL, node_class(userData="#"), reserving(993, node("a", "m5.2xlarge"))], 674),
        ([POOL, aliased("windows2022")], 1565),
    ],
)
def test_a_fixed_reservation_does_not_shrink_with_the_node(objects, reserved_mib):
    assert size("c5.large", *objects)["memory"] == (3788 - reserved_mib) * MIB


def disks(*mappings):
    return [
        {"deviceName": name, "rootVolume": root, "ebs": {"volumeSize": gib and f"{gib}Gi"}}
        for name, gib, root in mappings
    ]


@pytest.mark.parametrize(
    ("objects", "gib"),
    [
        ([AUTO_MODE], 80),
        (
            [
                AUTO_MODE,
                resource(
                    "eks.amazonaws.com/v1",
                    "NodeClass",
                    "own",
                    spec={"ephemeralStorage": {"size": "200Gi"}},
                ),
            ],
            200,
        ),
        ([POOL, aliased("windows2019")], 50),
        ([POOL, aliased("windows2019", blockDeviceMappings=disks(("/dev/xvdb", 90, False)))], 50),
        ([POOL, aliased("bottlerocket", blockDeviceMappings=disks(("/dev/xvdb", 90, False)))], 90),
        ([POOL, node_class(blockDeviceMappings=disks(("/dev/xvdb", 90, False)))], 20),
        ([POOL, node_class(blockDeviceMappings=disks(("/dev/xvdb", 90, True)))], 90),
        ([group_node(allocatable={DISK: "100Gi"})], 100),
    ],
)
def test_the_disk_that_pods_write_to(objects, gib):
    assert size("c5.large", *objects)[DISK] == gib * GIB * 9 // 10 - GIB


MAX_110 = node_class(kubelet={"maxPods": 110})


@pytest.mark.parametrize(
    ("name", "objects", "pods"),
    [
        ("m5.4xlarge", [AUTO_MODE], 110),
        ("m5.4xlarge", [group_node()], 110),
        ("m5.4xlarge", [POOL], 234),
        ("c5.large", [POOL, aliased("windows2022"), node(), vpc_cni(CUSTOM_NETWORKING)], 58),
        ("c5.large", [POOL, node(), vpc_cni()], 29),
        ("c5.large", [POOL, node(), vpc_cni(CUSTOM_NETWORKING)], 20),
        ("c5.large", [POOL, node(), vpc_cni(CUSTOM_NETWORKING, runs=False)], 29),
        ("c5.large", [group_node(), vpc_cni(CUSTOM_NETWORKING)], 20),
        ("c5.large", [POOL, node(), vpc_cni(CUSTOM_NETWORKING, "ENABLE_POD_ENI")], 11),
        ("t3.large", [POOL, node(), vpc_cni("ENABLE_POD_ENI")], 35),  # it has no trunk
        ("c5.large", [POOL, node(), vpc_cni(MAX_ENI="2")], 20),
        ("c5.large", [POOL, MAX_110, vpc_cni()], 29),
        ("c5.large", [POOL, MAX_110, vpc_cni(PREFIXES)], 110),
        ("c4.large", [POOL, MAX_110, vpc_cni(PREFIXES)], 29),  # not Nitro
        ("c5.large", [POOL, MAX_110, vpc_cni("ENABLE_IPv6")], 110),
        ("c5.large", [POOL, node(), vpc_cni(PREFIXES)], 29),  # Karpenter does not look
        ("c5.large", [group_node(allocatable={"pods": "110"}), vpc_cni(PREFIXES)], 110),
        ("c5.large", [group_node(), vpc_cni(PREFIXES)], 29),  # the group is older
    ],
)
def test_a_pod_needs_a_slot_and_an_address(name, objects, pods):
    assert size(name, *objects)["pods"] == pods


SLICED = {GPU: "8"}


@pytest.mark.parametrize(
    ("name", "objects", "device", "number"),
    [
        ("g5.xlarge", [POOL, node("a", "g5.xlarge", allocatable=SLICED)], GPU, 1),
        ("g5.xlarge", [group_node("a", "g5.xlarge", allocatable=SLICED)], GPU, 8),
        (
            "g5.xlarge",
            [
                POOL,
                node("a", "g5.xlarge", allocatable=SLICED),
                karpenter(FEATURE_GATES="NodeOverlay=true"),
            ],
            GPU,
            8,
        ),
        ("m6i.large", [POOL], POD_ENI, 9),
        ("t3.large", [POOL], POD_ENI, None),
        ("inf2.xlarge", [POOL], "aws.amazon.com/neuroncore", 2),
        ("c5n.18xlarge", [POOL], "vpc.amazonaws.com/efa", 1),
        ("m6i.large", [POOL, aliased("windows2022")], "vpc.amazonaws.com/PrivateIPv4Address", 9),
        ("m6i.large", [POOL], "vpc.amazonaws.com/PrivateIPv4Address", None),
    ],
)
def test_the_devices_that_an_autoscaler_counts(name, objects, device, number):
    assert size(name, *objects).get(device) == number

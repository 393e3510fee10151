"""The catalogue, node sizes, and what a NodePool could launch."""

import io
from importlib.resources import files

import pytest

from bot.model import keys
from bot.model.karpenter import Kubelet, NodeClass
from bot.model.quantity import GIB, MIB
from bot.scheduling.catalogue import FILE, catalogue_for, shipped
from bot.scheduling.kubelet import NodeSizing, by_formula
from bot.scheduling.launcher import Launcher, Offering
from bot.scheduling.scheduler import Scheduler
from bot.scheduling.templates import karpenter_templates
from scripts import make_catalogue
from tests.support.objects import (
    FAMILY,
    SIZE,
    ZONES,
    container,
    expression,
    node,
    node_class,
    node_pool,
    pod,
    report,
    workload,
)
from tests.support.shop import shop_report


def launcher(*objects):
    cluster = report(*objects)
    catalogue = catalogue_for(cluster.nodes)
    template = karpenter_templates(cluster, catalogue)["general"]
    return Launcher(template, cluster, catalogue, Scheduler(cluster))


def launched(instance_type, *objects):
    return launcher(*objects).launch(Offering(shipped()[instance_type], "on-demand"), 0)


def test_the_script_writes_the_rows_that_we_ship():
    wanted = ["c7g.medium", "g5.2xlarge", "inf2.xlarge", "m6id.large", "mac2.metal", "t3.nano"]
    written = io.StringIO()
    limits = make_catalogue.shipped_vpc_limits()
    make_catalogue.write(make_catalogue.describe_with_moto(InstanceTypes=wanted), limits, written)
    lines = files("bot.scheduling").joinpath(FILE).read_text().splitlines()
    assert written.getvalue().splitlines() == [
        line for line in lines if line.split(",")[0] in ["name", *wanted]
    ]


def test_the_catalogue_gives_the_labels_that_karpenter_gave_the_shop_nodes():
    nodes = [each for each in shop_report().nodes if each.node_pool]
    assert nodes
    for each in nodes:
        theirs = {
            key: value
            for key, value in each.labels.items()
            if key.startswith("karpenter.k8s.aws/instance-")
        }
        assert theirs.items() <= shipped()[each.instance_type].labels().items()


@pytest.mark.parametrize(
    ("name", "category", "generation", "ordinary"),
    [
        ("m7i-flex.large", "m", "7", False),
        ("im4gn.large", "im", "4", True),
        ("u7i-6tb.112xlarge", "u", "7", True),
        ("u-6tb1.56xlarge", "u", "1", True),
        ("t3.large", "t", "3", False),
        ("c7i.metal-24xl", "c", "7", False),
        ("inf2.xlarge", "inf", "2", False),
    ],
)
def test_a_name_gives_category_and_generation(name, category, generation, ordinary):
    instance = shipped()[name]
    assert (instance.category, instance.generation, instance.ordinary) == (
        category,
        generation,
        ordinary,
    )


def test_a_type_newer_than_the_catalogue_is_learnt_from_its_node():
    learnt = catalogue_for(report(node("a", "m99z.xlarge")).nodes)["m99z.xlarge"]
    assert (learnt.vcpus, learnt.memory_mib, learnt.generation) == (4, 16384, "99")


@pytest.mark.parametrize(
    ("name", "millis", "mib", "pods"),
    [
        ("t3.medium", 1930, 3246, 17),
        ("m7g.large", 1930, 6844, 29),
        ("r6i.xlarge", 3920, 29317, 58),
        ("c6a.2xlarge", 7910, 14162, 58),
        ("m6i.16xlarge", 63770, 234021, 737),
    ],
)
def test_the_formula_gives_karpenters_published_sizes(name, millis, mib, pods):
    size = by_formula(shipped()[name], NodeClass("default"), NodeSizing())
    amounts = size.amounts()
    amounts.pop("vpc.amazonaws.com/pod-eni", None)
    assert amounts == {
        "cpu": millis,
        "memory": mib * MIB,
        "pods": pods,
        "ephemeral-storage": 17 * GIB,
    }


def m5_large(family="AL2023", **kubelet):
    return by_formula(
        shipped()["m5.large"], NodeClass("default", family, Kubelet(**kubelet)), NodeSizing()
    )


def test_max_pods_changes_the_reservation_on_bottlerocket_only():
    assert (m5_large(max_pods=110).pods, m5_large(max_pods=110).memory_bytes) == (110, 6903 * MIB)
    assert m5_large("Bottlerocket", max_pods=110).memory_bytes == (6903 - 11 * (110 - 29)) * MIB


def test_pods_per_core_is_ignored_on_bottlerocket():
    assert (m5_large(pods_per_core=4).pods, m5_large("Bottlerocket", pods_per_core=4).pods) == (
        8,
        29,
    )


def test_kube_reserved_replaces_and_system_reserved_adds():
    size = m5_large(
        kube_reserved={"cpu": "200m"},
        system_reserved={"cpu": "50m"},
        eviction_hard={"nodefs.available": "20%"},
    )
    assert (size.cpu_millis, size.memory_bytes) == (1750, 6903 * MIB)
    assert size.amounts()["ephemeral-storage"] == 15 * GIB


def test_a_reserved_interface_costs_its_addresses():
    assert (
        by_formula(
            shipped()["m5.large"], NodeClass("default"), NodeSizing(reserved_interfaces=1)
        ).pods
        == 20
    )


def test_a_type_that_runs_has_its_smallest_measured_size():
    nodes = [node("a", allocatable={"memory": "15Gi"}), node("b", allocatable={"memory": "14Gi"})]
    assert launched("m6i.xlarge", node_pool(), nodes).node.allocatable.memory_bytes == 14 * GIB


@pytest.mark.parametrize(("measured", "mib"), [("15Gi", 6903), ("12Gi", 6144)])
def test_an_unseen_size_is_the_smaller_of_the_family_ratio_and_the_formula(measured, mib):
    host = launched("m6i.large", node_pool(), node(allocatable={"memory": measured}))
    assert host.node.allocatable.memory_bytes == mib * MIB


def test_a_pod_cap_that_only_the_nodes_show_holds_for_other_types():
    assert (
        launched("m6i.4xlarge", node_pool(), node(allocatable={"pods": "20"})).node.allocatable.pods
        == 20
    )


def test_requirements_on_one_key_intersect():
    bounds = [
        expression("karpenter.k8s.aws/instance-cpu", op, n) for op, n in [("Gt", "2"), ("Lt", "16")]
    ]
    offerings = launcher(node_pool(extra=bounds), node()).offerings()
    assert {each.instance.name for each in offerings} == {"m6i.xlarge", "m6i.2xlarge"}


def test_a_pool_that_names_no_capacity_type_may_buy_spot():
    offerings = launcher(
        node_pool(requirements={keys.CAPACITY_TYPE: None, SIZE: ["large"]}), node()
    ).offerings()
    assert [each.capacity_type for each in offerings] == ["on-demand", "spot"]


def test_auto_mode_spells_the_instance_keys_its_own_way():
    reference = {
        "nodeClassRef": {"group": "eks.amazonaws.com", "kind": "NodeClass", "name": "default"}
    }
    lists = {
        FAMILY: None,
        "eks.amazonaws.com/instance-family": ["c7i"],
        "eks.amazonaws.com/instance-cpu": ["4"],
    }
    [offering] = launcher(node_pool(requirements=lists, template=reference), node()).offerings()
    assert offering.instance.name == "c7i.xlarge"


def test_zones_come_from_the_subnets_that_the_requirements_allow():
    found = launcher(
        node_pool(extra=[expression(keys.ZONE, "NotIn", ZONES[0])]), node_class(), node()
    )
    assert [site[keys.ZONE] for site in found.sites] == list(ZONES[1:])


@pytest.mark.parametrize(
    ("selector", "served"),
    [
        ({"tier": "web"}, True),
        ({"team": "b"}, True),
        ({"by-hand": "yes"}, False),
        ({keys.HOSTNAME: "a"}, False),
    ],
)
def test_a_new_node_has_the_pools_labels_and_none_added_by_hand(selector, served):
    pool = node_pool(requirements={"team": ["a", "b"]}, labels={"tier": "web"})
    waiting = report(pod(on=None, nodeSelector=selector)).pods[0]
    assert launcher(pool, node(labels={"by-hand": "yes"})).can_serve(waiting) == served


def test_startup_taints_need_no_toleration():
    taint, waiting = [{"key": "x", "effect": "NoSchedule"}], report(pod(on=None)).pods[0]
    assert launcher(node_pool(template={"startupTaints": taint}), node()).can_serve(waiting)
    assert not launcher(node_pool(template={"taints": taint}), node()).can_serve(waiting)


def test_a_new_node_keeps_the_room_that_the_busiest_node_gives_its_daemons():
    daemons = [
        pod("logs-0", "a", cpu="300m", memory="1Mi", owner="DaemonSet"),
        pod("etcd-b", "b", cpu="1m", memory="1Gi", owner="Node"),
    ]
    requested = launched("m6i.large", node_pool(), node("a"), node("b"), daemons).requested
    assert (requested.cpu_millis, requested.memory_bytes, requested.pods) == (300, GIB, 1)


@pytest.mark.parametrize(("instance_type", "millis"), [("m6i.large", 500), ("m6i.2xlarge", 0)])
def test_a_daemon_set_that_would_come_with_a_type_is_charged_to_it(instance_type, millis):
    tuner = workload(
        "DaemonSet",
        "tuner",
        nodeSelector={SIZE: "large"},
        containers=[container(requests={"cpu": "500m"})],
    )
    assert launched(instance_type, node_pool(), node(), tuner).requested.cpu_millis == millis

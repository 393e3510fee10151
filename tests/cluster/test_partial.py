from datetime import timedelta

import pytest
from msgspec.structs import replace

from bot.cluster.dump import read_reports
from bot.cluster.partial import without_partial_kinds
from bot.model import keys, wire
from tests.support.objects import bound_volume, namespace, node, pod, report, workload
from tests.support.shop import shop_objects, shop_report

AUTO = {keys.COMPUTE_TYPE: "auto"}


def real_node(name="a", **options):
    item = node(name, **options)
    item["status"]["nodeInfo"] = {"kubeletVersion": "v1.34.2-eks-0000000"}
    return item


def daemon(on="a"):
    return pod(f"aws-node-{on}", on, namespace="kube-system", owner="DaemonSet")


def running(name, ready):
    return workload("StatefulSet", name, count=ready) | {"status": {"readyReplicas": ready}}


def volume_bound_in(name):
    _, volume = bound_volume(name)
    volume["spec"]["claimRef"] = {"namespace": name}
    return volume | {"status": {"phase": "Bound"}}


def shop_with(keeps):
    return [item for item in shop_objects() if keeps(item)]


def in_namespaces(*names):
    return shop_with(lambda item: item["metadata"].get("namespace", names[0]) in names)


def shop_with_pods(keeps):
    return shop_with(lambda item: item["kind"] != "Pod" or keeps(item))


PARTIAL = {
    "one namespace": lambda: in_namespaces("shop"),
    "kube-system alone": lambda: in_namespaces("kube-system"),
    "cluster-info dump's default": lambda: in_namespaces("kube-system", "default"),
    "two namespaces": lambda: in_namespaces("shop", "batch"),
    "the pods of two namespaces": lambda: shop_with_pods(
        lambda item: item["metadata"]["namespace"] in ("kube-system", "shop")
    ),
    "a label selector": lambda: shop_with_pods(
        lambda item: "pod-template-hash" in item["metadata"].get("labels", {})
    ),
    "one node's pods": lambda: [real_node(), real_node("b"), daemon(), pod()],
    "a namespace that is on every node": lambda: [real_node(), pod()],
    "one namespace of Auto Mode": lambda: [
        [real_node(labels=AUTO), pod()],
        [namespace(name) for name in "xyz"],
    ],
    "a volume of another namespace": lambda: [
        [real_node(labels=AUTO), pod()],
        [bound_volume("ours"), volume_bound_in("other")],
    ],
}
WHOLE = {
    "the shop": shop_objects,
    "one node": lambda: [real_node(), daemon(), pod()],
    "a new cluster": lambda: [real_node(), daemon(), namespace("kube-system"), namespace("apps")],
    "many empty namespaces": lambda: [real_node(), daemon(), pod(), *map(namespace, "wxyz")],
    "Auto Mode with empty nodes": lambda: [
        [real_node(name, labels=AUTO) for name in "abcd"],
        [pod(), namespace("kube-system"), namespace("default")],
    ],
    "nodes that just came": lambda: [
        [real_node(), daemon()],
        [real_node(name, age=timedelta(minutes=1)) for name in "bcd"],
    ],
    "empty Windows nodes": lambda: [
        [real_node(), daemon()],
        [real_node(name, labels={keys.OS: "windows"}) for name in "bcd"],
    ],
    "workloads that cannot start": lambda: [
        [real_node(), daemon()],
        [workload("StatefulSet", name, count=3) for name in "xy"],
    ],
    "workloads that came between two listings": lambda: [
        [real_node(), daemon(), running("x", 1), running("y", 1)],
        [pod(f"web-{ordinal}") for ordinal in range(30)],
    ],
}


@pytest.mark.parametrize("case", PARTIAL)
def test_a_part_of_a_cluster_has_its_namespaced_kinds_unread(case):
    found = without_partial_kinds(report(PARTIAL[case]()))
    assert (found.pods, found.workloads, found.disruption_budgets) == ((), (), ())
    assert "Node" in found.kinds
    for kind in ("Pod", "PodDisruptionBudget", "Application"):
        assert kind not in found.kinds
        assert "--all-namespaces" in found.unread[kind]


@pytest.mark.parametrize("case", WHOLE)
def test_a_whole_cluster_is_left_alone(case):
    whole = report(WHOLE[case]())
    assert without_partial_kinds(whole) is whole


def test_an_older_report_of_one_namespace_is_caught_unless_an_agent_took_it(tmp_path):
    shop, file = shop_report(), tmp_path / "report.json.gz"
    older = replace(
        shop,
        nodes=tuple(replace(item, kubelet_version=None) for item in shop.nodes),
        pods=tuple(item for item in shop.pods if item.namespace == "shop"),
        workloads=(),
    )
    file.write_bytes(wire.encode(older))
    assert "Pod" in read_reports([file])[0].unread
    file.write_bytes(wire.encode(replace(older, agent_version="0.1.0")))
    assert read_reports([file])[0].pods

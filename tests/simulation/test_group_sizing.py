"""The size that a node group settles on under the Cluster Autoscaler."""

import json
from pathlib import Path

import pytest

from bot.model import keys
from bot.model.node_groups import GroupDefinition
from bot.review.blockers.obstacles import obstacles_of
from bot.scheduling.launcher import Offering
from bot.simulation.group_sizing import left_alone, needed
from tests.support.objects import (
    ZONES,
    cluster_autoscaler,
    group_node,
    pdb,
    pod,
    replicas,
    workload,
)
from tests.support.reviews import pool_of

# What the real autoscaler did. benchmarks/README.md has the method.
RECORDED = json.loads((Path(__file__).parents[1] / "data/cluster-autoscaler-runs.json").read_text())
SCALED = cluster_autoscaler()
NO_SCALE_DOWN = cluster_autoscaler("--scale-down-enabled=false")


def group_of(*objects, minimum=0):
    return pool_of(*objects, name="workers").defined_as(GroupDefinition(min_size=minimum))


def size_on(instance_type, group):
    return needed(group, Offering(group.cluster.catalogue[instance_type], "on-demand"))


def nodes_with(**cpus):
    """Each node offers 3900m, and runs a pod for each of its numbers."""
    pods = [
        pod(f"{name}-{index}", name, cpu=f"{cpu}m", memory="1Mi")
        for name, requests in cpus.items()
        for index, cpu in enumerate(requests)
    ]
    return [*map(group_node, cpus), *pods]


@pytest.mark.parametrize(("busy", "left"), [(2100, 2), (3300, 3)])
def test_evicted_pods_avoid_a_node_that_can_go_too(busy, left):
    nodes = nodes_with(a=[100] * 12, b=[100] * 12, c=[busy], d=[busy])
    assert len(left_alone(group_of(SCALED, nodes))) == left


@pytest.mark.parametrize(("minimum", "left"), [(0, 1), (3, 3), (4, 4)])
def test_a_group_shrinks_no_further_than_its_minimum(minimum, left):
    nodes = nodes_with(a=[400], b=[400], c=[400], d=[400])
    assert len(left_alone(group_of(SCALED, nodes, minimum=minimum))) == left


@pytest.mark.parametrize(("pods", "left"), [(19, 3), (18, 2)])
def test_a_node_within_one_pod_of_the_threshold_loses_its_taint_during_a_drain(pods, left):
    nodes = nodes_with(a=[100] * 3, b=[100] * pods, c=[2100], d=[2100])
    assert len(left_alone(group_of(SCALED, nodes))) == left


@pytest.mark.parametrize(("allowed", "left"), [(12, 3), (13, 2)])
def test_a_node_is_not_tainted_once_another_has_used_up_its_pods_budget(allowed, left):
    nodes = nodes_with(a=[], b=[], c=[2100], d=[2100])
    web = replicas("web", "a" * 12 + "b" * 12, memory="1Mi")
    assert len(left_alone(group_of(SCALED, nodes, web, pdb("web", allowed)))) == left


def replaced(*objects, large="z", **small):
    """Two small pods and a large one, which two m6i.xlarge would hold. They move in name order."""
    pods = [replicas("m", "aa", cpu="1900m", **small), pod(f"{large}-0", cpu="3800m")]
    return size_on("m6i.xlarge", group_of(group_node("a", "m6i.2xlarge"), pods, *objects))


@pytest.mark.parametrize(("large", "size"), [("z", 3), ("a", 2)])
def test_the_scheduler_does_not_follow_the_packing_that_sized_a_scale_up(large, size):
    assert replaced(NO_SCALE_DOWN, large=large) == size


def test_new_nodes_that_end_up_underused_are_removed():
    assert replaced(SCALED) == 2


def test_a_pod_that_blocks_its_node_blocks_a_new_one_too():
    assert replaced(SCALED, annotations={keys.SAFE_TO_EVICT: "false"}) == 3


def test_nothing_removes_new_nodes_where_there_is_no_autoscaler():
    assert replaced(workload("Deployment", "shop")) == 3


def recorded_group(scenario):
    names = [f"n{index}" for index in range(scenario["nodes"])]
    objects = [cluster_autoscaler(*scenario["flags"], version="1.36.1")]
    for index, name in enumerate(names):
        objects.append(group_node(name, scenario["type"], zone=ZONES[index % len(ZONES)]))
    for index, cpu in enumerate(scenario["daemon_sets"]):
        fields = {"cpu": cpu, "memory": "64Mi", "namespace": "kube-system", "owner": "DaemonSet"}
        objects.append(replicas(f"agent{index}", names, **fields))
    for app in scenario["apps"]:
        objects.append(replicas(app["name"], app["on"].split(), **app["pod"]))
        if "disruptions_allowed" in app:
            objects.append(pdb(app["name"], app["disruptions_allowed"]))
    return group_of(objects, minimum=scenario["minimum"])


@pytest.mark.parametrize("name", RECORDED)
def test_the_forecast_lies_among_the_sizes_that_the_real_autoscaler_reached(name):
    scenario = RECORDED[name]
    group = recorded_group(scenario)
    new_type = scenario.get("new_type")
    forecast = size_on(new_type, group) if new_type else len(left_alone(group))
    sizes, miss = scenario["settled_at"], scenario.get("known_miss", 0)
    assert min(sizes) - miss <= forecast <= max(sizes) + miss


@pytest.mark.parametrize("name", [name for name in RECORDED if "ever_removed" in RECORDED[name]])
def test_the_real_autoscaler_removed_no_node_that_is_said_to_be_held(name):
    group = recorded_group(RECORDED[name])
    held = {blocker.node for blocker in group.blockers}
    held |= {host.node.name for host in group.hosts if obstacles_of(host, group, group.cluster)}
    assert held.isdisjoint(RECORDED[name]["ever_removed"].split())

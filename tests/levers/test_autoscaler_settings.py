"""The levers that edit Karpenter's and the Cluster Autoscaler's own values."""

import pytest

from bot.model.node_groups import GroupDefinition
from tests.support.objects import (
    FAMILY,
    apart,
    cluster_autoscaler,
    container,
    group_node,
    karpenter,
    node,
    node_pool,
    pod,
    replicas,
    term,
)
from tests.support.reviews import bill, codes_of, opportunities_in, review

FAMILIES = ["m5", "m5a", "m6i", "m6a", "m7i", "m7a", "r6i", "r6a"]
SPOT_RATES = bill(spot={f"{family}.4xlarge": "0.32" for family in FAMILIES})
CONTAINER = "spec.template.spec.containers[main]"


def oversized(name):
    pool = node_pool(name, {"karpenter.sh/capacity-type": ["spot"], FAMILY: FAMILIES})
    nodes = [node(f"{name}{n}", "m6i.4xlarge", pool=name, capacity_type="spot") for n in "12"]
    names = [found["metadata"]["name"] for found in nodes]
    selector = {"karpenter.sh/nodepool": name}
    rules = {"affinity": apart(term(name)), "nodeSelector": selector}
    return [pool, nodes, replicas(name, names, cpu="1", memory="4Gi", **rules)]


def proposals_of(found, lever):
    return [x for pool in found.pools for x in pool.proposals if x.levers == (lever,)]


def test_the_gate_is_proposed_once_for_all_pools_and_keeps_the_other_gates():
    gates = "ReservedCapacity=true,SpotToSpotConsolidation=false,NodeRepair=false"
    found = review(oversized("a"), oversized("b"), karpenter(FEATURE_GATES=gates), bill=SPOT_RATES)
    [advice] = proposals_of(found, "spot-to-spot")
    [change] = advice.changes
    assert change.target == "Deployment/karpenter/karpenter"
    assert change.field == f"{CONTAINER}.env[FEATURE_GATES].value"
    assert change.after == gates.replace("Consolidation=false", "Consolidation=true")
    assert advice.other_pools == ("NodePool/b",)
    assert advice.nodes_replaced == 4
    assert opportunities_in(found)["spot-to-spot", "proposed"] == advice.monthly_saving


@pytest.mark.parametrize(
    "controller", [[karpenter(FEATURE_GATES="SpotToSpotConsolidation=true")], []]
)
def test_a_gate_that_is_open_or_unseen_is_left_alone(controller):
    found = review(oversized("a"), controller, bill=SPOT_RATES)
    assert not any(item.lever == "spot-to-spot" for item in found.opportunities)


def with_container_named(name, deployment):
    deployment["spec"]["template"]["spec"]["containers"][0]["name"] = name
    return deployment


def workers(*flags, least=1, container_name="main", beside=(), **pod_spec):
    """Three nodes that are 60% requested, whose pods fit on two."""
    nodes = [group_node(name, "m6i.2xlarge") for name in "abc"]
    pods = [pod(f"app{n}-0", "abc"[n % 3], cpu="1200m", **pod_spec) for n in range(12)]
    definition = GroupDefinition(min_size=least, max_size=5, instance_types=("m6i.2xlarge",))
    cluster = [nodes, pods, with_container_named(container_name, cluster_autoscaler(*flags))]
    cluster += beside
    return review(cluster, definitions={"workers": definition}, allowed_changes=("scale-down",))


def test_a_higher_threshold_frees_a_node():
    [advice] = proposals_of(workers(), "scale-down")
    [change] = advice.changes
    assert change.field == f"{CONTAINER}.command[--scale-down-utilization-threshold]"
    assert (change.after, advice.monthly_saving, advice.nodes_replaced) == ("0.7", 292, 1)
    assert not advice.replaces_group


@pytest.mark.parametrize(
    "found",
    [
        lambda: workers(least=3),
        lambda: workers("--scale-down-enabled=false"),
        lambda: workers("--scale-down-utilization-threshold=0.8"),
    ],
    ids=["at-its-minimum", "switched-off", "higher-already"],
)
def test_no_threshold_is_proposed_that_would_free_no_node(found):
    assert not any(item.lever == "scale-down" for item in found().opportunities)


MOUNTS = [{"name": "data", "mountPath": "/data"}]
WITH_DATA = {
    "containers": [container(requests={"cpu": "1200m", "memory": "1Gi"}, volumeMounts=MOUNTS)],
    "volumes": [{"name": "data", "hostPath": {"path": "/var/lib/db"}}],
}


@pytest.mark.parametrize(("skips", "codes"), [("false", ["host-data"]), ("true", [])])
def test_a_threshold_is_blocked_by_unguarded_data_on_a_self_managed_node(skips, codes):
    database = [node("own", "m6i.large", pool=None), pod("db-0", "own", **WITH_DATA)]
    found = workers(f"--skip-nodes-with-local-storage={skips}", beside=database)
    [item] = (item for item in found.opportunities if item.lever == "scale-down")
    assert codes_of(item.notes) == codes


def test_a_threshold_that_would_remove_a_node_with_data_is_blocked():
    found = workers("--skip-nodes-with-local-storage=false", **WITH_DATA)
    [item] = (item for item in found.opportunities if item.lever == "scale-down")
    assert (item.status, "host-data" in {note.code for note in item.notes}) == ("blocked", True)


def test_pods_may_move_to_a_sibling_group():
    nodes = [group_node(name, "m6i.2xlarge", group=name) for name in "abc"]
    pods = [pod(f"app{n}-0", "abc"[n % 3], cpu="1200m") for n in range(12)]
    definitions = dict.fromkeys("abc", GroupDefinition(min_size=0, max_size=5))
    options = {"definitions": definitions, "allowed_changes": ("scale-down",)}
    [advice] = proposals_of(review(nodes, pods, cluster_autoscaler(), **options), "scale-down")
    assert advice.monthly_saving == 292


@pytest.mark.parametrize("lever", ["spot-to-spot", "scale-down"])
def test_a_setting_is_blocked_while_its_container_has_no_name_as_in_format_1(lever):
    if lever == "scale-down":
        found = workers(container_name="")
    else:
        found = review(oversized("a"), with_container_named("", karpenter()), bill=SPOT_RATES)
    [item] = (item for item in found.opportunities if item.lever == lever)
    assert (item.status, codes_of(item.notes)) == ("blocked", ["unnamed-container"])
    assert not proposals_of(found, lever)


@pytest.mark.parametrize(("ignored", "status"), [("prod/b", "opt-in"), ("test/b", "proposed")])
def test_the_gate_waits_while_it_would_drain_an_ignored_pool(ignored, status):
    cluster = [oversized("a"), oversized("b"), karpenter()]
    found = review(cluster, bill=SPOT_RATES, ignore_pools=(ignored,))
    assert [x.status for x in found.opportunities if x.lever == "spot-to-spot"] == [status]

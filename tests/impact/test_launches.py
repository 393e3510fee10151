"""What a plan and a review say of nodes that would not work."""

import pytest

from bot.model import keys
from bot.model.difference import Difference, GroupChange
from bot.model.node_groups import GroupDefinition
from tests.review.plan.plans import ROLLS, change, codes, edit, plan, requiring, subjects
from tests.support.new_nodes import CUSTOM_NETWORKING, PREFIXES, in_paris, vpc_cni
from tests.support.objects import (
    FAMILY,
    SIZE,
    cluster_autoscaler,
    container,
    group_node,
    karpenter,
    node,
    node_class,
    node_pool,
    pod,
    replicas,
)
from tests.support.reviews import bill, review, usage

BUILD = "node.kubernetes.io/windows-build"
PINNED = node_pool(requirements={SIZE: ["xlarge"]})
WIDENED = change(PINNED, node_pool(requirements={SIZE: ["xlarge", "large"]}))


def listing(*types):
    before, after = (GroupDefinition(names, min_size=1) for names in (("m6i.xlarge",), types))
    replacing = {"instance_types": ("m6i.xlarge", ", ".join(types))}
    return Difference(groups=(GroupChange("workers", before, after, replacing),))


def is_doubted(found, subject):
    return any(subject in doubt for doubt in found.unknown)


def tiny_pods(number):
    return replicas("web", "a" * number, cpu="10m", memory="10Mi")


@pytest.mark.parametrize(
    ("objects", "level"),
    [
        ([vpc_cni(CUSTOM_NETWORKING), tiny_pods(24)], "unsafe"),
        ([vpc_cni(CUSTOM_NETWORKING), tiny_pods(10)], "warning"),
        ([vpc_cni(CUSTOM_NETWORKING), tiny_pods(24), karpenter(RESERVED_ENIS="1")], None),
        ([vpc_cni(), tiny_pods(24)], None),
    ],
)
def test_a_new_type_with_more_pod_slots_than_addresses(objects, level):
    found = plan(WIDENED, PINNED, node_class(), node(), objects)
    levels = [
        note.level for pool in found.pools for note in pool.effects if note.code == "few-addresses"
    ]
    assert levels == (["warning"] if level else [])
    said = " ".join(note.detail for pool in found.pools for note in pool.effects)
    assert ("Today's pods could land" in said) == (level == "unsafe")


@pytest.mark.parametrize(
    ("cni", "expected"),
    [([], {"max-pods"}), (vpc_cni(), {"few-addresses"}), (vpc_cni(PREFIXES), set())],
)
def test_a_higher_max_pods_is_judged_by_the_cnis_settings(cni, expected):
    raised = change(node_class(), node_class(kubelet={"maxPods": 110}))
    found = plan(raised, PINNED, node_class(), node(), pod(), cni)
    assert codes(found) & {"max-pods", "few-addresses"} == expected


@pytest.mark.parametrize(("settings", "is_found"), [([CUSTOM_NETWORKING], True), ([], False)])
def test_a_review_finds_nodes_with_too_few_addresses(settings, is_found):
    [pool] = review(PINNED, node_class(), node(), pod(), vpc_cni(*settings)).pools
    assert ("few-addresses" in {finding.code for finding in pool.findings}) == is_found


@pytest.mark.parametrize(("settings", "is_said"), [([CUSTOM_NETWORKING], True), ([], False)])
def test_consolidation_would_fill_nodes_past_their_addresses(settings, is_said):
    before = node_pool(policy="WhenEmpty")
    found = plan(change(before, node_pool()), before, node_class(), node(), vpc_cni(*settings))
    assert ("few-addresses" in codes(found)) == is_said


def test_a_group_is_offered_the_sold_types_of_a_better_shape():
    nodes = [in_paris(group_node, "m6a.xlarge", "a"), in_paris(group_node, "m6i.xlarge", "b")]
    pods = replicas("web", "ab", cpu="3", memory="1Gi")
    rates = {"m6a": "0.2", "m6i": "0.2", "c6a": "0.1", "c6i": "0.15"}
    rows = [usage(f"{family}.xlarge", rate, region="eu-west-3") for family, rate in rates.items()]
    system = group_node("c", group="system", zone="eu-west-3c", labels={keys.REGION: "eu-west-3"})
    found = review(nodes, system, pods, cluster_autoscaler(), bill=bill({}, extra=rows))
    [pool] = (pool for pool in found.pools if pool.name == "workers")
    listed = {name for change in pool.recommendation.changes for name in change.after}
    assert "c6i.xlarge" in listed
    assert "c6a.xlarge" not in listed


def test_one_unsold_type_fails_a_groups_list():
    cluster = [in_paris(group_node), pod()]
    found = plan(listing("c6i.2xlarge", "c6a.2xlarge"), cluster)
    assert subjects(found, "not-sold", "failure") == {"c6a.2xlarge"}
    assert "not-sold" not in codes(plan(listing("c6i.2xlarge"), cluster))


def test_a_node_pool_is_told_of_unsold_types_when_it_gains_no_other():
    cluster = [node_pool(), node_class(["eu-west-3a"]), in_paris(node), pod()]
    assert "not-sold" in codes(plan(requiring({FAMILY: ["m6i", "c6a"]}), cluster))
    assert "not-sold" not in codes(plan(requiring({FAMILY: ["m6i", "c6a", "c6i"]}), cluster))


@pytest.mark.parametrize(
    ("place", "is_unknown"),
    [
        ({"labels": {keys.REGION: "cn-north-1"}}, True),
        ({"zone": "us-east-1-bos-1a"}, True),
        ({}, False),
    ],
)
def test_a_place_that_the_offerings_lack_is_named(place, is_unknown):
    found = plan(listing("c6i.2xlarge"), group_node(**place), pod())
    assert ("unknown-offering" in codes(found)) == is_unknown


def gpu_pool(family="g5", **fields):
    return node_pool(requirements={FAMILY: [family], SIZE: ["xlarge"]}, **fields)


@pytest.mark.parametrize(
    ("after", "gpus", "expected"),
    [
        (gpu_pool(**ROLLS), 4, (True, "neutral")),
        (gpu_pool(**ROLLS), 1, (False, "neutral")),
        (gpu_pool("m6i"), 4, (False, "action_required")),
    ],
)
def test_karpenter_cannot_replace_a_node_for_time_sliced_gpus(after, gpus, expected):
    sliced = node("a", "g5.xlarge", allocatable={"nvidia.com/gpu": "8"})
    user = pod(containers=[container(requests={"nvidia.com/gpu": str(gpus)})])
    found = plan(change(gpu_pool(), after), gpu_pool(), node_class(), sliced, user)
    assert ("uncounted-device" in codes(found), found.conclusion) == expected
    assert is_doubted(found, "nvidia.com/gpu") == (found.conclusion == "action_required")


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        ({"agent/ready": "true"}, (True, "neutral")),
        ({"topology.k8s.aws/network-node-layer-1": "nn-1"}, (False, "action_required")),
        ({keys.ARCH: "amd64"}, (False, "neutral")),
    ],
)
def test_a_selector_that_no_new_node_is_known_to_meet_is_named(labels, expected):
    cluster = [node_pool(), node_class(), node(labels=labels), pod(nodeSelector=labels)]
    found = plan(edit(**ROLLS), cluster)
    assert ("unknown-label" in codes(found), found.conclusion) == expected
    assert is_doubted(found, *labels) == (found.conclusion == "action_required")


@pytest.mark.parametrize(("name", "is_doubt"), [("m6a.xlarge", True), ("m6i.2xlarge", False)])
def test_a_hardware_label_is_in_doubt_on_another_family(name, is_doubt):
    labels = {"feature.node.kubernetes.io/cpu-cpuid.AVX512F": "true"}
    found = plan(listing(name), group_node(labels=labels), pod(nodeSelector=labels))
    assert is_doubted(found, *labels) == is_doubt


@pytest.mark.parametrize(("alias", "conclusion"), [("2019@v2", "neutral"), ("2022@v1", "failure")])
def test_a_windows_class_decides_the_build(alias, conclusion):
    before, after = (
        node_class(amiSelectorTerms=[{"alias": f"windows{name}"}]) for name in ("2019@v1", alias)
    )
    labels = {keys.OS: "windows", BUILD: "10.0.17763"}
    cluster = [node_pool(requirements={keys.OS: ["windows"]}), before, node(labels=labels)]
    assert plan(change(before, after), cluster, pod(nodeSelector=labels)).conclusion == conclusion

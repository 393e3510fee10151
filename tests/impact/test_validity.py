import pytest

from bot.model import keys
from bot.model.difference import Fault, Lines
from tests.review.plan.plans import (
    NODES,
    SHOP,
    WEB,
    change,
    codes,
    edit,
    effects,
    plan,
    requiring,
    said,
)
from tests.support.objects import FAMILY, SIZE, ZONES, expression, karpenter, node_class, node_pool

GENERATION = "karpenter.k8s.aws/instance-generation"
OTHER_CLASS = {
    "nodeClassRef": {"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": "defualt"}
}


def test_a_pool_that_the_api_server_rejects_fails_and_is_not_taken_for_deleted():
    lines = Lines("pool.yaml", 3, 3)
    found = plan(change(node_pool(), None, (Fault("spec.weight", "It is above 100.", lines),)))
    assert (found.conclusion, found.pools[0].action) == ("failure", "change")
    assert [(e.detail, e.lines) for e in effects(found)] == [
        ("`spec.weight`: It is above 100.", lines)
    ]


@pytest.mark.parametrize(
    ("key", "value", "meant"),
    [
        (FAMILY, "m6ii", "m6i"),
        (FAMILY, "M6i", "m6i"),
        (SIZE, "xlarg", "xlarge"),
        (keys.INSTANCE_TYPE, "m6i.xlrage", "m6i.xlarge"),
        (keys.ARCH, "x86_64", "amd64"),
        (keys.CAPACITY_TYPE, "ondemand", "on-demand"),
        (keys.ZONE, "us-east1a", "us-east-1a"),
    ],
)
def test_a_typo_that_leaves_nothing_fails_with_a_suggestion(key, value, meant):
    found = plan(requiring({key: [value]}))
    assert "no-instance-type" in codes(found, "failure")
    assert value in said(found, "no-instance-type")
    assert f"Did you mean `{meant}`?" in said(found, "unknown-value")


def test_a_typo_among_good_values_only_warns():
    found = plan(requiring({FAMILY: ["m6i", "c6ii"]}))
    assert (found.conclusion, codes(found, "warning")) == ("neutral", {"unknown-value"})


@pytest.mark.parametrize(
    "difference",
    [
        requiring({FAMILY: ["m12i"]}),
        requiring({FAMILY: None, keys.INSTANCE_TYPE: ["c12a.2xlarge"]}),
        requiring({FAMILY: None}, expression(GENERATION, "Gt", "11")),
        requiring({keys.CAPACITY_TYPE: ["reserved"]}),
        requiring({"karpenter.k8s.aws/capacity-reservation-id": ["cr-1"]}),
        requiring({"karpenter.k8s.aws/instance-tenancy": ["dedicated"]}),
    ],
)
def test_what_may_only_be_unknown_to_us_does_not_fail(difference):
    found = plan(difference)
    assert found.conclusion == "action_required"
    assert any("cannot tell all" in text for text in found.unknown)


def test_a_combination_that_no_type_has_names_only_the_requirements_at_fault():
    detail = said(plan(requiring({keys.ARCH: ["arm64"]})), "no-instance-type")
    assert "arch=arm64" in detail
    assert "family=m6i" in detail
    assert "capacity-type" not in detail


def test_a_contradiction_fails():
    found = plan(requiring({}, expression(FAMILY, "NotIn", "m6i")))
    assert "contradict" in said(found, "no-instance-type")


def test_a_zone_fails_only_when_the_subnets_are_known_to_lack_it():
    moved = requiring({keys.ZONE: ["us-east-1d"]})
    assert "none of its zones" in said(plan(moved), "no-instance-type")
    assert plan(moved, without=["EC2NodeClass"]).conclusion == "neutral"
    subnets = change(node_class(), node_class(subnetSelectorTerms=[{"id": "subnet-d"}]))
    assert plan(moved + subnets).conclusion == "action_required"
    abroad = requiring({keys.ZONE: ["eu-west-1a"]})
    assert plan(abroad, without=["EC2NodeClass"]).conclusion == "failure"


@pytest.mark.parametrize(("policy", "level"), [("Strict", "failure"), ("BestEffort", "warning")])
def test_min_values_out_of_reach(policy, level):
    families = expression(FAMILY, "In", "m6i", "c6i", "m7g") | {"minValues": 3}  # m7g is arm64
    found = plan(requiring({FAMILY: None}, families), SHOP, karpenter(MIN_VALUES_POLICY=policy))
    assert "min-values" in codes(found, level)
    assert "leave 2" in said(found, "min-values")


def test_a_reference_to_a_missing_class_fails_unless_the_change_brings_it():
    switch = edit(template=OTHER_CLASS)
    assert "Did you mean `default`?" in said(plan(switch), "missing-class")
    new = node_class() | {"metadata": {"name": "defualt"}}
    assert not codes(plan(switch + change(None, new) + change(node_class(), None)), "failure")
    assert plan(switch, without=["EC2NodeClass"]).conclusion == "neutral"


def test_a_pool_without_its_class_is_not_said_to_replace_nodes():
    found = plan(edit(template=OTHER_CLASS))
    assert (codes(found), found.pools[0].nodes_replaced) == ({"missing-class"}, None)


def test_deleting_a_class_in_use_fails():
    found = plan(change(node_class(), None))
    assert found.conclusion == "failure"
    assert "`general`" in said(found, "class-in-use")


def test_a_pool_that_could_launch_nothing_before_is_not_failed_for_that():
    before, after = (
        node_pool("idle", {keys.ZONE: [zone]}) for zone in ("us-east-1y", "us-east-1z")
    )
    found = plan(change(before, after), node_pool(), before, node_class(ZONES), NODES, WEB)
    assert "no-instance-type" in codes(found, "warning")


def test_more_pods_than_addresses_warns():
    found = plan(change(node_class(), node_class(kubelet={"maxPods": 110})))
    assert "`m6i.large` has 29" in said(found, "max-pods")


@pytest.mark.parametrize(("family", "conclusion"), [("AL2023", "failure"), ("Custom", "neutral")])
def test_windows_fails_only_on_an_image_that_is_surely_linux(family, conclusion):
    image = node_class(amiFamily=family, amiSelectorTerms=[{"id": "ami-1"}])
    assert plan(requiring({keys.OS: ["windows"]}), node_pool(), image).conclusion == conclusion

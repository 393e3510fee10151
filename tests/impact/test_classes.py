"""A class that stops its pool, in a plan and in a review, and what new nodes lose."""

import pytest

from bot.model import keys
from bot.simulation.karpenter.readiness import stoppages
from tests.review.plan.plans import NODES, WEB, change, codes, edit, plan, subjects
from tests.support.objects import (
    FAMILY,
    SIZE,
    ago,
    expression,
    node,
    node_class,
    node_pool,
    pod,
    replicas,
    resource,
    workload,
)
from tests.support.reviews import RATES, bill, cluster_of, codes_of, review

BY_ID = {"amiFamily": "AL2023", "amiSelectorTerms": [{"id": "ami-1"}]}
ARM = {FAMILY: ["m7g"], keys.ARCH: ["arm64"]}
BOTH = {FAMILY: ["m6i", "m7g"], keys.ARCH: ["amd64", "arm64"]}
AUTO_MODE = {"group": keys.AUTO_MODE_DOMAIN, "kind": "NodeClass", "name": "default"}


def having(found, **conditions):
    listed = [
        {"type": name, "status": status, "lastTransitionTime": ago(hours=5)}
        for name, status in conditions.items()
    ]
    return found | {"status": found["status"] | {"conditions": listed}}


def with_amis(*architectures):
    amis = [
        {"id": f"ami-{arch}", "requirements": [expression(keys.ARCH, "In", arch)]}
        for arch in architectures
    ]
    found = node_class(**BY_ID)
    return found | {"status": found["status"] | {"amis": amis}}


def aliased(alias, **spec):
    return node_class(amiSelectorTerms=[{"alias": alias}], **spec)


def on(version, name="a"):
    found = node(name)
    found["status"]["nodeInfo"] = {"kubeletVersion": f"v{version}.1-eks-0"}
    return [found, pod(f"cni-{name}", name, owner="DaemonSet")]


def auto_mode(**template):
    return node_pool("auto", {FAMILY: None}, template={"nodeClassRef": AUTO_MODE, **template})


def renamed(found, name):
    return found | {"metadata": {"name": name}}


def naming(name):
    return {"nodeClassRef": {"group": keys.KARPENTER_DOMAIN, "kind": "EC2NodeClass", "name": name}}


NO_SUBNETS = having(node_class(), SubnetsReady="False", Ready="False")


@pytest.mark.parametrize(
    ("objects", "expected"),
    [
        ([node_pool(), having(node_class(), Ready="True")], []),
        ([node_pool(), having(node_class(), Ready="False")], ["class-not-ready"]),
        ([node_pool(), having(node_class(), Ready="Unknown")], ["class-not-ready"]),
        ([node_pool(), having(node_class(), SecurityGroupsReady="False")], ["class-not-ready"]),
        ([having(node_pool(), NodeClassReady="False"), NO_SUBNETS], ["class-not-ready"]),
        ([having(node_pool(), NodeClassReady="False")], ["pool-not-ready"]),
        ([having(node_pool(), ValidationSucceeded="False"), node_class()], ["pool-not-ready"]),
        ([having(node_pool(), NodeRegistrationHealthy="Unknown", Ready="True")], []),
        ([node_pool(), renamed(node_class(), "other")], ["missing-class"]),
        ([having(node_pool(), NodeClassReady="True"), renamed(node_class(), "other")], []),
        ([node_pool(), aliased("al2@latest"), on("1.32"), on("1.33", "b")], ["alias-refused"]),
        ([node_pool(), aliased("al2@latest"), on("1.32")], []),
        ([node_pool(), aliased("al2023@latest"), on("1.34")], []),
        ([node_pool(), aliased("windows2025@latest"), on("1.34")], ["alias-refused"]),
        ([node_pool(), aliased("windows2025@latest"), on("1.35")], []),
        ([node_pool(), having(aliased("windows2025@latest"), AMIsReady="True"), on("1.34")], []),
        ([node_pool("general", ARM), with_amis("amd64")], ["no-ami"]),
        ([node_pool(), with_amis("arm64")], ["no-ami"]),
        ([node_pool("general", BOTH), with_amis("amd64")], []),
        ([node_pool("general", ARM), with_amis()], []),
        ([node_pool("general", ARM), aliased("windows2022@latest")], ["no-ami"]),
        ([node_pool("general", {keys.OS: ["windows"]}), node_class()], ["no-ami"]),
        ([node_pool("general", {keys.OS: ["linux"]}), node_class()], []),
        ([auto_mode()], []),
        ([auto_mode(expireAfter="480h")], []),
        ([auto_mode(expireAfter="481h")], ["lifetime-limit"]),
        ([auto_mode(expireAfter="Never")], ["lifetime-limit"]),
        ([auto_mode(expireAfter="500h", terminationGracePeriod="4h")], []),
        ([auto_mode(terminationGracePeriod="200h")], ["lifetime-limit"]),
        ([node_pool(template={"expireAfter": "Never"})], []),
    ],
)
def test_what_stops_a_pool(objects, expected):
    cluster = cluster_of(objects, node("z"))
    assert codes_of(stoppages(cluster.report.node_pools[0], cluster)) == expected


@pytest.mark.parametrize(
    ("difference", "live", "code"),
    [
        (change(node_class(), aliased("al2@latest")), node_class(), "alias-refused"),
        (edit("general", ARM), with_amis("amd64"), "no-ami"),
        (edit(after="5m"), NO_SUBNETS, "class-not-ready"),
        (change(node_class(), node_class(tags={"a": "b"})), NO_SUBNETS, "class-not-ready"),
        (change(None, auto_mode(expireAfter="720h")), node_class(), "lifetime-limit"),
        (
            edit(template=naming("other")),
            [node_class(), renamed(NO_SUBNETS, "other")],
            "class-not-ready",
        ),
        (
            edit("general", ARM, template=naming("copy"))
            + change(None, renamed(node_class(**BY_ID), "copy")),
            with_amis("amd64"),
            "no-ami",
        ),
    ],
)
def test_a_plan_fails_a_stopped_pool_and_prices_nothing(difference, live, code):
    found = plan(difference, node_pool(), live, on("1.34"), pod())
    assert (found.conclusion, codes(found, "failure")) == ("failure", {code})
    assert found.pools[0].monthly_change is None


def test_a_change_that_may_mend_the_class_does_not_fail():
    mended = change(node_class(), node_class(subnetSelectorTerms=[{"id": "subnet-1"}]))
    pool = having(node_pool(), NodeClassReady="False", Ready="False")
    found = plan(mended, pool, NO_SUBNETS, NODES, WEB)
    assert not codes(found, "failure")
    assert "may-recover" in codes(found, "warning")


def test_a_new_ami_is_not_judged_by_the_old_ones_architecture():
    other = node_class(amiFamily="AL2023", amiSelectorTerms=[{"id": "ami-2"}])
    difference = edit("general", ARM) + change(node_class(**BY_ID), other)
    found = plan(difference, node_pool(), with_amis("amd64"), NODES, WEB)
    assert not codes(found, "failure")
    assert subjects(found, "unknown-ami") == {"arm64"}


@pytest.mark.parametrize(("amis", "saves"), [(["amd64"], False), (["amd64", "arm64"], True)])
def test_only_an_architecture_with_an_ami_saves(amis, saves):
    prices = bill(RATES | {"m7g.xlarge": "0.15"})
    found = plan(edit("general", BOTH), node_pool(), with_amis(*amis), NODES, WEB, bill=prices)
    assert (found.pools[0].monthly_change < 0, "no-ami" in codes(found)) == (saves, not saves)


def test_an_auto_mode_class_that_the_change_may_bring_only_warns():
    other = resource("eks.amazonaws.com/v1", "NodeClass", "other", spec={})
    found = plan(change(None, auto_mode()), other, node_pool(), node_class(), NODES, WEB)
    assert (codes(found, "failure"), subjects(found, "missing-class")) == (set(), {"default"})


@pytest.mark.parametrize(("ready", "strands"), [("False", True), ("True", False)])
def test_no_pod_is_counted_on_to_move_to_a_stopped_pool(ready, strands):
    heir = having(node_pool("heir"), ValidationSucceeded=ready, Ready=ready)
    found = plan(change(node_pool(), None), node_pool(), heir, node_class(), NODES, WEB)
    assert ("stranded" in codes(found, "failure")) == strands


@pytest.mark.parametrize("ready", ["True", "False"])
def test_a_review_promises_a_stopped_pool_nothing(ready):
    found = review(
        node_pool(requirements={SIZE: ["4xlarge"]}),
        having(node_class(), Ready=ready),
        [node(name, "m6i.4xlarge") for name in "ab"],
        replicas("web", "a"),
        pod("importer-0", None),
    )
    [pool] = found.pools
    details = [finding.detail for finding in pool.findings if finding.code == "cannot-launch"]
    if ready == "True":
        assert pool.recommendation
        assert not details
    else:
        assert (pool.recommendation, found.opportunities) == (None, ())
        assert codes_of(pool.reasons) == ["class-not-ready"]
        assert "`default/importer-0`" in details[0]


def metadata(hops=1, tokens="required", endpoint="enabled"):
    options = {"httpPutResponseHopLimit": hops, "httpTokens": tokens, "httpEndpoint": endpoint}
    return node_class(metadataOptions=options)


AGENT = [workload("DaemonSet", "agent", hostNetwork=True), pod("agent-0", owner="DaemonSet")]


@pytest.mark.parametrize(
    ("before", "after", "losers"),
    [
        (metadata(2), node_class(), {"default/web"}),
        (metadata(1, "optional"), metadata(1), {"default/web"}),
        (metadata(2, "optional"), metadata(2), {"default/web", "default/agent"}),
        (metadata(1), metadata(1, endpoint="disabled"), {"default/web", "default/agent"}),
        (metadata(3), metadata(2), None),
        (node_class(), metadata(2), None),
    ],
)
def test_who_loses_instance_metadata(before, after, losers):
    found = plan(change(before, after), node_pool(), before, NODES, WEB, AGENT)
    lost = subjects(found, "metadata-lost") if "metadata-lost" in codes(found) else None
    assert lost == losers


@pytest.mark.parametrize("difference", [edit(template=naming("strict")), change(node_pool(), None)])
def test_metadata_is_lost_through_another_class_or_another_pool(difference):
    strict = [renamed(node_class(), "strict"), node_pool("heir", template=naming("strict"))]
    found = plan(difference, node_pool(), metadata(2), strict, NODES, WEB)
    assert subjects(found, "metadata-lost", "warning") == {"default/web"}


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        (node_class(userData="x"), node_class(), {"setup-lost"}),
        (node_class(instanceStorePolicy="RAID0"), node_class(), {"setup-lost"}),
        (node_class(role="a"), node_class(role="b"), {"setup-lost"}),
        (node_class(userData="x"), node_class(userData="y"), set()),
        (node_class(userData="x"), aliased("bottlerocket@latest", userData="y"), set()),
        (
            node_class(userData="x"),
            aliased("bottlerocket@latest", userData="x"),
            {"user-data-format"},
        ),
    ],
)
def test_what_else_new_nodes_lose(before, after, expected):
    found = plan(change(before, after), node_pool(), before, NODES, WEB)
    assert codes(found) & {"setup-lost", "user-data-format"} == expected

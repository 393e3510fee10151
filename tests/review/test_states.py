"""Each state that keeps a node, beside the nearest one that does not."""

from datetime import timedelta

import pytest

from bot.model import keys
from bot.review.explain import explain
from tests.impact.test_classes import NO_SUBNETS, having, naming, renamed
from tests.review.plan.plans import ROLLS, claim, codes, edit, plan
from tests.support.objects import (
    NOW,
    SIZE,
    ZONES,
    ago,
    apart,
    cluster_autoscaler,
    event,
    group_node,
    karpenter,
    node,
    node_class,
    node_pool,
    pdb,
    pod,
    replicas,
    spread,
    term,
)
from tests.support.reviews import cluster_of, codes_of, pool_review

STARTUP = {"key": "efs.csi.aws.com/agent-not-ready", "effect": "NoExecute"}
DISRUPTED = {"key": "karpenter.sh/disrupted", "effect": "NoSchedule"}
UNREADY = {"conditions": {"Ready": "Unknown"}}
STARTING = {"Registered": "True", "Initialized": "Unknown"}
SETTLED = {"Initialized": "True", "Consolidatable": "True"}
OPTED_OUT = {keys.DO_NOT_DISRUPT: "true"}
POOL, A, B = node_pool(), node("a"), node("b")
UNREADY_CLASS = having(node_class(), Ready="False")
ELSEWHERE = [node_pool("other", template=naming("good")), renamed(node_class(), "good")]


def why(*objects):
    return explain("a", cluster_of(*objects))


def claimed(found, conditions=SETTLED, **spec):
    return [found, having(claim(found, **spec), **conditions)]


def deleted(found, **span):
    return found | {"metadata": found["metadata"] | {"deletionTimestamp": ago(**span)}}


def scaled_to(count, deployment):
    return deployment | {"spec": deployment["spec"] | {"replicas": count}}


def stamped(key, **span):
    at = int((NOW - timedelta(**span)).timestamp())
    return [{"key": key, "value": str(at), "effect": "PreferNoSchedule"}]


def just_used(name):
    found, its_claim = claimed(node(name))
    its_claim["status"]["lastPodEventTime"] = ago(seconds=10)
    return [found, its_claim]


def assert_obstacles(objects, expected):
    """A code that ends in `!` is of an obstacle that lasts."""
    found = why(objects)
    assert [o.code + ("!" if o.lasting else "") for o in found.obstacles] == expected.split()
    assert not (expected and "soon" in found.verdict)


OLD, NEW = deleted(A, days=15), deleted(A, minutes=2)


@pytest.mark.parametrize(
    ("objects", "expected"),
    [
        ([OLD, pod(), pdb("web")], "drain-stuck!"),
        ([OLD, pod(annotations=OPTED_OUT)], "drain-stuck!"),
        ([A, deleted(claim(A), days=15), pod(), pdb("web")], "drain-stuck!"),
        ([claimed(OLD, terminationGracePeriod="720h"), pod(), pdb("web")], "drain-stuck"),
        ([claimed(OLD, terminationGracePeriod="1h"), pod(), pdb("web")], "drain-stuck!"),
        ([NEW, pod(), pdb("web", 1)], "draining"),
        ([NEW, pod(annotations=OPTED_OUT, tolerations=[{"operator": "Exists"}])], "draining"),
        ([NEW, pod(status={"phase": "Pending"}), pdb("web")], "draining"),
        ([claimed(OLD, {"VolumesDetached": "Unknown"})], "draining"),
        ([claimed(OLD, {"InstanceTerminating": "True"})], "draining"),
        ([OLD, deleted(pod(), hours=-1)], "draining"),
        ([OLD, deleted(pod(), hours=1)], "unknown!"),
        ([NEW, scaled_to(0, karpenter())], "draining autoscaler-down!"),
        ([node("a", taints=[DISRUPTED])], "awaits-replacement"),
    ],
)
def test_a_node_on_its_way_out(objects, expected):
    assert_obstacles([POOL, objects], expected)


def test_a_stuck_drain_names_its_budget_and_its_age():
    found = why(POOL, OLD, pod(), pdb("web"))
    assert [(b.reason, b.subject) for b in found.blockers] == [("pdb-at-zero", "default/web")]
    assert "15 days" in found.verdict


@pytest.mark.parametrize(
    ("objects", "cause"),
    [
        (claimed(node(taints=[STARTUP]), STARTING, startupTaints=[STARTUP]), STARTUP["key"]),
        (claimed(node(**UNREADY), STARTING), "not Ready"),
        (claimed(A, STARTING, resources={"requests": {"nvidia.com/gpu": "1"}}), "nvidia.com/gpu"),
        (claimed(node(taints=[STARTUP | {"key": "readiness.k8s.io/x"}]), STARTING), "k8s.io/x"),
        (node(taints=[STARTUP], labels={"karpenter.sh/registered": "true"}), STARTUP["key"]),
        (claimed(A, STARTING), "does not show why"),
    ],
)
def test_why_a_node_is_not_initialised(objects, cause):
    [obstacle] = why(node_pool(template={"startupTaints": [STARTUP]}), objects).obstacles
    assert (obstacle.code, obstacle.lasting) == ("not-initialized", True)
    assert cause in obstacle.detail


NOMINATED = "Node is nominated for a pending pod"
BIG = node("a", "m6i.4xlarge")
CLAIMED = claimed(A)


@pytest.mark.parametrize(
    ("objects", "expected"),
    [
        ([POOL, CLAIMED], ""),
        ([POOL, claimed(node(age=timedelta(minutes=2)), STARTING)], "not-initialized"),
        ([POOL, node(taints=[STARTUP | {"key": "karpenter.sh/unregistered"}])], "not-registered!"),
        ([POOL, A, claimed(B)], "no-node-claim!"),
        ([POOL, node(labels={keys.CAPACITY_TYPE: None}), B, pod()], "missing-label!"),
        ([POOL, A, scaled_to(0, karpenter())], "autoscaler-down!"),
        ([POOL, A, scaled_to(2, karpenter())], ""),
        ([POOL, A, event("DisruptionBlocked", NOMINATED, minutes=1)], "nominated"),
        ([POOL, A, event("DisruptionBlocked", NOMINATED, minutes=50)], ""),
        ([POOL, A, node("b", **UNREADY)], "budget-used-up!"),
        ([POOL, node(**UNREADY), B], "budget-used-up!"),
        ([POOL, A, deleted(B, days=2)], "budget-used-up!"),
        ([POOL, A, deleted(B, minutes=2)], "budget-used-up"),
        ([node_pool(budgets=[{"nodes": "2"}]), A, node("b", **UNREADY)], ""),
        ([POOL, CLAIMED, claimed(node("b", **UNREADY), STARTING)], ""),
        (
            [POOL, CLAIMED, claimed(deleted(B, days=2), SETTLED | {"InstanceTerminating": "True"})],
            "",
        ),
        ([POOL, NO_SUBNETS, A], "pool-stopped!"),
        ([POOL, UNREADY_CLASS, A], ""),
        ([POOL, UNREADY_CLASS, A, B, pod()], "pool-stopped!"),
        ([POOL, UNREADY_CLASS, ELSEWHERE, A, B, pod()], ""),
        (
            [POOL, UNREADY_CLASS, ELSEWHERE, BIG, pod(nodeSelector={keys.NODE_POOL: "general"})],
            "no-launch!",
        ),
        ([node_pool(limits={"cpu": "8"}), BIG, pod()], "limits!"),
        ([node_pool(limits={"cpu": "64"}), BIG, pod()], ""),
        ([POOL, node("a", "m6i.4xlarge", capacity_type="reserved"), pod()], "reservation!"),
        ([POOL, CLAIMED, just_used("b"), pod(cpu="3")], "room-not-counted"),
        ([POOL, CLAIMED, just_used("b"), pod(cpu="3"), karpenter("1.13.0")], ""),
        ([POOL, CLAIMED, claimed(B, STARTING), pod(cpu="3")], "room-not-counted"),
        ([POOL, A, event("Unconsolidatable", 'Node "a" has buffer pods')], "unknown"),
        ([POOL, claimed(A, {"Initialized": "True"})], "unknown"),
        ([node_pool(policy="Balanced"), A, B, pod()], "unknown"),
    ],
)
def test_what_keeps_one_of_karpenters_nodes(objects, expected):
    assert_obstacles([objects, pod("elsewhere-0", "z")], expected)


@pytest.mark.parametrize(
    ("pods", "rule"),
    [
        (replicas("web", "aa", topologySpreadConstraints=[spread("web", minDomains=3)]), "spread"),
        (replicas("web", "aa", affinity=apart(term("web"))), "anti-affinity"),
        ([pod(f"w{z}-0", nodeSelector={keys.ZONE: z}) for z in ZONES[:2]], "node selector"),
        (replicas("web", "aa", cpu="3"), "`cpu`"),
        (replicas("web", "aa"), None),
    ],
)
def test_a_removal_that_needs_two_new_nodes_names_the_rule(pods, rule):
    found = why(node_pool(requirements={SIZE: ["xlarge"]}), node_class(), BIG, pods)
    details = [o.detail for o in found.obstacles if o.code == "several-new-nodes"]
    assert [rule in detail for detail in details] == ([True] if rule else [])


def test_a_node_that_has_long_been_free_to_go_is_not_promised_to_go_soon():
    verdict = why(POOL, CLAIMED, pod("elsewhere-0", "z")).verdict
    assert ("cannot tell" in verdict, "soon" in verdict) == (True, False)


def test_without_pods_a_node_is_not_taken_for_empty():
    assert "cannot tell" in why(POOL, A).verdict


@pytest.mark.parametrize(("life", "words"), [("120h", "in 2 days"), ("Never", "never expires")])
def test_a_held_node_says_when_it_expires(life, words):
    assert words in why(POOL, claimed(A, expireAfter=life), pod(annotations=OPTED_OUT)).verdict


SCALER, GROUP = cluster_autoscaler(), [group_node("a"), group_node("b")]
UNNEEDED, GOING = "DeletionCandidateOfClusterAutoscaler", "ToBeDeletedByClusterAutoscaler"


@pytest.mark.parametrize(
    ("objects", "expected"),
    [
        ([SCALER, GROUP], ""),
        ([scaled_to(0, SCALER), GROUP], "no-autoscaler!"),
        (
            [SCALER, GROUP, pod("cluster-autoscaler-0", None, namespace="kube-system")],
            "autoscaler-down!",
        ),
        ([SCALER, GROUP, pod("cluster-autoscaler-0", "b", namespace="kube-system")], ""),
        ([SCALER, GROUP, pod(cpu="1"), pod("spare-0", "b", cpu="3500m", priority=-11)], ""),
        ([SCALER, GROUP, group_node("c", age=timedelta(minutes=3))], "scale-up-pause"),
        ([SCALER, GROUP, group_node("c", age=timedelta(minutes=11))], ""),
        ([SCALER, GROUP, [group_node(name, **UNREADY) for name in "cdef"]], "cluster-unhealthy!"),
        ([SCALER, GROUP, [group_node(name, **UNREADY) for name in "cde"]], ""),
        ([SCALER, group_node(taints=stamped(GOING, minutes=1))], "draining"),
        ([SCALER, group_node(taints=stamped(GOING, days=1))], "draining!"),
        ([SCALER, deleted(group_node(), days=1)], "deleting!"),
        ([SCALER, group_node(taints=stamped(UNNEEDED, days=1))], "unknown"),
        ([SCALER, group_node(taints=stamped(UNNEEDED, minutes=5))], ""),
        ([cluster_autoscaler("--scale-down-unneeded-time=$(WAIT)"), GROUP], "unknown"),
        ([GROUP], "unknown"),
    ],
)
def test_what_keeps_one_of_the_cluster_autoscalers_nodes(objects, expected):
    found = why(objects, pod("elsewhere-0", "z"))
    assert [o.code + ("!" if o.lasting else "") for o in found.obstacles] == expected.split()
    assert ("should go" in found.verdict) == (not expected)


@pytest.mark.parametrize(("span", "stalls"), [({"days": 2}, True), ({"minutes": 2}, False)])
def test_a_plan_knows_that_a_stuck_drain_uses_up_the_budget(span, stalls):
    found = plan(edit(**ROLLS), POOL, node_class(), A, deleted(B, **span), pod())
    assert ("budget-used-up" in codes(found)) == stalls


@pytest.mark.parametrize(
    ("other", "finding", "is_held_back"),
    [
        ([claimed(deleted(B, days=2)), pod("db-0", "b"), pdb("db")], "stuck-draining", True),
        ([claimed(deleted(B, minutes=2)), pod("db-0", "b"), pdb("db")], None, False),
        (claimed(B, STARTING), "never-initialized", False),
        (claimed(node("b", age=timedelta(minutes=2)), STARTING), None, False),
        (claimed(node("b", **UNREADY)), None, True),
    ],
)
def test_a_review_reports_stuck_nodes(other, finding, is_held_back):
    found = pool_review(node_pool(requirements={SIZE: ["4xlarge"]}), claimed(BIG), pod(), other)
    stuck = {"stuck-draining", "never-initialized"} & set(codes_of(found.findings))
    assert stuck == {finding} - {None}
    assert ("budget-used-up" in codes_of(found.reasons)) == is_held_back

import pytest

from bot.model import keys
from bot.review.findings import rules
from tests.support.objects import (
    ZONES,
    ago,
    apart,
    bound_volume,
    cluster_autoscaler,
    expression,
    group_node,
    mounts,
    node,
    node_class,
    node_pool,
    pdb,
    pod,
    replicas,
    resource,
    term,
)
from tests.support.reviews import cluster_of

TAINTED = {"taints": [{"key": "team", "value": "ml", "effect": "NoSchedule"}]}
FULL = pod("filler-0", cpu="3900m")


def found(*objects):
    cluster = cluster_of(*objects)
    return [finding for rule in rules.CLUSTER_RULES for finding in rule(cluster)]


def in_zone(zone):
    return [
        pod("db-0", None, volumes=mounts("data")),
        bound_volume("data", expression(keys.ZONE, "In", zone)),
    ]


@pytest.mark.parametrize(
    ("pending", "words"),
    [
        (pod(on=None, nodeSelector={"team": "ml"}), "match `team=ml`"),
        (pod(on=None, nodeSelector={keys.ARCH: "arm64"}), "match `kubernetes.io/arch=arm64`"),
        (pod(on=None, cpu="500"), "room for `cpu: 500, memory: 128Mi`"),
        (in_zone(ZONES[2]), "claim `data`"),
        (pod(on=None, affinity=apart(term("filler", keys.REGION))), "anti-affinity on"),
    ],
)
def test_a_pending_pod_is_told_the_rule_that_rejects_it(pending, words):
    [finding] = found(node_pool(), node_class(ZONES[:2]), node(), FULL, pending)
    assert finding.code == "unservable-pods"
    assert words in finding.detail
    assert "scale-from-zero" not in finding.detail


def test_alike_pending_pods_share_a_finding_about_the_nearest_pool():
    pools = [node_pool(), node_pool("ml", labels={"team": "ml"}, template=TAINTED), node_class()]
    [finding] = found(pools, node(), replicas("train", [None] * 3, nodeSelector={"team": "ml"}))
    assert "3 pending pods" in finding.detail
    assert "`ml`, it does not tolerate `team=ml:NoSchedule`" in finding.detail


def test_a_pod_that_a_new_node_would_take_is_not_reported():
    assert not found(node_pool(), node_class(), node(), FULL, in_zone(ZONES[2]))
    assert not found(group_node(), cluster_autoscaler(), FULL, pod(on=None))


def test_a_pod_that_is_new_or_beyond_the_report_is_not_reported():
    young = pod(on=None, cpu="500")
    young["metadata"]["creationTimestamp"] = ago(minutes=1)
    assert not found(node_pool(), node(), young)
    assert not found(node_pool(), node(), pod(on=None, cpu="500", schedulerName="volcano"))
    assert not found(node(), group_node("b"), pod(on=None, cpu="500"))  # no NodePools were read


@pytest.mark.parametrize(
    ("pending", "cure"),
    [
        (pod(on=None, nodeSelector={"team": "ml"}), "scale-from-zero tags"),
        (in_zone(ZONES[1]), "one group in each zone"),
    ],
)
def test_the_cluster_autoscaler_gets_its_own_cures(pending, cure):
    [finding] = found(group_node(), cluster_autoscaler(), pending)
    assert cure in finding.detail


def test_a_finding_is_the_clusters_only_when_its_node_is_in_no_pool():
    held = [pod(), pdb("web", minAvailable=1)]
    assert [each.code for each in found(node(pool=None), held)] == ["pdb-never-allows"]
    assert not found(node_pool(), node(), held)


def test_provisioners_are_recognised_by_their_object_or_their_nodes():
    old = resource("karpenter.sh/v1alpha5", "Provisioner", "legacy")
    launched = node(pool=None, labels={keys.PROVISIONER: "batch"})
    [finding] = found(old, launched)
    assert finding.code == "v1alpha5-provisioner"
    assert "with 1 node: `batch` and `legacy`" in finding.detail
    assert not found(node_pool(), node())

import pytest

from bot.model import keys
from bot.simulation.blockers import placement
from tests.support.objects import (
    ZONES,
    ago,
    apart,
    bound_volume,
    cluster_autoscaler,
    container,
    event,
    expression,
    group_node,
    karpenter,
    mounts,
    node,
    node_pool,
    pdb,
    pod,
    replicas,
    resource,
    spread,
    term,
    together,
    workload,
)
from tests.support.reviews import review
from tests.support.shop import kubernetes_answers, shop_review


def reasons(*objects):
    return [blocker.reason for blocker in review(node_pool(), node(), *objects).blockers]


def opted_out(value, **fields):
    return pod(annotations={keys.DO_NOT_DISRUPT: value}, **fields)


NOT_READY = {"conditions": [{"type": "Ready", "status": "False"}]}
LOCAL = bound_volume("disk", expression(keys.HOSTNAME, "In", "a"), local=True)
KARPENTER = {
    "opted out": ([opted_out("true")], ["do-not-disrupt"]),
    "opted out daemon": ([opted_out("true", owner="DaemonSet")], ["do-not-disrupt"]),
    "opted out but terminating": ([opted_out("true", terminating=True)], []),
    "opted out for a while": (
        [opted_out("2h", status={"startTime": ago(hours=1)})],
        ["do-not-disrupt"],
    ),
    "opt-out ran out": ([opted_out("2h", status={"startTime": ago(hours=3)})], []),
    "opt-out misspelt": ([opted_out("True")], []),
    "pdb at zero": ([pod(), pdb("web")], ["pdb-at-zero"]),
    "pdb with room": ([pod(), pdb("web", 1)], []),
    "pdb elsewhere": ([pod(), pdb("web", namespace="other")], []),
    "pdb on everything": ([pod(), pdb("x", selector={})], ["pdb-at-zero"]),
    "pdb on nothing": ([pod(), pdb("x", selector=None)], []),
    "two pdbs": ([pod(), pdb("web", 1), pdb("web", 1, name="again")], ["several-pdbs"]),
    "pdb on a pod that is never evicted": (
        [pod(tolerations=[{"operator": "Exists"}]), pdb("web")],
        [],
    ),
    "pdb that lets the unhealthy go": (
        [pod(status=NOT_READY), pdb("web", unhealthyPodEvictionPolicy="AlwaysAllow")],
        [],
    ),
    "pinned": ([pod(nodeSelector={keys.HOSTNAME: "a"})], ["only-node"]),
    "a fresh node clears anti-affinity": ([pod(affinity=apart(term("web")))], []),
    "local volume": ([pod(volumes=mounts("disk")), LOCAL], []),
    "bare pod with local files": ([pod(owner=None, volumes=[{"name": "a", "emptyDir": {}}])], []),
    "opted out for a while, before 1.12": ([opted_out("99h"), karpenter("1.11.0")], []),
    "resource claims": ([pod(resourceClaims=[{"name": "gpu"}])], ["resource-claims"]),
    "resource claims, simulated": (
        [pod(resourceClaims=[{"name": "gpu"}]), karpenter(IGNORE_DRA_REQUESTS="false")],
        [],
    ),
    "every reason": ([opted_out("true"), pdb("web")], ["do-not-disrupt", "pdb-at-zero"]),
}


@pytest.mark.parametrize("case", KARPENTER)
def test_karpenters_rules(case):
    objects, expected = KARPENTER[case]
    assert reasons(objects) == expected


def test_a_node_may_opt_out_itself():
    [blocker] = review(node_pool(), node(annotations={keys.DO_NOT_DISRUPT: "true"})).blockers
    assert (blocker.node, blocker.pod, blocker.reason) == ("a", None, "node-opted-out")


def marked(value, **fields):
    return pod(annotations={keys.SAFE_TO_EVICT: value}, **fields)


def scratch(exempt=None, medium="", **fields):
    volumes = [
        {"name": "a", "emptyDir": {"medium": medium}},
        {"name": "b", "emptyDir": {"medium": medium}},
    ]
    return pod(
        volumes=volumes,
        annotations={keys.SAFE_TO_EVICT_VOLUMES: exempt} if exempt else {},
        **fields,
    )


def system(age=None, **fields):
    built = pod(namespace="kube-system", **fields)
    built["metadata"]["creationTimestamp"] = ago(**(age or {"days": 1}))
    return built


NEW = cluster_autoscaler(version="1.36.0")
CLUSTER_AUTOSCALER = {
    "not safe": ([marked("false")], ["not-safe-to-evict"]),
    "not safe, but a daemon": ([marked("false", owner="DaemonSet")], []),
    "not safe, but expendable": ([marked("false", priority=-11)], []),
    "not safe, but long terminating": (
        [marked("false", terminating=True, terminationGracePeriodSeconds=5)],
        [],
    ),
    "karpenter's annotation": ([opted_out("true")], []),
    "on completion": ([marked("on-completion"), NEW], ["on-completion"]),
    "on completion, before 1.36": ([marked("on-completion")], []),
    "bare": ([pod(owner=None)], ["no-controller"]),
    "bare but safe": ([marked("true", owner=None)], []),
    "static": ([pod(owner="Node")], []),
    "custom controller": ([pod(owner="Workflow")], ["custom-controller"]),
    "custom controller, flag off": (
        [
            pod(owner="Workflow"),
            cluster_autoscaler("--skip-nodes-with-custom-controller-pods=false"),
        ],
        [],
    ),
    "owner gone": ([marked("true"), workload("ReplicaSet", "other")], ["owner-gone"]),
    "too few replicas": (
        [
            pod(),
            workload("ReplicaSet", "web", count=1),
            cluster_autoscaler("--min-replica-count=2"),
        ],
        ["too-few-replicas"],
    ),
    "owner there": ([pod(), workload("ReplicaSet", "web", count=1)], []),
    "local storage": ([scratch()], ["local-storage"]),
    "local storage in memory": ([scratch(medium="Memory")], []),
    "local storage, all exempt": ([scratch("a,b")], []),
    "local storage, exempt with a space": ([scratch("a, b")], ["local-storage"]),
    "kube-system": ([system()], ["kube-system-no-pdb"]),
    "kube-system with a pdb": ([system(), pdb("web", 1, namespace="kube-system")], []),
    "kube-system, new, from 1.33": ([system({"minutes": 10}), NEW], ["kube-system-no-pdb"]),
    "kube-system, old, from 1.33": ([system(annotations={keys.SAFE_TO_EVICT: "false"}), NEW], []),
    "pdb at zero, though safe": ([marked("true"), pdb("web")], ["pdb-at-zero"]),
    "pdb on a daemon": ([pod(owner="DaemonSet"), pdb("web")], []),
    "every reason": (
        [scratch(owner=None), pdb("web")],
        ["no-controller", "local-storage", "pdb-at-zero"],
    ),
}


def on_a_group(*objects):
    # The last Deployment of a name wins, so a case may bring its own autoscaler.
    found = review(cluster_autoscaler(), group_node("a"), group_node("b", zone=ZONES[1]), *objects)
    return [blocker for blocker in found.blockers if blocker.node == "a"]


@pytest.mark.parametrize("case", CLUSTER_AUTOSCALER)
def test_the_cluster_autoscalers_rules(case):
    objects, expected = CLUSTER_AUTOSCALER[case]
    assert [blocker.reason for blocker in on_a_group(objects)] == expected


PORT = [container(ports=[{"containerPort": 80, "hostPort": 80}])]
DISK = [container(requests={"ephemeral-storage": "10Gi"})]
ZONAL = bound_volume("data", expression(keys.ZONE, "In", ZONES[0]))
NOWHERE = {
    "node-selector": ([pod(nodeSelector={keys.HOSTNAME: "a"})], "kubernetes.io/hostname=a"),
    "taint": (
        [pod(), group_node("b", taints=[{"key": "gpu", "effect": "NoSchedule"}])],
        "gpu:NoSchedule",
    ),
    "volume": ([pod(volumes=mounts("data")), ZONAL], "data"),
    "host-port": (replicas("web", "ab", containers=PORT), "80/TCP"),
    "pod-affinity": ([pod(affinity=together(term("db"))), pod("db-0")], keys.HOSTNAME),
    "pod-anti-affinity": (replicas("web", "ab", affinity=apart(term("web"))), keys.HOSTNAME),
    "topology-spread": (
        replicas("web", "ab", topologySpreadConstraints=[spread("web")]),
        keys.ZONE,
    ),
    "no-room": (replicas("web", "ab", containers=DISK), "ephemeral-storage"),
}


@pytest.mark.parametrize("reason", NOWHERE)
def test_nowhere_else_names_what_rejects_the_other_nodes(reason):
    objects, subject = NOWHERE[reason]
    [blocker] = on_a_group(objects)
    assert (blocker.reason, f"`{subject}`" in blocker.detail) == (reason, True)


@pytest.mark.parametrize("reason", ["taint", "volume", "host-port", "pod-anti-affinity", "no-room"])
def test_one_more_node_that_suits_is_somewhere_to_go(reason):
    assert on_a_group(NOWHERE[reason][0], group_node("c")) == []


def test_a_node_that_is_not_ready_is_nowhere_to_go():
    [blocker] = on_a_group(pod(), group_node("b", conditions={"Ready": "False"}))
    assert blocker.reason == "only-node"


@pytest.mark.parametrize(
    "cluster",
    [
        [group_node(), workload("Deployment", "shop")],
        [group_node(labels={keys.COMPUTE_TYPE: "fargate"}), cluster_autoscaler()],
    ],
)
def test_a_node_that_no_autoscaler_removes_has_no_blockers(cluster):
    assert review(cluster, pod(owner=None)).blockers == ()


def test_the_shop_clusters_planted_cases_block_as_they_were_meant_to():
    answers = kubernetes_answers()
    apps = {key: f"{key.partition('/')[0]}/{each['app']}" for key, each in answers["pods"].items()}
    held = {apps[each.pod] if each.pod else each.node for each in shop_review().blockers}
    meant = {case["subject"] for case in answers["planted"] if case["meant_to_block"]}
    # From 1.33, a kube-system pod with no PDB blocks for its first hour only.
    assert held == meant - {"kube-system/metrics-server"}


def test_karpenter_is_quoted_once_with_its_age_even_without_a_blocker():
    claim = resource("karpenter.sh/v1", "NodeClaim", "general-x", status={"nodeName": "a"})
    said = [
        event("Unconsolidatable", "No cheaper node", **where, hours=2)
        for where in ({}, {"on": "general-x", "kind": "NodeClaim"})
    ]
    stale = event("Unconsolidatable", "No cheaper node", on="b", hours=30)
    [held] = review(node_pool(), node("a"), node("b"), claim, said, stale).held_nodes
    assert (held.node, held.reasons) == ("a", ())
    assert [(quote.message, quote.age_seconds) for quote in held.karpenter_says] == [
        ("No cheaper node", 7200)
    ]


@pytest.mark.parametrize(("priority", "reasons"), [(-100, []), (0, ["no-room"])])
def test_an_expendable_pod_takes_no_room(priority, reasons):
    placeholder = pod("spare-0", "b", cpu="3900m", priority=priority)
    assert [blocker.reason for blocker in on_a_group(pod(), placeholder)] == reasons


@pytest.mark.parametrize("roomy", [None, 7])
def test_every_node_is_tried_even_when_the_reason_comes_from_a_sample(roomy, monkeypatch):
    monkeypatch.setattr(placement, "_NEARBY", 2)
    monkeypatch.setattr(placement, "_STEPS", 0)
    monkeypatch.setattr(placement, "_FEWEST_ASKED", 4)
    large = [container(requests={"cpu": "2500m"})]
    nodes = [group_node(f"node-{n}") for n in range(9)]
    pods = [pod(f"web-{n}", f"node-{n}", containers=large) for n in range(9) if n != roomy]
    blockers = review(cluster_autoscaler(), nodes, pods).blockers
    assert [blocker.reason for blocker in blockers] == ([] if roomy else ["no-room"] * 9)
    assert all("in a sample of the nodes" in blocker.detail for blocker in blockers)

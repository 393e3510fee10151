from datetime import timedelta

import pytest

from bot.model import keys
from bot.review.findings import rules
from tests.support.objects import (
    ZONES,
    ago,
    apart,
    bound_volume,
    cluster_autoscaler,
    container,
    group_node,
    karpenter,
    mounts,
    namespace,
    node,
    node_pool,
    pdb,
    pod,
    replicas,
    resource,
    spread,
    term,
    workload,
)
from tests.support.reviews import pool_of

OPT_OUT = {keys.DO_NOT_DISRUPT: "true"}
GPU = {"nvidia.com/gpu": "1"}


def found(code, *objects, name="general", **options):
    pool = pool_of(*objects, name=name, **options)
    before = {name: dict(host.pods) for name, host in pool.cluster.scheduler.hosts.items()}
    findings = [finding for rule in rules.NODE_RULES for finding in rule(pool)]
    assert {name: host.pods for name, host in pool.cluster.scheduler.hosts.items()} == before
    return [finding for finding in findings if code in (None, finding.code)]


def in_group(code, *objects):
    return found(code, *objects, name="workers")


def asking(**requests):
    return [container(requests={"cpu": "100m", "memory": "128Mi", **requests})]


def three_nodes(build=node, **fields):
    return [build(name, zone=zone, **fields) for name, zone in zip("abc", ZONES, strict=True)]


def test_an_empty_pool_and_an_unknown_type_get_no_finding():
    assert found(None, node_pool()) == []
    assert found(None, node_pool(), node("a", "zz9.huge"), pod(), bill=None) == []


@pytest.mark.parametrize(
    ("pods", "cpu", "fires"), [(10, "100m", True), (9, "100m", False), (10, "350m", False)]
)
def test_pod_slots_run_out_while_cpu_is_free(pods, cpu, fires):
    small = node(allocatable={"pods": "10"})
    findings = found("out-of-pod-slots", node_pool(), small, replicas("web", "a" * pods, cpu=cpu))
    assert [(f.node, "10 of 10" in f.detail) for f in findings] == [("a", True)] * fires


@pytest.mark.parametrize(("storage", "fires"), [("10Gi", True), ("8Gi", False)])
def test_ephemeral_storage_has_no_room_for_another_replica(storage, fires):
    hungry = pod(containers=asking(**{"ephemeral-storage": storage}))
    findings = found("out-of-ephemeral-storage", node_pool(), node(), hungry)
    assert ["7Gi left" in each.detail for each in findings] == [True] * fires


@pytest.mark.parametrize(("limit", "fires"), [(2, True), (3, False)])
def test_attachments_run_out(limit, fires):
    drivers = [{"name": keys.EBS_DRIVER, "allocatable": {"count": limit}}]
    limits = resource("storage.k8s.io/v1", "CSINode", "a", spec={"drivers": drivers})
    database = [pod(volumes=mounts("x", "y")), bound_volume("x"), bound_volume("y")]
    findings = found("out-of-attachments", node_pool(), node(), limits, database)
    assert ["2 of 2" in each.detail for each in findings] == [True] * fires


@pytest.mark.parametrize(
    ("condition", "fires"), [("DiskPressure", True), ("MemoryPressure", False)]
)
def test_nodes_under_disk_pressure_share_one_finding(condition, fires):
    nodes = three_nodes(conditions={condition: "True"})
    findings = found("disk-pressure", node_pool(), nodes, pod())
    assert [(each.node, each.detail[:7]) for each in findings] == [(None, "3 nodes")] * fires


@pytest.mark.parametrize(
    ("avoids", "cpu", "fires"), [("web", "100m", True), ("web", "3", False), ("db", "100m", False)]
)
def test_anti_affinity_needs_more_nodes_than_the_requests(avoids, cpu, fires):
    pods = replicas("web", "abc", cpu=cpu, affinity=apart(term(avoids)))
    findings = found("anti-affinity-floor", node_pool(), three_nodes(), pods)
    assert ["at least 3 nodes" in each.detail for each in findings] == [True] * fires


@pytest.mark.parametrize(
    ("constraint", "fires"),
    [
        (spread("web"), True),
        (spread("web", keys.HOSTNAME), True),
        (spread("web", keys.REGION), False),
        (spread("web", maxSkew=3), False),
        (spread("web", whenUnsatisfiable="ScheduleAnyway"), False),
    ],
)
def test_a_hard_spread_sets_a_floor(constraint, fires):
    pods = replicas("web", "abc", topologySpreadConstraints=[constraint])
    assert len(found("spread-floor", node_pool(), three_nodes(), pods)) == fires


@pytest.mark.parametrize(("min_domains", "fires"), [(3, True), (1, False)])
def test_a_hostname_spread_sets_a_floor_on_a_group_only_by_min_domains(min_domains, fires):
    constraint = spread("web", keys.HOSTNAME, minDomains=min_domains)
    pods = replicas("web", "abc", topologySpreadConstraints=[constraint])
    assert len(in_group("spread-floor", three_nodes(group_node), pods)) == fires


@pytest.mark.parametrize(("selector", "fires"), [({keys.ZONE: ZONES[1]}, True), ({}, False)])
def test_workloads_pinned_to_different_zones_set_a_floor(selector, fires):
    pods = [pod(nodeSelector={keys.ZONE: ZONES[0]}), pod("db-0", "b", nodeSelector=selector)]
    assert len(found("node-affinity-floor", node_pool(), three_nodes(), pods)) == fires


@pytest.mark.parametrize(("cpu", "fires"), [("1200m", True), ("900m", False)])
def test_daemon_sets_eat_small_nodes(cpu, fires):
    agents = replicas("agent", "abc", owner="DaemonSet", cpu=cpu)
    findings = found("daemonset-overhead", node_pool(), three_nodes(), agents)
    assert ["31% or more of the CPU" in each.detail for each in findings] == [True] * fires


def test_a_daemon_set_that_opts_out_holds_every_karpenter_node():
    agents = replicas("agent", "abc", owner="DaemonSet", annotations=OPT_OUT)
    [finding] = found("daemonset-opted-out", node_pool(), three_nodes(), agents)
    assert "3 nodes ($438.00 a month)" in finding.detail
    assert not in_group("daemonset-opted-out", three_nodes(group_node), agents)
    assert not found("daemonset-opted-out", node_pool(), node(), pod(annotations=OPT_OUT))


def evenly_loaded(*flags, nodes="abc"):
    """Each node at 54%."""
    pods = replicas("web", nodes * 3, cpu="700m")
    return [[group_node(name) for name in nodes], pods, cluster_autoscaler(*flags)]


def test_evenly_spread_nodes_sit_just_above_the_threshold():
    [finding] = in_group("just-above-threshold", evenly_loaded())
    assert "3 nodes sit at 54% requested, just above the 50%" in finding.detail
    assert "to 0.55" in finding.detail


@pytest.mark.parametrize(
    "objects",
    [
        evenly_loaded("--scale-down-utilization-threshold=0.6"),
        evenly_loaded("--scale-down-utilization-threshold=$(THRESHOLD)"),
        evenly_loaded("--scale-down-enabled=false"),
        evenly_loaded(nodes="ab"),
    ],
    ids=["higher threshold", "unknown threshold", "no scale-down", "no room"],
)
def test_the_threshold_is_not_blamed_when_it_is_not_the_cause(objects):
    assert not in_group("just-above-threshold", objects)


def test_a_removable_node_that_stays_suggests_the_minimum_size():
    objects = [three_nodes(group_node), replicas("web", "abc"), cluster_autoscaler()]
    [finding] = in_group("group-at-minimum", objects)
    assert "minimum size of 3. That is inferred" in finding.detail
    assert not in_group("group-at-minimum", objects, group_node("d", age=timedelta(minutes=15)))
    assert not in_group("group-at-minimum", objects[:2])


def test_a_node_whose_pods_fit_nowhere_else_suggests_no_minimum():
    assert not in_group("group-at-minimum", group_node(), pod(), cluster_autoscaler())


def test_lowering_the_minimum_frees_nothing_while_blockers_hold_the_nodes():
    objects = [
        group_node("a"),
        group_node("b"),
        pod("cache-0", "a", volumes=[{"name": "scratch", "emptyDir": {}}]),
        pod("metrics-0", "b", namespace="kube-system"),
    ]
    [finding] = in_group(None, objects, cluster_autoscaler())
    assert finding.code == "group-held-by-blockers"
    assert "`default/cache-0` and `kube-system/metrics-0`" in finding.detail
    assert "alone frees nothing" in finding.detail

    lenient = cluster_autoscaler("--skip-nodes-with-local-storage=false")
    [finding] = in_group(None, objects, lenient)
    assert (finding.code, finding.node) == ("group-at-minimum", "a")


def claim(drifted="True", **spec):
    status = {"nodeName": "a", "conditions": [{"type": "Drifted", "status": drifted}]}
    return resource("karpenter.sh/v1", "NodeClaim", "a-claim", spec=spec, status=status)


@pytest.mark.parametrize(
    ("objects", "impact", "words"),
    [
        ([node_pool(), claim()], "notice", "as the budgets allow"),
        ([node_pool(budgets=[{"nodes": "0"}]), claim()], "reliability", "never allow"),
        ([node_pool(), claim(), pod(annotations=OPT_OUT)], "reliability", "`default/web-0`"),
        (
            [node_pool(), claim(terminationGracePeriod="1h"), pod(annotations=OPT_OUT)],
            "notice",
            "as the budgets allow",
        ),
    ],
)
def test_a_drifted_node_says_what_it_waits_for(objects, impact, words):
    [finding] = found("drifted-nodes", node(), objects)
    assert (finding.impact, finding.node) == (impact, "a")
    assert words in finding.detail


def test_a_node_that_has_not_drifted_gets_no_finding():
    assert not found("drifted-nodes", node(), node_pool(), claim("False"))


@pytest.mark.parametrize(("minutes", "fires"), [(120, True), (4, False)])
def test_a_pod_is_stuck_long_past_its_grace_period(minutes, fires):
    leaving = pod()
    leaving["metadata"]["deletionTimestamp"] = ago(minutes=minutes)
    findings = found("stuck-terminating", node_pool(), node(), leaving)
    assert ["2 hours" in each.detail for each in findings] == [True] * fires


@pytest.mark.parametrize(
    ("owner", "requests", "fires"),
    [("Job", GPU, True), ("PyTorchJob", GPU, True), ("ReplicaSet", GPU, False), ("Job", {}, False)],
)
def test_a_partly_scheduled_job_holds_gpus(owner, requests, fires):
    pods = replicas("train", ["a", None], owner=owner, containers=asking(**requests))
    gpu_node = node("a", "g5.2xlarge", allocatable=GPU)
    findings = found("partly-scheduled-job", node_pool(), gpu_node, pods)
    assert ["`default/train`" in each.detail for each in findings] == [True] * fires


def test_a_budget_for_the_only_replica_gets_both_cures():
    [finding] = found("pdb-never-allows", node_pool(), node(), pod(), pdb("web", minAvailable=1))
    assert (finding.field, finding.node) == ("minAvailable", "a")
    assert "1 node ($146.00 a month)" in finding.detail
    assert "Run 2 replicas, or set `maxUnavailable: 1`, which means downtime" in finding.detail


@pytest.mark.parametrize(
    ("count", "limit", "cure"),
    [
        (3, {"minAvailable": "70%"}, "Run 4 replicas"),
        (3, {"minAvailable": "100%"}, "Set `maxUnavailable: 1`"),
        (3, {"maxUnavailable": "0%"}, "Set `maxUnavailable: 1`"),
        (3, {"minAvailable": "66%"}, None),
        (3, {"maxUnavailable": "1%"}, None),
        (2, {"minAvailable": 1}, None),
    ],
)
def test_percentages_round_up(count, limit, cure):
    objects = [node_pool(), node(), replicas("web", "a" * count), pdb("web", **limit)]
    findings = found("pdb-never-allows", objects)
    assert [cure in each.detail for each in findings] == [True] * bool(cure)


@pytest.mark.parametrize(("minimum", "fires"), [(2, True), (3, False)])
def test_a_budget_is_judged_at_the_minimum_of_the_hpa(minimum, fires):
    target = {"kind": "Deployment", "name": "web"}
    spec = {"scaleTargetRef": target, "minReplicas": minimum, "maxReplicas": 9}
    objects = [
        resource("autoscaling/v2", "HorizontalPodAutoscaler", "web", spec=spec),
        workload("ReplicaSet", "web", owner=("Deployment", "web")),
        replicas("web", "aaaa"),
        pdb("web", 2, minAvailable=2),
    ]
    findings = found("pdb-never-allows", node_pool(), node(), objects)
    assert ["`minReplicas` to 3" in each.detail for each in findings] == [True] * fires


def test_a_budget_that_waits_for_a_missing_replica_is_not_permanent():
    objects = [pod(), workload("ReplicaSet", "web", count=2), pdb("web", minAvailable=1)]
    assert not found("pdb-never-allows", node_pool(), node(), objects)


def test_many_budgets_are_summed_up():
    apps = [[pod(f"app{n}-0"), pdb(f"app{n}", minAvailable=1)] for n in range(8)]
    findings = found("pdb-never-allows", node_pool(), node(), apps)
    assert len(findings) == 6
    assert findings[-1].detail.startswith("3 more PodDisruptionBudgets")


@pytest.mark.parametrize(("owner", "fires"), [("ReplicaSet", True), ("DaemonSet", False)])
def test_a_pod_without_requests(owner, fires):
    unsized = pod(owner=owner, memory="0")
    assert len(found("missing-requests", node_pool(), node(), unsized)) == fires


@pytest.mark.parametrize(
    ("opt_in", "target", "fires"),
    [("true", "215m", True), ("true", "750m", False), ("false", "250m", False)],
)
def test_requests_far_above_the_vpa_target_in_a_namespace_that_opted_in(opt_in, target, fires):
    scaler = resource(
        "autoscaling.k8s.io/v1",
        "VerticalPodAutoscaler",
        "web",
        spec={
            "targetRef": {"kind": "StatefulSet", "name": "web"},
            "updatePolicy": {"updateMode": "Off"},
        },
        status={
            "recommendation": {
                "containerRecommendations": [{"containerName": "main", "target": {"cpu": target}}]
            }
        },
    )
    labelled = namespace("default", **{"nodeopt/recommendations": opt_in})
    pods = replicas("web", "aa", cpu="1", owner="StatefulSet")
    pods.append(workload("StatefulSet", "web", containers=[container(requests={"cpu": "1"})]))
    findings = found("above-vpa-target", node_pool(), node(), pods, scaler, labelled)
    assert [each.detail.endswith("frees 1500m CPU.") for each in findings] == [True] * fires


@pytest.mark.parametrize(("on", "fires"), [("a", True), ("b", False)])
def test_karpenter_runs_on_a_node_that_it_manages(on, fires):
    controller = [karpenter(), pod("karpenter-0", on, namespace="karpenter")]
    findings = found("karpenter-on-own-nodes", node_pool(), node(), group_node("b"), controller)
    assert [each.node for each in findings] == ["a"] * fires

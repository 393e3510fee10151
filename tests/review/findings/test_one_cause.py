"""Placeholders, idle reservations, Pending DaemonSets, and requests under an HPA."""

from datetime import timedelta
from decimal import Decimal

import pytest
from msgspec.structs import replace

from bot.model import keys
from bot.model.bill import IdleReservation
from bot.review.blockers.fix_savings import FixSavings
from bot.review.findings import requests
from bot.review.findings.rules import cluster_findings
from bot.simulation.blockers import blockers_in
from bot.simulation.pool import pools_of
from tests.support.objects import (
    NOW,
    REQUIRED,
    ZONES,
    ago,
    cluster_autoscaler,
    container,
    expression,
    group_node,
    karpenter,
    namespace,
    node,
    node_class,
    node_pool,
    pod,
    replicas,
    resource,
    workload,
)
from tests.support.reviews import bill, cluster_of, pool_of, usage

PAUSE = "registry.k8s.io/pause:3.10"
BUSY = pod(cpu="3500m")


def found(code, *objects, **options):
    cluster = cluster_of(*objects, **options)
    blockers = blockers_in(cluster)
    findings = cluster_findings(blockers, FixSavings(cluster, pools_of(cluster, blockers)))
    return [finding for finding in findings if finding.code == code]


def spares(name, on, image=PAUSE, priority=-1, cpu="3", **fields):
    main = container(image=image, requests={"cpu": cpu})
    return replicas(name, on, containers=[main], priority=priority, **fields)


@pytest.mark.parametrize(
    ("pods", "monthly"),
    [
        (spares("warm", "bc"), [292]),
        (spares("warm", "bc", "public.ecr.aws/eks-distro/kubernetes/pause@sha256:0a"), [292]),
        (spares("warm", "bc", "busybox"), [292]),
        (spares("cluster-overprovisioner", "bc", "example/idle"), [292]),
        (spares("balloon", "bc", priority=0), [292]),
        (spares("warm", "bc", annotations={keys.DO_NOT_DISRUPT: "true"}), [292]),
        ([spares("one", "b"), spares("other", "c")], [292]),
        (spares("batch", "bc", "example/batch"), []),
        (spares("batch", "bc", "busybox", owner="Job"), []),
        (spares("warm", "bc", priority=0), []),
        (spares("warm", "a", cpu="100m"), []),
    ],
)
def test_placeholders_are_one_finding_priced_by_their_nodes(pods, monthly):
    findings = found("placeholder-pods", node_pool(), list(map(node, "abc")), BUSY, pods)
    assert [finding.monthly for finding in findings] == monthly


def test_placeholders_beside_real_pods_cost_the_nodes_that_would_go():
    pods = [replicas("web", "ab", cpu="1500m"), spares("warm", "ab", cpu="2")]
    pool = node_pool(requirements={keys.INSTANCE_TYPE: ["m6i.xlarge"]})
    [finding] = found("placeholder-pods", pool, node("a"), node("b"), pods)
    assert finding.monthly == 146


@pytest.mark.parametrize(("priority", "monthly"), [(-10, [146]), (-11, [])])
def test_the_cluster_autoscaler_keeps_no_node_for_a_pod_below_its_cutoff(priority, monthly):
    group = [cluster_autoscaler(), group_node("a"), group_node("b"), BUSY]
    findings = found("placeholder-pods", group, spares("warm", "b", priority=priority))
    assert [finding.monthly for finding in findings] == monthly


def idle(ids=("cr-1",), zone=ZONES[0], days_ago=1, region="us-east-1", billed_until=1):
    days = [NOW.date() - timedelta(days=billed_until + back) for back in range(6)]
    rows = tuple(
        IdleReservation(
            NOW.date() - timedelta(days=days_ago),
            *(region, zone, "m6i.xlarge", name, Decimal(24), Decimal("4.8")),
        )
        for name in ids
    )
    hours = [replace(usage("m6i.xlarge", "0.2"), day=day) for day in days]
    return bill({}, extra=hours, idle_reservations=rows)


SELECTING = node_class()
SELECTING["status"]["capacityReservations"] = [
    {"id": "cr-1", "instanceType": "m6i.xlarge", "availabilityZone": ZONES[0]}
]
RESERVED = node_pool(requirements={keys.CAPACITY_TYPE: ["reserved", "on-demand"]})
SELECT = ("saving", "capacityReservationSelectorTerms")
GATE = ("saving", "featureGates")


@pytest.mark.parametrize(
    ("objects", "billed", "expected"),
    [
        ([node_pool(), node()], idle(), [(*SELECT, 146)]),
        ([node_pool(), node()], idle(("cr-1", "cr-2")), [(*SELECT, 292)]),
        ([node_pool(), node(), SELECTING], idle(), [("saving", keys.CAPACITY_TYPE, 146)]),
        ([RESERVED, node(), SELECTING], idle(), [("notice", None, 146)]),
        ([RESERVED, node(), karpenter("1.5.0")], idle(), [(*GATE, 146)]),
        (
            [RESERVED, node(), karpenter(FEATURE_GATES="ReservedCapacity=false")],
            idle(),
            [(*GATE, 146)],
        ),
        ([group_node()], idle(), [("saving", "capacity_reservation_specification", 146)]),
        ([node_pool(), node()], idle(zone=ZONES[1]), [("notice", None, 146)]),
        ([node_pool(), node()], idle(region="eu-west-1"), []),
        ([node_pool(), node()], idle(days_ago=4), []),
        ([node_pool(), node()], idle(days_ago=20, billed_until=20), []),
    ],
)
def test_an_idle_reservation_gets_the_cure_that_its_nodes_need(objects, billed, expected):
    findings = found("idle-reservation", objects, bill=billed)
    assert [(finding.impact, finding.field, finding.monthly) for finding in findings] == expected


def waiting(on, cpu="780m", minutes=60):
    terms = [{"matchFields": [expression("metadata.name", "In", on)]}]
    affinity = {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": terms}}}
    built = pod(f"logs-{on}", None, cpu=cpu, owner="DaemonSet", affinity=affinity)
    built["metadata"]["creationTimestamp"] = ago(minutes=minutes)
    return built


@pytest.mark.parametrize(
    ("pods", "expected"),
    [
        ([waiting("a"), waiting("b")], [("priorityClassName", Decimal("58.40"))]),
        ([waiting("a", cpu="5")], [(None, None)]),
        ([waiting("a", minutes=1)], []),
        ([waiting("a", cpu="100m")], []),
        ([waiting("gone")], []),
    ],
)
def test_a_pending_daemon_set_is_one_finding(pods, expected):
    full = [node_pool(), node("a"), node("b"), replicas("web", "ab", cpu="3500m")]
    findings = found("daemonset-pending", full, pods)
    assert [(finding.field, finding.monthly) for finding in findings] == expected


def metric(name, kind="Resource", **target):
    target = target or {"type": "Utilization", "averageUtilization": 40}
    return {
        "type": kind,
        kind[0].lower() + kind[1:]: {"name": name, "container": "main", "target": target},
    }


@pytest.mark.parametrize(
    ("spec", "codes"),
    [
        ({"metrics": [metric("cpu")]}, ["request-under-hpa"]),
        ({"metrics": [metric("cpu", "ContainerResource")]}, ["request-under-hpa"]),
        ({}, ["request-under-hpa"]),
        ({"metrics": [metric("memory")]}, ["above-vpa-target"]),
        ({"metrics": [metric("cpu", type="AverageValue", averageValue="1")]}, ["above-vpa-target"]),
        ({"metrics": [metric("cpu")], "maxReplicas": 2}, ["request-under-hpa"]),
    ],
)
def test_a_lower_request_frees_nothing_of_what_an_hpa_scales_on(spec, codes):
    target = {"kind": "StatefulSet", "name": "web"}
    advice = {
        "recommendation": {
            "containerRecommendations": [{"containerName": "main", "target": {"cpu": "215m"}}]
        }
    }
    scaling = {"scaleTargetRef": target, "minReplicas": 2, "maxReplicas": 30} | spec
    pool = pool_of(
        node_pool(),
        node(),
        workload("StatefulSet", "web", containers=[container(requests={"cpu": "1"})]),
        replicas("web", "aa", cpu="1", owner="StatefulSet"),
        namespace("default", **{"nodeopt/recommendations": "true"}),
        resource("autoscaling/v2", "HorizontalPodAutoscaler", "scaler", spec=scaling),
        resource(
            "autoscaling.k8s.io/v1",
            "VerticalPodAutoscaler",
            "web",
            spec={"targetRef": target, "updatePolicy": {"updateMode": "Off"}},
            status=advice,
        ),
    )
    findings = [*requests.far_above_vpa_target(pool), *requests.request_under_hpa(pool)]
    assert [finding.code for finding in findings] == codes
    assert ("up to 8 pods" in findings[0].detail) == (
        codes == ["request-under-hpa"] and "maxReplicas" not in spec
    )

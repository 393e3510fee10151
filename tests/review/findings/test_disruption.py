from datetime import timedelta

import pytest
from msgspec.structs import replace

from bot.simulation.karpenter.timers import Churn, pod_churn
from tests.support.objects import (
    NOW,
    ago,
    event,
    node,
    node_pool,
    owned_by,
    pod,
    replicas,
    report,
    resource,
    workload,
)
from tests.support.reviews import pool_of
from tests.support.settings_findings import found

NODES = [node("a"), node("b"), replicas("web", "ab")]


def test_when_empty_leaves_half_empty_nodes():
    finding = found("consolidates-empty-only", node_pool(policy="WhenEmpty"), NODES)
    assert "3% of its CPU" in finding.detail
    assert not found("consolidates-empty-only", node_pool(), NODES)


def test_when_empty_costs_nothing_on_full_nodes():
    full = [node("a"), node("b"), replicas("web", "ab", cpu="3")]
    assert not found("consolidates-empty-only", node_pool(policy="WhenEmpty"), full)


def test_jobs_are_to_be_annotated_before_the_policy_changes():
    objects = [node_pool(policy="WhenEmpty"), NODES, pod("build-0", owner="Job")]
    assert "first annotate `default/build`" in found("consolidates-empty-only", objects).detail


@pytest.mark.parametrize(("after", "slow"), [("1h", False), ("61m", True), ("Never", True)])
def test_a_wait_above_an_hour_is_slow(after, slow):
    assert bool(found("slow-consolidation", node_pool(after=after), NODES)) == slow


def job_name(minutes_ago):
    return f"sync-{int(NOW.timestamp()) // 60 - minutes_ago}"


def cron_job(every):
    names = (job_name(4 + every * run) for run in range(3))
    return [workload("Job", name, owner=("CronJob", "sync")) for name in names]


def job_pods(nodes):
    pods = replicas("sync", nodes, status={"startTime": ago(minutes=4)})
    for each in pods:
        each["metadata"]["ownerReferences"] = owned_by("Job", job_name(4))
    return pods


def pod_events(**minutes_ago):
    return [
        resource(
            "karpenter.sh/v1",
            "NodeClaim",
            f"general-{name}",
            status={"nodeName": name, "lastPodEventTime": ago(minutes=minutes)},
        )
        for name, minutes in minutes_ago.items()
    ]


def test_a_cron_job_on_every_node_keeps_the_timer_from_running_out():
    objects = [node_pool(after="1h"), NODES, cron_job(every=15), job_pods("ab")]
    assert pod_churn(pool_of(objects)) == Churn(timedelta(minutes=15), ("default/sync",))
    detail = found("timer-never-runs-out", objects).detail
    assert "`default/sync`" in detail
    assert "under 15 minutes, or give those jobs a pool of their own" in detail


def test_a_cron_job_between_runs_shows_in_the_node_claims():
    objects = [node_pool(after="1h"), NODES, cron_job(every=15)]
    assert "`default/sync`" in found("timer-never-runs-out", objects, pod_events(a=3, b=2)).detail
    assert not found("timer-never-runs-out", objects, pod_events(a=3, b=10))


def test_an_hour_is_not_offered_when_pods_arrive_more_often():
    objects = [node_pool(after="2h"), NODES, cron_job(every=15), job_pods("ab")]
    assert "Lower it to less than 15 minutes" in found("slow-consolidation", objects).detail


@pytest.mark.parametrize(
    ("after", "objects"),
    [
        pytest.param("10m", [cron_job(every=15), job_pods("ab")], id="a shorter wait"),
        pytest.param("1h", [cron_job(every=1440), job_pods("ab")], id="a daily job"),
        pytest.param("1h", [cron_job(every=15), job_pods("a")], id="one node is left alone"),
        pytest.param("1h", [pod_events(a=3, b=2)], id="a rollout"),
    ],
)
def test_the_timer_runs_out_between_arrivals(after, objects):
    assert not found("timer-never-runs-out", node_pool(after=after), NODES, objects)


def departures(number, lived, *events):
    gone = report([node(f"gone-{index}", age=lived) for index in range(number)]).nodes
    return [replace(report(NODES, *events), departed=gone)]


@pytest.mark.parametrize(
    ("after", "earlier", "churns"),
    [
        ("0s", departures(5, timedelta(minutes=20)), True),
        ("0s", departures(4, timedelta(minutes=20)), False),
        ("0s", departures(5, timedelta(hours=3)), False),
        ("15m", departures(5, timedelta(minutes=20)), False),
        ("0s", departures(5, timedelta(minutes=20), event("SpotInterrupted", on="gone-0")), False),
    ],
)
def test_a_short_wait_churns_when_nodes_keep_going_young(after, earlier, churns):
    finding = found("consolidation-churn", node_pool(after=after), NODES, earlier=earlier)
    assert bool(finding) == churns


@pytest.mark.parametrize(
    ("limits", "used", "words"),
    [
        ({"cpu": "100"}, {"cpu": "90"}, "90 vCPUs of its `cpu` limit of 100 vCPUs"),
        ({"cpu": "10", "memory": "64Gi"}, {"cpu": "9", "memory": "64Gi"}, "64 GiB of its `memory`"),
        ({"nodes": "10"}, {"nodes": "11"}, "11 of its `nodes` limit of 10"),
    ],
)
def test_the_nearest_limit_is_named(limits, used, words):
    assert words in found("limit-nearly-reached", node_pool(limits=limits, status=used)).detail


@pytest.mark.parametrize(("limit", "used"), [("100", {"cpu": "89"}), ("100", {}), ("0", {})])
def test_a_limit_with_room_or_no_usage_is_not_near(limit, used):
    assert not found("limit-nearly-reached", node_pool(limits={"cpu": limit}, status=used))

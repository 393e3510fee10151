"""Containers' usage, read from a real Prometheus."""

import time
from datetime import timedelta
from itertools import accumulate
from urllib.parse import parse_qs

import pytest
from msgspec.structs import replace

from bot.agent import containers, usage_queries
from bot.agent.collect import collect_once
from bot.agent.containers import ContainerMeter
from bot.model import wire
from bot.model.quantity import MIB
from bot.model.report import ClusterReport
from bot.model.usage import CONTAINER_USAGE
from tests.support.objects import NOW, bound_volume, report, workload
from tests.support.prometheus import running_prometheus

END, HOUR, DAY = int(NOW.timestamp()), 3600, 86400
LONG = "a-name-so-long-that-its-pods-lose-the-end-of-their-hash"
WORKLOADS = [
    workload("Deployment", "web"),
    workload("Deployment", "web-api"),
    workload("Deployment", "web", namespace="other"),
    workload("Deployment", LONG),
    workload("Deployment", "unseen"),
    workload("StatefulSet", "db.main"),
    workload("DaemonSet", "logs"),
]


def ran(pod, first, last=0, *, cores=lambda _: 0.1, mib=lambda _: 100, end=END, **labels):
    """Return a container's series, from `first` to `last` days ago. Its use goes by seconds ago."""
    labels = {"namespace": "default", "pod": pod, "container": "main", **labels}
    times = range(end - int(first * DAY), end - int(last * DAY) + 1, 100)
    spent = accumulate(100 * cores(end - at) for at in times)
    memory = [(at, mib(end - at) * MIB) for at in times]
    return [
        (
            {"__name__": "container_cpu_usage_seconds_total", **labels},
            zip(times, spent, strict=True),
        ),
        ({"__name__": "container_memory_working_set_bytes", **labels}, memory),
    ]


def killed(pod, reason):
    name = "kube_pod_container_status_last_terminated_reason"
    labels = {"namespace": "default", "pod": pod, "container": "main", "reason": reason}
    return {"__name__": name, **labels}, [(END - HOUR, 1)]


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    series = [
        *ran("web-5d8f7b6c94-zzzzz", 15, 14, cores=lambda _: 9, mib=lambda _: 9000),
        *ran(
            "web-5d8f7b6c94-x7k2p",
            10,
            4,
            cores=lambda ago: 2 if 0 <= ago - 6 * DAY < HOUR / 2 else 0.5,
            mib=lambda ago: 900 if ago == 5 * DAY else 300,
        ),
        *ran("web-7c9b4d5f66-q2w4r", 4),
        *ran("web-7c9b4d5f66-q2w4r", 1, container="", mib=lambda _: 9000),
        *ran("web-7c9b4d5f66-q2w4r", 1, container="proxy"),
        *ran("web-7c9b4d5f66-q2w4r", 1, namespace="other", mib=lambda _: 5000),
        *ran("web-api-7c9b4d5f66-q2w4r", 1, mib=lambda _: 4000),
        *ran(f"{LONG}-7cq2w4r", 1),
        *ran("db.main-0", 1),
        *ran("db-main-0", 1, mib=lambda _: 9000),
        *ran("logs-b5n8m", 1),
        killed("db.main-0", "OOMKilled"),
        killed("logs-b5n8m", "Error"),
    ]
    with running_prometheus(tmp_path_factory.mktemp("prometheus"), series) as found:
        yield found


async def measured(meter, workloads=WORKLOADS, hours_later=0):
    taken = replace(report(workloads), taken_at=NOW + timedelta(hours=hours_later))
    await meter.refresh(taken)
    return meter.added_to(taken)


def by_name(found):
    return {(x.namespace, x.workload.name, x.container): x for x in found.container_usage}


async def test_two_weeks_are_summarised_with_the_pods_that_a_rollout_replaced(url):
    found = await measured(ContainerMeter(url))

    usage = by_name(found)
    web = usage["default", "web", "main"]
    assert (web.hours, web.cpu_millis, web.peak_cpu_millis) == (240, 500, 2000)
    assert {key: x.peak_memory_bytes // MIB for key, x in usage.items()} == {
        ("default", "web", "main"): 900,
        ("default", "web", "proxy"): 100,
        ("other", "web", "main"): 5000,
        ("default", "web-api", "main"): 4000,
        ("default", LONG, "main"): 100,
        ("default", "db.main", "main"): 100,
        ("default", "logs", "main"): 100,
    }
    assert [key[1] for key, x in usage.items() if x.oom_killed] == ["db.main"]
    assert CONTAINER_USAGE not in found.unread
    assert wire.decode(wire.encode(found), ClusterReport, "the test") == found


async def test_smaller_pages_give_the_same_answer(url, monkeypatch):
    whole = await measured(ContainerMeter(url), WORKLOADS[:3])
    monkeypatch.setattr(usage_queries, "PAGE_WORKLOADS", 2)
    assert await measured(ContainerMeter(url), WORKLOADS[:3]) == whole


def test_a_live_cluster_gets_the_usage_of_containers_and_volumes(fake_cluster, tmp_path):
    now = int(time.time())
    claim = {"namespace": "default", "persistentvolumeclaim": "data"}
    stats = {"__name__": "kubelet_volume_stats_used_bytes", **claim}, [(now - HOUR, 7)]
    claims = bound_volume("data")[:1]
    fake_cluster(statefulsets=[workload("StatefulSet", "db")], persistentvolumeclaims=claims)

    with running_prometheus(tmp_path, [*ran("db-0", 0.1, end=now), stats]) as url:
        found = collect_once("test", url)

    assert [(x.hours, x.cpu_millis) for x in found.container_usage] == [(2, 100)]
    assert [x.used_bytes for x in found.volume_usage] == [7]


@pytest.mark.parametrize(
    ("pods", "sizes"), [(1, [100, 100, 50]), (5, [100, 100, 50]), (4000, [1] * 250), (10, [50] * 5)]
)
def test_a_page_is_bounded_by_workloads_and_by_pods(pods, sizes):
    named = [(usage_queries.PodNames("shop", f"app{n}-", "[0-9]+"), pods) for n in range(250)]
    assert list(map(len, usage_queries.pages(named))) == sizes


def answer(value="1", **more):
    series = {"metric": {"namespace": "default", "stem": "web-", "container": "main"}}
    return 200, {"data": {"result": [series | {"value": [END, value]}]}, **more}


async def test_only_a_day_that_was_not_over_is_asked_for_again(serve):
    asked = []

    def prometheus(request):
        asked.append(int(parse_qs(request.body.decode())["time"][0]))
        return answer()

    meter = ContainerMeter(serve(prometheus))
    await measured(meter, WORKLOADS[:1])
    assert len(set(asked)) == 14
    asked.clear()
    await measured(meter, WORKLOADS[:1], hours_later=13)
    assert set(asked) == {END + 12 * HOUR - 1, END + 13 * HOUR}


async def test_what_was_read_outlasts_an_outage_until_a_whole_day_is_missing(serve):
    replies = [answer()]
    meter = ContainerMeter(serve(lambda _: replies[-1]))
    before = await measured(meter, WORKLOADS[:1])
    replies.append((503, {}))

    soon, late = [await measured(meter, WORKLOADS[:1], hours) for hours in (1, 37)]

    assert soon.container_usage == before.container_usage != ()
    assert late.container_usage == ()
    assert "HTTP 503" in soon.unread[CONTAINER_USAGE]


@pytest.mark.parametrize(
    ("reply", "seconds", "reason"),
    [
        (answer(warnings=["a store is away"]), 60, "partial"),
        (answer("NaN"), 60, "no CPU and memory series"),
        ((200, "<html>"), 60, "does not answer as Prometheus does"),
        (answer(), 0, "within 0 s"),
    ],
)
async def test_an_answer_that_may_lack_the_peak_is_a_reason(
    reply, seconds, reason, serve, monkeypatch
):
    monkeypatch.setattr(containers, "MOST_SECONDS", seconds)
    found = await measured(ContainerMeter(serve(lambda _: reply)), WORKLOADS[:1])
    assert found.container_usage == ()
    assert reason in found.unread[CONTAINER_USAGE]

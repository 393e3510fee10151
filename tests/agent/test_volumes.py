from datetime import timedelta

import pytest
from yarl import URL

from bot.agent.api import connect
from bot.agent.collect import collect_once
from bot.agent.run import Agent
from bot.agent.volumes import VolumeMeter
from bot.model.errors import InputError
from tests.support.control_plane import write_certificate
from tests.support.objects import bound_volume, mounts, node, pod
from tests.support.server import free_port
from tests.support.shop import CANARY

CLAIM = bound_volume("data")[0]


def prometheus(request):
    assert request.url.path == "/prefix/api/v1/query_range"
    start, end, step = (int(request.url.query[name]) for name in ("start", "end", "step"))
    days = [[at, "1.5e+09"] for at in range(start, end + 1, step)]
    result = [
        {"metric": {"namespace": "default", "persistentvolumeclaim": claim}, "values": values}
        for claim, values in [("data", days), ("data", [[end, "NaN"]]), ("elsewhere", days)]
    ]
    return 200, {"status": "success", "data": {"resultType": "matrix", "result": result}}


def kubelet(request):
    if (request.url.path, request.authorization) != ("/stats/summary", "Bearer t"):
        return 401, {}
    claim = {"pvcRef": {"namespace": "default", "name": "data"}, "usedBytes": 7}
    return 200, {"pods": [{"volume": [claim, {"name": "scratch", "usedBytes": 9}]}, {}]}


def node_at(name, url):
    item = node(name)
    item["status"] |= {
        "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
        "daemonEndpoints": {"kubeletEndpoint": {"Port": URL(url).port}},
    }
    return item


def mounting(*nodes):
    pods = [
        pod(f"db-{i}", n["metadata"]["name"], volumes=mounts("data")) for i, n in enumerate(nodes)
    ]
    return {"nodes": nodes, "pods": pods, "persistentvolumeclaims": [CLAIM]}


async def reports(meter, count=1):
    async with connect("test") as api:
        agent = Agent(api, meter, None)
        return [await agent.report() for _ in range(count)]


async def test_prometheus_gives_thirty_days_once_it_answers_and_then_the_last(fake_cluster, serve):
    answers = iter([lambda _: (503, {}), prometheus, prometheus])
    fake_cluster(persistentvolumeclaims=[CLAIM])
    url = serve(lambda request: next(answers)(request))

    down, first, second = await reports(VolumeMeter(f"{url}/prefix"), 3)

    assert [len(each.volume_usage) for each in (down, first, second)] == [0, 30, 1]
    assert {(each.claim, each.used_bytes) for each in first.volume_usage} == {("data", 15 * 10**8)}
    assert first.volume_usage[0].at == first.taken_at.replace(microsecond=0) - timedelta(days=29)
    assert "VolumeUsage" not in first.unread


@pytest.mark.parametrize(
    ("answer", "reason"),
    [
        (None, "cannot reach Prometheus"),
        ((401, {}), "HTTP 401"),
        ((200, "<html>"), "does not answer as Prometheus does"),
        ((200, {"data": {"result": []}}), "no volume stats"),
    ],
)
def test_a_failing_prometheus_is_a_reason_without_its_password(answer, reason, fake_cluster, serve):
    fake_cluster(persistentvolumeclaims=[CLAIM])
    url = URL(serve(lambda _: answer) if answer else f"http://127.0.0.1:{free_port()}")

    report = collect_once("test", str(url.with_user("me").with_password(CANARY)))

    assert report.claims
    assert reason in report.unread["VolumeUsage"]
    assert CANARY not in report.unread["VolumeUsage"]


def test_a_prometheus_url_needs_a_scheme():
    with pytest.raises(InputError, match="must look like"):
        VolumeMeter("prometheus:9090")


async def test_the_kubelets_stand_in_for_prometheus(fake_cluster, serve, tmp_path):
    fake_cluster(**mounting(node_at("a", serve(kubelet, tmp_path))))

    (report,) = await reports(VolumeMeter(serve(lambda _: (503, {})), kubelets=True))

    usage = [(each.claim, each.at, each.used_bytes) for each in report.volume_usage]
    assert usage == [("data", report.taken_at, 7)]


async def test_a_kubelet_that_refuses_does_not_hide_the_others(fake_cluster, serve, tmp_path):
    refusing = serve(lambda _: (403, {}), tmp_path)
    fake_cluster(**mounting(node_at("a", serve(kubelet, tmp_path)), node_at("b", refusing)))

    (report,) = await reports(VolumeMeter(kubelets=True))

    assert len(report.volume_usage) == 1
    assert report.unread["VolumeUsage"] == (
        "1 of 2 kubelets gave no stats (b: no permission to get nodes/stats)"
    )


async def test_a_kubelet_that_the_cluster_did_not_sign_gets_no_token(fake_cluster, serve, tmp_path):
    (other := tmp_path / "other").mkdir()
    write_certificate(other)
    requests = []
    fake_cluster(**mounting(node_at("a", serve(requests.append, other))))

    (report,) = await reports(VolumeMeter(kubelets=True))

    assert "did not sign" in report.unread["VolumeUsage"]
    assert requests == []

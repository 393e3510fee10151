"""Where a token may be sent. Nothing here connects to anything."""

import pytest

from bot.model.report import ClusterReport
from bot.push import PushError, parse_server, push

IN_A_POD = "KUBERNETES_SERVICE_HOST"


@pytest.fixture(autouse=True)
def outside_a_pod(monkeypatch):
    monkeypatch.delenv(IN_A_POD, raising=False)


@pytest.mark.parametrize(
    "url",
    [
        "https://nodeopt.example.com",
        "http://127.0.0.2:8080",
        "http://[::1]:8080",
        "http://localhost:8080",
        "http://nodeopt:8080",
        "http://nodeopt.ops.svc:8080",
        "http://nodeopt.ops.svc.cluster.local.:8080/prefix",
    ],
)
def test_a_token_goes_over_tls_or_stays_near(url):
    assert str(parse_server(url)) == url


@pytest.mark.parametrize(
    "host",
    [
        "nodeopt.example.com",
        "example.com",
        "com.",
        "192.0.2.1",
        "10.0.0.1",
        "[2001:db8::1]",
        "3221225985",
        "0xc0000201",
        "localhost.example.com",
        "127.0.0.1.example.com",
        "nodeopt.svc.example.com",
        "localhost:hunter2@nodeopt.example.com",
    ],
)
async def test_it_goes_nowhere_else(host):
    no_session = None
    with pytest.raises(PushError, match=r"plain HTTP only .* Use https") as refusal:
        await push(no_session, f"http://{host}", "token", ClusterReport())
    assert "hunter2" not in str(refusal.value)


def test_in_a_pod_a_name_of_two_parts_can_only_be_a_service(monkeypatch):
    monkeypatch.setenv(IN_A_POD, "127.0.0.1")

    assert str(parse_server("http://nodeopt.nodeopt:8080")) == "http://nodeopt.nodeopt.svc:8080"
    assert parse_server("http://example.com").host == "example.com.svc"
    assert parse_server("https://example.com").host == "example.com"
    with pytest.raises(PushError, match="plain HTTP"):
        parse_server("http://nodeopt.example.com")

"""One real server meets bad callers, a failing GitHub, a lost database and SIGTERM."""

import http.client
import json
from contextlib import closing, contextmanager

import pytest

from bot.model import wire
from bot.model.report import ClusterReport
from tests.support.fake_github import FakeGitHub
from tests.support.fake_github.webhooks import Delivery
from tests.support.server import Server, holder, taken, token_of

EMPTY = ClusterReport(kinds=("Node",))
PASSWORD = "the-database-password"
CONFIG = {"clusters": {"shop": holder("shop", repositories=["acme/infra"]), "lab": holder("lab")}}


@pytest.fixture
def github(tmp_path):
    with FakeGitHub(tmp_path / "github") as github:
        github.create_repository("acme/infra", {"README.md": "Hello"})
        yield github


@contextmanager
def outage(postgres, url):
    name = url.rpartition("/")[2]
    with postgres.connect() as admin:
        admin.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS false")
        admin.execute(
            "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE datname = %s",
            [name],
        )
        yield
        admin.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS true")


@contextmanager
def connected(server):
    with closing(http.client.HTTPConnection(server.url.removeprefix("http://"))) as connection:
        yield connection


def get(server, path, token="none"):
    with connected(server) as connection:
        connection.request("GET", path, headers={"Authorization": f"Bearer {token}"})
        response = connection.getresponse()
        return response.status, response.read().decode()


def meet_bad_callers(server, github):
    assert get(server, "/metrics", token_of("shop"))[0] == 401
    assert get(server, f"/{token_of('shop')}?token={token_of('shop')}")[0] == 404
    # The HTTP parser refuses these, and its errors quote them.
    for token in (token_of("shop") + "x" * 9000, token_of("shop") + "\x01"):
        assert get(server, "/metrics", token)[0] == 400
    for secret, status in (("a guess", 401), (github.webhook_secret, 400)):
        assert server.deliver(Delivery.signed("push", b"{", secret))[0] == status


def meet_a_failing_github(server, github):
    github.fail("repos/download-tarball-archive", 422)
    assert server.push_report("shop", taken(EMPTY))[0] == 201
    server.until(lambda: server.events("review failed"))


def meet_an_outage(server, postgres, url):
    assert get(server, "/readyz")[0] == 200
    with outage(postgres, url):
        assert (get(server, "/healthz")[0], get(server, "/readyz")[0]) == (200, 503)
        assert server.push_report("lab", taken(EMPTY))[0] == 503
        _, metrics = get(server, "/metrics", token_of("prometheus"))
        assert "nodeopt_database_up 0" in metrics
        assert 'nodeopt_job_failures_total{kind="review"} 1' in metrics
    server.until(lambda: get(server, "/readyz")[0] == 200)
    _, metrics = get(server, "/metrics", token_of("prometheus"))
    assert 'nodeopt_last_review_success{cluster="shop"} 0' in metrics
    assert 'nodeopt_last_review_duration_seconds{cluster="shop"}' in metrics


def meet_sigterm_during_a_push(server):
    body = wire.encode(taken(EMPTY))
    headers = {"Authorization": f"Bearer {token_of('lab')}", "Expect": "100-continue"}
    with connected(server) as slow:
        slow.request("POST", "/v1/reports", None, headers | {"Content-Length": len(body)})
        slow.sock.recv(100)  # by now the push is under way
        server.process.terminate()
        [stopping] = server.until(lambda: server.events("stopping"))

        assert stopping["pushes"] == 1
        assert (get(server, "/healthz")[0], get(server, "/readyz")[0]) == (200, 503)
        assert server.push_report("shop", taken(EMPTY))[0] == 503
        slow.send(body)
        assert slow.getresponse().status == 201
    assert server.process.wait(60) == 0


def test_it_says_how_it_is_finishes_its_pushes_and_logs_no_secret(tmp_path, postgres, github):
    url = postgres.new_database().replace("@", f":{PASSWORD}@")
    env = {"NODEOPT_DATABASE_URL": url, "NODEOPT_METRICS_TOKEN": token_of("prometheus")}
    with Server(tmp_path, CONFIG, github=github, env=env) as server:
        meet_bad_callers(server, github)
        meet_a_failing_github(server, github)
        meet_an_outage(server, postgres, url)
        meet_sigterm_during_a_push(server)

    assert all(
        {"event", "level", "timestamp"} <= set(json.loads(x)) for x in server.log.splitlines()
    )
    assert github.tokens
    app_jwt, key = "eyJ", github.private_key.splitlines()[1:-2]
    for secret in (token_of(""), PASSWORD, github.webhook_secret, app_jwt, *key, *github.tokens):
        assert secret not in server.log

"""Faults that a real API server cannot be made to show, and bad input."""

import os
import sys
from functools import partial

import pytest
from kubernetes_asyncio.config import load_incluster_config
from yarl import URL

from bot.agent import credentials
from bot.agent.api import connect
from bot.agent.collect import collect_once
from bot.agent.run import Agent
from bot.agent.volumes import VolumeMeter
from bot.model.errors import InputError
from tests.agent.fakes import page
from tests.support.command import nodeopt, refusal
from tests.support.control_plane import write_kubeconfig
from tests.support.objects import node, node_pool, pod
from tests.support.server import free_port
from tests.support.shop import CANARY


def test_a_listing_that_expires_between_pages_starts_again(fake_cluster):
    answers = iter([page(pod("old"), next_page="2"), (410, {}), page(pod("new"))])
    fake_cluster(pods=lambda _: next(answers))

    assert [each.name for each in collect_once("test").pods] == ["new"]


def test_an_older_version_of_a_crd_is_read(fake_cluster):
    fake_cluster(nodepools=lambda r: page(node_pool()) if "v1beta1" in r.url.parts else (404, {}))

    assert [each.name for each in collect_once("test").node_pools] == ["general"]


def test_a_kind_that_fails_halfway_is_unread_as_a_whole(fake_cluster):
    first = page(node_pool(), next_page="2")
    fake_cluster(nodepools=lambda request: (500, {}) if "continue" in request.url.query else first)

    report = collect_once("test")

    assert (report.node_pools, "NodePool" in report.kinds) == ((), False)
    assert "HTTP 500" in report.unread["NodePool"]


def test_an_object_that_cannot_be_parsed_is_named(fake_cluster):
    fake_cluster(nodepools=[node_pool("odd") | {"spec": 1}])

    assert "'odd'" in collect_once("test").unread["NodePool"]


def test_there_is_no_report_while_pods_cannot_be_listed(fake_cluster):
    fake_cluster(pods=lambda _: (503, {}))
    with pytest.raises(InputError, match="HTTP 503 for pods"):
        collect_once("test")


async def test_a_pod_follows_its_rotated_token(fake_cluster, tmp_path, monkeypatch):
    def nodes(request):
        return page(node()) if request.authorization == f"Bearer {token.read_text()}" else (401, {})

    (token := tmp_path / "token").write_text("first")
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(URL(fake_cluster(nodes=nodes)).port))
    files = {"token_filename": token, "cert_filename": tmp_path / "tls.crt"}
    monkeypatch.setattr(
        credentials, "load_incluster_config", partial(load_incluster_config, **files)
    )
    async with connect(None) as api:
        token.write_text("second")
        assert (await Agent(api, VolumeMeter(), None).report()).nodes


def login(*command):
    version = "client.authentication.k8s.io/v1"
    return {"exec": {"apiVersion": version, "command": command[0], "args": command[1:]}}


@pytest.mark.parametrize(
    ("context", "user", "message"),
    [
        ("test", {"token": CANARY}, "Cannot reach the API server"),
        ("other", {"token": CANARY}, "no context 'other'. It has: test"),
        ("test", login("no-such-aws"), "needs no-such-aws"),
        ("test", login(sys.executable, "-c", "exit('SSO expired')"), "SSO expired.*Log in again"),
        ("test", {"token": CANARY, "exec": {"command": None, "apiVersion": "v1"}}, "Cannot load"),
    ],
)
def test_a_context_that_does_not_work_gets_a_cure(context, user, message, tmp_path, monkeypatch):
    file = write_kubeconfig(tmp_path / "config", f"https://127.0.0.1:{free_port()}", user)
    monkeypatch.setenv("KUBECONFIG", str(file))

    with pytest.raises(InputError, match=message) as error:
        collect_once(context)
    assert CANARY not in str(error.value)


@pytest.mark.parametrize("text", [None, "", "[1]", f"users: [{CANARY}"])
def test_a_missing_or_broken_kubeconfig_is_named_and_not_quoted(text, tmp_path, monkeypatch):
    monkeypatch.setenv("KUBECONFIG", str(file := tmp_path / "config"))
    if text is not None:
        file.write_text(text)

    with pytest.raises(InputError, match=str(file)) as error:
        collect_once("test")
    assert CANARY not in str(error.value)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_kubeconfigs_are_merged_as_kubectl_does(encoding, fake_cluster, tmp_path, monkeypatch):
    fake_cluster(nodes=[node()])
    first, empty, last = (tmp_path / name for name in ("kubeconfig", "empty", "last"))
    first.write_text(first.read_text(), encoding)
    empty.touch()
    last.write_text("current-context: other")
    monkeypatch.setenv("KUBECONFIG", f"{empty}:{first}:{tmp_path / 'gone'}:{last}")

    assert collect_once(credentials.current_context()).nodes


def test_the_command_needs_a_destination_and_a_cluster(tmp_path):
    env = {k: v for k, v in os.environ.items() if not k.startswith(("KUBERNETES_", "NODEOPT_"))}

    assert "--server" in refusal(nodeopt("agent", env=env))
    assert "--context" in refusal(nodeopt("agent", "--output", tmp_path / "report", env=env))


def test_an_agent_whose_first_push_is_refused_ends(fake_cluster, serve):
    fake_cluster(nodes=[node()])
    server = serve(lambda _: (401, {"message": "Unknown token."}))
    env = os.environ | {"NODEOPT_TOKEN": "wrong"}

    result = nodeopt("agent", "--context=test", "--server", server, env=env, timeout=120)

    assert "Unknown token." in refusal(result)

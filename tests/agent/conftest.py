from contextlib import ExitStack

import pytest

from bot.agent import collect
from tests.agent.fakes import api_server, serving
from tests.support.control_plane import write_certificate, write_kubeconfig


@pytest.fixture
def serve():
    with ExitStack() as stack:
        yield lambda *args: stack.enter_context(serving(*args))


@pytest.fixture
def fake_cluster(serve, tmp_path, monkeypatch):
    """Point the context `test` at a fake API server. Its certificate is in `tmp_path`."""

    def start(**by_plural):
        url = serve(api_server(**by_plural), tmp_path)
        file = write_kubeconfig(tmp_path / "kubeconfig", url, {"token": "t"}, tmp_path / "tls.crt")
        monkeypatch.setenv("KUBECONFIG", str(file))
        return url

    write_certificate(tmp_path)
    monkeypatch.setattr(collect, "FIRST_RETRY_SECONDS", 0)
    return start

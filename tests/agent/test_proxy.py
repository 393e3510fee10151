import json

import pytest
from yarl import URL

from bot.agent import proxy
from bot.agent.collect import collect_once
from bot.agent.proxy import proxy_for
from bot.model.errors import InputError
from tests.agent.proxies import proxying
from tests.support.objects import node
from tests.support.shop import CANARY

PROXY = "http://proxy.example:3128"


@pytest.mark.parametrize(
    ("host", "no_proxy", "is_direct"),
    [
        ("10.1.2.3", "", False),
        ("10.1.2.3", "example.org, 10.0.0.0/8", True),
        ("11.1.2.3", "10.0.0.0/8", False),
        ("10.1.2.3", "10.1.2.3:443", True),
        ("10.1.2.3", "10.1.2.3:6443", False),
        ("[fd00::1]", "fd00::/8", True),
        ("[fd00::1]", "[fd00::1]:443", True),
        ("api.example", "10.0.0.0/8", False),
        ("api.example", "other,*", True),
        ("api.example", "EXAMPLE", True),
        ("api.example", "*.example", True),
        ("api.example", ".api.example", False),
        ("api.example", "ample", False),
        ("localhost", "", True),
        ("127.0.0.1", "", True),
    ],
)
def test_no_proxy_is_read_as_go_reads_it(host, no_proxy, is_direct):
    found = proxy_for(URL(f"https://{host}"), None, {"https_proxy": PROXY, "NO_PROXY": no_proxy})
    assert found == (None if is_direct else URL(PROXY))


def test_the_kubeconfigs_proxy_comes_before_the_environment():
    environment = {"HTTPS_PROXY": "other:1", "NO_PROXY": "*"}
    assert proxy_for(URL("https://api.example"), PROXY, environment) == URL(PROXY)


def test_a_scheme_that_kubectl_lacks_is_refused_without_its_password():
    with pytest.raises(InputError, match=r"^HTTPS_PROXY must be [^@]*$"):
        proxy_for(URL("https://api.example"), None, {"HTTPS_PROXY": "socks4://me:secret@proxy"})


@pytest.fixture
def port(fake_cluster):
    return URL(fake_cluster(nodes=[node()])).port


def configure(folder, **cluster):
    config = json.loads((folder / "kubeconfig").read_text())
    config["clusters"][0]["cluster"] |= {k.replace("_", "-"): v for k, v in cluster.items()}
    (folder / "kubeconfig").write_text(json.dumps(config))


@pytest.mark.parametrize("scheme", ["http", "https", "socks5"])
def test_a_kubeconfigs_proxy_is_used_with_its_login_and_server_name(scheme, port, tmp_path):
    with proxying(scheme, port, tmp_path, "me:p@ss") as (proxy_port, asked):
        configure(
            tmp_path,
            server=f"https://localhost:{port}",
            tls_server_name="127.0.0.1",
            proxy_url=f"{scheme}://me:p%40ss@127.0.0.1:{proxy_port}",
        )
        assert collect_once("test").nodes
    assert set(asked) == {"localhost"}


@pytest.mark.parametrize(("no_proxy", "hosts"), [("", {"127.0.0.1"}), ("127.0.0.0/8", set())])
def test_the_environments_proxy_is_used(no_proxy, hosts, port, tmp_path, monkeypatch):
    monkeypatch.setattr(proxy, "_is_loopback", lambda _: False)
    monkeypatch.delenv("no_proxy", raising=False)
    with proxying("socks5", port, tmp_path) as (proxy_port, asked):
        monkeypatch.setenv("HTTPS_PROXY", f"socks5://127.0.0.1:{proxy_port}")
        monkeypatch.setenv("NO_PROXY", no_proxy)
        assert collect_once("test").nodes
    assert set(asked) == hosts


@pytest.mark.parametrize("scheme", ["http", "socks5"])
def test_a_proxy_that_refuses_is_named_without_its_password(scheme, port, tmp_path):
    with proxying(scheme, port, tmp_path, "me:right") as (proxy_port, _):
        configure(tmp_path, proxy_url=f"{scheme}://me:{CANARY}@127.0.0.1:{proxy_port}")
        with pytest.raises(InputError, match=f"through the proxy {scheme}://127") as error:
            collect_once("test")
    assert CANARY not in str(error.value)


def test_a_netrc_default_entry_is_ignored(port, tmp_path, monkeypatch):
    (netrc := tmp_path / "netrc").write_text("default login me password secret\n")
    monkeypatch.setenv("NETRC", str(netrc))
    assert collect_once("test").nodes

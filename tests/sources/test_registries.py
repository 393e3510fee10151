import json
import subprocess
import tarfile

import pytest
from botocore.stub import Stubber
from msgspec.structs import replace

from bot.model import wire
from bot.model.history import History
from bot.model.images import Image, Platforms, RegistryAccess
from bot.model.settings import RepositorySettings
from bot.server.reviews import worker_tasks
from bot.sources import registries
from bot.sources.proposals import Declared
from bot.sources.registries import ask_registries
from tests.support.chart_hosts import running_registry, serving
from tests.support.command import in_process, refusal
from tests.support.images import containers, deployed, digest, running
from tests.support.objects import NOW, node, node_pool, pod, report
from tests.support.outside import program

BOTH = Platforms(("amd64", "arm64"))
INDEX = json.dumps(
    {
        "manifests": [
            {"platform": {"os": system, "architecture": architecture}}
            for system, architecture in [
                ("linux", "amd64"),
                ("linux", "arm64"),
                ("unknown", "unknown"),
            ]
        ]
    }
)
PATH = f"/v2/app/manifests/{digest(INDEX)}"
ECR = "123456789012.dkr.ecr.eu-west-1.amazonaws.com"


@pytest.fixture(scope="module")
def registry(tmp_path_factory):
    """Yield a real registry's host and its digests, of `app:amd64`, `app:arm64` and `app:both`."""
    home = tmp_path_factory.mktemp("images")

    def crane(*arguments):
        dead = {
            "HOME": str(home),
            "HTTP_PROXY": "http://127.0.0.1:0",
            "HTTPS_PROXY": "http://127.0.0.1:0",
        }
        return subprocess.check_output([program("crane"), *arguments], env=dead, text=True).strip()

    tarfile.open(home / "layer.tar", "w").close()
    with running_registry(home) as host:
        app = f"{host}/app"
        crane("append", "-f", home / "layer.tar", "-t", f"{app}:base")
        for tag in ("amd64", "arm64"):
            crane("mutate", f"{app}:base", "--set-platform", f"linux/{tag}", "-t", f"{app}:{tag}")
        crane("index", "append", "-m", f"{app}:amd64", "-m", f"{app}:arm64", "-t", f"{app}:both")
        yield host, {tag: crane("digest", f"{app}:{tag}") for tag in ("amd64", "arm64", "both")}


@pytest.fixture
def host():
    with serving() as served:
        yield served


@pytest.fixture
def ask(tmp_path):
    def answer(image, *hosts):
        found = report(pod("web-0", None, containers=containers(image)))
        [only] = ask_registries([found], RegistryAccess(hosts, tmp_path / "cache")).values()
        return only

    return answer


@pytest.mark.parametrize(
    ("reference", "expected"),
    [
        (":both", ("amd64", "arm64")),
        (":amd64", ("amd64",)),
        ("@{arm64}", ("arm64",)),
        (":both@{amd64}", ("amd64",)),
        (":amd64@{both}", ("amd64", "arm64")),
        (":absent", ()),
    ],
)
def test_a_real_registry_tells_the_platforms(registry, ask, reference, expected):
    name, digests = registry
    answer = ask(f"{name}/app{reference.format(**digests)}", name)
    assert (answer.architectures, bool(answer.unknown)) == (expected, not expected)


def test_a_running_container_is_asked_about_by_its_digest(registry, tmp_path):
    name, digests = registry
    image = f"{name}/app:both"
    found = report(node(), running("web-0", "a", image, ids={image: digests["amd64"]}))
    answers = ask_registries([found], RegistryAccess((name,), tmp_path))
    assert answers == {Image(image, digests["amd64"]): Platforms(("amd64",))}


def test_no_host_is_called_unless_it_is_listed(host, ask, tmp_path):
    found = report(deployed("Deployment", "web", f"{host.name}/app:1"))
    assert ask_registries([found], RegistryAccess((), tmp_path)) == {}
    assert host.name in ask(f"{host.name}/app:1", "127.0.0.1:1").unknown
    assert not host.connections


@pytest.mark.parametrize("detour", ["redirect", "token"])
def test_a_listed_host_cannot_send_us_to_another(host, ask, detour):
    with serving() as other:
        challenge = {"WWW-Authenticate": f'Bearer realm="{other.url}/token"'}
        host.routes[PATH] = (
            (307, {"Location": other.url}) if detour == "redirect" else (401, challenge)
        )
        assert other.name in ask(f"{host.name}/app@{digest(INDEX)}", host.name).unknown
        assert not other.connections


@pytest.mark.parametrize(
    "rest", ["app/../../admin:1", "app?x=1", "app:1#x", "app@sha256:../x", "APP", ""]
)
def test_a_name_that_is_no_images_is_never_sent(host, ask, rest):
    assert ask(f"{host.name}/{rest}", host.name).unknown
    assert not host.connections


@pytest.mark.parametrize(
    ("name", "origin", "path"),
    [
        ("nginx:1", "https://registry-1.docker.io", "library/nginx"),
        ("team/app", "https://registry-1.docker.io", "team/app"),
        ("docker.io/nginx", "https://registry-1.docker.io", "library/nginx"),
        ("localhost:5000/a/b:5000", "https://localhost:5000", "a/b"),
    ],
)
def test_a_name_is_read_as_a_runtime_reads_it(name, origin, path):
    assert tuple(map(str, registries._address(Image(name)))) == (origin, path)


def test_only_a_digests_answer_is_kept(host, ask):
    host.routes = dict.fromkeys([PATH, "/v2/app/manifests/1"], INDEX.encode())
    for reference in (f"@{digest(INDEX)}", ":1") * 2:
        assert ask(f"{host.name}/app{reference}", host.name) == BOTH
    assert [request.path == PATH for request in host.requests] == [True, False, False]
    assert ask(f"{host.name}/app@{digest(INDEX)}", "127.0.0.1:1").unknown


@pytest.mark.parametrize(
    ("answer", "is_outage"),
    [((401, {}), False), ((429, {}), True), (INDEX.encode() + b" ", False), (b"<html>", False)],
)
def test_a_failure_is_unknown_and_is_not_kept(host, ask, answer, is_outage):
    image, host.routes[PATH] = f"{host.name}/app@{digest(INDEX)}", answer
    found = ask(image, host.name)
    assert (found.architectures, bool(found.unknown), found.is_outage) == ((), True, is_outage)
    host.routes[PATH] = INDEX.encode()
    assert ask(image, host.name) == BOTH


def test_a_host_that_refuses_more_pulls_is_left_alone(host, tmp_path):
    host.routes = {f"/v2/app/manifests/{tag}": (429, {}) for tag in range(20)}
    found = report(
        [deployed("Deployment", f"app{tag}", f"{host.name}/app:{tag}") for tag in range(20)]
    )
    answers = ask_registries([found], RegistryAccess((host.name,), tmp_path))
    assert [answer.is_outage for answer in answers.values()] == [True] * 20
    assert len(host.requests) <= 4


@pytest.mark.parametrize(
    ("error", "expected"),
    [
        (None, (BOTH.architectures, False)),
        ("AccessDeniedException", ((), False)),
        ("ServerException", ((), True)),
    ],
)
def test_private_ecr_is_asked_through_its_api(ask, monkeypatch, host, error, expected):
    settings = {
        "ACCESS_KEY_ID": "test",
        "SECRET_ACCESS_KEY": "test",
        "EC2_METADATA_DISABLED": "true",
    }
    for name, value in (settings | {"ENDPOINT_URL": host.url}).items():
        monkeypatch.setenv(f"AWS_{name}", value)
    client = registries._ecr_client.__wrapped__("eu-west-1")
    monkeypatch.setattr(registries, "_ecr_client", {"eu-west-1": client}.get)
    asked = {
        "registryId": "123456789012",
        "repositoryName": "team/app",
        "imageIds": [{"imageDigest": digest(INDEX)}],
        "acceptedMediaTypes": list(registries._MEDIA_TYPES),
    }
    with Stubber(client) as stub:
        if error:
            stub.add_client_error("batch_get_image", error)
        else:
            stub.add_response("batch_get_image", {"images": [{"imageManifest": INDEX}]}, asked)
        image = f"{ECR}/team/app:1@{digest(INDEX)}"
        assert ECR in ask(image, host.name).unknown
        answer = ask(image, ECR)
    assert (answer.architectures, answer.is_outage) == expected


def cluster_running(registry, tag):
    name, digests = registry
    image = f"{name}/app:1"
    web = running("web-0", "a", image, ids={image: digests[tag]}, cpu="3500m", memory="13Gi")
    return [node_pool(), node(), web]


def status_in(review):
    [own] = [x for x in json.loads(review)["opportunities"] if x["lever"] == "arm64"]
    return own["status"]


@pytest.mark.parametrize(
    ("tag", "is_listed", "status"),
    [("both", True, "proposed"), ("both", False, "blocked"), ("amd64", True, "blocked")],
)
def test_the_command_line_and_the_server_ask_the_hosts_that_they_list(
    registry, tmp_path, monkeypatch, tag, is_listed, status
):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    objects, hosts = cluster_running(registry, tag), registry[:1] if is_listed else ()
    (dump := tmp_path / "cluster.json").write_text(json.dumps({"kind": "List", "items": objects}))
    options = [f"--image-host={name}" for name in hosts]
    assert (
        status_in(in_process("review", "--cluster", dump, "--format=json", *options).stdout)
        == status
    )

    found = replace(report(objects), taken_at=NOW)
    stored = [wire.encode(found)], NOW, wire.encode(History.of([found]))
    inputs = worker_tasks.StoredInputs(
        "prod", *stored, [], NOW, True, RegistryAccess(hosts, tmp_path / "server")
    )
    assert (
        status_in(worker_tasks.study(inputs, Declared(RepositorySettings(), {}), None)[0]) == status
    )


def test_a_bad_host_is_refused_with_an_example(tmp_path):
    (dump := tmp_path / "cluster.json").write_text(json.dumps(node()))
    assert "public.ecr.aws" in refusal(in_process("review", "--cluster", dump, "--image-host", "*"))

"""Charts from elsewhere, pulled from a chart repository and a registry on loopback."""

import hashlib
import io
import json
import tarfile
import time
from contextlib import ExitStack
from urllib.request import urlopen

import pytest
from msgspec.structs import replace
from yarl import URL

from bot.model import chart_hosts
from bot.model.edits import ChartAccess, Refusal
from bot.model.errors import InputError
from bot.server.config import read_config
from bot.sources.files import Files
from bot.sources.formats.helm import Chart, ExternalChart, Release, protocols, pulls
from bot.sources.formats.helm.addresses import NotPulled, check_allowed
from bot.sources.formats.helm.guards import checked_chart
from bot.sources.formats.helm.repository_index import find_entry
from bot.sources.refusals import Place
from tests.sources.cases import POOL, application, attempt, edited, folder, live_pool
from tests.support.chart_hosts import helm, package, running_registry, serving
from tests.support.command import in_process, refusal
from tests.support.control_plane import write_certificate
from tests.support.repositories import ORIGIN, make_repository

# The values are in the chart's own words, so only a render can tie them to the pool.
TEMPLATE = POOL.replace("[4xlarge]", "{{ toJson .Values.sizes }}").replace(
    "name: general", "name: {{ .Values.pool }}\n  labels: {version: '{{ .Chart.Version }}'}"
)
FILES = {
    "Chart.yaml": "apiVersion: v2\nname: pools\nversion: 1.0.0\n",
    "values.yaml": "pool: general\nsizes: [large]\n",
    "templates/pool.yaml": TEMPLATE,
}
VERSIONS = ("1.0.0", "1.1.0", "2.0.0+build")
VALUES = "sizes: [4xlarge]  # of the NodePool\n"
WIDER = VALUES.replace("4xlarge", "4xlarge, 2xlarge")


@pytest.fixture(scope="module")
def packed(tmp_path_factory):
    return package(tmp_path_factory.mktemp("chart"), FILES, VERSIONS)


@pytest.fixture(scope="module")
def registry(tmp_path_factory, packed):
    """It has the chart as `team/pools`."""
    home = tmp_path_factory.mktemp("registry")
    with running_registry(home) as name:
        for archive in packed.glob("*.tgz"):
            helm(home, "push", archive, f"oci://{name}/team", "--plain-http")
        yield name


@pytest.fixture
def new_host():
    with ExitStack() as stack:
        yield lambda *certificates: stack.enter_context(serving(*certificates))


@pytest.fixture
def host(new_host, packed):
    host = new_host()
    host.prediction(packed)
    return host


@pytest.fixture
def allowing(tmp_path):
    return lambda *hosts: ChartAccess(hosts, tmp_path / "cache")


@pytest.fixture
def checkout(tmp_path, allowing):
    def make(files, *hosts):
        return replace(folder(tmp_path / "repository", files), charts=allowing(*hosts))

    return make


def pull(repository, access, version="1.0.0", name="pools"):
    return pulls.pull(repository, name, version, access)


def why_not(*arguments, **more):
    with pytest.raises(NotPulled) as raised:
        pull(*arguments, **more)
    return str(raised.value)


def as_a_new_process():
    pulls._files.cache_clear()
    pulls._failures.clear()


def index_of(url):
    return json.dumps({"entries": {"pools": [{"version": "1.0.0", "urls": [url]}]}}).encode()


def archive_of(files):
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode="w:gz") as tar:
        for name, text in files.items():
            member = tarfile.TarInfo(f"pools/{name}")
            member.size = len(text)
            tar.addfile(member, io.BytesIO(text.encode()))
    return content.getvalue()


# What is pulled


@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize("kind", ["repository", "registry"])
def test_a_pull_gives_what_helm_pull_gives(host, registry, allowing, tmp_path, kind, version):
    url, chart = host.url, ["pools", "--repo", host.url]
    if kind == "registry":
        url, chart = f"oci://{registry}/team", [f"oci://{registry}/team/pools", "--plain-http"]
    helm(tmp_path, "pull", *chart, "--version", version, "--destination", tmp_path)
    (archive,) = tmp_path.glob("*.tgz")
    assert pull(url, allowing(host.name, registry), version) == checked_chart(archive.read_bytes())


@pytest.mark.parametrize(
    ("repository", "name"),
    [
        ("HOST/team", "pools"),
        ("HOST", "team/pools"),
        ("oci://HOST/team/", "pools"),
        ("oci://HOST/team/pools", "pools"),
        ("oci://HOST/team/pools", "."),
    ],
)
def test_each_spelling_of_a_registry_is_pulled(registry, allowing, repository, name):
    assert "Chart.yaml" in pull(repository.replace("HOST", registry), allowing(registry), name=name)


def test_https_needs_a_trusted_certificate(new_host, packed, allowing, tmp_path, monkeypatch):
    write_certificate(tmp_path)
    host = new_host(tmp_path)
    host.prediction(packed, "/stable")
    assert "is not trusted" in why_not(f"{host.url}/stable", allowing(host.name))
    assert "is not trusted" in why_not(f"oci://{host.name}", allowing(host.name))
    as_a_new_process()
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "tls.crt"))
    assert "Chart.yaml" in pull(f"{host.url}/stable", allowing(host.name))


def test_an_index_may_point_to_a_registry(host, registry, allowing):
    host.routes["/index.yaml"] = index_of(f"oci://{registry}/team/pools:1.0.0")
    assert f"also needs `{registry}`" in why_not(host.url, allowing(host.name))
    assert "Chart.yaml" in pull(host.url, allowing(host.name, registry))


@pytest.mark.parametrize(("pin", "url"), [("1.10.0", "b"), ("v1.10.0", "a"), ("1.2.0", "c")])
def test_an_index_is_searched_by_name_and_version(pin, url):
    index = b"""
entries:
  other: [{version: 1.10.0, urls: [wrong]}]
  pools:
    - {dependencies: [{version: 1.2.0}], urls: [a, mirror], version: v1.10.0}
    - {urls: [b], version: 1.10.0}
    - {version: v1.2.0, urls: [c]}
"""
    assert find_entry(index, "pools", pin).url == url


# Which hosts are called


@pytest.mark.parametrize(
    ("entry", "name", "port", "expected"),
    [
        ("Charts.example.com", "charts.EXAMPLE.com", 443, True),
        ("charts.example.com", "charts.example.com", 8443, False),
        ("charts.example.com:8443", "charts.example.com", 8443, True),
        ("example.com", "charts.example.com", 443, False),
        ("*.example.com", "a.b.example.com", 443, True),
        ("*.example.com", "example.com", 443, False),
        ("*.example.com", "badexample.com", 443, False),
        ("*.example.com", "other.test/.example.com", 443, False),
    ],
)
def test_an_entry_allows_only_its_hosts(entry, name, port, expected):
    assert chart_hosts.is_listed(name, port, 443, [entry]) is expected


@pytest.mark.parametrize("scheme", ["http://", "oci://", ""])
def test_an_unlisted_host_is_never_contacted(host, new_host, allowing, scheme):
    for access in (None, allowing(), allowing("127.0.0.1", new_host().name)):
        assert f"`{host.name}`, which is not a listed" in why_not(scheme + host.name, access)
    assert host.connections == 0


@pytest.mark.parametrize("way", ["index", "redirect"])
def test_a_further_host_is_named_and_not_contacted(host, new_host, allowing, way):
    front, target = new_host(), f"{host.url}/pools-1.0.0.tgz"
    front.routes["/index.yaml"] = index_of(target if way == "index" else "moved.tgz")
    front.routes["/moved.tgz"] = (302, {"Location": target})
    assert f"also needs `{host.name}`" in why_not(front.url, allowing(front.name))
    assert host.connections == 0
    assert "Chart.yaml" in pull(front.url, allowing(front.name, host.name))


def test_a_registrys_token_and_storage_hosts_must_be_listed(new_host, registry, packed, allowing):
    front, tokens, storage = new_host(), new_host(), new_host()
    challenge = {"WWW-Authenticate": f'Bearer realm="{tokens.url}/token",service="charts"'}

    def guarded(target):
        def answer(request):
            is_known = request.headers["Authorization"] == "Bearer guest"
            return (307, {"Location": target}) if is_known else (401, challenge)

        return answer

    archive, manifest = (packed / "pools-1.0.0.tgz").read_bytes(), "/v2/team/pools/manifests/1.0.0"
    blob = f"/v2/team/pools/blobs/sha256:{hashlib.sha256(archive).hexdigest()}"
    front.routes[manifest] = guarded(f"http://{registry}{manifest}")
    front.routes[blob] = guarded(f"{storage.url}/blob?signature=a%2Fb")
    tokens.routes["/token"] = b'{"token": "guest"}'
    storage.routes["/blob"] = archive

    url, listed = f"oci://{front.name}/team", [front.name, registry]
    for further in (tokens, storage):
        assert f"also needs `{further.name}`" in why_not(url, allowing(*listed))
        assert further.connections == 0
        listed.append(further.name)
    storage.routes["/blob"] = (packed / "pools-1.1.0.tgz").read_bytes()
    assert "does not match its digest" in why_not(url, allowing(*listed))
    storage.routes["/blob"] = archive
    as_a_new_process()
    assert "Chart.yaml" in pull(url, allowing(*listed))
    assert "scope=repository:team/pools:pull" in tokens.requests[0].path
    assert storage.requests[0].path == "/blob?signature=a%2Fb"
    assert "Authorization" not in storage.requests[0].headers


def test_no_credentials_or_proxy_are_used(host, new_host, allowing, tmp_path, monkeypatch):
    proxy, netrc = new_host(), tmp_path / "netrc"
    netrc.write_text("machine 127.0.0.1 login me password secret\n")
    monkeypatch.setenv("NETRC", str(netrc))
    monkeypatch.setenv("http_proxy", proxy.url)
    pull(f"http://me:secret@{host.name}", allowing(host.name))
    assert [request.headers["Authorization"] for request in host.requests] == [None, None]
    assert proxy.connections == 0


def test_plain_http_is_only_for_local_hosts():
    with pytest.raises(NotPulled, match="over plain HTTP"):
        check_allowed(URL("http://charts.example.com"), ["charts.example.com"])
    check_allowed(URL("http://museum.charts.svc"), ["museum.charts.svc"])


# When it is not pulled


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({"version": "^1.0.0"}, "`^1.0.0`, is not exact"),
        ({"version": "1.0"}, "is not exact"),
        ({"version": ""}, "It has no version"),
        ({"name": "../pools"}, "is not a chart's name"),
        ({"repository": "@stable"}, "no HTTP or OCI URL"),
        ({"repository": "s3://bucket"}, "no HTTP or OCI URL"),
        ({"repository": "http://127.0.0.1:port"}, "no HTTP or OCI URL"),
        ({"repository": ORIGIN}, "It is in Git"),
    ],
)
def test_a_stand_in_says_why(host, checkout, change, expected):
    files = Files(checkout({"README": ""}, host.name))
    settings = {"name": "pools", "version": "1.0.0", "repository": host.url} | change
    chart = ExternalChart(**settings, access=files.checkout.charts)
    (found,) = Release(files, Place("here"), chart, "pools").render({})
    assert (found["kind"], found["chart"], found["values"]) == ("UnrenderedChart", chart.name, {})
    assert expected in found["why"]
    assert host.connections == 0


REMOTE_SCHEMA = {"values.schema.json": '{"$ref": "other.json"}'}


@pytest.mark.parametrize(
    ("path", "answer", "expected"),
    [
        ("/index.yaml", (401, {}), "sends no credentials"),
        ("/index.yaml", (503, {}), "answered 503"),
        ("/index.yaml", (302, {"Location": "/index.yaml"}), "redirects too often"),
        ("/index.yaml", b"entries: {", "is not YAML"),
        ("/index.yaml", b"[" * 100, "nested too deeply"),
        ("/index.yaml", b"<html>", "does not list `pools 1.0.0`"),
        ("/index.yaml", index_of("file:///pools.tgz"), "not HTTP or HTTPS"),
        ("/pools-1.0.0.tgz", b"text", "cannot be unpacked"),
        ("/pools-1.0.0.tgz", archive_of({"README": ""}), "no `Chart.yaml`"),
        ("/pools-1.0.0.tgz", archive_of(FILES | {"../../a": ""}), "not a plain file inside"),
        ("/pools-1.0.0.tgz", archive_of(FILES | REMOTE_SCHEMA), "remote reference"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_answer_gives_a_reason_and_is_not_cached(host, allowing, path, answer, expected):
    host.routes[path], access = answer, allowing(host.name)
    assert expected in why_not(host.url, access)
    assert not access.cache.exists()


def test_a_pull_is_limited_in_size_and_time(host, allowing, monkeypatch):
    monkeypatch.setattr(protocols, "ARCHIVE_BYTES", 100)
    assert "sent over" in why_not(host.url, allowing(host.name))
    monkeypatch.setattr(protocols, "SECONDS", 0.05)
    host.routes["/index.yaml"] = lambda request: time.sleep(0.5) or b""
    assert "took over" in why_not(host.url, allowing(host.name), "1.1.0")


def test_a_failed_pull_is_tried_again_only_after_a_pause(host, packed, allowing):
    host.routes["/index.yaml"], access = (503, {}), allowing(host.name)
    first = why_not(host.url, access)
    host.prediction(packed)
    assert (why_not(host.url, access), len(host.requests)) == (first, 1)
    for failure in pulls._failures.values():
        failure.stands_until -= pulls.RETRY_SECONDS
    assert "Chart.yaml" in pull(host.url, access)


# The cache


def test_the_cache_is_used_the_second_time_while_the_host_is_listed(host, allowing):
    first = pull(host.url, allowing(host.name))
    as_a_new_process()
    assert (pull(host.url, allowing(host.name)), len(host.requests)) == (first, 2)
    assert "not a listed" in why_not(host.url, allowing())


def test_a_damaged_or_unwritable_cache_only_costs_a_pull(host, allowing):
    access = allowing(host.name)
    first = pull(host.url, access)
    (archive,) = access.cache.iterdir()
    archive.write_bytes(archive.read_bytes()[:50])
    as_a_new_process()
    assert pull(host.url, access) == first
    assert pull(host.url, replace(access, cache=archive / "folder")) == first


def test_the_cache_drops_what_was_used_longest_ago(host, packed, allowing, monkeypatch):
    sizes = [archive.stat().st_size for archive in packed.glob("*.tgz")]
    monkeypatch.setattr(pulls, "CACHE_BYTES", sum(sizes) - 1)
    access = allowing(host.name)
    for version in ("1.0.0", "1.1.0", "1.0.0", "2.0.0+build"):
        as_a_new_process()
        pull(host.url, access, version)
        time.sleep(0.02)  # a file's time is coarse
    kept = {archive.read_bytes() for archive in access.cache.iterdir()}
    assert kept == {(packed / f"pools-{v}.tgz").read_bytes() for v in ("1.0.0", "2.0.0+build")}


# Argo CD, and charts that wrap another


def two_sources(repository, version="1.0.0"):
    app = application()
    chart = {"repoURL": repository, "chart": "pools", "targetRevision": version}
    del app["spec"]["source"]
    app["spec"]["sources"] = [
        chart | {"helm": {"valueFiles": ["$git/prod.yaml"]}},
        {"repoURL": ORIGIN, "ref": "git"},
    ]
    return app


@pytest.mark.parametrize("kind", ["repository", "registry"])
def test_a_pool_in_a_pulled_chart_gets_a_verified_edit(host, registry, checkout, kind):
    live = [live_pool(), two_sources(host.url if kind == "repository" else f"{registry}/team")]
    result = attempt(checkout({"prod.yaml": VALUES}, host.name, registry), live)
    assert edited(result) == {"prod.yaml": WIDER}


def test_a_repositorys_own_settings_cannot_list_a_host(host, checkout):
    files = {"prod.yaml": VALUES, ".github/nodeopt.yml": f"chart_hosts: ['{host.name}']\n"}
    with pytest.raises(InputError, match="chart_hosts is not a setting"):
        attempt(checkout(files), [live_pool(), two_sources(host.url)])
    assert host.connections == 0


def wrapper(*dependencies, values=""):
    chart = {"apiVersion": "v2", "name": "wrapper", "version": "1.0.0"}
    return {
        "prod/Chart.yaml": chart | {"dependencies": list(dependencies)},
        "prod/values.yaml": values,
    }


def rendered(checkout):
    files = Files(checkout)
    return Release(files, Place("here"), Chart(files, "prod"), "pools").render({})


def test_a_pool_in_a_wrapped_chart_is_edited_under_its_alias(registry, checkout):
    entry = {"name": "pools", "version": "1.0.0", "repository": f"oci://{registry}/team"}
    files = wrapper(entry | {"alias": "nodes"}, values=f"nodes:\n  {VALUES}")
    assert edited(attempt(checkout(files, registry))) == {"prod/values.yaml": f"nodes:\n  {WIDER}"}


def test_each_alias_keeps_its_version_and_condition(host, checkout):
    entry = {"name": "pools", "repository": host.url}
    pins = {"old": "1.0.0", "new": "1.1.0", "twin": "1.1.0", "idle": "1.0.0", "loose": "1.x"}
    entries = [
        entry | {"alias": alias, "version": version, "condition": f"{alias}.enabled"}
        for alias, version in pins.items()
    ]
    values = {alias: {"pool": alias, "enabled": alias != "idle"} for alias in pins}
    objects = rendered(checkout(wrapper(*entries, values=values), host.name))
    pools = [found["metadata"] for found in objects if found["kind"] == "NodePool"]
    versions = {pool["name"]: pool["labels"]["version"] for pool in pools}
    assert versions == {"old": "1.0.0", "new": "1.1.0", "twin": "1.1.0"}
    (loose,) = (found for found in objects if found["kind"] == "UnrenderedChart")
    assert loose["values"]["pool"] == "loose"
    assert "`1.x`, is not exact" in loose["why"]


@pytest.mark.parametrize(("wanted", "expected"), [("^1.0.0", "1.1.0"), ("1.0.0", "1.0.0")])
def test_the_lock_pins_a_range(host, checkout, wanted, expected):
    entry = {"name": "pools", "repository": host.url}
    lock = {"prod/Chart.lock": {"dependencies": [entry | {"version": "1.1.0"}]}}
    wrapped = checkout(wrapper(entry | {"version": wanted}) | lock, host.name)
    assert "prod/Chart.lock" in Chart(Files(wrapped), "prod").paths()
    assert host.connections == 0  # listing what it reads pulls nothing
    assert rendered(wrapped)[0]["metadata"]["labels"]["version"] == expected


# Flux and helmfile

FLUX = {"helm.toolkit.fluxcd.io/name": "pools", "helm.toolkit.fluxcd.io/namespace": "flux"}


def flux_object(kind, name, **spec):
    group = "helm.toolkit.fluxcd.io/v2" if kind == "HelmRelease" else "source.toolkit.fluxcd.io/v1"
    metadata = {"name": name, "namespace": "flux"}
    return {"apiVersion": group, "kind": kind, "metadata": metadata, "spec": spec}


def chart_spec(**more):
    source = {"kind": "HelmRepository", "name": "up"}
    return {"chart": "pools", "version": "1.0.0", "sourceRef": source} | more


def flux_attempt(checkout, hosts, sources, **spec):
    release = flux_object("HelmRelease", "pools", **spec, values={"sizes": ["4xlarge"]})
    files = sources | {"prod/release.yaml": release}
    return attempt(checkout(files, *hosts), [live_pool(marks={"labels": FLUX}), release])


@pytest.mark.parametrize("way", ["repository", "registry", "HelmChart", "tag", "digest"])
def test_flux_finds_its_chart_in_git(host, registry, checkout, way):
    url, spec = f"oci://{registry}/team", {"chart": {"spec": chart_spec()}}
    sources = {"sources/up.yaml": flux_object("HelmRepository", "up", url=host.url)}
    if way == "registry":
        sources = {"sources/up.yaml": flux_object("HelmRepository", "up", url=url, type="oci")}
    elif way == "HelmChart":
        sources["sources/chart.yaml"] = flux_object("HelmChart", "made", **chart_spec())
        spec = {"chartRef": {"kind": "HelmChart", "name": "made"}}
    elif way in ("tag", "digest"):
        ref = {"tag": "1.0.0"}
        if way == "digest":
            with urlopen(f"http://{registry}/v2/team/pools/manifests/1.0.0") as manifest:
                ref = {"tag": "latest", "digest": manifest.headers["Docker-Content-Digest"]}
        sources = {"up.yaml": flux_object("OCIRepository", "up", url=f"{url}/pools", ref=ref)}
        spec = {"chartRef": {"kind": "OCIRepository", "name": "up"}}
    texts = edited(flux_attempt(checkout, [host.name, registry], sources, **spec))
    assert json.loads(texts["prod/release.yaml"])["spec"]["values"] == {
        "sizes": ["4xlarge", "2xlarge"]
    }


@pytest.mark.parametrize(
    ("ours", "theirs", "is_pulled"),
    [(["prod"], "staging", True), (["a", "b"], None, True), (["a"], "b", False)],
)
def test_flux_takes_the_nearest_source(host, new_host, checkout, ours, theirs, is_pulled):
    other = new_host()
    urls = dict.fromkeys(ours, host.url) | ({theirs: other.url} if theirs else {})
    sources = {
        f"{at}/up.yaml": flux_object("HelmRepository", "up", url=url) for at, url in urls.items()
    }
    result = flux_attempt(checkout, [host.name, other.name], sources, chart={"spec": chart_spec()})
    assert isinstance(result, Refusal) is not is_pulled
    assert other.connections == 0


def test_flux_takes_a_source_as_its_kustomization_patches_it(registry, checkout):
    url, patch = (
        f"oci://{registry}/team/pools",
        "- {op: replace, path: /spec/ref/tag, value: 1.0.0}",
    )
    source = {"kind": "GitRepository", "name": "flux-system"}
    installer = flux_object("Kustomization", "apps", path="prod", sourceRef=source)
    files = {
        "clusters/apps.yaml": installer | {"apiVersion": "kustomize.toolkit.fluxcd.io/v1"},
        "prod/up.yaml": flux_object("OCIRepository", "up", url=url, ref={"tag": "9.9.9"}),
        "prod/kustomization.yaml": {
            "resources": ["up.yaml", "release.yaml"],
            "patches": [{"target": {"kind": "OCIRepository"}, "patch": patch}],
        },
    }
    reference = {"kind": "OCIRepository", "name": "up"}
    assert edited(flux_attempt(checkout, [registry], files, chartRef=reference))


def test_flux_does_not_pull_a_chart_whose_own_values_files_it_names(host, checkout):
    sources = {"up.yaml": flux_object("HelmRepository", "up", url=host.url)}
    chart = {"spec": chart_spec(valuesFiles=["values-large.yaml"])}
    assert isinstance(flux_attempt(checkout, [host.name], sources, chart=chart), Refusal)
    assert host.connections == 0


@pytest.mark.parametrize(
    ("head", "chart"),
    [
        ("repositories: [{name: up, url: 'URL'}]", "up/pools, version: 1.0.0"),
        ("repositories: [{name: up, url: 'HOST', oci: true}]", "up/team/pools, version: 1.0.0"),
        ("bases: [shared.yaml]\n---", "up/pools, version: 1.0.0"),
        ("", "'oci://HOST/team/pools', version: 1.0.0"),
        ("", "'oci://HOST/team/pools:1.0.0'"),
    ],
)
def test_helmfile_finds_its_chart(host, registry, checkout, head, chart):
    text = f"{head}\nreleases:\n- {{name: pools, chart: {chart}, values: [prod.yaml]}}\n"
    files = {
        "helmfile.yaml": text.replace("URL", host.url).replace("HOST", registry),
        "shared.yaml": f"repositories: [{{name: up, url: '{host.url}'}}]\n",
        "prod.yaml": VALUES,
    }
    live = [live_pool(marks={"annotations": {"meta.helm.sh/release-name": "pools"}})]
    assert edited(attempt(checkout(files, host.name, registry), live)) == {"prod.yaml": WIDER}


# Settings


@pytest.mark.parametrize("entry", ["*", "*.com", "https://example.com", "example.com/charts", ""])
def test_a_bad_host_is_refused_with_an_example(tmp_path, entry):
    (tmp_path / "server.yml").write_text(json.dumps({"chart_hosts": [entry]}))
    with pytest.raises(InputError, match=r"public\.ecr\.aws"):
        read_config(tmp_path / "server.yml")
    root = make_repository(tmp_path / "repository", {"prod.yaml": VALUES})
    assert "public.ecr.aws" in refusal(in_process("review", "--repo", root, "--chart-host", entry))


def test_a_plan_sees_into_a_pulled_chart(host, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    root = make_repository(tmp_path / "repository", {"prod.yaml": VALUES})
    (root / "prod.yaml").write_text(WIDER)
    dump = tmp_path / "cluster.json"
    dump.write_text(json.dumps({"kind": "List", "items": [live_pool(), two_sources(host.url)]}))
    plan = ["plan", "--repo", root, "--base", "main", "--cluster", dump]
    assert "2xlarge" not in in_process(*plan).stdout
    assert "2xlarge" in in_process(*plan, "--chart-host", host.name).stdout
    assert len(host.requests) == 2
    assert len(list(tmp_path.glob("cache/nodeopt/charts/*.tgz"))) == 1

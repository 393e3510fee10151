import io
import json
import socket
import sys
import tarfile
from pathlib import Path

import pytest

from bot.sources.formats.sandbox import programs, run
from tests.sources import units
from tests.sources.cases import POOL
from tests.sources.units import CHART, HERE, chart, overlay, refusal, release

repository = units.repository


@pytest.fixture
def url():
    """Of a server that must get no connection."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        yield f"http://127.0.0.1:{server.getsockname()[1]}/remote"
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


def archive(members):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as tar:
        for name, text in members.items():
            member = tarfile.TarInfo(name)
            member.size = len(text)
            tar.addfile(member, io.BytesIO(text.encode()))
    return {"chart/charts/inner-1.0.0.tgz": packed.getvalue()}


def python(source):
    return run(sys.executable, ["-S", "-c", source], {"a/b": b"text"}, HERE)


@pytest.mark.parametrize(
    "kustomization",
    [
        "resources: [URL]",
        "Resources: [URL]",
        "components: [URL]",
        "patches: [{path: URL}]",
        "patchesStrategicMerge: [URL]",
        "configMapGenerator: [{name: a, files: [key=URL]}]",
        "transformers: ['{apiVersion: builtin, kind: PatchTransformer, path: URL}']",
        "helmCharts: [{name: a, repo: URL}]",
    ],
)
def test_a_remote_reference_is_refused_before_kustomize_runs(repository, url, kustomization):
    files = {
        "prod/kustomization.yaml": "resources: [../base]",
        "base/kustomization.yaml": kustomization.replace(
            "URL", f'"{url}"' if "key=" not in kustomization else url
        ),
    }
    refused = refusal("unsupported-source", overlay(repository(files), "prod").render, {})
    assert refused.place.path == "base/kustomization.yaml"


@pytest.mark.parametrize("key", ["$ref", "$schema"])
@pytest.mark.parametrize("packed", [False, True])
def test_a_remote_schema_is_refused_before_helm_runs(repository, url, key, packed):
    schema = json.dumps({"properties": {"a": {key: url}}})
    inner = archive({"inner/Chart.yaml": CHART, "inner/values.schema.json": schema})
    files = repository(chart() | (inner if packed else {"chart/values.schema.json": schema}))
    assert "remote reference" in str(refusal("unsupported-source", release(files).render, {}))


def test_a_packed_dependency_is_rendered(repository):
    inner = archive({"inner/Chart.yaml": CHART, "inner/templates/pool.yaml": POOL})
    assert [one["kind"] for one in release(repository(chart("") | inner)).render({})] == [
        "NodePool"
    ]


def test_an_archive_member_cannot_lead_outside(repository):
    files = repository(chart() | archive({"inner/../../pool.yaml": POOL}))
    assert "cannot be unpacked" in str(refusal("unreadable-source", release(files).render, {}))


@pytest.mark.parametrize("reference", ["../../outside.yaml", "link.yaml", "ROOT/outside.yaml"])
def test_a_resource_cannot_lead_outside(repository, tmp_path, reference):
    (tmp_path / "outside.yaml").write_text(POOL)
    resources = f"resources: [{reference.replace('ROOT', str(tmp_path))}]"
    files = repository(
        {"a/kustomization.yaml": resources, "a/link.yaml": Path("../../outside.yaml")}
    )
    assert "outside" in str(refusal("unreadable-source", overlay(files, "a").render, {}))


def test_a_chart_follows_only_links_that_stay_inside(repository, tmp_path):
    (tmp_path / "outside.yaml").write_text("kind: Secret")
    links = {
        "chart/templates/in": Path("../../shared"),
        "chart/templates/out.yaml": tmp_path / "outside.yaml",
    }
    unit = release(repository(chart("") | links | {"shared/pool.yaml": POOL}))
    assert [one["kind"] for one in unit.render({})] == ["NodePool"]
    assert "shared/pool.yaml" in unit.reads()


def test_a_program_sees_its_files_and_none_of_our_environment(monkeypatch):
    monkeypatch.setenv("PRIVATE", "1")
    source = "import os; print(os.getenv('PRIVATE'), repr(os.getenv('PATH')), open('a/b').read())"
    assert python(source) == "None '' text\n"


@pytest.mark.parametrize(
    ("limit", "value", "source", "fault"),
    [
        ("SECONDS", 0.1, "import signal; signal.pause()", "took more than"),
        ("OUTPUT_BYTES", 4096, "print('x' * 10000)", "output is too large"),
        ("MEMORY_BYTES", 2**27, "bytearray(2**28)", "MemoryError"),
    ],
)
def test_a_program_is_stopped_at_each_limit(monkeypatch, limit, value, source, fault):
    monkeypatch.setattr(programs, limit, value)
    assert fault in str(refusal("unreadable-source", python, source))


def test_a_missing_program_is_named(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    refused = refusal("unsupported-source", run, "helm", [], {}, HERE)
    assert "`helm`, which is not installed" in str(refused)

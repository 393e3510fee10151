"""Repository files in every encoding, damaged or over a limit: the clean result, or the cause."""

import json
import subprocess

import pytest
from msgspec.structs import replace

from bot.cluster.dump import report_of
from bot.model.changes import Change
from bot.model.edits import Edit
from bot.sources import files as source_files
from bot.sources.diff import difference_of
from renderers import edit as views
from renderers.annotations import annotations
from tests.sources.cases import (
    POOL,
    SIZE,
    WIDENED,
    application,
    attempt,
    edit_pool,
    folder,
    live_pool,
    refused,
)
from tests.support.outside import program
from tests.support.repositories import git

SAVED = {
    "UTF-8 with a mark": lambda text: text.encode("utf-8-sig"),
    "UTF-16": lambda text: f"\ufeff{text}".replace("\n", "\r\n").encode("utf-16-le"),
    "UTF-16BE": lambda text: f"\ufeff{text}".encode("utf-16-be"),
    "Windows-1252": lambda text: f"{text}# café\n".encode("cp1252"),
    "without a byte-order mark": lambda text: text.encode("utf-16-le"),
    "UTF-32": lambda text: text.encode("utf-32"),
    "cut short": lambda text: text.encode("utf-16")[:-1],
    "from UTF-8 to UTF-16": lambda text: text.encode() + "# note\r\n".encode("utf-16-le"),
    "1,000,000 characters": lambda text: f"{text}# {'x' * 10**6}\n".encode(),
    "CR alone": lambda text: f"# note\n{text}".replace("\n", "\r").encode(),
    "512 KiB": lambda text: f"{text}# {'x' * 2**19}\n".encode(),
    "2 MiB": lambda text: f"# {'x' * 2**21}\n{text}".encode(),
}
ACCEPTED = ["UTF-8 with a mark", "UTF-16", "UTF-16BE", "Windows-1252"]
REJECTED = ["without a byte-order mark", "UTF-32", "cut short", "from UTF-8 to UTF-16"]
UNREADABLE = [*REJECTED, "1,000,000 characters", "2 MiB"]
UNMARKED = [live_pool(marks={})]
OVERLAY = "apiVersion: kustomize.config.k8s.io/v1beta1\nkind: Kustomization\nresources: [{}]\n"
CHART = {
    "prod/Chart.yaml": "apiVersion: v2\nname: pool\nversion: 1.0.0\n",
    "prod/values.yaml": "sizes: [4xlarge]\n",
    "prod/templates/pool.yaml": POOL.replace("[4xlarge]", "{{ toJson .Values.sizes }}"),
}
GROUP = """\
resource "aws_eks_node_group" "workers" {
  cluster_name    = "orchard-prod"
  node_group_name = "workers"
  instance_types  = ["m5.large"]
}
"""
APPLIED = 'resource "kubectl_manifest" "pool" {\n  yaml_body = <<YAML\n' + POOL + "YAML\n}\n"


@pytest.fixture(autouse=True)
def small_limit(monkeypatch):
    monkeypatch.setattr(source_files, "LARGEST_BYTES", 2**21)


def edit_group(checkout):
    labels = {
        "eks.amazonaws.com/nodegroup": "workers",
        "eks.amazonaws.com/capacityType": "ON_DEMAND",
        "node.kubernetes.io/instance-type": "m5.large",
    }
    node = {"apiVersion": "v1", "kind": "Node", "metadata": {"name": "a", "labels": labels}}
    report = replace(report_of([node], "test"), cluster="orchard-prod")
    change = Change("instance_types", None, ("m6a.large",))
    return edit_pool(report, "workers", [change], [checkout])


def saved(result):
    assert isinstance(result, Edit), result
    return {change.path: change.after for change in result.files}


def planned(root, before, after):
    report = replace(report_of([live_pool(), application()], "test"), cluster="orchard-prod")
    base, head = folder(root / "base", before), folder(root / "head", before | after)
    return difference_of(report, [base], [head], after)


def assert_names(message, path, cause):
    assert f"`{path}`" in message
    assert cause in message


@pytest.mark.parametrize("form", ACCEPTED)
def test_a_manifest_that_kubectl_reads_is_edited_in_its_own_encoding(tmp_path, form):
    save = SAVED[form]
    result = attempt(folder(tmp_path, {"prod/pool.yaml": save(POOL), "stage/pool.yaml": POOL}))
    assert saved(result) == {"prod/pool.yaml": save(WIDENED)}
    assert "+          values: [4xlarge, 2xlarge]" in views.as_text(result)
    [note] = annotations(result, "karpenter", [Change(SIZE, ("4xlarge",), ("4xlarge", "2xlarge"))])
    assert (note.first_line, note.last_line) == (13, 13)


@pytest.mark.parametrize("form", [*ACCEPTED, *REJECTED[:2]])
def test_kubectl_accepts_the_forms_that_we_do(tmp_path, form):
    (tmp_path / "pool.yaml").write_bytes(SAVED[form](POOL))
    kubectl = [program("kubectl"), "--kubeconfig=/dev/null"]
    command = [*kubectl, "label", "--local", "-f", "pool.yaml", "a=b"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True)
    assert (done.returncode == 0) == (form in ACCEPTED)


@pytest.mark.parametrize("form", ACCEPTED)
def test_git_applies_the_diff_byte_for_byte(tmp_path, form):
    old, new = (
        SAVED[form](text.removesuffix("    consolidateAfter: 1h\n")) for text in (POOL, WIDENED)
    )
    live = [live_pool(POOL.replace("1h", "0s")), application()]
    result = attempt(folder(tmp_path, {"prod/a pool.yaml": old}), live)
    git(tmp_path, "init", "--quiet")
    git(tmp_path, "apply", stdin=json.loads(views.as_json(result))["diff"].encode())
    assert (tmp_path / "prod/a pool.yaml").read_bytes() == new


@pytest.mark.parametrize("form", UNREADABLE)
@pytest.mark.parametrize("live", [None, UNMARKED], ids=["tracked", "unmarked"])
def test_an_unreadable_manifest_is_named_and_its_twin_is_left_alone(tmp_path, form, live):
    files = {"prod/pool.yaml": SAVED[form](POOL), "edge/pool.yaml": POOL}
    message = refused(attempt(folder(tmp_path, files), live), "unreadable-source")
    assert_names(message, "prod/pool.yaml", form)


def test_an_encrypted_twin_of_a_guessed_source_is_named(tmp_path):
    files = {"a/pool.yaml": b"\0GITCRYPT\0\x9c\x01abcdef", "b/pool.yaml": POOL}
    message = refused(attempt(folder(tmp_path, files), UNMARKED), "unreadable-source")
    assert_names(message, "a/pool.yaml", "git-crypt")


def test_large_and_odd_files_that_bear_on_no_pool_stop_nothing(tmp_path):
    others = {
        "data/rows.json": json.dumps(["x" * 2**21]),
        "data/model.bin": bytes(2**21 + 1),
        "web/map.yaml": SAVED["2 MiB"]("apiVersion: v1\nkind: ConfigMap\n"),
        "web/secret.yaml": b"\0GITCRYPT\0\xff",
        "web/wide.yaml": SAVED["UTF-32"]("a: b\n"),
    }
    result = attempt(folder(tmp_path, {"prod/pool.yaml": POOL} | others), UNMARKED)
    assert saved(result) == {"prod/pool.yaml": WIDENED.encode()}


def test_an_overlay_in_utf16_is_edited(tmp_path):
    save = SAVED["UTF-16"]
    files = {"prod/kustomization.yaml": save(OVERLAY.format("a.yaml")), "prod/a.yaml": save(POOL)}
    assert saved(attempt(folder(tmp_path, files))) == {"prod/a.yaml": save(WIDENED)}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (SAVED["Windows-1252"](POOL), "Windows-1252"),
        (SAVED["UTF-16"](f"kind: ConfigMap\n---\n{POOL}"), "only the first document"),
    ],
    ids=["Windows-1252", "two documents"],
)
def test_what_kustomize_cannot_read_is_named(tmp_path, content, cause):
    files = {"prod/kustomization.yaml": OVERLAY.format("a.yaml"), "prod/a.yaml": content}
    assert_names(
        refused(attempt(folder(tmp_path, files)), "unreadable-source"), "prod/a.yaml", cause
    )


@pytest.mark.parametrize("form", ["UTF-16", "cut short", "1,000,000 characters"])
def test_a_base_is_not_edited_under_an_overlay_that_cannot_be_read(tmp_path, form):
    files = {
        "base/kustomization.yaml": OVERLAY.format("pool.yaml"),
        "base/pool.yaml": POOL,
        "prod/kustomization.yaml": OVERLAY.format("../base"),
        "stage/kustomization.yaml": SAVED[form](OVERLAY.format("../base")),
    }
    assert list(saved(attempt(folder(tmp_path, files)))) == ["prod/kustomization.yaml"]


@pytest.mark.parametrize("form", ["UTF-8 with a mark", "UTF-16BE"])
def test_values_that_helm_reads_are_edited_in_their_own_encoding(tmp_path, form):
    save = SAVED[form]
    result = attempt(folder(tmp_path, CHART | {"prod/values.yaml": save("sizes: [4xlarge]\n")}))
    assert saved(result) == {"prod/values.yaml": save("sizes: [4xlarge, 2xlarge]\n")}


@pytest.mark.parametrize(
    ("path", "form"),
    [
        ("prod/values.yaml", "UTF-32"),
        ("prod/values.yaml", "Windows-1252"),
        ("prod/values.yaml", "1,000,000 characters"),
        ("prod/values.yaml", "2 MiB"),
        ("prod/values.yaml", "CR alone"),
        ("prod/templates/pool.yaml", "UTF-16"),
    ],
)
def test_what_helm_or_we_cannot_read_of_a_chart_is_named(tmp_path, path, form):
    result = attempt(folder(tmp_path, CHART | {path: SAVED[form](CHART[path])}))
    assert_names(refused(result, "unreadable-source"), path, form)


def test_an_application_that_cannot_be_read_is_named(tmp_path):
    app = application(helm={"values": "sizes: [4xlarge]"})
    files = CHART | {"apps/a.json": SAVED["cut short"](json.dumps(app, indent=2))}
    message = refused(attempt(folder(tmp_path, files), [live_pool(), app]), "unreadable-source")
    assert_names(message, "apps/a.json", "cut short")


@pytest.mark.parametrize("form", ["UTF-8 with a mark", "Windows-1252"])
def test_terraform_keeps_its_mark_and_its_comments(tmp_path, form):
    result = edit_group(folder(tmp_path, {"prod/main.tf": SAVED[form](GROUP)}))
    assert saved(result) == {"prod/main.tf": SAVED[form](GROUP.replace("m5.", "m6a."))}
    for view in (views.as_text, views.as_markdown, views.as_json):
        assert b"m6a.large" in view(result).encode()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (SAVED["UTF-16"](GROUP), "is UTF-16, which Terraform rejects"),
        (
            f'{GROUP}locals {{\n  a = "é"\n}}\n'.encode("cp1252"),
            "on line 7, which Terraform rejects",
        ),
        (SAVED["512 KiB"](GROUP), "512 KiB"),
        (SAVED["2 MiB"](GROUP), "2 MiB"),
        (SAVED["CR alone"](GROUP), "CR alone"),
    ],
    ids=["UTF-16", "Windows-1252 in a string", "long", "oversized", "CR"],
)
def test_unreadable_terraform_is_named_instead_of_another_clusters(tmp_path, content, cause):
    files = {"prod/main.tf": content, "stage/main.tf": GROUP.replace("-prod", "-stage")}
    message = refused(edit_group(folder(tmp_path, files)), "unreadable-source")
    assert_names(message, "prod/main.tf", cause)
    assert "stage" not in message


@pytest.mark.parametrize("form", ["UTF-16", "512 KiB"])
def test_a_manifest_is_not_edited_in_place_of_unreadable_terraform(tmp_path, form):
    files = {"prod/main.tf": SAVED[form](APPLIED), "old/pool.yaml": POOL}
    message = refused(attempt(folder(tmp_path, files), UNMARKED), "unreadable-source")
    assert_names(message, "prod/main.tf", form)


@pytest.mark.parametrize("form", ACCEPTED)
def test_a_plan_reads_both_sides_in_any_accepted_form(tmp_path, form):
    before, after = ({"prod/pool.yaml": SAVED[form](text)} for text in (POOL, WIDENED))
    difference = planned(tmp_path, before, after)
    [change] = difference.pools
    assert change.after.spec.requirements[0].values == ("4xlarge", "2xlarge")
    assert ([lines.first for lines in change.lines], difference.unknown) == ([13], ())


@pytest.mark.parametrize("form", ["UTF-32", "1,000,000 characters", "2 MiB"])
def test_a_plan_does_not_take_an_unreadable_file_for_a_removed_pool(tmp_path, form):
    difference = planned(tmp_path, {"prod/pool.yaml": POOL}, {"prod/pool.yaml": SAVED[form](POOL)})
    assert not difference.pools
    assert_names(" ".join(difference.unknown), "prod/pool.yaml", form)


@pytest.mark.parametrize("form", ["cut short", "2 MiB"])
def test_a_plan_is_not_silent_about_a_pool_under_an_unreadable_overlay(tmp_path, form):
    files = {"prod/kustomization.yaml": SAVED[form](OVERLAY.format("a.yaml")), "prod/a.yaml": POOL}
    difference = planned(tmp_path, files, {"prod/a.yaml": WIDENED})
    assert_names(" ".join(difference.unknown), "prod/kustomization.yaml", form)


def test_a_plan_names_the_file_of_a_chart_that_terraform_cannot_install(tmp_path):
    release = 'resource "helm_release" "pool" {\n  name  = "pool"\n  chart = "./prod"\n}\n'
    values = {"prod/values.yaml": SAVED["UTF-32"]("sizes: [2xlarge]\n")}
    report = report_of([live_pool(marks={})], "test")
    files = CHART | {"main.tf": release}
    base, head = folder(tmp_path / "base", files), folder(tmp_path / "head", files | values)
    unknown = difference_of(report, [base], [head], values).unknown
    [message] = [text for text in unknown if "helm_release.pool" in text]
    assert_names(message, "prod/values.yaml", "UTF-32")

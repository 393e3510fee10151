"""Readers of a chart's or an overlay's files that are not deployments beside the owner."""

import json

import pytest

from tests.sources.cases import POOL, application, attempt, edited, folder, live_pool, refused
from tests.sources.test_owners import CHART, FLUXED, SIZES, flux

BASE = {
    "base/kustomization.yaml": "resources: [pool.yaml]\n",
    "base/pool.yaml": POOL,
    "prod/kustomization.yaml": "resources: [../base]\n",
}
PLAIN = {"prod/pool.yaml": POOL}
DEFAULTS = CHART | {"chart/values.yaml": SIZES}
VALUES = CHART | {"envs/prod.yaml": SIZES}
WITH_DEFAULTS = [live_pool(), application(path="chart")]
WITH_VALUES = [live_pool(), application(path="chart", helm={"valueFiles": ["../envs/prod.yaml"]})]
INFLATING = "helmGlobals: {chartHome: %s}\nhelmCharts: [{name: chart, valuesFile: %s}]\n"


def terraform(path):
    return {"ci/main.tf": f'locals {{\n  a = file("{path}")\n}}\n'}


@pytest.mark.parametrize(
    ("files", "live", "reader"),
    [
        (DEFAULTS, WITH_DEFAULTS, terraform("../chart/values.yaml")),
        (PLAIN, None, terraform("${path.module}/../${var.env}/pool.yaml")),
        (PLAIN, None, {"ci/terragrunt.hcl": 'a = "${get_repo_root()}/prod/pool.yaml"\n'}),
        (DEFAULTS, WITH_DEFAULTS, {"ci/kustomization.yaml": INFLATING % ("..", "a.yaml")}),
        (VALUES, WITH_VALUES, {"ci/kustomization.yaml": INFLATING % ("a", "../envs/prod.yaml")}),
    ],
    ids=["defaults", "computed path", "Terragrunt", "inflated chart", "inflated values"],
)
def test_values_that_another_tool_reads_are_refused(tmp_path, files, live, reader):
    message = refused(attempt(folder(tmp_path, files | reader), live), "shared-source")
    assert next(iter(reader)) in message


@pytest.mark.parametrize(
    "bystander",
    [
        {"kustomization.yaml": "namespace: apps\nhelmCharts: [{name: apps, releaseName: apps}]\n"},
        {"ci/main.tf": 'locals {\n  parameter = "/${var.team}/prod"\n}\n'},
    ],
    ids=["chart's name", "parameter's name"],
)
def test_a_name_that_looks_like_the_folder_is_no_reader(tmp_path, bystander):
    checkout = folder(tmp_path, {"apps/prod/pool.yaml": POOL} | bystander)
    result = attempt(checkout, [live_pool(), application(path="apps/prod")])
    assert list(edited(result)) == ["apps/prod/pool.yaml"]


def test_an_application_with_values_in_an_overlay_is_edited_unless_that_is_a_base(tmp_path):
    own = application(path="chart", helm={"valuesObject": {"sizes": ["4xlarge"]}})
    files = CHART | {"apps/own.yaml": own, "apps/kustomization.yaml": "resources: [own.yaml]\n"}
    result = attempt(folder(tmp_path / "one", files), [live_pool(), own])
    assert list(edited(result)) == ["apps/own.yaml"]

    files["qa/kustomization.yaml"] = "resources: [../apps]\n"
    result = attempt(folder(tmp_path / "two", files), [live_pool(), own])
    assert refused(result, "ambiguous-source")


def test_a_base_that_terraform_builds_is_overridden_in_the_overlay(tmp_path):
    reader = {"ci/main.tf": 'data "kustomization_build" "a" {\n  path = "../base"\n}\n'}
    assert list(edited(attempt(folder(tmp_path, BASE | reader)))) == ["prod/kustomization.yaml"]


def test_terraform_may_install_the_application_that_holds_the_values(tmp_path):
    own = application(path="chart", helm={"valuesObject": {"sizes": ["4xlarge"]}})
    files = CHART | {"apps/capacity.yaml": own} | terraform("../apps/capacity.yaml")
    result = attempt(folder(tmp_path, files), [live_pool(), own])
    assert list(edited(result)) == ["apps/capacity.yaml"]


def test_what_else_an_app_of_apps_makes_must_not_change(tmp_path):
    sibling = {
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {"name": "a"},
        "data": {"a": "@"},
    }
    own = application(path="chart", helm={"valuesObject": {"sizes": "@"}})
    files = CHART | {
        "root.json": application("root", path="apps"),
        "apps/Chart.yaml": "apiVersion: v2\nname: apps\nversion: 1.0.0\n",
        "apps/values.yaml": "ours: [4xlarge]\ntheirs: [large]\n",
        "apps/templates/own.yaml": json.dumps(own).replace('"@"', "{{ toJson .Values.ours }}"),
    }

    def reading(key):
        text = json.dumps(sibling).replace("@", f"{{{{ .Values.{key} }}}}")
        checkout = folder(tmp_path / key, files | {"apps/templates/ci.yaml": text})
        return attempt(checkout, [live_pool(), own])

    assert list(edited(reading("theirs"))) == ["apps/values.yaml"]
    assert refused(reading("ours"), "shared-source")


def test_a_live_flux_kustomization_counts_though_it_is_not_in_git(tmp_path):
    other = flux("./prod")
    other["metadata"] = other["metadata"] | {"name": "edge"}
    result = attempt(folder(tmp_path, PLAIN), [FLUXED, flux("./prod"), other])
    assert "edge" in refused(result, "shared-source")

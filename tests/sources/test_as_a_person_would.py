"""Layouts that need no refusal, and the edit and the words that a careful engineer would use."""

import json
from textwrap import indent

import pytest

from renderers.yaml_splice import load
from tests.sources.cases import refused
from tests.sources.objects import (
    BASKET,
    BUDGET,
    CHART,
    RESOURCES,
    SCALER,
    SMALLER,
    deployer,
    edit,
    live,
    texts,
)
from tests.sources.repositories import (
    OVERLAYS,
    PROD,
    VALUES,
    chart,
    edit_in_flux_release,
    elsewhere,
    paths,
)

pytestmark = pytest.mark.usefixtures("programs")


def test_a_tool_that_names_the_chart_does_not_read_productions_values(tmp_path):
    skaffold = "deploy:\n  helm:\n    releases:\n      - name: basket\n        chartPath: chart\n"
    files = chart() | {"chart/values-prod.yaml": RESOURCES, "skaffold.yaml": skaffold}
    assert paths(edit(tmp_path, files, [live(), PROD], SMALLER)) == ["chart/values-prod.yaml"]


@pytest.mark.parametrize(
    "more",
    [
        "  - https://example.com/crds.yaml\n",
        "secretGenerator:\n  - name: keys\n    envs: [.env]\n",
        "generators:\n  - secrets.yaml\n",
        "configMapGenerator:\n  - name: schema\n    files: ['https://example.com/a.sql']\n",
    ],
    ids=["remote", "ignored-env", "ksops", "remote-config-map"],
)
def test_an_unrelated_part_of_an_overlay_does_not_stop_the_edit(tmp_path, more):
    files = {
        "prod/kustomization.yaml": f"resources:\n  - a.yaml\n{more}",
        "prod/a.yaml": BASKET,
        "prod/secrets.yaml": "apiVersion: viaduct.ai/v1\nkind: ksops\nmetadata: {name: s}\n",
    }
    assert paths(edit(tmp_path, files, [live(), deployer()], SMALLER)) == ["prod/a.yaml"]


def test_values_of_a_chart_that_kustomize_inflates(tmp_path):
    inflates = (
        "helmCharts:\n  - name: basket\n    repo: https://charts.example.com\n"
        "    version: 1.0.0\n    releaseName: basket\n    valuesFile: values.yaml\n"
    )
    files = {"prod/kustomization.yaml": inflates, "prod/values.yaml": RESOURCES}
    assert paths(edit(tmp_path, files, [live(), deployer()], SMALLER)) == ["prod/values.yaml"]


def test_components_with_equal_resources_are_told_apart_by_name(tmp_path):
    names = ("server", "worker")
    files = {"prod.yaml": "".join(f"{name}:\n{indent(RESOURCES, '  ')}" for name in names)}
    objects = [*(live(BASKET.replace("basket", f"basket-{name}")) for name in names), elsewhere()]
    assert paths(edit(tmp_path, files, objects, SMALLER)) == ["prod.yaml"]


def test_a_post_renderer_of_limits_leaves_requests_editable(tmp_path):
    path = "/spec/template/spec/containers/0/resources/limits"
    patch = f"- op: add\n  path: {path}\n  value: {{memory: 1Gi}}\n"
    renderers = [{"kustomize": {"patches": [{"target": {"kind": "Deployment"}, "patch": patch}]}}]
    assert paths(edit_in_flux_release(tmp_path, VALUES, SMALLER, postRenderers=renderers))


def test_an_overlay_deletes_a_shared_budget_with_a_patch(tmp_path):
    files = OVERLAYS | {"base/deploy.yaml": f"{BASKET}---\n{BUDGET}"}
    result = edit(tmp_path, files, [live(BUDGET), deployer()], deletes=True)
    assert paths(result) == ["prod/kustomization.yaml"]


def test_the_clusters_own_value_file_comes_before_the_charts_defaults(tmp_path):
    files = chart() | {"chart/values-prod.yaml": "replicaCount: 2\n"}
    assert paths(edit(tmp_path, files, [live(), PROD], SMALLER)) == ["chart/values-prod.yaml"]


def test_a_value_file_outside_the_chart_comes_before_its_defaults_too(tmp_path):
    files = chart() | {"basket.yaml": "replicaCount: 2\n"}
    application = deployer(path="chart", helm={"valueFiles": ["../basket.yaml"]})
    assert paths(edit(tmp_path, files, [live(), application], SMALLER)) == ["basket.yaml"]


def test_a_budget_is_switched_off_and_its_template_stays(tmp_path):
    files = chart(
        f"{{{{- if .Values.pdb.enabled }}}}\n{BUDGET}{{{{- end }}}}\n", "pdb:\n  enabled: false\n"
    )
    files["chart/values-prod.yaml"] = "pdb:\n  enabled: true\n"
    assert paths(edit(tmp_path, files, [live(BUDGET), PROD], deletes=True)) == [
        "chart/values-prod.yaml"
    ]


def test_two_changes_to_one_object_make_one_patch(tmp_path):
    files = OVERLAYS | {"base/deploy.yaml": BUDGET}
    result = edit(
        tmp_path,
        files,
        [live(BUDGET), deployer()],
        ["spec.maxUnavailable=1"],
        ["spec.minAvailable"],
    )
    assert texts(result)["prod/kustomization.yaml"].count("target:") == 1


def test_an_overlay_sets_replicas_with_its_replicas_field(tmp_path):
    result = edit(tmp_path, OVERLAYS, [live(), deployer()], ["spec.replicas=3"])
    assert "count: 3" in texts(result)["prod/kustomization.yaml"]


def test_an_unverified_edit_claims_no_proof(tmp_path):
    result = edit(tmp_path, {"prod.yaml": RESOURCES}, [live(), elsewhere()], SMALLER)
    assert "the only difference is this change" not in result.message


def test_an_invalid_change_is_not_recommended_by_hand(tmp_path):
    result = edit(
        tmp_path, {"prod/a.yaml": SCALER}, [live(SCALER), deployer()], ["spec.minReplicas=20"]
    )
    assert "By hand, set" not in result.message


@pytest.mark.parametrize(("namespace", "is_ours"), [(None, True), ("other-argocd", False)])
def test_an_application_with_no_namespace_in_git_is_the_live_one(tmp_path, namespace, is_ours):
    metadata = {"name": "basket"} | ({"namespace": namespace} if namespace else {})
    files = {"apps/basket.json": deployer() | {"metadata": metadata}, "prod/a.yaml": BASKET}
    result = edit(tmp_path, files, [live(), deployer()], SMALLER)
    assert paths(result) == ["prod/a.yaml"] if is_ours else refused(result, "shared-source")


def test_values_that_repeat_a_key_still_show_where_a_new_one_goes(tmp_path):
    def application(values):
        return deployer(path="chart", helm={"values": values})

    repeated = json.dumps("tier: common\ntier: web\n")
    template = json.dumps(application("VALUES")).replace(
        '"VALUES"', f"{{{{ print {repeated} (toYaml .Values.own) | quote }}}}"
    )
    budget = BUDGET.replace("minAvailable: 2", "{{- toYaml .Values.budget | nindent 2 }}")
    files = chart(budget, "budget: {}\n") | {
        "apps/Chart.yaml": CHART,
        "apps/templates/basket.yaml": template,
        "apps/values.yaml": "own:\n  budget:\n    minAvailable: 2\n",
    }
    objects = [live(BUDGET), application("a: 1")]
    result = edit(tmp_path, files, objects, ["spec.maxUnavailable=1"], ["spec.minAvailable"])
    assert load(texts(result)["apps/values.yaml"]) == [{"own": {"budget": {"maxUnavailable": 1}}}]

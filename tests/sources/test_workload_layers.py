"""A workload's edit goes in the layer that only its cluster reads: Helm, Kustomize and Flux."""

import pytest

from renderers.yaml_splice import load
from tests.sources.cases import refused
from tests.sources.objects import (
    APP,
    BARE,
    BASKET,
    BUDGET,
    CHART,
    CPU,
    RESOURCES,
    SELECTOR,
    SMALLER,
    deployer,
    edit,
    live,
    texts,
)

pytestmark = pytest.mark.usefixtures("programs")

TEMPLATE = "chart/templates/basket.yaml"
FROM_VALUES = BARE + "          resources: {{ toJson .Values.resources }}\n"
SMALL = {"resources": {"requests": {"cpu": "250m"}}}
PIN = {"karpenter.sh/capacity-type": "on-demand"}


@pytest.fixture
def in_chart(tmp_path):
    """Edit prod's release of a chart that staging installs too, and return prod's new values."""

    def run(template, defaults, running, settings=SMALLER, unset=(), own="{}\n", more=()):
        files = {
            "chart/Chart.yaml": CHART,
            TEMPLATE: template,
            "chart/values.yaml": defaults,
            "chart/prod.yaml": own,
            "staging.json": deployer("staging", path="chart"),
            **dict(more),
        }
        objects = [live(running), deployer(path="chart", helm={"valueFiles": ["prod.yaml"]})]
        result = edit(tmp_path, files, objects, settings, unset)
        if not hasattr(result, "files"):
            return result
        assert [*texts(result)] == ["chart/prod.yaml"]
        return load(texts(result)["chart/prod.yaml"])[0]

    return run


def block(key, values, spaces):
    lines = [
        f"{{{{- with {values} }}}}",
        f"{key}:",
        f"  {{{{- toYaml . | nindent {spaces + 2} }}}}",
        "{{- end }}",
    ]
    return "".join(f"{' ' * spaces}{line}\n" for line in lines)


@pytest.mark.parametrize("defaults", ["web:\n  resources: {}\n", "web: {}\n"])
def test_a_block_that_is_unset_is_found_by_its_key_or_by_the_template(in_chart, defaults):
    assert in_chart(BARE + block("resources", ".Values.web.resources", 10), defaults, BARE) == {
        "web": SMALL
    }


def test_a_key_in_the_charts_own_words_is_found_by_its_value(in_chart):
    template = BASKET.replace("500m", "{{ .Values.size.cores }}")
    assert in_chart(template, "size: {cores: 0.5}\n", BASKET) == {"size": {"cores": "250m"}}


def test_a_selector_is_added_to_the_map_that_the_template_reads(in_chart):
    template = BARE + block("nodeSelector", ".Values.placement", 6)
    assert in_chart(template, "", BARE, [f"{SELECTOR}=on-demand"]) == {"placement": PIN}


def test_a_list_is_repeated_whole_with_its_new_item(in_chart):
    template, defaults = (
        BARE + block("env", ".Values.extraEnv", 10),
        "extraEnv: [{name: A, value: a}]\n",
    )
    values = in_chart(template, defaults, BARE, [f"{APP}.env[B].value=b"])
    assert values == {"extraEnv": [{"name": "A", "value": "a"}, {"name": "B", "value": "b"}]}


@pytest.mark.parametrize("defaults", ["extraArgs: {v: 4}\n", "extraArgs: {v: 4, threshold: 0.5}\n"])
def test_a_flag_goes_in_the_map_that_flags_are_made_from(in_chart, defaults):
    flags = (
        "{{- range $k, $v := .Values.extraArgs }}\n            - --{{ $k }}={{ $v }}\n{{- end }}\n"
    )
    values = in_chart(
        f"{BARE}          command:\n{flags}", defaults, BARE, [f"{APP}.command[--threshold]=0.6"]
    )
    assert values == {"extraArgs": {"threshold": 0.6}}


def test_one_gate_of_a_list_is_set_by_its_own_key(in_chart):
    gates = "Repair={{ .Values.gates.repair }},Spot={{ .Values.gates.spot }}"
    env = f"          env: [{{name: GATES, value: '{gates}'}}]\n"
    settings = [f"{APP}.env[GATES].value=Repair=false,Spot=true"]
    assert in_chart(BARE + env, "gates: {repair: false, spot: false}\n", BARE, settings) == {
        "gates": {"spot": True}
    }


def test_a_preset_gives_way_to_the_whole_block(in_chart):
    template = (
        BARE
        + "          resources: {{ toJson (.Values.resources | default .Values.presets.small) }}\n"
    )
    fixed = template.replace(
        ".Values.presets.small", '(fromJson `{"requests": {"cpu": "500m", "memory": "1Gi"}}`)'
    )
    assert in_chart(fixed, "resources: {}\n", BASKET) == {
        "resources": {"requests": {"cpu": "250m", "memory": "1Gi"}}
    }


def test_a_default_is_dropped_with_null(in_chart):
    assert in_chart(FROM_VALUES, RESOURCES, BASKET, [], [CPU]) == {
        "resources": {"requests": {"cpu": None}}
    }


@pytest.mark.parametrize(
    ("first", "second"), [("minAvailable", "maxUnavailable"), ("maxUnavailable", "minAvailable")]
)
def test_a_budget_whose_fields_exclude_each_other_is_changed_in_either_order(
    in_chart, first, second
):
    either = (
        f"  {{{{- if .Values.pdb.{first} }}}}\n  {first}: {{{{ .Values.pdb.{first} }}}}\n"
        f"  {{{{- else if .Values.pdb.{second} }}}}\n  {second}: {{{{ .Values.pdb.{second} }}}}\n"
        "  {{- end }}\n"
    )
    template = BUDGET.replace("  minAvailable: 2\n", either)
    values = in_chart(
        template,
        "pdb: {minAvailable: 2}\n",
        BUDGET,
        ["spec.maxUnavailable=1"],
        ["spec.minAvailable"],
    )
    assert values["pdb"]["maxUnavailable"] == 1
    assert ("minAvailable" in values["pdb"]) == (first == "minAvailable")


def test_a_subcharts_default_is_overridden_under_its_alias(in_chart):
    aliases = "dependencies:\n- {name: basket, alias: api}\n- {name: basket, alias: basket}\n"
    more = {
        "chart/Chart.yaml": CHART.replace("basket", "shop")
        + aliases.replace("}", ", version: 1.0.0}"),
        "chart/charts/basket/Chart.yaml": CHART,
        "chart/charts/basket/values.yaml": RESOURCES,
        "chart/charts/basket/templates/a.yaml": FROM_VALUES.replace(
            "name: basket", "name: {{ .Chart.Name }}"
        ),
    }
    assert in_chart("", "", BASKET, more=more) == {"basket": SMALL}


def test_a_checksum_of_the_values_may_change_with_the_pods(in_chart):
    checksum = (
        "      annotations: {checksum/values: x{{ toJson .Values | sha256sum }} }\n      labels:"
    )
    assert in_chart(FROM_VALUES.replace("      labels:", checksum), RESOURCES, BASKET) == SMALL


def test_a_value_that_sizes_two_workloads_is_shared(in_chart):
    both = f"{FROM_VALUES}---\n{FROM_VALUES.replace('basket', 'sweeper')}"
    refused(in_chart(both, RESOURCES, BASKET), "shared-source")


def test_a_literal_in_a_chart_that_staging_installs_is_shared(in_chart):
    refused(in_chart(BASKET, "", BASKET), "shared-source")


def test_a_template_of_one_cluster_gains_the_field(tmp_path):
    template = BARE.replace("2.4.0", "{{ .Chart.Version }}")
    files = {"prod/Chart.yaml": CHART, "prod/templates/a.yaml": template}
    added = "          resources:\n            requests:\n              cpu: 250m\n"
    assert texts(edit(tmp_path, files, [live(BARE), deployer()], SMALLER)) == {
        "prod/templates/a.yaml": template + added
    }


def test_the_value_file_that_an_application_names_and_lacks_is_created(tmp_path):
    def app(stage):
        helm = {"valueFiles": [f"../{stage}/basket.yaml"], "ignoreMissingValueFiles": True}
        return deployer(path="chart", helm=helm)

    files = {"chart/Chart.yaml": CHART, TEMPLATE: FROM_VALUES, "chart/values.yaml": RESOURCES}
    result = edit(
        tmp_path, files | {"staging.json": app("staging")}, [live(), app("prod")], SMALLER
    )
    assert texts(result) == {"prod/basket.yaml": "resources:\n  requests:\n    cpu: 250m\n"}
    assert result.files[0].before is None


OVERLAYS = {
    "base/kustomization.yaml": "resources:\n  - basket.yaml\n",
    "prod/kustomization.yaml": "resources:\n  - ../base\n",
    "staging/kustomization.yaml": "resources:\n  - ../base\n",
}


@pytest.mark.parametrize(
    ("settings", "unset", "last"),
    [
        (SMALLER, [], {"op": "replace", "value": "250m"}),
        ([f"{SELECTOR}=on-demand"], [], {"op": "add", "value": PIN}),
        ([], [CPU], {"op": "remove"}),
    ],
)
def test_an_overlay_with_no_patch_gets_one(tmp_path, settings, unset, last):
    result = edit(
        tmp_path, OVERLAYS | {"base/basket.yaml": BASKET}, [live(), deployer()], settings, unset
    )
    (patch,) = load(texts(result)["prod/kustomization.yaml"])[0]["patches"]
    assert patch["target"] == {"kind": "Deployment", "name": "basket"}
    assert load(patch["patch"])[0][-1].items() >= last.items()


def test_a_patch_removes_a_bases_field_with_null(tmp_path):
    patch = BUDGET[: BUDGET.index("spec:")]
    files = OVERLAYS | {
        "base/basket.yaml": BUDGET,
        "prod/kustomization.yaml": "resources: [../base]\npatches: [{path: own.yaml}]\n",
        "prod/own.yaml": patch,
    }
    result = edit(
        tmp_path,
        files,
        [live(BUDGET), deployer()],
        ["spec.maxUnavailable=1"],
        ["spec.minAvailable"],
    )
    assert texts(result) == {
        "prod/own.yaml": f"{patch}spec:\n  maxUnavailable: 1\n  minAvailable: null\n"
    }


RELEASE = """\
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata: {name: basket, namespace: shop}
spec:
  chart:
    spec: {chart: chart, sourceRef: {kind: GitRepository, name: git}}
  values:
    resources:
      requests:
        cpu: 500m
        memory: 1Gi
"""
BY_FLUX = {"app": None, "labels": {"helm.toolkit.fluxcd.io/name": "basket"}}
FLUXED = OVERLAYS | {"chart/Chart.yaml": CHART, TEMPLATE: FROM_VALUES}


def test_a_helm_release_in_a_shared_base_is_patched_by_the_clusters_overlay(tmp_path):
    result = edit(tmp_path, FLUXED | {"base/basket.yaml": RELEASE}, [live(**BY_FLUX)], SMALLER)
    assert [*texts(result)] == ["prod/kustomization.yaml"]
    assert "/spec/values/resources/requests/cpu" in texts(result)["prod/kustomization.yaml"]


@pytest.mark.parametrize(("field", "is_refused"), [("resources", True), ("securityContext", False)])
def test_a_field_that_a_post_renderer_names_is_refused(tmp_path, field, is_refused):
    later = f"  postRenderers: [{{kustomize: {{patches: [{{patch: 'path: /0/{field}'}}]}}}}]\n"
    files = {"chart/Chart.yaml": CHART, TEMPLATE: FROM_VALUES, "release.yaml": RELEASE + later}
    result = edit(tmp_path, files, [live(**BY_FLUX)], SMALLER)
    assert (
        refused(result, "unsupported-source")
        if is_refused
        else [*texts(result)] == ["release.yaml"]
    )


def test_a_helmfile_template_is_changed_in_this_environments_branch(tmp_path):
    cpu = '{{ if eq .Environment.Name "staging" }} "500m" {{ else }} "500m" {{ end }}'
    files = {
        "chart/Chart.yaml": CHART,
        TEMPLATE: FROM_VALUES,
        "helmfile.yaml": "environments: {prod: {}, staging: {}}\n---\n"
        "releases: [{name: basket, chart: ./chart, values: [own.yaml.gotmpl]}]\n",
        "own.yaml.gotmpl": RESOURCES.replace("500m", cpu),
    }
    running = live(app=None, annotations={"meta.helm.sh/release-name": "basket"})
    after = files["own.yaml.gotmpl"].replace('else }} "500m"', 'else }} "250m"')
    assert texts(edit(tmp_path, files, [running], SMALLER)) == {"own.yaml.gotmpl": after}

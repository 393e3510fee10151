"""Which unit owns a pool, when Helm or Kustomize makes it."""

import json

import pytest

from bot.cluster.dump import report_of
from bot.model.edits import RepositoryName
from bot.sources.deployers.helmfile import releases_in
from bot.sources.deployers.revisions import deployed_revisions
from bot.sources.files import Files
from tests.sources.cases import (
    POOL,
    application,
    application_set,
    attempt,
    edited,
    folder,
    live_pool,
    refused,
)
from tests.support.repositories import ORIGIN

SIZES = "sizes: [4xlarge]\n"
CHART = {
    "chart/Chart.yaml": "apiVersion: v2\nname: pool\nversion: 1.0.0\n",
    "chart/values.yaml": "sizes: [large]\n",
    "chart/templates/pool.yaml": POOL.replace("[4xlarge]", "{{ toJson .Values.sizes }}"),
}
STAGES = CHART | {"envs/prod.yaml": SIZES, "envs/staging.yaml": SIZES}
UNMARKED = [live_pool(marks={})]
RELEASED = [live_pool(marks={"annotations": {"meta.helm.sh/release-name": "pool"}})]
FLUXED = live_pool(marks={"labels": {"kustomize.toolkit.fluxcd.io/name": "capacity"}})
APPS = {
    "apps/Chart.yaml": "apiVersion: v2\nname: apps\nversion: 1.0.0\n",
    "apps/templates/capacity.yaml": json.dumps(
        application(path="chart", helm={"valueFiles": ["../envs/{{ .Values.env }}.yaml"]})
    ),
    "apps/values-prod.yaml": "env: prod\n",
    "apps/values-staging.yaml": "env: staging\n",
}


def flux(path, **spec):
    source = {"kind": "GitRepository", "name": "infra"}
    return {
        "apiVersion": "kustomize.toolkit.fluxcd.io/v1",
        "kind": "Kustomization",
        "metadata": {"name": "capacity", "namespace": "flux-system"},
        "spec": {"path": path, "sourceRef": source} | spec,
    }


def flux_repository(**ref):
    return {
        "apiVersion": "source.toolkit.fluxcd.io/v1",
        "kind": "GitRepository",
        "metadata": {"name": "infra", "namespace": "flux-system"},
        "spec": {"url": ORIGIN, "ref": ref},
    }


def changed(tmp_path, files, live, **options):
    return list(edited(attempt(folder(tmp_path, files), live, **options)))


@pytest.mark.parametrize("live", [UNMARKED, RELEASED, [live_pool()]])
@pytest.mark.parametrize(("cluster", "stage"), [("eks-production", "prod"), ("a-stg", "staging")])
def test_the_clusters_name_chooses_among_equal_value_files(tmp_path, live, cluster, stage):
    assert changed(tmp_path, STAGES, live, cluster=cluster) == [f"envs/{stage}.yaml"]


def test_equal_value_files_are_ambiguous_until_one_is_mapped(tmp_path):
    refused(attempt(folder(tmp_path, STAGES), UNMARKED, cluster="pear"), "ambiguous-source")
    mapping = "sources: [{cluster: pear, path: chart, value_files: [envs/staging.yaml]}]"
    files = STAGES | {".github/nodeopt.yml": mapping}
    assert changed(tmp_path, files, UNMARKED, cluster="pear") == ["envs/staging.yaml"]


def test_another_stage_is_not_edited_because_ours_has_drifted(tmp_path):
    files = STAGES | {"envs/prod.yaml": "sizes: [xlarge]\n"}
    refused(attempt(folder(tmp_path, files), UNMARKED), "drifted-source")


def test_an_overlay_that_staging_imports_is_not_edited(tmp_path):
    files = {
        "prod/pool.yaml": POOL,
        "prod/kustomization.yaml": "resources: [pool.yaml]\n",
        "staging/kustomization.yaml": "resources: [../prod]\n",
    }
    refused(attempt(folder(tmp_path, files), UNMARKED), "shared-source")


def test_an_application_that_a_chart_renders_is_followed(tmp_path):
    assert changed(tmp_path, STAGES | APPS, [live_pool()]) == ["envs/prod.yaml"]


def test_inline_values_that_git_does_not_hold_are_a_refusal(tmp_path):
    live = application(path="chart", helm={"valuesObject": {"sizes": ["4xlarge"]}})
    refused(attempt(folder(tmp_path, CHART), [live_pool(), live]), "source-not-found")


def test_a_set_over_unlisted_clusters_is_edited_in_this_clusters_file(tmp_path):
    helm = {"valueFiles": ["../all.yaml", "../clusters/{{name}}.yaml"]}
    files = CHART | {
        "set.yaml": application_set([{"clusters": {}}], "capacity", path="chart", helm=helm),
        "all.yaml": SIZES,
        "clusters/orchard-prod.yaml": "team: a\n",
    }
    assert changed(tmp_path, files, [live_pool()]) == ["clusters/orchard-prod.yaml"]


def test_values_in_another_repository_are_edited_there(tmp_path):
    live = application(path="chart", helm={"valueFiles": ["$values/prod.yaml"]})
    live["spec"]["sources"] = [live["spec"]["source"], {"repoURL": f"{ORIGIN}-2", "ref": "values"}]
    values = folder(tmp_path / "b", {"prod.yaml": SIZES}, origin=f"{ORIGIN}-2")
    result = attempt([folder(tmp_path / "a", CHART), values], [live_pool(), live])
    assert (result.checkout, list(edited(result))) == (values, ["prod.yaml"])


def test_helmfile_passes_an_environments_values_through_its_template(tmp_path):
    files = STAGES | {
        "helmfile.yaml": "environments:\n  prod: {values: [envs/prod.yaml]}\n"
        "  staging: {values: [envs/staging.yaml]}\n---\n"
        "releases:\n  - {name: pool, chart: ./chart, values: [pool.yaml.gotmpl]}\n",
        "pool.yaml.gotmpl": "sizes: {{ .Values.sizes | toYaml | nindent 2 }}\n",
    }
    assert changed(tmp_path, files, RELEASED) == ["envs/prod.yaml"]


def test_flux_variables_come_from_this_clusters_config_map(tmp_path):
    files = {"pools/pool.yaml": POOL.replace("[4xlarge]", "${sizes}")}
    build = {"substituteFrom": [{"kind": "ConfigMap", "name": "settings"}]}
    for stage in ("prod", "staging"):
        files[f"clusters/{stage}/capacity.yaml"] = flux("./pools", postBuild=build)
        files[f"clusters/{stage}/settings.yaml"] = (
            "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: settings}\n"
            "data:\n  sizes: '[4xlarge]'\n"
        )
    assert changed(tmp_path, files, [FLUXED]) == ["clusters/prod/settings.yaml"]


def test_flux_that_follows_a_tag_is_refused(tmp_path):
    live = [FLUXED, flux("./prod"), flux_repository(tag="v1")]
    refused(attempt(folder(tmp_path, {"prod/pool.yaml": POOL}), live), "pinned-revision")


def test_deployed_revisions_include_fluxs():
    report = report_of([FLUXED, flux("./prod"), flux_repository(branch="next")], "test")
    assert deployed_revisions(report) == {RepositoryName.from_url(ORIGIN): {"next"}}


def bootstrapped(*stages):
    """As `flux bootstrap` leaves it: each cluster's root installs itself."""
    files = {"pools/pool.yaml": POOL, "pools/kustomization.yaml": "resources: [pool.yaml]\n"}
    for stage in stages:
        root = flux(f"./clusters/{stage}")
        root["metadata"]["name"] = "flux-system"
        files[f"clusters/{stage}/flux-system/sync.yaml"] = root
        files[f"clusters/{stage}/flux-system/kustomization.yaml"] = "resources: [sync.yaml]\n"
        files[f"clusters/{stage}/capacity.yaml"] = flux("./pools")
    return files


@pytest.mark.parametrize("live", [UNMARKED, [FLUXED], [FLUXED, flux("./pools")]])
def test_a_folder_is_edited_only_if_one_flux_cluster_deploys_it(tmp_path, live):
    assert changed(tmp_path / "one", bootstrapped("prod"), live) == ["pools/pool.yaml"]
    shared = bootstrapped("prod", "staging")
    assert changed(tmp_path / "two", shared, live) == ["clusters/prod/capacity.yaml"]


@pytest.mark.parametrize("live", [UNMARKED, [live_pool()]])
def test_a_root_application_gives_the_chart_of_applications_its_values(tmp_path, live):
    files = STAGES | APPS
    for stage in ("prod", "staging"):
        helm = {"valueFiles": [f"values-{stage}.yaml"]}
        files[f"roots/{stage}.yaml"] = application("root", path="apps", helm=helm)
    assert changed(tmp_path, files, live) == ["envs/prod.yaml"]


def test_an_overlay_may_point_each_clusters_application_at_its_own_folder(tmp_path):
    files = {
        "prod/pool.yaml": POOL,
        "staging/pool.yaml": POOL,
        "apps/base/capacity.yaml": application(path="prod"),
        "apps/base/kustomization.yaml": "resources: [capacity.yaml]\n",
        "apps/prod/kustomization.yaml": "resources: [../base]\n",
        "apps/staging/kustomization.yaml": "resources: [../base]\npatches:\n"
        "  - target: {kind: Application}\n"
        "    patch: '- {op: replace, path: /spec/source/path, value: staging}'\n",
    }
    assert changed(tmp_path, files, [live_pool()], cluster="staging") == ["staging/pool.yaml"]


@pytest.mark.parametrize(
    "live", [UNMARKED, [live_pool(marks={"labels": {"argocd.argoproj.io/instance": "prod"}})]]
)
def test_a_set_reads_each_clusters_values_from_a_git_file(tmp_path, live):
    helm = {"values": "sizes: [{{size}}]"}
    files = CHART | {
        "set.yaml": application_set(
            [{"git": {"files": [{"path": "fleet/*.yaml"}]}}], "{{name}}", path="chart", helm=helm
        ),
        "fleet/a.yaml": "name: prod\nsize: 4xlarge\n",
        "fleet/b.yaml": "name: staging\nsize: 4xlarge\n",
    }
    wanted = {"karpenter.k8s.aws/instance-size": ("2xlarge",)}
    assert changed(tmp_path, files, live, wanted=wanted) == ["fleet/a.yaml"]


HELMFILE = (
    "helmDefaults: {wait: true}\nreleases:\n  - {name: pool, chart: ../chart, values: [%s]}\n"
)


def test_a_helmfile_is_known_by_its_keys_whatever_its_name(tmp_path):
    files = CHART | {
        "clusters/prod.yaml": HELMFILE % "../envs/a.yaml",
        "clusters/staging.yaml": HELMFILE % "../envs/b.yaml",
        "envs/a.yaml": SIZES,
        "envs/b.yaml": SIZES,
    }
    assert changed(tmp_path, files, RELEASED) == ["envs/a.yaml"]


@pytest.mark.parametrize(
    "files",
    [
        {"changes.yaml": "releases:\n  - {name: pool, chart: ./chart}\n"},
        {"helmfile.yaml": "bases: [parts/a.yaml]\n", "parts/a.yaml": HELMFILE % "{}"},
    ],
    ids=["another tool's releases", "a part of a helmfile"],
)
def test_other_files_with_releases_are_no_helmfiles(tmp_path, files):
    assert not list(releases_in(Files(folder(tmp_path, CHART | files))))

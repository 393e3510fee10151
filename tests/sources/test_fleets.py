"""Repositories in which deployers make deployers, or Git shows only a part of what is deployed."""

import json

import pytest

from bot.sources.formats import sandbox
from bot.sources.index import source_index
from tests.sources.cases import (
    POOL,
    application,
    application_set,
    attempt,
    folder,
    live_pool,
    refused,
)
from tests.sources.test_owners import CHART, FLUXED, RELEASED, SIZES, STAGES, changed, flux


@pytest.fixture
def rendered(monkeypatch):
    """The name of each release that Helm is run for."""
    names, run = [], sandbox.run
    monkeypatch.setattr(sandbox, "run", lambda *given: names.append(given[1][-2]) or run(*given))
    return names


def with_values(*names):
    files = [f"../envs/{name}.yaml" for name in names]
    return [live_pool(), application(path="chart", helm={"valueFiles": files})]


def test_an_application_that_is_only_live_does_not_share_its_file_with_itself(tmp_path):
    files = STAGES | {"envs/cloud.yaml": "sizes: [xlarge]\n"}
    assert changed(tmp_path, files, with_values("cloud", "prod")) == ["envs/prod.yaml"]


def test_its_last_file_is_shared_if_other_clusters_may_lay_theirs_on_top(tmp_path):
    files = STAGES | {"envs/cloud.yaml": SIZES, "envs/region.yaml": SIZES}
    refused(attempt(folder(tmp_path, files), with_values("cloud", "region")), "shared-source")


def test_both_spellings_of_argo_cds_own_cluster_are_one_cluster(tmp_path):
    files = {"prod/pool.yaml": POOL, "app.json": application(destination={"name": "in-cluster"})}
    assert changed(tmp_path, files, None) == ["prod/pool.yaml"]


def test_an_app_of_apps_is_rendered_once_and_its_unrelated_charts_never(tmp_path, rendered):
    helm = {"valuesObject": {"replicas": 2}}
    addons = [application(f"addon-{n}", path="", chart="addon", helm=helm) for n in range(3)]
    files = {
        "prod/pool.yaml": POOL,
        "root.json": application("root", path="apps"),
        "apps/Chart.yaml": "apiVersion: v2\nname: apps\nversion: 1.0.0\n",
        "apps/templates/all.yaml": "\n---\n".join(map(json.dumps, [application(), *addons])),
    }
    assert changed(tmp_path, files, None) == ["prod/pool.yaml"]
    assert rendered == ["root"]


def artifact_files(target):
    copy = {"from": "@git/capacity/**", "to": f"@artifact/{target}/"}
    generator = {
        "apiVersion": "source.extensions.fluxcd.io/v1beta1",
        "kind": "ArtifactGenerator",
        "metadata": {"name": "split"},
        "spec": {
            "sources": [{"alias": "git", "kind": "GitRepository", "name": "infra"}],
            "artifacts": [{"name": "part", "copy": [copy]}],
        },
    }
    deployer = flux("capacity/pools", sourceRef={"kind": "ExternalArtifact", "name": "part"})
    return {"capacity/pools/pool.yaml": POOL, "split.yaml": generator, "sync.yaml": deployer}


def test_an_artifact_that_is_a_copy_of_a_folder_leads_to_git(tmp_path):
    assert changed(tmp_path, artifact_files("capacity"), [FLUXED]) == ["capacity/pools/pool.yaml"]


def test_an_artifact_that_moves_its_files_is_not_followed(tmp_path):
    refused(attempt(folder(tmp_path, artifact_files("other")), [FLUXED]), "unsupported-source")


@pytest.mark.parametrize("held", ["[4xlarge]", "\n  - 4xlarge"])
def test_a_literal_in_a_templated_value_file_is_edited(tmp_path, held):
    files = CHART | {
        "helmfile.yaml": "releases: [{name: pool, chart: ./chart, values: [own.yaml.gotmpl]}]\n",
        "own.yaml.gotmpl": f'id: {{{{ env "ID" }}}}\nsizes: {held}\n',
    }
    assert changed(tmp_path, files, RELEASED) == ["own.yaml.gotmpl"]


def test_a_key_that_is_repeated_elsewhere_in_a_value_file_is_no_obstacle(tmp_path):
    files = CHART | {"envs/prod.yaml": f"team: a\nteam: b\n{SIZES}"}
    assert changed(tmp_path, files, with_values("prod")) == ["envs/prod.yaml"]


def test_a_cluster_with_no_kustomization_at_its_top_is_patched_in_the_one_below(tmp_path):
    files = {"base/pool.yaml": POOL}
    for stage in ("prod", "staging"):
        files[f"{stage}/sync.yaml"] = flux(stage)
        files[f"{stage}/pools/kustomization.yaml"] = "resources: [../../base/pool.yaml]\n"
    assert changed(tmp_path, files, [FLUXED]) == ["prod/pools/kustomization.yaml"]


def test_copies_of_an_application_set_that_read_the_same_files_are_rendered_once(
    tmp_path, rendered
):
    helm = {"valueFiles": ["../{{team}}/{{zone}}.yaml"], "ignoreMissingValueFiles": True}
    files = {f"team-{n}/zone-{n}.yaml": "{}\n" for n in range(3)} | {
        "prod/pools/pool.yaml": POOL,
        "set.json": application_set([{"clusters": {}}], name="apps", path="apps", helm=helm),
        "apps/Chart.yaml": "apiVersion: v2\nname: apps\nversion: 1.0.0\n",
        "apps/templates/web.json": application("web", path="web"),
    }
    live = [live_pool(), application(path="prod/pools")]
    assert changed(tmp_path, files, live) == ["prod/pools/pool.yaml"]
    assert len(rendered) < 9  # three teams times three zones


def test_too_many_deployments_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(source_index, "_MOST_SOURCES", 1)
    files = {"prod/pool.yaml": POOL, "a.json": application(), "b.json": application("b", path="b")}
    assert "more than 1" in refused(attempt(folder(tmp_path, files)), "unreadable-source")

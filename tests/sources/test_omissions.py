"""An edit that its deployer would pass over is not promised."""

import pytest

from tests.sources.cases import ORIGIN, POOL
from tests.sources.objects import (
    BASKET,
    BUDGET,
    CPU,
    RESOURCES,
    SMALLER,
    deployer,
    edit,
    live,
    texts,
)
from tests.sources.repositories import (
    BY_FLUX,
    BY_HELM,
    GIT,
    RELEASE,
    chart,
    edit_in_flux_release,
    flux,
    is_promised,
    paths,
)

pytestmark = pytest.mark.usefixtures("programs")


@pytest.mark.parametrize("ignored", ["[values]", "all"])
def test_a_release_that_ignores_changes(tmp_path, ignored):
    code = RELEASE % f"lifecycle {{\n    ignore_changes = {ignored}\n  }}"
    files = chart() | {"prod/main.tf": code, "prod/values.yaml": RESOURCES}
    assert not is_promised(edit(tmp_path, files, [live(**BY_HELM)], SMALLER))


def test_a_pool_that_ignores_changes(tmp_path):
    code = (
        'resource "kubectl_manifest" "pool" {\n  yaml_body = file("${path.module}/pool.yaml")\n'
        "  lifecycle {\n    ignore_changes = all\n  }\n}\n"
    )
    files = {"prod/main.tf": code, "prod/pool.yaml": POOL}
    assert not is_promised(edit(tmp_path, files, [live(POOL, app=None)], ["consolidateAfter=5m"]))


def test_a_removed_value_stays_under_reuse_values(tmp_path):
    files = chart(values="replicaCount: 2\n")
    files |= {"prod/main.tf": RELEASE % "reuse_values = true", "prod/values.yaml": RESOURCES}
    result = edit(tmp_path, files, [live(**BY_HELM)], unset=[CPU])
    assert not is_promised(result) or "null" in texts(result)["prod/values.yaml"]


def test_a_removed_value_stays_under_preserve_values(tmp_path):
    result = edit_in_flux_release(tmp_path, "{}\n", [], [CPU], upgrade={"preserveValues": True})
    assert not is_promised(result) or "null" in texts(result)["prod/release.yaml"]


@pytest.mark.parametrize("mark", ["ssa: IfNotPresent", "ssa: Ignore", "reconcile: disabled"])
def test_an_object_that_flux_does_not_update(tmp_path, mark):
    marked = f"metadata:\n  annotations:\n    kustomize.toolkit.fluxcd.io/{mark}\n"
    text = BASKET.replace("metadata:\n", marked, 1)
    files = {"prod/a.yaml": text, "clusters/prod/apps.yaml": flux()}
    objects = [live(text, app=None, labels=BY_FLUX), flux(), GIT]
    assert not is_promised(edit(tmp_path, files, objects, SMALLER))


def test_a_suspended_kustomization_is_mentioned(tmp_path):
    files = {"prod/a.yaml": BASKET, "clusters/prod/apps.yaml": flux(suspend=True)}
    objects = [live(app=None, labels=BY_FLUX), flux(suspend=True), GIT]
    assert "suspend" in edit(tmp_path, files, objects, SMALLER).message


def test_a_field_that_argo_cd_ignores_when_it_syncs(tmp_path):
    app = deployer()
    app["spec"] |= {
        "ignoreDifferences": [
            {"group": "apps", "kind": "Deployment", "jsonPointers": ["/spec/replicas"]}
        ],
        "syncPolicy": {"automated": {}, "syncOptions": ["RespectIgnoreDifferences=true"]},
    }
    files = {"prod/a.yaml": BASKET, "apps/basket.yaml": app}
    assert not is_promised(edit(tmp_path, files, [live(), app], ["spec.replicas=1"]))


def test_the_last_of_an_applications_sources_wins(tmp_path):
    app = deployer()
    app["spec"]["sources"] = [app["spec"].pop("source"), {"repoURL": ORIGIN, "path": "overrides"}]
    files = {"prod/a.yaml": BASKET, "overrides/a.yaml": BASKET}
    assert paths(edit(tmp_path, files, [live(), app], SMALLER)) != ["prod/a.yaml"]


def test_an_applications_folder_does_not_vanish_silently(tmp_path):
    """Git keeps no empty folder, and Argo CD then fails with `app path does not exist`."""
    app = deployer()
    app["spec"]["syncPolicy"] = {"automated": {"prune": True}}
    files = {"prod/budget.yaml": BUDGET, "apps/basket.yaml": app}
    assert not is_promised(edit(tmp_path, files, [live(BUDGET), app], deletes=True))

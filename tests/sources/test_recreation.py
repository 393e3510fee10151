"""Deployers that delete a pool to change it: our edit is refused, and a person's plan says so."""

import json

import pytest

from tests.sources.cases import application, attempt, edited, folder, refused
from tests.sources.terraform.test_terraform_pools import heredoc, kubectl
from tests.sources.test_difference import GPU, POOL, live_pool, plan  # noqa: F401
from tests.sources.units import CHART

pytestmark = pytest.mark.usefixtures("programs")

OPTIONS = "argocd.argoproj.io/sync-options"
ARGO_HOOK = "argocd.argoproj.io/hook"
HELM_HOOK = "helm.sh/hook"
DATA = 'data "kubectl_path_documents" "all" {\n  pattern = "${path.module}/prod/*.yaml"\n}\n'
BY_TEXT = "  for_each = toset(data.kubectl_path_documents.all.documents)\n"
BY_NAME = "  for_each = data.kubectl_path_documents.all.manifests\n"
BY_INDEX = "  count = length(data.kubectl_path_documents.all.documents)\n"
FILE = 'file("prod/pool.yaml")'
UNMARKED = [live_pool(marks={})]


def annotated(annotations, text=POOL):
    return text.replace("metadata:\n", f"metadata:\n  annotations: {json.dumps(annotations)}\n")


def syncing(*options):
    found = application()
    found["spec"]["syncPolicy"] = {"syncOptions": list(options)}
    return [live_pool(), found]


def terraform(text):
    return {"main.tf": text, "prod/pool.yaml": POOL}, "prod/pool.yaml", UNMARKED


def argo(annotations, *options):
    return {"prod/pool.yaml": annotated(annotations)}, "prod/pool.yaml", syncing(*options)


def helm(annotations, **more):
    files = {"chart/Chart.yaml": CHART, "chart/templates/pool.yaml": annotated(annotations)}
    return files | more, "chart/templates/pool.yaml", UNMARKED


def flux(annotations):
    spec = {"path": "prod", "force": True, "sourceRef": {"kind": "GitRepository", "name": "git"}}
    overlay = {
        "apiVersion": "kustomize.toolkit.fluxcd.io/v1",
        "kind": "Kustomization",
        "metadata": {"name": "pools", "namespace": "flux"},
        "spec": spec,
    }
    marks = {"labels": {"kustomize.toolkit.fluxcd.io/name": "pools"}}
    files = {"prod/pool.yaml": annotated(annotations), "flux.json": overlay}
    return files, "prod/pool.yaml", [live_pool(marks=marks)]


def widened(files, path):
    return {path: files[path].replace("[4xlarge]", "[4xlarge, 2xlarge]")}


def causes(found):
    assert not found.unknown
    return {pool.name: pool.recreated for pool in found.pools}


@pytest.mark.parametrize(
    ("case", "cure"),
    [
        (terraform(DATA + kubectl("each.value", BY_TEXT)), "`manifests`"),
        (
            terraform(
                kubectl("each.value", f"for_each = toset([jsonencode(yamldecode({FILE}))])\n")
            ),
            "`moved`",
        ),
        (terraform(kubectl(FILE, "force_new = true\n")), "`force_new`"),
        (argo({OPTIONS: "Force=true, Replace=true"}), "remove `Force=true`"),
        (argo({OPTIONS: "Force=true"}, "Replace=true"), "remove `Force=true`"),
        (argo({ARGO_HOOK: "PostSync"}), "sync wave"),
        (argo({HELM_HOOK: "post-install"}), "sync wave"),
        (helm({HELM_HOOK: "post-install,post-upgrade"}), "adopts"),
    ],
)
def test_an_edit_that_deletes_the_pool_is_refused_and_planned(tmp_path, plan, case, cure):  # noqa: F811
    files, path, live = case
    assert cure in refused(attempt(folder(tmp_path / "edit", files), live), "recreates-pool")
    assert cure in causes(plan(files, widened(files, path), live))["general"]


@pytest.mark.parametrize(
    "case",
    [
        terraform(DATA + kubectl("each.value", BY_NAME)),
        terraform(DATA + kubectl("each.value", BY_TEXT + "apply_only = true\n")),
        terraform(kubectl(FILE, "force_new = false\n")),
        argo({OPTIONS: "Replace=true"}),
        argo({OPTIONS: "Force=true"}),
        argo({}, "Replace=true", "Force=true"),
        flux({HELM_HOOK: "post-upgrade", OPTIONS: "Force=true,Replace=true"}),
    ],
)
def test_an_update_in_place_is_edited_and_planned_as_one(tmp_path, plan, case):  # noqa: F811
    files, path, live = case
    assert edited(attempt(folder(tmp_path / "edit", files), live)) == widened(files, path)
    assert causes(plan(files, widened(files, path), live)) == {"general": ""}


@pytest.mark.parametrize("case", [helm({HELM_HOOK: "post-install"}), argo({ARGO_HOOK: "Skip"})])
def test_a_hook_that_never_runs_again_is_not_edited(tmp_path, case):
    files, _, live = case
    assert "hook" in refused(attempt(folder(tmp_path, files), live), "would-not-deploy")


def test_an_upgrade_deletes_the_other_pool_that_is_a_hook(tmp_path, plan):  # noqa: F811
    hook = annotated({HELM_HOOK: "post-upgrade"}, GPU)
    files, path, live = helm({}, **{"chart/templates/gpu.yaml": hook})
    live = [*live, live_pool(marks={}) | {"metadata": {"name": "gpu"}}]
    assert "`gpu`" in refused(attempt(folder(tmp_path / "edit", files), live), "recreates-pool")
    found = causes(plan(files, widened(files, path), live))
    assert (found["general"], "hook" in found["gpu"]) == ("", True)


def test_flux_forces_only_an_update_that_is_rejected(plan):  # noqa: F811
    files, path, live = flux({})
    invalid = {path: files[path].replace("kind: EC2NodeClass", "kind: Other")}
    assert "`force`" in causes(plan(files, invalid, live))["general"]


@pytest.mark.parametrize(("keys", "expected"), [(BY_TEXT, ["general"]), (BY_NAME, [])])
def test_a_comment_deletes_a_pool_that_is_keyed_by_its_text(plan, keys, expected):  # noqa: F811
    files, path, live = terraform(DATA + kubectl("each.value", keys))
    found = plan(files, {path: POOL.replace("spec:\n", "# A note\nspec:\n", 1)}, live)
    assert [name for name, cause in causes(found).items() if cause] == expected


@pytest.mark.parametrize(
    ("body", "keys", "is_deleted"),
    [
        ("data.kubectl_path_documents.all.documents[count.index]", BY_INDEX, True),
        ("each.value", BY_NAME, False),
        ("each.value", BY_TEXT, False),
    ],
)
def test_a_new_document_deletes_only_pools_whose_index_moves(plan, body, keys, is_deleted):  # noqa: F811
    files, path, live = terraform(DATA + kubectl(body, keys))
    found = causes(plan(files, {path: f"{POOL.replace('general', 'batch')}---\n{POOL}"}, live))
    assert bool(found.get("general")) == is_deleted


def test_a_renamed_resource_is_deleted_unless_it_is_moved(plan):  # noqa: F811
    text = kubectl(heredoc(POOL))
    renamed = text.replace('"pool"', '"main"')
    moved = "moved {\n from = kubectl_manifest.pool\n to = kubectl_manifest.main\n}\n"
    assert "address" in causes(plan({"main.tf": text}, {"main.tf": renamed}, UNMARKED))["general"]
    assert causes(plan({"main.tf": text}, {"main.tf": renamed + moved}, UNMARKED)) == {}


def test_the_cure_deletes_nothing_with_its_moved_block(plan):  # noqa: F811
    files, _, live = terraform(DATA + kubectl("each.value", BY_TEXT))
    cured = DATA + kubectl("each.value", BY_NAME)
    moved = (
        f"moved {{\n from = kubectl_manifest.pool[{json.dumps(POOL.strip())}]\n"
        ' to = kubectl_manifest.pool["/apis/karpenter.sh/v1/nodepools/general"]\n}\n'
    )
    assert causes(plan(files, {"main.tf": cured}, live))["general"]
    assert causes(plan(files, {"main.tf": cured + moved}, live)) == {}

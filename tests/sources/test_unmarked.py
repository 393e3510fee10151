import pytest

from tests.sources.cases import (
    POOL,
    WIDENED,
    application,
    attempt,
    edited,
    folder,
    live_pool,
    refused,
)

ONE = {"k8s/pool.yaml": POOL}
OTHER = POOL.replace("1h", "2h")
UNMARKED = [live_pool(marks={})]


def test_the_one_manifest_that_equals_the_live_pool_is_edited(tmp_path):
    files = ONE | {"edge/pool.yaml": OTHER, "README.md": POOL}
    result = attempt(folder(tmp_path, files), UNMARKED)
    assert edited(result) == {"k8s/pool.yaml": WIDENED}
    assert "may have to be applied" in result.message


def test_only_the_default_branch_is_searched_when_several_are_fetched(tmp_path):
    checkouts = [folder(tmp_path / branch, ONE, branch) for branch in ("next", "main")]
    assert attempt(checkouts, UNMARKED).checkout.branch == "main"


CASES = {
    "nothing": ({}, "source-not-found"),
    "an example": ({"docs/pool.yaml": POOL}, "source-not-found"),
    "drifted": ({"k8s/pool.yaml": OTHER}, "drifted-source"),
    "equal copies": (ONE | {"edge/pool.yaml": POOL}, "ambiguous-source"),
    "ours may be merged already": (ONE | {"edge/pool.yaml": WIDENED}, "ambiguous-source"),
    "ours may have drifted": (ONE | {"prod/pool.yaml": OTHER}, "ambiguous-source"),
    "another cluster's": (ONE | {"app.yaml": application(path="k8s")}, "shared-source"),
    "chart template": ({"c/Chart.yaml": "", "c/templates/pool.yaml": POOL}, "unsupported-source"),
    "kustomize base": (ONE | {"k8s/kustomization.yaml": ""}, "unsupported-source"),
    "in an overlay": (ONE | {"kustomization.yaml": "- k8s/pool.yaml"}, "unsupported-source"),
    "read by terraform": (ONE | {"main.tf": 'file("k8s/pool.yaml")'}, "unsupported-source"),
    "also in terraform": (ONE | {"main.tf": f"body = <<-Y\n{POOL}Y\n"}, "unsupported-source"),
    "also in a script": (ONE | {"up.sh": f"cat <<Y\n{POOL}Y\n"}, "unsupported-source"),
    "open name": (ONE | {"b.yaml": POOL.replace("general", "${NAME}")}, "unsupported-source"),
}


@pytest.mark.parametrize(("files", "code"), CASES.values(), ids=CASES)
def test_with_no_evidence_any_doubt_is_a_refusal(tmp_path, files, code):
    assert "By hand" in refused(attempt(folder(tmp_path, files), UNMARKED), code)


@pytest.mark.parametrize(
    ("marks", "tool"),
    [
        ({"labels": {"kustomize.toolkit.fluxcd.io/name": "capacity"}}, "Flux"),
        ({"annotations": {"meta.helm.sh/release-name": "pools"}}, "Helm"),
        ({"labels": {"app.kubernetes.io/managed-by": "Helm"}}, "Helm"),
        ({"managedFields": [{"manager": "Terraform"}]}, "Terraform"),
    ],
)
def test_a_pool_that_another_tool_marks_is_refused_though_a_manifest_fits(tmp_path, marks, tool):
    result = attempt(folder(tmp_path, ONE), [live_pool(marks=marks)])
    assert tool in refused(result, "unsupported-source")


def test_a_pool_that_argo_cd_manages_without_a_name_is_refused(tmp_path):
    objects = [live_pool(marks={"managedFields": [{"manager": "argocd-controller"}]})]
    assert "Argo CD" in refused(attempt(folder(tmp_path, ONE), objects), "source-not-found")

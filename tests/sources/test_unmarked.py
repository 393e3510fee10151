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
    "another cluster's": (
        ONE | {"app.yaml": application(path="k8s", destination={"name": "edge"})},
        "source-not-found",
    ),
    "named by terraform": (
        ONE | {"main.tf": 'locals { a = file("k8s/pool.yaml") }'},
        "shared-source",
    ),
    "also in a script": (ONE | {"up.sh": f"cat <<Y\n{POOL}Y\n"}, "unsupported-source"),
    "open name": (ONE | {"b.yaml": POOL.replace("general", "${NAME}")}, "unsupported-source"),
}


@pytest.mark.parametrize(("files", "code"), CASES.values(), ids=CASES)
def test_with_no_evidence_any_doubt_is_a_refusal(tmp_path, files, code):
    assert "By hand" in refused(attempt(folder(tmp_path, files), UNMARKED), code)


@pytest.mark.parametrize(
    "marks",
    [
        {"annotations": {"meta.helm.sh/release-name": "pools"}},
        {"labels": {"app.kubernetes.io/managed-by": "Helm"}},
        {"managedFields": [{"manager": "Terraform"}]},
    ],
)
def test_a_manifest_is_not_the_source_of_a_pool_that_another_tool_marks(tmp_path, marks):
    refused(attempt(folder(tmp_path, ONE), [live_pool(marks=marks)]), "source-not-found")


def test_an_application_does_not_own_what_kubectl_applied(tmp_path):
    objects = [live_pool(marks={"managedFields": [{"manager": "kubectl-client-side-apply"}]})]
    checkout = folder(tmp_path, ONE | {"app.yaml": application(path="k8s")})
    refused(attempt(checkout, objects), "source-not-found")


def test_a_mapping_settles_equal_copies(tmp_path):
    files = ONE | {"edge/pool.yaml": POOL}
    assert "`sources:`" in refused(attempt(folder(tmp_path, files), UNMARKED), "ambiguous-source")
    files[".github/nodeopt.yml"] = "sources: [{cluster: orchard-prod, path: edge}]"
    assert edited(attempt(folder(tmp_path, files), UNMARKED)) == {"edge/pool.yaml": WIDENED}

"""An edit goes where a merge deploys it, or is refused. A person's plan says when it is not."""

import json
from types import SimpleNamespace

import pytest

from bot.cluster.dump import report_of
from bot.model.changes import change_to
from bot.model.patches import Target
from bot.sources.proposals import propose
from tests.sources.cases import application, attempt, edited, folder, refused
from tests.sources.terraform.test_terraform_pools import RELEASE, heredoc, release
from tests.sources.test_difference import POOL, WIDENED, live_pool, plan  # noqa: F401
from tests.support.repositories import ORIGIN

pytestmark = pytest.mark.usefixtures("programs")

METADATA = "apiVersion: v2\nname: pools\nversion: 1.0.0\n"
SIZES, WIDER = "sizes: [4xlarge]\n", "sizes: [4xlarge, 2xlarge]\n"
TEMPLATE = "chart/templates/pool.yaml"
LITERAL = {"chart/Chart.yaml": METADATA, TEMPLATE: POOL}
CHART = LITERAL | {
    TEMPLATE: POOL.replace("[4xlarge]", "{{ toJson .Values.sizes }}"),
    "chart/values.yaml": SIZES,
}
BY_FLUX = [live_pool(marks={"labels": {"helm.toolkit.fluxcd.io/name": "pools"}})]
BY_TERRAFORM = [live_pool(marks=RELEASE)]


def flux(**chart):
    spec = {"chart": "chart", "sourceRef": {"kind": "GitRepository", "name": "git"}} | chart
    return {
        "release.yaml": "apiVersion: helm.toolkit.fluxcd.io/v2\nkind: HelmRelease\n"
        "metadata: {name: pools, namespace: flux}\n"
        f"spec:\n  chart:\n    spec: {json.dumps(spec)}\n"
    }


@pytest.fixture
def edit(tmp_path):
    return lambda files, live: attempt(folder(tmp_path / "edit", files), live)


@pytest.mark.parametrize(
    ("chart", "path"),
    [
        ({}, "release.yaml"),
        ({"valuesFiles": ["chart/values.yaml"]}, "release.yaml"),
        ({"reconcileStrategy": "Revision"}, "chart/values.yaml"),
    ],
)
def test_a_chart_is_edited_only_if_flux_builds_each_revision(edit, chart, path):
    assert list(edited(edit(CHART | flux(**chart), BY_FLUX))) == [path]


def test_values_files_take_the_place_of_the_charts_own(edit):
    files = CHART | flux(reconcileStrategy="Revision", valuesFiles=["prod.yaml"])
    files[TEMPLATE] = files[TEMPLATE].replace("1h", '{{ .Values.idle | default "1h" }}')
    files |= {"chart/values.yaml": "idle: 6h\n", "prod.yaml": SIZES}
    assert edited(edit(files, BY_FLUX)) == {"prod.yaml": WIDER}


@pytest.mark.parametrize(
    ("deployer", "live", "cure"),
    [(flux(), BY_FLUX, "Revision"), ({"main.tf": release("")}, BY_TERRAFORM, "`values`")],
)
def test_a_plan_says_that_a_chart_needs_a_new_version(plan, deployer, live, cure):  # noqa: F811
    files = LITERAL | deployer
    assert cure in plan(files, {TEMPLATE: WIDENED}, live).pools[0].held_back
    raised = {TEMPLATE: WIDENED, "chart/Chart.yaml": METADATA.replace("1.0.0", "1.0.1")}
    assert not plan(files, raised, live).pools[0].held_back


@pytest.mark.parametrize("values", ["yamlencode({\n  other = 1\n})", heredoc("other: 1\n") + "\n"])
def test_terraform_passes_the_value_that_its_chart_holds(edit, values):
    changed = edited(edit(CHART | {"main.tf": release(f"values = [{values}]")}, BY_TERRAFORM))
    assert list(changed) == ["main.tf"]
    assert "2xlarge" in changed["main.tf"]


def test_a_literal_that_flux_would_overlook_is_refused(edit):
    assert "`version`" in refused(edit(LITERAL | flux(), BY_FLUX), "would-not-deploy")


def test_an_edit_that_only_terraforms_chart_can_hold_asks_for_a_new_version(edit):
    result = edit(LITERAL | {"main.tf": release("")}, BY_TERRAFORM)
    assert edited(result) == {TEMPLATE: WIDENED}
    assert result.message.startswith("This edit alone deploys nothing.")


def test_a_file_of_the_chart_that_terraform_reads_is_deployed(edit):
    files = CHART | {"main.tf": release('values = [file("chart/values.yaml")]')}
    assert edited(edit(files, BY_TERRAFORM)) == {"chart/values.yaml": WIDER}


@pytest.mark.parametrize(
    ("source", "path"), [({}, "chart/pool.yaml"), ({"helm": {"releaseName": "a"}}, TEMPLATE)]
)
def test_argo_cd_takes_kustomize_over_a_chart_unless_told(edit, source, path):
    files = LITERAL | {
        "chart/kustomization.yaml": "resources: [pool.yaml]\n",
        "chart/pool.yaml": POOL,
    }
    assert edited(edit(files, [live_pool(), application(path="chart", **source)])) == {
        path: WIDENED
    }


@pytest.mark.parametrize("variable", ["$ARGOCD_APP_NAME", "${ARGOCD_APP_NAME}"])
@pytest.mark.parametrize(
    ("present", "path"), [("capacity", "chart/capacity.yaml"), ("other", "chart/values.yaml")]
)
def test_a_value_file_may_be_named_after_the_application(edit, variable, present, path):
    helm = {"valueFiles": [f"{variable}.yaml"], "ignoreMissingValueFiles": True}
    files = CHART | {f"chart/{present}.yaml": SIZES}
    live = [live_pool(), application(path="chart", helm=helm)]
    assert edited(edit(files, live)) == {path: WIDER}


def test_a_reference_that_no_source_defines_is_the_repositorys_root(edit):
    helm = {"valueFiles": ["$values/fleet/prod.yaml"], "ignoreMissingValueFiles": True}
    live = [live_pool(), application(path="chart", helm=helm)]
    assert edited(edit(CHART | {"fleet/prod.yaml": SIZES}, live)) == {"fleet/prod.yaml": WIDER}


def test_a_value_file_that_only_argo_cd_can_name_is_refused(edit):
    helm = {"valueFiles": ["$ARGOCD_APP_REVISION.yaml"], "ignoreMissingValueFiles": True}
    live = [live_pool(), application(path="chart", helm=helm)]
    assert "ARGOCD_APP_REVISION" in refused(edit(CHART, live), "unreadable-source")


@pytest.mark.parametrize("url", [ORIGIN, "ssh://git@ssh.github.com:443/example-org/infra.git"])
def test_a_hydrator_is_edited_in_its_dry_source(edit, url):
    hydrated = application()
    hydrated["spec"]["sourceHydrator"] = {
        "drySource": hydrated["spec"].pop("source") | {"repoURL": url},
        "syncSource": {"targetBranch": "next", "path": "hydrated"},
    }
    files = {"prod/pool.yaml": POOL, "hydrated/pool.yaml": POOL}
    assert edited(edit(files, [live_pool(), hydrated])) == {"prod/pool.yaml": WIDENED}


def test_no_pull_request_is_proposed_for_an_edit_that_deploys_nothing(tmp_path):
    report = report_of(BY_TERRAFORM, "test")
    change = change_to(report.node_pools[0].spec, "consolidateAfter", "5m")
    advice = SimpleNamespace(changes=[change], levers=(), parts=(), share=None, monthly_saving=1)
    pool = SimpleNamespace(name="general", kind="nodepool", proposals=[advice], recommendation=None)
    pool.target = Target("NodePool", "general")
    checkout = folder(tmp_path, LITERAL | {"main.tf": release("")})
    review = SimpleNamespace(cluster="prod", pools=[pool])
    _, (outcome,) = propose(review, report, [checkout], None)
    assert outcome.result.code == "would-not-deploy"

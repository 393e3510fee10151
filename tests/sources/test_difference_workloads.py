"""The workloads, budgets, HPAs and autoscaler settings that a change alters for one cluster."""

import pytest
from msgspec.structs import replace

from bot.model.changes import Change
from bot.model.edits import Edit, FileChange, Refusal
from bot.sources import fleet_proposals, reach
from bot.sources.diff import difference_of
from tests.sources.cases import IN_CLUSTER, application, folder, report_of
from tests.support import objects
from tests.support.outside import program
from tests.support.repositories import reach_in

WEB = """apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: shop}
spec:
  replicas: 2
  template:
    metadata:
      labels: {app: web, version: v1}
    spec:
      containers:
        - name: main
          image: web:1
          env: [{name: MODE, value: slow}]
          resources:
            requests: {cpu: 500m}
            limits: {cpu: "2"}
"""
API = WEB.replace("web", "api")
LARGER = WEB.replace("500m", "1500m")
PDB = """apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: web, namespace: shop}
spec: {maxUnavailable: 0, selector: {matchLabels: {version: v1}}}
"""
TRACKED = {"annotations": {"argocd.argoproj.io/tracking-id": "shop:apps/Deployment:shop/web"}}
RELEASED = {
    "annotations": {"meta.helm.sh/release-name": "web", "meta.helm.sh/release-namespace": "shop"}
}
CHART = {
    "chart/Chart.yaml": "apiVersion: v2\nname: app\nversion: 1.0.0\n",
    "chart/values.yaml": "cpu: 500m\ntag: 1\n",
    "chart/templates/web.yaml": WEB.replace("500m", "{{ .Values.cpu }}")
    .replace("web:1", "web:{{ .Values.tag }}")
    .replace("{name: web, namespace: shop}", "\n  name: {{ .Release.Name }}"),
}
ARGO = application("shop", destination=IN_CLUSTER | {"namespace": "shop"})


def live(marks=None):
    containers = [objects.container(requests={"cpu": "500m"}, limits={"cpu": "2"}, image="web:1")]
    found = objects.workload("Deployment", "web", namespace="shop", count=2, containers=containers)
    return found | {"metadata": found["metadata"] | (marks or {})}


def differ(tmp_path, files, changed, *running):
    after = {path: text for path, text in (files | changed).items() if text is not None}
    base, head = folder(tmp_path / "base", files), folder(tmp_path / "head", after)
    report = replace(report_of(list(running), "test"), cluster="prod")
    return difference_of(report, [base], [head], changed)


def names(found):
    assert not found.unknown
    return [f"{change.target.kind} {change.target.name}" for change in found.workloads]


@pytest.mark.parametrize("running", [[live()], [live(TRACKED), ARGO]], ids=["unmarked", "argo"])
@pytest.mark.parametrize(
    ("changed", "expected"),
    [
        ({"prod/web.yaml": LARGER}, ["Deployment web"]),
        ({"prod/web.yaml": WEB.replace("replicas: 2", "replicas: 3")}, ["Deployment web"]),
        ({"prod/web.yaml": None}, ["Deployment web"]),
        ({"prod/api.yaml": API}, ["Deployment api"]),
        ({"prod/web.yaml": f"{WEB}---\n{PDB}"}, ["PodDisruptionBudget web"]),
        ({"prod/web.yaml": WEB.replace("web:1", "web:2")}, []),
        ({"prod/web.yaml": WEB.replace("slow", "fast")}, []),
        ({"prod/web.yaml": WEB.replace('"2"', '"3"')}, []),
        ({"prod/web.yaml": WEB.replace("version: v1", "version: v2")}, []),
        ({"prod/web.yaml": WEB.replace("500m", "0.5")}, []),
        ({"prod/web.yaml": None, "prod/moved.yaml": WEB}, []),
        ({"staging/web.yaml": LARGER}, []),
        ({"staging/api.yaml": API}, []),
        ({"examples/api.yaml": API}, []),
    ],
)
def test_only_what_decides_placement_in_this_cluster_is_a_change(
    tmp_path, running, changed, expected
):
    found = differ(tmp_path, {"prod/web.yaml": WEB, "staging/web.yaml": WEB}, changed, *running)
    assert (names(found), found.unread) == (expected, ())


def test_a_label_counts_once_a_budget_selects_by_it(tmp_path):
    budget = objects.pdb("web", namespace="shop", selector={"matchLabels": {"version": "v1"}})
    changed = {"web.yaml": WEB.replace("version: v1", "version: v2")}
    assert names(differ(tmp_path, {"web.yaml": WEB}, changed, live(), budget)) == ["Deployment web"]


def test_a_change_has_its_own_lines_and_its_deployers_namespace(tmp_path):
    text = f"{API}---\n{WEB}".replace(", namespace: shop", "")
    changed = {
        "prod/all.yaml": text.replace("api:1", "api:2")
        .replace("500m", "1")
        .replace("{cpu: 1}", "{cpu: 500m}", 1)
    }
    [change] = differ(tmp_path, {"prod/all.yaml": text}, changed, live(TRACKED), ARGO).workloads
    assert (str(change.target), [run.first for run in change.lines]) == (
        "Deployment/shop/web",
        [32],
    )


@pytest.mark.parametrize(
    ("values", "expected"), [("cpu: 1\ntag: 1\n", ["Deployment web"]), ("cpu: 500m\ntag: 2\n", [])]
)
def test_a_release_is_rendered_under_the_name_that_it_runs_with(tmp_path, values, expected):
    program("helm")
    assert names(differ(tmp_path, CHART, {"chart/values.yaml": values}, live(RELEASED))) == expected


@pytest.mark.parametrize(
    ("values", "is_unread"), [("cpu: 1\ntag: 1\n", True), ("cpu: 500m\ntag: 2\n", False)]
)
def test_a_chart_that_cannot_be_rendered_never_holds_a_merge(tmp_path, values, is_unread):
    program("helm")
    files = CHART | {"chart/templates/secret.yaml": '{{ required "a key" .Values.key }}'}
    running = live(TRACKED), application("shop", path="chart")
    found = differ(tmp_path, files, {"chart/values.yaml": values}, *running)
    assert (names(found), bool(found.unread)) == ([], is_unread)


def test_an_overlay_counts_for_its_own_cluster(tmp_path):
    program("kustomize")
    overlay = "resources: [../base]\n"
    files = {"base/web.yaml": WEB, "base/kustomization.yaml": "resources: [web.yaml]\n"}
    files |= {"prod/kustomization.yaml": overlay, "staging/kustomization.yaml": overlay}
    for stage, expected in (("prod", ["Deployment web"]), ("staging", [])):
        changed = {f"{stage}/kustomization.yaml": f"{overlay}replicas: [{{name: web, count: 5}}]\n"}
        assert names(differ(tmp_path / stage, files, changed, live())) == expected


def test_a_value_that_is_filled_in_later_is_not_judged(tmp_path):
    changed = {"web.yaml": f'{WEB}      nodeSelector: {{pool: "${{POOL}}"}}\n'}
    found = differ(tmp_path, {"web.yaml": WEB}, changed, live())
    assert (names(found), len(found.unread)) == ([], 1)


def test_an_autoscalers_setting_is_read_from_its_deployment(tmp_path):
    old, new = (objects.cluster_autoscaler(f"--scale-down-unneeded-time={x}m") for x in (10, 5))
    found = differ(tmp_path, {"ca.yaml": old}, {"ca.yaml": new}, old)
    assert names(found) == ["Autoscaler cluster-autoscaler"]


def test_an_autoscalers_setting_is_read_from_the_values_of_its_chart(tmp_path):
    program("helm")

    def deployer(is_on):
        values = {"settings": {"featureGates": {"spotToSpotConsolidation": is_on}}}
        source = {"repoURL": "public.ecr.aws/karpenter", "chart": "karpenter", "path": ""}
        return application(
            "karpenter", **source, targetRevision="1.3.0", helm={"valuesObject": values}
        )

    running = objects.karpenter(FEATURE_GATES="SpotToSpotConsolidation=false")
    place = "{namespace}/{name}".format(**running["metadata"])
    marks = {"argocd.argoproj.io/tracking-id": f"karpenter:apps/Deployment:{place}"}
    running["metadata"]["annotations"] = marks
    files, changed = ({"apps/karpenter.yaml": deployer(is_on)} for is_on in (False, True))
    [change] = differ(tmp_path, files, changed, running, deployer(False)).workloads
    assert change.after.settings == {"feature-gates": "SpotToSpotConsolidation=true"}


@pytest.mark.parametrize(("path", "reached"), [("prod", ("Deployment/shop/web",)), ("other", ())])
def test_an_edit_to_a_workload_reaches_the_cluster_whose_deployer_reads_it(tmp_path, path, reached):
    base = folder(tmp_path, {"prod/web.yaml": WEB, "other/web.yaml": WEB})
    edit = Edit(base, (FileChange("prod/web.yaml", WEB.encode(), LARGER.encode()),), True, "")
    changes = [Change("cpu", "500m", "1", "Deployment/shop/web")]
    scope = reach.scope_of(edit, "nodepool", changes)
    report = report_of([live(TRACKED), application("shop", path=path)], "test")
    assert scope.meets(report)
    assert reach_in(report, edit, scope, base).workloads == reached
    for_the_fleet = fleet_proposals._sparing({"prod": report}, edit, "nodepool", changes, [base])
    assert isinstance(for_the_fleet, Refusal) == bool(reached)

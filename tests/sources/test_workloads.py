"""Edits to workloads, budgets and HPAs in plain manifests, and what counts as drift."""

import pytest

from tests.sources.cases import refused
from tests.sources.objects import (
    APP,
    BARE,
    BASKET,
    BUDGET,
    CPU,
    SCALER,
    SELECTOR,
    SMALLER,
    deployer,
    edit,
    live,
    texts,
)

PATH = "prod/basket.yaml"
EDITED = {PATH: BASKET.replace("500m", "250m")}
SIDECAR = "        - name: mesh\n          image: mesh\n          resources: {requests: {cpu: 1}}\n"
CRON = """\
apiVersion: batch/v1
kind: CronJob
metadata: {name: basket}
spec:
  schedule: 0 3 * * *
  jobTemplate:
    spec:
      template:
        spec:
          containers: [{name: app, image: basket, resources: {requests: {cpu: 500m}}}]
"""


@pytest.fixture
def attempt(tmp_path):
    def run(source, settings=SMALLER, unset=(), running=None, others=(), **marks):
        objects = [live(running or source, **marks), deployer(), *others]
        return edit(tmp_path, {PATH: source}, objects, settings, unset)

    return run


@pytest.mark.parametrize("kind", ["Deployment", "StatefulSet", "DaemonSet"])
def test_a_request_is_changed_where_it_stands(attempt, kind):
    source = BASKET.replace("Deployment", kind)
    assert texts(attempt(source)) == {PATH: source.replace("500m", "250m")}


def test_a_cron_job_has_its_pods_deeper(attempt):
    field = CPU.replace("spec.", "spec.jobTemplate.spec.", 1)
    assert texts(attempt(CRON, [f"{field}=1"])) == {PATH: CRON.replace("500m", '"1"')}


@pytest.mark.parametrize(
    ("setting", "added"),
    [
        (
            f"{SELECTOR}=on-demand",
            "      nodeSelector:\n        karpenter.sh/capacity-type: on-demand\n",
        ),
        (
            f"{APP}.env[MODE].value=true",
            '          env:\n            - name: MODE\n              value: "true"\n',
        ),
        (f"{APP}.args[--workers]=4", '          args:\n            - "--workers=4"\n'),
        (
            "spec.template.spec.tolerations[spot].operator=Exists",
            "      tolerations:\n        - key: spot\n          operator: Exists\n",
        ),
    ],
)
def test_a_missing_field_is_added_with_its_type(attempt, setting, added):
    assert texts(attempt(BASKET, [setting])) == {PATH: BASKET + added}


@pytest.mark.parametrize(
    ("before", "after"),
    [("[--workers=2, -v]", '["--workers=4", -v]'), ("[--workers, '2']", "[--workers, '4']")],
)
def test_a_flag_keeps_its_form(attempt, before, after):
    result = attempt(f"{BARE}          args: {before}\n", [f"{APP}.args[--workers]=4"])
    assert texts(result) == {PATH: f"{BARE}          args: {after}\n"}


def test_a_block_goes_with_its_last_field(attempt):
    assert texts(attempt(BASKET, [], [CPU, CPU.replace("cpu", "memory")])) == {PATH: BARE}


def test_an_equal_amount_needs_no_edit(attempt):
    assert texts(attempt(BASKET, [f"{CPU}=0.5"])) == {}


def test_a_change_that_is_merged_and_not_deployed_needs_no_edit(attempt):
    assert texts(attempt(EDITED[PATH], running=BASKET)) == {}


@pytest.mark.parametrize(
    "running",
    [
        BASKET.replace("replicas: 2", "replicas: 9"),
        BASKET.replace("registry.example.com/basket:2.4.0", "mirror.example.com/x/basket:2.5.0"),
        BASKET + SIDECAR,
        BASKET + "            limits: {memory: 2Gi}\n",
        BASKET + "      tolerations: [{key: spot, operator: Exists}]\n",
    ],
    ids=["replicas", "image", "sidecar", "default limit", "toleration"],
)
def test_what_a_controller_or_a_webhook_adds_is_no_drift(attempt, running):
    assert texts(attempt(BASKET, running=running)) == EDITED


@pytest.mark.parametrize(
    ("managers", "running", "is_drift"),
    [
        (["kubectl-edit"], BASKET.replace("1Gi", "4Gi"), True),
        (["pod_nanny"], BASKET.replace("1Gi", "4Gi"), False),
        (["pod_nanny"], BASKET.replace("500m", "2"), True),
    ],
)
def test_a_controller_may_own_any_field_but_the_one_to_change(attempt, managers, running, is_drift):
    result = attempt(BASKET, running=running, managers=["argocd-controller", *managers])
    assert refused(result, "drifted-source") if is_drift else texts(result) == EDITED


def test_an_operators_object_is_refused_with_its_owner(attempt):
    owners = [{"kind": "Cache", "name": "sessions", "controller": True}]
    assert "Cache `sessions`" in refused(
        attempt(BASKET, ownerReferences=owners), "generated-source"
    )


def test_an_eks_add_on_is_refused(attempt):
    assert "add-on" in refused(attempt(BASKET, app=None, managers=["eks"]), "generated-source")


def test_a_namesake_in_another_namespace_is_left_alone(attempt):
    other = BASKET.replace("name: basket\n", "name: basket\n  namespace: test\n", 1) + "---\n"
    assert texts(attempt(other + BASKET, running=BASKET)) == {PATH: other + EDITED[PATH]}


def test_a_file_that_another_namespace_deploys_too_is_shared(tmp_path):
    files = {PATH: BASKET, "apps/other.json": deployer("other")}
    refused(edit(tmp_path, files, [live(), deployer()], SMALLER), "shared-source")


@pytest.mark.parametrize(
    ("source", "settings", "unset", "running", "others"),
    [
        (BASKET + "            limits: {cpu: 1}\n", [f"{CPU}=2"], [], None, []),
        (BASKET, [f"{CPU.replace('[app]', '[ap]')}=1"], [], None, []),
        (BASKET, [f"{CPU.replace('[app]', '[mesh]')}=2"], [], BASKET + SIDECAR, []),
        (BASKET, ["spec.template.metadata.labels[app]=other"], [], None, []),
        (BASKET, ["spec.replicas=3"], [], None, [live(SCALER)]),
        (BUDGET, ["spec.maxUnavailable=1"], [], None, []),
        (SCALER, ["spec.minReplicas=9"], [], None, []),
        (SCALER, [], ["spec.maxReplicas"], None, []),
        (SCALER, ["spec.metrics[memory].resource.target.averageUtilization=70"], [], None, []),
    ],
)
def test_a_change_that_cannot_work_is_refused(attempt, source, settings, unset, running, others):
    refused(attempt(source, settings, unset, running, others), "invalid-change")


def test_a_budget_changes_its_kind_of_limit(attempt):
    result = attempt(BUDGET, ["spec.maxUnavailable=25%"], ["spec.minAvailable"])
    assert texts(result) == {
        PATH: BUDGET.replace("  minAvailable: 2\n", "") + "  maxUnavailable: 25%\n"
    }


def test_an_hpa_changes_its_range_and_its_target(attempt):
    settings = ["spec.minReplicas=2", "spec.metrics[cpu].resource.target.averageUtilization=70"]
    assert texts(attempt(SCALER, settings)) == {
        PATH: SCALER.replace(": 4\n", ": 2\n").replace("40", "70")
    }


@pytest.mark.parametrize("source", [BUDGET, SCALER])
def test_a_number_that_differs_from_the_live_one_is_drift(attempt, source):
    setting = "spec.minAvailable=1" if source is BUDGET else "spec.maxReplicas=6"
    running = source.replace(": 2\n", ": 3\n").replace(": 4\n", ": 3\n")
    refused(attempt(source, [setting], running=running), "drifted-source")


def test_a_hook_is_not_edited(attempt):
    hook = BASKET.replace(
        "metadata:\n", "metadata:\n  annotations: {argocd.argoproj.io/hook: PreSync}\n", 1
    )
    refused(attempt(hook, running=BASKET), "recreates-pool")


def test_with_no_mark_the_image_and_the_requests_tell_sources_apart(tmp_path):
    files = {
        PATH: BASKET,
        "a/basket.yaml": BARE,
        "b/basket.yaml": BASKET.replace("/basket:", "/cart:"),
    }
    assert texts(edit(tmp_path, files, [live(app=None)], SMALLER)) == EDITED


def test_the_entry_that_an_ambiguous_refusal_gives_settles_it(tmp_path):
    files = {"blue/basket.yaml": BASKET, "green/basket.yaml": BASKET}
    message = refused(edit(tmp_path, files, [live(app=None)], SMALLER), "ambiguous-source")
    entry = next(part for part in message.split("`") if part.startswith("- {") and "green" in part)
    files[".github/nodeopt.yml"] = f"sources:\n{entry}\n"
    assert [*texts(edit(tmp_path, files, [live(app=None)], SMALLER))] == ["green/basket.yaml"]


def test_an_entry_for_a_clusters_pools_does_not_claim_its_workloads(tmp_path):
    files = {PATH: BASKET, ".github/nodeopt.yml": "sources: [{cluster: orchard-prod, path: pools}]"}
    assert texts(edit(tmp_path, files, [live(app=None)], SMALLER)) == EDITED

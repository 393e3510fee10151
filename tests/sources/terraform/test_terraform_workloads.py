"""Workloads that Terraform applies, and Applications that it makes."""

import pytest

from tests.sources.cases import ORIGIN, refused
from tests.sources.objects import (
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
from tests.sources.terraform.test_terraform_pools import heredoc, kubectl
from tests.sources.test_unrendered_charts import GATE, KARPENTER

pytestmark = pytest.mark.usefixtures("programs")

BY_HELM = {"app": None, "annotations": {"meta.helm.sh/release-name": "basket"}}
FILES = {
    "chart/Chart.yaml": CHART,
    "chart/templates/a.yaml": BARE + "          resources: {{ toJson .Values.resources }}\n",
    "chart/values.yaml": RESOURCES,
}
TYPED = """\
resource "kubernetes_deployment_v1" "basket" {
  metadata {
    name      = "basket"
    namespace = "shop"
  }
  spec {
    template {
      spec {
        priority_class_name = "shop"
        container {
          name  = "app"
          image = "registry.example.com/basket:${var.tag}"
          resources {
            requests = { cpu = "500m", memory = "1Gi" }
          }
        }
      }
    }
  }
}
"""
APPLICATION = f"""\
resource "kubernetes_manifest" "basket" {{
  manifest = {{
    apiVersion = "argoproj.io/v1alpha1"
    kind       = "Application"
    metadata   = {{ name = "basket", namespace = "argocd" }}
    spec = {{
      destination = {{ server = "https://kubernetes.default.svc" }}
      source = {{
        repoURL = "{ORIGIN}"
        path    = "chart"
        helm    = {{ values = yamlencode({{ tag = var.tag }}) }}
      }}
    }}
  }}
}}
"""


def release(arguments, chart='"./chart"'):
    body = f'  name  = "basket"\n  chart = {chart}\n{arguments}'
    return f'resource "helm_release" "basket" {{\n{body}}}\n'


def attempt(root, text, running=BASKET, settings=SMALLER, unset=(), **marks):
    objects = [live(running, **marks or {"app": None})]
    return edit(root, (FILES if marks else {}) | {"main.tf": text}, objects, settings, unset)


@pytest.mark.parametrize("text", [kubectl(heredoc(BASKET)), TYPED])
def test_a_request_is_changed_in_a_heredoc_or_a_typed_block(tmp_path, text):
    assert texts(attempt(tmp_path, text)) == {"main.tf": text.replace("500m", "250m")}


def test_a_typed_block_gains_an_attribute(tmp_path):
    after = texts(attempt(tmp_path, TYPED, settings=[f"{SELECTOR}=on-demand"]))["main.tf"]
    assert '= { "karpenter.sh/capacity-type" = "on-demand" }' in after.partition("node_selector")[2]


def test_a_typed_block_loses_a_request(tmp_path):
    after = TYPED.replace('cpu = "500m", ', "")
    assert texts(attempt(tmp_path, TYPED, settings=[], unset=[CPU])) == {"main.tf": after}


def test_a_budget_in_a_heredoc_changes_its_field(tmp_path):
    result = attempt(
        tmp_path, kubectl(heredoc(BUDGET)), BUDGET, ["spec.maxUnavailable=1"], ["spec.minAvailable"]
    )
    after = BUDGET.replace("  minAvailable: 2\n", "") + "  maxUnavailable: 1\n"
    assert texts(result) == {"main.tf": kubectl(heredoc(after))}


def test_a_request_that_only_terraform_knows_is_refused(tmp_path):
    refused(attempt(tmp_path, TYPED.replace('"500m"', "var.cpu")), "unreadable-source")


def test_force_new_is_refused_for_a_workload_too(tmp_path):
    refused(attempt(tmp_path, kubectl(heredoc(BASKET), "  force_new = true\n")), "recreates-pool")


OVERRIDE = 'resources = { requests = { cpu = "250m" } }'


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ('  set {\n    name  = "resources.requests.cpu"\n    value = "500m"\n  }\n', '"250m"'),
        ("  values = [yamlencode({ tag = 1 })]\n", f"{{ tag = 1, {OVERRIDE} }}"),
        (
            "  values = [<<-END\n    tag: 1\n  END\n  ]\n",
            "    resources:\n      requests:\n        cpu: 250m\n",
        ),
        ("", f"values = [yamlencode({{ {OVERRIDE} }})]"),
    ],
    ids=["set", "object", "heredoc", "no values"],
)
def test_a_release_is_given_the_value_and_its_chart_is_left_alone(tmp_path, before, after):
    changed = texts(attempt(tmp_path, release(before), **BY_HELM))
    assert [*changed] == ["main.tf"]
    assert after in changed["main.tf"]


def test_karpenters_own_release_gets_its_gate(tmp_path):
    text = release(
        '  values = [yamlencode({ settings = { clusterName = "x" } })]\n',
        '"oci://example.com/x/karpenter"',
    )
    after = text.replace('"x" }', '"x", featureGates = { spotToSpotConsolidation = true } }')
    assert texts(attempt(tmp_path, text, KARPENTER, GATE, **BY_HELM), verified=False) == {
        "main.tf": after
    }


@pytest.fixture
def through_argo_cd(tmp_path):
    def run(text):
        files = FILES | {"stack/main.tf": text, "staging.json": deployer("staging", path="chart")}
        return edit(
            tmp_path, files, [live(), deployer(path="chart", helm={"values": "x"})], SMALLER
        )

    return run


def test_an_application_that_terraform_makes_gains_a_value(through_argo_cd):
    after = APPLICATION.replace("var.tag", f"var.tag, {OVERRIDE}")
    assert texts(through_argo_cd(APPLICATION)) == {"stack/main.tf": after}


def test_an_application_that_terraform_makes_for_several_environments_is_shared(through_argo_cd):
    text = APPLICATION.replace("var.tag", "var.environment") + 'variable "environment" {}\n'
    refused(through_argo_cd(text), "shared-source")

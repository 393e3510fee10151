"""Small repositories around one Deployment, for tests of where its edit goes."""

from bot.model.edits import Refusal
from bot.model.errors import InputError
from renderers.yaml_splice import load
from tests.sources.cases import ORIGIN, POOL
from tests.sources.objects import (
    BARE,
    BASKET,
    CHART,
    RESOURCES,
    deployer,
    edit,
    live,
)

VALUES = f"replicaCount: 2\n{RESOURCES}"
TEMPLATE = BARE + "          resources:\n            {{- toYaml .Values.resources | nindent 12 }}\n"
POOLS = (
    "{{- range $name, $pool := .Values.pools }}\n---\n"
    + POOL.replace("general", "{{ $name }}").replace("[4xlarge]", "{{ toJson $pool.sizes }}")
    + "{{- end }}\n"
)
PROD = deployer(path="chart", helm={"valueFiles": ["values-prod.yaml"]})
BASE = {"base/kustomization.yaml": "resources: [deploy.yaml]\n", "base/deploy.yaml": BASKET}
OVERLAY = "resources:\n  - ../base\n"
OVERLAYS = BASE | {f"{name}/kustomization.yaml": OVERLAY for name in ("prod", "staging")}
BY_HELM = {
    "app": None,
    "annotations": {
        "meta.helm.sh/release-name": "basket",
        "meta.helm.sh/release-namespace": "shop",
    },
}
RELEASE = """\
resource "helm_release" "basket" {
  name      = "basket"
  namespace = "shop"
  chart     = "${path.module}/../chart"
  values    = [file("${path.module}/values.yaml")]
  %s
}
"""
GIT = {
    "apiVersion": "source.toolkit.fluxcd.io/v1",
    "kind": "GitRepository",
    "metadata": {"name": "infra", "namespace": "flux-system"},
    "spec": {"url": ORIGIN, "ref": {"branch": "main"}},
}
SOURCE = {"kind": "GitRepository", "name": "infra", "namespace": "flux-system"}
BY_FLUX = {
    "kustomize.toolkit.fluxcd.io/name": "apps",
    "kustomize.toolkit.fluxcd.io/namespace": "flux-system",
}


def chart(template=TEMPLATE, values=VALUES):
    return {
        "chart/Chart.yaml": CHART,
        "chart/values.yaml": values,
        "chart/templates/a.yaml": template,
    }


def elsewhere(*value_files):
    found = deployer()
    helm = {"valueFiles": [f"$git/{path}" for path in value_files or ["prod.yaml"]]}
    pinned = {"repoURL": "https://charts.example.com", "chart": "basket", "targetRevision": "1.0.0"}
    del found["spec"]["source"]
    found["spec"]["sources"] = [pinned | {"helm": helm}, {"repoURL": ORIGIN, "ref": "git"}]
    return found


def flux(**spec):
    return {
        "apiVersion": "kustomize.toolkit.fluxcd.io/v1",
        "kind": "Kustomization",
        "metadata": {"name": "apps", "namespace": "flux-system"},
        "spec": {"path": "./prod", "sourceRef": SOURCE, "targetNamespace": "shop"} | spec,
    }


def edit_in_flux_release(root, values, settings, unset=(), **spec):
    release = {
        "apiVersion": "helm.toolkit.fluxcd.io/v2",
        "kind": "HelmRelease",
        "metadata": {"name": "basket", "namespace": "shop", "labels": BY_FLUX},
        "spec": {
            "chart": {"spec": {"chart": "./chart", "sourceRef": SOURCE}},
            "values": load(RESOURCES)[0],
        }
        | spec,
    }
    labels = {"helm.toolkit.fluxcd.io/name": "basket", "helm.toolkit.fluxcd.io/namespace": "shop"}
    files = chart(values=values) | {"prod/release.yaml": release, "clusters/prod/apps.yaml": flux()}
    return edit(
        root, files, [live(labels=labels, **BY_HELM), release, flux(), GIT], settings, unset
    )


def paths(result):
    return [change.path for change in getattr(result, "files", ())]


def is_promised(result):
    return not isinstance(result, Refusal) and result.verified and not result.held_back


def assert_rejected(*arguments, **more):
    try:
        result = edit(*arguments, **more)
    except InputError:
        return
    assert isinstance(result, Refusal), result

"""The marks that deploy tools leave, and the objects that those lead to."""

import re
from collections.abc import Iterable

from msgspec.structs import replace

from bot.cluster.schema import Metadata, only
from bot.model.gitops import (
    ARGO_INSTANCE_LABELS,
    ARGO_TRACKING_ID,
    ArgoApplication,
    DeployMarks,
    FluxKustomization,
    FluxRelease,
    FluxSource,
)
from bot.model.report import ClusterReport

_Deployer = ArgoApplication | FluxKustomization | FluxRelease

_ANNOTATIONS = {
    ARGO_TRACKING_ID,
    "argocd.argoproj.io/installation-id",
    "meta.helm.sh/release-name",
    "meta.helm.sh/release-namespace",
}
_LABELS = {
    *ARGO_INSTANCE_LABELS,
    "app.kubernetes.io/managed-by",
    "helm.sh/chart",
    "helm.toolkit.fluxcd.io/name",
    "helm.toolkit.fluxcd.io/namespace",
    "kustomize.toolkit.fluxcd.io/name",
    "kustomize.toolkit.fluxcd.io/namespace",
}
_THIS_CLUSTER = ("", "in-cluster", "https://kubernetes.default.svc")
_CREDENTIALS = re.compile(r"(?<=://)[^?#]*@")


def deploy_marks(metadata: Metadata) -> DeployMarks:
    managers = {entry.manager for entry in metadata.managed_fields if not entry.subresource}
    return DeployMarks(
        only(_ANNOTATIONS, metadata.annotations),
        only(_LABELS, metadata.labels),
        tuple(sorted(managers)),
    )


def without_credentials(url: str) -> str:
    return _CREDENTIALS.sub("", url).partition("?")[0] if "://" in url else url


def with_relevant_deployers(report: ClusterReport) -> ClusterReport:
    """Only the Argo CD and Flux objects that deploy a pool, or that deploy one of those.

    Applications for other clusters stay too: one of them may read the same file.
    """
    candidates: list[_Deployer] = [
        *report.applications,
        *report.flux_kustomizations,
        *report.flux_releases,
    ]
    marks = [each.marks for each in report.node_pools] + [
        each.marks for each in report.node_classes
    ]
    kept: list[_Deployer] = []
    while found := [each for each in candidates if _deploys_any(each, marks)]:
        kept += found
        candidates = [each for each in candidates if each not in found]
        marks = [each.marks for each in found]
    sources = {each.source for each in kept if not isinstance(each, ArgoApplication)}
    return replace(
        report,
        applications=tuple(
            each
            for each in report.applications
            if each in kept or each.destination_cluster not in _THIS_CLUSTER
        ),
        flux_kustomizations=tuple(each for each in report.flux_kustomizations if each in kept),
        flux_releases=tuple(each for each in report.flux_releases if each in kept),
        flux_repositories=tuple(
            each
            for each in report.flux_repositories
            if FluxSource("GitRepository", each.namespace, each.name) in sources
        ),
    )


def _deploys_any(deployer: _Deployer, marks: Iterable[DeployMarks]) -> bool:
    return any(deployer.is_named_by(each) for each in marks)

"""The marks that deploy tools leave, and the objects that those lead to."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from bot.cluster.schema import Metadata, only
from bot.model.gitops import (
    ARGO_INSTANCE_LABELS,
    ARGO_TRACKING_ID,
    ArgoApplication,
    Deployers,
    DeployMarks,
    FluxKustomization,
    FluxRelease,
    FluxSource,
)
from bot.model.report import ClusterReport

_Deployer = ArgoApplication | FluxKustomization | FluxRelease
_Name = tuple[str, str | None, str | None]  # the tool, a namespace and a name

_ANNOTATIONS = {
    ARGO_TRACKING_ID,
    "argocd.argoproj.io/hook",
    "argocd.argoproj.io/installation-id",
    "argocd.argoproj.io/sync-options",
    "helm.sh/hook",
    "kustomize.toolkit.fluxcd.io/force",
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
    """Keep the Argo CD and Flux objects that deploy something which can be edited.

    Those of the pools stay in their fields, with the Applications for other clusters, one of which
    may read the same file. The rest go to `other_deployers`.
    """
    deployers: list[_Deployer] = [
        *report.applications,
        *report.flux_kustomizations,
        *report.flux_releases,
    ]
    pool_marks = [pool.marks for pool in report.node_pools]
    pool_marks += [node_class.marks for node_class in report.node_classes]
    of_pools = _deploying(pool_marks, deployers)
    of_pools |= {
        id(application)
        for application in report.applications
        if application.destination_cluster not in _THIS_CLUSTER
    }
    first = _only(of_pools, report)
    others = _only(_deploying(_other_marks(report), deployers) - of_pools, report)
    return replace(
        report,
        applications=first.applications,
        flux_kustomizations=first.flux_kustomizations,
        flux_releases=first.flux_releases,
        flux_repositories=first.flux_repositories,
        other_deployers=others,
    )


def _other_marks(report: ClusterReport) -> Iterator[DeployMarks]:
    yield from filter(None, (workload.marks for workload in report.workloads))
    yield from filter(None, (budget.marks for budget in report.disruption_budgets))
    yield from filter(None, (autoscaler.marks for autoscaler in report.horizontal_autoscalers))
    yield from (node_class.marks for node_class in report.auto_mode_classes)


def _deploying(marks: Iterable[DeployMarks], deployers: Iterable[_Deployer]) -> set[int]:
    """Return the `id` of each deployer that the marks name, and of those that deploy it in turn."""
    by_name: dict[_Name, list[_Deployer]] = defaultdict(list)
    for deployer in deployers:
        for name in _names_of(deployer):
            by_name[name].append(deployer)
    found, waiting = set(), list(marks)
    while waiting:
        for name in _names_in(waiting.pop()):
            for deployer in by_name.pop(name, ()):
                found.add(id(deployer))
                waiting.append(deployer.marks)
    return found


def _names_of(deployer: _Deployer) -> list[_Name]:
    if isinstance(deployer, ArgoApplication):
        return [("argo", None, instance) for instance in deployer.instance_names()]
    controller = "helm" if isinstance(deployer, FluxRelease) else "kustomize"
    return [(controller, deployer.namespace, deployer.name)]


def _names_in(marks: DeployMarks) -> Iterator[_Name]:
    tracked = marks.annotations.get(ARGO_TRACKING_ID, "").partition(":")[0]
    for instance in filter(None, (tracked, *map(marks.labels.get, ARGO_INSTANCE_LABELS))):
        yield "argo", None, instance
    for controller in ("helm", "kustomize"):
        yield controller, *marks.flux_owner(controller)


def _only(ids: set[int], report: ClusterReport) -> Deployers:
    """Return these deployers of the report, with the repositories that they read."""
    kustomizations = tuple(found for found in report.flux_kustomizations if id(found) in ids)
    releases = tuple(found for found in report.flux_releases if id(found) in ids)
    sources = {found.source for found in kustomizations} | {found.source for found in releases}
    return Deployers(
        applications=tuple(found for found in report.applications if id(found) in ids),
        flux_kustomizations=kustomizations,
        flux_releases=releases,
        flux_repositories=tuple(
            repository
            for repository in report.flux_repositories
            if FluxSource("GitRepository", repository.namespace, repository.name) in sources
        ),
    )

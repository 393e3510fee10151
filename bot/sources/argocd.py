"""From the Argo CD Application that claims a pool to the manifests that define it."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from bot.model.edits import RepositoryName
from bot.model.gitops import ArgoApplication, ArgoSource
from bot.model.karpenter import NodePool
from bot.model.report import ClusterReport
from bot.model.text import code
from bot.sources.applications import named_revision, selects
from bot.sources.files import KUSTOMIZATIONS, Files
from bot.sources.manifests import Manifest, manifests_of
from bot.sources.marks import Tracking, tracking_of
from bot.sources.patterns import words
from bot.sources.readers import Readers
from bot.sources.refusals import Code, Place, Refused, Tool, unsupported

_OWN_CLUSTER = ("in-cluster", "https://kubernetes.default.svc")
_SKIP_DIRECTIVE = "+argocd:skip-file-rendering"


def application_of(
    tracking: Tracking, report: ClusterReport, repositories: Sequence[Files]
) -> ArgoApplication:
    """The live Application or else, as when it lives in a hub cluster, the one in Git."""
    found = [application for application in report.applications if tracking.names(application)]
    found = found or _in_git(tracking, report, repositories)
    if len(found) == 1:
        return found[0]
    name, cure = code(tracking.instance), "Add the live Application to the cluster's report."
    if found:
        cause = f"The pool's Application is {name}, and {len(found)} have that name."
        raise Refused(Code.AMBIGUOUS, f"{cause} {cure}")
    cause = f"The pool's Application, {name}, is in neither the report nor a plain manifest."
    raise Refused(Code.NOT_FOUND, f"{cause} {cure}")


def live_applications(report: ClusterReport, pool: NodePool) -> list[ArgoApplication]:
    try:
        tracking = tracking_of(pool)
    except Refused:
        return []
    return [a for a in report.applications if tracking and tracking.names(a)]


def manifests_deployed(
    name: str, application: ArgoApplication, repositories: Sequence[Files]
) -> list[Manifest]:
    """A source that we cannot edit matters only if no other source has the pool."""
    found: list[Manifest] = []
    obstacles = []
    for source in application.sources:
        if source.path or source.chart:  # one with only a `ref` deploys nothing
            try:
                files = _checkout_of(source, application, repositories)
                paths = sorted(set(_deployed_paths(source, application, files)))
            except Refused as obstacle:
                obstacles.append(obstacle)
            else:
                found += manifests_of(name, files, paths)
    if found:
        return [manifest for manifest in found if _SKIP_DIRECTIVE not in manifest.text]
    if obstacles:
        raise min(obstacles, key=lambda obstacle: obstacle.code is Code.UNSUPPORTED)
    return []


def _in_git(
    tracking: Tracking, report: ClusterReport, repositories: Sequence[Files]
) -> list[ArgoApplication]:
    found = []
    for files in repositories:
        readers = Readers(files, report)
        for declared in readers.applications:
            application = declared.application
            if (
                declared.is_known
                and tracking.names(application)
                and _may_target(application, report)
            ):
                if overlay := next(readers.kustomizations(declared.place.path), None):
                    evidence = (
                        f"its Application is not in the report, and {overlay.place} builds it"
                    )
                    raise unsupported(Tool.KUSTOMIZE, evidence)
                found.append(application)
    distinct = [application for i, application in enumerate(found) if application not in found[:i]]
    return [a for a in distinct if a.destination_cluster == report.cluster] or distinct


def _may_target(application: ArgoApplication, report: ClusterReport) -> bool:
    """Another cluster's Application can have the same name, and deploy the same values."""
    destination = application.destination_cluster
    if destination in _OWN_CLUSTER:
        return "Application" not in report.kinds  # or else the report would have it
    if "://" in destination or not report.cluster:
        return True
    theirs, ours = words(destination), words(report.cluster)
    return theirs <= ours or ours <= theirs


def _checkout_of(
    source: ArgoSource, application: ArgoApplication, repositories: Sequence[Files]
) -> Files:
    subject = f"The Application {code(application.name)}"
    if source.chart:
        raise unsupported(Tool.HELM, f"its Application installs the chart {code(source.chart)}")
    repository = RepositoryName.from_url(source.repo_url)
    clones = [f for f in repositories if repository and f.checkout.repository == repository]
    if not clones:
        cause = f"{subject} reads {code(source.repo_url)}, which is the origin of no checkout here."
        raise Refused(Code.OTHER_REPOSITORY, cause)
    known = clones[0].checkout
    revision = named_revision(source) or known.default_branch
    if revision not in known.branches:
        raise Refused(
            Code.PINNED,
            f"{subject} is pinned to {code(revision)}, which is not a known branch, so a merge "
            "would deploy nothing. Move the pin after the change.",
        )
    if files := next((clone for clone in clones if clone.checkout.branch == revision), None):
        return files
    cause = f"{subject} follows {code(revision)}, but the checkout is on {code(known.branch)}."
    raise Refused(Code.OTHER_BRANCH, cause)


def _deployed_paths(
    source: ArgoSource, application: ArgoApplication, files: Files
) -> Iterator[str]:
    folder = files.resolve(source.path)
    if folder is None:
        cause = f"The Application's path, {code(source.path)}, leads outside the repository."
        raise Refused(Code.NOT_FOUND, cause)
    _check_is_directory(source, application, files, folder)
    source = replace(source, path=folder or ".")
    yield from (path for path in files.declaring("NodePool") if selects(source, path))
    yield from (target for link, target in files.links.items() if selects(source, link))


def _check_is_directory(
    source: ArgoSource, application: ArgoApplication, files: Files, folder: str
) -> None:
    """Argo CD picks its tool from the Application's settings, or else from the folder's files."""
    for tool, is_set, names in (
        (Tool.HELM, source.helm is not None, ("Chart.yaml",)),
        (Tool.KUSTOMIZE, source.kustomize, KUSTOMIZATIONS),
        (Tool.PLUGIN, source.plugin, ()),
    ):
        if is_set or files.first_in(folder, *names):
            evidence = (
                f"the Application {code(application.name)} builds {code(source.path)} with it"
            )
            raise unsupported(tool, evidence)
    overrides = (".argocd-source.yaml", f".argocd-source-{application.name}.yaml")
    if override := files.first_in(folder, *overrides):
        cause = (
            f"{Place(override)} overrides the Application's source, and nodeopt does not read it."
        )
        raise Refused(Code.UNSUPPORTED, cause)

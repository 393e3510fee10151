"""What the marks on a live object say of the tool that deploys it."""

from bot.model.gitops import (
    ARGO_INSTANCE_LABELS,
    ARGO_TRACKING_ID,
    ArgoApplication,
    ArgoHelm,
    ArgoSource,
    DeployMarks,
    FluxKustomization,
    FluxRelease,
)
from bot.model.report import ClusterReport
from bot.sources.deployers.deployed import Deployer
from bot.sources.files import clean
from bot.sources.names import OWN_CLUSTER
from bot.sources.patterns import may_equal

RELEASE_NAME = "meta.helm.sh/release-name"


def deployers_of(marks: DeployMarks, report: ClusterReport) -> list[Deployer]:
    live: list[Deployer] = [*report.flux_releases, *report.flux_kustomizations]
    return [deployer for deployer in (*live, *report.applications) if points_to(marks, deployer)]


def points_to(marks: DeployMarks, deployer: Deployer) -> bool:
    """Tell whether the marks name this deployer.

    The strongest mark decides. In Git, a deployer's namespace is often left out.
    """
    for controller, kind in (("helm", FluxRelease), ("kustomize", FluxKustomization)):
        namespace, name = marks.flux_owner(controller)
        if name:
            is_there = deployer.namespace in ("", namespace) or not namespace
            return isinstance(deployer, kind) and deployer.name == name and is_there
    instance = _instance(marks)
    if not instance or not isinstance(deployer, ArgoApplication):
        return False
    bare = instance if deployer.namespace else instance.rpartition("_")[2]
    return deployer.answers_to(bare) or may_equal(deployer.name, bare)


def deployer_name(marks: DeployMarks) -> str | None:
    """Return the name of the Argo CD or Flux object that surely deploys it.

    A label alone proves nothing, since charts set labels too.
    """
    flux = marks.flux_owner("helm")[1] or marks.flux_owner("kustomize")[1]
    is_argo = ARGO_TRACKING_ID in marks.annotations or is_managed_by(marks, "argocd")
    return flux or (_instance(marks) if is_argo else None)


def release_of(marks: DeployMarks) -> tuple[str | None, str | None]:
    """Return the name and namespace that a chart was probably rendered with."""
    tracked = marks.annotations.get(ARGO_TRACKING_ID, "").rpartition(":")[2].partition("/")[0]
    name = marks.annotations.get(RELEASE_NAME) or (_instance(marks) or "").rpartition("_")[2]
    return name or None, marks.annotations.get("meta.helm.sh/release-namespace") or tracked or None


def installed_release(marks: DeployMarks) -> str | None:
    """Return the name of the Helm release that installed it. Argo CD installs none."""
    return None if ARGO_TRACKING_ID in marks.annotations else marks.annotations.get(RELEASE_NAME)


def is_from_helm(marks: DeployMarks) -> bool:
    return marks.labels.get("app.kubernetes.io/managed-by") == "Helm"


def is_managed_by(marks: DeployMarks, *tools: str) -> bool:
    return any(tool in manager.lower() for manager in marks.managers for tool in tools)


def may_be(written: Deployer, live: Deployer) -> bool:
    """Tell whether a deployer in Git can be the source of a live one."""
    if not may_equal(written.name, live.name) or written.namespace not in ("", live.namespace):
        return False
    if isinstance(written, ArgoApplication) and isinstance(live, ArgoApplication):
        theirs, ours = written.destination_cluster, live.destination_cluster
        return (
            (may_equal(theirs, ours) or {theirs, ours} <= {*OWN_CLUSTER})
            and len(written.sources) == len(live.sources)
            and all(map(_is_same_source, written.sources, live.sources))
        )
    if isinstance(written, FluxKustomization) and isinstance(live, FluxKustomization):
        return may_equal(clean(written.path), clean(live.path))
    if isinstance(written, FluxRelease) and isinstance(live, FluxRelease):
        return (written.chart, written.values_files) == (live.chart, live.values_files)
    return False


def _is_same_source(written: ArgoSource, live: ArgoSource) -> bool:
    theirs, ours = ((source.helm or ArgoHelm()).value_files for source in (written, live))
    return (
        may_equal(clean(written.path), clean(live.path))
        and len(theirs) == len(ours)
        and all(map(may_equal, theirs, ours))
    )


def _instance(marks: DeployMarks) -> str | None:
    if tracked := marks.annotations.get(ARGO_TRACKING_ID):
        return tracked.partition(":")[0]
    labels = () if RELEASE_NAME in marks.annotations else ARGO_INSTANCE_LABELS
    return next(filter(None, map(marks.labels.get, labels)), None)

"""Edit a pool where it is defined, or say why not.

The steps are the same for every format: follow the live pool's marks to its definitions, take the
one that equals it, make sure that nothing else reads or writes that file, edit, and prove.
"""

from collections.abc import Sequence

from bot.model.changes import Change, apply_changes
from bot.model.edits import Checkout, Edit, Refusal, RepositoryName
from bot.model.gitops import ArgoApplication
from bot.model.karpenter import NodePool
from bot.model.report import ClusterReport
from bot.model.text import code
from bot.sources import argocd, terraform, unmarked
from bot.sources.applications import named_revision
from bot.sources.fields import faults_in
from bot.sources.files import KUSTOMIZATIONS, Files, folder_of
from bot.sources.generated import check_handwritten
from bot.sources.manifests import Manifest
from bot.sources.marks import is_from_helm, tracking_of
from bot.sources.nearest import nearest
from bot.sources.proof import differences
from bot.sources.readers import Readers
from bot.sources.refusals import Code, Refused, Tool, unsupported


def edit_pool(
    report: ClusterReport, pool: str, changes: Sequence[Change], checkouts: Sequence[Checkout]
) -> Edit | Refusal:
    """Never writes. A checkout may be a plain folder of a repository's files."""
    repositories = [Files(checkout) for checkout in checkouts]
    try:
        if not report.node_pool(pool) and any(n.node_group == pool for n in report.nodes):
            return terraform.edit_node_group(report, pool, changes, repositories)
        return _edit(report, _live_pool(report, pool), changes, repositories)
    except Refused as refused:
        place = refused.place or nearest(report, pool, repositories)
        where = f" The nearest definition is at {place}." if place else ""
        return Refusal(refused.code.value, f"{refused}{where} {_by_hand(changes)}".rstrip())


def deployed_revisions(report: ClusterReport, repository: RepositoryName) -> frozenset[str]:
    """The branches, tags and commits that the pools' live Applications name."""
    return frozenset(
        revision
        for pool in report.node_pools
        for application in argocd.live_applications(report, pool)
        for source in application.sources
        if RepositoryName.from_url(source.repo_url) == repository
        and (revision := named_revision(source))
    )


def _edit(
    report: ClusterReport, live: NodePool, changes: Sequence[Change], repositories: Sequence[Files]
) -> Edit:
    if fault := next(faults_in(changes, live.spec, report.karpenter), None):
        raise Refused(Code.INVALID, f"The change would break the pool: {fault}.")
    if not argocd.live_applications(report, live) and (
        edit := terraform.edit_node_pool(report, live, changes, repositories)
    ):
        return edit
    if tracking := tracking_of(live):
        owner = argocd.application_of(tracking, report, repositories)
        found = argocd.manifests_deployed(live.name, owner, repositories)
        manifest = _equal_to_live(_only(found, owner), live, changes)
        how = f"The Argo CD Application {code(owner.name)} deploys the pool from {manifest.place}."
        if owner not in report.applications:
            how += " That Application is not in the cluster's report, so it was read from Git."
    else:
        owner, found = None, unmarked.manifests_anywhere(live.name, repositories)
        manifest = _equal_to_live(found, live, changes)
        unmarked.check_applied_by_hand(manifest, found, report.cluster)
        how = (
            f"The live pool names no source, and only {manifest.place} equals it. "
            "Nothing shows how this file is deployed: it may have to be applied, and other "
            "clusters may use it."
        )
    readers = Readers(manifest.files, report)
    _check_plain(manifest, readers, owner)
    check_handwritten(manifest.files, manifest.place)
    readers.check_alone(manifest.place, owner)
    files = manifest.edit(changes)
    proof = (
        "Read before the edit, it equals the live pool. Read after, it differs by exactly this "
        "change, and no other object in the file differs."
    )
    message = f"{how} {proof if files else 'It already has these values.'}"
    return Edit(manifest.files.checkout, files, verified=True, message=message)


def _live_pool(report: ClusterReport, name: str) -> NodePool:
    if pool := report.node_pool(name):
        return pool
    if any(node.node_group == name for node in report.nodes):
        cause = (
            f"{code(name)} is a managed node group, and nodeopt cannot edit Terraform or any other "
            "source of one yet."
        )
        raise Refused(Code.UNSUPPORTED, cause)
    raise Refused(Code.NOT_FOUND, f"The report has no NodePool {code(name)}.")


def _only(found: Sequence[Manifest], owner: ArgoApplication) -> Sequence[Manifest]:
    subject = f"The Application {code(owner.name)}"
    if not found:
        raise Refused(Code.NOT_FOUND, f"{subject} deploys no plain manifest of the pool.")
    if len(found) > 1:
        cause = f"{subject} deploys the pool twice, from {found[0].place} and {found[1].place}."
        raise Refused(Code.AMBIGUOUS, cause, found[0].place)
    return found


def _equal_to_live(
    found: Sequence[Manifest], live: NodePool, changes: Sequence[Change]
) -> Manifest:
    """One that already has the change counts too: it may be merged and not yet deployed."""
    if not found:
        raise Refused(Code.NOT_FOUND, "The live pool names no source, and no manifest defines it.")
    specs = (live.spec, apply_changes(live.spec, changes))
    equal = [m for m in found if any(not differences(m.pool.spec, spec) for spec in specs)]
    if len(equal) > 1:
        cause = (
            f"The live pool names no source, and both {equal[0].place} and {equal[1].place} fit."
        )
        raise Refused(Code.AMBIGUOUS, cause, equal[0].place)
    if not equal:
        closest = min(found, key=lambda manifest: len(differences(manifest.pool.spec, live.spec)))
        settings = ", ".join(differences(closest.pool.spec, live.spec))
        cause = f"The manifest and the live pool differ ({settings}). Bring them into line first."
        raise Refused(Code.DRIFTED, cause, closest.place)
    return equal[0]


def _check_plain(manifest: Manifest, readers: Readers, owner: ArgoApplication | None) -> None:
    """A chart's template or a Kustomize base can be valid YAML, and equal the live pool."""
    files, place = manifest.files, manifest.place
    if chart := files.chart_of(place.path):
        raise unsupported(Tool.HELM, f"its file belongs to {code(chart)}", place)
    if is_from_helm(manifest.pool.marks):
        cause = "The file's labels show that Helm wrote it. Change the chart or its values."
        raise Refused(Code.GENERATED, cause, place)
    beside = files.first_in(folder_of(place.path), *KUSTOMIZATIONS)
    naming = (reader.place.path for reader in readers.kustomizations(place.path))
    if kustomization := beside or (None if owner else next(naming, None)):
        raise unsupported(Tool.KUSTOMIZE, f"its file belongs to {code(kustomization)}", place)


def _by_hand(changes: Sequence[Change]) -> str:
    settings = [
        f"{code(c.field)} to {code(c.after if isinstance(c.after, str) else ', '.join(c.after))}"
        for c in changes
    ]
    return f"By hand, set {' and '.join(settings)}." if settings else ""

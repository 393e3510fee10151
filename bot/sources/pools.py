"""Edit a pool where it is defined, or say why not.

The steps are the same for every format: follow the live pool's marks to the units that may own it,
take the one that equals it, find what else reads its files, edit, and prove.
"""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from bot.model.changes import Change
from bot.model.edits import Checkout, Edit, Refusal, RepositoryName
from bot.model.gitops import ArgoApplication, DeployMarks
from bot.model.karpenter import NodePool
from bot.model.report import ClusterReport
from bot.model.text import code
from bot.sources.deployers.deployed import DeployedSource, Deployer
from bot.sources.deployers.flux import live_repository
from bot.sources.deployers.marks import (
    claimant,
    deployers_of,
    is_from_helm,
    is_managed_by,
    without_copied_marks,
)
from bot.sources.deployers.recreation import applier_of, check_updated_in_place
from bot.sources.deployers.remotes import named_revision
from bot.sources.diff.outputs import Outputs
from bot.sources.directories import Directory
from bot.sources.edit import Proved, edit_unit
from bot.sources.edit.generated import check_handwritten
from bot.sources.fields import faults_in
from bot.sources.files import TERRAFORM_SUFFIXES, Files, clean
from bot.sources.formats import terraform
from bot.sources.formats.units import Unit, file_changes
from bot.sources.index.candidates import candidates_for
from bot.sources.index.choice import ambiguous, choose, is_equal, place_of
from bot.sources.index.nearest import nearest
from bot.sources.index.other_tools import terraform_readers
from bot.sources.index.readers import check_alone, other_readers
from bot.sources.index.source_index import SourceIndex
from bot.sources.manifests import Manifest
from bot.sources.mapping import mapping_for
from bot.sources.names import is_foreign, likeness, shared_words
from bot.sources.refusals import Code, Place, Refused
from bot.sources.unreadable import check_no_encrypted_twin, check_none_oversized, unread_definitions

_MAY_FOLLOW_A_GAP = (Code.NOT_FOUND, Code.DRIFTED, Code.SHARED, Code.UNSUPPORTED, Code.UNREADABLE)


def edit_pool(
    report: ClusterReport, pool: str, changes: Sequence[Change], checkouts: Sequence[Checkout]
) -> Edit | Refusal:
    """Never writes. A checkout may be a plain folder of a repository's files."""
    repositories = [Files(checkout) for checkout in checkouts]
    try:
        check_none_oversized(repositories)
        if live := report.node_pool(pool):
            live = replace(live, marks=without_copied_marks(live))
            return _edit_node_pool(report, live, changes, repositories)
        if any(node.node_group == pool for node in report.nodes):
            return terraform.edit_node_group(report, pool, changes, repositories)
        raise Refused(Code.NOT_FOUND, f"The report has no pool {code(pool)}.")
    except Refused as first:
        refused = _with_unread_file(first, repositories)
        place = refused.place or nearest(report, pool, repositories)
        where = f" The nearest definition is at {place}." if place else ""
        return Refusal(refused.code.value, f"{refused}{where} {_by_hand(changes)}".rstrip())


def _with_unread_file(refused: Refused, repositories: Sequence[Files]) -> Refused:
    """Lead with a definition that could not be read, since the search went on without it."""
    if refused.code not in _MAY_FOLLOW_A_GAP:
        return refused
    faults: dict[str, Refused] = {}
    for files in repositories:
        faults |= unread_definitions(files)
    is_named = refused.code is Code.UNREADABLE and any(
        code(path) in str(refused) for path in faults
    )
    if not faults or is_named:
        return refused
    fault = faults[min(faults)]
    return Refused(Code.UNREADABLE, f"{fault} Without that file: {refused}", fault.place)


def deployed_revisions(report: ClusterReport) -> dict[RepositoryName, set[str]]:
    """The repositories that the pools' live deployers read, and theirs in turn, each with the
    branches, tags and commits that they name."""
    found: list[Deployer] = []
    waiting: list[DeployMarks] = [without_copied_marks(pool) for pool in report.node_pools]
    while waiting:
        new = [each for each in deployers_of(waiting.pop(), report) if each not in found]
        found += new
        waiting += (each.marks for each in new)
    revisions: dict[RepositoryName, set[str]] = {}
    for url, revision in (each for deployer in found for each in _remotes(deployer, report)):
        if name := RepositoryName.from_url(url):
            revisions.setdefault(name, set()).update(filter(None, [named_revision(revision)]))
    return revisions


def _remotes(deployer: Deployer, report: ClusterReport) -> Iterator[tuple[str, str]]:
    if isinstance(deployer, ArgoApplication):
        yield from ((source.repo_url, source.revision) for source in deployer.sources)
    elif repository := live_repository(report, deployer.source):
        yield repository.url, repository.revision


def _edit_node_pool(
    report: ClusterReport, live: NodePool, changes: Sequence[Change], repositories: Sequence[Files]
) -> Edit:
    if fault := next(faults_in(changes, live.spec, report.karpenter), None):
        raise Refused(Code.INVALID, f"The change would break the pool: {fault}.")
    if not repositories:
        raise Refused(Code.NOT_FOUND, "There is no repository to look in.")
    index = SourceIndex(report, [live], repositories)
    if not _may_be_terraform(report, live, repositories):
        return _edit_deployment(live, changes, index)
    is_marked = is_managed_by(live.marks, "terraform")
    try:
        edit = terraform.edit_node_pool(report, live, changes, repositories)
    except Refused as refused:
        if is_marked or refused.code not in (Code.DRIFTED, Code.NOT_FOUND):
            raise
        return _edit_instead_of(refused, live, changes, index)
    if edit and not is_marked:
        _check_no_rival(edit, live, changes, index)
    if is_marked and not edit:
        raise Refused(Code.NOT_FOUND, "Terraform manages the pool, but none here defines it.")
    return edit or _edit_deployment(live, changes, index)


def _may_be_terraform(report: ClusterReport, live: NodePool, repositories: Sequence[Files]) -> bool:
    if claimant(live.marks) or deployers_of(live.marks, report):
        return False
    for files in repositories:
        if entry := mapping_for(files, report.cluster, live.name):
            inside = files.under(clean(entry.path))
            return any(path.endswith((*TERRAFORM_SUFFIXES, ".hcl")) for path in inside)
    return True


def _edit_instead_of(
    refusal: Refused, live: NodePool, changes: Sequence[Change], index: SourceIndex
) -> Edit:
    """Terraform has a pool of this name that is not the live one. It may be ours, and drifted."""
    try:
        edit = _edit_deployment(live, changes, index)
    except Refused as second:
        raise (refusal if second.code in (Code.NOT_FOUND, Code.DRIFTED) else second) from None
    cluster = index.report.cluster
    ours = shared_words(" ".join(change.path for change in edit.files), cluster)
    if refusal.place and shared_words(refusal.place.path, cluster) - ours:
        raise refusal
    return edit


def _check_no_rival(
    edit: Edit, live: NodePool, changes: Sequence[Change], index: SourceIndex
) -> None:
    """With no mark, a manifest that equals the pool has as good a claim as Terraform."""
    cluster, paths = index.report.cluster, {change.path for change in edit.files}
    ours = shared_words(" ".join(paths), cluster)
    candidates = candidates_for(live, index)
    for each in candidates.deployments if paths else ():
        is_weaker = is_foreign(each, cluster) or likeness(each, cluster) < ours
        if is_weaker or not each.reads.isdisjoint(paths):
            continue
        if not any(terraform_readers(each)) and is_equal(each, live, changes):
            place = place_of(each, live)
            raise ambiguous(f"Both {code(min(paths))} and {place} fit the live pool.", place)


def _edit_deployment(live: NodePool, changes: Sequence[Change], index: SourceIndex) -> Edit:
    candidates = candidates_for(live, index)
    owner = choose(candidates, live, changes, index.report.cluster)
    if owner.stopped:
        raise owner.stopped
    unit, others = owner.unit, other_readers(owner, index)
    if isinstance(unit, Directory) and (manifest := unit.manifest_of(live.name)):
        proved = _edit_manifest(manifest, changes, others)
    else:
        proved = edit_unit(unit, live, changes, others)
    if proved.files:
        applier, pools = applier_of(owner, live.marks), Outputs()[owner,].objects
        check_updated_in_place(applier, pools, live.name, live.marks, unit.place)
    for change in proved.files:
        check_handwritten(unit.files, Place(change.path))
        if not candidates.is_named:
            check_no_encrypted_twin(unit.files, change.path)
        for above in owner.lineage():
            if above.stopped and change.path in above.reads:
                raise above.stopped
    message = " ".join(filter(None, (_origin(owner, live), candidates.evidence, proved.message)))
    return Edit(unit.files.checkout, proved.files, proved.verified, message)


def _edit_manifest(manifest: Manifest, changes: Sequence[Change], others: Sequence[Unit]) -> Proved:
    if is_from_helm(manifest.pool.marks):
        cause = "The file's labels show that Helm wrote it. Change the chart or its values."
        raise Refused(Code.GENERATED, cause, manifest.place)
    check_handwritten(manifest.files, manifest.place)
    check_alone(manifest.place, others)
    text = manifest.edited(changes)
    files = file_changes(manifest.files, {manifest.place.path: text} if text else {})
    proof = (
        "Read before the edit, it equals the live pool. Read after, it differs by exactly this "
        "change, and no other object in the file differs."
    )
    return Proved(files, True, proof if files else "It already has these values.")


def _origin(owner: DeployedSource, live: NodePool) -> str:
    unit = owner.unit
    source = place_of(owner, live) if isinstance(unit, Directory) else unit.description
    if owner.definition:
        deployer = owner.definition.description
        return f"T{deployer[1:]} deploys the pool from {source}."
    if owner.environment:
        return f"helmfile deploys the pool from {source}, in {code(owner.environment)}."
    return (
        f"The pool comes from {source}. Nothing shows how that is deployed: it may have to be "
        "applied, and other clusters may use it."
    )


def _by_hand(changes: Sequence[Change]) -> str:
    settings = [
        f"{code(c.field)} to {code(c.after if isinstance(c.after, str) else ', '.join(c.after))}"
        for c in changes
    ]
    return f"By hand, set {' and '.join(settings)}." if settings else ""

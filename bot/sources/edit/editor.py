"""The steps of an edit, which are the same for every object and every format.

Follow the live object's marks to the sources that may own it, take the one that equals it, find
what else reads its files, then edit and prove.
"""

import json
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

from bot.model.edits import Checkout, Edit, Refusal
from bot.model.patches import NODE_POOL, Target
from bot.model.report import ClusterReport
from bot.model.requests import EditRequest
from bot.model.text import code, listed
from bot.sources.deployers.deployed import DeployedSource
from bot.sources.deployers.omissions import check_reaches, why_kept
from bot.sources.deployers.recreation import applier_of, check_updated_in_place
from bot.sources.documents import Object, dig
from bot.sources.edit import whole_objects
from bot.sources.edit.account import account_of
from bot.sources.edit.joint import joined, shares_files
from bot.sources.edit.proof import Baseline
from bot.sources.edit.search import EditSearch
from bot.sources.fields import with_changes
from bot.sources.files import Files
from bot.sources.formats.manifests import Directory
from bot.sources.formats.terraform.applied import Applied
from bot.sources.formats.units import Renderable, file_changes
from bot.sources.index.nearest import nearest
from bot.sources.index.ownership import Ownership
from bot.sources.index.readers import other_readers
from bot.sources.index.source_index import SourceIndex
from bot.sources.refusals import Code, Refused, described, not_deployed
from bot.sources.subjects import Subject, subjects_in
from bot.sources.subjects.locate import Match
from bot.sources.subjects.node_groups import superseded_among
from bot.sources.unreadable import (
    check_layers_readable,
    check_no_encrypted_twin,
    check_none_oversized,
    unread_definitions,
)

_MAY_FOLLOW_A_GAP = (Code.NOT_FOUND, Code.DRIFTED, Code.SHARED, Code.UNSUPPORTED, Code.UNREADABLE)


class LocatedRequest(NamedTuple):
    """A request whose source is found, before any text has changed."""

    request: EditRequest
    ownership: Ownership
    match: Match
    search: EditSearch
    others: Sequence[Baseline]  # that read the source's files


class Editor:
    """Edits one cluster's objects in its repositories, each at one commit. It never writes."""

    def __init__(
        self,
        report: ClusterReport,
        checkouts: Sequence[Checkout],
        targets: Iterable[Target],
        earlier: Edit | None = None,
    ) -> None:
        """Open the checkouts, or plain folders, as the `earlier` edit leaves them.

        `targets` are all that will be asked about.
        """
        self._report = report.with_all_deployers()
        self.repositories = [
            Files(checkout, earlier.files if earlier and earlier.checkout == checkout else ())
            for checkout in checkouts
        ]
        targets = list(targets)
        self._subjects = subjects_in(self._report) | superseded_among(targets, self._report)
        wanted = [self._subjects[target] for target in targets if target in self._subjects]
        self._index = SourceIndex(self._report, self.repositories, wanted)
        self._others: dict[tuple[DeployedSource, Target | str], list[Baseline]] = {}
        self._results: dict[str, Edit | Refusal] = {}

    def edit(self, request: EditRequest) -> Edit | Refusal:
        if (key := repr(request)) not in self._results:
            self._results[key] = self._edit_or_refuse(request)
        return self._results[key]

    def _edit_or_refuse(self, request: EditRequest) -> Edit | Refusal:
        try:
            return self.finish(self.start(request))
        except Refused as first:
            refused = self._with_unread_file(first)
            subject = self._subjects.get(request.like or request.target)
            place = refused.place or (subject and nearest(subject, self._index))
            where = f" The nearest definition is at {place}." if place else ""
            advice = "" if refused.code is Code.INVALID else _by_hand(request)
            return Refusal(refused.code.value, f"{refused}{where} {advice}".rstrip())

    def edit_all(self, requests: Sequence[EditRequest]) -> Edit | Refusal:
        """Make one edit of several objects, or refuse them all."""
        joint = self.edit(requests[0])
        for request in requests[1:]:
            if isinstance(joint, Refusal):
                break
            edit = self.edit(request)
            if isinstance(edit, Edit) and shares_files(joint, edit):
                checkouts = [files.checkout for files in self.repositories]
                targets = [request.like or request.target]
                edit = Editor(self._report, checkouts, targets, joint).edit(request)
            joint = joined(joint, edit, request.target)
        return joint

    def ownership_of(self, request: EditRequest) -> Ownership:
        """Return the search for the source of the request's live object. Raises `Refused`."""
        check_none_oversized(self.repositories)
        if not (subject := self._subjects.get(request.like or request.target)):
            missing = described(request.like or request.target)
            raise Refused(Code.NOT_FOUND, f"The report does not have {missing}.")
        if not self.repositories:
            raise Refused(Code.NOT_FOUND, "There is no repository to look in.")
        _check_editable(subject, request)
        return Ownership(subject, self._index, () if request.like else request.changes)

    def start(self, request: EditRequest) -> LocatedRequest:
        """Find what the request is to edit, and who else reads it. Raises `Refused`."""
        if request.like and request.target in self._subjects:
            raise Refused(Code.INVALID, f"The cluster already has {described(request.target)}.")
        ownership = self.ownership_of(request)
        owner, subject = ownership.owner, ownership.subject
        match = ownership.match_in(owner)
        assert isinstance(match, Match)
        if owner.stopped:
            raise owner.stopped
        check_reaches(owner, subject.target, request.changes)
        unit = ownership.unit_of(owner)
        check_layers_readable(unit.files, unit.reads())
        applied = _terraform_of(owner, unit)
        others = self._others_of(owner, subject)
        search = EditSearch(request.target, Baseline(unit), others, applied)
        search.takes_held_back = isinstance(owner.unit, Applied)
        return LocatedRequest(request, ownership, match, search, others)

    def finish(self, started: LocatedRequest) -> Edit:
        """Make the changes that its search does not have yet. Raises `Refused`."""
        request, ownership, match, search, others = started
        owner, subject, unit = ownership.owner, ownership.subject, search.unit
        applied = _terraform_of(owner, unit)
        _carry_out(request, subject, match, search, owner)
        self._check_deployed(search, ownership)
        causes = [unit.why_not_deployed(path) for path in search.edited]
        held_back = (causes[0] or "") if causes and all(causes) else ""
        if request.deletes:
            held_back = held_back or why_kept(unit.render({})[match.position], owner) or ""
        verified = not match.is_by_shape and not any(terraform.is_presumed for terraform in applied)
        message = account_of(ownership, match, search, others)
        if held_back:
            message = f"This edit alone deploys nothing. {held_back} {message}"
        files = file_changes(unit.files, search.edited)
        return Edit(unit.files.checkout, files, verified, message, held_back, bool(others))

    def _check_deployed(self, search: EditSearch, ownership: Ownership) -> None:
        owner, subject = ownership.owner, ownership.subject
        if not search.edited:
            return
        whole = owner.unit
        objects = [*search.objects]
        if isinstance(whole, Directory):
            objects += self._pools_beside(whole, subject)
        check_updated_in_place(applier_of(owner, subject.marks), objects, subject, whole.place)
        for path in search.edited:
            if not ownership.candidates.is_named and owner.is_guess:
                check_no_encrypted_twin(whole.files, path)
            for above in owner.lineage():
                if above.stopped and path in above.reads:
                    raise above.stopped

    def _pools_beside(self, folder: Directory, subject: Subject) -> list[Object]:
        """Return the folder's other pools that a hook or a sync option could delete."""
        marked = (
            folder.about(NODE_POOL, "hook").manifests | folder.about(NODE_POOL, "Force=").manifests
        )
        objects = Directory(folder.files, folder.place, folder.name, marked).render({})
        return [found for found in objects if not subject.is_it(found)]

    def _others_of(self, owner: DeployedSource, subject: Subject) -> list[Baseline]:
        """Return the source's other readers. Its pools share them, and what they render."""
        target = subject.target
        key = (owner, target if target.namespace else target.kind)
        if key not in self._others:
            readers = other_readers(owner, subject, self._index)
            self._others[key] = [
                Baseline(reader) for reader in readers if reader.files is owner.unit.files
            ]
        return self._others[key]

    @cached_property
    def _unread(self) -> dict[str, Refused]:
        return {
            path: why
            for files in self.repositories
            for path, why in unread_definitions(files).items()
        }

    def _with_unread_file(self, refused: Refused) -> Refused:
        """Lead with a definition that could not be read, since the search went on without it."""
        if refused.code not in _MAY_FOLLOW_A_GAP or not self._unread:
            return refused
        if refused.code is Code.UNREADABLE and any(
            code(path) in str(refused) for path in self._unread
        ):
            return refused
        fault = self._unread[min(self._unread)]
        return Refused(Code.UNREADABLE, f"{fault} Without that file: {refused}", fault.place)


def _terraform_of(owner: DeployedSource, unit: Renderable) -> list[Applied]:
    """Return the Terraform that deploys the unit, or that installs its deployer."""
    units = (above.unit for above in owner.lineage())
    return [other for other in units if isinstance(other, Applied) and other.files is unit.files]


def _check_editable(subject: Subject, request: EditRequest) -> None:
    if subject.owner:
        cause = (
            f"A controller makes {subject} from the {subject.owner.kind} "
            f"{code(subject.owner.name)}, and would undo an edit. Change that owner instead."
        )
        raise Refused(Code.GENERATED, cause)
    if "eks" in subject.marks.managers and not subject.marks.annotations:
        cause = f"EKS manages {subject} as an add-on. Change the add-on's configuration values."
        raise Refused(Code.GENERATED, cause)
    if request.deletes and (need := subject.why_needed()):
        raise Refused(Code.INVALID, f"The cluster needs {subject}: {need}.")
    if fault := next(subject.faults(request.changes), None):
        raise Refused(Code.INVALID, f"The change would break {described(request.target)}: {fault}.")


def _carry_out(
    request: EditRequest, subject: Subject, match: Match, search: EditSearch, owner: DeployedSource
) -> None:
    position, changes = match.position, match.changes
    if match.is_by_shape:
        if request.like or request.deletes:
            cause = "The chart is from elsewhere, so only values that it has can be changed."
            raise Refused(Code.UNSUPPORTED, cause, match.place)
        search.change(position, changes)
        return
    before = search.objects[position]
    if isinstance(owner.unit, Directory) and _is_helms_output(before, subject):
        cause = "The file's labels show that Helm wrote it. Change the chart or its values."
        raise Refused(Code.GENERATED, cause, match.place)
    if request.deletes:
        whole_objects.delete(search, position)
        _check_folder_stays(owner, search)
        return
    if request.like:
        position, changes = (
            whole_objects.copy(search, position, request),
            request.changes,
        )
        before = search.objects[position]
    try:
        needed = subject.as_written(before, changes)
        if fault := next(subject.faults_after(before, with_changes(before, needed)), None):
            broken = described(request.target)
            raise Refused(Code.INVALID, f"The change would break {broken}: {fault}.")
    except Refused as refused:
        raise Refused(refused.code, str(refused), match.place) from refused
    search.change(position, needed)


def _check_folder_stays(owner: DeployedSource, search: EditSearch) -> None:
    """Git keeps no empty folder, and a deployer fails on a path that is missing."""
    left = (path for path in owner.unit.files.under(owner.folder) if search.edited.get(path) != "")
    if owner.definition and owner.folder and not any(left):
        cause = f"It is all that {owner.definition.description} deploys. Delete that instead."
        raise not_deployed(cause, owner.unit.place)


def _is_helms_output(found: Object, subject: Subject) -> bool:
    """Tell whether a manifest's labels show that Helm wrote it.

    People keep a workload's labels when they move it out of a chart, but seldom a pool's.
    """
    managed_by = dig(found, "metadata", "labels", "app.kubernetes.io/managed-by")
    return managed_by == "Helm" and (
        not subject.target.namespace or bool(dig(found, "metadata", "labels", "helm.sh/chart"))
    )


def _by_hand(request: EditRequest) -> str:
    steps = (
        [f"copy {described(request.like)} as {code(request.target.name)}"] if request.like else []
    )
    steps += ["delete it"] if request.deletes else []
    for change in request.changes:
        value = change.value
        words = (
            ", ".join(value)
            if isinstance(value, list) and all(isinstance(word, str) for word in value)
            else value
        )
        spelt = code(words if isinstance(words, str) else json.dumps(words))
        steps.append(
            f"remove {code(change.short)}"
            if value is None
            else f"set {code(change.short)} to {spelt}"
        )
    return f"By hand, {listed(steps, len(steps))}." if steps else ""

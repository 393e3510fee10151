"""What to do about one pull request, given what is wanted and what is there. No I/O."""

from enum import StrEnum
from typing import Literal

from bot.github.checks import Check, CheckRun
from bot.github.marks import Marker, edit_id
from bot.model.edits import Proposal
from bot.model.record import Record

REVIEW_CHECK = "nodeopt / review"


class Reason(StrEnum):
    """Why a pull request is left alone."""

    ARCHIVED = "the repository is archived"
    NO_CHANGE = "the source already says so"
    DECLINED = "the same change was closed without being merged"
    MERGED = "the same change was merged"
    NOT_OURS = "someone else has a pull request open from the branch"
    OTHER_BASE = "the open pull request is for another base branch; close it to get a new one"
    EDITED = "a person has changed the branch"
    RACED = "someone else moved the branch first"
    SOURCE_MOVED = "an edited file has changed since it was reviewed"


class PullRequest(Record):
    number: int
    url: str
    state: Literal["open", "closed", "merged"]
    ours: bool
    base: str
    head: str
    marker: Marker | None


class Branch(Record):
    head: str
    edit_id: str | None  # None when the head is a person's commit
    check_run: CheckRun | None


class Actual(Record):
    archived: bool
    source_moved: bool
    branch: Branch | None
    pull_requests: tuple[PullRequest, ...]  # from this repository's branch, newest first

    @property
    def open(self) -> PullRequest | None:
        return next((pull for pull in self.pull_requests if pull.state == "open"), None)


class LeaveAlone(Record):
    reason: Reason
    pull_request: PullRequest | None


class Writes(Record):
    push: bool
    describe: bool  # which opens the pull request when there is none
    check: bool

    def __bool__(self) -> bool:
        return self.push or self.describe or self.check


def review_check(proposal: Proposal) -> Check:
    return Check(
        name=REVIEW_CHECK,
        conclusion="success" if proposal.edit.verified else "neutral",
        title=proposal.check_title,
        summary=proposal.check_summary,
    )


def decide(proposal: Proposal, actual: Actual) -> LeaveAlone | Writes:
    if earlier := _earlier_answer(proposal, actual):
        return LeaveAlone(Reason.MERGED if earlier.state == "merged" else Reason.DECLINED, earlier)
    if reason := _obstacle(proposal, actual):
        return LeaveAlone(reason, actual.open)
    current = _branch_with_edit(proposal, actual)
    return Writes(
        push=current is None,
        describe=actual.open is None or actual.open.marker != Marker.of(proposal),
        check=not (
            current and current.check_run and current.check_run.shows(review_check(proposal))
        ),
    )


def _branch_with_edit(proposal: Proposal, actual: Actual) -> Branch | None:
    branch = actual.branch
    return branch if branch and branch.edit_id == edit_id(proposal.edit) else None


def _earlier_answer(proposal: Proposal, actual: Actual) -> PullRequest | None:
    """The pull request in which a person merged or declined this change, unless one reopened it."""
    change = Marker.of(proposal).change
    current = _branch_with_edit(proposal, actual)
    same = [
        pull
        for pull in actual.pull_requests
        if pull.ours
        # The commit speaks too, since anyone with write access can edit the marker away.
        and (
            (pull.marker and pull.marker.change == change)
            or (current and pull.head == current.head)
        )
    ]
    return same[0] if same and actual.open not in same else None


def _obstacle(proposal: Proposal, actual: Actual) -> Reason | None:
    if actual.archived:
        return Reason.ARCHIVED
    if all(file.before == file.after for file in proposal.edit.files):
        return Reason.NO_CHANGE
    if any(pull.state == "open" and not pull.ours for pull in actual.pull_requests):
        return Reason.NOT_OURS
    if actual.open and actual.open.base != proposal.edit.checkout.branch:
        return Reason.OTHER_BASE
    if _holds_unmerged_work(actual):
        return Reason.EDITED
    return Reason.SOURCE_MOVED if actual.source_moved else None


def _holds_unmerged_work(actual: Actual) -> bool:
    merged = {pull.head for pull in actual.pull_requests if pull.state == "merged"}
    branch = actual.branch
    return branch is not None and branch.edit_id is None and branch.head not in merged

"""Look at one branch's pull request, and carry out what `lifecycle` decides.

The writes are ordered so that a run that stops anywhere is finished by the next.
"""

from collections.abc import Sequence

import structlog
from msgspec.structs import replace

from bot.github import branches, git
from bot.github.app import Repository
from bot.github.checks import find_check_run, write_check_run
from bot.github.comments import say_once
from bot.github.errors import GitHubError
from bot.github.markers import WITHDRAWN, EditId, described, digest, marker, sealed_edit
from bot.model.board import Status, Tick
from bot.model.edits import Proposal
from bot.model.record import Record
from bot.model.settings import PullRequestSettings
from bot.model.text import code, names
from bot.pull_requests import pulls
from bot.pull_requests.lifecycle import (
    REVIEW_CHECK,
    Branch,
    Close,
    NoAction,
    Observed,
    PullRequest,
    Writes,
    review_check,
)
from renderers import replies

_LONGEST_TITLE = 256
_TO_DRAFT = """
mutation($pull: ID!) {
  convertPullRequestToDraft(input: {pullRequestId: $pull}) { clientMutationId }
}
"""

log = structlog.get_logger(__name__)


class _Readiness(Record):
    node_id: str
    draft: bool = False


async def look(
    name: str,
    known: Sequence[PullRequest],
    holder: Repository | None,
    target: tuple[Repository, Proposal] | None,
) -> tuple[Observed, branches.Base | None]:
    """Read the branch `name`, and the base of the proposal in `target`.

    `known` are the branch's pull requests, and `holder` is the repository of the open one.
    """
    if target is None:
        branch = await _read_branch(holder, name) if holder else None
        return Observed(None, branch, tuple(known)), None
    repository, proposal = target
    observed = Observed(repository.id, await _read_branch(holder or repository, name), tuple(known))
    branches.check_in_bounds(repository, proposal)
    base = await branches.read_base(repository, proposal)
    branch, edit = observed.branch, EditId.of(proposal.edit)
    is_behind = branch and branch.edit and branch.edit != edit and branch.edit.lines == edit.lines
    if holder and observed.open and branch and is_behind:
        merges = await pulls.merges_into(holder, observed.open.number, proposal.edit)
        branch = replace(branch, merges_as_wanted=merges)
    moved = any(file.path not in base.modes for file in proposal.edit.files)
    return replace(observed, branch=branch, source_moved=moved), base


async def _read_branch(repository: Repository, name: str) -> Branch | None:
    head = await git.branch_head(repository, name)
    if head is None:
        return None
    commit = await git.read_commit(repository, head)
    return Branch(head, sealed_edit(commit), await find_check_run(repository, head, REVIEW_CHECK))


async def close(repository: Repository, decision: Close) -> NoAction:
    """Close the pull request with the reason. Its branch stays, so that it can be reopened."""
    pull, why = decision.pull, decision.why
    key = f"closed-{digest(pull.head, pull.described, why.status, why.code)}"
    await say_once(repository, pull.number, key, replies.closing(why.reason, why.status))
    title = pull.title[: _LONGEST_TITLE - len(WITHDRAWN)] + WITHDRAWN
    closed = await _update(repository, pull, {"state": "closed", "title": title})
    return NoAction(why.status, why.reason, closed, why.tick)


async def write(
    repository: Repository,
    proposal: Proposal,
    base: branches.Base,
    observed: Observed,
    writes: Writes,
    settings: PullRequestSettings,
) -> NoAction:
    """Carry out the `writes`, and say how the pull request then stands."""
    # GitHub does not reopen a pull request whose branch has moved, so that comes first.
    pull = observed.open or (writes.reopen and await _reopen(repository, writes.reopen))
    head = observed.branch.head if observed.branch else None
    if pull and writes.to_draft:  # before the commit that must not be merged arrives
        await _to_draft(repository, pull)
    if writes.push:
        head = await branches.push(repository, proposal, base, head)
    if head is None:
        return NoAction(Status.HELD, "Someone else moved its branch first.", pull, Tick.RETRY)
    description = described(proposal, repository.id)
    text = {"title": proposal.title, "body": f"{marker(description)}\n\n{proposal.body}"}
    is_new = pull is None
    pull = pull or await _open(repository, proposal, text, settings.draft)
    if writes.introduce:
        await _introduce(repository, pull, settings)
    if writes.check:
        await write_check_run(repository, head, review_check(proposal, pull.number))
    if writes.describe and not is_new:
        await _update(repository, pull, text)
    if writes.describe:
        pull = replace(pull, described=description)
    done = "opened" if is_new else "updated" if observed.open else "reopened"
    return NoAction(Status.OPEN, f"Its pull request was {done}.", pull)


async def _update(repository: Repository, pull: PullRequest, fields: object) -> PullRequest:
    answer = await repository.api.patch(pulls.Pull, "/pulls/{number}", fields, number=pull.number)
    return replace(answer.seen_in(repository), described=pull.described)


async def _reopen(repository: Repository, pull: PullRequest) -> PullRequest | None:
    """Reopen the pull request, or return None if GitHub refuses."""
    fields = {"state": "open", "title": pull.title.removesuffix(WITHDRAWN)}
    try:
        return await _update(repository, pull, fields)
    except GitHubError as error:
        if error.status == 422:
            return None
        raise


async def _to_draft(repository: Repository, pull: PullRequest) -> None:
    """Make the pull request a draft, which only GraphQL can.

    Where the account has no drafts, the description's warning must do.
    """
    found = await repository.api.get(_Readiness, "/pulls/{number}", number=pull.number)
    try:
        if not found.draft:
            await repository.api.mutate(_TO_DRAFT, pull=found.node_id)
    except GitHubError as error:
        if error.transient:
            raise
        log.warning("draft refused", url=pull.url, cause=str(error))


async def _open(
    repository: Repository, proposal: Proposal, text: dict[str, str], always_draft: bool
) -> PullRequest:
    base, draft = proposal.edit.checkout.branch, proposal.draft or always_draft
    fields = {**text, "head": proposal.branch, "base": base, "draft": draft}
    try:
        return (await repository.api.post(pulls.Pull, "/pulls", fields)).seen_in(repository)
    except GitHubError as error:
        # Another run got there first. The next one finds its pull request.
        error.transient |= "already exists" in str(error)
        raise


async def _introduce(
    repository: Repository, pull: PullRequest, settings: PullRequestSettings
) -> None:
    """Add the labels and reviewers, and say on the pull request which GitHub refused.

    Only once, so that a label or a reviewer that a person removes stays off.
    """
    calls: list[tuple[str, str, object]] = []
    if settings.labels:
        labels = f"add the labels {names(settings.labels)}"
        calls.append((labels, "/issues/{number}/labels", {"labels": settings.labels}))
    # One at a time, since GitHub refuses them all for one who has left.
    for name in settings.reviewers:
        organization, _, slug = name.rpartition("/")
        who = {"team_reviewers" if organization else "reviewers": [slug]}
        calls.append((f"ask {code(name)} for a review", "/pulls/{number}/requested_reviewers", who))
    refusals = {}
    for action, path, fields in calls:
        try:
            await repository.api.post(object, path, fields, number=pull.number)
        except GitHubError as error:
            if error.transient:
                raise
            refusals[action] = str(error)
    if refusals:
        has_teams = any("/" in name for name in settings.reviewers)
        text = replies.not_introduced(refusals, has_teams)
        await say_once(repository, pull.number, "not-introduced", text)

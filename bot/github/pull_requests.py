"""Bring one pull request to the wanted state: look, decide, then write.

Everything is read from GitHub each time, so a run that stopped anywhere is finished by the next.
"""

from enum import StrEnum
from typing import Literal

from bot.github import branches, git
from bot.github.app import Repository
from bot.github.checks import find_check_run, write_check_run
from bot.github.errors import GitHubError
from bot.github.lifecycle import (
    REVIEW_CHECK,
    Actual,
    Branch,
    LeaveAlone,
    PullRequest,
    Reason,
    Writes,
    decide,
    review_check,
)
from bot.github.marks import Marker, sealed_edit
from bot.model.edits import Proposal
from bot.model.record import Record


class Action(StrEnum):
    OPENED = "opened"
    UPDATED = "updated"
    UNCHANGED = "unchanged"
    LEFT_ALONE = "left alone"


class SyncResult(Record):
    action: Action
    number: int | None = None  # None when left alone with no pull request to point at
    url: str | None = None
    reason: Reason | None = None  # why it was left alone


class _User(Record):
    login: str


class _Repository(Record):
    id: int


class _End(Record):
    ref: str
    sha: str
    repo: _Repository | None  # None once a fork is deleted


class _Pull(Record):
    number: int
    html_url: str
    state: Literal["open", "closed"]
    merged_at: str | None
    user: _User | None
    body: str | None
    head: _End
    base: _End

    def seen_by(self, bot_login: str) -> PullRequest:
        return PullRequest(
            number=self.number,
            url=self.html_url,
            state="merged" if self.merged_at else self.state,
            ours=self.user == _User(bot_login),
            base=self.base.ref,
            head=self.head.sha,
            marker=Marker.read(self.body or ""),
        )


async def sync_pull_request(repository: Repository, proposal: Proposal) -> SyncResult:
    branches.check_in_bounds(repository, proposal)
    base = await branches.read_base(repository, proposal)
    actual = Actual(
        archived=repository.archived,
        source_moved=any(file.path not in base.modes for file in proposal.edit.files),
        branch=await _read_branch(repository, proposal.branch),
        pull_requests=await _read_pull_requests(repository, proposal.branch),
    )
    decision = decide(proposal, actual)
    if isinstance(decision, LeaveAlone):
        return _result(Action.LEFT_ALONE, decision.pull_request, decision.reason)
    if not decision:
        return _result(Action.UNCHANGED, actual.open)
    return await _write(repository, proposal, base, actual, decision)


async def _read_branch(repository: Repository, name: str) -> Branch | None:
    head = await git.branch_head(repository, name)
    if head is None:
        return None
    commit = await git.read_commit(repository, head)
    return Branch(head, sealed_edit(commit), await find_check_run(repository, head, REVIEW_CHECK))


async def _read_pull_requests(repository: Repository, branch: str) -> tuple[PullRequest, ...]:
    head = f"{repository.full_name.partition('/')[0]}:{branch}"
    pages = repository.api.pages(list[_Pull], "/pulls?state=all&per_page=100{&head}", head=head)
    pulls = [
        pull.seen_by(repository.bot_login)
        async for page in pages
        for pull in page
        # A fork can have a branch of the same name.
        if pull.head.repo == _Repository(repository.id) and pull.head.ref == branch
    ]
    return tuple(pulls)


async def _write(
    repository: Repository, proposal: Proposal, base: branches.Base, actual: Actual, writes: Writes
) -> SyncResult:
    pull, branch = actual.open, actual.branch
    head, check_run = (branch.head, branch.check_run) if branch else (None, None)
    if writes.push:
        head, check_run = await branches.push(repository, proposal, base, head), None
    if head is None:
        return _result(Action.LEFT_ALONE, pull, Reason.RACED)
    if writes.describe:
        pull = await _describe(repository, proposal, pull)
    if writes.check:
        await write_check_run(repository, head, review_check(proposal), check_run)
    return _result(Action.UPDATED if actual.open else Action.OPENED, pull)


async def _describe(
    repository: Repository, proposal: Proposal, existing: PullRequest | None
) -> PullRequest:
    text = {"title": proposal.title, "body": f"{Marker.of(proposal)}\n\n{proposal.body}"}
    if existing:
        await repository.api.patch(Record, "/pulls/{number}", text, number=existing.number)
        return existing
    ends = {"head": proposal.branch, "base": proposal.edit.checkout.branch, "draft": proposal.draft}
    try:
        return (await repository.api.post(_Pull, "/pulls", text | ends)).seen_by(
            repository.bot_login
        )
    except GitHubError as error:
        # Another run got there first. The next one finds its pull request.
        error.transient |= "already exists" in str(error)
        raise


def _result(action: Action, pull: PullRequest | None, reason: Reason | None = None) -> SyncResult:
    return SyncResult(action, pull.number if pull else None, pull.url if pull else None, reason)

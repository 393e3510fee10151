"""Reading pull requests."""

import asyncio
from datetime import datetime
from typing import Literal

from bot.github import git
from bot.github.app import Repository
from bot.github.comments import Author
from bot.github.markers import WITHDRAWN, read_marker
from bot.model.edits import Edit, blob_id
from bot.model.ledger import PullState
from bot.model.record import Record
from bot.pull_requests.lifecycle import PullRequest

MOST_FILES = 3000  # that GitHub lists

# GitHub starts a test merge when it is first asked, and says to ask again.
_MERGE_WAITS_SECONDS = (0, 0.5, 1.5)


class _Repository(Record):
    id: int


class End(Record):
    ref: str
    sha: str
    repo: _Repository | None  # None once a fork is deleted


class Pull(Record):
    number: int
    html_url: str
    title: str
    state: Literal["open", "closed"]
    created_at: datetime
    closed_at: datetime | None
    merged_at: datetime | None
    user: Author | None
    body: str | None
    head: End
    base: End
    mergeable: bool | None = None
    merge_commit_sha: str | None = None

    @property
    def is_from_fork(self) -> bool:
        return self.head.repo != self.base.repo

    def seen_in(self, repository: Repository) -> PullRequest:
        withdrawn = self.title.endswith(WITHDRAWN)
        closed: PullState = "merged" if self.merged_at else "withdrawn" if withdrawn else "declined"
        return PullRequest(
            repository_id=repository.id,
            number=self.number,
            url=self.html_url,
            title=self.title,
            state="open" if self.state == "open" else closed,
            ours=self.user == Author(repository.bot_login),
            base=self.base.ref,
            head=self.head.sha,
            opened_at=self.created_at,
            closed_at=self.merged_at or self.closed_at,
            described=read_marker(self.body or ""),
            is_revived=withdrawn and self.state == "open",
        )


class _File(Record):
    filename: str
    previous_filename: str | None = None


async def read_pull(repository: Repository, number: int) -> Pull:
    return await repository.api.get(Pull, "/pulls/{number}", number=number)


async def pulls_from(repository: Repository, branch: str) -> list[PullRequest]:
    head = f"{repository.full_name.partition('/')[0]}:{branch}"
    pages = repository.api.pages(list[Pull], "/pulls?state=all&per_page=100{&head}", head=head)
    return [
        pull.seen_in(repository)
        async for page in pages
        for pull in page
        if pull.head.ref == branch and not pull.is_from_fork  # anyone can copy a branch's name
    ]


async def changed_paths(repository: Repository, number: int) -> set[str] | None:
    """Return the changed paths, with both names of a moved file. None if GitHub lists only some."""
    pages = repository.api.pages(list[_File], "/pulls/{number}/files?per_page=100", number=number)
    files = [file async for page in pages for file in page]
    paths = {path for file in files for path in (file.filename, file.previous_filename) if path}
    return paths if len(files) < MOST_FILES else None


async def merges_into(repository: Repository, number: int, edit: Edit) -> bool:
    """Tell whether a merge today gives the very bytes that we proved.

    No conflict is not enough: among pools that look alike, a merge can change the wrong one.
    """
    for seconds in _MERGE_WAITS_SECONDS:
        await asyncio.sleep(seconds)
        pull = await read_pull(repository, number)
        if pull.mergeable is not None:
            break
    if not (pull.mergeable and pull.merge_commit_sha):
        return False
    tree = (await git.read_commit(repository, pull.merge_commit_sha)).tree.sha
    for file in edit.files:
        entry = await git.find_entry(repository, tree, file.path)
        wanted = None if file.after is None else blob_id(file.after)
        if (entry.sha if entry else None) != wanted:
            return False
    return True

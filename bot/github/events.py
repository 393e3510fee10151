"""The few things that we take from a delivery. Each is a job's argument, so a stored format.

Deliveries come late, twice or out of order. Apart from what a person asks for, an event only says
where to look again.
"""

import re
from datetime import datetime
from typing import Annotated

from msgspec import Meta

from bot.github.commands import Command, find_command
from bot.github.git import HEADS
from bot.github.webhooks import Delivery, decoded
from bot.model.board import Tick
from bot.model.record import Record
from renderers.ticks import ticked

_MOST_PATHS = 300
_MOST_COMMITS = 2048  # that a delivery lists
_QUEUE_BRANCH = re.compile(rf"{HEADS}gh-readonly-queue/.+/pr-([0-9]{{1,10}})-[0-9a-f]+")


class Where(Record):
    id: Annotated[int, Meta(ge=0, le=2**63 - 1)]  # as the database holds it
    full_name: str


class Commanded(Record, tag="command"):
    repository: Where
    author: str
    at: datetime
    issue: int
    is_pull: bool
    comment: int
    command: Command


class Ticked(Record, tag="tick"):
    repository: Where
    author: str
    at: datetime
    issue: int
    boxes: tuple[tuple[Tick, str], ...]


class Rerun(Record, tag="rerun"):
    """The Recheck button, or GitHub's own Re-run."""

    repository: Where
    author: str
    commit: str


class PullChanged(Record, tag="pull"):
    repository: Where
    author: str
    number: int
    is_open: bool


class Pushed(Record, tag="push"):
    repository: Where
    paths: tuple[str, ...] | None  # None when they are many, or not all listed


class Queued(Record, tag="queued"):
    """A merge queue has made a commit, and waits for the required checks on it."""

    repository: Where
    number: int
    commit: str


class RepositoryChanged(Record, tag="repository"):
    """A repository was renamed, archived, made private, or added to the installation."""

    repository: Where


GitHubEvent = Commanded | Ticked | Rerun | PullChanged | Pushed | Queued | RepositoryChanged


class _User(Record):
    login: str
    type: str = "User"


class _Comment(Record):
    id: int
    body: str
    user: _User | None
    created_at: datetime


class _Issue(Record):
    number: int
    user: _User | None
    updated_at: datetime
    body: str | None = None
    pull_request: Record | None = None


class _InRepository(Record):
    repository: Where
    sender: _User


class _IssueComment(_InRepository):
    comment: _Comment
    issue: _Issue


class _IssueEdit(_InRepository):
    issue: _Issue
    changes: dict[str, dict[str, object]]


class _Checked(Record):
    head_sha: str


class _Check(_InRepository):
    check_run: _Checked | None = None
    check_suite: _Checked | None = None


class _Pull(_InRepository):
    number: int
    changes: dict[str, object] | None = None


class _Commit(Record):
    added: tuple[str, ...] = ()
    modified: tuple[str, ...] = ()
    removed: tuple[str, ...] = ()


class _Push(Record):
    repository: Where
    ref: str
    after: str = ""
    deleted: bool = False
    commits: tuple[_Commit, ...] = ()
    forced: bool = False


class _Installation(Record):
    repositories: tuple[Where, ...] = ()
    repositories_added: tuple[Where, ...] = ()


def events_in(delivery: Delivery) -> list[GitHubEvent]:
    """Return a delivery's events. Whether their author may ask for them is checked later."""
    found: GitHubEvent | None = None
    match delivery.name, delivery.action:
        case "issue_comment", "created":
            found = _commanded(decoded(_IssueComment, delivery.body))
        case "issues", "edited":
            found = _ticked(decoded(_IssueEdit, delivery.body))
        case "check_run" | "check_suite", "rerequested" | "requested_action":
            found = _rerun(decoded(_Check, delivery.body))
        case "pull_request", "opened" | "reopened" | "synchronize" | "closed" | "edited" as action:
            found = _pull_changed(decoded(_Pull, delivery.body), action)
        case "push", _:
            found = _pushed(decoded(_Push, delivery.body))
        case "repository", "renamed" | "transferred" | "archived" | "unarchived" | "privatized":
            found = RepositoryChanged(decoded(_InRepository, delivery.body).repository)
        case "installation" | "installation_repositories", "created" | "added":
            added = decoded(_Installation, delivery.body)
            return list(map(RepositoryChanged, added.repositories + added.repositories_added))
    return [found] if found else []


def _commanded(payload: _IssueComment) -> Commanded | None:
    comment, issue = payload.comment, payload.issue
    if comment.user is None or comment.user.type == "Bot":
        return None
    if (command := find_command(comment.body)) is None:
        return None
    return Commanded(
        repository=payload.repository,
        author=comment.user.login,
        at=comment.created_at,
        issue=issue.number,
        is_pull=issue.pull_request is not None,
        comment=comment.id,
        command=command,
    )


def _ticked(payload: _IssueEdit) -> Ticked | None:
    issue, before = payload.issue, payload.changes.get("body", {}).get("from")
    if payload.sender.type == "Bot" or not isinstance(before, str):
        return None
    boxes = tuple(sorted(ticked(issue.body or "") - ticked(before)))
    author = payload.sender.login
    return (
        Ticked(payload.repository, author, issue.updated_at, issue.number, boxes) if boxes else None
    )


def _rerun(payload: _Check) -> Rerun | None:
    checked = payload.check_run or payload.check_suite
    return Rerun(payload.repository, payload.sender.login, checked.head_sha) if checked else None


def _pull_changed(payload: _Pull, action: str) -> PullChanged | None:
    if action == "edited" and "base" not in (payload.changes or {}):
        return None
    return PullChanged(payload.repository, payload.sender.login, payload.number, action != "closed")


def _pushed(payload: _Push) -> Pushed | Queued | None:
    if queued := _QUEUE_BRANCH.fullmatch(payload.ref):
        return (
            None if payload.deleted else Queued(payload.repository, int(queued[1]), payload.after)
        )
    if not payload.ref.startswith(HEADS) or payload.ref.startswith(f"{HEADS}nodeopt/"):
        return None
    paths = {
        path
        for commit in payload.commits
        for path in (*commit.added, *commit.modified, *commit.removed)
    }
    is_whole = not payload.forced and len(payload.commits) < _MOST_COMMITS
    listed = tuple(sorted(paths)) if is_whole and len(paths) <= _MOST_PATHS else None
    return Pushed(payload.repository, listed)

"""Edits to a repository, and the pull requests that carry them."""

import hashlib
import re
from collections.abc import Mapping, Sequence
from decimal import Decimal
from pathlib import Path
from typing import Literal

from msgspec import field

from bot.model.patches import Target
from bot.model.predictions import Prediction
from bot.model.record import Record
from bot.model.teams import Share, Team

_REPOSITORY_URL = re.compile(
    r"(?:[a-z+]+://)?(?:[^/]*@)?(?P<host>[^/:@]+)(?::\d+(?=/))?[/:]"
    r"/?(?P<owner>[^/]+)/(?P<name>[^/]+?)(?:\.git)?/*"
)


class RepositoryName(Record):
    """A repository's identity, the same for every spelling of its URL."""

    host: str
    owner: str
    name: str

    @classmethod
    def from_url(cls, url: str) -> "RepositoryName | None":
        match = _REPOSITORY_URL.fullmatch(url.strip().lower())
        return cls(match["host"], match["owner"], match["name"]) if match else None

    def __str__(self) -> str:
        return f"{self.owner}/{self.name}"


class ChartAccess(Record):
    """Where charts may be pulled from. Only the server's or the command line's settings say."""

    hosts: tuple[str, ...]
    cache: Path


class Checkout(Record):
    """One branch of a repository, as files on disk."""

    root: Path
    repository: RepositoryName | None  # None without an `origin`
    branch: str
    default_branch: str
    branches: frozenset[str]  # a revision that is none of these is a tag or a commit
    commit: str | None = None
    charts: ChartAccess | None = None  # for those that its deployers take from elsewhere


class FileChange(Record):
    path: str  # from the repository's root, with forward slashes
    # The whole file, line ends and byte-order mark as they are. None where it is absent.
    before: bytes | None
    after: bytes | None


def blob_id(content: bytes) -> str:
    """Return git's name for a file with this content."""
    return hashlib.sha1(b"blob %d\0" % len(content) + content, usedforsecurity=False).hexdigest()


class Version(Record):
    """A file as one commit has it."""

    content: bytes
    is_link: bool = False  # to the path in `content`


class Changeset(Record):
    """A person's change. Both sides name each changed path, with None where it is absent."""

    before: Mapping[str, Version | None]
    after: Mapping[str, Version | None]

    @classmethod
    def of(cls, files: Sequence[FileChange]) -> "Changeset":
        def version(content: bytes | None) -> Version | None:
            return None if content is None else Version(content)

        return cls(
            {file.path: version(file.before) for file in files},
            {file.path: version(file.after) for file in files},
        )


class Edit(Record):
    checkout: Checkout
    files: tuple[FileChange, ...]  # none when the source already says so
    verified: bool
    message: str  # how the owner was found, and what was and was not proved
    held_back: str = ""  # why a merge of it alone deploys nothing, and the cure
    has_other_readers: bool = False  # Git shows that more is deployed from the source's files


class Refusal(Record):
    code: str
    message: str  # the cause, the nearest file and line, and the change to make by hand


class WorkloadSource(Record):
    """What trying an edit has shown of a workload, a budget or an HPA."""

    refusal: str = ""  # Markdown: why it cannot be edited, and the change to make by hand
    team: Team = Team()
    is_merged: bool = False  # the source has the edit, and the cluster has not yet


WorkloadSources = Mapping[Target, WorkloadSource]


class Annotation(Record):
    """A note beside some lines of a commit. GitHub shows it as plain text."""

    path: str
    first_line: int
    last_line: int
    level: Literal["notice", "warning", "failure"]
    title: str
    message: str


class Proposal(Record):
    """A pull request as it should be."""

    edit: Edit
    prediction: Prediction
    branch: str  # under `nodeopt/`; the same for a proposal on every day
    title: str
    body: str
    commit_message: str
    check_title: str
    check_summary: str
    annotations: tuple[Annotation, ...] = ()
    draft: bool = False
    others: Mapping[str, Prediction] = field(default_factory=dict)  # by cluster, if it is joint

    @property
    def stake(self) -> Decimal:
        """The saving that the pull request is needed for, in all its clusters."""
        return sum((other.stake for other in self.others.values()), self.prediction.stake)


class Outcome(Record):
    """What came of one of a pool's proposals."""

    pool: str
    branch: str
    levers: tuple[str, ...]
    monthly_saving: Decimal
    result: Proposal | Refusal
    share: Share | None = None

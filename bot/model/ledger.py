"""What the server remembers of a cluster's pull requests, and what people have asked of it."""

import re
from collections.abc import Iterator
from datetime import datetime
from decimal import Decimal
from typing import ClassVar, Literal

from msgspec import field
from msgspec.structs import replace

from bot.model.answers import Answers, lasting_part, with_successor
from bot.model.nodes import pool_identity
from bot.model.predictions import FollowUp, Prediction
from bot.model.record import Stored

# We withdraw a pull request. A person declines one.
PullState = Literal["open", "declined", "withdrawn", "merged"]
Verb = Literal[
    "recheck",
    "rerun",
    "ignore",
    "snooze",
    "approve",
    "retry",
    "unignore",
    "skip",
    "unskip",
    "reprice",
]


def lever_branch(bundle: str, lever: str | None, team: str = "") -> str:
    """Return the branch of a lever that stands alone, given that of the pool's bundle.

    It is `nodeopt/CLUSTER/KIND-LEVER/POOL`: a folder of its own, which no pool's name can reach.
    A team's is `nodeopt/CLUSTER/KIND-LEVER--TEAM/POOL`.
    """
    folder, _, pool = bundle.rpartition("/")
    name = f"{lever}--{team}" if team else lever
    return f"{folder}-{name}/{pool}" if lever else bundle


def without_team(branch: str) -> str:
    """Return the lever's own branch, given that of any team."""
    return re.sub(r"(/(?:nodepool|nodegroup)-[^/]+?)--[^/]+(/[^/]+)$", r"\1\2", branch)


def lasting_branch(branch: str) -> str:
    """Return the branch's name for every generation of its pool: with no generated suffix."""
    folder, slash, pool = branch.rpartition("/")
    while pool != pool_identity(pool):  # a generated name may itself be used as a prefix
        pool = pool_identity(pool)
    return folder + slash + pool


def bundle_branch(branch: str) -> str:
    """Return the branch of the pool's bundle, given any branch of the pool."""
    return re.sub(r"/(nodepool|nodegroup)-[^/]+(/[^/]+)$", r"/\1\2", lasting_branch(branch))


class PublishedState(Stored):
    """What we last wrote in a description."""

    prediction: Prediction = field(name="offer")
    target: str  # the repository and the base branch
    files: tuple[str, ...]
    lines: str  # a digest of the lines added and removed
    text: str  # a digest of our words, so that a person's tick or edit is not news
    basis: str = ""  # a digest of the files before the edit, and of whether it was verified
    draft: bool = False  # by the recommendation, whatever a person has made of it since
    others: dict[str, Prediction] = field(default_factory=dict)  # by cluster, if it is joint


class Tracked(Stored):
    """One of our pull requests."""

    repository_id: int
    number: int
    url: str
    state: PullState
    opened_at: datetime
    closed_at: datetime | None = None
    described: PublishedState | None = None  # None until a run has finished with it
    retry_requested: bool = field(default=False, name="forgiven")  # since it closed
    follow_up: FollowUp | None = None
    said: tuple[str, ...] = ()  # the keys of the follow-up's comments
    times_autoclosed: int = field(default=0, name="lapses")
    forgiven_on: tuple[str, ...] = ()  # the pool's other branches, for which it no longer answers
    leader: str = ""  # of a joint pull request, if that is another cluster


class Snooze(Stored):
    by: str
    until: datetime | None = None  # None is for good


class Skip(Stored):
    """The latest `skip` or `unskip` of a part."""

    by: str
    at: datetime  # by GitHub's clock
    is_lifted: bool = False


class PoolLedger(Stored):
    """One branch of a pool. The bundle's has the snooze, which is on all of them."""

    pulls: tuple[Tracked, ...] = ()  # newest first
    hold: Snooze | None = None
    approved: bool = False  # until its pull request closes
    decided_at: datetime | None = None  # by GitHub's clock, since webhooks come in any order
    unsettled_since: datetime | None = None  # of a difference that must last before we act on it

    @property
    def has_open(self) -> bool:
        return any(pull.state == "open" for pull in self.pulls)

    def hold_at(self, now: datetime) -> Snooze | None:
        hold = self.hold
        return hold if hold and (hold.until is None or now < hold.until) else None


class Dashboard(Stored):
    repository_id: int
    number: int
    url: str
    gist: str
    written_at: datetime


class Ledger(Stored):
    FORMAT: ClassVar[str] = "nodeopt.ledger"
    VERSION: ClassVar[int] = 2

    pools: dict[str, PoolLedger] = field(default_factory=dict)  # by branch
    dashboard: Dashboard | None = None
    granted: tuple[str, ...] = ()  # the ids of the latest requests
    skips: dict[str, Skip] = field(default_factory=dict)  # by `lasting_part`

    def with_skips_of(self, request: "Request") -> "Ledger":
        """Return the ledger with a `skip` or an `unskip` recorded, unless a later one stands."""
        skips = dict(self.skips)
        for part in map(lasting_part, request.parts):
            if part not in skips or skips[part].at <= request.at:
                skips[part] = Skip(request.by, request.at, is_lifted=request.verb == "unskip")
        return replace(self, skips=skips)

    def answers(self) -> Answers:
        """Return the parts that people have skipped or closed, and not asked for since."""
        in_order = sorted(self.skips.items(), key=lambda item: item[1].at)
        latest = {own: skip for part, skip in in_order for own in with_successor(part)}
        lifted = {part: skip.at for part, skip in latest.items() if skip.is_lifted}
        last_predicted = {
            own: pull
            for _, pull in sorted(
                self.pulls(), key=lambda pair: (pair[1].opened_at, pair[1].number)
            )
            if pull.described and pull.state != "withdrawn"
            if not pull.described.prediction.is_indivisible
            for part in pull.described.prediction.parts
            for own in with_successor(part)
        }
        declined = {
            part: pull.url
            for part, pull in last_predicted.items()
            if pull.state == "declined" and not pull.retry_requested
            if part not in lifted or lifted[part] < (pull.closed_at or pull.opened_at)
        }
        skipped = {part: skip.by for part, skip in latest.items() if not skip.is_lifted}
        return Answers(skipped, declined)

    def pulls(self) -> Iterator[tuple[str, Tracked]]:
        return ((branch, pull) for branch, pool in self.pools.items() for pull in pool.pulls)

    def branch_of(self, repository_id: int, number: int) -> str | None:
        key = (repository_id, number)
        for branch, pull in self.pulls():
            if (pull.repository_id, pull.number) == key:
                return branch
        return None

    def tracked(self, repository_id: int, number: int) -> Tracked | None:
        key = (repository_id, number)
        pulls = (pull for _, pull in self.pulls() if (pull.repository_id, pull.number) == key)
        return next(pulls, None)

    def has_revert(self, repository_id: int, number: int) -> bool:
        """Tell whether that pull request reverts one of the cluster's."""
        return any(
            (pull.repository_id, pull.follow_up.revert_number) == (repository_id, number)
            for _, pull in self.pulls()
            if pull.follow_up
        )

    def has_dashboard(self, repository_id: int, number: int) -> bool:
        shown = self.dashboard
        return shown is not None and (shown.repository_id, shown.number) == (repository_id, number)

    def open_files(self, repository_id: int) -> set[str]:
        return {
            path
            for _, pull in self.pulls()
            if pull.state == "open" and pull.repository_id == repository_id and pull.described
            for path in pull.described.files
        }


class Request(Stored):
    """A command, a tick, a button or a push by someone with write access, until it is answered."""

    id: str
    verb: Verb
    by: str
    at: datetime
    repository_id: int
    branch: str | None = None  # None is every pool. A hold or a recheck is for its whole pool
    until: datetime | None = None
    answer_in: int | None = None  # an issue or a pull request
    parts: tuple[str, ...] = ()  # the ids to skip or unskip
    pull: int | None = None  # to reprice, since a person has changed its branch
    monthly_saving: Decimal | None = None  # of that pull request's diff

    def is_about(self, branch: str) -> bool:
        """Tell whether it is for the pool that the branch belongs to."""
        return self.branch is None or bundle_branch(self.branch) == bundle_branch(branch)

"""What a cluster's dashboard shows beside the review."""

from decimal import Decimal
from enum import StrEnum

from bot.model.predictions import FollowUp, Prediction
from bot.model.record import Record
from bot.model.teams import Share


class Status(StrEnum):
    OPEN = "pull-request"
    EDITED = "edited"  # open, and a person has taken the branch over
    UNAPPROVED = "awaiting-approval"
    QUEUED = "queued"  # behind a limit on pull requests
    STAGED = "awaiting-rollout"  # behind other clusters
    STOPPED = "rollout-stopped"  # since it went badly in one of them
    TOO_SMALL = "too-small"
    REFUSED = "refused"  # the source cannot be edited safely: a change to make by hand
    CLOSED = "closed"
    IGNORED = "ignored"  # by a command, for good or for a while, or by the configuration
    MERGED = "merged"
    HELD = "held"  # something is missing, or in the way
    FAILED = "failed"
    DECLINED = "declined"  # the review recommends no change


class Tick(StrEnum):
    """What ticking a box asks for."""

    APPROVE = "approve"
    RETRY = "retry"
    UNIGNORE = "unignore"


class PoolOutcome(Record):
    pool: str
    branch: str
    outcome: Status
    message: str  # Markdown
    monthly_saving: Decimal | None = None  # of its open pull request, or else of today's proposal
    url: str | None = None  # of its pull request
    refusal: str | None = None  # its code
    tick: Tick | None = None  # the box that the dashboard offers
    lever: str | None = None  # that stands alone. None is the pool's bundle
    share: Share | None = None
    is_joint: bool = False  # its pull request changes other clusters too


class MergedChange(Record):
    url: str
    prediction: Prediction
    follow_up: FollowUp


class Board(Record):
    cluster: str
    problems: tuple[str, ...]  # Markdown: why pull requests are held back, or the review failed
    pools: tuple[PoolOutcome, ...]
    merged: tuple[MergedChange, ...]  # newest first

"""Clusters that share a bill or a repository."""

from datetime import date, datetime
from decimal import Decimal

from bot.model.commitments import Freed, GrossSavings, HeldBack
from bot.model.edits import Edit, Refusal
from bot.model.record import Record, Stored
from bot.model.review import Opportunity, Savings


class RolledOutChange(Stored):
    """A change that one cluster has merged."""

    levers: tuple[str, ...]
    live_at: datetime | None = None  # None until a report shows it
    is_healthy: bool = True  # False once something has got worse since, or it was reverted
    freed: Freed = ()  # empty once it is measured


class Member(Stored):
    """What the other clusters of a fleet need to know of one."""

    name: str
    node_monthly: Decimal | None = None
    gross: GrossSavings = GrossSavings()
    proposed: tuple[str, ...] = ()  # the levers that have, or are to get, a pull request
    opened: tuple[str, ...] = ()  # those of them whose pull request is open
    merged: tuple[RolledOutChange, ...] = ()  # the oldest first


class FleetPullRequest(Record):
    """One pool's proposal, in one cluster or in several that share a line."""

    clusters: tuple[str, ...]
    pool: str
    levers: tuple[str, ...]
    monthly_saving: Decimal
    title: str
    result: Edit | Refusal
    waits_for: tuple[str, ...] = ()


class Progress(Record):
    """A month's savings by how far they have come, which only the App knows."""

    open_monthly: Decimal = Decimal(0)
    merged_monthly: Decimal = Decimal(0)
    realised_monthly: Decimal | None = None  # None until a bill shows any
    undeployed_monthly: Decimal = Decimal(0)  # the part of the merged that the nodes still cost


class FleetCluster(Record):
    name: str
    stage: int | None = None  # from 1. None where no stages are set
    node_monthly: Decimal | None = None
    savings: Savings = Savings()  # its part of the fleet's
    opportunities: tuple[Opportunity, ...] = ()
    ready: int = 0  # proposals that wait for no other cluster
    waits_for: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()  # Markdown
    error: str | None = None  # why it has no review, as plain text
    progress: Progress | None = None
    next_action: str = ""  # Markdown, where the fields above cannot tell it
    url: str | None = None  # of its dashboard
    is_held_back: bool = False  # by commitments


class FleetMonth(Record):
    month: date  # its first day
    node_monthly: Decimal | None
    possible_monthly: Decimal | None
    progress: Progress


class Fleet(Record):
    currency: str | None
    node_monthly: Decimal | None  # of the clusters that have a price
    savings: Savings
    clusters: tuple[FleetCluster, ...]
    pull_requests: tuple[FleetPullRequest, ...] = ()
    held_back: HeldBack | None = None
    notes: tuple[str, ...] = ()  # Markdown, about every cluster
    progress: Progress | None = None
    months: tuple[FleetMonth, ...] = ()  # the oldest first

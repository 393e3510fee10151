"""Clusters that share a bill or a repository."""

from datetime import datetime
from decimal import Decimal

from bot.model.commitments import Freed, GrossSavings
from bot.model.record import Stored


class MergedChange(Stored):
    """A change that one cluster has merged."""

    levers: tuple[str, ...]
    live_at: datetime | None = None  # None until a report shows it
    is_healthy: bool = True  # False once something has got worse since, or it was reverted
    freed: Freed = ()  # to be emptied once the bill's last week shows the change


class Member(Stored):
    """What the other clusters of a fleet need to know of one."""

    name: str
    node_monthly: Decimal | None = None
    gross: GrossSavings = GrossSavings()
    proposed: tuple[str, ...] = ()  # the levers that have, or are to get, a pull request
    opened: tuple[str, ...] = ()  # those of them whose pull request is open
    merged: tuple[MergedChange, ...] = ()  # the oldest first

"""What a pull request promised, and what came of it after the merge."""

from datetime import datetime
from decimal import Decimal
from typing import Literal

from bot.model.changes import Change
from bot.model.record import Stored
from bot.model.review import PoolKind


class Offer(Stored):
    """A recommendation as its pull request describes it."""

    pool: str
    kind: PoolKind
    changes: tuple[Change, ...]
    monthly_saving: Decimal
    currency: str | None
    way_back: str = ""
    gist: str = ""  # differs when a warning, risk or step comes or goes; not when a figure moves
    lacked: tuple[str, ...] = ()  # the kinds of object that the review went without


class FollowUp(Stored):
    """How far a merged change has come."""

    merged_at: datetime
    stage: Literal["waiting", "overdue", "live", "reverted", "measured"] = "waiting"
    live_at: datetime | None = None
    billed_monthly_saving: Decimal | None = None  # None also when it could not be measured

    @property
    def is_pending(self) -> bool:
        """Whether another change to the pool would get in its way."""
        return self.stage in ("waiting", "live")

"""What a pull request promised, and what came of it after the merge."""

from collections.abc import Iterable, Sequence
from datetime import date, datetime
from decimal import Decimal
from typing import Literal

from msgspec import field
from msgspec.structs import replace

from bot.model.changes import Change, copies_in
from bot.model.commitments import Freed
from bot.model.nodes import CapacityType, pool_identity
from bot.model.patches import Target
from bot.model.record import Stored
from bot.model.review import PoolKind, pool_target
from bot.model.teams import Share, Team, counted_once

# These levers share a pull request, since they often save only together. Any other names a branch
# of its own, so the ledger depends on this.
BUNDLED_LEVERS = ("sizes", "larger-nodes", "families", "consolidation")
# The second pull request of a move to a new node group. The first has claimed its saving.
REMOVAL = "removal"


def lone_lever(levers: Iterable[str]) -> str | None:
    """Return the lever that a proposal is for, or None for the bundle of all the others."""
    return next((lever for lever in levers if lever not in BUNDLED_LEVERS), None)


class Prediction(Stored):
    """A recommendation as its pull request describes it."""

    pool: str
    kind: PoolKind
    changes: tuple[Change, ...]
    monthly_saving: Decimal
    currency: str | None
    way_back: str = ""
    settings: str = ""  # a digest of those that the review obeyed
    fitted_monthly: Decimal = Decimal(0)  # which follows the load, where a large saving hardly does
    parts: tuple[str, ...] = ()  # their ids
    note_keys: tuple[str, ...] = ()  # each note's `code`, then `code:subject` for each risk's
    pool_saving: Decimal | None = None  # of all the pool's proposals together, if it has several
    other_pools: tuple[str, ...] = ()  # as KIND/NAME: those whose saving the figure includes
    share: Share | None = None
    freed: Freed = ()
    stranded_monthly: Decimal = Decimal(0)  # already taken off the saving
    is_indivisible: bool = False  # format 1 showed no parts, so a no to it was not to some only

    @property
    def team(self) -> Team:
        return self.share.team if self.share else Team()

    @property
    def stake(self) -> Decimal:
        """The saving that it is needed for, which may take other teams' merges too."""
        return self.share.joint_saving if self.share else self.monthly_saving

    def repriced(self, monthly_saving: Decimal) -> "Prediction":
        """Return the prediction with another saving, and the joint figures moved by as much."""
        moved, share = monthly_saving - self.monthly_saving, self.share
        return replace(
            self,
            monthly_saving=monthly_saving,
            pool_saving=self.pool_saving and self.pool_saving + moved,
            share=share and replace(share, joint_saving=share.joint_saving + moved),
        )

    def meets(self, other: "Prediction") -> bool:
        """Tell whether both are put to one team, or share a part that has changed hands."""
        return self.team == other.team or not set(self.parts).isdisjoint(other.parts)

    @property
    def levers(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(part.partition(":")[0] for part in self.parts))

    @property
    def covers(self) -> set[str | None]:
        """The proposals that it holds, as `lone_lever` names them. Format 1 could hold several."""
        return {lone_lever([lever]) for lever in self.levers} or {None}

    @property
    def pools(self) -> tuple[Target, ...]:
        others = dict.fromkeys([*self.other_pools, *copies_in(self.changes)])
        return (pool_target(self.kind, self.pool), *map(Target.parse, others))

    @property
    def is_removal(self) -> bool:
        return REMOVAL in self.levers

    @property
    def telling_changes(self) -> tuple[Change, ...]:
        """The changes that show it to be live: the pool's own, if it has any."""
        return tuple(change for change in self.changes if not change.target) or self.changes


def on_shared_pools(predictions: Sequence[Prediction]) -> list[list[int]]:
    """Group the predictions' positions, so that no two groups change the cost of one pool."""
    groups: list[tuple[set[tuple[str, str]], list[int]]] = []
    for position, prediction in enumerate(predictions):
        pools = {(pool.kind, pool_identity(pool.name)) for pool in prediction.pools}
        members = [position]
        for group in [group for group in groups if group[0] & pools]:
            groups.remove(group)
            pools, members = pools | group[0], members + group[1]
        groups.append((pools, sorted(members)))
    return [members for _, members in groups]


def joint_saving(predictions: Iterable[Prediction]) -> Decimal:
    """Add up the savings, counting once what the predictions for one pool have in common."""
    predictions, total = list(predictions), Decimal(0)
    for positions in on_shared_pools(predictions):
        own = [predictions[position] for position in positions]
        own = [prediction for prediction in own if not prediction.is_removal] or own
        savings = counted_once((prediction.monthly_saving, prediction.share) for prediction in own)
        most = max(
            (prediction.pool_saving for prediction in own if prediction.pool_saving),
            default=sum(savings),
        )
        total += min(sum(savings), max(most, *savings))
    return total


class NodeHours(Stored):
    instance_type: str  # blank when the node does not tell
    capacity_type: CapacityType
    hours: Decimal


class PoolDay(Stored):
    """One whole day of a pool, in UTC. Requests are the mean of its reports."""

    day: date
    cpu_millis: int
    memory_bytes: int
    nodes: tuple[NodeHours, ...] = ()


class DailyUsage(Stored):
    """What a comparison needs of the history, which forgets it before the bill has caught up."""

    days: tuple[PoolDay, ...] = ()  # oldest first
    instances: bytes = b""  # short digests of their ids, end to end
    region: str | None = None
    platform: str = "linux"
    auto_mode: bool = False


class Health(Stored):
    """How a pool's pods and nodes fared over some reports. None is what they cannot tell."""

    reports: int
    hours: float  # that they cover
    pending_pods: int | None = None  # the most for an hour on end, in the whole cluster
    interruptions: int | None = None  # of the pool's nodes
    restarts: int | None = None  # the most containers on them that kept restarting for an hour
    oom_kills: int | None = None  # the most that were killed for their memory in one day
    spot_hours: float = 0  # that the pool's Spot nodes ran


class Rise(Stored):
    what: Literal["pending_pods", "interruptions", "restarts", "oom_kills"]
    before: Health
    after: Health


SpendSource = Literal["instance_ids", "pool_tag", "rates", "commitments"]


class Period(Stored):
    """One side of a comparison."""

    first_day: date
    last_day: date
    monthly: Decimal  # fees included, and covered hours at On-Demand rates
    monthly_fees: Decimal = Decimal(0)


class Measurement(Stored):
    source: SpendSource
    days: int  # on each side, the same days of the week
    before: Period
    after: Period
    load_ratio: Decimal
    load_resource: Literal["cpu", "memory"]  # the one that would fill the old nodes first
    old_pool_monthly: Decimal  # at the new load
    raw_stranded: Decimal = Decimal(0)
    stranded: Decimal = Decimal(0)
    old_nodes_ran: bool = False  # so a saving that comes with new nodes may be incomplete
    freed: Freed = ()  # the usage that really went, where a commitment could have covered it

    @property
    def raw_saving(self) -> Decimal:
        return self.before.monthly - self.after.monthly - self.raw_stranded

    @property
    def saving(self) -> Decimal:
        return self.old_pool_monthly - self.after.monthly - self.stranded

    def falls_short_of(self, predicted: Decimal) -> bool:
        """Tell whether it misses the prediction by more than a forecast may be expected to."""
        return self.saving < predicted * Decimal("0.8")


RevertState = Literal["open", "declined", "merged", "by-hand"]


class FollowUp(Stored):
    """How far a merged change has come."""

    merged_at: datetime
    stage: Literal["waiting", "overdue", "live", "reverted", "measured"] = "waiting"
    live_at: datetime | None = None
    billed_monthly_saving: Decimal | None = None  # None also when it could not be measured
    why_unmeasured: str | None = None  # Markdown
    measurement: Measurement | None = None
    altered: bool = False  # what went live is not quite what was offered
    # For a change that shapes only new nodes: when the last old one went, or is due to expire.
    renewed_at: datetime | None = None
    keeps_old_nodes: bool = False  # some will not expire in time to be waited for
    daily_usage: DailyUsage = field(default=DailyUsage(), name="diary")  # emptied at the end
    health_before: Health | None = None
    rises: tuple[Rise, ...] = ()  # as first seen
    # What became of the revert that a rise calls for. None until it has been tried.
    revert: RevertState | None = None
    revert_number: int | None = None  # of its pull request
    reverted_at: datetime | None = None  # of the first report that no longer showed the change
    # Where the pool has another change, one fall in its cost must be counted only once.
    joined_at: datetime | None = None  # when a later change went live, which this figure includes
    joint_prediction: Decimal | None = None  # of the changes that this figure includes
    counted_elsewhere: bool = False  # an earlier change's figure includes this one
    baseline_from: date | None = None  # an earlier change has been credited up to this day

    def predicted(self, prediction: Prediction) -> Decimal:
        """Return the saving to compare the measurement with."""
        return self.joint_prediction or prediction.monthly_saving

    @property
    def is_pending(self) -> bool:
        """Whether another change to the pool would get in its way."""
        return self.stage in ("waiting", "live")

    @property
    def is_healthy(self) -> bool:
        """Whether it may go on to other clusters. Closing its revert clears it of a rise."""
        return self.stage != "reverted" and (not self.rises or self.revert == "declined")

    @property
    def is_over(self) -> bool:
        return self.stage in ("reverted", "measured")

    @property
    def is_watched(self) -> bool:
        """Whether a report can still change it. A saving counts only until it is reverted."""
        is_counted = self.measurement is not None or self.counted_elsewhere
        return not self.is_over or (self.stage == "measured" and is_counted)

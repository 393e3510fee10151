"""The result of a review. These records, field for field, are its JSON."""

from datetime import date, datetime
from decimal import Decimal
from typing import Literal

from bot.model.blockers import Blocker, Fix, HeldNode, SoftBlocker, UnsafeEviction
from bot.model.capacity import Balance, Interruptions, WindowNode
from bot.model.changes import Change
from bot.model.commitments import Freed, GrossSavings, HeldBack
from bot.model.impact import NodeCount
from bot.model.nodes import CapacityType
from bot.model.notes import Note
from bot.model.patches import NODE_GROUP, NODE_POOL, Target
from bot.model.record import Record
from bot.model.teams import Share
from bot.model.volumes import StorageClassReview, VolumeReview

PoolKind = Literal["nodepool", "nodegroup"]
FindingImpact = Literal["saving", "reliability", "notice"]
# It gets a pull request; a setting is in its way; something must change first; a person must do it.
OpportunityStatus = Literal["proposed", "opt-in", "blocked", "manual"]


def pool_target(kind: PoolKind, name: str) -> Target:
    return Target(NODE_POOL if kind == "nodepool" else NODE_GROUP, name)


class NodeReview(Record):
    name: str
    pool: str | None
    instance_type: str | None
    capacity_type: CapacityType
    zone: str | None
    cpu_requested_millis: int
    memory_requested_bytes: int
    cpu_allocatable_millis: int
    memory_allocatable_bytes: int


class Finding(Record):
    code: str
    impact: FindingImpact
    field: str | None  # the setting to look at
    node: str | None
    detail: str
    monthly: Decimal | None = None  # what its cause costs, where that is priced


class FittedNode(Record):
    instance_type: str
    capacity_type: CapacityType
    zone: str | None
    kept: bool  # a node of today's, held by a pod that stays
    pods: tuple[str, ...]  # no DaemonSet pods


class KeptNode(Record):
    node: str
    pod: str | None
    why: str


class Fit(Record):
    today_monthly: Decimal | None
    fitted_monthly: Decimal | None
    first_fit_monthly: Decimal | None
    lower_bound_monthly: Decimal | None
    priced_from: str  # or why there is no price
    today: tuple[NodeCount, ...]
    fitted: tuple[NodeCount, ...]
    kept: tuple[KeptNode, ...]
    nodes: tuple[FittedNode, ...]


class PartReview(Record):
    id: str
    lever: str
    needs: tuple[str, ...] = ()
    changes: tuple[Change, ...] = ()
    monthly_saving: Decimal | None = None  # beyond the parts before it. None if it was not priced
    name: str = ""  # in its pull request: its workload, or else its lever


class Recommendation(Record):
    """Some parts, and their impact. `risks` and `steps` are the texts of `notes`."""

    monthly_saving: Decimal
    best_case_monthly_saving: Decimal
    arrives: str
    effect: str  # what the merge does to running nodes
    changes: tuple[Change, ...]
    forecast: tuple[NodeCount, ...]  # the nodes that the autoscaler should reach
    nodes_replaced: int
    pods_moved: int
    risks: tuple[str, ...]
    steps: tuple[str, ...]
    way_back: str = ""
    stranded_monthly: Decimal = Decimal(0)  # already taken off the saving
    draft: bool = False  # not safe to merge as it stands
    parts: tuple[PartReview, ...] = ()
    restarts: str = ""  # what the merge itself does to pods, before any node goes
    replaces_group: bool = False
    other_pools: tuple[str, ...] = ()  # as KIND/NAME: those whose saving the figure includes
    notes: tuple[Note, ...] = ()
    share: Share | None = None  # of a proposal to change workloads. The figures above are its own
    freed: Freed = ()

    @property
    def levers(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(part.lever for part in self.parts))


class Opportunity(Record):
    """What one lever alone would save on one pool, against today."""

    lever: str
    pool: str
    targets: tuple[str, ...]
    monthly_saving: Decimal | None
    status: OpportunityStatus
    detail: str  # what is in its way
    notes: tuple[Note, ...] = ()

    def is_listed_under(self, pool: Target) -> bool:
        """Tell whether it is the pool's. A NodePool and a node group can have one name."""
        return self.pool == pool.name and str(pool) in self.targets


class Savings(Record):
    """Joint figures, with nothing counted twice. None without prices."""

    proposed_monthly: Decimal | None = None
    possible_monthly: Decimal | None = None


class PoolReview(Record):
    name: str
    kind: PoolKind
    node_count: int
    settings: dict[str, str]
    findings: tuple[Finding, ...]
    nodes: tuple[WindowNode, ...]  # all that ran in the week
    interruptions: Interruptions
    balance: Balance
    fit: Fit | None = None
    recommendation: Recommendation | None = None  # all that is proposed, with one joint saving
    declined: str | None = None  # why there is no recommendation: the text of the first reason
    proposals: tuple[Recommendation, ...] = ()  # one for each pull request, priced against today
    reasons: tuple[Note, ...] = ()

    @property
    def target(self) -> Target:
        return pool_target(self.kind, self.name)


class Need(Record):
    """A part of the review that goes without a kind of object."""

    part: str
    kind: str
    why: str


class Review(Record):
    cluster: str
    now: datetime
    reported_at: datetime | None
    reported_since: datetime | None  # the first report of the week
    reports: int
    billed_until: date | None
    currency: str | None
    notes: tuple[str, ...]
    needs: tuple[Need, ...]
    nodes: tuple[NodeReview, ...]
    blockers: tuple[Blocker, ...]  # hard ones only
    fixes: tuple[Fix, ...]
    held_nodes: tuple[HeldNode, ...]
    soft_holders: tuple[SoftBlocker, ...]
    unsafe_evictions: tuple[UnsafeEviction, ...]
    findings: tuple[Finding, ...]  # those of no one pool
    pools: tuple[PoolReview, ...]
    interruptions: Interruptions
    balance: Balance
    volumes: tuple[VolumeReview, ...]
    storage_classes: tuple[StorageClassReview, ...]
    bill_warning: str | None = None  # set when the bill is probably not this cluster's
    opportunities: tuple[Opportunity, ...] = ()  # the largest first
    savings: Savings = Savings()
    priced_from: str | None = None  # what the totals rest on, to follow "Priced from"
    node_monthly: Decimal | None = None  # what today's nodes cost. None if one has no price
    gross_savings: GrossSavings = GrossSavings()
    held_back: HeldBack | None = None  # by commitments

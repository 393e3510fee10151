"""A pool's nodes over the window, their Spot interruptions, and how they were bought."""

from datetime import date, datetime
from decimal import Decimal
from typing import Literal

from bot.model.nodes import CapacityType
from bot.model.record import Record

NodeStatus = Literal["Ready", "Not ready", "Terminating", "Interrupted", "Gone"]


class WindowNode(Record):
    """A node as it was last seen."""

    name: str
    instance_type: str | None
    capacity_type: CapacityType
    zone: str | None
    status: NodeStatus
    started_at: datetime
    ended_at: datetime | None
    cpu_requested_millis: int | None  # None when no report held its pods
    memory_requested_bytes: int | None
    cpu_allocatable_millis: int
    memory_allocatable_bytes: int
    taints: tuple[str, ...]
    cordoned: bool
    opted_out: bool


class InterruptedNode(Record):
    node: str  # its NodeClaim's name, when nothing else is left of it
    pool: str | None
    instance_type: str | None
    zone: str | None
    at: datetime


class InterruptionDay(Record):
    """Counts of nodes, on a day in UTC."""

    day: date
    interrupted: int
    rebalance_advised: int
    terminated: int  # after an interruption of any kind, Spot or not


class PoolInterruptions(Record):
    pool: str | None
    count: int
    spot_node_days: float
    per_node_day: float | None


class Interruptions(Record):
    count: int | None  # None when none was seen, and the reports cannot prove zero
    spot_node_days: float  # while events were watched
    per_node_day: float | None
    why_no_rate: str | None
    days: tuple[InterruptionDay, ...]  # newest first, as are the nodes
    nodes: tuple[InterruptedNode, ...]
    pools: tuple[PoolInterruptions, ...]


class CapacityShare(Record):
    capacity_type: CapacityType
    node_hours: float
    vcpu_hours: float


class SpotMove(Record):
    """The On-Demand hours that could run on Spot."""

    node_hours: float
    monthly_saving: Decimal | None  # the `spot` lever's, as if nothing were covered
    uncovered_monthly_saving: Decimal | None  # net of the commitments that it would strand
    why_no_saving: str | None


class OnDemandBaseline(Record):
    """The On-Demand capacity that ran in every hour."""

    vcpus: float
    uncovered_vcpus: float | None  # what could be committed
    uncovered_monthly_cost: Decimal | None  # at On-Demand rates
    why_no_cost: str | None


class Balance(Record):
    pool: str | None  # None for the cluster
    window_hours: float
    mix: tuple[CapacityShare, ...]
    coverage: float | None  # the share of On-Demand vCPU-hours under a commitment
    held_back: str | None  # why the pool stays off Spot; None when Spot fits, and for the cluster
    interruptions_per_node_day: float | None
    to_spot: SpotMove
    baseline: OnDemandBaseline
    notes: tuple[str, ...]

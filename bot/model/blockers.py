"""What keeps nodes running."""

from datetime import datetime
from decimal import Decimal
from typing import Literal

from bot.model.record import Record

AutoscalerName = Literal["karpenter", "cluster-autoscaler"]

NEW_NODE = "a new node"


class Blocker(Record):
    node: str
    pod: str | None  # None when the node itself is opted out
    autoscaler: AutoscalerName
    reason: str
    detail: str
    subject: str  # what to change: a workload, a PodDisruptionBudget or the node
    fix: str


class Fix(Record):
    """One change, and the blockers that it removes."""

    reason: str
    subject: str
    detail: str
    fix: str
    pods: tuple[str, ...]
    nodes: tuple[str, ...]
    holds_monthly: Decimal | None  # what those nodes cost
    frees_monthly: Decimal | None  # what it saves beside the other fixes, so that these add up
    caveat: str | None  # why that is less
    frees_alone_monthly: Decimal | None = None  # if no other fix is made


class Quote(Record):
    """One of Karpenter's own events."""

    reason: str
    message: str
    at: datetime
    age_seconds: int


class HeldNode(Record):
    """A node with a blocker, or one that Karpenter complained of in the last day."""

    node: str
    pool: str | None
    autoscaler: AutoscalerName | None
    monthly: Decimal | None
    reasons: tuple[str, ...]
    karpenter_says: tuple[Quote, ...]  # newest first


class SoftBlocker(Record):
    """Preferences that Karpenter keeps nodes for."""

    pool: str
    workloads: tuple[str, ...]
    nodes: tuple[str, ...]
    holds_monthly: Decimal | None
    detail: str


class UnsafeEviction(Record):
    """A pod that its autoscaler will evict, and should not."""

    node: str
    pod: str
    reason: str
    detail: str


class Move(Record):
    pod: str
    to: str | None  # a node, or NEW_NODE
    rejected: str | None  # what rules out each of today's other nodes


class Obstacle(Record):
    """A policy, budget, timer or threshold."""

    code: str
    detail: str
    lasting: bool = True  # time alone does not clear it


class Replacement(Record):
    instance_type: str
    capacity_type: str
    monthly: Decimal | None


class Explanation(Record):
    """Why one node is still there."""

    node: str
    pool: str | None
    autoscaler: AutoscalerName | None
    instance_type: str | None
    currency: str | None
    monthly: Decimal | None
    cpu_requested_percent: int
    memory_requested_percent: int
    verdict: str
    blockers: tuple[Blocker, ...]
    obstacles: tuple[Obstacle, ...]
    moves: tuple[Move, ...]
    replacement: Replacement | None  # the cheapest one node for the pods that fit nowhere else
    karpenter_says: tuple[Quote, ...]
    priced_from: str | None = None  # what `monthly` rests on, to follow "Priced from"

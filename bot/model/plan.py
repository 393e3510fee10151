"""What a change would do to a running cluster. These records, field for field, are its JSON."""

from datetime import datetime
from decimal import Decimal
from typing import Literal

from bot.model.changes import Change
from bot.model.difference import Lines
from bot.model.notes import Topic
from bot.model.record import Record

Level = Literal["failure", "warning", "notice"]
Action = Literal["create", "change", "delete"]
Conclusion = Literal["failure", "action_required", "neutral", "success"]

FOREIGN_BILL = "foreign-bill"  # the code of the warning that a cost rests on another's bill


class Effect(Record):
    """A note on the change, as the plan shows it."""

    topic: Topic
    level: Level  # a failure is an invalid pool, pods with no place, lost data or no node left
    code: str
    detail: str  # Markdown
    lines: Lines | None = None  # where they are known more closely than the pool's
    subjects: tuple[str, ...] = ()


class PoolPlan(Record):
    name: str
    kind: Literal["nodepool", "nodegroup", "nodeclass"]
    action: Action | Literal["reach"]  # the last when only its pods or its autoscaler change
    changes: tuple[Change, ...]
    node_count: int
    nodes_replaced: int | None  # None when unknown
    monthly_change: Decimal | None  # above zero is dearer
    effects: tuple[Effect, ...]
    lines: tuple[Lines, ...] = ()
    nodes_drained: int = 0  # besides those that are replaced, to save money
    pods_evicted: int = 0
    node_change: int = 0  # how many more nodes are forecast, with the pools that share its pods


class WorkloadPlan(Record):
    """A workload, a budget, an HPA or an autoscaler's settings. Its cost is under the pools."""

    name: str  # with its namespace
    kind: str
    action: Action
    changes: tuple[Change, ...]
    effects: tuple[Effect, ...]
    lines: tuple[Lines, ...] = ()


class Plan(Record):
    cluster: str
    conclusion: Conclusion
    reported_at: datetime | None
    currency: str | None
    pools: tuple[PoolPlan, ...]
    unknown: tuple[str, ...]  # Markdown: what could not be evaluated, and why
    priced_from: str | None = None  # what the costs rest on, to follow "Priced from"
    workloads: tuple[WorkloadPlan, ...] = ()

    @property
    def monthly_saving(self) -> Decimal | None:
        """The saving over all pools, or None unless the cost of every pool is known."""
        known = [pool.monthly_change for pool in self.pools if pool.monthly_change is not None]
        if len(known) < len(self.pools) or (self.unknown and not known):
            return None
        return Decimal(0) - sum(known)

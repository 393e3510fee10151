"""What a change would do to a running cluster. These records, field for field, are its JSON."""

from datetime import datetime
from decimal import Decimal
from typing import Literal

from bot.model.changes import Change
from bot.model.difference import Lines
from bot.model.record import Record

Topic = Literal["validity", "replacement", "stranded", "disruption", "cost"]
Level = Literal["failure", "warning", "notice"]
Conclusion = Literal["failure", "neutral", "success"]

FOREIGN_BILL = "foreign-bill"  # the code of the warning that a cost rests on another's bill


class Effect(Record):
    topic: Topic
    level: Level  # a failure is an invalid pool, or pods with no place, and nothing else
    code: str
    detail: str  # Markdown
    lines: Lines | None = None  # where they are known more closely than the pool's


class PoolPlan(Record):
    name: str
    kind: Literal["nodepool", "nodegroup", "nodeclass"]
    action: Literal["create", "change", "delete"]
    changes: tuple[Change, ...]
    node_count: int
    nodes_replaced: int | None  # None when unknown
    monthly_change: Decimal | None  # above zero is dearer
    effects: tuple[Effect, ...]
    lines: tuple[Lines, ...] = ()


class Plan(Record):
    cluster: str
    conclusion: Conclusion
    reported_at: datetime | None
    currency: str | None
    pools: tuple[PoolPlan, ...]
    unknown: tuple[str, ...]  # Markdown: what could not be evaluated, and why

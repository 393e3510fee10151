"""What a change would do to a running cluster."""

from collections.abc import Mapping
from decimal import Decimal

from bot.model.nodes import CapacityType
from bot.model.notes import Note
from bot.model.patches import Target
from bot.model.record import Record


class NodeCount(Record):
    """The nodes of one type and purchase option in a set."""

    instance_type: str
    capacity_type: CapacityType
    count: int
    monthly: Decimal | None


class PoolImpact(Record):
    """What comes of one pool that a change reaches."""

    pool: Target
    cause: Target  # the pool itself, or the class through which it changes
    node_count: int
    notes: tuple[Note, ...]
    nodes_replaced: int | None = None  # by drift or by the deployer. None when unknown
    nodes_drained: int = 0  # besides those, by the autoscaler, to save money
    pods_evicted: int = 0
    node_change: int = 0  # in the forecast, for it and the pools that share its pods
    monthly_change: Decimal | None = None  # above zero is dearer. None when unknown
    forecast: tuple[NodeCount, ...] = ()  # the nodes that the autoscaler should reach
    # Each of these is Markdown.
    arrives: str = ""
    effect: str = ""  # on running nodes
    way_back: str = ""


class Impact(Record):
    pools: tuple[PoolImpact, ...]
    doubts: tuple[Note, ...]  # about the report, whichever pool changes
    stranded_monthly: Decimal  # commitments left unused, which each `monthly_change` counts
    # The On-Demand usage that goes in a month, by region and family.
    freed: Mapping[tuple[str, str], Decimal]
    of_pods: tuple[Note, ...] = ()  # about the patches to workloads, budgets and autoscalers
    # What volumes, disks and the version cost more in a month. None when unknown.
    charges_change: Decimal | None = Decimal(0)

    @property
    def notes(self) -> list[Note]:
        return [*self.of_pods, *(note for pool in self.pools for note in pool.notes), *self.doubts]

    @property
    def monthly_saving(self) -> Decimal | None:
        changes = [self.charges_change, *(pool.monthly_change for pool in self.pools)]
        known = [change for change in changes if change is not None]
        return -sum(known, Decimal(0)) if len(known) == len(changes) else None

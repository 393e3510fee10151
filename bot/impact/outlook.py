"""The nodes that some pools reach at one moment, without a change and with it."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from decimal import Decimal

from bot.model.pods import Pod
from bot.model.record import Record
from bot.pricing.commitments import Family
from bot.scheduling.launcher import Offering
from bot.simulation.pool import Pool


class PoolsAndNodes(Record):
    """Pools, and the nodes that each should reach."""

    pools: Mapping[str, Pool]
    nodes: Mapping[str, Sequence[Offering]]

    @property
    def offerings(self) -> list[Offering]:
        return [offering for nodes in self.nodes.values() for offering in nodes]

    @property
    def pods(self) -> list[Pod]:
        return [pod for pool in self.pools.values() for pod in pool.pods]

    def spend(self, name: str) -> Decimal:
        return self.pools[name].spend_on(self.nodes[name]) if name in self.pools else Decimal(0)

    def allocatable(self, resource: str) -> int:
        """Sum `cpu_millis` or `memory_bytes` over the nodes."""
        return sum(
            getattr(self.pools[name].launcher.allocatable(offering.instance), resource) * number
            for name, nodes in self.nodes.items()
            for offering, number in Counter(nodes).items()
        )


class Outlook(Record):
    without: PoolsAndNodes
    after: PoolsAndNodes
    drained: Sequence[str] = ()  # of that moment's nodes, those that go to save money
    evicted: Sequence[Pod] = ()  # from those nodes
    is_as_launched: bool = False  # the nodes as they stand, with no consolidation on either side

    @property
    def pods(self) -> list[Pod]:
        """As the change leaves them."""
        return self.after.pods

    @property
    def monthly_change(self) -> Decimal:
        """Before commitments. Above zero is dearer."""
        return sum(self.changes().values(), Decimal(0))

    def changes(self) -> dict[str, Decimal]:
        """Return what each pool's month costs more, before commitments."""
        changes = {}
        for name, pool in {**self.after.pools, **self.without.pools}.items():
            old, new = self.without.nodes.get(name, ()), self.after.nodes.get(name, ())
            kept = pool.credits_kept(old, new)
            changes[name] = self.after.spend(name) + kept - self.without.spend(name)
        return changes

    def freed(self) -> dict[Family, Decimal]:
        """Return the On-Demand usage that goes in a month. It is negative where usage is added."""
        freed: dict[Family, Decimal] = defaultdict(Decimal)
        for side, sign in ((self.without, 1), (self.after, -1)):
            for name, nodes in side.nodes.items():
                pool = side.pools[name]
                region = pool.cluster.report.region or ""
                for offering, number in Counter(nodes).items():
                    if offering.capacity_type != "spot":
                        cost = pool.cost_of([offering]) * number
                        freed[region, offering.instance.family] += sign * cost
        return dict(freed)


class CostUnknown(Exception):
    """Why a cost cannot be worked out. It completes "The cost is unknown: ..."."""

"""What would be saved if some nodes were free to go."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from itertools import chain, filterfalse

from bot.model.blockers import Obstacle
from bot.model.pods import Pod
from bot.model.record import Record
from bot.pricing.prices import cents
from bot.review.blockers.obstacles import obstacles_of
from bot.review.states import states_of
from bot.scheduling.scheduler import Host
from bot.simulation.cluster import Cluster
from bot.simulation.pool import KarpenterPool, NodeGroup, Pool
from bot.simulation.removal import Market, complete, remove

# A step is one node tried against one other, so that the result does not depend on the machine.
STEPS = 1_000_000
_LEAST_STEPS_A_NODE = 1000  # what its drain and the search for a replacement cost


class Steps:
    """What a search may still spend. The node that overdraws it is the last."""

    def __init__(self, left: float) -> None:
        self.left = left


class FreedNodes(Record):
    nodes: tuple[str, ...]
    monthly: Decimal | None


@dataclass
class Removals:
    """The nodes that a run of removals has taken away, and those that it has launched."""

    gone: set[Host] = field(default_factory=set)
    added: list[Host] = field(default_factory=list)


class FixSavings:
    def __init__(self, cluster: Cluster, pools: Sequence[Pool]) -> None:
        self.cluster = cluster
        self.pool_of: Mapping[str, Pool] = {
            name: pool for pool in pools for name in pool.node_names
        }
        self._markets: dict[str, Market] = {}
        self._members: dict[str | None, set[Host]] = defaultdict(set)  # by pool
        for host in cluster.hosts:
            self._members[host.node.pool].add(host)

    def market_for(self, host: Host) -> Market | None:
        pool = self.pool_of.get(host.node.name)
        if not isinstance(pool, KarpenterPool) or not pool.sized:
            return None
        if pool.name not in self._markets:
            self._markets[pool.name] = Market(pool, pool.spec)
        return self._markets[pool.name]

    def lasting_obstacles(self, host: Host) -> list[Obstacle]:
        pool = self.pool_of.get(host.node.name)
        found = states_of(host, self.cluster) + obstacles_of(host, pool, self.cluster)
        return [obstacle for obstacle in found if obstacle.lasting]

    def destinations(
        self, host: Host, seen_as: Callable[[Pod], Pod] = lambda pod: pod
    ) -> list[Host]:
        """Return the nodes that might take the host's pods, those of its own pool first."""
        for_pods = (self.cluster.destinations(seen_as(pod)) for pod in host.movable())
        distinct = {id(hosts): hosts for hosts in for_pods}  # like pods share one list
        hosts = dict.fromkeys(chain.from_iterable(distinct.values()))
        hosts.pop(host, None)
        own = self._members[host.node.pool].__contains__
        return [*filter(own, hosts), *filterfalse(own, hosts)]

    def affordable(
        self, hosts: Iterable[Host], steps: Steps, seen_as: Callable[[Pod], Pod] = lambda pod: pod
    ) -> list[Host]:
        """Return the first of the hosts, as many as the steps pay for freeing."""
        paid = []
        for host in hosts:
            if steps.left <= 0:
                break
            steps.left -= max(len(self.destinations(host, seen_as)), _LEAST_STEPS_A_NODE)
            paid.append(host)
        return paid

    def free(
        self, hosts: Sequence[Host], seen_as: Callable[[Pod], Pod], after: Removals | None = None
    ) -> FreedNodes:
        """Remove the nodes one after another, the emptiest first, so that no room counts twice.

        With `after`, it goes on from there and keeps its moves, for the caller's trial to undo.
        """
        cluster, progress = self.cluster, after or Removals()
        gone, added = list[Host](), list[Host]()
        with cluster.scheduler.trial() as whole:
            whole.kept = after is not None
            for host in sorted(hosts, key=lambda host: host.requested.cpu_millis):
                if self._must_stay(host, progress.gone):
                    continue
                others = list(
                    filterfalse(progress.gone.__contains__, self.destinations(host, seen_as))
                )
                market = self.market_for(host)
                with cluster.scheduler.trial() as trial:
                    removal = remove(cluster, [host], others + progress.added, market, seen_as)
                    if removal.possible:
                        trial.kept = True
                        launched = complete(removal, market)
                        gone.append(host)
                        added += launched
                        progress.gone.add(host)
                        progress.added += launched
        before, later = self.monthly(gone), self.monthly(added)
        known = before is not None and later is not None and self.monthly(hosts) is not None
        return FreedNodes(
            tuple(sorted(host.node.name for host in gone)),
            (before or 0) - (later or Decimal(0)) if known else None,
        )

    def _must_stay(self, host: Host, gone: set[Host]) -> bool:
        """Tell whether earlier removals have filled the node, or left its group at its minimum."""
        scaled = self.cluster.autoscaler_of(host.node) == "cluster-autoscaler"
        filled = scaled and not self.cluster.cluster_autoscaler.is_underused(host)
        return filled or self._at_its_minimum(host, gone)

    def _at_its_minimum(self, host: Host, gone: set[Host]) -> bool:
        """Tell whether the group is at a minimum that Terraform states.

        Without one it may shrink.
        """
        pool = self.pool_of.get(host.node.name)
        if not isinstance(pool, NodeGroup):
            return False
        return len(set(pool.hosts) - gone) <= (pool.definition.min_size or 0)

    def monthly(self, hosts: Iterable[Host]) -> Decimal | None:
        costs = [self.cluster.monthly(host.node) for host in hosts]
        return None if None in costs else cents(sum(filter(None, costs), Decimal(0)))

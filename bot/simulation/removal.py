"""One step of consolidation: nodes go, and their pods move to other nodes or to one new one.

Karpenter (controllers/disruption/consolidation.go) and the Cluster Autoscaler both take this step;
only Karpenter may launch.
"""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Sequence
from copy import copy
from decimal import Decimal
from itertools import islice

from msgspec.structs import replace

from bot.model.holds import Obstacle
from bot.model.karpenter import NodePoolSpec
from bot.model.pods import NodeTerm, Pod, Preferences
from bot.model.quantity import MIB
from bot.model.record import Record
from bot.model.resources import Resources
from bot.model.text import code
from bot.pricing.prices import Basis
from bot.scheduling.launcher import Offering
from bot.scheduling.scheduler import Host
from bot.simulation.cluster import Cluster
from bot.simulation.karpenter.limits import within_limits
from bot.simulation.karpenter.min_values import distinct, is_best_effort
from bot.simulation.pool import KarpenterPool

SPOT_GATE = "SpotToSpotConsolidation"
SPOT_CHOICES = 15  # cheaper types that one Spot node needs before Karpenter will replace it


class Purchase(Record):
    offering: Offering
    site: int


class Removal(Record):
    """With `stranded` pods, it needs the `purchase`, and cannot happen past an `obstacle`."""

    moved: dict[str, Host]
    stranded: list[Pod]
    purchase: Purchase | None = None
    obstacle: Obstacle | None = None

    @property
    def possible(self) -> bool:
        return not self.stranded or (self.purchase is not None and self.obstacle is None)


class Market:
    """What Karpenter would buy for a pool under one spec."""

    def __init__(self, pool: KarpenterPool, spec: NodePoolSpec) -> None:
        self.pool = pool
        self.spec = spec
        self.running: Sequence[Host] = pool.hosts  # what counts against the pool's limits
        self.offerings = pool.comparable(pool.launcher.offerings(spec.requirements))
        self._prices = [pool.cost_of([each]) for each in self.offerings]
        self._sells_spot = any(map(_is_spot, self.offerings))

    def with_running(self, hosts: Sequence[Host]) -> "Market":
        market = copy(self)
        market.running = hosts
        return market

    def holding(
        self,
        pods: Sequence[Pod],
        below: Decimal | None = None,
        such_that: Callable[[Offering], bool] | None = None,
    ) -> Iterator[Purchase]:
        """Cheapest first."""
        needed = Resources.total(pod.requests for pod in pods)
        for offering in filter(such_that, self._large_enough(needed, below)):
            if (site := self.pool.launcher.site_for(pods, needed, offering)) is not None:
                yield Purchase(offering, site)

    def may_sell(self, needed: Resources, below: Decimal) -> bool:
        """A quick test by nominal size. Only its "no" is sure."""
        return any(self._large_enough(needed, below))

    def provision(self, pods: Sequence[Pod]) -> Purchase | None:
        """The node that Karpenter launches for pending pods, at any price."""
        allowed = self._launchable(pods, leaving=())
        first = next(self.holding(pods, None, allowed), None)
        if first is None or self._min_values_obstacle(pods, None, allowed):
            return None
        return self._likely(first, pods, None, allowed)

    def replacement(
        self, leaving: Sequence[Host], pods: Sequence[Pod]
    ) -> tuple[Purchase | None, Obstacle | None]:
        """A node that holds the pods and costs less than those that leave."""
        allowed = self._launchable(pods, leaving)
        ceiling = self._ceiling(leaving, pods, allowed)
        cheaper = self.holding(pods, ceiling, allowed)
        if (first := next(cheaper, None)) is None:
            return None, None
        obstacle = None
        if _is_spot(first.offering) and all(h.node.capacity_type == "spot" for h in leaving):
            wanted = SPOT_CHOICES if len(leaving) == 1 else 1
            obstacle = self._spot_obstacle(1 + len(list(islice(cheaper, wanted - 1))), wanted)
        obstacle = obstacle or self._min_values_obstacle(pods, ceiling, allowed)
        return self._likely(first, pods, ceiling, allowed), obstacle

    def _large_enough(self, needed: Resources, below: Decimal | None) -> Iterator[Offering]:
        end = None if below is None else bisect_left(self._prices, below)
        vcpus, mib = needed.cpu_millis / 1000, needed.memory_bytes / MIB
        return (
            each
            for each in islice(self.offerings, end)
            if each.instance.vcpus >= vcpus and each.instance.memory_mib >= mib
        )

    def _launchable(
        self, pods: Sequence[Pod], leaving: Sequence[Host]
    ) -> Callable[[Offering], bool]:
        """Within the pool's limits, and Spot whenever the pods may run on it, whatever it costs."""
        within = within_limits(self.spec.limits, self.running, leaving)
        spot = self._sells_spot and any(self.holding(pods, None, _is_spot))
        return lambda offering: _is_spot(offering) == spot and within(offering)

    def _ceiling(
        self, leaving: Sequence[Host], pods: Sequence[Pod], allowed: Callable[[Offering], bool]
    ) -> Decimal:
        """A merge into a type that is leaving is a deletion in disguise, so it must cost less."""
        total = self.pool.cost(leaving)
        if len(leaving) == 1:
            return total
        dearest_first = sorted(leaving, key=lambda host: -self.pool.cost([host]))
        prices = {host.node.instance_type: self.pool.cost([host]) for host in dearest_first}
        same = self.holding(pods, total, lambda o: o.instance.name in prices and allowed(o))
        return min((prices[each.offering.instance.name] for each in same), default=total)

    def _likely(
        self,
        cheapest: Purchase,
        pods: Sequence[Pod],
        below: Decimal | None,
        allowed: Callable[[Offering], bool],
    ) -> Purchase:
        """EC2 picks a Spot type by spare capacity as well as price.

        So of the types as large as the cheapest, take one that is on the bill, else the median.
        """
        if not _is_spot(cheapest.offering):
            return cheapest
        vcpus, peers = cheapest.offering.instance.vcpus, []
        for each in self.holding(pods, below, lambda o: o.instance.vcpus == vcpus and allowed(o)):
            rate = self.pool.rate(each.offering)
            if rate and rate.basis is Basis.BILLED:
                return each
            peers.append(each)
        return peers[len(peers) // 2]

    def _min_values_obstacle(
        self, pods: Sequence[Pod], below: Decimal | None, allowed: Callable[[Offering], bool]
    ) -> Obstacle | None:
        lenient = is_best_effort(self.pool.cluster)
        for entry in self.spec.requirements:
            if not (wanted := entry.min_values):
                continue
            if lenient:  # it settles for what holds the pods, before it looks at prices
                wanted = self._distinct(entry.key, self.holding(pods, None, allowed), wanted)
            found = self._distinct(entry.key, self.holding(pods, below, allowed), wanted)
            if found < wanted:
                detail = (
                    f"The cheaper types that hold its pods have {found} of the {wanted} values "
                    f"of {code(entry.key)} that `minValues` asks for."
                )
                return Obstacle("min-values", detail)
        return None

    def _distinct(self, key: str, purchases: Iterable[Purchase], enough: int) -> int:
        return distinct(key, (each.offering for each in purchases), self.spec, enough)

    def _spot_obstacle(self, found: int, wanted: int) -> Obstacle | None:
        gate = self.pool.cluster.karpenter_gate(SPOT_GATE)
        few = (
            f"{found} of the {wanted} needed cheaper Spot types hold its pods"
            if found < wanted
            else ""
        )
        if gate:
            return Obstacle("few-spot-types", f"Only {few}.") if few else None
        state = "is off" if gate is False else "may be off: the report does not show it"
        also = f" Also, only {few}." if few else ""
        detail = f"One Spot node replaces another only with {code(SPOT_GATE)}, which {state}.{also}"
        return Obstacle("spot-gate", detail)


def _is_spot(offering: Offering) -> bool:
    return offering.capacity_type == "spot"


def remove(
    cluster: Cluster,
    leaving: Sequence[Host],
    destinations: list[Host],
    market: Market | None = None,
    seen_as: Callable[[Pod], Pod] | None = None,
) -> Removal:
    """Drain the nodes and move what can move. Call it in a trial; it launches nothing."""
    scheduler = cluster.scheduler
    pods = [pod for host in leaving for pod in scheduler.drain(host)]
    moved: dict[str, Host] = {}
    stranded = scheduler.place(map(seen_as, pods) if seen_as else pods, destinations, placed=moved)
    if not stranded or market is None:
        return Removal(moved, stranded)
    return Removal(moved, stranded, *market.replacement(leaving, stranded))


def complete(removal: Removal, market: Market | None) -> list[Host]:
    """Launch the node that a possible removal needs, if it needs one."""
    if removal.purchase is None or market is None:
        return []
    host = market.pool.launcher.launch(removal.purchase.offering, removal.purchase.site)
    market.pool.cluster.scheduler.place(removal.stranded, [host])
    return [host]


def has_preferences(pod: Pod) -> bool:
    return pod.rules.preferences != Preferences()


def as_karpenter_sees(pod: Pod, pool: KarpenterPool) -> Pod:
    """Preferences are required, unless not even a new node could meet them. The pod is unbound."""
    cluster = pool.cluster
    if not has_preferences(pod) or cluster.karpenter_setting("preference-policy") == "Ignore":
        return pod
    rules, wants = pod.rules, pod.rules.preferences
    terms = rules.node_affinity
    if wants.node_affinity:  # only the heaviest counts
        liked = wants.node_affinity[0]
        terms = tuple(NodeTerm(t.labels + liked.labels, t.fields) for t in terms or (NodeTerm(),))
    apart = replace(
        rules,
        anti_affinity=rules.anti_affinity + wants.anti_affinity,
        spreads=rules.spreads + wants.spreads,
        preferences=Preferences(),
    )
    strict = replace(apart, node_affinity=terms, affinity=rules.affinity + wants.affinity)
    versions = (replace(pod, rules=each) for each in dict.fromkeys([strict, apart]))
    return next((each for each in versions if pool.launcher.can_serve(each)), pod)

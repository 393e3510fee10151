"""One step of consolidation: nodes go, and their pods move to other nodes or to one new one.

Karpenter (controllers/disruption/consolidation.go) and the Cluster Autoscaler both take this step;
only Karpenter may launch.
"""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Sequence
from copy import copy
from decimal import Decimal
from functools import cache, cached_property
from itertools import islice
from typing import NamedTuple
from weakref import WeakKeyDictionary

from msgspec.structs import replace

from bot.model import keys
from bot.model.blockers import Obstacle
from bot.model.karpenter import NodePoolSpec
from bot.model.labels import Selector
from bot.model.pods import NodeTerm, Pod, Preferences
from bot.model.quantity import MIB
from bot.model.record import Record
from bot.model.resources import Resources
from bot.model.text import code
from bot.pricing.prices import Basis
from bot.scheduling.launcher import Launcher, Offering
from bot.scheduling.scheduler import Host
from bot.scheduling.templates import allows_given, is_spot
from bot.simulation.cluster import Cluster
from bot.simulation.karpenter.limits import within_limits
from bot.simulation.karpenter.min_values import distinct, is_best_effort
from bot.simulation.karpenter.readiness import ami_architectures, stoppages
from bot.simulation.pool import KarpenterPool

SPOT_GATE = "SpotToSpotConsolidation"
SPOT_CHOICES = 15  # cheaper types that one Spot node needs before Karpenter will replace it
_SPOT_SHORTLIST = 5  # the types that price-capacity-optimized is taken to choose among

_Filter = Callable[[Offering], bool]


class Purchase(Record):
    pool: KarpenterPool
    offering: Offering
    site: int

    def launch(self) -> Host:
        return self.pool.launcher.launch(self.offering, self.site)


class Removal(Record):
    """With `stranded` pods, it needs the `purchase`, and cannot happen past an `obstacle`."""

    moved: dict[str, Host]
    stranded: list[Pod]
    purchase: Purchase | None = None
    obstacle: Obstacle | None = None

    @property
    def possible(self) -> bool:
        return not self.stranded or (self.purchase is not None and self.obstacle is None)


class _Stock(NamedTuple):
    """What a pool may buy."""

    offerings: list[Offering]  # those with a price, cheapest first
    prices: list[Decimal]
    largest_first: list[Offering]  # with a price or not
    sells_spot: bool


_STOCKS: WeakKeyDictionary[Launcher, dict[tuple[Selector, bool], _Stock]] = WeakKeyDictionary()


class Market:
    """What Karpenter would buy for a pool under one spec."""

    def __init__(self, pool: KarpenterPool, spec: NodePoolSpec) -> None:
        self.pool = pool
        self.spec = spec
        self.running: Sequence[Host] = pool.hosts  # what counts against the pool's limits
        self._within: dict[tuple[Host, ...], _Filter] = {}  # by the nodes that leave

    def with_running(self, hosts: Sequence[Host]) -> "Market":
        market = copy(self)
        market.running, market._within = hosts, {}
        return market

    def holding(
        self, pods: Sequence[Pod], below: Decimal | None = None, such_that: _Filter | None = None
    ) -> Iterator[Purchase]:
        """Yield the nodes that would hold the pods, cheapest first."""
        needed = Resources.total(pod.requests for pod in pods)
        for offering in filter(such_that, self._large_enough(needed, below)):
            if (site := self.pool.launcher.site_for(pods, needed, offering)) is not None:
                yield Purchase(self.pool, offering, site)

    def may_sell(self, needed: Resources, below: Decimal) -> bool:
        """Tell quickly, by nominal size, whether a cheaper type could do. Only a "no" is sure."""
        return any(self._large_enough(needed, below))

    def takes(self, pods: Sequence[Pod], leaving: Sequence[Host] = ()) -> bool:
        """Return whether one node within the limits would hold the pods, at any price or none."""
        if not self.pool.launcher.may_suit(pods):
            return False
        needed, within = Resources.total(pod.requests for pod in pods), self.within_limits(leaving)
        fitting = filter(within, _at_least(needed, self._stock.largest_first))
        if all(self.pool.launcher.site_for(pods, needed, offering) is None for offering in fitting):
            return False
        return not self._min_values_obstacle(pods, None, within)

    def provision(self, pods: Sequence[Pod]) -> Purchase | None:
        """Return the node that Karpenter launches for pending pods, at any price."""
        allowed = self._launchable(pods, leaving=())
        first = next(self.holding(pods, None, allowed), None)
        if first is None or self._min_values_obstacle(pods, None, allowed):
            return None
        return self._likely(first, pods, None, allowed)

    def replacement(
        self, leaving: Sequence[Host], pods: Sequence[Pod], prices: Sequence[Decimal] = ()
    ) -> tuple[Purchase | None, Obstacle | None]:
        """Return a node that holds the pods and costs less than those that leave.

        `prices` are those of the leaving nodes, for when they are not all of this pool.
        """
        allowed = self._launchable(pods, leaving)
        prices = prices or [self.pool.asked_for(self.pool.offering_of(host)) for host in leaving]
        ceiling = self._ceiling(leaving, prices, pods, allowed)
        cheaper = self.holding(pods, ceiling, allowed)
        if (first := next(cheaper, None)) is None:
            return None, None
        obstacle = None
        if is_spot(first.offering) and all(h.node.capacity_type == "spot" for h in leaving):
            wanted = SPOT_CHOICES if len(leaving) == 1 else 1
            obstacle = self._spot_obstacle(1 + len(list(islice(cheaper, wanted - 1))), wanted)
        obstacle = obstacle or self._min_values_obstacle(pods, ceiling, allowed)
        return self._likely(first, pods, ceiling, allowed), obstacle

    @cached_property
    def _stock(self) -> _Stock:
        pool, requirements = self.pool, self.spec.requirements
        stocks = _STOCKS.setdefault(pool.launcher, {})
        if (key := (requirements, pool.priced)) not in stocks:
            allowed = _bootable(pool, pool.launcher.offerings(requirements))
            asked = {offering: pool.asked_for(offering) for offering in pool.comparable(allowed)}
            offerings = sorted(asked, key=asked.__getitem__)
            stocks[key] = _Stock(
                offerings,
                [asked[offering] for offering in offerings],
                sorted(allowed, key=lambda o: (-o.instance.vcpus, -o.instance.memory_mib)),
                any(map(is_spot, offerings)),
            )
        return stocks[key]

    def _large_enough(self, needed: Resources, below: Decimal | None) -> Iterator[Offering]:
        end = None if below is None else bisect_left(self._stock.prices, below)
        return _at_least(needed, islice(self._stock.offerings, end))

    def within_limits(self, leaving: Sequence[Host]) -> _Filter:
        own = tuple(host for host in leaving if host in self.running) if self.spec.limits else ()
        if own not in self._within:
            self._within[own] = within_limits(self.spec.limits, self.running, own)
        return self._within[own]

    def _launchable(self, pods: Sequence[Pod], leaving: Sequence[Host]) -> _Filter:
        """Within the pool's limits, and Spot whenever the pods may run on it, whatever it costs."""
        within = self.within_limits(leaving)
        if not (self._stock.sells_spot and all(map(_may_run_on_spot, pods))):
            return lambda offering: not is_spot(offering) and within(offering)
        needed = Resources.total(pod.requests for pod in pods)

        @cache
        def spot_holds() -> bool:
            return any(self.holding(pods, None, is_spot))

        def allowed(offering: Offering) -> bool:
            if is_spot(offering):
                return within(offering)
            # Asked last, since a "no" takes a look at every Spot type.
            holds = self.pool.launcher.site_for(pods, needed, offering) is not None
            return holds and within(offering) and not spot_holds()

        return allowed

    def _ceiling(
        self,
        leaving: Sequence[Host],
        prices: Sequence[Decimal],
        pods: Sequence[Pod],
        allowed: _Filter,
    ) -> Decimal:
        """Return the price that a replacement must beat.

        A merge into a type that is leaving is a deletion in disguise, so it must cost less than
        that type.
        """
        total = sum(prices, Decimal(0))
        if len(leaving) == 1:
            return total
        dearest_first = sorted(zip(leaving, prices, strict=True), key=lambda pair: -pair[1])
        by_type = {host.node.instance_type: price for host, price in dearest_first}
        same = self.holding(pods, None, lambda o: o.instance.name in by_type and allowed(o))
        return min((by_type[purchase.offering.instance.name] for purchase in same), default=total)

    def _likely(
        self, cheapest: Purchase, pods: Sequence[Pod], below: Decimal | None, allowed: _Filter
    ) -> Purchase:
        """Return the type that EC2 is likely to launch: it weighs spare capacity as well as price.

        Of the five cheapest Spot types with the cheapest's vCPUs, that is the first that the bill
        shows EC2 giving this account, else the middle one.
        """
        if not is_spot(cheapest.offering):
            return cheapest
        vcpus, peers = cheapest.offering.instance.vcpus, []
        alike = self.holding(pods, below, lambda o: o.instance.vcpus == vcpus and allowed(o))
        for peer in islice(alike, _SPOT_SHORTLIST):
            rate = self.pool.rate(peer.offering)
            if rate and rate.basis is Basis.BILLED:
                return peer
            peers.append(peer)
        return peers[len(peers) // 2]

    def _min_values_obstacle(
        self, pods: Sequence[Pod], below: Decimal | None, allowed: _Filter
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
        return distinct(key, (purchase.offering for purchase in purchases), self.spec, enough)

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


class Provisioner:
    """The pools that Karpenter launches from, in its order: by weight, then the later name."""

    def __init__(self, markets: Iterable[Market]) -> None:
        by_weight = sorted(markets, key=lambda m: (m.spec.weight, m.pool.name), reverse=True)
        self.markets = {market.pool.name: market for market in by_weight}
        # Copies share these two, which only grow.
        self._owners = {host: market.pool for market in by_weight for host in market.running}
        self._prices: dict[Host, Decimal] = {}

    def pool_of(self, host: Host) -> KarpenterPool:
        return self._owners[host]

    def price(self, host: Host) -> Decimal:
        if host not in self._prices:
            pool = self._owners[host]
            self._prices[host] = pool.asked_for(pool.offering_of(host))
        return self._prices[host]

    def launch(self, purchase: Purchase) -> Host:
        host = purchase.launch()
        self._owners[host] = purchase.pool
        return host

    def after(self, leaving: Sequence[Host], launched: Sequence[Host]) -> "Provisioner":
        """Return the same pools, with other nodes counting against their limits."""
        later, gone = copy(self), set(leaving)
        later.markets = dict(self.markets)
        for pool in {self._owners[host] for host in (*leaving, *launched)}:
            market = self.markets[pool.name]
            kept = [host for host in market.running if host not in gone]
            added = [host for host in launched if self._owners[host] is pool]
            later.markets[pool.name] = market.with_running(kept + added)
        return later

    def may_sell(self, needed: Resources, below: Decimal) -> bool:
        return any(market.may_sell(needed, below) for market in self._dynamic())

    def market_for(self, pods: Sequence[Pod], leaving: Sequence[Host] = ()) -> Market | None:
        """Return the first pool that takes the largest pod. Price plays no part in the choice.

        The other pods must join that one (scheduling/scheduler.go, addToNewNodeClaim).
        """
        largest = min(pods, key=largest_first)
        # A pod that must be beside another may only be placed together with it.
        for first in ([largest], pods) if largest.rules.affinity else ([largest],):
            for market in self._dynamic():
                if market.takes(first, leaving):
                    return market
        return None

    def replacement(
        self, leaving: Sequence[Host], pods: Sequence[Pod]
    ) -> tuple[Purchase | None, Obstacle | None]:
        market = self.market_for(pods, leaving)
        if market is None:
            return None, None
        return market.replacement(leaving, pods, list(map(self.price, leaving)))

    def as_seen(self, pod: Pod, cluster: Cluster) -> Pod:
        """Return `as_karpenter_sees` for a pod that any of the pools may launch for."""
        return _strictest(pod, cluster, lambda version: self.market_for([version]) is not None)

    def _dynamic(self) -> Iterator[Market]:
        """Return the pools that launch for pods. A static pool launches only for its `replicas`."""
        return (market for market in self.markets.values() if market.spec.replicas is None)


def _bootable(pool: KarpenterPool, offerings: list[Offering]) -> list[Offering]:
    """Return those that the pool's class has an AMI for, and none if the pool is stopped."""
    if stoppages(pool.node_pool, pool.cluster):
        return []
    booted = ami_architectures(pool.node_pool, pool.cluster.report)
    return [
        offering for offering in offerings if booted is None or offering.instance.arch in booted
    ]


def comparable(pools: Iterable[KarpenterPool], priced: bool) -> list[KarpenterPool]:
    """Return the pools, so that all weigh a node by its price or all by its size."""
    alike = []
    for pool in pools:
        alike.append(pool if pool.priced == priced else copy(pool))
        alike[-1].priced = priced
    return alike


def largest_first(pod: Pod) -> tuple[int, int, str]:
    return -pod.requests.cpu_millis, -pod.requests.memory_bytes, pod.key


def _at_least(needed: Resources, offerings: Iterable[Offering]) -> Iterator[Offering]:
    """Return those whose nominal size is enough."""
    vcpus, mib = needed.cpu_millis / 1000, needed.memory_bytes / MIB
    return (o for o in offerings if o.instance.vcpus >= vcpus and o.instance.memory_mib >= mib)


def _may_run_on_spot(pod: Pod) -> bool:
    rules, spot = pod.rules, {keys.CAPACITY_TYPE: "spot"}
    terms = rules.node_affinity or (NodeTerm(),)
    return any(allows_given(rules.node_selector + term.labels, spot) for term in terms)


def remove(
    cluster: Cluster,
    leaving: Sequence[Host],
    destinations: list[Host],
    market: Market | Provisioner | None = None,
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
    host = removal.purchase.launch()
    market.pool.cluster.scheduler.place(removal.stranded, [host])
    return [host]


def has_preferences(pod: Pod) -> bool:
    return pod.rules.preferences != Preferences()


def as_karpenter_sees(pod: Pod, pool: KarpenterPool) -> Pod:
    """Return the unbound pod with its preferences required, as far as a new node can meet them."""
    return _strictest(pod, pool.cluster, pool.launcher.can_serve)


def _strictest(pod: Pod, cluster: Cluster, can_serve: Callable[[Pod], bool]) -> Pod:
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
    versions = (replace(pod, rules=version) for version in dict.fromkeys([strict, apart]))
    return next(filter(can_serve, versions), pod)

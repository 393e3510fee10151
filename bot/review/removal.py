"""One step of consolidation: nodes go, and their pods move to other nodes or to one new one.

Karpenter (controllers/disruption/consolidation.go) and the Cluster Autoscaler both take this step;
only Karpenter may launch.
"""

from collections.abc import Callable, Iterator, Sequence
from decimal import Decimal
from itertools import islice

from msgspec.structs import replace

from bot.model.holds import Obstacle
from bot.model.karpenter import NodePoolSpec
from bot.model.pods import NodeTerm, Pod, Preferences
from bot.model.record import Record
from bot.model.resources import Resources
from bot.model.text import code
from bot.review.context import Cluster
from bot.review.pool import KarpenterPool
from bot.scheduling.launcher import Offering
from bot.scheduling.scheduler import Host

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
        self.offerings = pool.comparable(pool.launcher.offerings(spec.requirements))

    def holding(self, pods: Sequence[Pod], below: Decimal | None = None) -> Iterator[Purchase]:
        """Cheapest first."""
        needed = Resources.total(pod.requests for pod in pods)
        for offering in self.offerings:
            if below is not None and self.pool.cost_of([offering]) >= below:
                return
            if (site := self.pool.launcher.site_for(pods, needed, offering)) is not None:
                yield Purchase(offering, site)

    def replacement(
        self, leaving: Sequence[Host], pods: Sequence[Pod]
    ) -> tuple[Purchase | None, Obstacle | None]:
        """The cheapest node that holds the pods and costs less than those that leave."""
        cheaper = self.holding(pods, below=self.pool.cost(leaving))
        all_spot = all(host.node.capacity_type == "spot" for host in leaving)
        if not all_spot or all(each.capacity_type != "spot" for each in self.offerings):
            return next(cheaper, None), None
        wanted = SPOT_CHOICES if len(leaving) == 1 else 1
        spot = list(islice((x for x in cheaper if x.offering.capacity_type == "spot"), wanted))
        return (spot[0], self._spot_obstacle(len(spot), wanted)) if spot else (None, None)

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

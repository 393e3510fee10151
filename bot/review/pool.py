"""A NodePool as it runs today: its nodes, which of them must stay, and what they cost."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal

from bot.model.karpenter import NodePool
from bot.model.pods import Pod
from bot.model.review import Blocker, KeptNode, NodeCount
from bot.model.text import listed
from bot.review.context import Cluster
from bot.review.prices import HOURS_A_MONTH, Rate, cents, weight
from bot.scheduling.launcher import Offering
from bot.scheduling.scheduler import Host


class Pool:
    def __init__(self, node_pool: NodePool, cluster: Cluster, blockers: Sequence[Blocker]) -> None:
        """The pool must have nodes, each of a type that the catalogue knows."""
        self.cluster = cluster
        self.node_pool = node_pool
        self.spec = node_pool.spec
        self.launcher = cluster.launchers[node_pool.name]
        self.hosts = cluster.hosts_of(node_pool)
        self.pods = [pod for host in self.hosts for pod in host.movable()]
        self._prices = cluster.prices_for(self.hosts[0].node)
        self.priced = all(self.rate(self.offering_of(host)) for host in self.hosts)
        self.node_names = own = {host.node.name for host in self.hosts}
        self.kept = [KeptNode(b.node, b.pod, b.detail) for b in blockers if b.node in own]
        self.kept += self._held_otherwise({kept.pod for kept in self.kept})
        self._kept_nodes = {kept.node for kept in self.kept}

    def stays(self, host: Host) -> bool:
        return host.node.name in self._kept_nodes

    def offering_of(self, host: Host) -> Offering:
        node = host.node
        return Offering(self.cluster.catalogue[node.instance_type or ""], node.capacity_type)

    def rate(self, offering: Offering) -> Rate | None:
        return self._prices.rate(offering.instance, offering.capacity_type)

    def comparable(self, offerings: Iterable[Offering]) -> list[Offering]:
        """Those that `cost` can weigh against today's nodes, cheapest first."""
        known = [each for each in offerings if not self.priced or self.rate(each)]

        def order(offering: Offering) -> tuple[Decimal, int, str, str]:
            rate = self.rate(offering)
            doubt = rate.basis.doubt if rate else 0
            return self._cost(offering), doubt, offering.instance.name, offering.capacity_type

        return sorted(known, key=order)

    def cost(self, hosts: Iterable[Host]) -> Decimal:
        """A month of the nodes. In a pool with no prices it is their size, good for comparing."""
        return self.cost_of(map(self.offering_of, hosts))

    def cost_of(self, offerings: Iterable[Offering]) -> Decimal:
        return sum(map(self._cost, offerings), Decimal(0))

    def monthly(self, offerings: Iterable[Offering]) -> Decimal | None:
        return cents(self.cost_of(offerings)) if self.priced else None

    def counted(self, offerings: Iterable[Offering]) -> tuple[NodeCount, ...]:
        counts = sorted(
            Counter(offerings).items(),
            key=lambda pair: (
                -pair[0].instance.vcpus,
                pair[0].instance.name,
                pair[0].capacity_type,
            ),
        )
        return tuple(
            NodeCount(each.instance.name, each.capacity_type, n, self.monthly([each] * n))
            for each, n in counts
        )

    def share_really_paid(self) -> Decimal:
        """What the bill shows for today's nodes, over what their rates come to. At most 1."""
        ids = {host.node.instance_id for host in self.hosts}
        billed: dict[str | None, list[Decimal]] = defaultdict(lambda: [Decimal(0), Decimal(0)])
        for row in self.cluster.bill.spend() if self.cluster.bill else ():
            if row.instance_id in ids:
                billed[row.instance_id][0] += row.hours
                billed[row.instance_id][1] += row.amortized_cost

        def paid(host: Host) -> Decimal:
            hours, cost = billed[host.node.instance_id]
            return cost / hours * HOURS_A_MONTH if hours else self.cost([host])

        return min(sum(map(paid, self.hosts)) / self.cost(self.hosts), Decimal(1))

    def _cost(self, offering: Offering) -> Decimal:
        rate = self.rate(offering) if self.priced else None
        # Rounded, so that rates derived from one another tie exactly.
        return round(rate.monthly, 6) if rate else weight(offering.instance)

    def _held_otherwise(self, blocked: set[str | None]) -> Iterator[KeptNode]:
        for host in self.hosts:
            if host.node.capacity_type == "reserved":
                why = "It fills a capacity reservation, which is paid for even when empty."
                yield KeptNode(host.node.name, None, why)
            for pod in host.movable():
                if pod.key not in blocked and (held := self._why_held(pod, host)):
                    yield KeptNode(host.node.name, pod.key, held)

    def _why_held(self, pod: Pod, host: Host) -> str | None:
        scheduler = self.cluster.scheduler
        if unreadable := scheduler.unreadable(pod):
            return f"nodeopt cannot tell where else it may run: it has {listed(unreadable)}."
        with scheduler.trial():
            scheduler.unbind(pod, host)
            if not self.launcher.can_serve(pod, host):
                return "No new node of this pool could take it."
        return None

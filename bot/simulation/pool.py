"""A pool as it runs today: its nodes, which of them must stay, and what they cost."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from copy import copy
from decimal import Decimal
from functools import cached_property
from typing import NamedTuple, Self

from bot.model.blockers import Blocker
from bot.model.impact import NodeCount
from bot.model.karpenter import NodePool
from bot.model.node_groups import GroupDefinition
from bot.model.pods import Pod
from bot.model.review import KeptNode, PoolKind
from bot.model.settings import Settings
from bot.model.text import listed
from bot.pricing.disks import Disk
from bot.pricing.prices import HOURS_A_MONTH, Basis, Prices, Rate, cents, weight
from bot.scheduling.catalogue import InstanceType
from bot.scheduling.launcher import Launcher, Offering
from bot.scheduling.scheduler import Host
from bot.scheduling.templates import GroupTemplate
from bot.simulation.blockers.placement import PLACEMENT_REASONS
from bot.simulation.cluster import Cluster
from bot.simulation.once import once_per_cluster


class _Nodes(NamedTuple):
    """What is known of a pool's nodes whatever its settings. Its patched copies share it."""

    places: Counter[Prices]
    sized: bool
    priced: bool
    costs: dict[Offering, Decimal]


@once_per_cluster
def _nodes_known(cluster: Cluster) -> dict[tuple[Host, ...], _Nodes]:
    return {}


class Pool:
    """A NodePool or a managed node group. A NodePool may have no nodes."""

    kind: PoolKind
    launcher: Launcher
    auto_mode = False

    def __init__(
        self, name: str, cluster: Cluster, hosts: Sequence[Host], blockers: Sequence[Blocker]
    ) -> None:
        self.name = name
        self.cluster = cluster
        self.settings = cluster.settings.for_pool(name)
        self.hosts = [host for host in hosts if host.node.deleted_at is None]
        self.node_names = {host.node.name for host in self.hosts}
        self.pods = [pod for host in self.hosts for pod in host.movable()]
        self.blockers = [blocker for blocker in blockers if blocker.node in self.node_names]
        self._nodes = [host.node for host in self.hosts] or cluster.report.nodes[:1]
        self._prices = cluster.prices_for(self._nodes[0] if self._nodes else None)
        known, key = _nodes_known(cluster), tuple(self.hosts)
        if key not in known:
            known[key] = _Nodes(
                places=Counter(map(cluster.prices_for, self._nodes)),
                sized=all(cluster.instance_of(host.node) for host in self.hosts),
                priced=all(cluster.rate_of(host.node) for host in self.hosts),
                costs={},
            )
        self._places, self.sized, self.priced, self._costs = known[key]
        self._is_mixed = len(self._places) > 1
        self._mixed_rates: dict[Offering, Rate | None] = {}

    def under(self, settings: Settings) -> Self:
        """Return the same pool, to see what other settings would make of it."""
        other = copy(self)
        other.settings = settings
        return other

    @property
    def allowed(self) -> list[Offering]:
        """What it may launch. A group's list is not in the cluster, so its nodes stand for it."""
        return self.launcher.offerings()

    @cached_property
    def instances(self) -> list[InstanceType]:
        """The types that it runs, as far as they are known."""
        known = (self.cluster.instance_of(host.node) for host in self.hosts)
        return sorted(set(filter(None, known)), key=lambda instance: instance.name)

    @cached_property
    def kept(self) -> list[KeptNode]:
        """What holds nodes in place. First read it outside any trial."""
        blocked = [
            KeptNode(blocker.node, blocker.pod, blocker.detail)
            for blocker in self.blockers
            if self.pins_its_node(blocker)
        ]
        return [*blocked, *self._held_otherwise({kept.pod for kept in blocked})]

    @cached_property
    def staying(self) -> set[str]:
        return {kept.node for kept in self.kept}

    def pins_its_node(self, blocker: Blocker) -> bool:
        return True

    def stays(self, host: Host) -> bool:
        return host.node.name in self.staying

    def offering_of(self, host: Host) -> Offering:
        """Return the type and purchase option of a node whose type is known."""
        node = host.node
        return Offering(self.cluster.catalogue[node.instance_type or ""], node.capacity_type)

    def rate(self, offering: Offering) -> Rate | None:
        if not self._is_mixed:
            return self._prices.rate(offering.instance, offering.capacity_type)
        if offering not in self._mixed_rates:
            self._mixed_rates[offering] = self._mean_rate(offering)
        return self._mixed_rates[offering]

    def asked_for(self, offering: Offering) -> Decimal:
        """Return a month at the price that Karpenter compares, which knows of no discount."""
        if not self.priced:
            return weight(offering.instance)
        places = self._places_of(offering) if self._is_mixed else {self._prices: 1}
        asked = (
            (prices.asked(offering.instance, offering.capacity_type), nodes)
            for prices, nodes in places.items()
        )
        hourly = _mean([(price, nodes) for price, nodes in asked if price])
        return round(hourly * HOURS_A_MONTH, 6) if hourly else weight(offering.instance)

    @cached_property
    def disks(self) -> tuple[Disk, ...]:
        """The disks of each node."""
        return self.cluster.disks_of(None, self.hosts[0].node if self.hosts else None)

    @cached_property
    def disks_monthly(self) -> Decimal | None:
        """What one node's disks cost. Where that is unknown, they are left out of its cost."""
        return self.cluster.disk_prices.total(self.disks)

    def has_billed_family(self, offering: Offering) -> bool:
        """Tell whether the rate is of the type or its family, on the bill or in the list."""
        rate = self.rate(offering)
        return rate is not None and rate.basis.doubt <= Basis.FAMILY.doubt

    def comparable(self, offerings: Iterable[Offering]) -> list[Offering]:
        """Return the offerings that `cost` can weigh against today's nodes, cheapest first."""
        known = [offering for offering in offerings if not self.priced or self.rate(offering)]

        def order(offering: Offering) -> tuple[Decimal, int, str, str]:
            rate = self.rate(offering)
            doubt = rate.basis.doubt if rate else 0
            return self._cost(offering), doubt, offering.instance.name, offering.capacity_type

        return sorted(known, key=order)

    def cost(self, hosts: Iterable[Host]) -> Decimal:
        """Return a month of the nodes. In a pool with no prices, their size stands in."""
        return self.cost_of(map(self.offering_of, hosts))

    def cost_of(self, offerings: Iterable[Offering]) -> Decimal:
        return sum(map(self._cost, offerings), Decimal(0))

    def monthly(self, offerings: Iterable[Offering]) -> Decimal | None:
        return cents(self.spend_on(offerings)) if self.priced else None

    def spend_today(self) -> Decimal:
        return self.spend_on(map(self.offering_of, self.hosts))

    def spend_on(self, offerings: Iterable[Offering]) -> Decimal:
        """Return their cost with each node's disks and fees, which no autoscaler sees."""
        counts = Counter(offerings).items()
        return sum(
            ((self._cost(offering) + self._fees(offering)) * nodes for offering, nodes in counts),
            Decimal(0),
        )

    def credits_kept(self, before: Sequence[Offering], after: Sequence[Offering]) -> Decimal:
        """Return the CPU credits that only seem saved: fewer burstable nodes do the same work."""
        if not (self.cluster.cpu_credits and any(node.instance.burstable for node in after)):
            return Decimal(0)
        fall = sum(map(self._credits, before)) - sum(map(self._credits, after))
        return max(Decimal(fall), Decimal(0)) * HOURS_A_MONTH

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
            NodeCount(
                offering.instance.name, offering.capacity_type, n, self.monthly([offering] * n)
            )
            for offering, n in counts
        )

    def _cost(self, offering: Offering) -> Decimal:
        if (cost := self._costs.get(offering)) is None:
            rate = self.rate(offering) if self.priced else None
            # Rounded, so that rates derived from one another tie exactly.
            cost = round(rate.monthly, 6) if rate else weight(offering.instance)
            self._costs[offering] = cost
        return cost

    def _fees(self, offering: Offering) -> Decimal:
        if not self.priced:
            return Decimal(0)
        hourly = Decimal(str(self.settings.node_fee_hourly))
        if self.auto_mode:
            hourly += self._prices.auto_mode_fee(offering.instance) or 0
        return (hourly + self._credits(offering)) * HOURS_A_MONTH + (self.disks_monthly or 0)

    def _credits(self, offering: Offering) -> Decimal:
        if not (self.priced and self._nodes and offering.instance.burstable):
            return Decimal(0)
        region = self._nodes[0].region
        return self.cluster.cpu_credits.hourly(offering.instance, region, self._credits_paid)

    @cached_property
    def _credits_paid(self) -> Decimal | None:
        """What the pool's own nodes paid for a vCPU-hour, departed ones included."""
        lives = [life for life in self.cluster.history.nodes if life.pool == self.name]
        types = {life.instance_id: life.instance_type for life in lives}
        types |= {host.node.instance_id: host.node.instance_type for host in self.hosts}
        catalogue = self.cluster.catalogue
        return self.cluster.cpu_credits.paid_by(
            {
                key: catalogue[name]
                for key, name in types.items()
                if key and name and name in catalogue
            }
        )

    def _mean_rate(self, offering: Offering) -> Rate | None:
        """Return the mean rate over the zones of the pool's nodes, where their prices differ."""
        found = (
            (prices.rate(offering.instance, offering.capacity_type), nodes)
            for prices, nodes in self._places_of(offering).items()
        )
        rates = [(rate, nodes) for rate, nodes in found if rate]
        hourly = _mean([(rate.hourly, nodes) for rate, nodes in rates])
        if hourly is None:
            return None
        return Rate(hourly, max((rate.basis for rate, _ in rates), key=lambda basis: basis.doubt))

    def _places_of(self, offering: Offering) -> Mapping[Prices, int]:
        """Count the nodes of that type under each set of prices, or all nodes if it has none."""
        kind = (offering.instance.name, offering.capacity_type)
        return self._places_by_kind.get(kind, self._places)

    @cached_property
    def _places_by_kind(self) -> Mapping[tuple[str | None, str], Counter[Prices]]:
        places: dict[tuple[str | None, str], Counter[Prices]] = defaultdict(Counter)
        for node in self._nodes:
            places[node.instance_type, node.capacity_type][self.cluster.prices_for(node)] += 1
        return places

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
        if self.launcher.serves_anywhere(pod):
            return None
        with scheduler.trial():
            scheduler.unbind(pod, host)
            if not any(launcher.can_serve(pod, host) for launcher in self._launchers_for(host)):
                return "No new node of this pool could take it."
        return None

    def _launchers_for(self, host: Host) -> Iterable[Launcher]:
        return [self.launcher]


def _mean(prices: Sequence[tuple[Decimal, int]]) -> Decimal | None:
    """Return the mean of prices, each weighed by its number of nodes."""
    if not prices:
        return None
    return sum((price * nodes for price, nodes in prices), Decimal(0)) / sum(n for _, n in prices)


class KarpenterPool(Pool):
    kind = "nodepool"

    def __init__(
        self,
        node_pool: NodePool,
        cluster: Cluster,
        hosts: Sequence[Host],
        blockers: Sequence[Blocker],
        drifted: Collection[str] = (),
    ) -> None:
        """Take the pool's nodes. `drifted` names those that a change is about to replace."""
        super().__init__(node_pool.name, cluster, hosts, blockers)
        self._drifted = set(drifted)
        self.node_pool = node_pool
        self.spec = node_pool.spec
        self.auto_mode = node_pool.spec.auto_mode
        self.launcher = cluster.launchers[node_pool.name]

    @cached_property
    def disks(self) -> tuple[Disk, ...]:
        return self.cluster.disks_of(self.node_pool, self.hosts[0].node if self.hosts else None)

    def _launchers_for(self, host: Host) -> Iterable[Launcher]:
        """Return what could launch the node's replacement: any NodePool, if it has drifted."""
        if host.node.name in self._drifted:
            return self.cluster.launchers.values()
        return super()._launchers_for(host)

    def beside_pools_of(self, cluster: Cluster) -> Self:
        """Return the same pool, in a cluster whose other pools are patched."""
        other = copy(self)
        other.cluster = cluster
        return other

    @property
    def allowed(self) -> list[Offering]:
        return self.launcher.offerings(self.spec.requirements)


class NodeGroup(Pool):
    kind = "nodegroup"

    def __init__(
        self,
        name: str,
        cluster: Cluster,
        hosts: Sequence[Host],
        blockers: Sequence[Blocker],
        definition: GroupDefinition | None,
    ) -> None:
        super().__init__(name, cluster, hosts, blockers)
        self.definition = definition or GroupDefinition()
        template = GroupTemplate([host.node for host in hosts], cluster.report, cluster.catalogue)
        self.launcher = Launcher(template, cluster.report, cluster.catalogue, cluster.scheduler)

    def defined_as(self, definition: GroupDefinition, launcher: Launcher | None = None) -> Self:
        """Return the group with the same nodes, under another definition."""
        other = copy(self)
        other.definition, other.launcher = definition, launcher or self.launcher
        return other

    @property
    def min_size(self) -> int:
        written = self.definition.min_size
        return len(self.hosts) if written is None else written

    def pins_its_node(self, blocker: Blocker) -> bool:
        # Today's other nodes are no matter: every node is new after an edit.
        return blocker.reason not in PLACEMENT_REASONS


def pools_of(
    cluster: Cluster,
    blockers: Sequence[Blocker],
    definitions: Mapping[str, GroupDefinition] | None = None,
) -> list[Pool]:
    members: dict[tuple[PoolKind, str], list[Host]] = defaultdict(list)
    for host in cluster.scheduler.hosts.values():
        if name := host.node.pool:
            members["nodepool" if host.node.node_pool else "nodegroup", name].append(host)
    groups = sorted(name for kind, name in members if kind == "nodegroup")
    return [
        *(
            KarpenterPool(pool, cluster, members["nodepool", pool.name], blockers)
            for pool in cluster.report.node_pools
        ),
        *(
            NodeGroup(
                name, cluster, members["nodegroup", name], blockers, (definitions or {}).get(name)
            )
            for name in groups
        ),
    ]

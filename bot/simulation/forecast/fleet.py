"""A pool's nodes during a replay, and where their pods really land once they are evicted."""

from collections.abc import Collection, Sequence
from decimal import Decimal
from functools import cached_property
from random import Random

from msgspec.structs import replace

from bot.model import keys
from bot.model.pods import Pod, Rules
from bot.model.resources import Resources
from bot.scheduling.scheduler import Host
from bot.simulation.cluster import Cluster
from bot.simulation.once import once_per_cluster
from bot.simulation.removal import (
    Market,
    Purchase,
    Removal,
    as_karpenter_sees,
    has_preferences,
    remove,
)

_FEWEST_BORROWED = 20


class Fleet:
    """Make it outside any trial, and change it inside one."""

    def __init__(self, market: Market, seed: int, alone: bool = False) -> None:
        self.pool = pool = market.pool
        self.spec = market.spec
        self.market = market.with_running(pool.hosts)
        self._chance = Random(seed)  # ties, the names of new nodes, and the order of evictions
        self.hosts = sorted(pool.hosts, key=lambda host: host.node.name)  # as Karpenter tries them
        self.scale: float = 1  # how many of the pool's nodes each of `hosts` stands for
        self._alone = alone or market.spec != pool.spec
        self._held = pool.staying
        self._scheduler = pool.cluster.scheduler
        self._prices: dict[Host, Decimal] = {}
        self._pods: dict[Host, list[Pod]] = {}
        self._seen_as: dict[object, Rules] = {}
        self._eviction_costs: dict[Host, float] = {}

    def narrow_to(self, hosts: list[Host], scale: float) -> None:
        self.hosts, self.scale = hosts, scale

    def candidates(self) -> list[Host]:
        """In no order, as Karpenter finds them."""
        free = [host for host in self.hosts if host.node.name not in self._held]
        self._chance.shuffle(free)
        return free

    def price(self, hosts: Sequence[Host]) -> Decimal:
        for host in hosts:
            if host not in self._prices:
                self._prices[host] = self.pool.cost([host])
        return sum((self._prices[host] for host in hosts), Decimal(0))

    def pods_on(self, host: Host) -> list[Pod]:
        if host not in self._pods:
            self._pods[host] = host.movable()
        return self._pods[host]

    def eviction_cost(self, host: Host) -> float:
        if host not in self._eviction_costs:
            self._eviction_costs[host] = sum(map(_eviction_cost, self.pods_on(host)))
        return self._eviction_costs[host]

    def admit_pending(self) -> None:
        """Pending pods are about to take whatever room suits them."""
        self._scheduler.place(_pending(self.pool.cluster), [h for h in self.hosts if h.usable])

    def plan(self, leaving: Sequence[Host]) -> Removal | None:
        """Karpenter's simulation of the move, if it finds the move possible. Nothing changes."""
        destinations = self._destinations(leaving)
        homeless = _surely_homeless([p for h in leaving for p in self.pods_on(h)], destinations)
        if homeless and not self.market.may_sell(homeless, self.price(leaving)):
            return None
        with self._scheduler.trial():
            return remove(self.pool.cluster, leaving, destinations, self.market, self._as_seen)

    def delete(self, empty: Sequence[Host]) -> None:
        for host in empty:
            self._scheduler.drain(host)
        self._swap(empty, [])

    def carry_out(self, leaving: Sequence[Host], plan: Removal) -> bool:
        """kube-scheduler knows nothing of the plan, and a pod that it strands gets a new node.

        If that eats the gain, the real pool only churns, so the move does not count.
        """
        with self._scheduler.trial() as trial:
            launched = [self._launch(plan.purchase)] if plan.purchase else []
            trial.kept = self._evict(leaving, launched, below=self.price(leaving))
        return trial.kept

    def expire(self, host: Host) -> bool:
        """Karpenter provisions for the pods that fit nowhere else, whatever that costs."""
        with self._scheduler.trial():
            others = self._destinations([host])
            stranded = remove(self.pool.cluster, [host], others, seen_as=self._as_seen).stranded
            purchases = self._purchases_for(stranded)
        if purchases is None:
            return False
        with self._scheduler.trial() as trial:
            trial.kept = self._evict([host], list(map(self._launch, purchases)))
        return trial.kept

    def drift(self, nodes: Collection[str]) -> bool:
        """The emptiest go first. False if a pod of one of them found no place."""
        free = (host for host in self.hosts if host.node.name not in self._held)
        leaving = sorted((h for h in free if h.node.name in nodes), key=self.eviction_cost)
        return sum(map(self.expire, leaving)) == len(leaving)

    def _evict(
        self, leaving: Sequence[Host], launched: list[Host], below: Decimal | None = None
    ) -> bool:
        """Nothing changes unless every pod finds a place, and the new nodes cost little enough."""
        with self._scheduler.trial() as trial:
            pods = [pod for host in leaving for pod in self._scheduler.drain(host)]
            self._chance.shuffle(pods)
            destinations = self._destinations(leaving) + launched
            pending = [pod for pod in pods if not self._schedule(pod, destinations)]
            # The scheduler tries again, and by then a pod's company may have arrived.
            pending = [
                p for p in pending if not (p.rules.affinity and self._schedule(p, destinations))
            ]
            extra = list(map(self._launch, self._purchases_for(pending) or ()))
            stranded = self._scheduler.place(pending, extra)
            trial.kept = not stranded and (below is None or self.price(launched + extra) < below)
        if trial.kept:
            self._swap(leaving, launched + extra)
        return trial.kept

    def _schedule(self, pod: Pod, hosts: list[Host]) -> bool:
        """As kube-scheduler does: on the node with the best score, preferences first."""
        roomy = [host for host in hosts if not host.free.shortage(pod.requests)]
        roomy.sort(key=lambda host: -_score(pod, host))
        for version in (self._as_seen(pod), pod):
            if host := self._scheduler.first_host(version, roomy):
                self._bind(pod, host)
                return True
        return False

    def _purchases_for(self, pending: list[Pod]) -> list[Purchase] | None:
        """Each planned node takes pods until no allowed type holds more, the emptiest first."""
        if not pending:
            return []
        if whole := self.market.provision(pending):
            return [whole]
        planned: list[list[Pod]] = []
        by_size = sorted(pending, key=lambda p: (-p.requests.cpu_millis, -p.requests.memory_bytes))
        for pod in by_size:
            planned.sort(key=len)
            willing = (pods for pods in planned if self.market.provision([*pods, pod]))
            if (pods := next(willing, None)) is None:
                planned.append([pod])
            else:
                pods.append(pod)
        purchases = list(filter(None, map(self.market.provision, planned)))
        return purchases if len(purchases) == len(planned) else None

    def _destinations(self, leaving: Sequence[Host]) -> list[Host]:
        return [h for h in self.hosts if h not in leaving and h.usable] + self._borrowed

    @cached_property
    def _borrowed(self) -> list[Host]:
        """The roomiest nodes of other pools that suit its pods, but only without an edit.

        Their room may lower the cost of doing nothing. It never lowers the cost with an edit, so
        no saving counts on room that another pool could claim.
        """
        pool = self.pool
        if self._alone:
            return []
        kinds = {pod.rules: pod for host in self.hosts for pod in self.pods_on(host)}
        lists = {id(each): each for each in map(pool.cluster.destinations, kinds.values())}
        others = {h for hosts in lists.values() for h in hosts if h.node.node_pool != pool.name}
        roomiest = sorted(others, key=lambda host: (-host.free.cpu_millis, host.node.name))
        stride = round(self.scale)
        return roomiest[::stride][: max(len(self.hosts), _FEWEST_BORROWED)]

    def _as_seen(self, pod: Pod) -> Pod:
        """Which preferences a new node could meet hardly changes, so replicas share the answer."""
        if not has_preferences(pod):
            return pod
        key = (pod.rules, pod.requests, pod.claims)
        if key not in self._seen_as:
            self._seen_as[key] = as_karpenter_sees(pod, self.pool).rules
        return replace(pod, rules=self._seen_as[key])

    def _launch(self, purchase: Purchase) -> Host:
        return self.pool.launcher.launch(purchase.offering, purchase.site)

    def _bind(self, pod: Pod, host: Host) -> None:
        self._scheduler.bind(pod, host)
        self._pods.pop(host, None)
        self._eviction_costs.pop(host, None)

    def _swap(self, leaving: Sequence[Host], launched: list[Host]) -> None:
        gone = set(leaving)
        self.hosts = [host for host in self.hosts if host not in gone]
        for host in launched:
            self.hosts.insert(self._chance.randint(0, len(self.hosts)), host)
        running = [host for host in self.market.running if host not in gone]
        self.market = self.market.with_running(running + launched)


@once_per_cluster
def _pending(cluster: Cluster) -> list[Pod]:
    return [pod for pod in cluster.report.pods if pod.node is None and not pod.terminating]


def _eviction_cost(pod: Pod) -> float:
    """About 1 (utils/disruption)."""
    try:
        stated = int(pod.annotations.get(keys.DELETION_COST, 0)) / 2**27
    except (ValueError, OverflowError):
        stated = 0
    return min(max(1 + stated + pod.priority / 2**25, 0), 10)


def _surely_homeless(pods: list[Pod], hosts: list[Host]) -> Resources | None:
    """The requests of the pods for which no node has room, whatever the others do."""
    rooms = sorted((host.free for host in hosts), key=lambda free: -free.cpu_millis)
    homeless = [pod.requests for pod in pods if all(r.shortage(pod.requests) for r in rooms)]
    return Resources.total(homeless) if homeless else None


def _score(pod: Pod, host: Host) -> float:
    """kube-scheduler's defaults: LeastAllocated plus BalancedAllocation."""
    free, size, wanted = host.free, host.node.allocatable, pod.requests
    cpu = (free.cpu_millis - wanted.cpu_millis) / (size.cpu_millis or 1)
    memory = (free.memory_bytes - wanted.memory_bytes) / (size.memory_bytes or 1)
    return min(cpu, memory)  # their mean, less half their difference

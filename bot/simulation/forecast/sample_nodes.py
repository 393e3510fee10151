"""The nodes during a replay, and where their pods really land once they are evicted."""

from collections.abc import Collection, Mapping, Sequence
from decimal import Decimal
from random import Random

from msgspec.structs import replace

from bot.model import keys
from bot.model.pods import Pod, Rules, Toleration
from bot.model.resources import Resources
from bot.scheduling.scheduler import Host
from bot.simulation.cluster import Cluster
from bot.simulation.forecast.sample import Sample, samples_of
from bot.simulation.once import once_per_cluster
from bot.simulation.pool import KarpenterPool
from bot.simulation.removal import (
    Market,
    Provisioner,
    Purchase,
    Removal,
    comparable,
    has_preferences,
    largest_first,
    remove,
)

_FEWEST_BORROWED = 20
_FEWEST_LOSSES = 5
_STEPS_TO_MOVE = 10  # a pod, besides one for each node that it is tried on
_NO_POD = Pod("", "(none)", Resources(), rules=Rules(tolerations=(Toleration(operator="Exists"),)))


class SampleNodes:
    """The nodes of a sample. Change it inside a trial."""

    def __init__(
        self,
        markets: Sequence[Market],
        sample: Sample,
        held: Collection[str],
        borrowed: Mapping[str, list[Host]],
        seed: int,
    ) -> None:
        """Start from the sample. `held` nodes must stay, and `borrowed` is room outside it."""
        self.cluster = markets[0].pool.cluster
        self.provisioner = Provisioner(markets)
        self.sample = sample
        self.chance = Random(seed)  # ties, the names of new nodes, and the order of evictions
        self.hosts = sorted(sample.stands_for, key=lambda h: h.node.name)  # as Karpenter tries them
        self.moves = 0
        self.touched: list[Host] = []  # the nodes that the last eviction put pods on
        self.launched_by: set[str] = set()
        self.steps_left = sample.steps
        # Karpenter can churn for ever. Past so many moves that gain nothing, no more are made.
        self._losses_left = max(len(self.hosts), _FEWEST_LOSSES)
        self._held = held
        self._borrowed = borrowed
        self._scheduler = self.cluster.scheduler
        self._pods: dict[Host, list[Pod]] = {}
        self._seen_as: dict[object, Rules] = {}
        self._eviction_costs: dict[Host, float] = {}

    @property
    def is_short_of_steps(self) -> bool:
        return self.steps_left < self.sample.steps * 0.75

    def pool_of(self, host: Host) -> KarpenterPool:
        return self.provisioner.pool_of(host)

    def hosts_of(self, pool: str) -> Sequence[Host]:
        return self.provisioner.markets[pool].running

    def free(self) -> list[Host]:
        """Return the nodes that nothing holds."""
        return [host for host in self.hosts if host.node.name not in self._held]

    def price(self, hosts: Sequence[Host]) -> Decimal:
        return sum(map(self.provisioner.price, hosts), Decimal(0))

    def pods_on(self, host: Host) -> list[Pod]:
        if host not in self._pods:
            self._pods[host] = host.movable()
        return self._pods[host]

    def eviction_cost(self, host: Host) -> float:
        if host not in self._eviction_costs:
            self._eviction_costs[host] = sum(map(_eviction_cost, self.pods_on(host)))
        return self._eviction_costs[host]

    def plan(self, leaving: Sequence[Host], spared: Collection[Host]) -> Removal | None:
        """Return Karpenter's simulation of the move, unless it is plainly impossible.

        It plans no pod onto the `spared` nodes. Nothing changes.
        """
        destinations = self._destinations(leaving, spared)
        pods = [pod for host in leaving for pod in self.pods_on(host)]
        self.steps_left -= len(pods) + len(destinations)
        homeless = _surely_homeless(pods, destinations)
        if homeless and not self.provisioner.may_sell(homeless, self.price(leaving)):
            return None
        self._charge(pods, destinations)
        with self._scheduler.trial():
            return remove(self.cluster, leaving, destinations, self.provisioner, self._as_seen)

    def delete(self, empty: Sequence[Host]) -> None:
        for host in empty:
            self._scheduler.drain(host)
        if empty:
            self._swap(empty, [])

    def carry_out(self, leaving: Sequence[Host], plan: Removal) -> bool:
        """Make the move. kube-scheduler knows nothing of the plan, and may strand a pod.

        That pod gets a new node, even if the move then loses money.
        """
        price = self.price(leaving)
        with self._scheduler.trial() as trial:
            planned = [self.provisioner.launch(plan.purchase)] if plan.purchase else []
            launched = self._evict(leaving, planned)
            if launched is None:
                return False
            if self.price(launched) >= price:
                if not self._losses_left:
                    return False
                self._losses_left -= 1
            trial.kept = True
        self._swap(leaving, launched)
        return True

    def expire(self, host: Host) -> bool:
        """Replace the node at any cost. Karpenter launches for the pods that fit nowhere else."""
        pool, others = self.pool_of(host), self._destinations([host])
        self._charge(self.pods_on(host), others)
        with self._scheduler.trial():
            if pool.spec.replicas is not None and (twin := self._static_replacement(host)):
                planned: list[Purchase] | None = [twin]
            else:
                stranded = remove(self.cluster, [host], others, seen_as=self._as_seen).stranded
                bought = self.provision(stranded, self.provisioner.after([host], []))
                planned = None if bought is None else list(bought.values())
        if planned is None:
            return False
        with self._scheduler.trial() as trial:
            launched = self._evict([host], list(map(self.provisioner.launch, planned)))
            if launched is None:
                return False
            trial.kept = True
        self._swap([host], launched)
        return True

    def drift(self, nodes: Collection[str]) -> bool:
        """Replace the nodes, the emptiest first. Return False if a pod of one found no place."""
        drifted = (host for host in self.free() if host.node.name in nodes)
        leaving = sorted(drifted, key=self.eviction_cost)
        return sum(map(self.expire, leaving)) == len(leaving)

    def _static_replacement(self, host: Host) -> Purchase | None:
        """Return what a static pool buys: node for node, whether or not the pods need it."""
        market = self.provisioner.after([host], []).markets[self.pool_of(host).name]
        with self._scheduler.trial():
            pods = self._scheduler.drain(host) or [_NO_POD]
            return market.provision(pods) or market.provision([_NO_POD])

    def _evict(self, leaving: Sequence[Host], planned: list[Host]) -> list[Host] | None:
        """Drain the nodes, and return all that were launched. None if a pod finds no place."""
        pods = [pod for host in leaving for pod in self._scheduler.drain(host)]
        self.chance.shuffle(pods)
        destinations = self._destinations(leaving) + planned
        self._charge(pods, destinations)
        landed: set[Host] = set()
        pending = [pod for pod in pods if not self._schedule(pod, destinations, landed)]
        # The scheduler tries again, and by then other pods may have made way for these.
        pending = [
            pod
            for pod in pending
            if not (_may_wait(pod) and self._schedule(pod, destinations, landed))
        ]
        for host in landed:
            self._pods.pop(host, None)
            self._eviction_costs.pop(host, None)
        extra = self.provision(pending, self.provisioner.after(leaving, planned))
        self.touched = [*landed, *planned, *(extra or ())]
        return None if extra is None else [*planned, *extra]

    def _schedule(self, pod: Pod, hosts: list[Host], landed: set[Host]) -> bool:
        """Bind the pod as kube-scheduler does: preferences first, then by score."""
        roomy = [host for host in hosts if not host.free.shortage(pod.requests)]
        roomy.sort(key=lambda host: -_score(pod, host))
        for version in (self._as_seen(pod), pod) if has_preferences(pod) else (pod,):
            if host := self._scheduler.first_host(version, roomy):
                self._scheduler.bind(pod, host)
                landed.add(host)
                return True
        return False

    def provision(
        self, pending: list[Pod], provisioner: Provisioner
    ) -> dict[Host, Purchase] | None:
        """Launch nodes for the pods and bind them. Return None if one is left over."""
        bought: dict[Host, Purchase] = {}
        while pending:
            placed: dict[str, Host] = {}
            for name, pods in self._batches(pending, provisioner):
                # An earlier batch may have used up the limit, or filled the zone.
                if purchase := provisioner.markets[name].provision(pods):
                    host = provisioner.launch(purchase)
                    self._scheduler.place(pods, [host], placed=placed)
                    bought[host] = purchase
                    provisioner = provisioner.after([], [host])
            if not placed:
                return None
            pending = [pod for pod in pending if pod.key not in placed]
        return bought

    def _batches(self, pending: list[Pod], provisioner: Provisioner) -> list[tuple[str, list[Pod]]]:
        """Return the pool and pods of each node that Karpenter plans.

        A planned node takes pods until no allowed type holds more, the emptiest first.
        """
        market = provisioner.market_for(pending)
        if market and market.takes(pending):
            return [(market.pool.name, pending)]
        planned: list[tuple[str, list[Pod]]] = []
        for pod in sorted(pending, key=largest_first):
            planned.sort(key=lambda batch: len(batch[1]))
            for name, pods in planned:
                self.steps_left -= (len(pods) + 1) * _STEPS_TO_MOVE
                if provisioner.markets[name].takes([*pods, pod]):
                    pods.append(pod)
                    break
            else:
                if market := provisioner.market_for([pod]):
                    planned.append((market.pool.name, [pod]))
        return planned

    def _destinations(self, leaving: Sequence[Host], spared: Collection[Host] = ()) -> list[Host]:
        gone = {*leaving, *spared}
        own = [host for host in self.hosts if host not in gone and host.usable]
        names = sorted({self.pool_of(host).name for host in leaving})
        return own + list(dict.fromkeys(h for name in names for h in self._borrowed.get(name, ())))

    def _charge(self, pods: Sequence[Pod], hosts: Sequence[Host]) -> None:
        self.steps_left -= len(pods) * (len(hosts) + _STEPS_TO_MOVE)

    def _as_seen(self, pod: Pod) -> Pod:
        """Return the pod with the preferences that Karpenter insists on. Replicas share them."""
        if not has_preferences(pod):
            return pod
        key = (pod.rules, pod.requests, pod.claims)
        if key not in self._seen_as:
            self._seen_as[key] = self.provisioner.as_seen(pod, self.cluster).rules
        return replace(pod, rules=self._seen_as[key])

    def _swap(self, leaving: Sequence[Host], launched: list[Host]) -> None:
        gone = set(leaving)
        self.moves += 1
        self.hosts = [host for host in self.hosts if host not in gone]
        for host in launched:
            self.hosts.insert(self.chance.randint(0, len(self.hosts)), host)
            self.launched_by.add(self.pool_of(host).name)
        self.provisioner = self.provisioner.after(leaving, launched)


def launch_for(pending: Sequence[Pod], pools: Sequence[KarpenterPool]) -> list[Host]:
    """Launch what Karpenter would for the pods, and bind those that it serves. Call it in a trial.

    Types with no price come last: they leave the cost unknown, but a pod has its place.
    """
    cluster, launched = pools[0].cluster, list[Host]()
    hosts = cluster.scheduler.hosts
    for priced in dict.fromkeys([cluster.has_prices and all(pool.priced for pool in pools), False]):
        markets = [
            Market(pool, pool.spec).with_running(
                [*pool.hosts, *(host for host in launched if host.node.pool == pool.name)]
            )
            for pool in comparable(pools, priced)
        ]
        sample_nodes, known = (
            SampleNodes(markets, samples_of({pools[0]: ()}, ())[0], (), {}, 0),
            len(hosts),
        )
        left = [pod for pod in pending if not any(pod.key in host.pods for host in launched)]
        sample_nodes.provision(left, sample_nodes.provisioner)
        launched += list(hosts.values())[known:]
    return launched


def admit_pending(pools: Sequence[KarpenterPool]) -> None:
    """Bind the pending pods, which are about to take whatever room suits them."""
    cluster = pools[0].cluster
    if pending := _pending(cluster):
        usable = (host for pool in pools for host in pool.hosts if host.usable)
        cluster.scheduler.place(pending, sorted(usable, key=lambda host: host.node.name))


def room_outside(
    pools: Sequence[KarpenterPool], sample: Sample, focus: Collection[str]
) -> dict[str, list[Host]]:
    """Return the roomiest nodes outside the pools that suit the pods of each pool in focus."""
    cluster, inside = pools[0].cluster, {host for pool in pools for host in pool.hosts}
    room = {}
    for name, hosts in sample.hosts.items():
        if name not in focus:
            continue
        kinds = {pod.rules.node_only(): pod for host in hosts for pod in host.movable()}
        others = {h for pod in kinds.values() for h in cluster.destinations(pod)} - inside
        roomiest = sorted(others, key=lambda host: (-host.free.cpu_millis, host.node.name))
        room[name] = roomiest[:: round(sample.scale)][: max(len(hosts), _FEWEST_BORROWED)]
    return room


@once_per_cluster
def _pending(cluster: Cluster) -> list[Pod]:
    return [pod for pod in cluster.report.pods if pod.node is None and not pod.terminating]


def _may_wait(pod: Pod) -> bool:
    return bool(pod.rules.affinity or pod.rules.spreads)


def _eviction_cost(pod: Pod) -> float:
    """About 1 (utils/disruption)."""
    try:
        stated = int(pod.annotations.get(keys.DELETION_COST, 0)) / 2**27
    except (ValueError, OverflowError):
        stated = 0
    return min(max(1 + stated + pod.priority / 2**25, 0), 10)


def _surely_homeless(pods: list[Pod], hosts: list[Host]) -> Resources | None:
    """Add up the requests of the pods for which no node has room, whatever the others do."""
    rooms = sorted((host.free for host in hosts), key=lambda free: -free.cpu_millis)
    sizes = {pod.requests for pod in pods}
    too_large = {size for size in sizes if all(room.shortage(size) for room in rooms)}
    homeless = [pod.requests for pod in pods if pod.requests in too_large]
    return Resources.total(homeless) if homeless else None


def _score(pod: Pod, host: Host) -> float:
    """kube-scheduler's defaults: LeastAllocated plus BalancedAllocation."""
    free, size, wanted = host.free, host.node.allocatable, pod.requests
    cpu = (free.cpu_millis - wanted.cpu_millis) / (size.cpu_millis or 1)
    memory = (free.memory_bytes - wanted.memory_bytes) / (size.memory_bytes or 1)
    return min(cpu, memory)  # their mean, less half their difference

"""How much is replayed: a small system several times, and of a huge one only a part."""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import pairwise

from msgspec.structs import replace

from bot.model.record import Record
from bot.model.resources import Resources
from bot.scheduling.launcher import Offering
from bot.scheduling.scheduler import Host
from bot.simulation.cluster import Cluster
from bot.simulation.karpenter.limits import launches_nothing, usage_of
from bot.simulation.once import once_per_cluster
from bot.simulation.pool import KarpenterPool
from bot.simulation.removal import Market, has_preferences

_WHOLE_UP_TO_PODS = 500
# A step is one pod tried on one node. A replay's steps grow with the square of its pods.
# The cluster's pools share these, since each is forecast in its turn.
_STEPS = 2000**2
_FEWEST_STEPS = 1000**2  # before a replay is cut short
_REPLAYS = (1, 3, 5)  # odd, so that one of them is the median
_FEWEST_NODES = 16
_LEAST_PODS = 4  # that a node counts for, as it takes a move of its own however few it has

Growth = Mapping[str, Mapping[str, float]]  # of what counts against each pool's limits
_Nodes = Mapping[KarpenterPool, Sequence[Host]]


class Sample(Record):
    """Nodes that are replayed together, each in the place of several like it."""

    of: _Nodes
    share: float
    hosts: dict[str, list[Host]]  # by NodePool, for those that have any
    stands_for: dict[Host, list[Host]]  # itself included
    pods_today: dict[Host, int]
    scale: float  # of the nodes that can go
    replays: int
    steps: int  # that one replay may take

    def halved(self) -> "Sample | None":
        """Return a sample half the size, for when this one takes too many steps."""
        if len(self.stands_for) < 2 * _FEWEST_NODES:
            return None
        smaller = _sample(self.of, self.steps, self.share / 2)
        is_smaller = len(smaller.stands_for) < len(self.stands_for)
        return replace(smaller, replays=1) if is_smaller else None

    def scaled(self, launched: Sequence[Offering]) -> Iterator[Offering]:
        """Yield what the whole pool launches. Each rounding is carried on to the next node."""
        for index, offering in enumerate(launched):
            yield from [offering] * (round((index + 1) * self.scale) - round(index * self.scale))

    def markets(self, nodes: _Nodes, grown: Sequence[Growth]) -> list[Market]:
        """Return each pool's market, with the sample's share of the room under its limits.

        `grown` is what earlier samples added to each pool's usage.
        """
        markets = []
        for pool, hosts in nodes.items():
            spec, own = pool.spec, self.hosts.get(pool.name, [])
            if spec.limits and not launches_nothing(spec.limits):
                used, ours, limits = usage_of(hosts), usage_of(own), {}
                for name, limit in spec.limits.items():
                    taken = used.get(name, 0) + sum(growth[pool.name][name] for growth in grown)
                    limits[name] = ours.get(name, 0) + math.floor((limit - taken) / self.scale)
                spec = replace(spec, limits=limits)
            markets.append(Market(pool, spec).with_running(own))
        return markets


def samples_of(nodes: _Nodes, focus: Collection[str]) -> list[Sample]:
    """Return one sample of all the nodes, or two where the pools in focus are a small part.

    The first then has those pools, and enough of the others to exchange pods with. The second has
    the rest, so that its coarser scale does not blur the first.
    """
    cluster = next(iter(nodes)).cluster
    steps = _STEPS // max(_pools_in_use(cluster), 1)
    room = max(math.sqrt(steps), _WHOLE_UP_TO_PODS)
    edited = {pool: hosts for pool, hosts in nodes.items() if pool.name in focus}
    others = {pool: hosts for pool, hosts in nodes.items() if pool.name not in focus}
    own, rest = _effort(edited), _effort(others)
    if _share(nodes, steps) == 1 or not own or rest <= own:
        return [_sample(nodes, steps)]
    wanted = min(max(own, room / 2 - own) / rest, 1 / 2)
    near = {pool: list(_chosen(pool, hosts, wanted)) for pool, hosts in others.items()}
    taken = {host for hosts in near.values() for host in hosts}
    far = {pool: [host for host in hosts if host not in taken] for pool, hosts in others.items()}
    return [_sample(edited | near, steps), _sample(far, steps // 4)]


def is_sampled(pools: Sequence[KarpenterPool]) -> bool:
    """Tell whether the pools have too many pods for all their nodes to be replayed."""
    steps = _STEPS // max(_pools_in_use(pools[0].cluster), 1)
    return _share({pool: pool.hosts for pool in pools}, steps) < 1


def _sample(nodes: _Nodes, steps: int, share: float | None = None) -> Sample:
    share = share or _share(nodes, steps)
    chosen = {pool: _chosen(pool, hosts, share) for pool, hosts in nodes.items() if hosts}
    stands_for = {host: run for runs in chosen.values() for host, run in runs.items()}
    free = [run for pool, runs in chosen.items() for h, run in runs.items() if not pool.stays(h)]
    needed, is_rough = _effort(nodes) ** 2, next(iter(nodes)).cluster.is_rough
    affordable = (count for count in _REPLAYS if count * needed <= steps)
    return Sample(
        of=nodes,
        share=share,
        hosts={pool.name: list(runs) for pool, runs in chosen.items()},
        stands_for=stands_for,
        pods_today={host: len(host.movable()) for host in stands_for},
        scale=sum(map(len, free)) / len(free) if free else 1,
        replays=1 if is_rough else max(affordable, default=1),
        steps=max(steps, _FEWEST_STEPS),
    )


def _share(nodes: _Nodes, steps: int) -> float:
    """Return the share of the nodes that the steps are enough for."""
    hosts = [host for own in nodes.values() for host in own]
    if not hosts:
        return 1
    loads = _loads(next(iter(nodes)).cluster)
    if sum(loads[host.node.name][0] for host in hosts) <= _WHOLE_UP_TO_PODS:
        return 1
    return min(max(math.sqrt(steps) / _effort(nodes), _FEWEST_NODES / len(hosts)), 1)


def _chosen(pool: KarpenterPool, hosts: Sequence[Host], share: float) -> dict[Host, list[Host]]:
    """Return a share of a pool's nodes, of those that must stay and of the rest."""
    if share == 1:
        return {host: [host] for host in hosts}
    chosen: dict[Host, list[Host]] = {}
    for stays in (False, True):
        alike = [host for host in hosts if pool.stays(host) == stays]
        chosen |= _representatives(alike, math.ceil(len(alike) * share))
    return chosen


def _effort(nodes: _Nodes) -> int:
    return sum(
        _loads(pool.cluster)[host.node.name][1] for pool, hosts in nodes.items() for host in hosts
    )


@once_per_cluster
def _loads(cluster: Cluster) -> dict[str, tuple[int, int]]:
    """Return each node's pods, and their effort.

    A pod with a spread or a preference is refused by far more nodes, and counts twice.
    """
    loads = {node.name: [0, 0] for node in cluster.report.nodes}
    for pod in cluster.report.pods:
        if pod.movable and (load := loads.get(pod.node or "")):
            load[0] += 1
            load[1] += 2 if pod.rules.spreads or has_preferences(pod) else 1
    return {
        name: (max(pods, _LEAST_PODS), max(effort, 2 * _LEAST_PODS))
        for name, (pods, effort) in loads.items()
    }


@once_per_cluster
def _pools_in_use(cluster: Cluster) -> int:
    """Count the pools that have nodes, so that adding or deleting a pool changes no sample."""
    return len({node.node_pool for node in cluster.report.nodes} - {None})


def _representatives(hosts: list[Host], size: int) -> dict[Host, list[Host]]:
    requested = {host: host.requested for host in hosts}

    def likeness(host: Host) -> tuple[str, str, int]:
        return host.node.capacity_type, host.node.instance_type or "", requested[host].cpu_millis

    ordered, total = sorted(hosts, key=likeness), Resources.total(requested.values())
    edges = [len(hosts) * index // size for index in range(size)] + [len(hosts)]
    chosen: dict[Host, list[Host]] = {}
    owed_cpu = owed_memory = 0.0  # the share of the runs so far, less what was chosen from them

    def miss(host: Host) -> float:
        cpu, memory = requested[host].cpu_millis, requested[host].memory_bytes
        return math.hypot(
            (owed_cpu - cpu) / max(total.cpu_millis, 1),
            (owed_memory - memory) / max(total.memory_bytes, 1),
        )

    for start, end in pairwise(edges):
        run = ordered[start:end]
        owed_cpu += sum(requested[host].cpu_millis for host in run) * size / len(hosts)
        owed_memory += sum(requested[host].memory_bytes for host in run) * size / len(hosts)
        best = min(run, key=miss)
        chosen[best] = run
        owed_cpu -= requested[best].cpu_millis
        owed_memory -= requested[best].memory_bytes
    return chosen

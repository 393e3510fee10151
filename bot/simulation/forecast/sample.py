"""How much a pool is replayed: a small one several times, and of a huge one only a part."""

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise

from bot.model.record import Record
from bot.model.resources import Resources
from bot.scheduling.launcher import Offering
from bot.scheduling.scheduler import Host
from bot.simulation.forecast.fleet import Fleet
from bot.simulation.pool import KarpenterPool
from bot.simulation.removal import has_preferences

ALWAYS_EXACT_PODS = 500
# A replay's steps grow with the square of its pods. The cluster's pools share these.
_STEPS = 2000**2
_REPLAYS = (1, 3, 5)  # odd, so that one of them is the median
_FEWEST_NODES = 16


class Sample(Record):
    stands_for: dict[Host, list[Host]]  # itself included
    scale: float = 1  # of the pods that can move

    def scaled(self, launched: Sequence[Offering]) -> Iterator[Offering]:
        """What the whole pool launches. Each rounding is carried on to the next node."""
        for index, offering in enumerate(launched):
            yield from [offering] * (round((index + 1) * self.scale) - round(index * self.scale))


def replays_for(pool: KarpenterPool) -> int:
    steps = _effort(pool) ** 2
    return max((count for count in _REPLAYS if count * steps <= _steps_for(pool)), default=1)


def sample_of(fleet: Fleet) -> Sample:
    """One node of each run of similar ones, chosen so that the requests add up to the pool's."""
    hosts, pods = fleet.hosts, len(fleet.pool.pods)
    share = math.sqrt(_steps_for(fleet.pool)) / max(_effort(fleet.pool), 1)
    size = max(round(len(hosts) * share), _FEWEST_NODES)
    if pods <= ALWAYS_EXACT_PODS or size >= len(hosts):
        return Sample({host: [host] for host in hosts})
    free = [host for host in hosts if not fleet.pool.stays(host)]
    held = [host for host in hosts if fleet.pool.stays(host)]
    of_free, of_held = (
        _representatives(some, math.ceil(len(some) * size / len(hosts))) for some in (free, held)
    )
    chosen = of_free | of_held
    scale = len(free) / len(of_free) if free else 1
    return Sample({host: chosen[host] for host in hosts if host in chosen}, scale)


def _effort(pool: KarpenterPool) -> int:
    """In pods. One with a spread or a preference is refused by far more nodes, and counts twice."""
    return len(pool.pods) + sum(
        bool(pod.rules.spreads) or has_preferences(pod) for pod in pool.pods
    )


def _steps_for(pool: KarpenterPool) -> int:
    return _STEPS // len(pool.cluster.report.node_pools)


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

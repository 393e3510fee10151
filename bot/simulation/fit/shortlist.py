"""Which types are worth a first-fit. A pool may allow 300, and each try moves every pod."""

from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np

from bot.model.pods import Pod
from bot.model.resources import Resources
from bot.scheduling.catalogue import InstanceType
from bot.simulation.fit.drained import Drained, spot_share
from bot.simulation.fit.patterns import copies_in
from bot.simulation.fit.problem import Floats

_REHEARSED = 6
_MOST_SIZES = 256  # in a rehearsal. So many sizes fill each other's gaps, and totals rank the types


def likeliest_first(start: Drained, pods: Sequence[Pod]) -> list[tuple[InstanceType, float]]:
    """Return each type with a lower bound on the cost of its first-fit set, the lowest first."""
    pool = start.pool
    rooms: dict[InstanceType, Resources] = defaultdict(Resources)
    for (offering, _), host in start.samples.items():
        rooms[offering.instance] = rooms[offering.instance].at_least(host.free)
    if not rooms:
        return []
    rates: dict[InstanceType, dict[bool, float]] = defaultdict(dict)
    for offering in start.offerings:
        rates[offering.instance][offering.capacity_type == "spot"] = float(
            pool.spend_on([offering])
        )
    least = np.array([min(rates[instance].values()) for instance in rooms])
    dearest = np.array([max(rates[instance].values()) for instance in rooms])
    likely = dearest - float(spot_share(map(pool.offering_of, pool.hosts))) * (dearest - least)

    room = np.maximum(np.array([_amounts(size) for size in rooms.values()], float), 1)
    shapes = sorted(Counter(_amounts(pod.requests) for pod in pods).items(), reverse=True)
    need = sum((np.array(requests) * count for requests, count in shapes), np.zeros(3))
    order = list(np.argsort(likely * (need / room).max(axis=1), kind="stable"))
    if len(shapes) <= _MOST_SIZES:
        order[:_REHEARSED] = sorted(
            order[:_REHEARSED], key=lambda n: likely[n] * _nodes_needed(shapes, room[n])
        )
    # The one other node may be of any type, or absent.
    beside = np.maximum(need - np.vstack([room, np.zeros(3)]), 0)
    nodes = np.ceil((beside / room[:, None]).max(axis=2))
    floors = (nodes * least[:, None] + np.append(least, 0)).min(axis=1)
    instances = list(rooms)
    return [(instances[n], floors[n]) for n in order]


def _nodes_needed(shapes: Sequence[tuple[tuple[int, int, int], int]], room: Floats) -> float:
    """Count the nodes that first-fit would need, if requests were the only rule."""
    left = np.zeros((0, len(room)))
    for amounts, count in shapes:
        requests = np.array(amounts, float)
        if not (on_one := copies_in(room, requests)):
            return np.inf
        left = np.vstack([left, np.tile(room, (int(np.ceil(count / on_one)), 1))])
        placed = np.minimum(copies_in(left, requests).cumsum(), count)
        left -= np.diff(placed, prepend=0)[:, None] * requests
        left = left[(left < room).any(axis=1)]
    return len(left)


def _amounts(resources: Resources) -> tuple[int, int, int]:
    return resources.cpu_millis, resources.memory_bytes, resources.pods

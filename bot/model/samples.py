"""Which of a week's reports the review looks at: each pool's quiet, typical and busiest."""

from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from itertools import groupby

from bot.model.history import History, Load, day_of, possible_ends
from bot.model.quantity import GIB
from bot.model.resources import Resources

MOST_SAMPLES = 6
OLDEST_REPORT = timedelta(hours=24)  # that a change is proposed from

_DAY = timedelta(days=1)
_NEAR = 0.05
_GIB_PER_CORE = 4


def size_of(requests: Resources | None) -> float:
    """Return a size in cores, with memory counted as a general-purpose node has it."""
    if requests is None:
        return 0
    return requests.cpu_millis / 1000 + requests.memory_bytes / GIB / _GIB_PER_CORE


def samples(history: History) -> list[datetime]:
    """Return the times of the reports to review, oldest first. The newest is always one."""
    if not history.loads:
        return []
    week, kept = history.week(), _of_each_day(history.loads)
    return _covering(week, [load for load in week if load.at in kept], week[-1])


def worth_keeping(history: History) -> set[datetime]:
    """Return the reports that `samples` may ever choose, and all of today's and yesterday's."""
    times = [load.at for load in history.loads]
    unsettled = {
        at for end in possible_ends(times) for at in times if day_of(end) - _DAY <= at <= end
    }
    return _of_each_day(history.loads) | unsettled


def _of_each_day(loads: Sequence[Load]) -> set[datetime]:
    days = (list(day) for _, day in groupby(loads, key=lambda load: day_of(load.at)))
    return {at for day in days for at in _covering(day, day, day[-1])}


def _covering(loads: Sequence[Load], candidates: Sequence[Load], first: Load) -> list[datetime]:
    """Choose reports greedily. Pools mostly peak together, so a few serve them all."""
    wanted = set(_levels(loads))

    def serves(load: Load) -> set[tuple[str, float, int]]:
        return {
            (pool, level, weight)
            for pool, level, weight in wanted
            if load.pools and abs(size_of(load.pools.get(pool)) - level) <= level * _NEAR
        }

    chosen = [first]
    while (wanted := wanted - serves(chosen[-1])) and len(chosen) < MOST_SAMPLES:
        best = max(
            candidates, key=lambda load: (sum(weight for *_, weight in serves(load)), load.at)
        )
        if not serves(best):
            break
        chosen.append(best)
    return sorted(load.at for load in chosen)


def _levels(loads: Sequence[Load]) -> Iterator[tuple[str, float, int]]:
    """Yield each pool's three levels, and how much each matters: a missed peak costs the most."""
    whole = [load for load in loads if load.pools]
    for pool in {pool for load in whole for pool in load.pools}:
        sizes = sorted(size_of(load.pools.get(pool)) for load in whole)
        yield from ((pool, sizes[0], 1), (pool, sizes[len(sizes) // 2], 2), (pool, sizes[-1], 4))

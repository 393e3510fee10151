"""Whether pending pods, restarts, OOM kills or interruptions rose once the change was live."""

from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime, timedelta
from itertools import pairwise

from msgspec.structs import replace

from bot.follow_up.daily_usage import changed_at, longest_gap
from bot.follow_up.members import lives_of, name_test
from bot.model.duration import HOUR
from bot.model.history import Load, NodeLife
from bot.model.predictions import FollowUp, Health, Prediction, Rise
from bot.pricing.prices import HOURS_A_MONTH
from bot.simulation.cluster import Cluster
from bot.simulation.interruptions import interruptions_in

# There is one warning, so it must not be spent on chance.
_PEAK_FACTOR, _PEAK_MARGIN = 1.5, 2
_INTERRUPTION_FACTOR, _INTERRUPTION_MARGIN = 2, 3
# What is expected of Spot nodes that a change adds: one in ten is interrupted in a month.
_INTERRUPTIONS_A_SPOT_HOUR = 0.1 / HOURS_A_MONTH


def watched(prediction: Prediction, state: FollowUp, cluster: Cluster) -> FollowUp:
    """Note the pool's health before the change, and the first rise after it."""
    week, before = cluster.history.week(), state.health_before
    earlier = [load for load in week if load.at < changed_at(state)]
    # Reports can arrive late. Otherwise the first call sees the most.
    if len(earlier) > (before.reports if before else 0):
        before = _health(prediction, earlier, cluster)
    later = [load for load in week if state.live_at and load.at >= state.live_at]
    rises = state.rises
    if before and later and not rises:
        rises = tuple(_rises(before, _health(prediction, later, cluster)))
    return replace(state, health_before=before, rises=rises)


def _rises(before: Health, after: Health) -> Iterator[Rise]:
    if _is_higher(after.pending_pods, before.pending_pods):
        yield Rise("pending_pods", before, after)
    if _is_higher(after.restarts, before.restarts):
        yield Rise("restarts", before, after)
    if _is_higher(after.oom_kills, before.oom_kills):
        yield Rise("oom_kills", before, after)
    if before.interruptions is not None and before.hours:
        scale = after.hours / before.hours
        added_hours = max(after.spot_hours - before.spot_hours * scale, 0)
        usual = before.interruptions * scale + added_hours * _INTERRUPTIONS_A_SPOT_HOUR
        if (after.interruptions or 0) >= usual * _INTERRUPTION_FACTOR + _INTERRUPTION_MARGIN:
            yield Rise("interruptions", before, after)


def _is_higher(peak: int | None, usual: int | None) -> bool:
    return usual is not None and (peak or 0) >= usual * _PEAK_FACTOR + _PEAK_MARGIN


def _health(prediction: Prediction, loads: Sequence[Load], cluster: Cluster) -> Health:
    longest = longest_gap(cluster.history.loads)
    gaps = (later.at - earlier.at for earlier, later in pairwise(loads))
    covered = sum((min(gap, longest) for gap in gaps), timedelta())
    is_ours = name_test(prediction, cluster)

    def on_pools(counts: Mapping[str, int] | None) -> int | None:
        if counts is None:
            return None
        return sum(number for pool, number in counts.items() if is_ours(pool))

    kills = (on_pools(load.oom_killed) for load in loads)
    return Health(
        reports=len(loads),
        hours=round(covered / HOUR, 2),
        pending_pods=_sustained({load.at: load.pending for load in loads}),
        interruptions=_interruptions(prediction, loads, cluster),
        restarts=_sustained({load.at: on_pools(load.restarted) for load in loads}),
        oom_kills=max((number for number in kills if number is not None), default=None),
        spot_hours=_hours_run(_spot_nodes(prediction, cluster), loads[0].at, loads[-1].at),
    )


def _spot_nodes(prediction: Prediction, cluster: Cluster) -> list[NodeLife]:
    return [life for life in lives_of(prediction, cluster) if life.capacity_type == "spot"]


def _hours_run(lives: Sequence[NodeLife], start: datetime, end: datetime) -> float:
    spans = (min(life.seen_at, end) - max(life.started_at, start) for life in lives)
    return round(sum(max(span / HOUR, 0) for span in spans), 2)


def _sustained(reported: Mapping[datetime, int | None]) -> int | None:
    """Return the highest count that every report of an hour reached."""
    times = [at for at, number in reported.items() if number is not None]
    counts = [number for number in reported.values() if number is not None]
    ends = (bisect_left(times, at + HOUR) for at in times)
    runs = (counts[start : end + 1] for start, end in enumerate(ends) if end < len(times))
    return max(map(min, runs), default=None)


def _interruptions(prediction: Prediction, loads: Sequence[Load], cluster: Cluster) -> int | None:
    if prediction.kind == "nodegroup":  # only Karpenter reports them
        return None
    found, start, end = interruptions_in(cluster), loads[0].at, loads[-1].at
    if found.count is None or 2 * sum(load.lacks_events for load in loads) > len(loads):
        had_spot = any(life.started_at <= end for life in _spot_nodes(prediction, cluster))
        return None if had_spot else 0
    is_ours = name_test(prediction, cluster)
    return sum(is_ours(node.pool) and start <= node.at <= end for node in found.nodes)

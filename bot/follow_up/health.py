"""Whether pending pods or interruptions rose once the change was live."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from datetime import timedelta
from itertools import pairwise

from msgspec.structs import replace

from bot.follow_up.diary import changed_at, longest_gap
from bot.follow_up.members import lives_of, name_test
from bot.model.duration import HOUR
from bot.model.history import Load
from bot.model.offers import FollowUp, Health, Offer, Rise
from bot.simulation.cluster import Cluster
from bot.simulation.interruptions import interruptions_in

# There is one warning, so it must not be spent on chance.
_PENDING_FACTOR, _PENDING_MARGIN = 1.5, 2
_INTERRUPTION_FACTOR, _INTERRUPTION_MARGIN = 2, 3


def watched(offer: Offer, state: FollowUp, cluster: Cluster) -> FollowUp:
    week, before = cluster.history.week(), state.health_before
    earlier = [load for load in week if load.at < changed_at(state)]
    # Reports can arrive late. Otherwise the first call sees the most.
    if len(earlier) > (before.reports if before else 0):
        before = _health(offer, earlier, cluster)
    later = [load for load in week if state.live_at and load.at >= state.live_at]
    rises = state.rises
    if before and later and not rises:
        rises = tuple(_rises(before, _health(offer, later, cluster)))
    return replace(state, health_before=before, rises=rises)


def _rises(before: Health, after: Health) -> Iterator[Rise]:
    if (
        before.pending_pods is not None
        and (after.pending_pods or 0) >= before.pending_pods * _PENDING_FACTOR + _PENDING_MARGIN
    ):
        yield Rise("pending_pods", before, after)
    if before.interruptions is not None and before.hours:
        usual = before.interruptions * after.hours / before.hours
        if (after.interruptions or 0) >= usual * _INTERRUPTION_FACTOR + _INTERRUPTION_MARGIN:
            yield Rise("interruptions", before, after)


def _health(offer: Offer, loads: Sequence[Load], cluster: Cluster) -> Health:
    longest = longest_gap(cluster.history.loads)
    covered = sum((min(b.at - a.at, longest) for a, b in pairwise(loads)), timedelta())
    return Health(
        reports=len(loads),
        hours=round(covered / HOUR, 2),
        pending_pods=_sustained(loads),
        interruptions=_interruptions(offer, loads, cluster),
    )


def _sustained(loads: Sequence[Load]) -> int | None:
    """The most pods that were pending in every report of an hour."""
    times = [load.at for load in loads if load.pending is not None]
    counts = [load.pending for load in loads if load.pending is not None]
    ends = (bisect_left(times, at + HOUR) for at in times)
    runs = (counts[start : end + 1] for start, end in enumerate(ends) if end < len(times))
    return max(map(min, runs), default=None)


def _interruptions(offer: Offer, loads: Sequence[Load], cluster: Cluster) -> int | None:
    if offer.kind == "nodegroup":  # only Karpenter reports them
        return None
    found, start, end = interruptions_in(cluster), loads[0].at, loads[-1].at
    if found.count is None or 2 * sum(load.lacks_events for load in loads) > len(loads):
        spot = (life for life in lives_of(offer, cluster) if life.capacity_type == "spot")
        return None if any(life.started_at <= end for life in spot) else 0
    is_ours = name_test(offer, cluster)
    return sum(is_ours(node.pool) and start <= node.at <= end for node in found.nodes)

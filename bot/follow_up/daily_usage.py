"""The days to compare, copied out of the history before it forgets them."""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from itertools import pairwise
from statistics import median_low

from msgspec.structs import replace

from bot.follow_up.members import lives_of, name_test, nodes_of
from bot.model import keys
from bot.model.duration import DAY, HOUR
from bot.model.history import REVIEW_WINDOW, Load, NodeLife, day_of
from bot.model.nodes import CapacityType
from bot.model.predictions import DailyUsage, FollowUp, NodeHours, PoolDay, Prediction
from bot.model.resources import Resources
from bot.simulation.cluster import Cluster

_SETTLING = timedelta(days=2)
_SHORT_GAP = timedelta(hours=3)
_DIGEST_BYTES = 6  # 10,000 nodes among a million instances: a false match once in 28,000 bills

Pairs = list[tuple[date, date]]  # a day before the change, and the same weekday after it


def changed_at(state: FollowUp) -> datetime:
    """Return when the pool may first have changed. Terraform is often applied before the merge."""
    return min(state.merged_at, state.live_at or state.merged_at)


def baseline(state: FollowUp, days: Iterable[date]) -> list[date]:
    """Return the days of the week before the change, less those credited to another change."""
    end = day_of(changed_at(state)).date()
    if state.baseline_from and end <= state.baseline_from:
        # It was merged while the other was being measured, and went live only afterwards.
        end = day_of(state.live_at).date() if state.live_at else state.baseline_from + REVIEW_WINDOW
    start = max(end - REVIEW_WINDOW, state.baseline_from or date.min)
    return sorted(day for day in days if start <= day < end)


def starts(state: FollowUp) -> list[date]:
    """Return the first day once the pool has settled, and the first with no old node, if later."""
    if state.live_at is None:
        return []
    settled = (state.joined_at or state.live_at) + _SETTLING
    moments = (settled, max(settled, state.renewed_at or settled))
    return sorted({(day_of(moment) + DAY).date() for moment in moments})


def pairs_from(start: date, state: FollowUp, days: Iterable[date]) -> Pairs:
    """Pair each baseline day with the first of `days` from `start` that is the same weekday."""
    known = sorted(days)
    first = {day.weekday(): day for day in reversed(known) if day >= start}
    return [(day, first[day.weekday()]) for day in baseline(state, known) if day.weekday() in first]


def days_from(first: date, last: date) -> Iterator[date]:
    return (first + offset * DAY for offset in range((last - first).days + 1))


def reverted_days(states: Iterable[FollowUp]) -> set[date]:
    """Return the days whose cost reflects a change that was reverted, and so no other's saving."""
    days: set[date] = set()
    for state in states:
        if state.reverted_at:
            first, last = day_of(changed_at(state)), day_of(state.reverted_at + _SETTLING)
            days.update(days_from(first.date(), last.date()))
    return days


def recorded(
    prediction: Prediction, state: FollowUp, cluster: Cluster, left_out: set[date]
) -> FollowUp:
    """Copy the days to compare from the history into the follow-up."""
    whole = _whole_days(cluster.history.loads)
    days = {pool_day.day: pool_day for pool_day in state.daily_usage.days}
    known = {*days, *whole} - left_out
    wanted = set(baseline(state, known))
    wanted |= {after for start in starts(state) for _, after in pairs_from(start, state, known)}
    lives, instances = lives_of(prediction, cluster), digests_in(state.daily_usage)
    for day in wanted & whole.keys():
        ran = [life for life in lives if _time_on(day, life) > timedelta()]
        days[day] = _pool_day(day, whole[day], ran, name_test(prediction, cluster))
        instances |= {digest(life.instance_id) for life in ran if life.instance_id}
    daily_usage = replace(
        _with_pricing_facts(prediction, state.daily_usage, cluster),
        days=tuple(days[day] for day in sorted(wanted)),
        instances=b"".join(sorted(instances)),
    )
    return replace(state, daily_usage=daily_usage)


def digest(instance_id: str) -> bytes:
    return hashlib.blake2s(instance_id.encode(), digest_size=_DIGEST_BYTES).digest()


def digests_in(daily_usage: DailyUsage) -> set[bytes]:
    packed = daily_usage.instances
    return {packed[start : start + _DIGEST_BYTES] for start in range(0, len(packed), _DIGEST_BYTES)}


def longest_gap(loads: Sequence[Load]) -> timedelta:
    """Return the time between two reports beyond which some must be missing."""
    gaps = [later.at - earlier.at for earlier, later in pairwise(loads)]
    return max(_SHORT_GAP, 2 * median_low(gaps)) if gaps else _SHORT_GAP


def _whole_days(loads: Sequence[Load]) -> dict[date, list[Load]]:
    """Group the loads by day, for the days that are over and were reported throughout."""
    loads = [load for load in loads if load.pools]
    by_day: dict[datetime, list[Load]] = defaultdict(list)
    for load in loads:
        by_day[day_of(load.at)].append(load)
    longest = longest_gap(loads)

    def is_whole(start: datetime) -> bool:
        moments = [start, *(load.at for load in by_day[start]), start + DAY]
        unbroken = all(later - earlier <= longest for earlier, later in pairwise(moments))
        # Nothing tells of the nodes that went before the reports began.
        begun = start - DAY in by_day or moments[1] - start <= longest / 2
        # Only the next report shows which nodes ran until midnight.
        following = by_day.get(start + DAY)
        ended = following is not None and following[0].at - moments[-2] <= longest
        return begun and unbroken and ended

    return {start.date(): of_day for start, of_day in by_day.items() if is_whole(start)}


def _time_on(day: date, life: NodeLife) -> timedelta:
    start = datetime.combine(day, time(), UTC)
    return min(life.seen_at, start + DAY) - max(life.started_at, start)


def _pool_day(
    day: date,
    loads: Sequence[Load],
    ran: Iterable[NodeLife],
    is_ours: Callable[[str | None], bool],
) -> PoolDay:
    requested = Resources.total(
        amount for load in loads for name, amount in load.pools.items() if is_ours(name)
    )
    spans: dict[tuple[str, CapacityType], timedelta] = defaultdict(timedelta)
    for life in ran:
        spans[life.instance_type or "", life.capacity_type] += _time_on(day, life)
    nodes = tuple(
        NodeHours(*kind, round(Decimal(span / HOUR), 3)) for kind, span in sorted(spans.items())
    )
    reports = len(loads)
    return PoolDay(day, requested.cpu_millis // reports, requested.memory_bytes // reports, nodes)


def _with_pricing_facts(
    prediction: Prediction, daily_usage: DailyUsage, cluster: Cluster
) -> DailyUsage:
    """Note the region, platform and Auto Mode, as the pool may be empty when it is priced."""
    if prediction.kind == "nodepool" and (pool := cluster.report.node_pool(prediction.pool)):
        daily_usage = replace(daily_usage, auto_mode=pool.spec.auto_mode)
    if node := next(iter(nodes_of(prediction, cluster)), None):
        return replace(daily_usage, region=node.region, platform=node.labels.get(keys.OS, "linux"))
    return replace(daily_usage, region=daily_usage.region or cluster.report.region)

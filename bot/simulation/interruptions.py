"""Spot interruptions, from Karpenter's events (the AWS provider's controllers/interruption)."""

from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime, timedelta
from itertools import accumulate, pairwise
from statistics import median_low

from msgspec.structs import replace

from bot.model.capacity import InterruptedNode, InterruptionDay, Interruptions, PoolInterruptions
from bot.model.duration import DAY, HOUR
from bot.model.history import NodeLife
from bot.model.record import Record
from bot.model.report import Event
from bot.model.text import code, count
from bot.simulation.cluster import Cluster
from bot.simulation.missing_kinds import why_absent
from bot.simulation.once import once_per_cluster
from bot.simulation.pool import Pool
from bot.simulation.window import Window, window_of

_INTERRUPTED = "SpotInterrupted"
_REBALANCE = "SpotRebalanceRecommendation"
_TERMINATED = "TerminatingOnInterruption"

_EVENTS_LAST = HOUR  # the API server's default `--event-ttl`
_TWINS_WITHIN = timedelta(seconds=30)


class _Notice(Record):
    """The first event of one reason about one node."""

    reason: str
    node: str
    pool: str | None
    at: datetime
    life: NodeLife | None


def interruptions_of(pool: Pool) -> Interruptions:
    cluster = pool.cluster
    if pool.kind == "nodegroup":
        why = "Only Karpenter reports interruptions, and not for a node group's nodes."
        return Interruptions(None, 0.0, None, why, (), (), ())
    notices = [notice for notice in _notices_in(cluster) if notice.pool == pool.name]
    return _summary(cluster, notices, window_of(cluster).lives_of(pool))


def interruptions_in(cluster: Cluster) -> Interruptions:
    """Return the Spot interruptions of the NodePools' nodes."""
    report, notices = cluster.report, _notices_in(cluster)
    pools = {pool.name for pool in report.node_pools} | {node.node_pool for node in report.nodes}
    pools |= {notice.pool for notice in notices}
    lives = [life for life in window_of(cluster).lives if life.pool and life.pool in pools]
    return _summary(cluster, notices, lives)


@once_per_cluster
def lost_to_interruption(cluster: Cluster) -> set[tuple[str, datetime]]:
    """Return the name and start of each node that an interruption ended."""
    ended = (notice.life for notice in _notices_in(cluster) if notice.reason != _REBALANCE)
    return {(life.name, life.started_at) for life in ended if life}


def _summary(
    cluster: Cluster, notices: Sequence[_Notice], lives: Iterable[NodeLife]
) -> Interruptions:
    watch = _Watch(window_of(cluster), by_agent=cluster.report.agent_version is not None)
    node_days: dict[str | None, float] = defaultdict(float)
    for life in lives:
        if life.capacity_type == "spot":
            node_days[life.pool] += watch.during(life) / DAY
    interrupted = [notice for notice in notices if notice.reason == _INTERRUPTED]
    counts = Counter(notice.pool for notice in interrupted)
    blind = _why_blind(cluster, watch)

    def rate(number: int, days: float) -> float | None:
        return round(number / days, 4) if days and not blind else None

    pools = sorted({*node_days, *counts}, key=lambda pool: (-counts[pool], pool or ""))
    days = sum(node_days.values())
    return Interruptions(
        count=len(interrupted) if interrupted or not blind else None,
        spot_node_days=round(days, 2),
        per_node_day=rate(len(interrupted), days),
        why_no_rate=blind or (None if days else "No Spot node of a NodePool ran in the window."),
        days=_by_day(notices),
        nodes=tuple(map(_interrupted_node, reversed(interrupted))),
        pools=tuple(
            PoolInterruptions(
                pool, counts[pool], round(node_days[pool], 2), rate(counts[pool], node_days[pool])
            )
            for pool in pools
            if counts[pool] or not blind
        ),
    )


class _Watch:
    """The time whose events reached a report."""

    def __init__(self, window: Window, *, by_agent: bool) -> None:
        self._ends = window.reports
        gaps = [later - earlier for earlier, later in pairwise(window.reports)]
        # An agent collects events between its reports, unless it was down.
        reach = max(_EVENTS_LAST, 2 * median_low(gaps)) if by_agent and gaps else _EVENTS_LAST
        first = min(_EVENTS_LAST, window.reports[0] - window.start)
        self._spans = [first, *(min(gap, reach) for gap in gaps)]
        self._sums = list(accumulate(self._spans))
        self.total = self._sums[-1]

    def during(self, life: NodeLife) -> timedelta:
        return max(self._before(life.seen_at) - self._before(life.started_at), timedelta())

    def _before(self, moment: datetime) -> timedelta:
        index = bisect_left(self._ends, moment)
        if index == len(self._ends):
            return self.total
        return self._sums[index] - min(self._ends[index] - moment, self._spans[index])


def _why_blind(cluster: Cluster, watch: _Watch) -> str | None:
    report = cluster.report
    if cluster.lacks_interruption_queue:
        return (
            "Karpenter's interruption handling is off, so it reports no Spot interruption. "
            f"Set {code('settings.interruptionQueue')} in its Helm values."
        )
    if "Event" not in report.kinds:
        return f"Counting interruptions needs Event objects. {why_absent(report, 'Event')}"
    if watch.total < DAY:
        return (
            f"Events last an hour, so the reports cover only {count(watch.total // HOUR, 'hour')}: "
            "too little for a rate, or to show that there were none. A day of the agent's reports "
            "is enough."
        )
    return None


def _by_day(notices: Iterable[_Notice]) -> tuple[InterruptionDay, ...]:
    counts = Counter((notice.at.astimezone(UTC).date(), notice.reason) for notice in notices)
    return tuple(
        InterruptionDay(
            day, counts[day, _INTERRUPTED], counts[day, _REBALANCE], counts[day, _TERMINATED]
        )
        for day in sorted({day for day, _ in counts}, reverse=True)
    )


def _interrupted_node(notice: _Notice) -> InterruptedNode:
    life = notice.life
    instance_type, zone = (life.instance_type, life.zone) if life else (None, None)
    return InterruptedNode(notice.node, notice.pool, instance_type, zone, notice.at)


@once_per_cluster
def _notices_in(cluster: Cluster) -> list[_Notice]:
    """Oldest first."""
    window, reasons = window_of(cluster), (_INTERRUPTED, _REBALANCE, _TERMINATED)
    found = [notice for reason in reasons for notice in _once_each(window, reason)]
    return sorted(found, key=lambda notice: (notice.at, notice.node, notice.reason))


def _once_each(window: Window, reason: str) -> Iterator[_Notice]:
    events = [e for e in window.events if e.reason == reason and e.kind != "NodePool"]
    events.sort(key=lambda event: (event.first_at, event.name))
    seen: set[tuple[str, datetime | None]] = set()
    for event in _with_twins_joined(events, window):
        node = event.node or event.name
        life = window.life_at(node, event.first_at)
        if (identity := (node, life.started_at if life else None)) not in seen:
            seen.add(identity)
            yield _Notice(reason, node, event.pool, event.first_at, life)


def _with_twins_joined(events: Sequence[Event], window: Window) -> list[Event]:
    """Join the two events that Karpenter raises for one thing: the Node's and the NodeClaim's."""

    def with_pool(event: Event) -> Event:
        life = window.life_at(event.node or "", event.first_at)
        return replace(event, pool=life.pool) if life and not event.pool else event

    tied = {event.node for event in events if event.kind == "NodeClaim"}
    joined = [with_pool(event) for event in events if event.node]
    times = [event.first_at for event in joined]
    paired: set[str] = set()
    for claim in (event for event in events if not event.node):
        if claim.name in paired:
            continue
        near = range(
            bisect_left(times, claim.first_at - _TWINS_WITHIN),
            bisect_right(times, claim.first_at + _TWINS_WITHIN),
        )
        free = [i for i in near if joined[i].node not in tied]
        twins = [i for i in free if joined[i].pool == claim.pool] or [
            i for i in free if joined[i].pool is None
        ]
        if twins:
            twin = joined[twins[0]] = replace(joined[twins[0]], pool=claim.pool)
            tied.add(twin.node)
            paired.add(claim.name)
        else:
            joined.append(claim)
    return joined

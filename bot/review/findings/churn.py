"""Nodes that keep being launched and removed, as the agent, the events or the bill show them."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from itertools import pairwise
from statistics import median_low
from typing import NamedTuple

from bot.model.bill import BriefInstances
from bot.model.changes import CONSOLIDATE_AFTER
from bot.model.duration import DAY, HOUR, in_words, parse_timer
from bot.model.history import COMPLAINTS, REVIEW_WINDOW
from bot.model.nodes import pool_identity
from bot.model.notes import Note
from bot.model.report import Event
from bot.model.review import Finding
from bot.model.text import code, count, money, names
from bot.simulation.cluster import Cluster
from bot.simulation.karpenter.timers import observed_at
from bot.simulation.once import once_per_cluster
from bot.simulation.pool import KarpenterPool, Pool

CHURN = "consolidation-churn"

_UNNEEDED_TIME = "--scale-down-unneeded-time"
_MINUTE = timedelta(minutes=1)
_HASTY = 10 * _MINUTE
_ONE_ROUND = timedelta(seconds=90)  # launches this close answer the same pods
_FEWEST_ROUNDS = 3
_LONGEST_GAP = 30 * _MINUTE  # between rarer rounds, removing the nodes is the point
_FEWEST_SEEN = 5
_FEWEST_BILLED = 24  # in a day. A bill cannot tell a removal from an interruption.
_BILL_DAYS = 3
_HARMLESS = (*COMPLAINTS, "SpotRebalanceRecommendation", "Launched")


class _ShortLife(NamedTuple):
    launched_at: datetime
    gone_at: datetime
    emptied: bool  # and not drained


def consolidation_churn(pool: Pool) -> Iterator[Finding]:
    wait = _wait(pool)
    if wait is None:
        return
    lives = max(_seen_by_agent(pool), _seen_in_events(pool), key=len)
    gap = _gap_between_rounds(lives)
    if gap is None or wait > gap:  # no next round would have found an empty node still there
        lives, gap = [life for life in lives if not life.emptied], None
    if len(lives) < max(_FEWEST_SEEN, len(pool.hosts) / 5):
        lives, gap = [], None
    billed = _on_the_bill(pool)
    if not (lives or billed) or (gap is None and wait >= _HASTY):
        return
    detail = " ".join([*_evidence(pool, lives, gap, billed), _cure(pool, gap)])
    field = CONSOLIDATE_AFTER if isinstance(pool, KarpenterPool) else _UNNEEDED_TIME
    yield Finding(CHURN, "reliability", field, None, detail)


def why_not_sized(pool: Pool, findings: Sequence[Finding]) -> Note | None:
    """Say so if the pool churns, and the reports show too little of that to size it."""
    loads = pool.cluster.history.week()
    watched = loads[-1].at - loads[0].at if loads else timedelta()
    if watched >= DAY or all(finding.code != CHURN for finding in findings):
        return None
    text = (
        "Its nodes come and go within the hour, so under a day of reports does not show what it "
        "needs. Stop the churn, or review a day of reports."
    )
    return Note("cost", "unjudged", "churning", text)


def _wait(pool: Pool) -> timedelta | None:
    """Return how long a node that is not needed stays, or None if nothing removes it."""
    if isinstance(pool, KarpenterPool):
        return parse_timer(pool.spec.consolidate_after) if pool.spec.replicas is None else None
    cluster = pool.cluster
    if cluster.report.cluster_autoscaler and cluster.cluster_autoscaler.scales_down:
        return cluster.cluster_autoscaler.unneeded_time
    return None


def _seen_by_agent(pool: Pool) -> list[_ShortLife]:
    events = _events_by_subject(pool.cluster)
    found = (
        _brief_life(node.started_at, node.gone_at, events.get(("Node", node.name), ()), pool)
        for node in pool.cluster.history.nodes
        if node.pool == pool.name and node.gone_at
    )
    return list(filter(None, found))


def _seen_in_events(pool: Pool) -> list[_ShortLife]:
    """Find brief nodes by their NodeClaims' events, which outlast them by up to an hour."""
    found = []
    for (kind, _), events in _events_by_subject(pool.cluster).items():
        if kind != "NodeClaim" or all(event.pool != pool.name for event in events):
            continue
        times = {event.reason: event.first_at for event in events}
        if "Launched" in times and "DisruptionTerminating" in times:
            found.append(
                _brief_life(times["Launched"], times["DisruptionTerminating"], events, pool)
            )
    return list(filter(None, found))


def _brief_life(
    start: datetime, end: datetime, events: Sequence[Event], pool: Pool
) -> _ShortLife | None:
    """Return it if it ended in the last day, within an hour, and not by drift or interruption."""
    if not observed_at(pool) - DAY <= end < start + HOUR:
        return None
    # controllers/disruption/events/events.go: "Disrupting Node: Empty".
    messages = [event.message.lower() for event in events if event.reason not in _HARMLESS]
    if not all("empty" in message or "underutilized" in message for message in messages):
        return None
    drains = not isinstance(pool, KarpenterPool) or pool.spec.evicts_to_consolidate
    return _ShortLife(start, end, not drains or any("empty" in message for message in messages))


@once_per_cluster
def _events_by_subject(cluster: Cluster) -> dict[tuple[str, str], list[Event]]:
    found = defaultdict(list)
    for event in cluster.history.events or cluster.report.events:
        found[event.kind, event.name].append(event)
        if event.kind == "NodeClaim" and event.node:
            found["Node", event.node].append(event)
    return found


def _gap_between_rounds(lives: Sequence[_ShortLife]) -> timedelta | None:
    starts: list[datetime] = []
    for launched_at in sorted(life.launched_at for life in lives):
        if not starts or launched_at - starts[-1] > _ONE_ROUND:
            starts.append(launched_at)
    if len(starts) < _FEWEST_ROUNDS:
        return None
    gap = median_low(later - earlier for earlier, later in pairwise(starts))
    return gap if gap <= _LONGEST_GAP else None


def _on_the_bill(pool: Pool) -> BriefInstances | None:
    """Return the pool's worst of the bill's last days, unless those are long past."""
    cluster = pool.cluster
    if cluster.bill is None or cluster.bill_warning or not (last := cluster.bill.last_day()):
        return None
    since = max(last - (_BILL_DAYS - 1) * DAY, (observed_at(pool) - REVIEW_WINDOW).date())
    rows = (
        row
        for month in cluster.bill.months
        for row in month.brief_instances
        if row.day >= since
        and pool_identity(row.pool) == pool_identity(pool.name)
        and row.cluster in ("", cluster.report.cluster)
        and row.instances >= max(_FEWEST_BILLED, len(pool.hosts))
    )
    return max(rows, key=lambda row: (row.instances, row.day), default=None)


def _evidence(
    pool: Pool, lives: Sequence[_ShortLife], gap: timedelta | None, billed: BriefInstances | None
) -> Iterator[str]:
    yield f"The pool churns, at {count(len(pool.hosts), 'node')} now."
    if lives:
        span = observed_at(pool) - min(life.launched_at for life in lives)
        lived = median_low(life.gone_at - life.launched_at for life in lives)
        yield (
            f"In the last {in_words(span)}, {count(len(lives), 'node')} went about "
            f"{in_words(lived)} after launch."
        )
    if gap:
        jobs = {pod.workload_key for pod in pool.pods if pod.job}
        runs = f", for the jobs of {names(jobs, 3)}" if jobs else ""
        yield f"New ones come every {in_words(gap)}{runs}."
    if billed:
        yield (
            f"The bill shows {count(int(billed.instances), 'instance')} that ran under an hour on "
            f"{billed.day}, for {money(billed.cost, pool.cluster.currency)}."
        )
    yield "Each is paid for while it starts and pulls images, and pods wait for that."


def _cure(pool: Pool, gap: timedelta | None) -> str:
    if not isinstance(pool, KarpenterPool):
        setting = code(_UNNEEDED_TIME)
    elif pool.node_pool.api_version == "v1beta1" and pool.spec.evicts_to_consolidate:
        return "Move to the `v1` API, where `consolidateAfter` can delay this."
    else:
        setting = f"`consolidateAfter` from {code(pool.spec.consolidate_after)}"
    if gap is None:
        return f"Raise {setting} to `15m` or more, and above the gap between any recurring jobs."
    minutes = max(2 * gap, _HASTY) // _MINUTE
    return (
        f"Raise {setting} to {code(f'{minutes}m')}, longer than the gap between runs. "
        "The nodes then stay between runs, and are paid for."
    )

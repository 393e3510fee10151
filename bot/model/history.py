"""What a cluster's reports add up to, in far less room than the reports.

Adding a report is idempotent and commutative: one sent twice, late or out of order gives the same
history.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from typing import Any, ClassVar, TypeVar

import msgspec
from msgspec import field
from msgspec.structs import replace

from bot.model import keys
from bot.model.clock import is_ahead
from bot.model.containers import ContainerRestarts
from bot.model.nodes import CapacityType, Node, Taint
from bot.model.pods import Pod
from bot.model.record import Stored
from bot.model.report import ClusterReport, Event, VolumeUsage
from bot.model.resources import Resources

T = TypeVar("T")

REVIEW_WINDOW = timedelta(days=7)
GROWTH_WINDOW = timedelta(days=30)
COMPLAINTS = ("Unconsolidatable", "DisruptionBlocked")
LONG_PENDING = timedelta(minutes=5)  # longer than a new node takes

_MOST_NAMED = 5
# Complaints repeat every few minutes, and the review quotes only the last day's.
_KEEP_COMPLAINTS = timedelta(days=2)
# A longer silence between two reports may be a clock that jumped ahead.
_JUMP = timedelta(hours=36)
_MOST_JUMPS = 3


class Load(Stored):
    """What each pool's pods requested in one report, DaemonSets apart."""

    at: datetime
    pools: dict[str, Resources]
    # What no sample of the week may miss, by pool.
    largest: dict[str, Resources] = field(default_factory=dict)  # the most CPU and memory in a pod
    jobs: dict[str, tuple[str, ...]] = field(default_factory=dict)  # and bare pods; unprotected
    opted_out: dict[str, tuple[str, ...]] = field(default_factory=dict)
    pending: int | None = None  # pods long without a node, and so of no pool
    lacks_events: bool = False
    # Containers by pool. None where the report cannot tell.
    restarted: dict[str, int] | None = None  # in the hour before
    oom_killed: dict[str, int] | None = None  # in the day before


class NodeLife(Stored):
    """A node as it was last seen."""

    name: str
    started_at: datetime
    reported_at: datetime | None = None  # None for a node that came and went between reports
    gone_at: datetime | None = None  # when an agent saw it go
    pool: str | None = None
    instance_type: str | None = None
    instance_id: str | None = None
    capacity_type: CapacityType = "on-demand"
    zone: str | None = None
    vcpus: int = 0
    allocatable: Resources = Resources()
    requested: Resources | None = None
    taints: tuple[Taint, ...] = ()
    cordoned: bool = False
    opted_out: bool = False

    @property
    def seen_at(self) -> datetime:
        return self.gone_at or self.reported_at or self.started_at


class KindSeen(Stored):
    """The last report that held a kind of object."""

    kind: str
    at: datetime
    listings: int  # the kinds that it held, and its empty lists


class History(Stored):
    FORMAT: ClassVar[str] = "nodeopt.history"
    VERSION: ClassVar[int] = 1

    loads: tuple[Load, ...] = ()  # oldest first
    nodes: tuple[NodeLife, ...] = ()
    events: tuple[Event, ...] = ()
    volumes: tuple[VolumeUsage, ...] = ()  # each day's peak
    kinds: tuple[KindSeen, ...] = ()  # kept for good, since a gap can outlast the week

    def week(self) -> list[Load]:
        return [load for load in self.loads if load.at >= self.loads[-1].at - REVIEW_WINDOW]

    def jobs_on(self, pool: str) -> set[str]:
        return {name for load in self.week() for name in load.jobs.get(pool, ())}

    def opted_out_on(self, pool: str) -> set[str]:
        return {name for load in self.week() for name in load.opted_out.get(pool, ())}

    @classmethod
    def of(cls, reports: Iterable[ClusterReport]) -> "History":
        """Build the history of reports. One with no date adds nothing."""
        return merged(_of_report(report, report.taken_at) for report in reports if report.taken_at)


def merged(histories: Iterable[History]) -> History:
    """Add histories up, less what is too old to matter beside the newest report."""
    return _joined(list(histories), max)


def extended(stored: History, new: History, now: datetime | None) -> History:
    """Add to the history that a server keeps, which must outlast a wrong clock.

    What is dated after `now` goes, and the week before a jump in time stays. Read it with `as_of`.
    """
    believed = _without_future(stored, now) if now else stored
    return _joined([believed, new], lambda times: min(possible_ends(times)))


def as_of(stored: History, now: datetime) -> History:
    """Return the week up to the newest report that is not dated after `now`."""
    return merged([_without_future(stored, now)])


def possible_ends(times: Sequence[datetime]) -> list[datetime]:
    """Return the newest of sorted `times`, and the last before each jump that may yet be undone.

    A jump is believed once a week of reports has followed it.
    """
    ends, reported = list(times[-1:]), timedelta()
    for later, earlier in pairwise(reversed(times)):
        if reported >= REVIEW_WINDOW or len(ends) > _MOST_JUMPS:
            break
        if later - earlier > _JUMP:
            ends.append(earlier)
        else:
            reported += later - earlier
    return ends


def lacking(stored: History, reported: Iterable[datetime], now: datetime) -> list[datetime]:
    """Return the times of the reports that belong in a history, and that a wrong clock kept out."""
    if not stored.loads:
        return []
    held = {load.at for load in stored.loads}
    times = sorted(at for at in held.union(reported) if not is_ahead(at, now))
    since = week_before(min(possible_ends(times), default=now))
    # One that is newer than all is still being pushed.
    return [at for at in times if at not in held and since <= at < stored.loads[-1].at]


def week_before(moment: datetime) -> datetime:
    return day_of(moment - REVIEW_WINDOW)


def _without_future(history: History, now: datetime) -> History:
    loads = tuple(load for load in history.loads if not is_ahead(load.at, now))
    if len(loads) == len(history.loads):
        return history
    if not loads:
        return History()
    last = loads[-1].at
    events = (
        replace(event, last_at=last) if is_ahead(event.last_at, now) else event
        for event in history.events
        if event.first_at <= last or not is_ahead(event.last_at, now)
    )
    volumes = (usage for usage in history.volumes if not is_ahead(usage.at, now))
    lives = _lives_until(history.nodes, last, now)
    kinds = (replace(seen, at=min(seen.at, last)) for seen in history.kinds)
    return History(loads, tuple(lives), tuple(events), tuple(volumes), tuple(kinds))


def _lives_until(lives: Iterable[NodeLife], last: datetime, now: datetime) -> Iterator[NodeLife]:
    """Yield the nodes as they were at `last`, whose sightings a misdated report overwrote."""
    for life in lives:
        if not (is_ahead(life.reported_at, now) or is_ahead(life.gone_at, now)):
            yield life
        elif life.started_at <= last:
            gone_at = None if is_ahead(life.gone_at, now) else life.gone_at
            yield replace(life, reported_at=min(life.reported_at or last, last), gone_at=gone_at)


def _joined(parts: list[History], end_of: Callable[[list[datetime]], datetime]) -> History:
    loads = _one_each(
        (load for part in parts for load in part.loads), lambda load: load.at, _any_one
    )
    if not loads:
        return History()
    newest = end_of([load.at for load in loads])
    since = week_before(newest)
    nodes = (life for part in parts for life in part.nodes)
    events = (event for part in parts for event in part.events)
    volumes = (
        usage
        for part in parts
        for usage in part.volumes
        if usage.at >= day_of(newest - GROWTH_WINDOW)
    )

    def recent(event: Event) -> bool:
        return event.last_at >= (newest - _KEEP_COMPLAINTS if event.reason in COMPLAINTS else since)

    lives = _one_each(nodes, lambda life: (life.name, life.started_at), _last_seen)
    series = _one_each(
        events, lambda event: (event.kind, event.name, event.reason, event.first_at), _latest
    )
    kinds = (seen for part in parts for seen in part.kinds)
    return History(
        loads=tuple(load for load in loads if load.at >= since),
        nodes=tuple(life for life in lives if life.seen_at >= since),
        events=tuple(filter(recent, series)),
        volumes=_one_each(
            volumes, lambda usage: (usage.namespace, usage.claim, day_of(usage.at)), _fullest
        ),
        kinds=_one_each(kinds, lambda seen: seen.kind, _last_report),
    )


def day_of(moment: datetime) -> datetime:
    return moment.astimezone(UTC).replace(hour=0, minute=0, second=0, microsecond=0)


def _of_report(report: ClusterReport, at: datetime) -> History:
    requested = {node.name: Resources() for node in report.nodes}
    pools = {node.name: node.pool for node in report.nodes}
    members: dict[str, list[Pod]] = {pool: [] for pool in pools.values() if pool}
    for pod in report.pods:
        if pod.node in requested:
            requested[pod.node] += pod.requests
            if pod.movable and (pool := pools[pod.node]):
                members[pool].append(pod)
    whole = {"Node", "Pod"} <= set(report.kinds)
    lives = [
        replace(_life(node, at), reported_at=at, requested=requested[node.name] if whole else None)
        for node in report.nodes
    ]
    lives += [replace(_life(node, at), gone_at=node.deleted_at or at) for node in report.departed]
    load = replace(
        _load(at, members if whole else {}),
        pending=_pending(report, at),
        lacks_events="Event" not in report.kinds,
        restarted=_ended(report, at - timedelta(hours=1), lambda container: container.count > 0),
        oom_killed=_ended(report, at - timedelta(days=1), lambda container: container.oom_killed),
    )
    listings = len(report.kinds) + report.empty_lists
    kinds = tuple(KindSeen(kind, at, listings) for kind in report.kinds)
    return History((load,), tuple(lives), report.events, report.volume_usage, kinds)


def _pending(report: ClusterReport, at: datetime) -> int | None:
    if "Pod" not in report.kinds:
        return None
    waiting = (pod for pod in report.pods if pod.node is None and pod.movable)
    return sum(at - (pod.created_at or at) > LONG_PENDING for pod in waiting)


def _ended(
    report: ClusterReport, since: datetime, counts: Callable[[ContainerRestarts], bool]
) -> dict[str, int] | None:
    """Count, by pool, the containers whose last run ended after `since`."""
    if report.restarts is None or not {"Node", "Pod"} <= set(report.kinds):
        return None
    pools = {node.name: node.pool for node in report.nodes}
    ended = (
        container
        for container in report.restarts
        if container.ended_at and container.ended_at > since and counts(container)
    )
    return dict(Counter(filter(None, (pools.get(container.node or "") for container in ended))))


def _load(at: datetime, members: dict[str, list[Pod]]) -> Load:
    def opts_out(pod: Pod) -> bool:
        marks = pod.annotations
        return marks.get(keys.DO_NOT_DISRUPT) == "true" or marks.get(keys.SAFE_TO_EVICT) == "false"

    def workloads(test: Callable[[Pod], bool]) -> dict[str, tuple[str, ...]]:
        found = {
            pool: {pod.workload_key for pod in filter(test, pods)} for pool, pods in members.items()
        }
        return {pool: tuple(sorted(names)[:_MOST_NAMED]) for pool, names in found.items() if names}

    def largest(pods: list[Pod]) -> Resources:
        sizes = {pod.requests for pod in pods} or {Resources()}
        return Resources(
            max(size.cpu_millis for size in sizes), max(size.memory_bytes for size in sizes), 1
        )

    return Load(
        at,
        {pool: Resources.total(pod.requests for pod in pods) for pool, pods in members.items()},
        {pool: largest(pods) for pool, pods in members.items()},
        jobs=workloads(
            lambda pod: (
                (pod.job or not pod.controller)
                and pod.annotations.get(keys.DO_NOT_DISRUPT) != "true"
            )
        ),
        opted_out=workloads(lambda pod: bool(pod.annotations) and opts_out(pod)),
    )


def _life(node: Node, at: datetime) -> NodeLife:
    opt_out = keys.DO_NOT_DISRUPT if node.node_pool else keys.SCALE_DOWN_DISABLED
    return NodeLife(
        name=node.name,
        started_at=node.created_at or day_of(at),
        pool=node.pool,
        instance_type=node.instance_type,
        instance_id=node.instance_id,
        capacity_type=node.capacity_type,
        zone=node.zone,
        vcpus=(node.capacity.at_least(node.allocatable).cpu_millis + 999) // 1000,
        allocatable=node.allocatable,
        taints=node.taints,
        cordoned=node.cordoned,
        opted_out=node.annotations.get(opt_out) == "true",
    )


def _one_each(
    items: Iterable[T], key: Callable[[T], Hashable], combine: Callable[[list[T]], T]
) -> tuple[T, ...]:
    groups: dict[Any, list[T]] = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return tuple(same[0] if len(same) == 1 else combine(same) for _, same in sorted(groups.items()))


def _spelling(record: object) -> bytes:
    """Return bytes that break a tie the same way, whichever record came first."""
    return msgspec.json.encode(record, order="deterministic")


def _any_one(loads: list[Load]) -> Load:
    return max(loads, key=lambda load: (len(load.pools), _spelling(load)))


def _last_seen(lives: list[NodeLife]) -> NodeLife:
    """Merge a node's sightings: its state from the last report, and its end from its departure."""
    reported = [replace(life, gone_at=None) for life in lives]
    state = max(reported, key=lambda life: (life.seen_at, _spelling(life)))
    return replace(state, gone_at=max(filter(None, (life.gone_at for life in lives)), default=None))


def _latest(events: list[Event]) -> Event:
    """Return the latest copy, with the node and pool that only an earlier one may have known."""
    last = max(events, key=lambda event: (event.last_at, event.count, event.message))
    node = max(filter(None, (event.node for event in events)), default=None)
    pool = max(filter(None, (event.pool for event in events)), default=None)
    return replace(last, node=node, pool=pool)


def _last_report(sightings: list[KindSeen]) -> KindSeen:
    return max(sightings, key=lambda seen: (seen.at, seen.listings))


def _fullest(usage: list[VolumeUsage]) -> VolumeUsage:
    return max(usage, key=lambda sample: (sample.used_bytes, sample.at))

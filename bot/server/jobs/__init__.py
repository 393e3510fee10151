"""Work that survives a restart, or the loss of a replica. Only this package knows DBOS."""

import asyncio
import socket
import uuid
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from datetime import datetime, timedelta

import sqlalchemy as sa
import structlog

from bot.github.deliveries import redeliver_failed
from bot.github.events import GitHubEvent
from bot.model.clock import is_ahead
from bot.server.counters import JOB_FAILURES
from bot.server.events.handler import EventHandler
from bot.server.jobs import workflows
from bot.server.jobs.engine import Engine, cancel_unknown_jobs, take_over
from bot.server.jobs.heartbeat import Heartbeat
from bot.server.reviews.errors import ReviewErrors
from bot.server.reviews.reviewer import Reviewer
from bot.server.reviews.status import is_owed
from bot.store.database import explained, start_attempts
from bot.store.store import DiskFull, StoreUnavailable, reaching_the_database

# While the database is down an enqueue waits, and GitHub wants its answer in 10 seconds.
_ENQUEUE_SECONDS = 8
_LEAVE_SECONDS = 2
_REDELIVERABLE = timedelta(days=3)
# A delivery's attempts are counted from its first, so that must stay in sight for some rounds.
_ROUNDS_IN_SIGHT = 6
_LEAST_IN_SIGHT = timedelta(hours=1)

log = structlog.get_logger(__name__)


class Jobs:
    """The job engine and its chores. The engine is global, so a process has one of these."""

    def __init__(self, reviewer: Reviewer, handler: EventHandler | None) -> None:
        self._config = reviewer.config
        self._reviewer = reviewer
        self._handler = handler
        self._engine = Engine()
        self._workflows = workflows.Workflows(self._engine, reviewer, handler)
        self._chores: list[asyncio.Task[None]] = []
        self._has_taken_stock = False
        self._redelivered_at: datetime | None = None

    @asynccontextmanager
    async def running(self, database: sa.URL) -> AsyncIterator[None]:
        replica = _new_replica(database)
        heartbeat = Heartbeat(self._reviewer.store, replica, self._config.jobs.takeover_seconds)
        with explained(database):
            for attempt in start_attempts(database):
                with attempt:
                    await self._start(database, replica, heartbeat)
        log.info("jobs started", replica=replica)
        # Apart, because the engine's calls may wait for a minute after an outage has ended.
        self._repeat(heartbeat.beat, heartbeat.seconds)
        self._repeat(self._take_over, heartbeat.seconds)
        try:
            yield
        finally:
            for chore in self._chores:
                chore.cancel()
            await asyncio.gather(*self._chores, return_exceptions=True)
            await self._engine.stop()
            with suppress(StoreUnavailable, TimeoutError):  # then the others notice our silence
                await asyncio.wait_for(heartbeat.leave(), _LEAVE_SECONDS)

    def begin_catching_up(self) -> None:
        """Start to make up for lost work.

        The port must be open, since GitHub will deliver to it.
        """
        self._repeat(self._catch_up, self._config.jobs.catch_up_seconds)

    async def are_running(self) -> bool:
        """Tell whether jobs run. It waits while the engine's database is down."""
        return not self._engine.is_stopping and await self._workflows.are_registered()

    async def review_if_due(self, cluster: str) -> None:
        wait = self._config.reviews.after_push_seconds
        async with self._enqueuing():
            if (await self._reviewer.review_status(cluster)).is_due:
                await self._workflows.ask_for_review(cluster, wait)

    async def handle(self, delivery: str, events: Sequence[GitHubEvent]) -> bool:
        """Queue the events that are about a bound repository, and say whether there were any."""
        has_queued = False
        async with self._enqueuing():
            for event in events:
                if self._handler and await self._handler.clusters_of(event.repository):
                    await self._workflows.queue_event(delivery, event)
                    has_queued = True
        return has_queued

    @asynccontextmanager
    async def _enqueuing(self) -> AsyncIterator[None]:
        """Limit the time that queuing takes, and raise `DiskFull` if that is why it is slow.

        On PostgreSQL the engine waits out a full disk too, so only the store can tell of one.
        """
        store = self._reviewer.store
        try:
            async with asyncio.timeout(_ENQUEUE_SECONDS):
                yield
        except (TimeoutError, DiskFull) as error:
            store.doubt_room()
            if store.is_full:
                raise DiskFull from error
            raise

    async def _start(self, database: sa.URL, replica: str, heartbeat: Heartbeat) -> None:
        try:
            await heartbeat.beat()  # first, or its jobs would look abandoned
            self._engine.launch(database, replica)
            await self._workflows.register()
        except BaseException as error:
            await self._engine.stop()
            if isinstance(error, StoreUnavailable) and error.__cause__:
                raise error.__cause__ from None  # as the engine would have raised it
            raise

    def _repeat(self, chore: Callable[[], Awaitable[None]], seconds: float) -> None:
        async def for_ever() -> None:
            while True:
                errors = ReviewErrors()
                with errors.noted(), reaching_the_database():
                    await chore()
                for cause in errors.messages:
                    log.warning("chore failed", chore=chore.__name__.lstrip("_"), cause=cause)
                await asyncio.sleep(seconds)

        self._chores.append(asyncio.create_task(for_ever()))

    async def _take_over(self) -> None:
        replicas = await take_over(self._reviewer.store)
        await cancel_unknown_jobs(workflows.NAMES)
        if self._handler:
            self._handler.github.replicas = max(replicas, 1)

    async def _catch_up(self) -> None:
        """Make up for lost reviews, deliveries and pruning.

        Reviews come first: a delivery has few attempts, and none should be spent in an outage.
        """
        await self._make_up_reviews()
        await self._redeliver()
        await self._workflows.prune_if_overdue()

    async def _make_up_reviews(self) -> None:
        """Queue the lost reviews, and at the start those that a new configuration may cure."""
        reviewer, is_start = self._reviewer, not self._has_taken_stock
        # Before the jobs, so that one that is being queued just now does not look lost.
        asked = await reviewer.store.review_asked_times()
        in_hand = await self._workflows.clusters_in_hand(or_delayed=not is_start)
        for name in self._config.clusters:
            if name in in_hand:
                continue
            review_status = await reviewer.review_status(name)
            is_lost = is_owed(self._config, review_status, asked.get(name), reviewer.clock())
            if is_lost or (is_start and review_status.is_due):
                log.info("review made up for", cluster=name)
                await self._workflows.ask_for_review(name)
        self._has_taken_stock = True

    async def _redeliver(self) -> None:
        """Ask GitHub for the deliveries that failed, perhaps days ago. It never retries one."""
        if self._handler:
            last, now = self._redelivered_at, self._reviewer.clock()
            rounds = _ROUNDS_IN_SIGHT * timedelta(seconds=self._config.jobs.catch_up_seconds)
            since = now - _REDELIVERABLE
            if last and not is_ahead(last, now):
                since = last - max(rounds, _LEAST_IN_SIGHT)
            with JOB_FAILURES.labels("redeliver").count_exceptions():
                await redeliver_failed(self._handler.github, since)
            self._redelivered_at = now


def _new_replica(database: sa.URL) -> str:
    """Return this process's id among the replicas.

    SQLite's one server keeps its id, and so takes up its own jobs at once after a kill.
    """
    if database.get_backend_name() == "sqlite":
        return "local"
    return f"{socket.gethostname()}-{uuid.uuid4().hex[:8]}"

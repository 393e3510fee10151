"""Work that survives a restart. Only this module knows the job engine, DBOS.

A workflow's name, arguments and order of steps are a stored format: jobs queued by one release are
run by the next. So steps take only names and ids, read the rest afresh, and are safe to repeat.
"""

import asyncio
import logging
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from datetime import UTC, datetime, timedelta
from typing import Any

import msgspec
import sqlalchemy as sa
from dbos import DBOS, DBOSPortableJSONSerializer, Debouncer, SetEnqueueOptions, SetWorkflowID

from bot.github.deliveries import redeliver_failed
from bot.github.notices import Notice
from bot.server.config import Config
from bot.server.counters import JOB_FAILURES
from bot.server.listener import Listener
from bot.server.reviewer import Reviewer
from bot.server.troubles import is_transient

_REVIEWS, _NOTICES = "reviews", "notices"
_POLL_SECONDS = 0.25
# A job that waits for GitHub, or to be tried again, needs no worker.
_WAITING_REVIEWS = 8
# While the database is down an enqueue waits, and GitHub wants its answer in 10 seconds.
_ENQUEUE_SECONDS = 8
# GitHub can deliver a webhook again for 3 days, and GitHub Enterprise Server for 7.
_KEEP_FINISHED = timedelta(days=8)
_FINISHED = ["SUCCESS", "ERROR", "CANCELLED", "MAX_RECOVERY_ATTEMPTS_EXCEEDED"]
_RETRIES: dict[str, Any] = {
    "retries_allowed": True,
    "should_retry": is_transient,
    "max_attempts": 4,
    "interval_seconds": 10,
    "backoff_rate": 3,
}
# Nothing would bring a command back, so it is tried for an hour.
_PATIENT_RETRIES: dict[str, Any] = _RETRIES | {"max_attempts": 7}
_REDELIVERABLE_HOURS = 72
# A job that keeps bringing the server down is given up.
_MAX_RESTARTS = 5


class Jobs:
    """The engine is global, so a process has one of these."""

    def __init__(self, config: Config, reviewer: Reviewer, listener: Listener | None) -> None:
        self._config = config
        self._reviewer = reviewer
        self._listener = listener
        self._under_way: set[asyncio.Task[Any]] = set()
        self._is_stopping = False
        self._define_reviews(reviewer)
        self._define_notices(listener)

    def _define_reviews(self, reviewer: Reviewer) -> None:
        @DBOS.step(name="review_cluster", **_RETRIES)
        async def review_cluster(cluster: str) -> None:
            with JOB_FAILURES.labels("review").count_exceptions():
                await reviewer.review(cluster)

        @DBOS.step(name="prune", **_RETRIES)
        async def prune() -> list[str]:
            with JOB_FAILURES.labels("prune").count_exceptions():
                await reviewer.prune()
            return list(self._config.clusters)

        @DBOS.workflow(name="review", max_recovery_attempts=_MAX_RESTARTS)
        async def review(cluster: str) -> None:
            self._stop_with_the_server()
            await review_cluster(cluster)

        @DBOS.workflow(name="daily", max_recovery_attempts=_MAX_RESTARTS)
        async def daily(when: datetime, context: object) -> None:
            self._stop_with_the_server()
            for cluster in await prune():
                await self._enqueue_review(cluster, after_seconds=0)
            await _forget_finished_jobs()

        self._review, self._daily = review, daily

    def _define_notices(self, listener: Listener | None) -> None:
        @DBOS.step(name="hear", **_PATIENT_RETRIES)
        async def hear(delivery: str, fields: dict[str, Any]) -> list[str]:
            if not listener:
                return []
            with JOB_FAILURES.labels("notice").count_exceptions():
                return await listener.hear(delivery, msgspec.convert(fields, Notice))

        @DBOS.step(name="redeliver", **_RETRIES)
        async def redeliver(hours: int) -> None:
            if listener:
                since = datetime.now(UTC) - timedelta(hours=hours)
                with JOB_FAILURES.labels("redeliver").count_exceptions():
                    await redeliver_failed(listener.github, since)

        @DBOS.workflow(name="notice", max_recovery_attempts=_MAX_RESTARTS)
        async def notice(delivery: str, fields: dict[str, Any]) -> None:
            self._stop_with_the_server()
            for cluster in await hear(delivery, fields):
                await self._enqueue_review(cluster, after_seconds=0)

        @DBOS.workflow(name="catch_up", max_recovery_attempts=_MAX_RESTARTS)
        async def catch_up(when: object, hours: int) -> None:
            self._stop_with_the_server()
            await redeliver(hours)

        self._notice, self._catch_up = notice, catch_up

    @asynccontextmanager
    async def running(self, database: sa.URL) -> AsyncIterator[None]:
        DBOS(
            config={
                "name": "nodeopt",
                "system_database_url": database.render_as_string(hide_password=False),
                # By default a hash of the code, which would strand queued jobs at each upgrade.
                "application_version": "jobs-1",
                "serializer": DBOSPortableJSONSerializer(),
                "enable_otlp": False,
                "log_level": "WARNING",
                "sys_db_pool_size": 5,
            }
        )
        try:
            DBOS.launch()
            await self._register()
            yield
        finally:
            await self._stop()

    async def are_running(self) -> bool:
        """Waits while the engine's database is down."""
        return not self._is_stopping and await DBOS.retrieve_queue_async(_REVIEWS) is not None

    async def review_if_due(self, cluster: str) -> None:
        async with asyncio.timeout(_ENQUEUE_SECONDS):
            if (await self._reviewer.standing(cluster)).is_due:
                await self._enqueue_review(cluster, self._config.reviews.after_push_seconds)

    async def hear(self, delivery: str, notices: Sequence[Notice]) -> bool:
        """Whether any is about a bound repository. Each is heard once, however often it comes."""
        listener = self._listener
        async with asyncio.timeout(_ENQUEUE_SECONDS):
            bound = [x for x in notices if listener and await listener.clusters_of(x.repository)]
            for notice in bound:
                with SetWorkflowID(f"delivery-{delivery}-{notice.repository.id}"):
                    fields = msgspec.to_builtins(notice)
                    await DBOS.enqueue_workflow_async(_NOTICES, self._notice, delivery, fields)
        return bool(bound)

    async def catch_up(self) -> None:
        """GitHub never sends a delivery again by itself, and we may have been down for days."""
        await DBOS.enqueue_workflow_async(_NOTICES, self._catch_up, None, _REDELIVERABLE_HOURS)

    async def _enqueue_review(self, cluster: str, after_seconds: float) -> None:
        """A burst becomes one review. A request during a review is followed by another."""
        longest_wait = 6 * self._config.reviews.after_push_seconds
        debouncer = Debouncer.create_async(
            self._review, queue=_REVIEWS, debounce_timeout_sec=longest_wait
        )
        with SetEnqueueOptions(queue_partition_key=cluster):
            await debouncer.debounce_async(cluster, after_seconds, cluster)

    async def _stop(self) -> None:
        """A job that is cut short stays pending, and runs again at the next start."""
        self._is_stopping = True
        DBOS.logger.setLevel(logging.CRITICAL)  # it takes each such job for an error
        for job in self._under_way:
            job.cancel()
        await asyncio.gather(*self._under_way, return_exceptions=True)
        await asyncio.to_thread(DBOS.destroy)

    def _stop_with_the_server(self) -> None:
        """The engine would leave this job running while its threads and connections close."""
        if self._is_stopping:
            raise asyncio.CancelledError
        if job := asyncio.current_task():
            self._under_way.add(job)
            job.add_done_callback(self._under_way.discard)

    async def _register(self) -> None:
        await DBOS.register_queue_async(
            _REVIEWS,
            partition_concurrency=1,
            worker_concurrency=self._config.reviews.workers + _WAITING_REVIEWS,
            polling_interval_sec=_POLL_SECONDS,
        )
        await DBOS.register_queue_async(
            _NOTICES, worker_concurrency=16, polling_interval_sec=_POLL_SECONDS
        )
        hour, minute = map(int, self._config.reviews.daily_at.split(":"))
        await DBOS.apply_schedules_async(
            [
                {
                    "schedule_name": "daily",
                    "workflow_fn": self._daily,
                    "schedule": f"{minute} {hour} * * *",
                    "automatic_backfill": True,
                },
                {
                    "schedule_name": "catch_up",
                    "workflow_fn": self._catch_up,
                    "schedule": "*/10 * * * *",
                    "context": 1,  # hour
                },
            ]
        )


@DBOS.step(name="forget_finished_jobs")
async def _forget_finished_jobs() -> None:
    finished = await DBOS.list_workflows_async(
        status=_FINISHED,
        completed_before=(datetime.now(UTC) - _KEEP_FINISHED).isoformat(),
        load_input=False,
        load_output=False,
    )
    await DBOS.delete_workflows_async([job.workflow_id for job in finished])

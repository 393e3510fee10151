"""Work that survives a restart. Only this module knows the job engine, DBOS.

A workflow's name, arguments and order of steps are a stored format: jobs queued by one release are
run by the next. So steps take only names and ids, read the rest afresh, and are safe to repeat.
"""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import UTC, datetime, timedelta
from typing import Any

import msgspec
import sqlalchemy as sa
from dbos import DBOS, DBOSPortableJSONSerializer, Debouncer, SetEnqueueOptions, SetWorkflowID

from bot.github.app import GitHubApp
from bot.github.webhooks import CommandComment
from bot.server.config import Config
from bot.server.recheck import accept_recheck
from bot.server.reviewer import Reviewer, is_transient

_REVIEWS, _COMMANDS = "reviews", "commands"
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
# A job that keeps bringing the server down is given up.
_MAX_RESTARTS = 5


class Jobs:
    """The engine is global, so a process has one of these."""

    def __init__(self, config: Config, reviewer: Reviewer, github: GitHubApp | None) -> None:
        self._config = config
        self._reviewer = reviewer
        self._under_way: set[asyncio.Task[Any]] = set()
        self._is_stopping = False

        @DBOS.step(name="review_cluster", **_RETRIES)
        async def review_cluster(cluster: str) -> None:
            await reviewer.review(cluster)

        @DBOS.step(name="accept_recheck", **_RETRIES)
        async def accept(comment: dict[str, Any]) -> list[str]:
            return await accept_recheck(config, github, msgspec.convert(comment, CommandComment))

        @DBOS.step(name="prune", **_RETRIES)
        async def prune() -> list[str]:
            await reviewer.prune()
            return list(config.clusters)

        @DBOS.workflow(name="review", max_recovery_attempts=_MAX_RESTARTS)
        async def review(cluster: str) -> None:
            self._stop_with_the_server()
            await review_cluster(cluster)

        @DBOS.workflow(name="recheck", max_recovery_attempts=_MAX_RESTARTS)
        async def recheck(comment: dict[str, Any]) -> None:
            self._stop_with_the_server()
            for cluster in await accept(comment):
                await self._enqueue_review(cluster, after_seconds=0)

        @DBOS.workflow(name="daily", max_recovery_attempts=_MAX_RESTARTS)
        async def daily(when: datetime, context: object) -> None:
            self._stop_with_the_server()
            for cluster in await prune():
                await self._enqueue_review(cluster, after_seconds=0)
            await _forget_finished_jobs()

        self._review, self._recheck, self._daily = review, recheck, daily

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

    async def review_if_due(self, cluster: str) -> None:
        async with asyncio.timeout(_ENQUEUE_SECONDS):
            if (await self._reviewer.standing(cluster)).is_due:
                await self._enqueue_review(cluster, self._config.reviews.after_push_seconds)

    async def recheck(self, delivery: str, comment: CommandComment) -> None:
        """At most once for each delivery."""
        async with asyncio.timeout(_ENQUEUE_SECONDS):
            with SetWorkflowID(f"delivery-{delivery}"):
                await DBOS.enqueue_workflow_async(
                    _COMMANDS, self._recheck, msgspec.to_builtins(comment)
                )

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
            _COMMANDS, worker_concurrency=4, polling_interval_sec=_POLL_SECONDS
        )
        hour, minute = map(int, self._config.reviews.daily_at.split(":"))
        await DBOS.apply_schedules_async(
            [
                {
                    "schedule_name": "daily",
                    "workflow_fn": self._daily,
                    "schedule": f"{minute} {hour} * * *",
                    "automatic_backfill": True,
                }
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

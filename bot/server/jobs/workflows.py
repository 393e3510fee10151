"""The kinds of job, and how each is queued.

A workflow's name, arguments and order of steps are a stored format: jobs queued by one release are
run by the next. So steps take only names and ids, read the rest afresh, and are safe to repeat.
"""

import asyncio
import contextvars
import time
from collections.abc import Iterable
from datetime import datetime
from typing import Any

import msgspec
from dbos import DBOS, Debouncer, SetEnqueueOptions, SetWorkflowID

from bot.github.events import Commanded, GitHubEvent, PullChanged
from bot.model.clock import CLOCK_SKEW
from bot.server.counters import JOB_FAILURES
from bot.server.events.handler import EventHandler
from bot.server.jobs.engine import Engine, find_jobs, forget_finished_jobs, starts_of_this_job
from bot.server.reviews.errors import is_transient
from bot.server.reviews.reviewer import Reviewer
from bot.store.store import reaching_the_database

NAMES = ("review", "daily", "notice")

_REVIEWS, _EVENTS = "reviews", "notices"
_POLL_SECONDS = 0.25
# A job that waits for GitHub, or to be tried again, needs no worker.
_WAITING_REVIEWS = 8
_TRIES = 4
# Nothing would bring a command back, so it is tried for an hour.
_PATIENT_TRIES = 7
# A job that keeps bringing the server down is given up. A review first says so on its dashboard.
_MOST_STARTS = 10
_MOST_REVIEW_STARTS = 6
_PRUNE_OVERDUE_SECONDS = 48 * 3600


class Workflows:
    def __init__(self, engine: Engine, reviewer: Reviewer, handler: EventHandler | None) -> None:
        self._config = reviewer.config
        self._engine = engine
        self._reviewer = reviewer
        self._pruned_at = time.monotonic()
        self._define_reviews(reviewer)
        self._define_events(handler)

    def _define_reviews(self, reviewer: Reviewer) -> None:
        @DBOS.step(name="review_cluster", **self._retries(_TRIES))
        async def review_cluster(cluster: str) -> None:
            with JOB_FAILURES.labels("review").count_exceptions():
                keeps_crashing = await starts_of_this_job() > _MOST_REVIEW_STARTS
                await reviewer.review(cluster, keeps_crashing=keeps_crashing)

        @DBOS.step(name="ask_for_reviews", **self._retries(_TRIES))
        async def ask_for_reviews() -> None:
            await self._ask_from_a_step(self._config.clusters)

        @DBOS.step(name="prune", **self._retries(_TRIES))
        async def prune() -> None:
            await self._prune()

        @DBOS.workflow(name="review", max_recovery_attempts=_MOST_STARTS - 1)
        async def review(cluster: str) -> None:
            self._engine.stop_this_job_too()
            await review_cluster(cluster)

        @DBOS.workflow(name="daily", max_recovery_attempts=_MOST_STARTS - 1)
        async def daily(when: datetime, context: object) -> None:
            self._engine.stop_this_job_too()
            await ask_for_reviews()
            await prune()

        self._review, self._daily = review, daily

    def _define_events(self, handler: EventHandler | None) -> None:
        @DBOS.step(name="hear", **self._retries(_PATIENT_TRIES))
        async def handle(delivery: str, fields: dict[str, Any]) -> None:
            if handler:
                with JOB_FAILURES.labels("notice").count_exceptions():
                    clusters = await handler.handle(delivery, msgspec.convert(fields, GitHubEvent))
                    await self._ask_from_a_step(clusters)

        @DBOS.workflow(name="notice", max_recovery_attempts=_MOST_STARTS - 1)
        async def event(delivery: str, fields: dict[str, Any]) -> None:
            self._engine.stop_this_job_too()
            await handle(delivery, fields)

        self._event = event

    def _retries(self, tries: int) -> dict[str, Any]:
        return {
            "retries_allowed": True,
            "should_retry": is_transient,
            "max_attempts": tries,
            "interval_seconds": self._config.jobs.retry_seconds,
            "backoff_rate": 3,
        }

    async def register(self) -> None:
        for queue, at_once in (
            (_REVIEWS, self._config.reviews.workers + _WAITING_REVIEWS),
            (_EVENTS, 16),
        ):
            await DBOS.register_queue_async(
                queue,
                partition_concurrency=1,
                worker_concurrency=at_once,
                polling_interval_sec=_POLL_SECONDS,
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

    async def are_registered(self) -> bool:
        return await DBOS.retrieve_queue_async(_REVIEWS) is not None

    async def ask_for_review(self, cluster: str, after_seconds: float = 0) -> None:
        """Queue a review. A burst becomes one, and a request during a review brings another."""
        await self._reviewer.store.ask_for_review(cluster, self._reviewer.clock())
        longest_wait = 6 * self._config.reviews.after_push_seconds
        debouncer = Debouncer.create_async(
            self._review, queue=_REVIEWS, debounce_timeout_sec=longest_wait
        )
        with reaching_the_database(), SetEnqueueOptions(queue_partition_key=cluster):
            await debouncer.debounce_async(cluster, after_seconds, cluster)

    async def clusters_in_hand(self, *, or_delayed: bool) -> set[str | None]:
        """Name the clusters whose review is running or queued."""
        states = ["PENDING", "ENQUEUED"]
        if or_delayed:
            states.append("DELAYED")
        # One that a wrong clock has put off for longer is as good as lost.
        latest = time.time() + self._config.reviews.after_push_seconds + CLOCK_SKEW.total_seconds()
        return {
            job.queue_partition_key
            for job in await find_jobs(name="review", status=states)
            if job.status != "DELAYED" or (job.delay_until_epoch_ms or 0) <= 1000 * latest
        }

    async def prune_if_overdue(self) -> None:
        """Prune if the daily job has not, as on the days that a fast clock has run it early."""
        if time.monotonic() - self._pruned_at > _PRUNE_OVERDUE_SECONDS:
            await self._prune()

    async def _prune(self) -> None:
        with JOB_FAILURES.labels("prune").count_exceptions(), reaching_the_database():
            await self._reviewer.prune()
            await forget_finished_jobs()
        self._pruned_at = time.monotonic()

    async def queue_event(self, delivery: str, event: GitHubEvent) -> None:
        """Queue an event once, however often it is delivered."""
        id = f"delivery-{delivery}-{event.repository.id}"
        turn = SetEnqueueOptions(queue_partition_key=_thread_of(event) or id)
        with reaching_the_database(), SetWorkflowID(id), turn:
            fields = msgspec.to_builtins(event)
            await DBOS.enqueue_workflow_async(_EVENTS, self._event, delivery, fields)

    async def _ask_from_a_step(self, clusters: Iterable[str]) -> None:
        """Queue reviews from inside a step, which is the only thing that is tried again.

        The engine queues nothing within a step, so each request leaves the step's context.
        """
        for cluster in clusters:
            await asyncio.create_task(self.ask_for_review(cluster), context=contextvars.Context())


def _thread_of(event: GitHubEvent) -> str | None:
    """Name the thread whose events take turns, so that an older plan cannot bury a newer one."""
    match event:
        case Commanded(issue=number) | PullChanged(number=number):
            return f"{event.repository.id}#{number}"
    return None

"""Starting and stopping the job engine, and what it leaves to its user."""

import asyncio
import logging
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from typing import Any

import sqlalchemy as sa
import structlog
from dbos import DBOS, DBOSPortableJSONSerializer, WorkflowStatus

from bot.store.database import keep_private
from bot.store.store import Store

# GitHub can deliver a webhook again for 3 days, and GitHub Enterprise Server for 7.
_KEEP_FINISHED = timedelta(days=8)
_FINISHED = ["SUCCESS", "ERROR", "CANCELLED", "MAX_RECOVERY_ATTEMPTS_EXCEEDED"]

log = structlog.get_logger(__name__)


class Engine:
    def __init__(self) -> None:
        self.is_stopping = False
        self._under_way: set[asyncio.Task[Any]] = set()

    def launch(self, database: sa.URL, replica: str) -> None:
        keep_private(database)
        if database.get_backend_name() == "sqlite":
            # The engine does not ask for this, and without it a webhook waits for each poll.
            with sa.create_engine(database, poolclass=sa.NullPool).connect() as connection:
                connection.exec_driver_sql("PRAGMA journal_mode = WAL")
        DBOS(
            config={
                "name": "nodeopt",
                "system_database_url": database.render_as_string(hide_password=False),
                "executor_id": replica,
                # By default a hash of the code, which would strand queued jobs at each upgrade.
                "application_version": "jobs-1",
                "serializer": DBOSPortableJSONSerializer(),
                "enable_otlp": False,
                "log_level": "WARNING",
                "sys_db_pool_size": 8,  # of which it keeps two for itself
            }
        )
        self.is_stopping = False
        DBOS.launch()

    async def stop(self) -> None:
        """Stop the engine. A job that is cut short stays pending, for a restart or a replica."""
        self.is_stopping = True
        DBOS.logger.setLevel(logging.CRITICAL)  # it takes each such job for an error
        for job in self._under_way:
            job.cancel()
        await asyncio.gather(*self._under_way, return_exceptions=True)
        await asyncio.to_thread(DBOS.destroy)
        # It had given the loop its own threads, and has now closed them.
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor())

    def stop_this_job_too(self) -> None:
        """Have `stop` cancel the calling job, which would else outlive its connections."""
        if self.is_stopping:
            raise asyncio.CancelledError
        if job := asyncio.current_task():
            self._under_way.add(job)
            job.add_done_callback(self._under_way.discard)


async def find_jobs(**filters: Any) -> list[WorkflowStatus]:
    return await DBOS.list_workflows_async(load_input=False, load_output=False, **filters)


async def starts_of_this_job() -> int:
    [job] = await find_jobs(workflow_ids=[DBOS.workflow_id])
    return job.recovery_attempts or 1


async def take_over(store: Store) -> int:
    """Queue again the jobs of replicas that have gone, and count those that have not."""
    # In this order, since a replica has its row before it takes a job.
    holders = {job.executor_id for job in await find_jobs(status="PENDING") if job.executor_id}
    present = await store.replicas()
    if gone := sorted(holders - present):
        jobs = await DBOS.recover_workflows_async(gone)
        log.info("jobs taken over", replicas=gone, count=len(jobs))
    return len(present)


async def cancel_unknown_jobs(known: Collection[str]) -> None:
    """Cancel this replica's jobs of an unknown kind, which would hold their turn for ever.

    Another replica's are left, since it may run a newer release.
    """
    for job in await find_jobs(status="PENDING", executor_id=DBOS.executor_id):
        if job.name not in known:
            await DBOS.cancel_workflow_async(job.workflow_id)
            log.warning("unknown job cancelled", name=job.name, id=job.workflow_id)


async def forget_finished_jobs() -> None:
    before = (datetime.now(UTC) - _KEEP_FINISHED).isoformat()
    while finished := await find_jobs(status=_FINISHED, completed_before=before, limit=1000):
        await DBOS.delete_workflows_async([job.workflow_id for job in finished])

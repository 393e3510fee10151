"""The real job engine in this process, on either database."""

import asyncio
from contextlib import asynccontextmanager
from types import SimpleNamespace

import msgspec
import sqlalchemy as sa
from dbos import DBOS

from bot.server.config import Config
from bot.server.jobs import Jobs
from bot.store.database import postgres_url, sqlite_url
from tests.support.server import eventually, holder

DATABASES = ("sqlite", "postgresql")


class Stuck:
    """Workers that never finish."""

    async def run(self, function, *arguments):
        await asyncio.Event().wait()


class Ears:
    """A listener that only takes notes."""

    def __init__(self, *, stuck=False):
        self.heard = {}
        self.github = SimpleNamespace()
        self._is_stuck = stuck

    async def clusters_of(self, repository):
        return ["any"]

    async def handle(self, delivery, event):
        if self._is_stuck:
            await asyncio.Event().wait()
        self.heard[delivery] = event
        return []


def new_databases(kind, folder, request):
    """The store's URL and the engine's."""
    if kind == "sqlite":
        return sqlite_url(folder / "nodeopt.db"), sqlite_url(folder / "jobs.db")
    url = postgres_url(request.getfixturevalue("postgres").new_database(), "the URL")
    return url, url


def hasty_config(clusters, **settings):
    config = {
        "clusters": {name: holder(name, **settings) for name in clusters},
        "reviews": {"after_push_seconds": 0},
        "jobs": {"takeover_seconds": 2, "catch_up_seconds": 1},
    }
    return msgspec.convert(config, Config)


@asynccontextmanager
async def running_jobs(reviewer, url, handler=None):
    try:
        jobs = Jobs(reviewer, handler)
        async with jobs.running(url):
            yield jobs
    finally:
        DBOS.destroy(destroy_registry=True)


def on_jobs(url, sql):
    """Run a statement, in which `{jobs}` is the engine's table."""
    table = "workflow_status" if url.get_backend_name() == "sqlite" else "dbos.workflow_status"
    with sa.create_engine(url, poolclass=sa.NullPool).begin() as connection:
        result = connection.exec_driver_sql(sql.format(jobs=table))
        return result.all() if result.returns_rows else []


async def until(look):
    loop = asyncio.get_running_loop()
    await asyncio.to_thread(
        eventually, lambda: asyncio.run_coroutine_threadsafe(look(), loop).result()
    )


async def are_all_finished():
    return not await DBOS.list_workflows_async(status=["PENDING", "ENQUEUED", "DELAYED"])

"""Start the server's parts in order, and stop them in reverse on SIGTERM or Ctrl-C."""

import asyncio
import gc
import signal
import tempfile
from collections.abc import AsyncIterator, Iterator
from contextlib import (
    AbstractAsyncContextManager,
    AsyncExitStack,
    asynccontextmanager,
    closing,
    contextmanager,
    suppress,
)
from datetime import timedelta
from pathlib import Path

import aiohttp
import sqlalchemy as sa
import structlog

from bot.github.app import GitHubApp
from bot.logs import configure_logs
from bot.model.edits import ChartAccess
from bot.model.errors import InputError
from bot.model.images import RegistryAccess
from bot.server.config import Config, read_config
from bot.server.events.handler import EventHandler
from bot.server.http.gate import Gate
from bot.server.http.routes import Parts, application, listening
from bot.server.jobs import Jobs
from bot.server.reviews.reviewer import Reviewer
from bot.server.reviews.sources import SourceReader
from bot.server.secrets import Secrets, database_url, read_secrets
from bot.server.workers import Workers
from bot.store.database import STORE_FILE, only_server_of, open_database, sqlite_url
from bot.store.store import Store, StoreUnavailable

# Pushes have workers of their own, so that none waits for a long review.
_DECODERS = 2
_DECODE_LIMIT = timedelta(minutes=5)
# A pod has 30 seconds to end.
_PUSH_DRAIN_SECONDS = 20

log = structlog.get_logger(__name__)


def run(config_file: Path, data_dir: Path, host: str, port: int) -> None:
    config = read_config(config_file)
    secrets = read_secrets(config, config_file.parent)
    configure_logs()
    if not secrets.metrics_token_sha256:
        log.info("metrics are closed", message="Set NODEOPT_METRICS_TOKEN to read them.")
    with _databases(data_dir) as (store_url, jobs_url), open_database(store_url) as engine:
        asyncio.run(_serve(_started(config, secrets, Store(engine), jobs_url), host, port))
    log.info("stopped")


@contextmanager
def _databases(data_dir: Path) -> Iterator[tuple[sa.URL, sa.URL]]:
    """Yield the store's URL and the job engine's. On SQLite the engine has a file to itself."""
    if postgres := database_url():
        yield postgres, postgres
        return
    try:
        data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(
            f"Cannot make the folder {data_dir}: {error.strerror}. Give another with --data-dir."
        ) from error
    with only_server_of(data_dir):
        yield sqlite_url(data_dir / STORE_FILE), sqlite_url(data_dir / "jobs.db")


@asynccontextmanager
async def _started(
    config: Config, secrets: Secrets, store: Store, jobs_url: sa.URL
) -> AsyncIterator[Parts]:
    review_limit = timedelta(minutes=config.reviews.timeout_minutes)
    async with AsyncExitStack() as stack:
        session = await stack.enter_async_context(aiohttp.ClientSession())
        github = GitHubApp(session, secrets.app) if secrets.app else None
        workers = stack.enter_context(closing(Workers(config.reviews.workers, review_limit)))
        decoders = stack.enter_context(closing(Workers(_DECODERS, _DECODE_LIMIT)))
        cache = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="nodeopt-")))
        charts = ChartAccess(config.chart_hosts, cache / "charts")
        reader = (
            SourceReader(github, store, workers, cache / "checkouts", charts) if github else None
        )
        registries = RegistryAccess(config.image_hosts, cache / "images")
        reviewer = Reviewer(config, store, workers, reader, registries=registries)
        jobs = Jobs(reviewer, EventHandler(reviewer, github) if github else None)
        await stack.enter_async_context(jobs.running(jobs_url))
        yield Parts(reviewer, jobs, decoders, Gate(config), github, secrets)


async def _serve(starting: AbstractAsyncContextManager[Parts], host: str, port: int) -> None:
    stop = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    async with starting as parts, listening(application(parts), host, port) as url:
        with suppress(StoreUnavailable):
            await _log_what_is_missing(parts.reviewer)
        parts.jobs.begin_catching_up()
        gc.freeze()  # or each full collection stalls every request to walk the imported modules
        log.info("listening", url=str(url))
        await stop.wait()
        # First, because aiohttp stops reading bodies as soon as it begins to shut down.
        await parts.gate.close(_PUSH_DRAIN_SECONDS)


async def _log_what_is_missing(reviewer: Reviewer) -> None:
    for name in reviewer.config.clusters:
        for missing in (await reviewer.review_status(name)).missing:
            log.warning("missing", cluster=name, code=missing.code, message=missing.message)

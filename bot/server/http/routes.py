"""Every route, in one list, and the port that serves them."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass

from aiohttp import web
from yarl import URL

from bot.github.app import GitHubApp
from bot.model.errors import InputError
from bot.server.http import openapi
from bot.server.http.answers import answer_errors, count_answers
from bot.server.http.api import PushApi
from bot.server.http.gate import Gate
from bot.server.http.gauges import Gauges
from bot.server.http.health import HealthChecks
from bot.server.http.metrics import Metrics
from bot.server.http.webhooks import Webhooks
from bot.server.jobs import Jobs
from bot.server.reviews.reviewer import Reviewer
from bot.server.secrets import Secrets
from bot.server.workers import Workers

_DRAIN_SECONDS = 2  # for requests other than pushes, which the gate has waited for


@dataclass(frozen=True)
class Parts:
    """What the routes stand on."""

    reviewer: Reviewer
    jobs: Jobs
    decoders: Workers
    gate: Gate
    github: GitHubApp | None
    secrets: Secrets


def application(parts: Parts) -> web.Application:
    store, secrets = parts.reviewer.store, parts.secrets
    gauges = Gauges(parts.reviewer.config, store, parts.reviewer.clock)
    app = web.Application(middlewares=[count_answers, answer_errors])
    app.add_routes(
        [
            *PushApi(parts.reviewer, parts.jobs, parts.decoders, parts.gate).routes(),
            *Webhooks(parts.jobs, secrets.webhook).routes(),
            *HealthChecks(store, parts.jobs, parts.gate).routes(),
            *Metrics(gauges, parts.github, secrets.metrics_token_sha256).routes(),
            *openapi.routes(),
        ]
    )
    return app


@asynccontextmanager
async def listening(app: web.Application, host: str, port: int) -> AsyncIterator[URL]:
    # Bodies are unpacked by our own bounded reader, in a worker.
    runner = web.AppRunner(
        app, access_log=None, auto_decompress=False, shutdown_timeout=_DRAIN_SECONDS
    )
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, host, port).start()
        except OSError as error:
            raise InputError(
                f"Cannot listen on {host} port {port}: {error.strerror}. Change --host or --port."
            ) from error
        yield URL.build(scheme="http", host=host, port=runner.addresses[0][1])
    finally:
        await runner.cleanup()

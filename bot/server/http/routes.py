"""Every route, in one list."""

from aiohttp import web

from bot.github.app import GitHubApp
from bot.server.http import openapi
from bot.server.http.answers import answer_errors, count_answers
from bot.server.http.api import Api
from bot.server.http.gate import Gate
from bot.server.http.gauges import Gauges
from bot.server.http.health import Health
from bot.server.http.metrics import Metrics
from bot.server.http.webhooks import Webhooks
from bot.server.jobs import Jobs
from bot.server.reviews.reviewer import Reviewer
from bot.server.workers import Workers


def application(
    reviewer: Reviewer,
    jobs: Jobs,
    decoders: Workers,
    gate: Gate,
    github: GitHubApp | None,
    webhook_secret: str | None,
    metrics_token_sha256: str | None,
) -> web.Application:
    config, store = reviewer.config, reviewer.store
    app = web.Application(middlewares=[count_answers, answer_errors])
    app.add_routes(
        [
            *Api(config, store, reviewer, jobs, decoders, gate).routes(),
            *Webhooks(jobs, webhook_secret).routes(),
            *Health(store, jobs, gate).routes(),
            *Metrics(Gauges(config, store), github, metrics_token_sha256).routes(),
            *openapi.routes(),
        ]
    )
    return app

"""`/metrics`, for Prometheus. They name every cluster, so no cluster's token opens them."""

import asyncio
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from http import HTTPStatus

from aiohttp import web
from prometheus_client import Metric, ProcessCollector, generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.exposition import CONTENT_TYPE_PLAIN_0_0_4

from bot.github.app import GitHubApp
from bot.server.counters import JOB_FAILURES, REQUEST_SECONDS, REQUESTS
from bot.server.http.answers import RequestRefused
from bot.server.http.gate import presented_digest
from bot.server.http.gauges import Gauges
from bot.server.http.probe import Probe

_DEADLINE_SECONDS = 5  # Prometheus waits for 10


@dataclass(frozen=True)
class _Scrape:
    families: Sequence[Metric]

    def collect(self) -> Sequence[Metric]:
        return self.families


class Metrics:
    def __init__(self, gauges: Gauges, github: GitHubApp | None, token_sha256: str | None) -> None:
        self._gauges = Probe(gauges.read, _DEADLINE_SECONDS)
        self._github = github
        self._token_sha256 = token_sha256
        self._process = ProcessCollector(registry=None)

    def routes(self) -> list[web.RouteDef]:
        return [web.get("/metrics", self.show)]

    async def show(self, request: web.Request) -> web.Response:
        if self._token_sha256 is None:
            raise RequestRefused(
                HTTPStatus.UNAUTHORIZED,
                "The metrics need a token, and the server has none. Set NODEOPT_METRICS_TOKEN.",
            )
        if presented_digest(request, "the metrics token") != self._token_sha256:
            raise RequestRefused(HTTPStatus.UNAUTHORIZED, "This is not NODEOPT_METRICS_TOKEN.")
        stored = await self._gauges.answer()
        scrape = _Scrape([*self._of_this_process(stored is not None), *(stored or ())])
        body = await asyncio.to_thread(generate_latest, scrape)
        return web.Response(body=body, headers={"Content-Type": CONTENT_TYPE_PLAIN_0_0_4})

    def _of_this_process(self, database_is_up: bool) -> Iterator[Metric]:
        yield GaugeMetricFamily(
            "nodeopt_database_up", "1 if the database answered this scrape.", database_is_up
        )
        quota = GaugeMetricFamily(
            "nodeopt_github_remaining_requests",
            "What an installation had left of its rate limit when GitHub last said.",
            labels=["installation"],
        )
        for installation, remaining in self._github.quota().items() if self._github else ():
            quota.add_metric([str(installation)], remaining)
        yield quota
        for collector in (JOB_FAILURES, REQUESTS, REQUEST_SECONDS, self._process):
            yield from collector.collect()

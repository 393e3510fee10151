"""The server's routes in this process, on a real store, with jobs that only take notes."""

import asyncio
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

import aiohttp
import msgspec
from prometheus_client.parser import text_string_to_metric_families
from yarl import URL

from bot.server.config import Config
from bot.server.http.gate import Gate
from bot.server.http.routes import Parts, application, listening
from bot.server.reviews.reviewer import Reviewer
from bot.server.secrets import Secrets
from bot.store.database import open_database, sqlite_url
from bot.store.store import Store
from tests.support.server import holder, token_of

SECRET = "the-webhook-secret"
CLUSTERS = ("shop", "lab", "ci", "data", "edge", "ops")
METRICS_TOKEN_SHA256 = holder("prometheus")["token_sha256"]


class Inline:
    async def run(self, function, *arguments):
        return function(*arguments)


@dataclass
class NotedJobs:
    heard: list = field(default_factory=list)
    running: bool = True

    async def are_running(self):
        return self.running

    async def review_if_due(self, cluster):
        pass

    async def handle(self, delivery, events):
        self.heard += events
        return bool(events)


class Upload:
    """A request whose body is sent by hand."""

    def __init__(self, reader, writer):
        self._reader, self._writer = reader, writer

    @classmethod
    async def begin(cls, port, path, length, headers):
        """Without a `length`, the body is chunked."""
        upload = cls(*await asyncio.open_connection("127.0.0.1", port))
        size = {"Transfer-Encoding": "chunked"} if length is None else {"Content-Length": length}
        fields = {"Host": "nodeopt", **size, **headers}
        lines = [f"POST {path} HTTP/1.1", *(f"{k}: {v}" for k, v in fields.items()), "", ""]
        await upload.send("\r\n".join(lines).encode())
        return upload

    async def send(self, data):
        self._writer.write(data)
        await self._writer.drain()

    async def status(self):
        try:
            return int((await asyncio.wait_for(self._reader.readline(), 60)).split()[1])
        finally:
            self.close()

    def close(self):
        self._writer.transport.abort()


def bearer(name):
    return {"Authorization": f"Bearer {token_of(name)}"}


@dataclass
class Routes:
    app: aiohttp.web.Application
    url: object
    session: aiohttp.ClientSession
    store: Store
    jobs: NotedJobs
    gate: Gate

    async def call(self, method, path, body=None, name=None, headers=None):
        """The response, already read."""
        headers = (bearer(name) if name else {}) | (headers or {})
        response = await self.session.request(
            method, self.url.join(URL(path)), data=body, headers=headers
        )
        await response.read()
        return response

    async def scrape(self):
        """Each metric by its name, less `nodeopt_`, and its labels' values."""
        answer = await self.call("GET", "/metrics", name="prometheus")
        assert answer.status == 200
        return {
            (sample.name.removeprefix("nodeopt_"), *sample.labels.values()): sample.value
            for family in text_string_to_metric_families(await answer.text())
            for sample in family.samples
        }

    async def readiness(self):
        answer = await self.call("GET", "/readyz")
        return answer.status, (await answer.json())["message"]

    async def push(self, name, body):
        return await self.call("POST", "/v1/reports", body, name)

    async def upload(self, name, length):
        return await Upload.begin(self.url.port, "/v1/reports", length, bearer(name))

    def bodies_of(self, path):
        """The limits of that route, for a test to shrink."""
        [route] = [each for each in self.app.router.routes() if each.resource.canonical == path]
        return route.handler.__self__.bodies


@asynccontextmanager
async def serving(reviewer, github=None, metrics_token_sha256=METRICS_TOKEN_SHA256):
    jobs, gate = NotedJobs(), Gate(reviewer.config)
    secrets = Secrets(webhook=SECRET, metrics_token_sha256=metrics_token_sha256)
    app = application(Parts(reviewer, jobs, Inline(), gate, github, secrets))
    async with listening(app, "127.0.0.1", 0) as url, aiohttp.ClientSession() as session:
        yield Routes(app, url, session, reviewer.store, jobs, gate)


@asynccontextmanager
async def serving_afresh(folder, metrics_token_sha256=METRICS_TOKEN_SHA256, **settings):
    clusters = {name: holder(name, bill="main") for name in CLUSTERS}
    config = {"clusters": clusters, "bills": {"main": holder("main")}, **settings}
    with open_database(sqlite_url(folder / "nodeopt.db")) as engine:
        reviewer = Reviewer(msgspec.convert(config, Config), Store(engine), Inline(), None)
        async with serving(reviewer, None, metrics_token_sha256) as routes:
            yield routes

"""`/healthz` says whether to restart this process, and `/readyz` whether to send it requests."""

from http import HTTPStatus

from aiohttp import web

from bot.server.http.answers import say
from bot.server.http.gate import Gate
from bot.server.http.probe import Probe
from bot.server.jobs import Jobs
from bot.store.store import DiskFull, Store

_DEADLINE_SECONDS = 2


class HealthChecks:
    def __init__(self, store: Store, jobs: Jobs, gate: Gate) -> None:
        async def find_obstacle() -> str:
            try:
                await store.ping()
            except DiskFull as error:
                return str(error)
            return "" if await jobs.are_running() else "Jobs are not running."

        self._gate = gate
        self._probe = Probe(find_obstacle, _DEADLINE_SECONDS)

    def routes(self) -> list[web.RouteDef]:
        return [web.get("/healthz", self.show_alive), web.get("/readyz", self.show_ready)]

    async def show_alive(self, request: web.Request) -> web.Response:
        return say("Alive.")

    async def show_ready(self, request: web.Request) -> web.Response:
        obstacle = await self._obstacle()
        return say(obstacle, HTTPStatus.SERVICE_UNAVAILABLE) if obstacle else say("Ready.")

    async def _obstacle(self) -> str:
        if self._gate.is_closed:
            return "The server is stopping."
        obstacle = await self._probe.answer()
        return "The database does not answer." if obstacle is None else obstacle

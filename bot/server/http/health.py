"""`/healthz` says whether to restart this process, and `/readyz` whether to send it requests."""

from http import HTTPStatus

from aiohttp import web

from bot.server.http.answers import say
from bot.server.http.gate import Gate
from bot.server.http.probe import Probe
from bot.server.jobs import Jobs
from bot.store.store import Store

_DEADLINE_SECONDS = 2


class Health:
    def __init__(self, store: Store, jobs: Jobs, gate: Gate) -> None:
        async def jobs_can_run() -> bool:
            await store.ping()
            return await jobs.are_running()

        self._gate = gate
        self._jobs_can_run = Probe(jobs_can_run, _DEADLINE_SECONDS)

    def routes(self) -> list[web.RouteDef]:
        return [web.get("/healthz", self.show_alive), web.get("/readyz", self.show_ready)]

    async def show_alive(self, request: web.Request) -> web.Response:
        return say("Alive.")

    async def show_ready(self, request: web.Request) -> web.Response:
        obstacle = await self._obstacle()
        return say(obstacle, HTTPStatus.SERVICE_UNAVAILABLE) if obstacle else say("Ready.")

    async def _obstacle(self) -> str | None:
        if self._gate.is_closed:
            return "The server is stopping."
        if (can_run := await self._jobs_can_run.answer()) is None:
            return "The database does not answer."
        return None if can_run else "Jobs are not running."

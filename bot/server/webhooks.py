"""`/webhooks/github`: verify, enqueue, answer. The work is done in jobs."""

import asyncio
from dataclasses import dataclass, field
from http import HTTPStatus

from aiohttp import web

from bot.github.errors import WebhookError
from bot.github.notices import notices_in
from bot.github.webhooks import verified_event
from bot.model.quantity import MIB
from bot.server.answers import Refused, read_body, say
from bot.server.jobs import Jobs

MAX_WEBHOOK_BYTES = 25 * MIB  # GitHub sends none larger


@dataclass(frozen=True)
class Webhooks:
    jobs: Jobs
    secret: str | None = field(repr=False)

    def routes(self) -> list[web.RouteDef]:
        return [web.post("/webhooks/github", self.take_delivery)]

    async def take_delivery(self, request: web.Request) -> web.Response:
        if self.secret is None:
            raise Refused(HTTPStatus.SERVICE_UNAVAILABLE, "No GitHub App is configured.")
        body = await read_body(request, MAX_WEBHOOK_BYTES)
        try:
            event = await asyncio.to_thread(verified_event, request.headers, body, self.secret)
            notices = await asyncio.to_thread(notices_in, event)
        except WebhookError as error:
            raise Refused(HTTPStatus(error.status), str(error)) from error
        if await self.jobs.hear(event.delivery_id, notices):
            return say("Queued.", HTTPStatus.ACCEPTED)
        return say("Nothing to do.")

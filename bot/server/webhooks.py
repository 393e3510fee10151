"""`/webhooks/github`: verify, enqueue, answer. The work is done in jobs."""

import asyncio
from dataclasses import dataclass, field
from http import HTTPStatus

from aiohttp import web

from bot.github.webhooks import Command, WebhookError, command_in, verified_event
from bot.model.quantity import MIB
from bot.server.answers import Refused, read_body, say
from bot.server.config import Config
from bot.server.jobs import Jobs

MAX_WEBHOOK_BYTES = 25 * MIB  # GitHub sends none larger


@dataclass(frozen=True)
class Webhooks:
    config: Config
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
            comment = await asyncio.to_thread(command_in, event)
        except WebhookError as error:
            raise Refused(HTTPStatus(error.status), str(error)) from error
        if comment is None:
            return say("Nothing to do.")
        if not self.config.clusters_deployed_from(comment.repository):
            return say(f"No cluster is bound to {comment.repository}.")
        match comment.command:
            case Command.RECHECK:
                await self.jobs.recheck(event.delivery_id, comment)
        return say("Queued.", HTTPStatus.ACCEPTED)

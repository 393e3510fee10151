"""`/webhooks/github`: verify, enqueue, answer. The work is done in jobs."""

import asyncio
from collections.abc import Mapping
from dataclasses import dataclass, field
from http import HTTPStatus

from aiohttp import web

from bot.github.errors import WebhookError
from bot.github.events import GitHubEvent, events_in
from bot.github.webhooks import WEBHOOK_PATH, verified_delivery
from bot.model.quantity import MIB
from bot.server.http.answers import RequestRefused, say
from bot.server.http.bodies import Bodies
from bot.server.jobs import Jobs


@dataclass(frozen=True)
class Webhooks:
    jobs: Jobs
    secret: str | None = field(repr=False)
    # GitHub sends none larger, and waits no longer. Anyone can send one, so pushes have other room.
    bodies: Bodies = field(
        default_factory=lambda: Bodies(most_bytes=25 * MIB, room_bytes=100 * MIB, seconds=10)
    )

    def routes(self) -> list[web.RouteDef]:
        return [web.post(WEBHOOK_PATH, self.take_delivery)]

    async def take_delivery(self, request: web.Request) -> web.Response:
        if self.secret is None:
            raise RequestRefused(HTTPStatus.SERVICE_UNAVAILABLE, "No GitHub App is configured.")
        if "X-Hub-Signature-256" not in request.headers:
            raise RequestRefused(
                HTTPStatus.UNAUTHORIZED,
                "The delivery has no signature. Give the App a webhook secret in its settings.",
            )
        async with self.bodies.read(request) as body:
            delivery, events = await asyncio.to_thread(_open, request.headers, body, self.secret)
        if await self.jobs.handle(delivery, events):
            return say("Queued.", HTTPStatus.ACCEPTED)
        return say("Nothing to do.")


def _open(headers: Mapping[str, str], body: bytes, secret: str) -> tuple[str, list[GitHubEvent]]:
    try:
        delivery = verified_delivery(headers, body, secret)
        return delivery.delivery_id, events_in(delivery)
    except WebhookError as error:
        raise RequestRefused(HTTPStatus(error.status), str(error)) from error

"""Asking again for webhooks that did not arrive. GitHub never retries one by itself."""

from collections import defaultdict
from datetime import datetime

from bot.github.app import GitHubApp
from bot.github.errors import GitHubError
from bot.model.record import Record

MAX_ATTEMPTS = 5
MAX_PAGES = 20

_DELIVERIES = "/app/hook/deliveries"


class DeliveryAttempt(Record):
    id: int
    guid: str
    delivered_at: datetime
    redelivery: bool
    status_code: int
    status: str = ""  # in GitHub's words, such as "timed out"

    @property
    def arrived(self) -> bool:
        return 200 <= self.status_code < 300


async def redeliver_failed(app: GitHubApp, since: datetime) -> int:
    """Ask again for what was first sent since then and never arrived. Returns how many."""
    lost = filter(_deserves_another, never_arrived(await attempts_since(app, since)))
    return sum([await _redeliver(app, attempts[0]) for attempts in lost])


def never_arrived(newest_first: list[DeliveryAttempt]) -> list[list[DeliveryAttempt]]:
    """Return the attempts at each delivery that never arrived, the oldest first."""
    by_guid: defaultdict[str, list[DeliveryAttempt]] = defaultdict(list)
    for attempt in reversed(newest_first):
        by_guid[attempt.guid].append(attempt)
    return [
        attempts
        for attempts in by_guid.values()
        if not any(attempt.arrived for attempt in attempts)
    ]


def _deserves_another(attempts: list[DeliveryAttempt]) -> bool:
    # Without the first attempt in sight we could not count them, and would never give up.
    return any(not attempt.redelivery for attempt in attempts) and len(attempts) < MAX_ATTEMPTS


async def attempts_since(app: GitHubApp, since: datetime) -> list[DeliveryAttempt]:
    """List the attempts, the newest first. GitHub's `status=failure` would miss time-outs."""
    since = since.replace(microsecond=0)  # GitHub's times are whole seconds
    attempts: list[DeliveryAttempt] = []
    pages = 0
    async for page in app.api.pages(list[DeliveryAttempt], f"{_DELIVERIES}?per_page=100"):
        recent = [attempt for attempt in page if attempt.delivered_at >= since]
        attempts += recent
        pages += 1
        if len(recent) < len(page) or pages == MAX_PAGES:
            break
    return attempts


async def _redeliver(app: GitHubApp, attempt: DeliveryAttempt) -> bool:
    try:
        await app.api.post(Record, _DELIVERIES + "/{id}/attempts", None, id=attempt.id)
    except GitHubError as error:
        if error.status in (400, 404, 422):  # one that is too old must not hold up the rest
            return False
        raise
    return True

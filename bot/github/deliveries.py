"""Asking again for webhooks that did not arrive. GitHub never retries one by itself."""

from collections import defaultdict
from datetime import datetime

from bot.github.app import GitHubApp
from bot.github.errors import GitHubError
from bot.model.record import Record

MAX_ATTEMPTS = 5
MAX_PAGES = 20

_DELIVERIES = "/app/hook/deliveries"


class _Attempt(Record):
    id: int
    guid: str
    delivered_at: datetime
    redelivery: bool
    status_code: int


async def redeliver_failed(app: GitHubApp, since: datetime) -> int:
    """Ask again for what was first sent since then and never arrived. Returns how many."""
    by_guid: defaultdict[str, list[_Attempt]] = defaultdict(list)
    for attempt in reversed(await _attempts(app, since)):
        by_guid[attempt.guid].append(attempt)
    lost = [attempts[0] for attempts in by_guid.values() if _deserves_another(attempts)]
    return sum([await _redeliver(app, attempt) for attempt in lost])


def _deserves_another(attempts: list[_Attempt]) -> bool:
    # Without the first attempt in sight we could not count them, and would never give up.
    return (
        any(not each.redelivery for each in attempts)
        and len(attempts) < MAX_ATTEMPTS
        and not any(200 <= each.status_code < 300 for each in attempts)
    )


async def _attempts(app: GitHubApp, since: datetime) -> list[_Attempt]:
    """Newest first. GitHub's own `status=failure` filter would miss time-outs."""
    since = since.replace(microsecond=0)  # GitHub's times are whole seconds
    attempts: list[_Attempt] = []
    pages = 0
    async for page in app.api.pages(list[_Attempt], f"{_DELIVERIES}?per_page=100"):
        recent = [each for each in page if each.delivered_at >= since]
        attempts += recent
        pages += 1
        if len(recent) < len(page) or pages == MAX_PAGES:
            break
    return attempts


async def _redeliver(app: GitHubApp, attempt: _Attempt) -> bool:
    try:
        await app.api.post(Record, _DELIVERIES + "/{id}/attempts", None, id=attempt.id)
    except GitHubError as error:
        if error.status in (400, 404, 422):  # one that is too old must not hold up the rest
            return False
        raise
    return True

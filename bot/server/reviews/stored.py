"""The server's own records, from the bytes that the store keeps."""

from collections.abc import Sequence
from datetime import datetime

import msgspec
import structlog

from bot.model import wire
from bot.model.answers import Answers
from bot.model.clock import is_ahead
from bot.model.errors import InputError
from bot.model.history import History, as_of, extended, lacking
from bot.model.ledger import Ledger, Request
from bot.model.report import ClusterReport
from bot.server.reviews.status import LastReview
from bot.server.workers import Workers
from bot.store.store import Store

# Thirty days can touch three months.
_BILL_MONTHS = 3

log = structlog.get_logger(__name__)


def decode_run(body: bytes | None, now: datetime | None = None) -> LastReview | None:
    """Decode the last run. None if it is damaged or after `now`: the next review replaces it."""
    try:
        run = msgspec.json.decode(body or b"", type=LastReview)
    except (msgspec.DecodeError, UnicodeDecodeError):
        return None
    return None if now and is_ahead(run.at, now) else run


async def read_history(store: Store, workers: Workers, name: str, now: datetime) -> bytes | None:
    """Return the history to review: the week up to the newest report that `now` allows."""
    stored = await mend_history(store, workers, name, now)
    return await workers.run(_as_of, stored, now) if stored else None


async def mend_history(store: Store, workers: Workers, name: str, now: datetime) -> bytes | None:
    """Return the whole stored history, after adding the reports that a wrong clock kept out."""
    if (stored := await store.history(name)) is None:
        return None
    times = await workers.run(_lacking, stored, await store.report_times(name), now)
    # Newest first, so that the rest still count as lacking if this is cut short.
    for taken_at in reversed(times):
        if report := await store.report(name, taken_at):
            await _add_to_history(store, workers, name, report, now)
    return await store.history(name) if times else stored


async def _add_to_history(
    store: Store, workers: Workers, name: str, report: bytes, now: datetime
) -> None:
    try:
        await store.update_history(name, lambda old: workers.run(_with_report, report, now, old))
    except InputError as error:
        log.error("stored report skipped", cause=str(error))


def decode_history(body: bytes | None) -> History:
    return wire.decode(body, History, "The stored history") if body else History()


def _as_of(stored: bytes, now: datetime) -> bytes | None:
    history = as_of(decode_history(stored), now)
    return wire.encode(history) if history.loads else None


def _lacking(stored: bytes, reported: list[datetime], now: datetime) -> list[datetime]:
    return lacking(decode_history(stored), reported, now)


def _with_report(report: bytes, now: datetime, stored: bytes | None) -> bytes:
    new = History.of([wire.decode(report, ClusterReport, "The stored report")])
    return wire.encode(extended(decode_history(stored), new, now))


async def read_bill_months(store: Store, bill: str | None, now: datetime) -> list[bytes]:
    return await store.newest_bill_months(bill, _BILL_MONTHS, now) if bill else []


async def read_ledger(store: Store, name: str) -> tuple[int, Ledger]:
    version, body = await store.ledger(name)
    return version, wire.decode(body, Ledger, "The stored ledger") if body else Ledger()


async def read_answers(store: Store, name: str, requests: Sequence[Request]) -> Answers:
    """Return what people have said no to, with the requests that the review is about to grant."""
    try:
        _, ledger = await read_ledger(store, name)
    except InputError:
        return Answers()  # `Reviewer` reports it, and touches no pull request
    for request in requests:
        if request.id not in ledger.granted:
            ledger = ledger.with_skips_of(request)
    return ledger.answers()


async def read_requests(store: Store, name: str) -> list[Request]:
    requests = []
    for body in await store.requests(name):
        try:
            requests.append(msgspec.json.decode(body, type=Request))
        except msgspec.DecodeError as error:
            log.error("stored request skipped", cause=str(error))
    return requests

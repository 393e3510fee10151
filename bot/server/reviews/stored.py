"""The server's own records, from the bytes that the store keeps."""

import msgspec
import structlog

from bot.model import wire
from bot.model.ledger import Ledger, Request
from bot.server.reviews.status import Run
from bot.store.store import Store

log = structlog.get_logger(__name__)


def decode_run(body: bytes | None) -> Run | None:
    """None for a damaged one too, which the next review replaces."""
    try:
        return msgspec.json.decode(body or b"", type=Run)
    except (msgspec.DecodeError, UnicodeDecodeError):
        return None


async def read_ledger(store: Store, name: str) -> tuple[int, Ledger]:
    version, body = await store.ledger(name)
    return version, wire.decode(body, Ledger, "The stored ledger") if body else Ledger()


async def read_requests(store: Store, name: str) -> list[Request]:
    requests = []
    for body in await store.requests(name):
        try:
            requests.append(msgspec.json.decode(body, type=Request))
        except msgspec.DecodeError as error:
            log.error("stored request skipped", cause=str(error))
    return requests

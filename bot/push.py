"""Send a report or a bill summary to a nodeopt server."""

import asyncio
import io
import re
from contextlib import suppress
from http import HTTPStatus

import aiohttp
import msgspec
from yarl import URL

from bot.model import wire
from bot.model.bill import BillSummary
from bot.model.errors import InputError
from bot.model.record import Record
from bot.model.report import ClusterReport

_ROUTES = {ClusterReport: "v1/reports", BillSummary: "v1/bills"}
_TIMEOUT = aiohttp.ClientTimeout(total=600, connect=30)
_PASSING = (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS)
_PATIENCE_SECONDS = 120  # in all, with a server that asks us to wait
_TOKEN = re.compile(r"[!-~]+")


class PushError(InputError):
    """The server did not store the document."""


class ServerUnavailable(PushError):
    """The same push may succeed later."""

    retry_after_seconds: int | None = None


class _Answer(Record):
    message: str


async def push(
    session: aiohttp.ClientSession,
    server_url: str,
    token: str,
    document: ClusterReport | BillSummary,
) -> str:
    """The server's acknowledgement, once the document is stored. Safe to repeat."""
    url = _parse_url(server_url)
    if not _TOKEN.fullmatch(token):
        raise PushError("The token must be one word of ASCII. Check where it is read from.")
    # A URL's password must reach neither a message nor the token's header.
    server = url.with_user(None)
    body = await asyncio.to_thread(wire.encode, document)
    waited = 0
    while True:
        try:
            return await _post(session, server, _ROUTES[type(document)], token, body)
        except ServerUnavailable as error:
            seconds = error.retry_after_seconds
            if seconds is None or (waited := waited + seconds) > _PATIENCE_SECONDS:
                raise
        await asyncio.sleep(seconds)


async def _post(
    session: aiohttp.ClientSession, server: URL, route: str, token: str, body: bytes
) -> str:
    try:
        async with session.post(
            server / route,
            data=aiohttp.BytesIOPayload(io.BytesIO(body)),
            headers={"Authorization": f"Bearer {token}", "Content-Type": "application/gzip"},
            allow_redirects=False,
            timeout=_TIMEOUT,
        ) as response:
            return _acknowledgement(server, response.status, await response.read())
    except (aiohttp.ClientError, TimeoutError) as error:
        raise ServerUnavailable(
            f"Cannot reach {server} ({str(error) or 'timed out'}). Is `nodeopt serve` there?"
        ) from error
    except ServerUnavailable as error:
        with suppress(ValueError):  # none, or a proxy's date
            error.retry_after_seconds = max(1, int(response.headers.get("Retry-After", "")))
        raise


def _parse_url(text: str) -> URL:
    with suppress(ValueError):
        if (url := URL(text)).scheme in ("http", "https") and url.host:
            return url
    raise PushError("The server's URL must look like https://nodeopt.example.com.")


def _acknowledgement(server: URL, status: int, body: bytes) -> str:
    is_passing = status >= 500 or status in _PASSING
    failure = ServerUnavailable if is_passing else PushError
    try:
        message = msgspec.json.decode(body, type=_Answer).message
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise failure(
            f"{server} answered HTTP {status}, and not as nodeopt does. "
            "Check the URL, and any proxy before the server."
        ) from error
    if status not in (HTTPStatus.OK, HTTPStatus.CREATED):
        raise failure(f"{server} answered HTTP {status}: {message}")
    return message

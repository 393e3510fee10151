"""Send a report or a bill summary to a nodeopt server."""

import asyncio
import io
import os
import re
from contextlib import suppress
from http import HTTPStatus

import aiohttp
import msgspec
import tenacity
from yarl import URL

from bot.model import plain_http, wire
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

    retry_after_seconds: int = 0


class _ServerReply(Record):
    message: str


async def push(
    session: aiohttp.ClientSession,
    server_url: str,
    token: str,
    document: ClusterReport | BillSummary,
    *,
    force: bool = False,
) -> str:
    """Push a document, and return the server's acknowledgement once it is stored.

    Safe to repeat.
    """
    server = parse_server(server_url)
    if not _TOKEN.fullmatch(token):
        raise PushError("The token must be one word of ASCII. Check where it is read from.")
    url = (server / _ROUTES[type(document)]).with_query({"force": "true"} if force else None)
    body = await asyncio.to_thread(wire.encode, document)
    retrying = tenacity.AsyncRetrying(
        retry=lambda state: _asked_wait(state) > 0,
        wait=_asked_wait,
        stop=lambda state: state.idle_for + state.upcoming_sleep > _PATIENCE_SECONDS,
        sleep=asyncio.sleep,
        reraise=True,
    )
    return await retrying(_post, session, server, url, token, body)


def parse_server(text: str) -> URL:
    """Return the server's URL, if a token may be sent there."""
    # A URL's password must reach neither a message nor the token's header.
    return safe_for_secrets(_parse_url(text).with_user(None))


def safe_for_secrets(url: URL) -> URL:
    """Return the URL to send a token or a password to, or refuse one that would expose it."""
    if plain_http.is_exposed(url.scheme, url.host) and "KUBERNETES_SERVICE_HOST" in os.environ:
        url = url.with_host(plain_http.as_service(url.host or ""))
    if plain_http.is_exposed(url.scheme, url.host):
        raise PushError(f"Nothing was sent to {url.origin()}. {plain_http.RULE}")
    return url


def _asked_wait(state: tenacity.RetryCallState) -> int:
    """Return the seconds after which the server asked for the push again, or else 0."""
    error = state.outcome.exception() if state.outcome else None
    return error.retry_after_seconds if isinstance(error, ServerUnavailable) else 0


async def _post(
    session: aiohttp.ClientSession, server: URL, url: URL, token: str, body: bytes
) -> str:
    try:
        async with session.post(
            url,
            data=aiohttp.BytesIOPayload(io.BytesIO(body)),
            headers={"Authorization": f"Bearer {token}", "Content-Type": "application/gzip"},
            allow_redirects=False,
            timeout=_TIMEOUT,
        ) as response:
            return _acknowledgement(server, response.status, await response.read())
    except (aiohttp.ClientError, TimeoutError) as error:
        problem = f"Cannot reach {server} ({str(error) or 'timed out'}). Is `nodeopt serve` there?"
        if server.scheme == "http" and isinstance(error, aiohttp.ClientConnectorDNSError):
            problem += f" {plain_http.RULE}"
        raise ServerUnavailable(problem) from error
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
        message = msgspec.json.decode(body, type=_ServerReply).message
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise failure(
            f"{server} answered HTTP {status}, and not as nodeopt does. "
            "Check the URL, and any proxy before the server."
        ) from error
    if status not in (HTTPStatus.OK, HTTPStatus.CREATED):
        raise failure(f"{server} answered HTTP {status}: {message}")
    return message

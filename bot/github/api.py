"""Requests to GitHub: typed records come back, and every failure is a `GitHubError`.

This stands on gidgethub's sans-I/O layer. Its ready-made client sends no API version, has no
time-out, misses secondary rate limits, and sends GraphQL to github.com whatever the base URL.
"""

import time
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import IO, Protocol, TypeVar

import aiohttp
import msgspec
from gidgethub import sansio
from yarl import URL

from bot.github.errors import GitHubError
from bot.github.throttle import Throttle, rate_limit_delay, rate_limited
from bot.model.record import Record

T = TypeVar("T")
Value = str | int | list[str]

API_VERSION = "2022-11-28"
TIMEOUT = aiohttp.ClientTimeout(total=600, sock_connect=10, sock_read=30)
_ATTEMPTS = 3


class Credential(Protocol):
    async def bearer(self) -> str | None: ...

    def forget(self) -> bool:
        """Drop a token that GitHub rejected. True when a new one might do better."""


class _Detail(Record):
    message: str = ""
    field: str = ""
    code: str = ""
    type: str = ""  # GraphQL's

    def __str__(self) -> str:
        return self.message or f"{self.field} {self.code}"


class _Problem(Record):
    message: str = ""
    errors: tuple[_Detail | str, ...] = ()

    def __str__(self) -> str:
        return "; ".join(filter(None, [self.message, *map(str, self.errors)]))


def api_url_of(site: URL) -> str:
    """Return a site's API: a host on github.com and ghe.com, and a path on Enterprise Server."""
    host = site.host or ""
    if host == "github.com" or host.endswith(".ghe.com"):
        return f"https://api.{host}"
    return str(site.origin() / "api/v3")


def graphql_url(api_url: str) -> str:
    """Return the GraphQL endpoint. Enterprise Server has `/api/graphql` beside `/api/v3`."""
    return api_url.rstrip("/").removesuffix("/v3") + "/graphql"


class GitHubApi:
    """A client. Its paths are URI templates below `prefix`, filled from the keyword arguments."""

    def __init__(
        self,
        session: aiohttp.ClientSession,
        api_url: str,
        credential: Credential,
        throttle: Throttle,
        prefix: str = "",
    ) -> None:
        self._session = session
        self._api_url = api_url
        self._credential = credential
        self._throttle = throttle
        self._prefix = prefix

    async def get(self, shape: type[T], path: str, /, **values: Value) -> T:
        return await self._call(shape, "GET", self._url(path, values))

    async def locate(self, shape: type[T], path: str, /, **values: Value) -> tuple[T, URL]:
        """Return the answer, and the address that gave it after any redirects."""
        async with self._request("GET", self._url(path, values)) as response:
            return await _decoded(shape, response), response.url

    async def find(self, shape: type[T], path: str, /, **values: Value) -> T | None:
        try:
            return await self.get(shape, path, **values)
        except GitHubError as error:
            if error.status == 404:
                return None
            raise

    async def pages(self, shape: type[T], path: str, /, **values: Value) -> AsyncIterator[T]:
        url: URL | None = self._url(path, values)
        while url:
            async with self._request("GET", url) as response:
                page = await _decoded(shape, response)
                link = response.links.get("next")
            yield page
            url = URL(link["url"]) if link else None

    async def post(self, shape: type[T], path: str, data: object, /, **values: Value) -> T:
        return await self._call(shape, "POST", self._url(path, values), data)

    async def patch(self, shape: type[T], path: str, data: object, /, **values: Value) -> T:
        return await self._call(shape, "PATCH", self._url(path, values), data)

    async def delete(self, path: str, /, **values: Value) -> None:
        """Delete something. It is safe to repeat: what is already gone is no error."""
        try:
            await self._call(Record, "DELETE", self._url(path, values))
        except GitHubError as error:
            if error.status != 404:
                raise

    async def mutate(self, query: str, /, **variables: object) -> None:
        """Run a GraphQL mutation, whose errors arrive inside a 200."""
        url = URL(graphql_url(self._api_url))
        answer = await self._call(_Problem, "POST", url, {"query": query, "variables": variables})
        details = (error for error in answer.errors if isinstance(error, _Detail))
        if any(detail.type == "RATE_LIMITED" for detail in details):
            raise rate_limited()
        if answer.errors:
            raise GitHubError(f"GitHub refused a GraphQL mutation: {answer}")

    async def download(
        self, path: str, into: IO[bytes], max_bytes: int, /, **values: Value
    ) -> None:
        async with self._request("GET", self._url(path, values)) as response:
            async for chunk in response.content.iter_any():
                into.write(chunk)
                if into.tell() > max_bytes:
                    raise GitHubError(f"{response.url.path} is larger than {max_bytes:,} bytes.")

    async def clock(self, path: str, /) -> datetime | None:
        """Return GitHub's time. A refusal tells it too, as when our own clock is the cause."""
        try:
            async with await self._send("GET", self._url(path, {}), None) as response:
                return parsedate_to_datetime(response.headers.get("date", "")).astimezone(UTC)
        except (aiohttp.ClientError, TimeoutError, ValueError):
            return None

    def _url(self, path: str, values: Mapping[str, Value]) -> URL:
        filled = sansio.format_url(self._prefix + path, values, base_url=self._api_url)
        return URL(filled, encoded=True)

    async def _call(self, shape: type[T], method: str, url: URL, data: object = None) -> T:
        async with self._request(method, url, data) as response:
            return await _decoded(shape, response)

    @asynccontextmanager
    async def _request(
        self, method: str, url: URL, data: object = None
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        if url.origin() != URL(self._api_url).origin():
            raise GitHubError(f"GitHub linked to {url.origin()}, which is not {self._api_url}.")
        try:
            async with await self._accepted(method, url, data) as response:
                yield response
        except (aiohttp.ClientError, TimeoutError) as error:
            # Not chained: aiohttp's errors carry the request's headers and signed URLs.
            raise GitHubError(
                f"No answer from {url.origin()} to {method} {url.path} ({type(error).__name__}).",
                transient=True,
            ) from None

    async def _accepted(self, method: str, url: URL, data: object) -> aiohttp.ClientResponse:
        """Send a request, and repeat it only if GitHub surely did nothing, so never after a 5xx."""
        for _ in range(_ATTEMPTS):
            await self._throttle.wait(write=method != "GET")
            response = await self._send(method, url, data)
            self._throttle.observe(response.headers)
            if response.status < 300:
                return response
            async with response:
                error = await _refusal(method, url, response)
            if error.retry_after_seconds is not None:
                self._throttle.hold(error.retry_after_seconds)
            elif not (error.status == 401 and self._credential.forget()):
                break
        raise error

    async def _send(self, method: str, url: URL, data: object) -> aiohttp.ClientResponse:
        headers = sansio.create_headers("nodeopt", jwt=await self._credential.bearer())
        headers["x-github-api-version"] = API_VERSION
        return await self._session.request(method, url, headers=headers, json=data, timeout=TIMEOUT)


async def _decoded(shape: type[T], response: aiohttp.ClientResponse) -> T:
    body = await response.read()
    if not body and response.status in (202, 204):
        body = b"{}"
    try:
        return msgspec.json.decode(body, type=shape)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise GitHubError(
            f"GitHub's answer to {response.method} {response.url.path} is unreadable: {error}.",
            transient=not isinstance(error, msgspec.ValidationError),
        ) from None


async def _refusal(method: str, url: URL, response: aiohttp.ClientResponse) -> GitHubError:
    status = response.status
    try:
        reason = str(await _decoded(_Problem, response)).rstrip(".")
    except GitHubError:
        reason = ""  # a proxy's error page
    delay = rate_limit_delay(status, response.headers, reason, time.time())
    if delay is not None:
        return rate_limited(delay)
    message = f"GitHub answered {status} to {method} {url.path}: {reason or response.reason}."
    if status == 401:
        message += " Check the App's id, its private key and this machine's clock."
    if status == 403 and (needed := response.headers.get("x-accepted-github-permissions")):
        message += f" It needs the permission {needed}: compare the App's with app.yml."
    return GitHubError(message, transient=status >= 500, status=status)

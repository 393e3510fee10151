"""Who may call, and how often. All of it is decided before a body is read."""

import asyncio
import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http import HTTPStatus
from typing import Literal

import structlog
from aiohttp import web

from bot.server.config import Config, LimitsConfig
from bot.server.http.answers import RequestRefused
from bot.server.tokens import token_hash

Kind = Literal["cluster", "bill"]

log = structlog.get_logger(__name__)


def presented_digest(request: web.Request, whose: str) -> str:
    """Return the hash of the request's token. Comparing hashes leaks nothing by its time."""
    scheme, _, token = request.headers.get("Authorization", "").partition(" ")
    if scheme.lower() != "bearer" or not token.strip():
        raise RequestRefused(
            HTTPStatus.UNAUTHORIZED,
            f"There is no token. Send {whose} as `Authorization: Bearer TOKEN`.",
        )
    return token_hash(token)


class Allowance:
    """A token bucket."""

    def __init__(self, limits: LimitsConfig, clock: Callable[[], float] = time.monotonic) -> None:
        self._per_second = limits.requests_per_minute / 60
        self._burst = limits.burst
        self._clock = clock
        self._left, self._at = float(limits.burst), clock()

    def take(self) -> int:
        """Take a token and return 0, or return the seconds until there is one."""
        now = self._clock()
        self._left = min(self._burst, self._left + (now - self._at) * self._per_second)
        self._at = now
        if self._left < 1:
            return math.ceil((1 - self._left) / self._per_second)
        self._left -= 1
        return 0


class Gate:
    def __init__(self, config: Config) -> None:
        self.is_closed = False
        self._limits = config.limits
        self._names: dict[Kind, dict[str, str]] = {
            "cluster": {cluster.token_sha256: name for name, cluster in config.clusters.items()},
            "bill": {bill.token_sha256: name for name, bill in config.bills.items()},
        }
        self._allowances = {
            digest: Allowance(config.limits) for names in self._names.values() for digest in names
        }
        self._pushing: set[tuple[Kind, str]] = set()
        self._is_idle = asyncio.Event()
        self._is_idle.set()

    def admit(self, request: web.Request, kind: Kind) -> str:
        """Name the cluster or the bill that the request's token belongs to, or refuse it."""
        digest = presented_digest(request, f"the {kind}'s")
        if (name := self._names[kind].get(digest)) is None:
            raise RequestRefused(
                HTTPStatus.UNAUTHORIZED,
                f"This is not a {kind}'s token. Its SHA-256 must be a token_sha256 under "
                f"`{kind}s` in the server's configuration.",
            )
        structlog.contextvars.bind_contextvars(**{kind: name})
        if seconds := self._allowances[digest].take():
            raise RequestRefused(
                HTTPStatus.TOO_MANY_REQUESTS,
                f"This token is over its {self._limits.requests_per_minute} requests a minute "
                f"(limits.requests_per_minute). Try again in {seconds} s.",
                retry_after_seconds=seconds,
            )
        return name

    @contextmanager
    def push(self, request: web.Request, kind: Kind) -> Iterator[str]:
        """Admit a push, one at a time for each token, so that none takes every worker."""
        name = self.admit(request, kind)
        if self.is_closed:
            raise RequestRefused.for_now("The server is stopping.")
        if (kind, name) in self._pushing:
            raise RequestRefused.for_now(
                "Another push with this token is under way.", HTTPStatus.TOO_MANY_REQUESTS
            )
        self._pushing.add((kind, name))
        self._is_idle.clear()
        try:
            yield name
        finally:
            self._pushing.remove((kind, name))
            if not self._pushing:
                self._is_idle.set()

    async def close(self, seconds: float) -> None:
        """Take no more pushes, and wait for those under way."""
        self.is_closed = True
        log.info("stopping", pushes=len(self._pushing))
        try:
            await asyncio.wait_for(self._is_idle.wait(), seconds)
        except TimeoutError:
            log.warning("pushes cut short", pushes=len(self._pushing))

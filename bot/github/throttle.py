"""Staying inside GitHub's rate limits. An App that ignores them can be banned."""

import asyncio
import math
import time
from collections import deque
from collections.abc import Awaitable, Callable, Mapping

from bot.github.errors import GitHubError

WRITES_PER_MINUTE = 60  # GitHub allows 80
_MINUTE = 60.0


def rate_limit_delay(
    status: int, headers: Mapping[str, str], message: str, now: float
) -> float | None:
    """Return the seconds that a refusal asks us to wait, or None if it is no rate limit."""
    if status not in (403, 429):
        return None
    if (seconds := headers.get("retry-after", "")).isdecimal():
        return float(seconds)
    reset = headers.get("x-ratelimit-reset", "")
    if headers.get("x-ratelimit-remaining") == "0" and reset.isdecimal():
        return max(float(reset) - now, 1.0)
    return _MINUTE if status == 429 or "rate limit" in message.lower() else None


def rate_limited(seconds: float = _MINUTE) -> GitHubError:
    return GitHubError(
        f"GitHub's rate limit is reached. Try again in {math.ceil(seconds)} seconds.",
        transient=True,
        retry_after_seconds=seconds,
    )


class Throttle:
    """The pace of everything that shares one quota: the App itself, or one installation."""

    def __init__(
        self,
        now: Callable[[], float] = time.monotonic,
        sleep: Callable[[float], Awaitable[None]] = asyncio.sleep,
        replicas: Callable[[], int] = lambda: 1,
    ) -> None:
        self._replicas = replicas  # which cannot see each other's writes, so each takes a share
        self._now = now
        self._sleep = sleep
        self.remaining: int | None = None  # of the hourly quota, when GitHub last said
        self._held_until = -math.inf
        self._writes = deque([-math.inf] * WRITES_PER_MINUTE, maxlen=WRITES_PER_MINUTE)

    def observe(self, headers: Mapping[str, str]) -> None:
        remaining = headers.get("x-ratelimit-remaining", "")
        # GraphQL has a quota of its own, which we barely touch.
        if remaining.isdecimal() and headers.get("x-ratelimit-resource", "core") == "core":
            self.remaining = int(remaining)

    def hold(self, seconds: float) -> None:
        self._held_until = max(self._held_until, self._now() + seconds)

    async def wait(self, *, write: bool) -> None:
        """Return when a request may go. A long wait is an error, so that no job hangs on it."""
        while (seconds := self._next_turn(write) - self._now()) > 0:
            if seconds > _MINUTE:
                raise rate_limited(seconds)
            await self._sleep(seconds)
        if write:
            self._writes.append(self._now())

    def _next_turn(self, write: bool) -> float:
        share = max(len(self._writes) // self._replicas(), 1)
        return max(self._held_until, self._writes[-share] + _MINUTE) if write else self._held_until

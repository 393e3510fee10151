"""Ask the database something, for callers who cannot wait for it to come back."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Generic, TypeVar

import structlog

T = TypeVar("T")

_GIVE_UP_SECONDS = 30

log = structlog.get_logger(__name__)


class Probe(Generic[T]):
    """A question that callers share, since each one to a hung database holds a thread."""

    def __init__(self, ask: Callable[[], Awaitable[T]], seconds: float) -> None:
        self._ask = ask
        self._seconds = seconds
        self._asking: asyncio.Task[T | None] | None = None

    async def answer(self) -> T | None:
        """Return the answer, or None if it failed or is late."""
        if self._asking is None or self._asking.done():
            self._asking = asyncio.create_task(self._try())
        done, _ = await asyncio.wait([self._asking], timeout=self._seconds)
        return done.pop().result() if done else None

    async def _try(self) -> T | None:
        try:
            return await asyncio.wait_for(self._ask(), _GIVE_UP_SECONDS)
        except Exception as error:
            log.warning("probe failed", cause=repr(error))
            return None

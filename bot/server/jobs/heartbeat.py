"""Which replicas are there. One that leaves, or falls silent, loses its row and so its jobs."""

import math
import time
from collections.abc import Callable

import structlog

from bot.store.store import Store

_BEATS_PER_TAKEOVER = 6
_BEATS_IN_A_BREAK = 3

log = structlog.get_logger(__name__)


class Heartbeat:
    def __init__(
        self,
        store: Store,
        replica: str,
        takeover_seconds: float,
        now: Callable[[], float] = time.monotonic,
    ) -> None:
        self.seconds = takeover_seconds / _BEATS_PER_TAKEOVER
        self._store = store
        self._replica = replica
        self._takeover_seconds = takeover_seconds
        self._now = now
        self._last_beat = self._unbroken_since = -math.inf

    async def beat(self) -> None:
        """Record that this replica is alive, and drop those that are silent.

        After an outage every replica looks silent, so only an unbroken run of beats judges others.
        """
        before, self._last_beat = self._last_beat, -math.inf  # and so it stays if this beat fails
        await self._store.note_replica(self._replica)
        self._last_beat = self._now()
        if self._last_beat - before > _BEATS_IN_A_BREAK * self.seconds:
            self._unbroken_since = self._last_beat
        if self._last_beat - self._unbroken_since >= self._takeover_seconds:
            for silent in await self._store.forget_silent_replicas(self._takeover_seconds):
                log.warning("replica lost", replica=silent)

    async def leave(self) -> None:
        await self._store.forget_replica(self._replica)

"""Reports that the server has yet to store, kept gzipped."""

from collections import deque
from collections.abc import Awaitable, Callable

import structlog

from bot.model import wire
from bot.model.quantity import MIB
from bot.model.report import ClusterReport

log = structlog.get_logger(__name__)


class Backlog:
    def __init__(self, most_reports: int = 7 * 24, most_bytes: int = 16 * MIB) -> None:
        self._most_reports = most_reports
        self._most_bytes = most_bytes
        self._bodies: deque[bytes] = deque()

    def __len__(self) -> int:
        return len(self._bodies)

    def add(self, report: ClusterReport) -> None:
        self._bodies.append(wire.encode(report))
        while len(self) > self._most_reports or (
            len(self) > 1 and sum(map(len, self._bodies)) > self._most_bytes
        ):
            self._bodies.popleft()
            log.warning("oldest report dropped", waiting=len(self))

    async def drain(self, send: Callable[[ClusterReport], Awaitable[None]]) -> None:
        """Send the reports, newest first, so that one which is refused holds up no later one."""
        while self._bodies:
            await send(wire.decode(self._bodies[-1], ClusterReport, "the backlog"))
            self._bodies.pop()

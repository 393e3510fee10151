"""The agent's life: watch, report, push, and push again until the server has it."""

import asyncio
import signal
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import NoReturn

import structlog
from msgspec.structs import replace

from bot.agent.api import KubernetesApi
from bot.agent.backlog import Backlog
from bot.agent.collect import collect
from bot.agent.containers import ContainerMeter
from bot.agent.journal import WATCHED, Journal
from bot.agent.volumes import VolumeMeter
from bot.agent.watch import watch
from bot.model.errors import InputError
from bot.model.report import ClusterReport
from bot.push import ServerUnavailable

_RETRY_SECONDS = 60
_LAST_REPORT_SECONDS = 20  # a pod has 30 to end

Send = Callable[[ClusterReport], Awaitable[str]]

log = structlog.get_logger(__name__)


class Agent:
    def __init__(
        self,
        api: KubernetesApi,
        meter: VolumeMeter,
        name: str | None,
        containers: ContainerMeter | None = None,
    ) -> None:
        self._api = api
        self._meter = meter
        self._containers = containers or ContainerMeter()
        self._name = name
        self._journal = Journal()
        self._backlog = Backlog()
        self._has_pushed = False

    async def report(self, *, is_last: bool = False) -> ClusterReport:
        """Take a report. The last has no time for containers' usage, and repeats what is known."""
        report = await collect(self._api, self._meter, self._journal)
        if not is_last:
            await self._containers.refresh(report)
        return replace(self._containers.added_to(report), cluster=self._name or report.cluster)

    async def run(self, send: Send, interval_seconds: float) -> None:
        """Watch and report until SIGTERM or SIGINT."""
        stop = asyncio.Event()
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, stop.set)
        work = [watch(self._api, kind, self._journal) for kind in WATCHED]
        work.append(self._report_regularly(send, interval_seconds))
        tasks = [asyncio.create_task(coroutine) for coroutine in (stop.wait(), *work)]
        ended, running = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        for task in running:
            task.cancel()
        await asyncio.wait(tasks)
        for task in ended:
            task.result()
        # The journal is in memory, and this node may be the one that is being interrupted.
        with suppress(TimeoutError):
            async with asyncio.timeout(_LAST_REPORT_SECONDS):
                await self._queue_report(is_last=True)
                await self._deliver(send)
        log.info("stopped", reports_lost=len(self._backlog))

    async def _report_regularly(self, send: Send, interval_seconds: float) -> NoReturn:
        due = time.monotonic()
        while True:
            began = time.monotonic()
            if began >= due and await self._queue_report():
                due = began + interval_seconds
            await self._deliver(send)
            wait = due - time.monotonic() if due > began else interval_seconds
            await asyncio.sleep(min(wait, _RETRY_SECONDS))

    async def _queue_report(self, *, is_last: bool = False) -> bool:
        try:
            report = await self.report(is_last=is_last)
        except InputError as error:
            log.warning("no report", reason=str(error))
            return False
        log.info("report taken", pods=len(report.pods), unread=report.unread)
        self._backlog.add(report)
        return True

    async def _deliver(self, send: Send) -> None:
        async def push(report: ClusterReport) -> None:
            log.info("report pushed", answer=await send(report))
            self._has_pushed = True

        try:
            await self._backlog.drain(push)
        except InputError as error:
            # A wrong URL, token or name should fail the rollout, not fill a log.
            if not self._has_pushed and not isinstance(error, ServerUnavailable):
                raise
            log.warning("push failed", reason=str(error), waiting=len(self._backlog))

"""A pool of spawned processes, so that heavy work holds neither the event loop nor the GIL."""

import asyncio
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from datetime import timedelta
from multiprocessing.process import BaseProcess
from typing import TypeVar, TypeVarTuple

from bot.model.duration import in_words

Arguments = TypeVarTuple("Arguments")
Result = TypeVar("Result")


class WorkerError(Exception):
    """The call's process died or ran out of time. Other calls are unharmed."""


class Workers:
    """A pool with an executor for each process: in a shared one, a crash fails every call."""

    def __init__(self, size: int, time_limit: timedelta) -> None:
        self._time_limit = time_limit
        self._all = [_Worker() for _ in range(size)]
        # Last in, first out: a process is only started when the warm ones are busy.
        self._idle = asyncio.LifoQueue[_Worker]()
        for worker in self._all:
            self._idle.put_nowait(worker)

    async def run(self, function: Callable[[*Arguments], Result], *args: *Arguments) -> Result:
        """Call the function in an idle process. Cancelling the call kills that process."""
        worker = await self._idle.get()
        try:
            return await asyncio.wait_for(
                worker.run(function, *args), self._time_limit.total_seconds()
            )
        except TimeoutError as error:
            raise WorkerError(
                f"The work was stopped after {in_words(self._time_limit)}."
            ) from error
        finally:
            self._idle.put_nowait(worker)

    def close(self) -> None:
        for worker in self._all:
            # Python 3.11 can fail at exit over an executor that is still closing.
            worker.kill(wait=True)


class _Worker:
    def __init__(self) -> None:
        self._executor: ProcessPoolExecutor | None = None
        self._pid: int | None = None

    async def run(self, function: Callable[[*Arguments], Result], *args: *Arguments) -> Result:
        loop = asyncio.get_running_loop()
        if self._process() is None:  # one that died while idle is no fault of this call
            self.kill()
        try:
            if self._executor is None:
                spawn = multiprocessing.get_context("spawn")
                self._executor = ProcessPoolExecutor(1, spawn, _follow_the_server)
                self._pid = await loop.run_in_executor(self._executor, os.getpid)
            return await loop.run_in_executor(self._executor, function, *args)
        except BrokenProcessPool as error:
            self.kill()
            raise WorkerError("A worker process died, perhaps out of memory.") from error
        except asyncio.CancelledError:
            self.kill()
            raise

    def kill(self, *, wait: bool = False) -> None:
        if process := self._process():
            process.kill()
        if self._executor:
            self._executor.shutdown(wait=wait, cancel_futures=True)
        self._executor = self._pid = None

    def _process(self) -> BaseProcess | None:
        children = multiprocessing.active_children()
        return next((child for child in children if child.pid == self._pid), None)


def _follow_the_server() -> None:
    """Leave signals to the server, and do not outlive it, even when it is killed."""
    # Ctrl-C and systemd signal every process, and a push under way still needs its worker.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)

    def exit_with_the_server() -> None:
        if server := multiprocessing.parent_process():
            server.join()
            os._exit(1)

    threading.Thread(target=exit_with_the_server, daemon=True).start()

import asyncio
import multiprocessing
import os
import signal
from datetime import timedelta

import pytest

from bot.server.workers import WorkerError, Workers
from tests.support.server import eventually


@pytest.fixture
def workers():
    pool = Workers(2, timedelta(minutes=1))
    yield pool
    pool.close()


async def test_a_process_outlives_an_error_and_is_replaced_if_it_dies_while_idle(workers):
    pid = await workers.run(os.getpid)
    with pytest.raises(ValueError, match="invalid literal"):
        await workers.run(int, "many")
    assert await workers.run(os.getpid) == pid != os.getpid()

    os.kill(pid, signal.SIGKILL)
    eventually(lambda: pid not in [each.pid for each in multiprocessing.active_children()])
    assert await workers.run(os.getpid) != pid


async def test_a_crash_fails_only_its_own_call(workers):
    crashed, other = await asyncio.gather(
        workers.run(os._exit, 1), workers.run(abs, -1), return_exceptions=True
    )

    assert isinstance(crashed, WorkerError)
    assert other == 1
    assert await asyncio.gather(workers.run(abs, -2), workers.run(abs, -3)) == [2, 3]


async def test_cancelling_a_call_that_never_ends_frees_its_worker(workers):
    stuck_pid = await workers.run(os.getpid)
    call = asyncio.create_task(workers.run(signal.pause))
    await workers.run(os.getpid)  # by now the call is under way
    call.cancel()
    await asyncio.wait([call])

    assert await workers.run(os.getpid) != stuck_pid


async def test_a_call_past_the_time_limit_is_stopped():
    workers = Workers(1, timedelta(milliseconds=50))

    with pytest.raises(WorkerError, match="stopped after"):
        await workers.run(signal.pause)

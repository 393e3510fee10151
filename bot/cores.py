"""Independent pieces of work, spread over the machine's cores."""

import gc
import multiprocessing
import os
import sys
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from typing import Any, TypeVar

from bot.model.errors import InputError

T = TypeVar("T")
R = TypeVar("R")

# Each worker ends up with a copy of the pages that it touches, so memory sets this limit.
MOST_WORKERS = 4


class WorkerDiedError(InputError):
    pass


def spread(work: Callable[[T], R], items: Sequence[T]) -> list[R]:
    """Return `[work(item) for item in items]`, by forked workers where that is safe.

    Workers inherit `work` and `items`; only results are pickled. What `work` changes stays in its
    worker, so no item's result may depend on another's.
    """
    may_spread = len(items) > 1 and _may_fork()
    workers = min(usable_cores(), MOST_WORKERS, len(items)) if may_spread else 1
    if workers < 2:
        return [work(item) for item in items]
    gc.freeze()  # a collection in a worker would write to, and so copy, every inherited page
    try:
        return _forked(lambda index: work(items[index]), len(items), workers)
    finally:
        gc.unfreeze()


def usable_cores() -> int:
    """Count the cores that the process may run on, or fewer under a container's CPU limit."""
    # Imported here, since that is slow and most commands never ask.
    import loky  # type: ignore[import-untyped]

    return int(loky.cpu_count())


def _may_fork() -> bool:
    """Tell whether forking is safe.

    Windows cannot, macOS's libraries crash after it, and another thread may hold a lock.
    """
    daemonic = multiprocessing.current_process().daemon  # such a process may have no children
    return sys.platform == "linux" and threading.active_count() == 1 and not daemonic


def _forked(task: Callable[[int], R], count: int, workers: int) -> list[R]:
    context = multiprocessing.get_context("fork")
    try:
        executor = ProcessPoolExecutor(workers, context, _adopt, (task,))
    except (OSError, NotImplementedError):  # no semaphores, as in AWS Lambda
        return list(map(task, range(count)))
    try:
        return list(executor.map(_run, range(count)))
    except BrokenExecutor as error:
        raise WorkerDiedError(
            "A worker process died, most likely for lack of memory. Give nodeopt more memory, "
            "or one core (`taskset -c 0 nodeopt ...`) so that it starts no workers."
        ) from error
    finally:
        executor.shutdown(cancel_futures=True)


_task: Callable[[int], Any]  # set in each worker


def _adopt(task: Callable[[int], object]) -> None:
    global _task
    _task = task
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    """End this worker when its parent ends, since a parent that is killed cannot."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _run(index: int) -> Any:
    return _task(index)

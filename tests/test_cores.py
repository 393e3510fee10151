import os
import subprocess
import sys
import threading
from textwrap import dedent

import pytest

from bot import cores

needs_fork = pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks")


def printed_by(script: str) -> str:
    """In a process of its own, since the test runner has threads."""
    two_cores = "import os\nfrom bot import cores\ncores.usable_cores = lambda: 2\n"
    command = [sys.executable, "-c", two_cores + dedent(script)]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()


@needs_fork
def test_workers_inherit_what_cannot_be_pickled_and_answer_in_order():
    script = """
        items = [lambda n=n: n * n for n in range(6)]
        results = cores.spread(lambda item: (item(), os.getpid()), items)
        print([n for n, _ in results], os.getpid() in {pid for _, pid in results})
    """
    assert printed_by(script) == "[0, 1, 4, 9, 16, 25] False"


@needs_fork
def test_an_error_in_a_worker_is_raised_as_it_is():
    script = """
        try:
            cores.spread(lambda n: 1 / n, [1, 0, 2])
        except ZeroDivisionError as error:
            print(error)
    """
    assert printed_by(script) == "division by zero"


@needs_fork
def test_a_worker_that_dies_is_an_error_with_a_cure():
    script = """
        try:
            cores.spread(os._exit, [1, 1])
        except cores.WorkerDiedError as error:
            print(error)
    """
    assert "more memory" in printed_by(script)


def test_one_core_starts_no_worker(monkeypatch):
    monkeypatch.setattr(cores, "usable_cores", lambda: 1)
    assert cores.spread(lambda _: os.getpid(), "ab") == [os.getpid()] * 2


def test_a_process_with_threads_is_not_forked(monkeypatch):
    monkeypatch.setattr(cores, "usable_cores", lambda: 2)
    done = threading.Event()
    threading.Thread(target=done.wait).start()
    try:
        assert cores.spread(lambda _: os.getpid(), "ab") == [os.getpid()] * 2
    finally:
        done.set()


@needs_fork
def test_only_the_cores_that_the_process_may_run_on_count():
    script = """
        import os, sys
        from bot import cores
        print("loky" in sys.modules)
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        print(cores.usable_cores())
    """
    printed = subprocess.check_output([sys.executable, "-c", dedent(script)], text=True)
    assert printed.split() == ["False", "1"]

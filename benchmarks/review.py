"""A review's time and memory: of 150,000 pods beside `json.loads`, of the demo beside start-up.

Run it from the repository's root, on Linux: python -m benchmarks.review [PODS]
It fails if a figure misses its target.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from benchmarks import synthetic
from bot.cli.demo import EXAMPLE

PODS = 150_000
PODS_IN_A_POOL = 3_000
SHORT_RUNS = 5
SAMPLE_SECONDS = 0.25
GIB = 2**30

# What a review imports. The server's libraries would only flatter the ratio.
START_UP = "import croniter, duckdb, highspy, msgspec, numpy, rich.console, typer"
WRITE = "from benchmarks.synthetic import *; write(Path(sys.argv[1]), *map(int, sys.argv[2:]))"
PARSE = """
import json, pathlib, sys, timeit
dump = pathlib.Path(sys.argv[1]).read_bytes()
print(min(timeit.repeat(lambda: json.loads(dump), "gc.enable()", number=1, repeat=2)))
"""


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    largest_gib: float
    total_gib: float


class Figure(NamedTuple):
    name: str
    value: float
    most: float
    baseline: str = ""


def run(*arguments: object, sample_memory: bool = False) -> Cost:
    started, total = time.perf_counter(), 0
    child = subprocess.Popen([sys.executable, *map(str, arguments)], stdout=subprocess.DEVNULL)
    while not (ended := os.wait4(child.pid, os.WNOHANG if sample_memory else 0))[0]:
        total = max(total, memory_of_tree(child.pid))
        time.sleep(SAMPLE_SECONDS)
    seconds = time.perf_counter() - started
    _, status, usage = ended
    child.returncode = os.waitstatus_to_exitcode(status)
    if child.returncode:
        sys.exit("A step of the benchmark failed.")
    largest = usage.ru_maxrss * 1024
    return Cost(seconds, usage.ru_utime + usage.ru_stime, largest / GIB, max(total, largest) / GIB)


def memory_of_tree(pid: int) -> int:
    """Proportional set sizes, so that a page which workers share counts once."""
    try:
        lines = Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines()
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    except OSError:  # it has just ended
        return 0
    own = sum(int(line.split()[1]) * 1024 for line in lines if line.startswith("Pss:"))
    return own + sum(memory_of_tree(int(child)) for child in children)


def review(dump: Path, bill: Path, *options: str, sample_memory: bool = False) -> Cost:
    inputs = ("--cluster", dump, "--bill", bill, "--format", "json", *options)
    return run("-m", "bot.cli", "review", *inputs, sample_memory=sample_memory)


def review_synthetic(folder: Path, pods: int) -> Cost:
    # In a process of its own, since a child's peak memory starts at its parent's.
    run("-c", WRITE, folder, pods, max(pods // PODS_IN_A_POOL, 1))
    now = synthetic.NOW.isoformat()
    return review(folder / "cluster.json", folder / "cur.csv", "--now", now, sample_memory=True)


def at_scale(pods: int) -> list[Figure]:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        tenth, whole = review_synthetic(folder, pods // 10), review_synthetic(folder, pods)
        parse = float(
            subprocess.check_output([sys.executable, "-c", PARSE, folder / "cluster.json"])
        )
    took = f"{whole.seconds:.1f} s ({whole.cpu_seconds:.1f} s of CPU)"
    return [
        Figure(f"{pods:,} pods / json.loads", whole.seconds / parse, 20, f"{took} / {parse:.1f} s"),
        Figure(
            f"{pods:,} pods / a tenth",
            whole.seconds / tenth.seconds,
            13,
            f"{took} / {tenth.seconds:.1f} s",
        ),
        Figure("largest process, GiB", whole.largest_gib, 2),
        Figure("all processes, GiB", whole.total_gib, 4),
    ]


def of_the_demo() -> Figure:
    dump, bill = EXAMPLE / "cluster.json.gz", EXAMPLE / "bill.csv.gz"
    rounds = [(review(dump, bill).seconds, run("-c", START_UP).seconds) for _ in range(SHORT_RUNS)]
    ours, start_up = map(min, zip(*rounds, strict=True))
    return Figure("demo cluster / start-up", ours / start_up, 5, f"{ours:.2f} s / {start_up:.2f} s")


def main(pods: int = PODS) -> int:
    with tempfile.TemporaryDirectory() as bytecode:
        # An installed program does not compile its modules each time that it starts.
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        os.environ["PYTHONPYCACHEPREFIX"] = bytecode
        figures = [of_the_demo(), *at_scale(pods)]
    print(f"{'':28}{'found':>6}{'target':>8}")
    for name, value, most, baseline in figures:
        print(f"{name:28}{value:6.1f}{most:8}  {'MISSED  ' if value > most else ''}{baseline}")
    return int(any(each.value > each.most for each in figures))


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))

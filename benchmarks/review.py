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
SHORT_RUNS = 3
SAMPLE_SECONDS = 0.25
GIB = 2**30

_OF_A_REVIEW = "duckdb, highspy, msgspec, numpy, rich.console, typer"
_OTHERS = (
    "aiohttp, alembic, boto3, dbos, gidgethub, jwt, kubernetes_asyncio, markdown_it, "
    "ruamel.yaml, sqlalchemy, structlog, yaml, yarl"
)
IMPORT_ALL = f"import {_OF_A_REVIEW}, {_OTHERS}"
IMPORT_FEW = f"import {_OF_A_REVIEW}"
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

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s ({self.cpu_seconds:.2f} s of CPU)"

    def over(self, baseline: "Cost", name: str, most: float | None) -> "Figure":
        return Figure(name, self.seconds / baseline.seconds, most, f"{self} / {baseline}")


class Figure(NamedTuple):
    name: str
    value: float
    most: float | None
    baseline: str = ""

    @property
    def missed(self) -> bool:
        return self.most is not None and self.value > self.most


def run(*arguments: object, sample_memory: bool = False, stdout: int = subprocess.DEVNULL) -> Cost:
    started, total = time.perf_counter(), 0
    child = subprocess.Popen([sys.executable, *map(str, arguments)], stdout=stdout)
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
    return [
        Figure(f"{pods:,} pods / json.loads", whole.seconds / parse, 8, f"{whole} / {parse:.2f} s"),
        whole.over(tenth, f"{pods:,} pods / a tenth", 13),
        Figure("largest process, GiB", whole.largest_gib, 2),
        Figure("all processes, GiB", whole.total_gib, 4),
    ]


def of_the_demo() -> list[Figure]:
    dump, bill = EXAMPLE / "cluster.json.gz", EXAMPLE / "bill.csv.gz"
    rounds = [
        (review(dump, bill), run("-c", IMPORT_ALL), run("-c", IMPORT_FEW))
        for _ in range(SHORT_RUNS)
    ]
    ours, every, few = map(min, zip(*rounds, strict=True))
    return [
        ours.over(every, "demo / importing all", 5),
        ours.over(few, "demo / importing a review's", None),
    ]


def main(pods: int = PODS) -> int:
    with tempfile.TemporaryDirectory() as bytecode:
        # An installed program does not compile its modules each time that it starts.
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        os.environ["PYTHONPYCACHEPREFIX"] = bytecode
        figures = [*of_the_demo(), *at_scale(pods)]
    return report(figures)


def report(figures: list[Figure]) -> int:
    """Print the figures, and return an exit status."""
    print(f"{'':28}{'found':>6}{'target':>8}")
    for each in figures:
        verdict = "MISSED  " if each.missed else ""
        print(f"{each.name:28}{each.value:6.1f}{each.most or '':8}  {verdict}{each.baseline}")
    return int(any(each.missed for each in figures))


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))

"""The webhook route's p99 while a 150,000-pod report is taken in and reviewed, over its idle p99.

Run it from the repository's root: python -m benchmarks.webhook_latency [PODS]
It fails if a figure misses its target.
"""

import asyncio
import math
import multiprocessing
import sys
import tempfile
import time
from collections.abc import Awaitable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import aiohttp

from benchmarks import synthetic
from benchmarks.review import PODS, PODS_IN_A_POOL
from bot.billing.read import read_bill
from bot.cluster.dump import read_reports
from bot.model import wire
from tests.support.fake_github import FakeGitHub
from tests.support.fake_github.webhooks import Delivery
from tests.support.server import Server, holder, taken, token_of

REPOSITORY = "acme/infra"
PER_SECOND = 10
IDLE_SECONDS = 60
MOST_TIMES_IDLE = 10
MOST_SECONDS = 2  # GitHub waits for 10

CONFIG = {
    "clusters": {"big": holder("big", bill="main", repositories=[REPOSITORY])},
    "bills": {"main": holder("main")},
    "reports": {"min_history_hours": 0},
}


def bodies(folder: Path, pods: int) -> tuple[bytes, bytes]:
    synthetic.write(folder, pods, max(pods // PODS_IN_A_POOL, 1))
    [report] = read_reports([folder / "cluster.json"])
    return wire.encode(taken(report)), wire.encode(read_bill([str(folder / "cur.csv")]))


class Sender:
    def __init__(self, session: aiohttp.ClientSession, github: FakeGitHub, payload: bytes) -> None:
        self._session, self._secret, self._payload = session, github.webhook_secret, payload

    async def seconds_during(self, work: Awaitable[object]) -> list[float]:
        """Each is sent on time, whatever became of the last, so a stall counts in full."""
        task, sent, due = asyncio.ensure_future(work), [], time.perf_counter()
        while not task.done():
            sent.append(asyncio.create_task(self._deliver(due)))
            due += 1 / PER_SECOND
            await asyncio.sleep(due - time.perf_counter())
        task.result()
        return await asyncio.gather(*sent)

    async def _deliver(self, due: float) -> float:
        delivery = Delivery.signed("push", self._payload, self._secret)
        async with self._session.post(
            "/webhooks/github", data=delivery.body, headers=delivery.headers
        ) as response:
            if response.status != 202:
                sys.exit(f"A delivery queued no job: {await response.text()}")
        return time.perf_counter() - due


def push(server: Server, path: str, body: bytes, name: str) -> None:
    status, answer = server.request("POST", path, body, token_of(name))
    if status not in (200, 201):
        sys.exit(f"The push was refused: {answer}")


async def reviewed(server: Server) -> None:
    while not server.events("reviewed"):
        if failures := server.events("review failed"):
            sys.exit(f"The review failed: {failures}")
        await asyncio.sleep(0.5)


async def measure(
    server: Server, github: FakeGitHub, payload: bytes, report: bytes
) -> dict[str, list[float]]:
    # GitHub opens a connection for each delivery.
    connector = aiohttp.TCPConnector(force_close=True, limit=0)
    async with aiohttp.ClientSession(server.url, connector=connector) as session:
        during = Sender(session, github, payload).seconds_during
        await during(asyncio.sleep(2))  # to warm up
        return {
            "idle": await during(asyncio.sleep(IDLE_SECONDS)),
            "intake": await during(asyncio.to_thread(push, server, "/v1/reports", report, "big")),
            "review": await during(reviewed(server)),
        }


def percentile(seconds: list[float], rank: int) -> float:
    return sorted(seconds)[math.ceil(len(seconds) * rank / 100) - 1]


def main(pods: int = PODS) -> int:
    with tempfile.TemporaryDirectory() as scratch, FakeGitHub(Path(scratch, "github")) as github:
        # Elsewhere, or this process's garbage collector would be what is measured.
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            report, bill = pool.submit(bodies, Path(scratch), pods).result()
        infra = github.create_repository(REPOSITORY, {"README.md": "Hello"})
        payload = github.push_event(infra, infra.push({"README.md": "News"})).body
        with Server(Path(scratch), CONFIG, github=github) as server:
            push(server, "/v1/bills", bill, "main")
            phases = asyncio.run(measure(server, github, payload, report))
    phases["both"] = busy = phases["intake"] + phases["review"]
    print(f"{'':8}{'sent':>6}{'p50 ms':>9}{'p99 ms':>9}{'max ms':>9}")
    for name, seconds in phases.items():
        figures = "".join(f"{1000 * percentile(seconds, rank):9.1f}" for rank in (50, 99, 100))
        print(f"{name:8}{len(seconds):6}{figures}")
    ratio = percentile(busy, 99) / percentile(phases["idle"], 99)
    missed = ratio >= MOST_TIMES_IDLE or max(busy) > MOST_SECONDS
    print(
        f"p99 over idle: {ratio:.1f}. Target: under {MOST_TIMES_IDLE}, and none over "
        f"{MOST_SECONDS} s.{'  MISSED' if missed else ''}"
    )
    return int(missed)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))

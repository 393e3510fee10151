"""What the largest and the worst requests cost a real server: time, and peak memory.

Run it from the repository's root, on Linux: python -m benchmarks.limits
It fails if an answer is not the expected one, or if a refusal takes more than its room.
"""

import asyncio
import gzip
import random
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator
from datetime import date
from decimal import Decimal
from itertools import cycle, islice
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from bot.model import wire
from bot.model.bill import BillMonth, BillSummary, InstanceSpend
from bot.model.quantity import MIB
from bot.server.http import shape
from tests.support.fake_github import FakeGitHub
from tests.support.routes import Upload, bearer
from tests.support.server import Server, holder, taken
from tests.support.shop import shop_report

CALLERS = 40
REPORTS, WEBHOOKS = "/v1/reports", "/webhooks/github"
FORGED = {"X-Hub-Signature-256": "sha256=0"}
CONFIG = {
    "clusters": {f"c{index}": holder(f"c{index}") for index in range(CALLERS)},
    "bills": {"main": holder("main")},
    "reviews": {"after_push_seconds": 3600},
}


class Case(NamedTuple):
    name: str
    send: Callable[[int], Awaitable[list[int]]]  # takes the port, and gives the statuses
    expected: set[int]
    most_mib: int | None = None  # that the server and its workers may grow by


def large_report() -> bytes:
    """The demo's pods and nodes, which have more rules and labels than the synthetic ones."""
    report = shop_report()
    nodes = enumerate(islice(cycle(report.nodes), 5_000))
    pods = enumerate(islice(cycle(report.pods), 150_000))
    report = replace(
        report,
        cluster=None,
        nodes=tuple(replace(node, name=f"node-{index}") for index, node in nodes),
        pods=tuple(replace(pod, name=f"pod-{i}", node=f"node-{i % 5_000}") for i, pod in pods),
    )
    return wire.encode(taken(report))


def large_bill() -> bytes:
    """Three months of 20,000 instances a day, none of which lives into the next."""
    bits = random.Random(1).getrandbits

    def month(first: date) -> BillMonth:
        days = (first.replace(day=day) for day in range(1, 31) for _ in range(20_000))
        rows = (
            InstanceSpend(day, f"i-{bits(68):017x}", Decimal(bits(4)), Decimal(bits(20)) / 10**5)
            for day in days
        )
        return BillMonth(first, spend=tuple(rows))

    return wire.encode(BillSummary("USD", tuple(month(date(2025, n, 1)) for n in (4, 5, 6))))


def report_of(tolerations: bytes) -> bytes:
    pod = b'{"namespace":"a","name":"a","requests":{},"rules":{"tolerations":[%s{}]}}'
    data = b'{"taken_at":"2025-01-01T00:00:00Z","pods":[%s]}' % pod
    text = b'{"format":"nodeopt.report","version":1,"data":%s}' % data
    return gzip.compress(text % tolerations, compresslevel=6)


async def post(port: int, path: str, body: bytes, headers: dict[str, str], pause: float) -> int:
    upload = await Upload.begin(port, path, len(body), headers)
    status, step = asyncio.create_task(upload.status()), 1 if pause else MIB
    for start in range(0, len(body), step):
        if status.done():
            break
        await upload.send(body[start : start + step])
        await asyncio.sleep(pause)
    return int(await status)


def sending(
    path: str, body: bytes, *callers: dict[str, str], pause: float = 0
) -> Callable[[int], Awaitable[list[int]]]:
    return lambda port: asyncio.gather(*(post(port, path, body, x, pause) for x in callers))


def cases() -> Iterator[Case]:
    one, everyone = bearer("c0"), [bearer(name) for name in CONFIG["clusters"]]
    yield Case("150,000 pods on 5,000 nodes", sending(REPORTS, large_report(), one), {201})
    yield Case(
        "1.8 million instance-days", sending("/v1/bills", large_bill(), bearer("main")), {200}
    )
    fullest = report_of(b'{"key":"ab","value":"ab","effect":"ab"},' * (shape.MAX_VALUES // 4 - 9))
    yield Case("25 million tiny values", sending(REPORTS, fullest, one), {201})
    for name, body in {
        "5 million `{}`": report_of(b"{}," * 5_000_000),
        "9 million padded `{}`": report_of(b"{},       " * 9_000_000),
        "1 GiB of spaces": gzip.compress(b" " * MIB) * 1024,
        "A million `[`": gzip.compress(b"[" * 1_000_000),
    }.items():
        yield Case(name, sending(REPORTS, body, one), {413}, 32)
    # The room for bodies, and the copies that passing one to each of two workers makes.
    large, hook = bytes(64 * MIB), bytes(25 * MIB)
    yield Case("40 tokens, 64 MiB each", sending(REPORTS, large, *everyone), {400, 503}, 1024)
    yield Case(
        "One token, 40 times that", sending(REPORTS, large, *[one] * CALLERS), {400, 429}, 384
    )
    yield Case("No token, likewise", sending(REPORTS, large, *[{}] * CALLERS), {401}, 32)
    yield Case("40 unsigned webhooks", sending(WEBHOOKS, hook, *[{}] * CALLERS), {401}, 32)
    yield Case("40 forged webhooks", sending(WEBHOOKS, hook, *[FORGED] * CALLERS), {401, 503}, 256)
    yield Case("A webhook that trickles", sending(WEBHOOKS, hook, FORGED, pause=0.1), {408}, 32)


def peak_mib(pid: int) -> int:
    """The sum of the peaks of a process and its children, which need not coincide."""
    status = Path(f"/proc/{pid}/status").read_text()
    children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    own = int(status.partition("VmHWM:")[2].split()[0]) // 1024
    return own + sum(peak_mib(int(child)) for child in children)


async def measure(server: Server, case: Case) -> bool:
    port = int(server.url.rpartition(":")[2])
    await sending(REPORTS, b"{}", bearer("c1"), bearer("c2"))(port)  # starts the workers
    before, began = peak_mib(server.process.pid), time.perf_counter()
    statuses = Counter(await case.send(port))
    seconds, growth = time.perf_counter() - began, peak_mib(server.process.pid) - before
    missed = not set(statuses) <= case.expected or growth > (case.most_mib or growth)
    verdict = "MISSED" if missed else ""
    print(f"{case.name:30}{seconds:8.2f}{growth:8}{case.most_mib or '':8}", dict(statuses), verdict)
    return missed


def main() -> int:
    print(f"{'':30}{'seconds':>8}{'+MiB':>8}{'target':>8} answers")
    missed = False
    for case in cases():
        with (
            tempfile.TemporaryDirectory() as scratch,
            FakeGitHub(Path(scratch, "github")) as github,
            Server(Path(scratch), CONFIG, github=github) as server,
        ):
            missed |= asyncio.run(measure(server, case))
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())

"""The agent's peak memory at 5,000 pods, beside a plain listing with the client library.

Run it from the repository's root: python -m benchmarks.agent_memory
"""

import copy
import itertools
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from bot.cluster.dump import read_reports
from tests.agent.fakes import serving
from tests.support.command import NODEOPT
from tests.support.control_plane import running_control_plane
from tests.support.server import eventually
from tests.support.shop import shop_objects

PODS = 5_000
BUDGET_MIB = 200
REPORTS = 5

BASELINE = """
import asyncio
from kubernetes_asyncio import client, config

async def main():
    async with await config.new_client_from_config() as api:
        await client.CoreV1Api(api).list_pod_for_all_namespaces()

asyncio.run(main())
"""
# Of the process itself: `ru_maxrss` would start from its parent's size.
PRINT_PEAK = "\nprint(open('/proc/self/status').read())"


def shop_with_more_pods() -> Iterator[dict[str, Any]]:
    """Copies of the shop's running pods, and a copy of its nodes for each round of them."""
    objects = shop_objects()
    yield from (each for each in objects if each["kind"] not in ("Pod", "Node"))
    pods = [o for o in objects if o["kind"] == "Pod" and o["status"]["phase"] == "Running"]
    copies = ((number, pod) for number in itertools.count() for pod in pods)
    for number, pod in itertools.islice(copies, PODS):
        if pod is pods[0]:
            yield from (_renamed(each, number) for each in objects if each["kind"] == "Node")
        pod = _renamed(pod, number)
        pod["spec"]["nodeName"] += f"-{number}"
        yield pod


def _renamed(item: dict[str, Any], number: int) -> dict[str, Any]:
    item = copy.deepcopy(item)
    item["metadata"]["name"] += f"-{number}"
    return item


def peak_mib(status: str) -> float:
    return int(status.partition("VmHWM:")[2].split()[0]) / 1024


def measure_script(script: str, env: dict[str, str]) -> float:
    words = [sys.executable, "-c", script + PRINT_PEAK]
    return peak_mib(subprocess.check_output(words, env=env, text=True))


def measure_agent(env: dict[str, str], report: Path) -> float:
    """A running agent, watches included, after it has pushed several reports."""
    pushed = []

    def store(request: Any) -> tuple[int, object]:
        pushed.append(request.body)
        return 201, {"message": "Stored."}

    with serving(store) as url:
        words = [*NODEOPT, "agent", "--context=test", f"--server={url}", "--interval=1"]
        with subprocess.Popen(words, env=env, stderr=subprocess.DEVNULL) as agent:
            try:
                eventually(lambda: len(pushed) >= REPORTS)
                report.write_bytes(pushed[-1])
                return peak_mib(Path(f"/proc/{agent.pid}/status").read_text())
            finally:
                agent.kill()


def main() -> int:
    with running_control_plane() as plane:
        plane.install_karpenter()
        plane.install_open_crds("Application")
        plane.install_agent()
        plane.load(list(shop_with_more_pods()))
        kubeconfig = plane.kubeconfig(plane.folder / "agent", token=plane.token())
        env = os.environ | {"KUBECONFIG": str(kubeconfig), "NODEOPT_TOKEN": "benchmark"}
        began = time.monotonic()
        agent = measure_agent(env, file := plane.folder / "report.json.gz")
        seconds = (time.monotonic() - began) / REPORTS
        (report,) = read_reports([file])
        print(f"{len(report.pods)} pods, {len(report.nodes)} nodes")
        print(f"a report: {file.stat().st_size / 1024:.0f} KiB gzipped, {seconds:.1f} s")
        print(f"agent, {REPORTS} reports: {agent:.0f} MiB (budget {BUDGET_MIB})")
        print(f"library, imported: {measure_script('import kubernetes_asyncio', env):.0f} MiB")
        print(f"library, pods as models: {measure_script(BASELINE, env):.0f} MiB")
    return 0 if len(report.pods) == PODS and agent < BUDGET_MIB else 1


if __name__ == "__main__":
    sys.exit(main())

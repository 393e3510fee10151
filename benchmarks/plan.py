"""The CPU time of planning a change to one pool or workload, over that of reviewing its cluster.

Run it from the repository's root: python -m benchmarks.plan [PODS]
It fails if a pool's plan takes as long as the review, or a workload's a fifth of that.
"""

import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import TypeVar

from msgspec.structs import replace

from benchmarks import synthetic
from benchmarks.review import PODS_IN_A_POOL
from bot.cli.inputs import CommandInputs, read_inputs
from bot.kinds.workload import target_of
from bot.model import keys
from bot.model.changes import Change, apply_changes
from bot.model.containers import Container, PodTemplate
from bot.model.difference import Difference, PoolChange, WorkloadChange
from bot.model.karpenter import NodePool
from bot.model.nodes import Taint
from bot.model.plan import Plan
from bot.model.pods import Owner
from bot.model.report import ClusterReport, Workload
from bot.model.settings import Settings
from bot.review.plan import plan_for
from bot.review.run import review_cluster
from renderers.plan import title

PODS = 15_000
WORKLOAD_TARGET = 0.2
T = TypeVar("T")


def changes_to(pool: NodePool) -> dict[str, Difference]:
    sizes = Change(f"{keys.KARPENTER_DOMAIN}/instance-size", None, tuple(synthetic.SIZES))
    specs = {
        "more sizes": apply_changes(pool.spec, [sizes]),
        "a shorter expiry": replace(pool.spec, expire_after="24h"),
        "a new taint": replace(pool.spec, taints=(Taint("dedicated", "NoSchedule"),)),
    }
    return {
        name: Difference(pools=(PoolChange(pool.name, pool, replace(pool, spec=spec)),))
        for name, spec in specs.items()
    }


def with_deployments(report: ClusterReport) -> ClusterReport:
    """Give the synthetic pods their Deployments."""
    pods = [
        replace(pod, workload=Owner("Deployment", pod.workload.name))
        if pod.workload and not pod.daemon
        else pod
        for pod in report.pods
    ]
    replicas = Counter(pod.workload_key for pod in pods)
    workloads = []
    for key, pod in {pod.workload_key: pod for pod in pods if not pod.daemon}.items():
        requests = {"cpu": pod.requests.cpu_millis, "memory": pod.requests.memory_bytes}
        template = PodTemplate(replace(pod, node=None), (Container("app", requests=requests),))
        name = key.partition("/")[2]
        workloads.append(
            Workload("Deployment", pod.namespace, name, replicas[key], pod_template=template)
        )
    return replace(report, pods=tuple(pods), workloads=(*report.workloads, *workloads))


def changes_to_workload(old: Workload) -> dict[str, Difference]:
    assert old.pod_template
    assert old.replicas
    [container] = old.pod_template.containers

    def sized(times: float) -> Workload:
        assert old.pod_template
        requests = {name: int(amount * times) for name, amount in container.requests.items()}
        containers = (replace(container, requests=requests),)
        return replace(old, pod_template=replace(old.pod_template, containers=containers))

    versions = {
        "thrice the replicas": replace(old, replicas=old.replicas * 3),
        "twice the requests": sized(2),
        "half the requests": sized(0.5),
    }
    return {
        name: Difference(workloads=(WorkloadChange(target_of(old), old, new),))
        for name, new in versions.items()
    }


def timed(work: Callable[[], T]) -> tuple[T, float]:
    started = time.process_time()
    return work(), time.process_time() - started


def plan(inputs: CommandInputs, difference: Difference) -> Plan:
    return plan_for(inputs.name, difference, inputs.cluster(), timedelta.max, inputs.reports)


def main(pods: int = PODS) -> int:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        synthetic.write(folder, pods, max(pods // PODS_IN_A_POOL, 1))
        now = synthetic.NOW.isoformat()
        inputs = read_inputs([folder / "cluster.json"], [str(folder / "cur.csv")], now=now)
    inputs = replace(inputs, reports=[with_deployments(inputs.report)])
    pool = inputs.report.node_pool("work-0")
    assert pool
    largest = max(inputs.report.workloads, key=lambda workload: workload.replicas or 0)
    changes = changes_to_workload(largest) | changes_to(pool)
    # The plans come first, so that no cache which the review fills can help them.
    plans = {name: timed(partial(plan, inputs, change)) for name, change in changes.items()}
    given = (inputs.name, inputs.reports, inputs.history, inputs.bill, Settings(), inputs.now)
    _, baseline = timed(partial(review_cluster, *given))
    print(f"The review of {pods:,} pods takes {baseline:.2f} s of CPU.")
    missed = False
    for name, (found, seconds) in plans.items():
        target = WORKLOAD_TARGET if found.workloads else 1
        is_slow = seconds >= baseline * target
        missed |= is_slow
        verdict = "MISSED" if is_slow else "met"
        share = f"{seconds / baseline:5.2f} of {target} {verdict}"
        print(f"{name:20}{share}, {seconds:.2f} s: {title([found])}")
    return int(missed)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))

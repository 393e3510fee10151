"""The CPU time of planning a change to one pool, over that of reviewing its cluster.

Run it from the repository's root: python -m benchmarks.plan [PODS]
It fails if a plan takes as long as the review.
"""

import sys
import tempfile
import time
from collections.abc import Callable
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import TypeVar

from msgspec.structs import replace

from benchmarks import synthetic
from benchmarks.review import PODS_IN_A_POOL
from bot.cli.inputs import Inputs, read_inputs
from bot.model import keys
from bot.model.changes import Change, apply_changes
from bot.model.difference import Difference, PoolChange
from bot.model.karpenter import NodePool
from bot.model.nodes import Taint
from bot.model.plan import Plan
from bot.model.settings import Settings
from bot.review.plan import plan_for
from bot.review.run import review_cluster

PODS = 15_000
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


def timed(work: Callable[[], T]) -> tuple[T, float]:
    started = time.process_time()
    return work(), time.process_time() - started


def plan(inputs: Inputs, difference: Difference) -> Plan:
    return plan_for(inputs.name, difference, inputs.cluster(), timedelta.max, inputs.reports)


def main(pods: int = PODS) -> int:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        synthetic.write(folder, pods, max(pods // PODS_IN_A_POOL, 1))
        now = synthetic.NOW.isoformat()
        inputs = read_inputs([folder / "cluster.json"], [str(folder / "cur.csv")], now=now)
    pool = inputs.report.node_pool("work-0")
    assert pool
    # The plans come first, so that no cache which the review fills can help them.
    plans = {
        name: timed(partial(plan, inputs, change)) for name, change in changes_to(pool).items()
    }
    given = (inputs.name, inputs.reports, inputs.history, inputs.bill, Settings(), inputs.now)
    _, baseline = timed(partial(review_cluster, *given))
    print(f"The review of {pods:,} pods takes {baseline:.2f} s of CPU. The target is under 1.")
    for name, (found, seconds) in plans.items():
        [only] = found.pools
        print(
            f"{name:18}{seconds / baseline:5.2f}  {'MISSED  ' * (seconds >= baseline)}"
            f"{seconds:.2f} s, {found.conclusion}, {only.nodes_replaced} of {only.node_count} "
            f"nodes replaced, cost {only.monthly_change}"
        )
    return int(any(seconds >= baseline for _, seconds in plans.values()))


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))

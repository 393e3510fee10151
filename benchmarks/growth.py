"""How a review of one pool grows with its pods, and what their scheduling rules add.

Run it from the repository's root, on Linux: python -m benchmarks.growth
It fails if a figure misses its target, or if a review recommends nothing.
"""

import json
import os
import random
import sys
import tempfile
from pathlib import Path

from benchmarks import synthetic
from benchmarks.review import Figure, report, run
from benchmarks.synthetic import Json

# plain: no rules. hard: most workloads have an anti-affinity, a zone spread and a PDB.
# soft: the same as preferences. pairs: hard, with two replicas of a size of their own.
SHAPES = ("plain", "hard", "soft", "pairs")
PODS = 8000
RULED_SHARE = 0.8
WRITE = "from benchmarks.growth import *; write(Path(sys.argv[1]), sys.argv[2], int(sys.argv[3]))"


def rules(app: str, soft: bool) -> Json:
    selector = {"matchLabels": {"app": app}}
    term = {"labelSelector": selector, "topologyKey": "kubernetes.io/hostname"}
    apart: Json = {"requiredDuringSchedulingIgnoredDuringExecution": [term]}
    if soft:
        weighted = {"weight": 100, "podAffinityTerm": term}
        apart = {"preferredDuringSchedulingIgnoredDuringExecution": [weighted]}
    spread = {
        "maxSkew": 1,
        "topologyKey": "topology.kubernetes.io/zone",
        "whenUnsatisfiable": "ScheduleAnyway" if soft else "DoNotSchedule",
        "labelSelector": selector,
    }
    return {"affinity": {"podAntiAffinity": apart}, "topologySpreadConstraints": [spread]}


def pdb(app: str, replicas: int) -> Json:
    return {
        "apiVersion": "policy/v1",
        "kind": "PodDisruptionBudget",
        "metadata": {"name": app, "namespace": "apps"},
        "spec": {"maxUnavailable": 1, "selector": {"matchLabels": {"app": app}}},
        "status": {
            "disruptionsAllowed": 1,
            "currentHealthy": replicas,
            "desiredHealthy": replicas - 1,
            "expectedPods": replicas,
        },
    }


def write(folder: Path, shape: str, pods: int) -> None:
    """Write cluster.json and cur.csv, for one pool that is about half full."""
    rng, types = random.Random(1), synthetic.TYPES
    nodes = [synthetic.node(index, "work", types["m6i.4xlarge"]) for index in range(pods * 3 // 80)]
    items, placed = [synthetic.node_pool("work"), *nodes], 0
    while placed < pods:
        app = f"app-{placed}"
        replicas = 2 if shape == "pairs" else rng.choice((2, 3, 3, 6, 6, 9, 12))
        cpu = (
            rng.randrange(20, 600)
            if shape == "pairs"
            else rng.choice((50, 100, 250, 250, 500, 750))
        )
        mib, spec = cpu * rng.choice((1, 2, 4, 6)), {}
        if rng.random() < RULED_SHARE and shape != "plain":
            spec = rules(app, shape == "soft")
            items.append(pdb(app, replicas))
        for replica in range(replicas):
            bound = spec | {"nodeName": nodes[placed % len(nodes)]["metadata"]["name"]}
            items.append(synthetic.pod(f"{app}-{replica}", app, "ReplicaSet", cpu, mib, bound))
            placed += 1
    # One node of each type in another cluster gives every type a billed rate.
    elsewhere = [synthetic.node(90_000 + n, "other", kind) for n, kind in enumerate(types.values())]
    synthetic.save(folder, items, nodes + elsewhere)


def review(folder: Path, shape: str, pods: int) -> tuple[float, float]:
    """Return the CPU seconds and peak GiB of a review."""
    run("-c", WRITE, folder, shape, pods)
    inputs = ("--cluster", folder / "cluster.json", "--bill", folder / "cur.csv")
    options = ("--now", synthetic.NOW.isoformat(), "--format", "json")
    with tempfile.TemporaryFile("w+") as printed:
        cost = run("-m", "bot.cli", "review", *inputs, *options, stdout=printed.fileno())
        printed.seek(0)
        if not json.load(printed)["pools"][0]["recommendation"]:
            sys.exit(f"The review of {pods:,} {shape} pods recommends nothing.")
    return cost.cpu_seconds, cost.largest_gib


def main() -> int:
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    figures, plain = [], 0.0
    with tempfile.TemporaryDirectory() as scratch:
        for shape in SHAPES:
            tenth, _ = review(Path(scratch), shape, PODS // 10)
            whole, gib = review(Path(scratch), shape, PODS)
            seconds = f"{whole:.1f} s / {tenth:.1f} s of CPU"
            figures.append(Figure(f"{shape}: {PODS:,} pods / a tenth", whole / tenth, 10, seconds))
            if shape == "plain":
                plain = whole
            else:
                figures.append(Figure(f"{shape} / plain", whole / plain, 4))
            figures.append(Figure(f"{shape}: GiB", gib, 0.5))
    return report(figures)


if __name__ == "__main__":
    sys.exit(main())

"""A review that edits workloads, against one without a repository and a render of each chart.

Run it from the repository's root: python -m benchmarks.workloads [WORKLOADS [ONE_IN]]
Each workload has a chart of its own, and one in ten requests three times what it uses.
"""

import json
import math
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.review import Cost, Figure, report, run
from tests.support.objects import NOW, SIZE, flat, namespace, node, node_pool, pdb
from tests.support.repositories import ORIGIN, make_repository
from tests.support.services import chart_files, service, values

WORKLOADS, TEAMS, TARGET = 2_000, 8, 3
PODS_ON_A_NODE, CPU, USED = 10, "1500m", "500m"
SAMPLED_RENDERS = 50


def write(folder: Path, workloads: int, one_in: int) -> None:
    """Each workload has two pods, on nodes that are full."""
    node_count = 2 * math.ceil(workloads / PODS_ON_A_NODE)
    nodes = [node(f"node-{index}", "m6i.4xlarge") for index in range(node_count)]
    opted_in = namespace("default", **{"nodeopt/recommendations": "true"})
    objects = [node_pool("general", {SIZE: ["4xlarge"]}), nodes, opted_in, pdb("nothing")]
    owners = (f"/teams/{team}/ @acme/team-{team}\n" for team in range(TEAMS))
    files = {".github/CODEOWNERS": "".join(owners)}
    for index in range(workloads):
        name, first = f"app{index}", 2 * (index // PODS_ON_A_NODE)
        chart = f"teams/{index // one_in % TEAMS}/{name}"
        files |= chart_files(chart) | {f"{chart}/prod.yaml": values(2, CPU)}
        used = CPU if index % one_in else USED
        source = {"url": ORIGIN, "chart": chart, "values_file": "prod.yaml"}
        objects.append(service(name, [f"node-{first}", f"node-{first + 1}"], CPU, used, **source))
    make_repository(folder / "repo", files)
    dump = {"apiVersion": "v1", "kind": "List", "items": flat(objects)}
    (folder / "cluster.json").write_text(json.dumps(dump))


def review(folder: Path, *options: object) -> Cost:
    inputs = ("--cluster", folder / "cluster.json", "--name", "prod", "--now", NOW.isoformat())
    with (folder / "review.json").open("w") as output:
        words = ("-m", "bot.cli", "review", *inputs, "--format", "json", *options)
        return run(*words, stdout=output.fileno())


def seconds_to_render(repository: Path) -> float:
    """Return the time to render every chart once. They are alike, so a sample stands for all."""
    charts = sorted(repository.glob("teams/*/*"))
    sample, started = charts[:SAMPLED_RENDERS], time.perf_counter()
    for chart in sample:
        words = ["helm", "template", chart.name, str(chart), "--values", str(chart / "prod.yaml")]
        subprocess.run(words, check=True, stdout=subprocess.DEVNULL)
    return (time.perf_counter() - started) * len(charts) / len(sample)


def main(workloads: int = WORKLOADS, one_in: int = 10) -> int:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        write(folder, workloads, one_in)
        plain, renders = review(folder), seconds_to_render(folder / "repo")
        edited = review(folder, "--repo", folder / "repo")
        pulls = json.loads((folder / "review.json").read_text())["pull_requests"]
    lowering = [pull for pull in pulls if "requests" in pull["levers"]]
    if not lowering or not all(pull.get("verified") for pull in lowering):
        sys.exit("The review has no verified edits of requests to time.")
    files = sum(len(pull["files"]) for pull in lowering)
    print(f"{workloads:,} workloads: {files:,} edited, in {len(lowering)} pull requests")
    allowed = TARGET * plain.seconds + renders
    baseline = f"{edited} / ({TARGET} x {plain} + {renders:.2f} s)"
    return report([Figure("with edits / allowed", edited.seconds / allowed, 1, baseline)])


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))

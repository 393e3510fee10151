"""How often proposed requests are exceeded in a week that they were not made from.

    python -m benchmarks.requests_replay FOLDER

FOLDER has CSV files of `ts,value`, such as pkg/prediction/dsp/test_data of gocrane/crane. A series
of two weeks or more stands once for CPU and once for memory. All but its last week goes into a real
Prometheus, from which the agent reads it. It fails if a figure is above the recorded one.
"""

import asyncio
import csv
import statistics
import sys
import tempfile
from datetime import UTC, datetime
from itertools import accumulate, pairwise
from pathlib import Path

from msgspec.structs import replace

from bot.agent.containers import ContainerMeter
from bot.model.pods import Owner
from bot.model.quantity import GIB
from bot.simulation.usage import Usage
from tests.support.objects import report, workload
from tests.support.prometheus import running_prometheus

WEEK = 7 * 86400
CUT = datetime(2026, 9, 1, tzinfo=UTC)
UNITS = {"cpu": 1000, "memory": GIB}  # of a series whose history has a mean of 1
MOST_PERCENT = {"cpu": (2.5, 17.3), "memory": (1.2, 16.7)}  # of the time: mean, and worst series


def split(file):
    """Return the history, moved to end at `CUT`, and the last week's values. None if too short."""
    with file.open() as text:
        rows = [(int(row["ts"]), float(row["value"])) for row in csv.DictReader(text)]
    cut = rows[-1][0] - WEEK
    if cut - rows[0][0] < WEEK:
        return None
    history = [(at - cut + int(CUT.timestamp()), value) for at, value in rows if at <= cut]
    mean = statistics.fmean(value for _, value in history)
    return [(at, value / mean) for at, value in history], [x / mean for at, x in rows if at > cut]


def series_of(name, history):
    labels = {"namespace": "default", "pod": f"{name}-0", "container": "main"}
    spent = accumulate((at - since) * value for (since, _), (at, value) in pairwise(history))
    times = [at for at, _ in history[1:]]
    yield (
        {"__name__": "container_cpu_usage_seconds_total", **labels},
        zip(times, spent, strict=True),
    )
    memory = ((at, value * GIB) for at, value in history)
    yield {"__name__": "container_memory_working_set_bytes", **labels}, memory


def usage_in(histories):
    series = [one for name, history in histories.items() for one in series_of(name, history)]
    taken = replace(report([workload("StatefulSet", name) for name in histories]), taken_at=CUT)
    with tempfile.TemporaryDirectory() as folder, running_prometheus(Path(folder), series) as url:
        meter = ContainerMeter(url)
        asyncio.run(meter.refresh(taken))
    return Usage(meter.added_to(taken))


def main(folder):
    traces = {file.stem: parts for file in sorted(folder.glob("*.csv")) if (parts := split(file))}
    if not traces:
        sys.exit(f"{folder} has no series of two weeks.")
    usage = usage_in({name: history for name, (history, _) in traces.items()})
    demands = {
        name: usage.demand(("default", Owner("StatefulSet", name)), "main") for name in traces
    }
    for name, demand in demands.items():
        if isinstance(demand, str):
            sys.exit(f"{name} has no request: {demand}.")
    holds = True
    for resource, unit in UNITS.items():
        percents, sizes, overshoots = [], [], []
        for name, (_, week) in traces.items():
            request = demands[name].requests[resource] / unit
            percents.append(100 * statistics.fmean(value > request for value in week))
            sizes.append(request / statistics.fmean(week))
            overshoots.append(max(week) / request)
        mean, worst = statistics.fmean(percents), max(percents)
        print(
            f"{resource}: exceeded {mean:.3f}% of the time, and {worst:.3f}% in the worst series; "
            f"at least once in {sum(map(bool, percents))} of {len(traces)} series; highest use "
            f"{max(overshoots):.2f} times the request; median request "
            f"{statistics.median(sizes):.2f} times the mean use"
        )
        most_mean, most_worst = MOST_PERCENT[resource]
        holds = holds and mean <= most_mean and worst <= most_worst
    return 0 if holds else 1


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])) if len(sys.argv) == 2 else __doc__)

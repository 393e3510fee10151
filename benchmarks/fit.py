"""How the fit compares with a proven lower bound and with first-fit, on seeded pools.

Run it from the repository's root: python -m benchmarks.fit
"""

import sys
import tempfile
import time
from pathlib import Path
from statistics import mean

from benchmarks import synthetic
from bot.billing.read import read_bill
from bot.cluster.dump import read_reports
from bot.levers.instance_types import candidates
from bot.model.history import History
from bot.model.settings import Settings
from bot.simulation.blockers import blockers_in
from bot.simulation.cluster import Cluster
from bot.simulation.fit import best_fit, cost_of
from bot.simulation.pool import Pool, pools_of

PODS_BY_SEED = {
    1: 30,
    5: 30,
    6: 60,
    2: 100,
    7: 100,
    8: 200,
    3: 300,
    9: 300,
    10: 600,
    4: 1000,
    11: 1000,
    12: 3000,
}
# The fit is deterministic, so the gates are tight: sets that cost 0.5% more miss both.
MAX_MEAN_GAP = 0.025
MIN_MEAN_SAVING = 0.128


def synthetic_pool(seed: int, pods: int) -> Pool:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        synthetic.write(folder, pods, 1, seed)
        reports, bill = read_reports([folder / "cluster.json"]), read_bill([f"{folder}/cur.csv"])
    cluster = Cluster(reports[-1], History.of(reports), bill, Settings(), synthetic.NOW)
    return next(pool for pool in pools_of(cluster, blockers_in(cluster)) if pool.name == "work-0")


def main() -> int:
    print(" pods  first-fit        fit      bound  proven gap  CPU seconds")
    gaps, savings = [], []
    for seed, pods in PODS_BY_SEED.items():
        pool = synthetic_pool(seed, pods)
        offerings, started = candidates(pool), time.process_time()
        packing = best_fit(pool, offerings)
        seconds = time.process_time() - started
        cost, first_fit = float(cost_of(pool, packing.placements)), float(packing.first_fit)
        bound = float(packing.lower_bound)
        gaps.append(1 - bound / cost)
        savings.append(1 - cost / first_fit)
        print(
            f"{pods:5} {first_fit:10.2f} {cost:10.2f} {bound:10.2f} "
            f"{gaps[-1]:11.1%} {seconds:12.2f}"
        )
    print(
        f"On average {mean(savings):.1%} under first-fit, "
        f"with a proven gap of {mean(gaps):.1%} (worst {max(gaps):.1%})."
    )
    return 0 if mean(gaps) <= MAX_MEAN_GAP and mean(savings) >= MIN_MEAN_SAVING else 1


if __name__ == "__main__":
    sys.exit(main())

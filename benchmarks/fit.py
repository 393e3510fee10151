"""How close the fit comes to the best known costs, on seeded pools.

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

# Seed, pods and USD a month: checked sets from a slow column generation with exact pricing.
BEST_KNOWN = (
    (1, 30, 1559.28),
    (5, 30, 900.82),
    (6, 60, 1515.48),
    (2, 100, 1914.06),
    (7, 100, 3408.37),
    (8, 200, 6237.12),
    (3, 300, 9168.8),
    (9, 300, 6701.4),
    (10, 600, 23612.58),
    (4, 1000, 23200.13),
    (11, 1000, 31904.65),
    (12, 3000, 87582.48),
)


def synthetic_pool(seed: int, pods: int) -> Pool:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        synthetic.write(folder, pods, 1, seed)
        reports, bill = read_reports([folder / "cluster.json"]), read_bill([f"{folder}/cur.csv"])
    cluster = Cluster(reports[-1], History.of(reports), bill, Settings(), synthetic.NOW)
    return next(pool for pool in pools_of(cluster, blockers_in(cluster)) if pool.name == "work-0")


def main() -> int:
    print(" pods  first-fit        fit      bound  of best known  proven gap  CPU seconds")
    ratios, gaps, savings = [], [], []
    for seed, pods, best_known in BEST_KNOWN:
        pool = synthetic_pool(seed, pods)
        offerings, started = candidates(pool), time.process_time()
        packing = best_fit(pool, offerings)
        seconds = time.process_time() - started
        cost, first_fit = float(cost_of(pool, packing.placements)), float(packing.first_fit)
        bound = float(packing.lower_bound)
        ratios.append(cost / best_known)
        gaps.append(1 - bound / cost)
        savings.append(1 - cost / first_fit)
        print(
            f"{pods:5} {first_fit:10.2f} {cost:10.2f} {bound:10.2f} "
            f"{ratios[-1]:14.3f} {gaps[-1]:11.1%} {seconds:12.2f}"
        )
    print(
        f"On average {mean(ratios):.3f} of best known (worst {max(ratios):.3f}), "
        f"{mean(savings):.1%} under first-fit, with a proven gap of {mean(gaps):.1%}."
    )
    return 0 if mean(ratios) <= 1.01 and mean(gaps) <= 0.06 else 1


if __name__ == "__main__":
    sys.exit(main())

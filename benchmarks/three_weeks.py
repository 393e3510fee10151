"""Eight clusters on one bill live through three weeks, and each is reviewed every day.

Run it from the repository's root: python -m benchmarks.three_weeks [--covered SHARE] [--seed N]
It fails if the realised total is more than 5% from the bill's fall, or a stage goes out of turn.
"""

import argparse
import logging
import sys
import tempfile
from pathlib import Path

import structlog

from tests.support.three_weeks import is_for_spot, live
from tests.support.three_weeks.fleet import running_fleet

_TOLERANCE = 0.05
_SOAK_DAYS = 3


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--covered", type=float, default=0.8, help="by the Savings Plan, at first")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--pages", type=Path, help="keep what the team read in this folder")
    options = parser.parse_args()
    structlog.configure(wrapper_class=structlog.make_filtering_bound_logger(logging.ERROR))
    with (
        tempfile.TemporaryDirectory() as folder,
        running_fleet(Path(folder), covered=options.covered, seed=options.seed) as fleet,
    ):
        story = live(fleet)
        realised, fall = story.realised, story.bills_fall
        spot = list(filter(is_for_spot, fleet.bot.infra.pull_requests))
    if options.pages:
        options.pages.mkdir(parents=True, exist_ok=True)
        for name, page in story.pages.items():
            (options.pages / f"{name}.md").write_text(page)

    print(f"{fleet.reviews} reviews, seed {options.seed}, {options.covered:.0%} covered")
    for cluster, day in story.merged_on.items():
        print(f"{cluster:12} merged on day {day}")
    print(f"The nodes fell by ${story.nodes_fall:,.0f} a month, and the bill by ${fall:,.0f}.")
    print(f"Realised: ${realised:,} ({realised / fall - 1:+.1%})")
    dev, staging, prod = (story.opened_on.get(stage, -1) for stage in ("dev", "staging", "prod"))
    checks = {
        "the total is the bill's fall": abs(realised - fall) <= _TOLERANCE * fall,
        "each stage waited for the one before": min(staging - dev, prod - staging) >= _SOAK_DAYS,
        "Spot went no further than dev": all("/dev-" in pull.branch for pull in spot),
    }
    for name, holds in checks.items():
        print(f"{'ok' if holds else 'MISSED':7}{name}")
    return int(not all(checks.values()))


if __name__ == "__main__":
    sys.exit(main())

"""Two replicas on PostgreSQL serve many clusters through seeded faults.

Run it from the repository's root: python -m benchmarks.faults [--seed N] [--logs FOLDER]
It fails if anything is lost, repeated or left undone, though one cluster's every review fails.
"""

import argparse
import sys
import tempfile
import time
from pathlib import Path

from tests.support.faults import Scale, trial
from tests.support.faults.estate import MOST_IN_A_REPOSITORY
from tests.support.server import running_postgres


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clusters", type=int, default=300)
    parser.add_argument("--repositories", type=int, default=10)
    parser.add_argument("--faults", type=int, default=100)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--logs", type=Path, help="keep each process's log in this folder")
    options = parser.parse_args()
    if min(options.clusters, options.faults) < 2:
        parser.error("it needs at least 2 clusters and 2 faults")
    if not options.repositories <= options.clusters <= options.repositories * MOST_IN_A_REPOSITORY:
        parser.error(f"each repository needs from 1 to {MOST_IN_A_REPOSITORY} clusters")
    scale = Scale(
        options.clusters,
        options.repositories,
        options.faults,
        seconds_apart=3,
        takeover_seconds=10,
        catch_up_seconds=20,
        patience_seconds=max(300, 4 * options.clusters),
        waits_for_the_clock=True,
        seed=options.seed,
    )
    began = time.monotonic()

    def tell(words: str) -> None:
        print(f"{time.monotonic() - began:5.0f} s  {words}", file=sys.stderr)

    with (
        tempfile.TemporaryDirectory() as folder,
        running_postgres() as postgres,
        trial(Path(folder), postgres, scale, tell) as found,
    ):
        misses = found.misses()
        for table in (found.injector.met, found.counts(), misses):
            print("", *(f"{count:6}  {what}" for what, count in table.items()), sep="\n")
        if options.logs:
            options.logs.mkdir(parents=True, exist_ok=True)
            for index, log in enumerate(found.replicas.logs):
                (options.logs / f"{index:03}.log").write_text(log)
    print(f"\nSeed {scale.seed}, {time.monotonic() - began:.0f} s")
    return int(any(misses.values()))


if __name__ == "__main__":
    sys.exit(main())

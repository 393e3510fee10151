"""Two replicas on PostgreSQL serve many clusters through seeded faults.

Run it from the repository's root: python -m benchmarks.faults [--seed N] [--logs FOLDER]
It fails if anything is lost, repeated or left undone.
"""

import argparse
import sys
import tempfile
import time
from pathlib import Path

from tests.support.faults import Scale, trial
from tests.support.server import running_postgres


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clusters", type=int, default=100)
    parser.add_argument("--faults", type=int, default=50)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--logs", type=Path, help="keep each process's log in this folder")
    options = parser.parse_args()
    if min(options.clusters, options.faults) < 2:
        parser.error("it needs at least 2 clusters and 2 faults")
    scale = Scale(
        options.clusters,
        options.faults,
        seconds_apart=5,
        takeover_seconds=6,
        catch_up_seconds=20,
        patience_seconds=300,
        waits_for_the_clock=True,
        seed=options.seed,
    )
    began = time.monotonic()
    with (
        tempfile.TemporaryDirectory() as folder,
        running_postgres() as postgres,
        trial(Path(folder), postgres, scale, lambda words: print(words, file=sys.stderr)) as found,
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

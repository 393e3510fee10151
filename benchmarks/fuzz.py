"""Mutated input for each of our parsers. Every case must end in a result or a clear error."""

import argparse
import resource
import sys
import tempfile
import time
import traceback

from tests.fuzz.harness import run
from tests.fuzz.targets import CASES, all_targets

CASE_CPU_SECONDS = 5
MEMORY_BYTES = 2 * 2**30  # of this process, and of each that it starts


def show(name, seed, place, fault):
    with tempfile.NamedTemporaryFile("w", prefix=f"fuzz-{name}-", delete=False) as file:
        print(ascii(fault.case), file=file)
        print(
            ascii("".join(traceback.format_exception(fault.error))).replace(r"\n", "\n"), file=file
        )
    print(f"  {place}: {ascii(fault.error)[:200]}")
    print(f"    input: {ascii(fault.case)[:200]}")
    print(f"    all of it, and the traceback: {file.name}")
    print(f"    again: python -m benchmarks.fuzz {name} --seed {seed} --case {fault.number}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="*", help=f"all, or some of: {', '.join(CASES)}")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--scale", type=float, default=1, help="multiplies the number of cases")
    parser.add_argument("--case", type=int, help="run only the case with this number")
    args = parser.parse_args()
    if unknown := set(args.targets) - set(CASES):
        parser.error(f"no such target: {', '.join(sorted(unknown))}")
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_BYTES, MEMORY_BYTES))
    faults = 0
    print(f"{'target':14}{'tried':>8}{'accepted':>15}{'refused':>9}{'faults':>8}{'CPU s':>7}")
    with all_targets() as targets:
        for name in args.targets or CASES:
            count, start = max(round(CASES[name].full * args.scale), 1), time.process_time()
            numbers = range(count) if args.case is None else [args.case]
            tally = run(targets[name], args.seed, numbers, CASE_CPU_SECONDS)
            print(
                f"{name:14}{tally.tried:8,}{tally.accepted:9,}{tally.accepted / tally.tried:6.0%}"
                f"{tally.refused:9,}{len(tally.faults):8}{time.process_time() - start:7.1f}",
                flush=True,
            )
            for place, fault in tally.faults.items():
                show(name, args.seed, place, fault)
            faults += len(tally.faults)
    return bool(faults)


if __name__ == "__main__":
    sys.exit(main())

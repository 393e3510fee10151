"""Whether our scheduling rules agree with a real kube-scheduler, on seeded random clusters.

Run it from the repository's root: python -m benchmarks.scheduler_agreement [CLUSTERS]

Each pod in turn is deleted, and a copy is submitted. An extender records the nodes that passed the
filters and refuses them all, so nothing is bound. Each rule is also taken out of the cluster, to
count the verdicts that it decided.
"""

import sys

from tests.support.control_plane import running_control_plane
from tests.support.scheduler_agreement import compare
from tests.support.scheduler_oracle import running_oracle

CLUSTERS = 20


def main(clusters: int) -> int:
    with running_control_plane() as plane, running_oracle(plane) as oracle:
        result = compare(oracle, range(clusters))
    print("Verdicts that each rule alone decided:")
    for rule, count in result.decided.items():
        print(f"{count:6}  {rule}")
    for line in result.disagreements:
        print(line)
    print(
        f"{result.pods - len(result.disagreements)} of {result.pods} pods agree, in {clusters} "
        f"clusters. The scheduler allowed {result.allowed} of {result.verdicts} pod-node pairs."
    )
    if result.untested:
        print(f"Never decided a verdict: {', '.join(result.untested)}.")
    return 1 if result.disagreements or result.untested else 0


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]) if sys.argv[1:] else CLUSTERS))

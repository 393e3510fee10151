"""How often our verdict on a randomly changed NodePool or EC2NodeClass is a real API server's."""

import argparse
import copy
import random
import sys
from collections import Counter
from pathlib import Path

import yaml

from bot.cluster.validity import faults_of
from bot.model.report import Autoscaler
from tests.support.control_plane import running_control_plane
from tests.support.dry_run import DryRun, public_crds
from tests.support.validity_cases import CASES

ODD_VALUES = (None, "", " ", "0", "a", 0, -1, 1, 50, 101, 2**31, 1.5, 2.0, True, [], {}, [{}])
LETTERS = "019ahmsGiT%@/.-_ \nÉ"


def slots(value):
    """Each mapping or list, with each of its keys."""
    if isinstance(value, dict | list):
        for key in list(value) if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from slots(value[key])


def retyped(text, rng):
    at = rng.randint(0, len(text))
    return text[:at] + rng.choice(["", *LETTERS]) + text[at + rng.randint(0, 1) :]


def mutate(found, donor, rng):
    """One slip of the hand, or one part of another object of the table."""
    parts = {"metadata": found["metadata"]} if rng.random() < 0.1 else found["spec"]
    own = list(slots(parts))
    parent, key = rng.choice(own)
    value, way = parent[key], rng.randrange(7)
    if way == 0:
        del parent[key]
    elif way == 1:
        parent[key] = copy.deepcopy(rng.choice(ODD_VALUES))
    elif way == 2 and isinstance(key, str):
        parent[retyped(key, rng)] = parent.pop(key)
    elif way == 2:
        parent.append(copy.deepcopy(value))
    elif way in (3, 4) and isinstance(value, str):
        parent[key] = retyped(value, rng)
    else:
        graft(found["spec"], copy.deepcopy(donor.get("spec", {})), rng)


def graft(into, other, rng):
    for key, value in other.items():
        if isinstance(into.get(key), dict) and isinstance(value, dict):
            graft(into[key], value, rng)
        elif isinstance(into.get(key), list) and isinstance(value, list) and rng.random() < 0.5:
            into[key] += value
        else:
            into[key] = value


def mutants(served, number, rng):
    cases = [case for case in CASES if (case.found["apiVersion"], case.found["kind"]) in served]
    for _ in range(number):
        found = copy.deepcopy(rng.choice([case for case in cases if case.is_valid]).found)
        donors = [case.found for case in cases if case.found["kind"] == found["kind"]]
        for _ in range(rng.choice((1, 1, 2))):
            if found["spec"]:
                mutate(found, rng.choice(donors), rng)
        yield found


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=600)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--crds", type=Path, nargs="+", help="another release's CRD files")
    parser.add_argument("--version", default="1.14.1", help="the release of those files")
    args = parser.parse_args()
    crds = [yaml.safe_load(file.read_text()) for file in args.crds] if args.crds else public_crds()
    tally = Counter()
    with running_control_plane() as plane:
        server = DryRun(plane, crds)
        for found in mutants(server.served, args.count, random.Random(args.seed)):
            is_old = found["apiVersion"].endswith("v1beta1") and not args.crds
            karpenter = Autoscaler("", "karpenter", "0.37.0" if is_old else args.version)
            ours, theirs = faults_of(found, None, karpenter), server.rejection(found)
            tally[bool(ours), bool(theirs)] += 1
            if bool(ours) != bool(theirs):
                print(f"{found}\n  ours: {ours}\n  the server's: {theirs}")
    print(
        f"Both accept {tally[False, False]} and both reject {tally[True, True]} of {args.count}. "
        f"We alone reject {tally[True, False]}, and the server alone {tally[False, True]}."
    )
    return bool(tally[True, False] or tally[False, True])


if __name__ == "__main__":
    sys.exit(main())

"""The error of an estimated rate: leave types out of a price list, and estimate them again.

    python benchmarks/prices.py PRICES.csv

The list has the columns instance_type, on_demand_usd_hour and spot_usd_hour.
"""

import csv
import statistics
import sys
from collections import defaultdict
from datetime import date
from decimal import Decimal
from pathlib import Path

from bot.model.bill import BillMonth, BillSummary, InstanceUsage
from bot.pricing.prices import Prices
from bot.scheduling.catalogue import shipped

DAY = date(2026, 1, 1)
PURCHASES = {"on-demand": ("on_demand", "on_demand_usd_hour"), "spot": ("spot", "spot_usd_hour")}


def estimate(instance, capacity_type, rates):
    one, purchase = Decimal(1), PURCHASES[capacity_type][0]
    usage = tuple(
        InstanceUsage(DAY, "region", each.name, "linux", purchase, one, rate, rate, one, rate)
        for each, rate in rates.items()
    )
    bill = BillSummary("USD", (BillMonth(DAY, usage),))
    return Prices(bill, shipped(), "region", "linux").rate(instance, capacity_type)


def small_bills(instance, rates):
    """What a cluster may have run instead: one other size, two other categories, or one family."""
    others = {
        each: rate for each, rate in rates.items() if each.size == "2xlarge" and each != instance
    }
    families = {each: rate for each, rate in others.items() if each.family != instance.family}
    line = (instance.generation, instance.traits)
    yield {each: rate for each, rate in others.items() if each not in families}
    yield {each: rate for each, rate in families.items() if (each.generation, each.traits) == line}
    yield from ({each: rate} for each, rate in families.items())


def main(path):
    with Path(path).open() as file:
        rows = {row["instance_type"]: row for row in csv.DictReader(file)}
    types = [
        each
        for each in shipped().values()
        if each.ordinary and each.category in ("c", "m", "r") and int(each.generation) >= 5
    ]
    for capacity_type, (_, column) in PURCHASES.items():
        rates = {x: Decimal(rate) for x in types if (rate := rows.get(x.name, {}).get(column))}
        errors = defaultdict(list)
        for instance in (each for each in rates if each.vcpus <= 32):
            for billed in small_bills(instance, rates):
                if guess := estimate(instance, capacity_type, billed):
                    errors[guess.basis.name].append(float(abs(guess.hourly / rates[instance] - 1)))
        for basis, found in sorted(errors.items()):
            median, worst_tenth = statistics.median(found), statistics.quantiles(found, n=10)[-1]
            print(
                f"{capacity_type:9} {basis:7} {len(found):6} estimates: median {median:.1%}, 90th "
                f"percentile {worst_tenth:.1%}"
            )


if __name__ == "__main__":
    main(*sys.argv[1:]) if len(sys.argv) == 2 else sys.exit(__doc__)

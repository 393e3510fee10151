"""Small reviews, priced at round figures."""

from collections import Counter
from datetime import date, timedelta
from decimal import Decimal

import msgspec
from msgspec.structs import replace

from bot.model.bill import BillMonth, BillSummary, InstanceUsage, StorageUsage
from bot.model.history import History
from bot.model.price_list import ListPrice, PriceList
from bot.model.settings import Settings
from bot.review.run import review_cluster
from bot.simulation.blockers import blockers_in
from bot.simulation.cluster import Cluster
from bot.simulation.pool import pools_of
from tests.support.objects import NOW, report

# $73 a month for each pair of vCPUs.
RATES = {"m6i.large": "0.1", "m6i.xlarge": "0.2", "m6i.2xlarge": "0.4", "m6i.4xlarge": "0.8"}


def usage(instance_type, rate, purchase="on_demand", *, day=7, hours=24, **fields):
    cost = Decimal(rate) * hours
    defaults = {
        "day": date(2026, 9, day),
        "region": "us-east-1",
        "platform": "linux",
        "hours": Decimal(hours),
        "rated_hours": Decimal(hours),
        "unblended_cost": cost,
        "amortized_cost": cost,
        "rated_cost": cost,
    }
    return InstanceUsage(instance_type=instance_type, purchase=purchase, **defaults | fields)


def bill(rates=RATES, spot=None, *, extra=(), **month):
    rows = [usage(name, rate) for name, rate in rates.items()]
    rows += [usage(name, rate, "spot") for name, rate in (spot or {}).items()]
    return BillSummary("USD", (BillMonth(date(2026, 9, 1), (*rows, *extra), **month),))


BILL = bill()


def listed(rates=RATES, spot=None, source="file", **fields):
    """Return a price list."""
    spot = {name: Decimal(rate) for name, rate in (spot or {}).items()}
    prices = (ListPrice(name, Decimal(rate), spot.get(name)) for name, rate in rates.items())
    return PriceList(source, tuple(prices), **fields)


def storage(region="us-east-1", **rates):
    """Return a month's EBS rows, from the price of a GiB by volume type."""
    one = Decimal(1)
    return tuple(
        StorageUsage(region, volume_type, one, Decimal(rate), one, Decimal(rate))
        for volume_type, rate in rates.items()
    )


def earlier(hours, *objects):
    return replace(report(*objects), taken_at=NOW - timedelta(hours=hours))


def review(
    *objects,
    bill=BILL,
    now=NOW,
    earlier=(),
    definitions=None,
    prices=None,
    sources=None,
    name="prod",
    configured=None,
    freed_elsewhere=(),
    answers=None,
    **settings,
):
    reports = [*earlier, report(*objects)]
    return review_cluster(
        name,
        reports,
        History.of(reports),
        bill,
        configured or Settings(**settings),
        now,
        definitions,
        price_list=prices,
        sources=sources,
        freed_elsewhere=freed_elsewhere,
        answers=answers,
    )


def remembering_reviews():
    """Return a `review_cluster` that works out the review of equal inputs only once."""
    known = {}

    def name_of(value):
        if not callable(value):
            raise NotImplementedError
        return value.__qualname__

    def remembered(*arguments, **options):
        key = msgspec.msgpack.encode((arguments, options), enc_hook=name_of)
        if key not in known:
            known[key] = review_cluster(*arguments, **options)
        return known[key]

    return remembered


def pool_review(*objects, name="general", **options):
    return next(pool for pool in review(*objects, **options).pools if pool.name == name)


def types_of(counts):
    return {each.instance_type: each.count for each in counts}


def changes_of(pool):
    assert pool.recommendation, pool.declined
    return {change.field: change.after for change in pool.recommendation.changes}


def cluster_of(*objects, bill=BILL, now=NOW, earlier=(), prices=None, **settings):
    """What the parts of a review work on. `earlier` holds older reports, for the history."""
    newest = report(*objects)
    return Cluster(newest, History.of([*earlier, newest]), bill, Settings(**settings), now, prices)


def pool_of(*objects, name="general", **options):
    cluster = cluster_of(*objects, **options)
    return next(pool for pool in pools_of(cluster, blockers_in(cluster)) if pool.name == name)


def obstacles_of(*objects, name="general", **options):
    """Return the codes of the notes that are in the way of the pool's levers."""
    return {
        note.code
        for opportunity in review(*objects, **options).opportunities
        if opportunity.pool == name
        for note in opportunity.notes
    }


def opportunities_in(found):
    """Return the monthly saving by lever and status, over all pools."""
    savings = Counter()
    for opportunity in found.opportunities:
        savings[opportunity.lever, opportunity.status] += opportunity.monthly_saving
    return dict(savings)


def codes_of(notes):
    return [note.code for note in notes]

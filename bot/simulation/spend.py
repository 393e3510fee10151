"""What a pool spent on its days on the bill, against what today's nodes would."""

from collections import defaultdict
from datetime import UTC, date, datetime, time
from decimal import Decimal

from bot.model.bill import PoolSpend
from bot.model.duration import DAY, HOUR
from bot.model.history import REVIEW_WINDOW
from bot.model.nodes import pool_identity
from bot.pricing.prices import HOURS_A_MONTH
from bot.scheduling.scheduler import Host
from bot.simulation.cluster import Cluster
from bot.simulation.once import once_per_cluster
from bot.simulation.pool import Pool


def share_spent(pool: Pool) -> Decimal:
    """Return the billed share of what today's nodes cost: at most 1, whatever else it ran.

    Covered hours count in full. What a commitment strands is netted out once, for all pools.
    """
    shares, key = _shares(pool.cluster), tuple(pool.hosts)
    if key not in shares:
        share = _by_tag(pool)
        shares[key] = min(_by_instance(pool) if share is None else share, Decimal(1))
    return shares[key]


def may_be_of(cluster: Cluster, row: PoolSpend) -> bool:
    """Tell whether a row may be the cluster's. One with no cluster's tag could be any's."""
    return row.cluster in ("", cluster.report.cluster)


@once_per_cluster
def _shares(cluster: Cluster) -> dict[tuple[Host, ...], Decimal]:
    return {}


@once_per_cluster
def _days(cluster: Cluster) -> list[date]:
    return cluster.bill.complete_days()[-REVIEW_WINDOW.days :] if cluster.bill else []


def _by_tag(pool: Pool) -> Decimal | None:
    cluster, today = pool.cluster, pool.cost(pool.hosts)
    rows = [
        row
        for month in (cluster.bill.months if cluster.bill else ())
        for row in month.pools
        if row.day in _days(cluster)
        and pool_identity(row.pool) == pool_identity(pool.name)
        and may_be_of(cluster, row)
    ]
    if not rows:
        return None
    node_hour = today / len(pool.hosts) / HOURS_A_MONTH
    spent = sum(
        r.amortized_cost if r.purchase in ("on_demand", "spot") else r.hours * node_hour
        for r in rows
    )
    return Decimal(spent) / (24 * len({row.day for row in rows})) * HOURS_A_MONTH / today


@once_per_cluster
def _hours_billed(cluster: Cluster) -> dict[str | None, Decimal]:
    hours: dict[str | None, Decimal] = defaultdict(Decimal)
    days = set(_days(cluster))
    for row in cluster.bill.spend() if cluster.bill else ():
        if row.day in days:
            hours[row.instance_id] += row.hours
    return dict(hours)


def _by_instance(pool: Pool) -> Decimal:
    """Return the share that was billed, judging each node on its own lifetime only."""
    cluster, spent = pool.cluster, Decimal(0)
    for host in pool.hosts:
        billed = _hours_billed(cluster).get(host.node.instance_id)
        lived = sum(_hours_lived(day, host.node.created_at) for day in _days(cluster))
        spent += pool.cost([host]) * (min(billed / lived, Decimal(1)) if billed and lived else 1)
    return spent / pool.cost(pool.hosts)


def _hours_lived(day: date, created_at: datetime | None) -> int:
    end = datetime.combine(day, time(), UTC) + DAY
    return 24 if created_at is None else min(max((end - created_at) // HOUR, 0), 24)

"""What the bill says that a pool cost on some days."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from datetime import date
from decimal import Decimal

from msgspec.structs import replace

from bot.follow_up.daily_usage import digest, digests_in
from bot.follow_up.members import name_test
from bot.model.bill import (
    PARTIAL_DAYS,
    BillSummary,
    CoveredSpend,
    InstanceSpend,
    PoolSpend,
    local_zone_group,
)
from bot.model.duration import DAY
from bot.model.predictions import DailyUsage, PoolDay, Prediction, SpendSource
from bot.model.record import Record
from bot.pricing.commitments import Commitments, Family
from bot.pricing.cpu_credits import CpuCredits
from bot.pricing.prices import Prices
from bot.simulation.cluster import Cluster
from bot.simulation.spend import may_be_of

_ZERO = Decimal(0)
# Billed hours against those that the reports show. An instance runs a little longer than its node.
_FEWEST, _MOST = Decimal("0.9"), Decimal("1.1")


class Spend(Record):
    source: SpendSource
    by_day: dict[date, Decimal]


class Valued(Record):
    """Node hours at the rates of their own days."""

    nodes: Decimal
    fees: Decimal
    on_demand: dict[Family, Decimal]
    unpriced: set[str]


def covers(bill: BillSummary, days: Iterable[date]) -> set[date]:
    """Return the days that the bill has whole: those whose next days have begun to arrive."""
    billed = {row.day for row in bill.usage()}
    undivided = {month.month for month in bill.months if month.granularity == "monthly"}
    return {
        day
        for day in days
        if day.replace(day=1) in undivided
        or all(day + offset * DAY in billed for offset in range(PARTIAL_DAYS + 1))
    }


def attributed(
    prediction: Prediction,
    daily_usage: DailyUsage,
    days: Sequence[PoolDay],
    bill: BillSummary,
    cluster: Cluster,
) -> Spend | None:
    """Return the pool's spend by ids or by tag, if either accounts for its nodes on every day."""
    dates, ours = {day.day for day in days}, digests_in(daily_usage)
    is_ours = name_test(prediction, cluster)
    months = [month for month in bill.months if month.granularity != "monthly"]
    spend = (row for month in months for row in month.spend if row.day in dates)
    by_id = [row for row in spend if digest(row.instance_id) in ours]
    tagged = (row for month in months for row in month.pools if row.day in dates)
    by_tag = [row for row in tagged if is_ours(row.pool) and may_be_of(cluster, row)]
    seen = sum(node.hours for day in days for node in day.nodes)
    # Without a cluster's tag, a pool of the same name elsewhere may be mixed in.
    mixed = not all(row.cluster for row in by_tag) and _hours(by_tag) > seen * _MOST
    tag_tells = _accounts_for(by_tag, days) and not mixed
    # Ids miss a node that came and went between two dumps. A tag does not.
    if _accounts_for(by_id, days) and not (tag_tells and _hours(by_tag) > _hours(by_id) * _MOST):
        return Spend("instance_ids", _costs(by_id))
    return Spend("pool_tag", _costs(by_tag)) if tag_tells else None


def valued(
    daily_usage: DailyUsage, days: Sequence[PoolDay], bill: BillSummary, cluster: Cluster
) -> Valued:
    """Price the pool's node hours on those days, at the rates of those days where there are any."""
    dates, ours = {day.day for day in days}, digests_in(daily_usage)
    lives = (life for life in cluster.history.nodes if digest(life.instance_id or "") in ours)
    groups = Counter(local_zone_group(life.zone) for life in lives)
    zone_group = max(groups, key=groups.__getitem__, default=None)
    then, ever = (
        Prices(part, cluster.catalogue, daily_usage.region, daily_usage.platform, zone_group)
        for part in (_only(bill, dates), bill)
    )
    total, fees, unpriced = _ZERO, _credits(daily_usage, days, bill, cluster), set()
    on_demand: dict[Family, Decimal] = defaultdict(Decimal)
    for node in (node for day in days for node in day.nodes):
        fees += node.hours * Decimal(str(cluster.settings.node_fee_hourly))
        instance = cluster.catalogue.get(node.instance_type)
        rates = [prices.rate(instance, node.capacity_type) for prices in (then, ever) if instance]
        rate = min(filter(None, rates), key=lambda rate: rate.basis.doubt, default=None)
        if instance is None or rate is None:
            unpriced.add(node.instance_type or "unknown")
            continue
        total += node.hours * rate.hourly
        if daily_usage.auto_mode:
            fees += node.hours * (ever.auto_mode_fee(instance) or 0)
        if node.capacity_type != "spot":
            on_demand[daily_usage.region or "", instance.family] += node.hours * rate.hourly
    return Valued(total, fees, dict(on_demand), unpriced)


def _credits(
    daily_usage: DailyUsage, days: Sequence[PoolDay], bill: BillSummary, cluster: Cluster
) -> Decimal:
    """Return the pool's CPU credits: by its instances' ids, or else at their families' rates."""
    dates, ours = {day.day for day in days}, digests_in(daily_usage)
    bought = [row for month in bill.months for row in month.cpu_credits if row.day in dates]
    if all(row.instance_id for row in bought):
        return sum((row.cost for row in bought if digest(row.instance_id) in ours), _ZERO)
    credits, total = CpuCredits(bill, cluster.catalogue, dates), _ZERO
    for node in (node for day in days for node in day.nodes):
        if instance := cluster.catalogue.get(node.instance_type):
            total += node.hours * credits.hourly(instance, daily_usage.region, None)
    return total


def is_committed(bill: BillSummary, days: Collection[date], families: Collection[Family]) -> bool:
    """Tell whether a commitment could have covered the pool. Which nodes it did is an accident."""
    rows = (row for month in _only(bill, days).months for row in month.covered)
    return bool(families) and any(could_cover(row, families) for row in rows)


def could_cover(row: CoveredSpend, families: Collection[Family]) -> bool:
    """Tell whether the commitment behind the row applies to any of the families."""
    return row.commitment == "compute_plan" or (row.region, row.family) in families


def commitments_on(bill: BillSummary, days: Collection[date]) -> Commitments:
    """Return the commitments as they stood on these days, before the change left any unused."""
    over = [month for month in bill.months if month.month < max(days).replace(day=1)]
    # A sum for the change's own month would hold what the change left unused.
    undated = [row for month in over[-1:] for row in month.unused_commitments if not row.day]
    months = []
    for month in _only(bill, days).months:
        dated = [row for row in month.unused_commitments if row.day]
        months.append(replace(month, unused_commitments=(*dated, *undated)))
    return Commitments(replace(bill, months=tuple(months)), days)


def _only(bill: BillSummary, days: Collection[date]) -> BillSummary:
    """Cut the bill's usage down to those days. A month that is one sum stays whole."""
    months = (
        month
        if month.granularity == "monthly"
        else replace(
            month,
            usage=tuple(row for row in month.usage if row.day in days),
            local_usage=tuple(row for row in month.local_usage if row.day in days),
            covered=tuple(row for row in month.covered if row.day in days),
        )
        for month in bill.months
        if any(day.replace(day=1) == month.month for day in days)
    )
    return replace(bill, months=tuple(months))


def _accounts_for(rows: Sequence[InstanceSpend | PoolSpend], days: Iterable[PoolDay]) -> bool:
    billed: dict[date, Decimal] = defaultdict(Decimal)
    for row in rows:
        billed[row.day] += row.hours
    return bool(rows) and all(
        billed[day.day] >= _FEWEST * sum(node.hours for node in day.nodes) for day in days
    )


def _hours(rows: Iterable[InstanceSpend | PoolSpend]) -> Decimal:
    return sum((row.hours for row in rows), _ZERO)


def _costs(rows: Iterable[InstanceSpend | PoolSpend]) -> dict[date, Decimal]:
    costs: dict[date, Decimal] = defaultdict(Decimal)
    for row in rows:
        costs[row.day] += row.amortized_cost
    return dict(costs)

"""The days after a change against the days before it, at the same load."""

from collections.abc import Sequence
from decimal import Decimal
from typing import Literal

from msgspec.structs import replace

from bot.follow_up import billed
from bot.follow_up.commitments import OtherChanges, stranded_by
from bot.follow_up.daily_usage import Pairs, baseline, pairs_from, starts
from bot.follow_up.requests import at_old_requests
from bot.model.bill import BillSummary
from bot.model.history import day_of
from bot.model.predictions import (
    DailyUsage,
    FollowUp,
    Measurement,
    Period,
    PoolDay,
    Prediction,
    SpendSource,
)
from bot.model.quantity import MIB
from bot.model.text import code, names
from bot.pricing.commitments import as_freed
from bot.pricing.prices import HOURS_A_MONTH, cents
from bot.simulation.cluster import Cluster

_ZERO = Decimal(0)
# The share of a node that pods can request, after the system and DaemonSets have had theirs.
_FULL = Decimal("0.85")

_NO_BASELINE = (
    "The reports cover no whole day of the week before the merge that is free of other changes."
)
_NO_REPORTS = "The reports cover no whole day to compare, once the pool had settled."
_NO_BILL = "There is no bill."
_NOT_BILLED = "The bill does not cover the days to compare."
_NO_LOAD = (
    "The loads cannot be compared: before the merge, the pool had no requests on nodes of a known "
    "type."
)


def conclusion(
    prediction: Prediction,
    state: FollowUp,
    cluster: Cluster,
    on_bill: OtherChanges,
    *,
    out_of_time: bool,
) -> Measurement | str | None:
    """Return the measurement, or why there will be none, or None while waiting may help."""
    days, bill = [pool_day.day for pool_day in state.daily_usage.days], cluster.bill
    if not baseline(state, days):
        # Late reports can fill it until the pool has settled.
        settled = any(day_of(load.at).date() >= starts(state)[0] for load in cluster.history.loads)
        return _NO_BASELINE if settled or out_of_time else None
    if bill is None or cluster.bill_warning:
        return (cluster.bill_warning or _NO_BILL) if out_of_time else None
    whole, last_start = billed.covers(bill, days), starts(state)[-1]
    wanted = whole.intersection(baseline(state, days))
    measured: Measurement | None = None
    why = _NO_REPORTS
    for start in starts(state):
        reported = pairs_from(start, state, days)
        pairs = [pair for pair in reported if whole.issuperset(pair)]
        if not out_of_time and (not pairs or len(pairs) < len(wanted)):
            return None
        if not pairs:
            why = _NOT_BILLED if reported else why
            continue
        result = _compared(prediction, state.daily_usage, pairs, bill, cluster, on_bill)
        if isinstance(result, str):
            why = result
            continue
        measured = replace(result, old_nodes_ran=state.keeps_old_nodes or start < last_start)
        # A shortfall is not the last word while old nodes are still to be replaced.
        if not measured.falls_short_of(state.predicted(prediction)):
            break
    if measured:
        return measured
    return why if out_of_time or why == _NO_LOAD else None


def _compared(
    prediction: Prediction,
    daily_usage: DailyUsage,
    pairs: Pairs,
    bill: BillSummary,
    cluster: Cluster,
    on_bill: OtherChanges,
) -> Measurement | str:
    """Measure the saving over the pairs of days, or say why it cannot be measured."""
    if prediction.currency not in (None, bill.currency):
        return f"The bill is now in {code(bill.currency)}, and the prediction was not."
    by_day = {pool_day.day: pool_day for pool_day in daily_usage.days}
    before, after = ([by_day[day] for day in sorted(side)] for side in zip(*pairs, strict=True))
    load = _load_ratio(before, at_old_requests(after, prediction, cluster), cluster)
    if load is None:
        return _NO_LOAD
    old, new = (billed.valued(daily_usage, side, bill, cluster) for side in (before, after))
    families = {*old.on_demand, *new.on_demand}
    committed = billed.is_committed(bill, {day for pair in pairs for day in pair}, families)
    spend = None
    if not committed:
        spend = billed.attributed(prediction, daily_usage, before + after, bill, cluster)
    if spend is None and (unpriced := old.unpriced | new.unpriced):
        return f"The bill has no rate for the pool's nodes of type {names(unpriced)}."
    to_month = Decimal(HOURS_A_MONTH) / (24 * len(pairs))

    def period(days: Sequence[PoolDay], value: billed.Valued) -> Period:
        cost = sum(spend.by_day.get(day.day, _ZERO) for day in days) if spend else value.nodes
        monthly, fees = cents((cost + value.fees) * to_month), cents(value.fees * to_month)
        return Period(days[0].day, days[-1].day, monthly, fees)

    ratio, growth, resource = load
    was = period(before, old)
    source: SpendSource = "commitments" if committed else "rates"
    measurement = Measurement(
        source=spend.source if spend else source,
        days=len(pairs),
        before=was,
        after=period(after, new),
        load_ratio=round(ratio, 4),
        load_resource=resource,
        old_pool_monthly=cents(was.monthly * growth),
    )
    if not committed:
        return measurement
    commitments = billed.commitments_on(bill, [day.day for day in before])
    ran = {key: old.on_demand.get(key, _ZERO) * to_month for key in families}
    removed = {key: ran[key] - new.on_demand.get(key, _ZERO) * to_month for key in families}
    measurement = replace(measurement, freed=as_freed(removed))
    stranded = stranded_by(measurement, pairs, on_bill, bill)
    # With less load, the old pool would have stranded some too.
    anyway = commitments.stranded({key: cost * (1 - growth) for key, cost in ran.items()})
    return replace(
        measurement, raw_stranded=cents(stranded), stranded=cents(max(stranded - anyway, _ZERO))
    )


def _load_ratio(
    before: Sequence[PoolDay], after: Sequence[PoolDay], cluster: Cluster
) -> tuple[Decimal, Decimal, Literal["cpu", "memory"]] | None:
    """Return the factors by which the requests changed, and by which the old pool would have.

    Growth first fills the room that the old nodes had to spare.
    """
    cpu = memory = _ZERO
    for node in (node for day in before for node in day.nodes):
        if instance := cluster.catalogue.get(node.instance_type):
            cpu += instance.vcpus * 1000 * node.hours / 24
            memory += instance.memory_mib * MIB * node.hours / 24
    if not (cpu and memory):
        return None

    def shares(days: Sequence[PoolDay]) -> tuple[Decimal, Decimal]:
        cpu_share = sum(day.cpu_millis for day in days) / cpu
        return cpu_share, sum(day.memory_bytes for day in days) / memory

    old, new = shares(before), shares(after)
    if not max(old):
        return None
    ratio = max(new) / max(old)
    growth = min(ratio, max(max(new) / _FULL, Decimal(1)))
    return ratio, growth, "cpu" if new[0] >= new[1] else "memory"

"""What commitments left unused on each day that the bill has usage for. No I/O.

An open month already holds the fees of the hours to come, with nothing used.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from datetime import date, timedelta
from decimal import Decimal

from bot.billing import ec2
from bot.billing.charges import Charge
from bot.model.bill import Commitment, UnusedCommitment

Scope = tuple[Commitment, str, str]  # with its region and family, blank where it has none

_ZERO = Decimal(0)
_HOUR_SECONDS = 3600


def unused_by_day(
    fees: Sequence[Charge], instances: Sequence[Charge], is_hourly: bool
) -> Iterator[UnusedCommitment]:
    if not instances:
        return
    last_day, last_hour = max((_days(row)[-1], row.hour) for row in instances)
    used = _used(instances, fees) if any(fee.days > 1 for fee in fees) else {}
    by_day: dict[tuple[Scope, date], Decimal] = defaultdict(Decimal)
    by_hour: dict[tuple[Scope, date], list[Decimal]] = defaultdict(lambda: [_ZERO] * 24)
    for scope, rows in _by_scope(fees).items():
        for fee in (row for row in rows if row.days == 1):
            if not is_hourly or fee.longest_seconds > _HOUR_SECONDS:
                by_day[scope, fee.day] += fee.amortized_cost
            elif (fee.day, fee.hour) <= (last_day, last_hour):
                by_day[scope, fee.day] += fee.amortized_cost
                by_hour[scope, fee.day][fee.hour] += fee.amortized_cost
        if long_fees := [row for row in rows if row.days > 1]:
            for day, cost in _shared_out(long_fees, used.get(scope, {}), last_day).items():
                by_day[scope, day] += cost
    for (scope, day), cost in sorted(by_day.items()):
        if cost > 0 and day <= last_day:
            hours = by_hour[scope, day]
            yield UnusedCommitment(*scope, cost, day, tuple(hours) if sum(hours) == cost else ())


def commitment_of(row: Charge) -> Commitment | None:
    return "reserved" if row.cover == "reserved" else ec2.plan(row.usage_type, row.offering)


def covering(
    instances: Sequence[Charge], fees: Sequence[Charge]
) -> Iterator[tuple[Charge, Commitment]]:
    """Yield the covered hours, each with the kind of its commitment."""
    # FOCUS tells a plan's kind on its fee rows only.
    kinds = ((row.commitment_id, commitment_of(row)) for row in fees if row.commitment_id)
    plans = {plan: kind for plan, kind in kinds if kind in ("instance_plan", "compute_plan")}
    for row in instances:
        if row.cover != "on_demand":
            yield row, plans.get(row.commitment_id) or commitment_of(row) or "savings_plan"


def _by_scope(fees: Sequence[Charge]) -> dict[Scope, list[Charge]]:
    scopes: dict[Scope, list[Charge]] = defaultdict(list)
    for fee in fees:
        if commitment := commitment_of(fee):
            scopes[_scope(commitment, fee)].append(fee)
    return scopes


def _shared_out(
    fees: Sequence[Charge], used: Mapping[date, Decimal], last_day: date
) -> dict[date, Decimal]:
    """Share the unused part of fees that span days, by what each day owed and did not use.

    The rows may count the days to come as unused, or may not. Those days get none either way.
    """
    unused = sum((fee.amortized_cost for fee in fees), _ZERO)
    owed: dict[date, Decimal] = defaultdict(Decimal)
    for fee in fees:
        for day in _days(fee):
            owed[day] += fee.unblended_cost / fee.days
    # A bill may not tell the prepaid part, but all that was used or unused was owed.
    untold = max(unused + sum(used.values()) - sum(owed.values()), _ZERO) / len(owed)
    gaps = {
        day: max(cost + untold - used.get(day, _ZERO), _ZERO)
        for day, cost in owed.items()
        if day <= last_day
    }
    total = sum(gaps.values(), _ZERO)
    if total <= 0:
        return {}
    # Gaps overstate it where another account's usage, which is not on this bill, took up the rest.
    scale = min(unused / total, Decimal(1))
    shares = {day: round(gap * scale, 10) for day, gap in gaps.items()}
    widest = max(shares, key=shares.__getitem__)
    shares[widest] += round(total * scale, 10) - sum(shares.values())  # what rounding left
    return shares


def _used(instances: Sequence[Charge], fees: Sequence[Charge]) -> dict[Scope, dict[date, Decimal]]:
    used: dict[Scope, dict[date, Decimal]] = defaultdict(lambda: defaultdict(Decimal))
    for row, commitment in covering(instances, fees):
        for day in _days(row):
            used[_scope(commitment, row)][day] += row.amortized_cost / row.days
    return used


def _scope(commitment: Commitment, row: Charge) -> Scope:
    if commitment in ("reserved", "instance_plan"):
        return commitment, row.region, ec2.family(row.usage_type.partition(":")[2])
    return commitment, "", ""


def _days(row: Charge) -> list[date]:
    return [row.day + timedelta(days=offset) for offset in range(row.days)]

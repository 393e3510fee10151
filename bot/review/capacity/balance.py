"""How pools buy their capacity, and which hours could be bought another way."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime, timedelta
from decimal import Decimal
from itertools import accumulate
from typing import get_args

from msgspec.structs import replace

from bot.model.capacity import Balance, CapacityShare, OnDemandBaseline, SpotMove
from bot.model.duration import DAY, HOUR
from bot.model.history import REVIEW_WINDOW, NodeLife
from bot.model.nodes import CapacityType
from bot.model.record import Record
from bot.model.review import Opportunity
from bot.model.text import money, names
from bot.pricing.prices import HOURS_A_MONTH, cents
from bot.scheduling.launcher import Offering
from bot.simulation.cluster import Cluster
from bot.simulation.interruptions import interruptions_in, interruptions_of
from bot.simulation.once import once_per_cluster
from bot.simulation.pool import Pool
from bot.simulation.spot_fit import why_not_spot
from bot.simulation.window import Window, window_of

_SECOND = timedelta(seconds=1)

_Scope = tuple[str | None, str | None]  # a region, and one family or all


class Coverage:
    """The share of On-Demand hours that commitments covered in the bill's last week.

    Which node a commitment lands on is an accident, so nodes take the share of their family.
    """

    def __init__(self, cluster: Cluster) -> None:
        months = cluster.bill.months if cluster.bill else ()
        newest = max(months, key=lambda month: month.month, default=None)
        unused = cluster.bill.unused_in(newest) if cluster.bill and newest else ()
        self.unused = sum((commitment.cost for commitment in unused), Decimal(0))
        self._all: dict[_Scope, Decimal] = defaultdict(Decimal)
        self._covered: dict[_Scope, Decimal] = defaultdict(Decimal)
        rows = [row for month in months for row in month.usage]
        days = set(sorted({row.day for row in rows})[-REVIEW_WINDOW.days :])
        for row in rows:
            instance = cluster.catalogue.get(row.instance_type)
            if instance and row.day in days and row.purchase != "spot":
                vcpu_hours = row.hours * instance.vcpus
                for scope in ((row.region, instance.family), (row.region, None)):
                    self._all[scope] += vcpu_hours
                    if row.purchase != "on_demand":
                        self._covered[scope] += vcpu_hours

    def share(self, region: str | None, family: str) -> Decimal | None:
        """Return the family's covered share, or the region's if the family is not on the bill."""
        billed = (scope for scope in ((region, family), (region, None)) if self._all.get(scope))
        return next((self._covered[scope] / self._all[scope] for scope in billed), None)


coverage_of = once_per_cluster(Coverage)


class _OnDemandHours(Record):
    """A pool's On-Demand hours of one instance type."""

    instance_type: str
    hours: Decimal
    vcpu_hours: Decimal
    on_demand_rate: Decimal | None
    covered: Decimal | None  # a share


def balance_of(pool: Pool) -> Balance:
    """Return the pool's hours. `with_spot_lever` then gives them the saving."""
    window = window_of(pool.cluster)
    start, lives = window.known_since, window.lives_of(pool)
    on_demand = [life for life in lives if life.capacity_type == "on-demand"]
    usage = list(_usage(pool, on_demand, start))
    hours, held_back = _hours(window.end - start), why_not_spot(pool)
    coverage = _mean((row.covered, row.vcpu_hours) for row in usage)
    why_no_saving = _why_unpriced(pool.cluster, usage) or "The `spot` lever finds no saving here."
    return Balance(
        pool=pool.name,
        window_hours=_figure(hours),
        mix=_mix(lives, start),
        coverage=None if coverage is None else _figure(coverage, 4),
        held_back=held_back,
        interruptions_per_node_day=interruptions_of(pool).per_node_day,
        to_spot=SpotMove(_figure(sum(row.hours for row in usage)), None, None, why_no_saving),
        baseline=_baseline(pool.cluster, _fewest_vcpus(on_demand, window), usage, coverage),
        notes=tuple(_notes(pool.cluster, coverage)),
    )


def with_spot_lever(balance: Balance, entries: Sequence[Opportunity], gross: Decimal) -> Balance:
    """Take the Spot saving from the pool's entries of that lever. `gross` is before commitments."""
    is_unsafe = any(note.code == "spot-unsafe" for entry in entries for note in entry.notes)
    if balance.held_back and (is_unsafe or not entries):
        return replace(balance, to_spot=SpotMove(0.0, None, None, "The pool stays off Spot."))
    if not entries:
        return balance
    net = sum((entry.monthly_saving or Decimal(0) for entry in entries), Decimal(0))
    move = SpotMove(balance.to_spot.node_hours, cents(max(gross, net)), net, None)
    return replace(balance, held_back=None, to_spot=move)  # its pins keep the rest on On-Demand


def balance_in(cluster: Cluster, pool_balances: Sequence[Balance]) -> Balance:
    """Add up the pools. A sum leaves out the pools that have no figure, and names them."""
    window = window_of(cluster)
    moving = [balance for balance in pool_balances if balance.to_spot.node_hours]
    steady = [balance for balance in pool_balances if balance.baseline.vcpus]
    moves, baselines = (
        [balance.to_spot for balance in moving],
        [balance.baseline for balance in steady],
    )
    shares = [share for balance in pool_balances for share in balance.mix]
    coverage = _mean(
        (Decimal(str(balance.coverage)), Decimal(str(share.vcpu_hours)))
        for balance in pool_balances
        for share in balance.mix
        if share.capacity_type == "on-demand" and balance.coverage is not None
    )
    saving = _total([move.monthly_saving for move in moves])
    cost = _total([baseline.uncovered_monthly_cost for baseline in baselines])
    uncovered = [
        baseline.uncovered_vcpus for baseline in baselines if baseline.uncovered_vcpus is not None
    ]
    notes = list(_notes(cluster, coverage))
    if saving is not None and (
        left := [balance.pool for balance in moving if balance.to_spot.why_no_saving]
    ):
        notes.append(f"The Spot saving leaves out {names(left)}, where none was found.")
    if cost is not None and (
        left := [balance.pool for balance in steady if balance.baseline.why_no_cost]
    ):
        notes.append(f"The baseline's cost leaves out {names(left)}, for want of a rate.")
    return Balance(
        pool=None,
        window_hours=_figure(_hours(window.end - window.known_since)),
        mix=_added(shares),
        coverage=None if coverage is None else _figure(coverage, 4),
        held_back=None,
        interruptions_per_node_day=interruptions_in(cluster).per_node_day,
        to_spot=SpotMove(
            _figure(sum(move.node_hours for move in moves)),
            saving,
            _total([move.uncovered_monthly_saving for move in moves]),
            moves[0].why_no_saving if saving is None else None,
        ),
        baseline=OnDemandBaseline(
            _figure(sum(baseline.vcpus for baseline in baselines)),
            _figure(sum(uncovered)) if uncovered or not baselines else None,
            cost,
            baselines[0].why_no_cost if cost is None else None,
        ),
        notes=tuple(notes),
    )


def _usage(pool: Pool, lives: Iterable[NodeLife], start: datetime) -> Iterator[_OnDemandHours]:
    cluster = pool.cluster
    nodes = [host.node for host in pool.hosts[:1]] or cluster.report.nodes
    region = nodes[0].region if nodes else None
    spans: dict[tuple[str, int], timedelta] = defaultdict(timedelta)
    for life in lives:
        spans[life.instance_type or "unknown", life.vcpus] += _ran(life, start)
    for (name, vcpus), span in sorted(spans.items()):
        instance = cluster.catalogue.get(name)
        on_demand = pool.rate(Offering(instance, "on-demand")) if instance else None
        if span:
            yield _OnDemandHours(
                instance_type=name,
                hours=_hours(span),
                vcpu_hours=_hours(span) * vcpus,
                on_demand_rate=on_demand.hourly if on_demand else None,
                covered=coverage_of(cluster).share(region, name.partition(".")[0]),
            )


def _baseline(
    cluster: Cluster, vcpus: Decimal, usage: Sequence[_OnDemandHours], coverage: Decimal | None
) -> OnDemandBaseline:
    if not vcpus:
        return OnDemandBaseline(0.0, 0.0, cents(Decimal(0)), None)
    why = _why_unpriced(cluster, usage)
    if coverage is None:
        why = why or "The bill's last week has no On-Demand hours in this region to tell coverage."
        return OnDemandBaseline(_figure(vcpus), None, None, why)
    uncovered = vcpus * (1 - coverage)
    cost = sum(row.hours * row.on_demand_rate for row in usage if row.on_demand_rate)
    monthly = uncovered * HOURS_A_MONTH * cost / sum(row.vcpu_hours for row in usage)
    return OnDemandBaseline(
        _figure(vcpus), _figure(uncovered), None if why else cents(monthly), why
    )


def _why_unpriced(cluster: Cluster, usage: Iterable[_OnDemandHours]) -> str | None:
    if not cluster.has_prices:
        return "There is no bill."
    unpriced = [row.instance_type for row in usage if row.on_demand_rate is None]
    return f"The bill has no On-Demand rate for {names(unpriced)}." if unpriced else None


def _fewest_vcpus(lives: Iterable[NodeLife], window: Window) -> Decimal:
    """Return the fewest vCPUs of any whole hour. A node counts for the part that it ran."""
    hours = (window.end - window.known_since) // HOUR
    start = window.end - hours * HOUR
    steps, parts = [0] * (hours + 1), [0] * (hours + 1)  # in vCPU-seconds
    for life in lives:
        for moment, change in ((life.started_at, life.vcpus), (life.seen_at, -life.vcpus)):
            hour, seconds = divmod((min(max(moment, start), window.end) - start) // _SECOND, 3600)
            steps[hour] += change * 3600
            parts[hour] -= change * seconds
    ran = [level + part for level, part in zip(accumulate(steps), parts, strict=True)]
    return Decimal(max(min(ran[:hours], default=0), 0)) / 3600


def _mix(lives: Iterable[NodeLife], start: datetime) -> tuple[CapacityShare, ...]:
    spans = ((life, _ran(life, start) / HOUR) for life in lives)
    return _added([CapacityShare(life.capacity_type, ran, ran * life.vcpus) for life, ran in spans])


def _added(shares: Sequence[CapacityShare]) -> tuple[CapacityShare, ...]:
    totals = []
    for capacity_type in get_args(CapacityType):
        same = [
            share for share in shares if share.capacity_type == capacity_type and share.node_hours
        ]
        if same:
            node_hours = sum(share.node_hours for share in same)
            vcpu_hours = sum(share.vcpu_hours for share in same)
            totals.append(CapacityShare(capacity_type, _figure(node_hours), _figure(vcpu_hours)))
    return tuple(totals)


def _notes(cluster: Cluster, coverage: Decimal | None) -> Iterator[str]:
    window = window_of(cluster)
    if window.end - window.reports[0] < DAY:
        yield (
            "With less than a day of reports, only today's nodes are known, each since its "
            "creation. Nodes that they replaced are missing, so hours and baseline may be low."
        )
    if coverage:
        yield (
            f"Reserved Instances and Savings Plans cover {coverage:.0%} of the On-Demand hours. "
            "They are owed whether used or not, so moving covered hours to Spot strands them."
        )
    if unused := coverage_of(cluster).unused:
        yield (
            f"The bill's newest month has {money(unused, cluster.currency)} of unused commitment. "
            "Use that up before you commit more or move hours to Spot."
        )


def _ran(life: NodeLife, since: datetime) -> timedelta:
    return max(life.seen_at - max(life.started_at, since), timedelta())


def _hours(span: timedelta) -> Decimal:
    return Decimal(span // _SECOND) / 3600


def _figure(number: Decimal | float, places: int = 1) -> float:
    return round(float(number), places)


def _mean(weighted: Iterable[tuple[Decimal | None, Decimal]]) -> Decimal | None:
    """Return the weighted mean, or None when any part is unknown."""
    pairs = list(weighted)
    known = [value * weight for value, weight in pairs if value is not None]
    weights = sum(weight for _, weight in pairs)
    return sum(known, Decimal(0)) / weights if weights and len(known) == len(pairs) else None


def _total(amounts: Sequence[Decimal | None]) -> Decimal | None:
    """Return the sum of the known amounts, or None when all are unknown."""
    known = [amount for amount in amounts if amount is not None]
    return cents(sum(known, Decimal(0))) if known or not amounts else None

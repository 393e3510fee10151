"""Weeks of reports and bills around a merge, where the true saving is known.

Days count from midnight of the day of the merge. By default four nodes at $146 a month become two.
"""

from collections import defaultdict
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from functools import cache

import msgspec
from msgspec.structs import replace

from bot.follow_up import OtherChanges, follow
from bot.model.bill import (
    BillMonth,
    BillSummary,
    CoveredSpend,
    InstanceSpend,
    PoolSpend,
    UncoveredSpend,
)
from bot.model.changes import POLICY, Change, apply_changes
from bot.model.containers import ContainerRestarts
from bot.model.history import History, merged
from bot.model.pods import Owner, Pod
from bot.model.predictions import FollowUp, Prediction
from bot.model.quantity import GIB
from bot.model.report import ClusterReport, Event
from bot.model.resources import Resources
from bot.model.settings import Settings
from bot.simulation.cluster import Cluster
from tests.support import objects
from tests.support.reviews import RATES, usage

ZERO = datetime(2026, 9, 24, tzinfo=UTC)  # so that the days to compare span two months
MERGE, EVER = 0.4, 999
CONSOLIDATE = Change(POLICY, "WhenEmpty", "WhenEmptyOrUnderutilized")
WIDEN = Change(objects.SIZE, ("xlarge",), ("xlarge", "large"))
OFFER = Prediction("general", "nodepool", (CONSOLIDATE,), Decimal(292), "USD", "Revert the merge.")
KINDS = ("Node", "Pod", "NodePool", "Event")


def at(day):
    return ZERO + timedelta(days=day)


@dataclass(frozen=True)
class Run:
    """Alike nodes, each with one pod."""

    number: int
    start: float = -9
    end: float = EVER
    instance_type: str = "m6i.xlarge"
    cpu: float = 1
    memory: float = 1
    spot: bool = False
    group: str | None = None

    @property
    def rate(self):
        return Decimal(RATES[self.instance_type]) / (4 if self.spot else 1)


def halved(day=1, load=1):
    return [Run(4, end=day), Run(2 * load, start=day, cpu=2)]


@cache
def _node(name, run):
    built = (
        objects.group_node(name, run.instance_type, group=run.group, spot=run.spot)
        if run.group
        else objects.node(
            name, run.instance_type, capacity_type="spot" if run.spot else "on-demand"
        )
    )
    return replace(objects.report(built).nodes[0], created_at=at(run.start))


@cache
def _node_pool():
    built = objects.node_pool(requirements={objects.SIZE: ["xlarge"]}, policy="WhenEmpty")
    return objects.report(built).node_pools[0]


@dataclass
class Timeline:
    runs: list = field(default_factory=halved)
    prediction: Prediction = OFFER
    live: tuple = (0.5, EVER)
    deployed: tuple | None = None  # the changes, where they are not the offer's
    expire_after: str = "720h"
    deleted: float = EVER
    down: tuple = (EVER, EVER)  # no reports and no reviews
    silent: float = EVER  # no reports from then on, but reviews
    first_report: float = -8
    hours_apart: int = 6
    kinds: object = lambda day: KINDS
    pending: object = lambda day: 0
    interruptions: tuple = ()  # days
    restarts: object = lambda day: None  # minutes since each last ended, and if for its memory
    elsewhere: tuple = ()  # other clusters' measurements
    lag: float | None = 0  # None for no bill
    ids: bool = True
    tag: str | None = None  # the cluster's, on a bill with pool tags
    plan: Decimal | None = None  # the On-Demand value that a Savings Plan covers in a day
    price: object = lambda day, billed_on: 1
    edit_bill: object = lambda bill: bill
    settings: Settings = field(default_factory=Settings)

    def __post_init__(self):
        self.state, self.history, self.stages = FollowUp(at(MERGE)), History(), {}
        self._day = self.first_report

    def until(self, last):
        """Reviews daily at noon."""
        while (day := self._day) <= last:
            self._day = round(day * 24 + self.hours_apart) / 24
            if self.down[0] <= day < self.down[1]:
                continue
            if day < self.silent:
                self.newest = self.report(day)
                self.history = merged([self.history, History.of([self.newest])])
            if day > MERGE and day % 1 == 0.5 and self.state.is_watched:
                self.review(day)
        return self.state

    def review(self, day):
        cluster = Cluster(self.newest, self.history, self.bill(day), self.settings, at(day))
        elsewhere = OtherChanges(self.elsewhere)
        [state] = follow([(self.prediction, self.state)], cluster, elsewhere)
        self.state = msgspec.json.decode(msgspec.json.encode(state), type=FollowUp)
        assert follow([(self.prediction, self.state)], cluster, elsewhere) == [state]
        self.stages.setdefault(state.stage, day)

    def nodes(self):
        for index, run in enumerate(self.runs):
            yield from ((_node(f"n{index}-{n}", run), run) for n in range(run.number))

    def report(self, day):
        since, kinds, pool = day - self.hours_apart / 24, self.kinds(day), _node_pool()
        running = [(node, run) for node, run in self.nodes() if run.start <= day < run.end]
        pods = [
            Pod("shop", n.name, Resources(int(r.cpu * 1000), int(r.memory * GIB), 1), n.name)
            for n, r in running
        ]
        pods += [
            Pod("shop", f"waits-{n}", Resources(), created_at=at(day - 0.01))
            for n in range(self.pending(day))
        ]
        spec = replace(pool.spec, expire_after=self.expire_after)
        if self.prediction.kind == "nodepool" and self.live[0] <= day < self.live[1]:
            spec = apply_changes(spec, self.deployed or self.prediction.changes)
        has_pool = "NodePool" in kinds and day < self.deleted
        return ClusterReport(
            taken_at=at(day),
            cluster="prod",
            kinds=kinds,
            agent_version="1",
            nodes=tuple(node for node, _ in running if "Node" in kinds),
            pods=tuple(pods) if "Pod" in kinds else (),
            node_pools=(replace(pool, spec=spec),) if has_pool else (),
            restarts=self._restarts(day, running),
            departed=tuple(
                replace(node, deleted_at=at(run.end))
                for node, run in self.nodes()
                if since < run.end <= day
            ),
            events=tuple(
                Event(
                    "SpotInterrupted",
                    "Node",
                    f"s{when}",
                    "",
                    at(when),
                    at(when),
                    1,
                    f"s{when}",
                    "general",
                )
                for when in self.interruptions
                if since < when <= day
            ),
        )

    def _restarts(self, day, running):
        if (ended := self.restarts(day)) is None:
            return None
        where = ("shop", Owner("Deployment", "web"), "web-0", "main", running[0][0].name, 1)
        return tuple(
            ContainerRestarts(*where, is_oom, at(day) - timedelta(minutes=minutes))
            for minutes, is_oom in ended
        )

    def bill(self, today):
        """Its last two days are half reported."""
        if self.lag is None:
            return None
        months, last = defaultdict(lambda: defaultdict(list)), int((today - self.lag) // 1)
        for day in range(-9, last + 1):
            rows = months[at(day).date().replace(day=1)]
            self._bill_day(rows, day, today, Decimal("0.5") if day > last - 2 else 1)
        built = (
            BillMonth(first, **{field: tuple(rows) for field, rows in tables.items()})
            for first, tables in months.items()
        )
        return self.edit_bill(BillSummary("USD", tuple(built)))

    def _bill_day(self, rows, day, today, share):
        date, on_demand = at(day).date(), Decimal(0)
        rows["usage"].append(replace(usage("t3.micro", "0.01"), day=date))
        for node, run in self.nodes():
            hours = round(Decimal(min(run.end, day + 1) - max(run.start, day)) * 24, 3) * share
            if hours <= 0:
                continue
            rate, purchase = run.rate * self.price(day, today), "spot" if run.spot else "on_demand"
            row = usage(run.instance_type, rate, purchase, hours=hours)
            rows["usage"].append(replace(row, day=date))
            on_demand += 0 if run.spot else hours * rate
            paid = hours * rate * (Decimal("0.6") if self.plan else 1)
            if self.ids:
                rows["spend"].append(InstanceSpend(date, node.instance_id, hours, paid))
            if self.tag is not None:
                rows["pools"].append(PoolSpend(date, self.tag, node.pool, purchase, hours, paid))
        if self.plan:
            covered = min(self.plan, on_demand)
            rows["covered"].append(CoveredSpend(date, "us-east-1", "m6i", "compute_plan", covered))
            rows["uncovered"].append(UncoveredSpend(date, "us-east-1", "m6i", on_demand - covered))

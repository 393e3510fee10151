"""Small clusters, their agents, and people who give commands."""

import asyncio
import itertools
import json
import threading
import time
from collections import defaultdict, deque
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from http.client import HTTPException

from msgspec.structs import replace
from ruamel.yaml import YAML

from bot.model import wire
from bot.model.bill import BillMonth, BillSummary
from bot.model.report import ClusterReport
from bot.server.http.intake import add_history, check_report
from bot.store.database import open_database, postgres_url
from bot.store.store import Store
from tests.support import objects
from tests.support.bot import POOLS, SETTINGS, idle_pool, manifests
from tests.support.reviews import RATES, usage
from tests.support.server import eventually, holder, taken

MOST_IN_A_REPOSITORY = 100  # as many as can have a pull request open
_FAILING = "canary"
# The failing cluster is a stage of its own, so all the others of its repository could wait for it.
_SETTINGS = json.dumps(
    {
        "rollout": {"stages": [[_FAILING]]},
        "pull_requests": dict.fromkeys(("max_open", "max_new_per_day"), MOST_IN_A_REPOSITORY),
    }
)


@dataclass
class Cluster:
    name: str  # and that of its one pool, which could be cheaper
    repository: object
    report: ClusterReport
    whole_report: ClusterReport | None = None  # while `report` has a gap

    @property
    def pulls(self):
        ours = f"nodeopt/{self.name}/"
        return [pull for pull in self.repository.pull_requests if pull.branch.startswith(ours)]

    @property
    def dashboards(self):
        return [issue for issue in self.repository.issues if self.name in issue.title]


def small_cluster(name):
    pool = YAML(typ="safe").load(manifests(name))
    return objects.report(objects.pdb("nothing"), idle_pool(pool))


def with_a_gap(report):
    """Read as news, it would close the pull request: the pool has no nodes left."""
    kinds = tuple(kind for kind in report.kinds if kind != "PodDisruptionBudget")
    return replace(report, kinds=kinds, disruption_budgets=(), nodes=(), pods=())


def todays_bill(times=1):
    today = datetime.now(UTC).date()
    rows = (replace(usage(name, Decimal(rate) * times), day=today) for name, rate in RATES.items())
    return BillSummary("USD", (BillMonth(today.replace(day=1), tuple(rows)),))


class Estate:
    """All clusters are on one bill, and those of a repository have their pools in one file."""

    def __init__(self, github, size, repositories, chance):
        self.github = github
        self.clusters = []  # without the failing one
        self.acknowledged = []  # each report's cluster and time
        self.commands = []
        self.partial_bills = []  # the status that each was answered with
        self._chance = chance
        self._joined = []
        self._unsent = deque([("main", todays_bill())])
        self._turns = itertools.count()
        names = [f"shop-{index:03}" for index in range(size)]
        # Each has its own installation, or most time would go on keeping to GitHub's write limit.
        for start in range(repositories):
            group = names[start::repositories]
            files = {POOLS: manifests(*group, _FAILING), SETTINGS: _SETTINGS}
            repository = github.create_repository(f"org-{start}/infra", files)
            repository.open_issue()
            self.clusters += [Cluster(name, repository, small_cluster(name)) for name in group]
        self.failing = Cluster(_FAILING, self.clusters[0].repository, small_cluster(_FAILING))

    @property
    def config(self):
        bound = {cluster.name: [cluster.repository.full_name] for cluster in self.clusters}
        bound[_FAILING] = [self.failing.repository.full_name, "org-0/deleted"]
        clusters = {
            name: holder(name, bill="main", repositories=repositories)
            for name, repositories in bound.items()
        }
        return {
            "clusters": clusters,
            "bills": {"main": holder("main")},
            "reports": {"min_history_hours": 0},
        }

    @property
    def behind(self):
        return sum(not cluster.pulls for cluster in self._joined if cluster is not self.failing)

    @property
    def fleets(self):
        """Each repository that has several clusters, with those."""
        by_repository = defaultdict(list)
        for cluster in (*self.clusters, self.failing):
            by_repository[cluster.repository.id].append(cluster)
        return [(fleet[0].repository, fleet) for fleet in by_repository.values() if fleet[1:]]

    def join(self, cluster):
        self._unsent.append((cluster.name, taken(cluster.report)))
        self._joined.append(cluster)

    def raise_prices(self):
        self._unsent.append(("main", todays_bill(times=2)))

    def command(self):
        """GitHub delivers it once. If that fails, the server has to ask for it."""
        cluster = self._chance.choice(self._joined)
        place, words = self._chance.choice(
            [
                (cluster.pulls, "recheck"),
                (cluster.dashboards, "recheck"),
                (cluster.pulls, f"explain {cluster.name}-0"),
            ]
        )
        if not place:
            place, words = cluster.repository.issues, "help"
        self._comment(place[0], words)

    def drop_a_kind(self):
        """From the reports of a cluster with a pull request, until `restore_kinds`."""
        cluster = self._chance.choice([cluster for cluster in self._joined if cluster.pulls])
        cluster.whole_report, cluster.report = cluster.report, with_a_gap(cluster.report)
        self._unsent.append((cluster.name, report := taken(cluster.report)))
        eventually(lambda: (cluster.name, report.taken_at) in self.acknowledged)
        self._comment(cluster.pulls[0], "recheck")

    def restore_kinds(self):
        for cluster in self._joined:
            if cluster.whole_report:
                cluster.report, cluster.whole_report = cluster.whole_report, None
                self._unsent.append((cluster.name, taken(cluster.report)))

    def push_a_partial_bill(self):
        """One chunk of the month, with a single instance type."""
        [month] = todays_bill().months
        self._unsent.append(("chunk", BillSummary("USD", (replace(month, usage=month.usage[:1]),))))

    def skew_the_clock(self, database):
        """Store a report as a replica does whose clock is a month ahead."""
        cluster, ahead = self._chance.choice(self._joined), datetime.now(UTC) + timedelta(days=30)
        checked = check_report(wire.encode(replace(cluster.report, taken_at=ahead)), ahead)

        async def added(stored):
            return add_history(stored, checked.history, ahead)

        async def push(store):
            await store.add_report(cluster.name, ahead, checked.body, ahead)
            await store.update_history(cluster.name, added)

        with open_database(postgres_url(database, "The database")) as engine:
            asyncio.run(push(Store(engine)))

    def _comment(self, thread, words):
        self.commands.append(command := thread.comment(f"/nodeopt {words}"))
        delivery = self.github.delivery(command)
        if server := self._next_replica():
            with suppress(OSError, HTTPException):
                delivery.send(f"{server.url}/webhooks/github")
        else:
            self.github.lose(delivery)

    @contextmanager
    def pushing_to(self, replicas, seconds_apart):
        """As an agent does: the same document again, until it is acknowledged."""
        self._replicas, is_over = replicas, threading.Event()

        def push():
            for turn in itertools.count():
                if not self._unsent and self._joined:
                    cluster = self._joined[turn % len(self._joined)]
                    self._unsent.append((cluster.name, taken(cluster.report)))
                while self._unsent and self._push(*self._unsent[0]):
                    self._unsent.popleft()
                if is_over.is_set() and not self._unsent:
                    return
                time.sleep(seconds_apart)

        agents = threading.Thread(target=push, daemon=True)
        agents.start()
        try:
            yield
        finally:
            is_over.set()
        eventually(lambda: not agents.is_alive(), lambda: "A push was never acknowledged.")

    def _next_replica(self):
        up = self._replicas.up
        return up[next(self._turns) % len(up)] if up else None

    def _push(self, name, document):
        is_report = isinstance(document, ClusterReport)
        if server := self._next_replica():
            with suppress(OSError, HTTPException):
                if name == "chunk":
                    status, _ = server.push_bill("main", document)
                    self.partial_bills += [status] if status < 500 else []
                    return status < 500
                status, _ = (server.push_report if is_report else server.push_bill)(name, document)
                if status in (200, 201) and is_report:
                    self.acknowledged.append((name, document.taken_at))
                return status in (200, 201)
        return False

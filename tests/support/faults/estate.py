"""Small clusters, their agents, and people who give commands."""

import itertools
import threading
import time
from collections import deque
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from decimal import Decimal
from http.client import HTTPException

from msgspec.structs import replace
from ruamel.yaml import YAML

from bot.model.bill import BillMonth, BillSummary
from bot.model.report import ClusterReport
from tests.support import objects
from tests.support.bot import POOLS, idle_pool, manifests
from tests.support.reviews import RATES, usage
from tests.support.server import eventually, holder, taken

_CLUSTERS_IN_A_REPOSITORY = 4
_SECONDS_BETWEEN_PUSHES = 0.3


@dataclass
class Cluster:
    name: str  # and that of its one pool, which could be cheaper
    repository: object
    report: ClusterReport

    @property
    def pulls(self):
        ours = f"nodeopt/{self.name}/"
        return [pull for pull in self.repository.pull_requests if pull.branch.startswith(ours)]

    @property
    def dashboards(self):
        return [each for each in self.repository.issues if self.name in each.title]


def small_cluster(name):
    pool = YAML(typ="safe").load(manifests(name))
    return objects.report(objects.pdb("nothing"), idle_pool(pool))


def todays_bill(times=1):
    today = datetime.now(UTC).date()
    rows = (replace(usage(name, Decimal(rate) * times), day=today) for name, rate in RATES.items())
    return BillSummary("USD", (BillMonth(today.replace(day=1), tuple(rows)),))


class Estate:
    def __init__(self, github, size, chance):
        self.github = github
        self.clusters = []
        self.acknowledged = []  # each report's cluster and time
        self.commands = []
        self._chance = chance
        self._joined = []
        self._unsent = deque([("main", todays_bill())])
        self._turns = itertools.count()
        names = [f"shop-{index:03}" for index in range(size)]
        # Each has its own installation, or most time would go on keeping to GitHub's write limit.
        repositories = max(size // _CLUSTERS_IN_A_REPOSITORY, 2)
        for start in range(repositories):
            group = names[start::repositories]
            repository = github.create_repository(f"org-{start}/infra", {POOLS: manifests(*group)})
            repository.open_issue()
            self.clusters += [Cluster(name, repository, small_cluster(name)) for name in group]

    @property
    def config(self):
        clusters = {
            each.name: holder(each.name, bill="main", repositories=[each.repository.full_name])
            for each in self.clusters
        }
        return {
            "clusters": clusters,
            "bills": {"main": holder("main")},
            "reports": {"min_history_hours": 0},
        }

    @property
    def behind(self):
        return sum(not each.pulls for each in self._joined)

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
        self.commands.append(place[0].comment(f"/nodeopt {words}"))
        delivery = self.github.delivery(self.commands[-1])
        if server := self._next_replica():
            with suppress(OSError, HTTPException):
                delivery.send(f"{server.url}/webhooks/github")
        else:
            self.github.lose(delivery)

    @contextmanager
    def pushing_to(self, replicas):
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
                time.sleep(_SECONDS_BETWEEN_PUSHES)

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
                status, _ = (server.push_report if is_report else server.push_bill)(name, document)
                if status in (200, 201) and is_report:
                    self.acknowledged.append((name, document.taken_at))
                return status in (200, 201)
        return False

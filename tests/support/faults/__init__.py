"""Two real replicas on a real PostgreSQL, at work while things go wrong.

Clusters join during the first half of the faults, and the daily review meets the second. One more
cluster reports from the start, and its every review fails.
"""

import itertools
import random
import time
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from dbos import DBOSClient, DBOSPortableJSONSerializer

from tests.support.fake_github import FakeGitHub
from tests.support.faults.estate import Estate
from tests.support.faults.evidence import Evidence
from tests.support.faults.injector import ANSWERING, KINDS, OPENING, Injector
from tests.support.faults.replicas import Replicas

_MOST_BEHIND = 12  # clusters that wait for their pull request
_STEPS_BETWEEN_BAD_INPUTS = 10


@dataclass(frozen=True)
class Scale:
    clusters: int
    repositories: int
    faults: int
    seconds_apart: float  # at least
    takeover_seconds: int
    catch_up_seconds: int
    patience_seconds: int  # for the work to settle
    waits_for_the_clock: bool  # to start the daily job, which takes a minute or two
    seed: int = 1


@contextmanager
def trial(folder, postgres, scale, tell=lambda words: None):
    """The evidence, once the work has settled or patience has run out."""
    with ExitStack() as stack:
        github = stack.enter_context(FakeGitHub(folder / "github"))
        estate = Estate(github, scale.clusters, scale.repositories, random.Random(scale.seed))
        far_off = datetime.now(UTC) + timedelta(hours=12)
        config = estate.config | {
            "reviews": {"after_push_seconds": 0, "daily_at": f"{far_off:%H:%M}", "workers": 1},
            "jobs": {
                "retry_seconds": 1,
                "takeover_seconds": scale.takeover_seconds,
                "catch_up_seconds": scale.catch_up_seconds,
            },
        }
        database = postgres.new_database()
        replicas = stack.enter_context(Replicas(folder, config, github, database))
        injector = Injector(github, postgres, replicas, scale.seconds_apart, scale.seed)
        evidence = Evidence(database, estate, replicas, injector, far_off)
        with estate.pushing_to(replicas, scale.seconds_apart / 2):
            _Script(scale, evidence, tell).play()
        _wait(evidence.is_settled, scale.patience_seconds)
        replicas.stop()
        yield evidence


class _Script:
    def __init__(self, scale, evidence, tell):
        self._scale, self._evidence, self._tell = scale, evidence, tell
        self._estate, self._replicas = evidence.estate, evidence.replicas
        self._chance = random.Random(scale.seed)

    def play(self):
        scale, clusters = self._scale, self._estate.clusters
        kinds = list(itertools.islice(itertools.cycle(KINDS), scale.faults))
        self._chance.shuffle(kinds)
        half = scale.faults // 2
        self._estate.join(self._estate.failing)
        for step, kind in enumerate(kinds[:half]):
            self._step(kind, newcomers=clusters[step::half])
        # Or a cluster's first review could pass for its daily one.
        _wait(lambda: all(cluster.dashboards for cluster in clusters), scale.patience_seconds)
        self._estate.raise_prices()  # so that the daily review has something to write
        self._begin_the_day()
        for step, kind in enumerate(kinds[half:], start=half + 1):
            if (scale.faults - step) % _STEPS_BETWEEN_BAD_INPUTS == 0:
                self._spoil_the_input()
            self._step(kind, newcomers=[])

    def _spoil_the_input(self):
        """A partial bill, a report from the future, and a review of a report with a gap."""
        estate, evidence = self._estate, self._evidence
        _wait(lambda: self._replicas.up, self._scale.patience_seconds)
        estate.push_a_partial_bill()
        estate.skew_the_clock(evidence.database)
        gaps_before = evidence.logged_gaps()
        estate.drop_a_kind()
        # Not for the recheck's answer: the next fault could still cut that review short.
        _wait(lambda: evidence.logged_gaps() > gaps_before, self._scale.patience_seconds)
        estate.restore_kinds()
        self._tell("a partial bill, a clock a month ahead, and a report without a kind")

    def _step(self, kind, newcomers):
        """A fault, and then the work that will meet it."""
        injector, estate = self._evidence.injector, self._estate
        # On a slow machine, faults by the clock would only ever meet replicas that are starting.
        _wait(
            lambda: self._replicas.up and not injector.unmet and estate.behind <= _MOST_BEHIND,
            self._scale.patience_seconds,
        )
        operation = self._chance.choice(OPENING if newcomers else ANSWERING)
        repository = self._chance.choice(newcomers or estate.clusters).repository
        self._tell(injector.inject(kind, operation, repository))
        for cluster in newcomers:
            estate.join(cluster)
        for _ in range(2):
            estate.command()
        time.sleep(self._scale.seconds_apart)

    def _begin_the_day(self):
        evidence = self._evidence
        evidence.daily_at = datetime.now(UTC)
        if self._scale.waits_for_the_clock:
            due = (evidence.daily_at + timedelta(seconds=100)).replace(second=0, microsecond=0)
            evidence.daily_at = due
            self._tell(f"a rolling restart sets daily_at to {due:%H:%M}")
            self._replicas.roll_out(daily_at=f"{due:%H:%M}")
            time.sleep(max((due - datetime.now(UTC)).total_seconds() - 2, 0))
        else:
            serializer = DBOSPortableJSONSerializer()
            client = DBOSClient(system_database_url=evidence.database, serializer=serializer)
            client.trigger_schedule("daily")
            client.destroy()


def _wait(holds, seconds):
    """What never happens is for the evidence to show."""
    deadline = time.monotonic() + seconds
    while (asked_at := time.monotonic()) < deadline and not holds():
        time.sleep(0.25 + 10 * (time.monotonic() - asked_at))  # to leave the CPU to the replicas

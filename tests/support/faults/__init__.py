"""Two real replicas on a real PostgreSQL, at work while things go wrong."""

import itertools
import random
import time
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from tests.support.fake_github import FakeGitHub
from tests.support.faults.estate import Estate
from tests.support.faults.evidence import Evidence
from tests.support.faults.injector import ANSWERING, KINDS, OPENING, Injector
from tests.support.faults.replicas import Replicas

# Clusters join during the first faults. The daily review falls among the rest.
_JOINING_SHARE, _DAILY_SHARE = 0.5, 0.7
_START_SECONDS = 4


@dataclass(frozen=True)
class Scale:
    clusters: int
    faults: int
    seconds_apart: float
    takeover_seconds: int
    catch_up_seconds: int
    patience_seconds: int  # for the work to settle after the last fault
    seed: int = 1


@contextmanager
def trial(folder, postgres, scale, tell=lambda words: None):
    """The evidence, once the work has settled or patience has run out."""
    chance = random.Random(scale.seed)
    begins = datetime.now(UTC) + timedelta(seconds=_START_SECONDS)
    span = timedelta(seconds=scale.faults * scale.seconds_apart)
    daily_at = (begins + _DAILY_SHARE * span).replace(microsecond=0)
    with ExitStack() as stack:
        github = stack.enter_context(FakeGitHub(folder / "github"))
        estate = Estate(github, scale.clusters, chance)
        config = estate.config | {
            "reviews": {"after_push_seconds": 0, "daily_at": f"{daily_at:%H:%M:%S}", "workers": 1},
            "jobs": {
                "retry_seconds": 1,
                "takeover_seconds": scale.takeover_seconds,
                "catch_up_seconds": scale.catch_up_seconds,
            },
        }
        database = postgres.new_database()
        replicas = stack.enter_context(Replicas(folder, config, github, database))
        injector = Injector(github, postgres, replicas, chance, scale.seconds_apart)
        evidence = Evidence(database, estate, replicas, injector, daily_at)
        with estate.pushing_to(replicas):
            _go_wrong(scale, chance, begins, estate, injector, tell)
        deadline = time.monotonic() + scale.patience_seconds
        while not evidence.is_settled() and time.monotonic() < deadline:
            time.sleep(scale.seconds_apart / 4)
        replicas.stop()
        yield evidence


def _go_wrong(scale, chance, begins, estate, injector, tell):
    """Each fault is followed by the work that will meet it."""
    kinds = list(itertools.islice(itertools.cycle(KINDS), scale.faults))
    chance.shuffle(kinds)
    joining = int(scale.faults * _JOINING_SHARE)
    for step, kind in enumerate(kinds):
        at = begins + timedelta(seconds=step * scale.seconds_apart)
        time.sleep(max((at - datetime.now(UTC)).total_seconds(), 0))
        newcomers = estate.clusters[step::joining] if step < joining else []
        operation = chance.choice(OPENING if newcomers else ANSWERING)
        repository = chance.choice(newcomers or estate.clusters).repository
        tell(f"{step + 1}. {injector.inject(kind, operation, repository)}")
        for cluster in newcomers:
            estate.join(cluster)
        if step == joining:
            estate.raise_prices()  # so that the daily review has something to write
        for _ in range(2):
            estate.command()

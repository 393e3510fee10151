"""Several replicas: who counts as gone, and a short run of `benchmarks.faults`."""

from datetime import timedelta

import msgspec
import pytest

from bot.server.jobs.heartbeat import Heartbeat
from bot.server.reviews.status import LastReview
from bot.store.database import open_database
from bot.store.store import Store, StoreUnavailable
from tests.support.faults import Scale, trial
from tests.support.faults.evidence import fleet_issues
from tests.support.jobs import DATABASES, new_databases

SHORT = Scale(
    clusters=2,
    repositories=2,
    faults=4,
    seconds_apart=0.5,
    takeover_seconds=2,
    catch_up_seconds=2,
    patience_seconds=120,
    waits_for_the_clock=False,
)


BAD_INPUTS = ("partial bills pushed", "reports from the future", "reviews of a report with a gap")


class Pair:
    """We beat every 10 of the 60 seconds that a take-over needs. The other replica may not."""

    def __init__(self, engine):
        self.engine, self.store, self.seconds = engine, Store(engine), 0
        self.ours = Heartbeat(self.store, "us", 60, lambda: self.seconds)

    def wait(self, seconds):
        self.seconds += seconds
        with self.engine.begin() as connection:
            column = "seen_epoch_seconds"
            connection.exec_driver_sql(f"UPDATE replicas SET {column} = {column} - {seconds}")

    async def beat(self, times, *, other_too=False):
        for _ in range(times):
            self.wait(10)
            if other_too:
                await self.store.note_replica("other")
            await self.ours.beat()
        return await self.store.replicas()


@pytest.fixture(params=DATABASES)
async def pair(request, tmp_path):
    with open_database(new_databases(request.param, tmp_path, request)[0]) as engine:
        pair = Pair(engine)
        assert await pair.beat(8, other_too=True) == {"us", "other"}
        yield pair


async def test_a_replica_is_gone_after_a_minutes_silence(pair):
    assert await pair.beat(4) == {"us", "other"}
    assert await pair.beat(3) == {"us"}


async def test_after_an_outage_or_a_pause_the_other_has_a_minute_to_speak(pair, monkeypatch):
    async def fail(id):
        raise StoreUnavailable

    pair.wait(300)
    assert await pair.beat(6) == {"us", "other"}

    with monkeypatch.context() as outage:
        outage.setattr(pair.store, "note_replica", fail)
        with pytest.raises(StoreUnavailable):
            await pair.beat(1)
    assert await pair.beat(6) == {"us", "other"}
    assert await pair.beat(1) == {"us"}


def test_faults_lose_and_repeat_nothing_and_each_check_can_fail(tmp_path, postgres):
    with trial(tmp_path, postgres, SHORT) as evidence:
        misses = evidence.misses()
        assert not any(misses.values()), (misses, "\n".join(evidence.replicas.logs))
        assert evidence.counts()["reports acknowledged"] >= SHORT.clusters
        assert [bad_input for bad_input in BAD_INPUTS if not evidence.counts()[bad_input]] == []
        assert evidence.counts()["reviews of the failing cluster"]

        do_one_of_each_wrong(evidence)

        assert evidence.misses() == dict.fromkeys(misses, 1)


def do_one_of_each_wrong(evidence):
    estate = evidence.estate
    twice, never = estate.clusters
    repository, bot = twice.repository, estate.github.bot_login
    cluster, taken_at = estate.acknowledged[0]
    evidence.query(
        "DELETE FROM reports WHERE cluster = %s AND taken_at = %s",
        cluster,
        taken_at.replace(tzinfo=None),
    )
    ahead = evidence.daily_at + timedelta(days=30)
    too_early = msgspec.json.encode(
        LastReview(evidence.daily_at - timedelta(seconds=1), (), reported_at=ahead)
    )
    estate.partial_bills.append(200)
    twice.pulls[0].comment("<!-- nodeopt said=closed-0 -->", by=bot)
    evidence.query("UPDATE reviews SET run = %s WHERE cluster = %s", too_early, never.name)
    evidence.query(
        "UPDATE dbos.workflow_status SET status = 'PENDING' "
        "WHERE workflow_uuid = (SELECT min(workflow_uuid) FROM dbos.workflow_status)"
    )
    repository.open_pull_request(twice.pulls[0].branch, by=bot)
    repository.open_issue(twice.dashboards[0].title, by=bot)
    never.pulls[0].branch = never.dashboards[0].title = "gone"
    [fleet_issue] = fleet_issues(repository)
    fleet_issue.body = fleet_issue.body.replace(twice.name, "gone")
    repository.open_issue(fleet_issue.title, by=bot).body = ""
    estate.failing.dashboards[0].body = "All is well."
    stray = repository.open_pull_request(twice.pulls[0].branch, by=bot)
    stray.branch = f"nodeopt/{estate.failing.name}/pool"
    answer = next(said for said in estate.commands[0].issue.comments if said.author == bot)
    answer.issue.comment(answer.body, by=bot)
    estate.commands.append(answer.issue.comment("/nodeopt help"))
    evidence.injector.planned["SIGTERM"] += 1
    evidence.replicas.logs.append('{"event": "unexpected error"}')

"""What becomes of jobs that are cut short, lost or unknown, on both databases."""

import asyncio
import os
import signal
from dataclasses import dataclass
from datetime import UTC, datetime

import msgspec
import pytest
from dbos import DBOS

from bot.model import wire
from bot.model.report import ClusterReport
from bot.server.http.intake import check_report
from bot.server.reviews.reviewer import Reviewer
from bot.server.reviews.status import LastReview
from bot.store.database import open_database
from bot.store.store import Store
from tests.support.bot import POOLS, REPOSITORY, manifests
from tests.support.command import nodeopt, refusal
from tests.support.fake_github import FakeGitHub
from tests.support.faults.estate import small_cluster, todays_bill
from tests.support.jobs import (
    DATABASES,
    Stuck,
    are_all_finished,
    hasty_config,
    new_databases,
    on_jobs,
    running_jobs,
    until,
)
from tests.support.routes import Inline
from tests.support.server import PATIENCE_SECONDS, Server, holder, taken

WITH_JOBS = ("stopped", "crashing", "unknown", "old")
WITHOUT = ("never-queued", "lost", "unfinished", "failed")


@dataclass
class Outcome:
    left_behind: set  # replicas, by the first server
    first_jobs: dict  # their states in the end, by cluster
    runs: dict
    restarted_at: datetime


async def store_a_report(store, name):
    now = datetime.now(UTC)
    report = check_report(wire.encode(taken(ClusterReport(kinds=("Node",)))), now)
    await store.add_report(name, report.taken_at, report.body, now)
    await store.update_history(name, lambda _: asyncio.sleep(0, report.history))


async def stop_during_reviews(reviewer, url):
    async def all_have_begun():
        return len(await DBOS.list_workflows_async(status="PENDING")) == len(WITH_JOBS)

    async with running_jobs(reviewer, url) as jobs:
        for name in WITH_JOBS:
            await jobs.review_if_due(name)
        await until(all_have_begun)


async def spoil(store, url):
    for name, change in {
        "crashing": "recovery_attempts = 6",
        "unknown": "name = 'of_another_release'",
        "old": "status = 'SUCCESS', completed_at = 1",
    }.items():
        on_jobs(url, f"UPDATE {{jobs}} SET {change} WHERE queue_partition_key = '{name}'")
    now = datetime.now(UTC)
    for name, run in {
        "lost": LastReview(now, ()),
        "unfinished": LastReview(now, (), is_unfinished=True),
        "failed": LastReview(now, (), failure="The App is not installed."),
    }.items():
        await store.save_run(name, msgspec.json.encode(run))
    await store.ask_for_review("lost", datetime.now(UTC))


async def stop_spoil_and_start(store, url):
    config = hasty_config(WITH_JOBS + WITHOUT)
    for name in config.clusters:
        await store_a_report(store, name)
    await stop_during_reviews(Reviewer(config, store, Stuck(), None), url)
    left_behind = await store.replicas()
    clusters = dict(on_jobs(url, "SELECT workflow_uuid, queue_partition_key FROM {jobs}"))
    await spoil(store, url)
    reviewer, restarted_at = Reviewer(config, store, Inline(), None), datetime.now(UTC)

    async def runs():
        return {name: (await reviewer.review_status(name)).last_run for name in config.clusters}

    async def all_are_reviewed():
        found = (await runs()).values()
        return all(x and x.at > restarted_at for x in found) and await are_all_finished()

    async with running_jobs(reviewer, url) as jobs:
        jobs.begin_catching_up()
        await until(all_are_reviewed)
        found = await runs()
        await asyncio.to_thread(DBOS.trigger_schedule, "daily")
        await until(lambda: DBOS.list_workflows_async(name="daily", status="SUCCESS"))
    states = dict(on_jobs(url, "SELECT workflow_uuid, status FROM {jobs}"))
    first_jobs = {name: states.get(id) for id, name in clusters.items()}
    return Outcome(left_behind, first_jobs, found, restarted_at)


@pytest.fixture(scope="module", params=DATABASES)
def outcome(request, tmp_path_factory):
    store_url, jobs_url = new_databases(request.param, tmp_path_factory.mktemp("jobs"), request)
    with open_database(store_url) as engine:
        return asyncio.run(stop_spoil_and_start(Store(engine), jobs_url))


def test_a_server_that_stops_hands_over_its_jobs(outcome):
    assert outcome.left_behind == set()
    assert outcome.first_jobs["stopped"] == "SUCCESS"


@pytest.mark.parametrize("name", WITHOUT)
def test_a_review_with_no_job_is_made_up_for(outcome, name):
    run = outcome.runs[name]

    assert run.at > outcome.restarted_at
    assert (run.failure, run.is_unfinished) == (None, False)


def test_an_unknown_job_is_cancelled_and_frees_its_cluster(outcome):
    assert outcome.first_jobs["unknown"] == "CANCELLED"
    assert outcome.runs["unknown"].failure is None


def test_a_review_that_keeps_bringing_the_server_down_says_so_instead(outcome):
    assert "The server stopped each time" in outcome.runs["crashing"].failure


def test_the_daily_job_forgets_old_jobs(outcome):
    assert outcome.first_jobs["old"] is None


def test_on_sqlite_a_job_survives_a_kill_and_a_second_server_is_refused(tmp_path):
    """`test_replicas.py` kills one on PostgreSQL."""
    config = {
        "clusters": {"web": holder("web", bill="main", repositories=[REPOSITORY])},
        "bills": {"main": holder("main")},
        "reports": {"min_history_hours": 0},
    }
    with FakeGitHub(tmp_path / "github") as github:
        infra = github.create_repository(REPOSITORY, {POOLS: manifests("web")})
        with Server(tmp_path, config, github=github) as server:
            said = refusal(nodeopt(*server.arguments(), env=os.environ | server.env))
            github.intercept("pulls/create", lambda proceed: (proceed(), server.kill())[0])
            server.push_bill("main", todays_bill())
            server.push_report("web", taken(small_cluster("web")))
            assert server.process.wait(PATIENCE_SECONDS) == -signal.SIGKILL

        with server:
            status = server.status_when("web", lambda s: s["attempted_at"])

    assert "Another `nodeopt serve` is using" in said
    assert [pool["url"] for pool in status["pools"]] == [pull.url for pull in infra.pull_requests]
    assert (github.count("pulls/create"), len(infra.issues)) == (1, 1)
    assert infra.pull_requests[0].check_runs

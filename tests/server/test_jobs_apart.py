"""One cluster's damaged rows, and reviews that stop half way."""

import asyncio
import sqlite3
from contextlib import closing

import pytest

from bot.github.errors import GitHubError
from tests.support.bot import REPOSITORY


def damage(folder, table, column="body"):
    with closing(sqlite3.connect(folder / "nodeopt.db")) as database, database:
        assert database.execute(
            f"UPDATE {table} SET {column} = x'00' WHERE cluster = 'prod'"
        ).rowcount


def test_damaged_rows_show_on_the_dashboard_and_stop_no_other_cluster(bot, pull, tmp_path):
    dashboard = bot.dashboard
    bot.bind("lab", REPOSITORY)
    bot.cluster = "lab"
    for _ in range(10):
        bot.report()
        bot.wait(days=1)
    bot.cluster = "prod"
    asyncio.run(bot.store.add_request("prod", "id", b"\0", bot.now))
    damage(tmp_path, "histories")
    damage(tmp_path, "ledgers")
    damage(tmp_path, "reviews", "run")

    asyncio.run(bot.reviewer.prune())
    with bot.watching() as writes:
        bot.review()
    _, [answer] = bot.command(bot.infra.open_issue(), "explain web-0")

    assert "The stored history is not a valid" in dashboard.body
    assert "The stored ledger is not a valid" in dashboard.body
    assert writes == ["issues/update"]
    assert asyncio.run(bot.store.stored_inputs("lab", None)).reports == 8
    assert "In `lab`" in answer


def test_a_pull_request_that_github_keeps_failing_is_owed_another_review(bot):
    bot.github.fail("pulls/create", 502, times=2)
    with pytest.raises(GitHubError):
        bot.review()
    assert bot.last_run.is_unfinished

    bot.wait(minutes=2)
    assert bot.review()["web"].outcome == "failed"
    assert bot.last_run.is_unfinished

    assert bot.review()["web"].outcome == "pull-request"
    assert not bot.last_run.is_unfinished


def test_a_command_finds_a_pull_request_whose_review_was_cut_short(bot):
    bot.github.fail("pulls/create", 502, after_effect=True)
    with pytest.raises(GitHubError):
        bot.review()
    [pull] = bot.pulls("web")

    bot.command(pull, "ignore")

    assert bot.ledger.pools[pull.branch].hold.by == "alice"
    assert pull.state == "closed"

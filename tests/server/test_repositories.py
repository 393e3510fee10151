"""The dashboard issue, the settings file, and repositories that change under us."""

import pytest
from msgspec.structs import replace

from bot.github.errors import GitHubError
from bot.model.board import Status
from renderers.dashboard.recommendations import rows_of
from renderers.names import branch_of
from tests.levers.clusters import APPS, BESIDE_A_GROUP
from tests.renderers.pages import board, row
from tests.support.bot import POOLS, REPOSITORY, SETTINGS, manifests
from tests.support.objects import group_node
from tests.support.reviews import review

BAD = "pull_requests:\n  max_opne: 2\n"


def test_the_dashboard_is_one_issue_that_links_the_pull_request(bot, pull):
    bot.next_day()
    [issue] = bot.infra.issues
    assert pull.url in issue.body


def test_news_reaches_the_dashboard_on_the_same_day(bot, pull):
    before = bot.dashboard.body
    pull.close()
    bot.handle(bot.github.pull_event(pull, "closed"))
    assert ("- [ ]" in before, "- [ ]" in bot.dashboard.body) == (False, True)


def test_a_closed_dashboard_stays_closed_and_a_deleted_one_comes_back(bot, pull):
    first = bot.dashboard
    first.close()
    bot.next_day()
    assert (bot.dashboard, first.state) == (first, "closed")
    first.delete()
    bot.next_day()
    assert bot.dashboard.state == "open"


def test_a_tick_in_someone_elses_issue_does_nothing(bot, pull):
    pull.close()
    bot.review()
    copy = bot.infra.open_issue("A copy", bot.dashboard.body)
    assert not bot.handle(bot.github.tick(copy, "nodepool/web "))


@pytest.mark.parametrize("how", ["issues", "setting"])
def test_pull_requests_need_no_dashboard(bot, how):
    bot.infra.has_issues = how != "issues"
    bot.configure(dashboard=how != "setting")
    assert bot.review()["web"].outcome == "pull-request"
    assert (bot.infra.issues, bot.last_run.failure) == ([], None)


def test_bad_settings_stop_pull_requests_and_show_their_line(bot):
    bot.infra.push({SETTINGS: BAD})
    bot.review()
    assert bot.infra.pull_requests == []
    assert f"{SETTINGS}:2" in bot.dashboard.body
    assert "Did you mean max_open?" in bot.dashboard.body


def test_a_pull_request_that_changes_the_settings_gets_a_check(bot):
    def checks():
        return [run for run in pull.check_runs if run.name == "nodeopt / configuration"]

    bot.infra.push({SETTINGS: BAD}, "topic")
    pull = bot.infra.open_pull_request("topic")
    for _ in range(2):
        bot.handle(bot.github.pull_event(pull, "opened"))
    [run] = checks()
    assert (run.conclusion, run.annotations[0]["start_line"]) == ("failure", 2)

    bot.infra.push({SETTINGS: BAD.replace("opne", "open")}, "topic")
    bot.handle(bot.github.pull_event(pull, "synchronize"))
    assert [run.conclusion for run in checks()] == ["success"]


def test_a_renamed_repository_keeps_its_pull_request_and_hears_commands(bot, pull):
    bot.infra.rename("acme/platform")
    assert bot.handle(bot.github.repository_event(bot.infra, "renamed"))
    assert bot.last_run.failure is None
    bot.command(pull, "ignore")
    assert ([x.state for x in bot.infra.pull_requests], len(bot.infra.issues)) == (["closed"], 1)


@pytest.mark.parametrize(
    ("field", "value"), [("archived", True), ("private", False), ("visibility", "internal")]
)
def test_nothing_is_written_to_an_archived_public_or_internal_repository(bot, pull, field, value):
    setattr(bot.infra, field, value)
    bot.push_bill(times=2)
    with bot.watching() as writes:
        assert bot.next_day()["web"].outcome == "held"
        bot.command(pull, "help")
    assert writes == []


def test_an_app_that_is_installed_again_carries_on(bot, pull):
    bot.infra.installed = False
    bot.next_day()
    assert "not installed" in bot.last_run.failure

    bot.infra.installed = True
    assert bot.handle(bot.github.installation_event(bot.infra, "added"))
    assert (bot.last_run.failure, bot.infra.pull_requests) == (None, [pull])


def test_a_command_outlasts_a_failure_and_is_then_answered(bot, pull):
    bot.github.fail("pulls/list", 502)
    with pytest.raises(GitHubError):
        bot.command(pull, "recheck")
    bot.review()
    assert "Reviewed `prod` again" in pull.comments[-1].body


def test_stale_data_leaves_an_open_pull_request_counted_as_open(bot, pull):
    bot.wait(days=2)
    bot.review()
    assert "in 1 open pull request" in bot.dashboard.body
    assert "No longer recommended" not in bot.dashboard.body


def test_two_generations_of_a_node_group_are_one_row():
    found = review(BESIDE_A_GROUP, [group_node(name, "m6i.2xlarge") for name in "abc"], APPS)
    [group] = [pool for pool in found.pools if pool.recommendation]
    old, new = (replace(group, name=f"web-{digit * 26}") for digit in "12")
    branch = branch_of(board().cluster, "nodegroup", old.name)
    shown = replace(row(old.name, Status.OPEN, 100), branch=branch)
    assert rows_of(board(shown), replace(found, pools=(old, new))) == [shown]


def test_a_pool_that_moves_to_another_repository_takes_its_pull_request_along(bot, pull):
    other = bot.github.create_repository("acme/pools", {POOLS: manifests("web")})
    bot.bind("prod", REPOSITORY, "acme/pools")
    bot.infra.push({POOLS: "# Moved\n"})
    for _ in range(3):
        bot.next_day()
    [moved] = other.pull_requests
    assert (pull.state, moved.state, other.issues) == ("closed", "open", [])
    assert "another repository" in pull.comments[0].body
    assert moved.url in bot.dashboard.body


def test_two_clusters_in_one_repository_leave_each_other_alone(bot, pull):
    bot.infra.push({"jobs.yaml": manifests("jobs")})
    bot.bind("prod-2", REPOSITORY)
    bot.configure(rollout={"stages": [["*"]]})
    bot.cluster, bot.cpu = "prod-2", {"jobs": "1"}
    bot.live[0]["metadata"]["name"] = "jobs"
    bot.report()
    bot.review()
    bot.command(bot.infra.pull_requests[-1], "ignore")
    bot.cluster = "prod"
    bot.review()
    assert [each.state for each in bot.infra.pull_requests] == ["open", "closed"]
    assert ["`jobs`" in each.body for each in bot.infra.issues[:2]] == [False, True]


def test_nothing_is_written_to_a_public_repository_unasked(bot):
    bot.infra.private = False
    assert bot.review()["web"].outcome == "held"
    assert not bot.handle(bot.github.delivery(bot.infra.open_issue().comment("/nodeopt recheck")))
    assert bot.github.writes == []

    clusters = bot.reviewer.config.clusters
    clusters["prod"] = replace(clusters["prod"], allow_public_repositories=True)
    assert bot.review()["web"].url == bot.pulls("web")[0].url


def test_nothing_is_written_from_a_stale_report(bot):
    bot.wait(hours=7)
    assert (bot.review()["web"].outcome, bot.last_run.missing) == ("held", ("fresh-report",))
    assert bot.infra.pull_requests == []
    assert bot.next_day()["web"].outcome == "pull-request"


def test_a_review_is_kept_without_the_app_and_a_refused_edit_is_on_the_dashboard(bot):
    bot.infra.push({POOLS: None, "README.md": "The pools have moved."})
    bot.infra.installed = False
    assert bot.review()["web"].monthly_saving
    assert f"not installed on {REPOSITORY}" in bot.last_run.failure

    bot.infra.installed = True
    outcome = bot.next_day()["web"]
    assert (outcome.outcome, outcome.refusal) == ("refused", "source-not-found")
    assert (outcome.message in bot.dashboard.body, bot.infra.pull_requests) == (True, [])

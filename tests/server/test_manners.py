"""The life of a pull request, from reports and a bill to the fake GitHub."""

import dataclasses
from unittest import mock

import pytest
from msgspec.structs import replace

from bot.github.errors import GitHubError
from bot.model.notes import Note
from bot.server.config import ReportsConfig
from bot.server.reviews import worker_tasks
from tests.support.bot import POOLS, SETTINGS, manifests, running_bot

BRANCH = "nodeopt/prod/nodepool/web"
OPENING = ["git/create-blob", "git/create-tree", "git/create-commit", "git/create-ref"]
OPENING += ["pulls/create", "issues/add-labels", "pulls/request-reviewers", "checks/create"]
OPENING += ["issues/create"]
DASHBOARD = "issues/update"


@pytest.fixture
def three(tmp_path):
    with running_bot(tmp_path, ("api", "jobs", "web")) as bot:
        yield bot


@pytest.fixture
def advise(monkeypatch):
    """Alters each proposal from now on."""
    review_cluster = worker_tasks.review_cluster

    def advise(alter):
        def altered(*arguments, **options):
            review = review_cluster(*arguments, **options)
            pools = [replace(x, proposals=tuple(map(alter, x.proposals))) for x in review.pools]
            return replace(review, pools=tuple(pools))

        monkeypatch.setattr(worker_tasks, "review_cluster", altered)

    return advise


def with_another_size(advice):
    changes = [
        replace(each, after=(*each.after, "8xlarge")) if each.field.endswith("size") else each
        for each in advice.changes
    ]
    return replace(advice, changes=tuple(changes))


def with_risk(advice, text, *subjects):
    note = Note("disruption", "warning", "rain", text, subjects)
    return replace(advice, risks=(*advice.risks, text), notes=(*advice.notes, note))


def statuses(outcomes):
    return [each.outcome for each in outcomes.values()]


def said(pull):
    return [comment.body for comment in pull.comments]


def review_checks(pull):
    return [run for run in pull.check_runs if run.name == "nodeopt / review"]


# Quiet


def test_a_day_without_news_writes_only_the_dashboard_and_only_once(bot, pull):
    bot.next_day()  # which ends the risk of a single report
    pull.body = pull.body.replace("[ ]", "[x]")
    bot.push_bill(times=1.05)
    bot.infra.push({"README.md": "News"})
    with bot.watching() as writes:
        bot.next_day()
        for _ in range(3):
            bot.wait(hours=1)
            bot.report()
            bot.review()
    assert writes == [DASHBOARD]


def test_a_saving_that_moves_by_a_tenth_is_rewritten_without_a_push(bot, pull):
    title = pull.title
    bot.push_bill(times=1.2)
    with bot.watching() as writes:
        bot.next_day()
    assert writes == ["checks/create", "pulls/update", DASHBOARD]
    assert pull.title != title


def test_a_different_edit_replaces_the_commit_in_place(bot, pull):
    bot.rule_out("large")
    bot.next_day(days=9)
    assert bot.pulls("web") == [pull]
    assert len(pull.commits) == len(review_checks(pull)) == 1
    assert "2xlarge, xlarge]" in pull.diff


def test_other_sizes_for_the_same_saving_are_pushed_only_once_they_have_lasted(bot, pull, advise):
    bot.next_day()
    bot.command(pull, "recheck")
    with bot.watching() as writes:
        for alter in [with_another_size, replace, with_another_size]:
            advise(alter)
            bot.next_day(days=2)
    assert set(writes) == {DASHBOARD}
    bot.next_day(days=7)
    assert "8xlarge" in pull.diff


@pytest.mark.parametrize("cause", ["recheck", "settings", "conflict"])
def test_other_sizes_do_not_wait_when_a_person_has_acted(bot, pull, advise, cause):
    advise(with_another_size)
    if cause == "settings":
        bot.configure(pull_requests={"max_open": 3})
    if cause == "conflict":
        bot.infra.push({POOLS: manifests("web").replace("WhenEmpty", "WhenEmpty # ours")})
    bot.command(pull, "recheck") if cause == "recheck" else bot.review()
    assert "8xlarge" in pull.diff


def test_a_risk_is_written_as_it_comes_and_not_each_time_that_it_goes(bot, pull, advise):
    def risky(advice):
        return with_risk(advice, "It may rain.")

    with bot.watching() as writes:
        for alter in [risky, replace, risky, replace]:
            advise(alter)
            bot.review()
            assert "It may rain." in pull.body
    assert writes.count("pulls/update") == 1


def test_a_new_name_in_a_risk_is_news_and_new_words_are_not(bot, pull, advise):
    shown = []
    for risk in [("It may rain.", "a"), ("Showers.", "a"), ("Rain on both.", "a", "b")]:
        advise(lambda advice, risk=risk: with_risk(advice, *risk))
        bot.review()
        shown.append(risk[0] in pull.body)
    assert shown == [True, False, True]


@pytest.mark.parametrize("allows_drafts", [True, False])
def test_a_change_that_turns_unsafe_becomes_a_draft_once(bot, pull, advise, allows_drafts):
    bot.infra.allows_drafts = allows_drafts
    advise(lambda advice: replace(advice, draft=True))
    bot.review()
    assert (pull.draft, "Do not merge" in pull.body) == (allows_drafts, True)
    pull.draft = False
    bot.push_bill(times=2)
    bot.next_day()
    assert not pull.draft


# A base that moves


def test_two_pools_in_one_file_both_merge_with_no_push_between(three):
    three.review()
    api, web = three.pulls("api")[0], three.pulls("web")[0]
    head = web.head_sha
    api.merge()
    three.handle(three.github.pull_event(api, "closed"))
    assert web.head_sha == head
    web.merge()
    assert three.infra.read(POOLS).count(b"WhenEmptyOrUnderutilized") == 2


def test_a_conflict_is_rebuilt_as_soon_as_the_push_is_heard(bot, pull):
    commit = bot.infra.push({POOLS: manifests("web").replace("WhenEmpty", "WhenEmpty # ours")})
    assert bot.handle(bot.github.push_event(bot.infra, commit))
    pull.merge()
    assert b"WhenEmptyOrUnderutilized # ours" in bot.infra.read(POOLS)


def test_a_merge_that_would_change_a_pool_of_the_same_looks_is_rebuilt(bot, pull):
    bot.infra.push({POOLS: manifests("api", "web")})
    bot.review()
    pull.merge()
    assert bot.infra.read(POOLS).startswith(manifests("api").encode())
    assert b"WhenEmptyOrUnderutilized" in bot.infra.read(POOLS)


def test_a_merge_that_github_cannot_vouch_for_is_rebuilt(bot, pull):
    head, bot.infra.computes_mergeable = pull.head_sha, False
    bot.infra.push({POOLS: f"# Our pools\n{manifests('web')}"})
    bot.review()
    assert pull.head_sha != head


def test_a_file_that_changes_during_the_review_is_not_reverted(bot):
    bot.github.before("pulls/list", lambda: bot.infra.push({POOLS: f"# Mine\n{manifests('web')}"}))
    assert (bot.review()["web"].outcome, bot.infra.pull_requests) == ("held", [])


def test_a_push_to_other_files_brings_no_review(bot, pull):
    assert not bot.handle(bot.github.push_event(bot.infra, bot.infra.push({"README.md": "News"})))


# People's work and answers


@pytest.mark.parametrize("amend", [False, True])
def test_a_persons_commit_stays_and_is_acknowledged_once(bot, pull, amend):
    mine = bot.infra.push({"README.md": "Mine"}, BRANCH, amend=amend)
    bot.rule_out("large")
    bot.next_day(days=9)
    assert bot.next_day()["web"].outcome == "edited"
    assert pull.head_sha == mine
    assert ["no longer updates it" in text for text in said(pull)] == [True]


@pytest.mark.parametrize("move", ["graphql", "git/update-ref"])
def test_a_push_just_ahead_of_ours_wins(bot, pull, move):
    bot.infra.allows_forced_pushes = move == "graphql"
    bot.github.before(move, lambda: bot.infra.push({"README.md": "Mine"}, BRANCH))
    bot.rule_out("large")
    title = pull.title
    bot.next_day(days=9)
    assert (bot.infra.read("README.md", BRANCH), pull.title) == (b"Mine", title)


def test_a_branch_made_just_ahead_of_ours_wins(bot):
    bot.github.before("git/create-ref", lambda: bot.infra.push({"README.md": "Mine"}, BRANCH))
    bot.review()
    assert "Delete the branch" in bot.review()["web"].message
    assert (bot.infra.pull_requests, bot.infra.read("README.md", BRANCH)) == ([], b"Mine")


def test_closed_means_no_though_the_sizes_drift_and_the_description_is_wiped(bot, pull):
    pull.body = None
    pull.close()
    bot.infra.delete_branch(BRANCH)
    bot.rule_out("large")
    assert bot.next_day(days=9)["web"].outcome == "closed"
    assert bot.pulls("web") == [pull]


def test_a_change_without_a_field_that_was_declined_is_asked_again(bot, pull):
    pull.close()
    bot.configure(allowed_changes=["consolidation"])
    bot.review()
    assert [each.state for each in bot.pulls("web")] == ["closed", "open"]


def test_a_much_larger_saving_from_other_values_is_asked_again(bot, pull):
    pull.close()
    bot.push_bill(times=2)
    assert bot.next_day()["web"].outcome == "closed"
    bot.rule_out("large")
    bot.next_day(days=9)
    assert [each.state for each in bot.pulls("web")] == ["closed", "open"]


def test_an_old_no_is_found_on_a_later_page_even_with_no_database(bot, pull):
    pull.close()
    bot.infra.open_pull_request(BRANCH).close()
    bot.github.max_page_size = 1
    bot.forget_everything()
    assert (bot.review()["web"].url, len(bot.infra.issues)) == (pull.url, 1)


def test_a_branch_whose_work_was_merged_is_used_again(bot, pull):
    bot.infra.push({"README.md": "Mine"}, BRANCH)
    pull.merge()
    bot.infra.push({POOLS: manifests("web")})
    bot.review()
    bot.tick("web")
    assert bot.pulls("web")[1].changed_files == [POOLS]


def test_the_retry_box_reopens_it_and_a_second_close_holds(bot, pull):
    pull.close()
    bot.review()
    delivery = bot.github.tick(bot.dashboard, "nodepool/web ")
    bot.handle(delivery)
    assert (pull.state, "[x]" in bot.dashboard.body) == ("open", False)
    pull.close()
    bot.handle(delivery)
    assert [each.state for each in bot.pulls("web")] == ["closed"]


def test_a_persons_pull_request_from_our_branch_is_theirs(bot, pull):
    pull.close()
    theirs = bot.infra.open_pull_request(BRANCH, body=pull.body)
    bot.full.add("web")
    assert bot.next_day()["web"].outcome != "pull-request"
    assert (theirs.state, theirs.comments) == ("open", [])


@pytest.mark.parametrize("imitation", [{"from_fork": True}, {"by": "mallory"}])
def test_a_copy_of_our_branchs_name_counts_for_nothing(bot, imitation):
    bot.infra.push({"README.md": "Mine"}, BRANCH)
    bot.infra.open_pull_request(BRANCH, **imitation).close()
    bot.infra.delete_branch(BRANCH)
    assert bot.review()["web"].outcome == "pull-request"


def test_a_pull_request_moved_to_another_base_is_left_there(bot, pull):
    bot.infra.push({"README.md": "Staging"}, "staging")
    pull.base = "staging"
    assert (bot.next_day()["web"].outcome, pull.state) == ("edited", "open")


# Lapsing


def test_a_lapse_closes_it_with_the_reason_and_a_return_reopens_it(bot, pull):
    bot.full.add("web")
    bot.next_day()
    assert (pull.state, pull.title.endswith("autoclosed")) == ("closed", True)
    assert ["`cpu` limit" in text for text in said(pull)] == [True]

    bot.full.clear()
    bot.next_day()
    assert (bot.pulls("web"), pull.state, "autoclosed" in pull.title) == ([pull], "open", False)


def test_after_a_week_a_return_is_a_new_pull_request(bot, pull):
    bot.full.add("web")
    bot.next_day()
    bot.full.clear()
    bot.next_day(days=8)
    assert [each.state for each in bot.pulls("web")] == ["closed", "open"]


def test_a_recommendation_that_comes_and_goes_stays_closed_until_it_holds(bot, pull):
    states = []
    for is_full in [True, False, True, False, True, False, False, False, False]:
        bot.full = {"web"} if is_full else set()
        bot.next_day()
        states.append(pull.state)
    assert states == ["closed", "open", *["closed"] * 6, "open"]


def test_a_second_close_gives_its_own_reason(bot, pull):
    bot.command(pull, "ignore")
    assert "proposed again" not in "".join(said(pull))
    bot.tick("web")
    bot.full.add("web")
    bot.next_day()
    assert "`cpu` limit" in said(pull)[-1]


def test_the_ledger_forgets_what_we_closed_and_keeps_what_people_decided(three):
    three.review()
    three.pulls("api")[0].close()
    three.command(three.pulls("jobs")[0], "ignore")
    three.live = three.live[:1]
    three.next_day()
    three.next_day(days=31)
    kept = {name.rpartition("/")[2]: len(x.pulls) for name, x in three.ledger.pools.items()}
    assert kept == {"api": 1, "jobs": 0}
    three.deploy()
    assert statuses(three.next_day()) == ["closed", "ignored", "pull-request"]


def test_a_pool_that_is_gone_takes_its_pull_request_along(three):
    three.review()
    three.live.pop()
    three.next_day()
    assert "no longer has the pool" in said(three.pulls("web")[0])[0]


@pytest.mark.parametrize("loss", ["stale", "NodePool", "PodDisruptionBudget", "prices", "settings"])
def test_missing_or_stale_data_never_closes_it(bot, pull, loss):
    bot.full.add("web")
    bot.unread.add(loss)
    if loss == "prices":
        bot.push_bill(rates={"p3.2xlarge": "3"})
    if loss == "settings":
        bot.infra.push({SETTINGS: "ignore_pool: [web]"})
    bot.wait(days=1)
    bot.report()
    bot.wait(hours=7 if loss == "stale" else 0)
    with bot.watching() as writes:
        bot.review()
    assert (pull.state, writes) == ("open", [DASHBOARD])


def test_neither_a_half_stored_push_nor_a_lenient_setting_lets_an_old_report_close_it(bot, pull):
    bot.wait(days=2)
    with mock.patch.object(bot.store, "update_history"):
        bot.report()
    bot.review()
    assert (pull.state, bot.last_run.missing) == ("open", ("fresh-report",))

    lenient = replace(bot.reviewer.config, reports=ReportsConfig(0, stale_after_hours=72))
    bot.reviewer = dataclasses.replace(bot.reviewer, config=lenient)
    assert (bot.review()["web"].outcome, pull.state, bot.last_run.missing) == ("held", "open", ())


@pytest.mark.parametrize("how", ["push", "reopen"])
def test_a_lapse_leaves_open_what_a_person_has_taken_up(bot, pull, how):
    bot.full.add("web")
    if how == "push":
        bot.infra.push({"README.md": "Mine"}, BRANCH)
    else:
        bot.next_day()
        pull.reopen()
    bot.next_day()
    bot.next_day()
    assert pull.state == "open"
    assert sum("a person's hands" in text for text in said(pull)) == 1


# After the merge


def test_a_merged_change_waits_and_is_called_overdue_once(bot, pull):
    pull.merge(delete_branch=True)
    assert bot.next_day()["web"].outcome == "merged"
    for _ in range(3):
        bot.next_day(days=3)
    assert (bot.pulls("web"), len(pull.comments)) == ([pull], 1)
    assert "by hand" not in bot.dashboard.body


def test_a_change_that_goes_live_is_noticed_and_in_the_end_accounted_for_once(bot, pull):
    bot.next_day()
    pull.merge()
    bot.deploy()
    assert "is live" in bot.next_day()["web"].message
    assert pull.comments == []
    for _ in range(3):
        bot.next_day(days=30)
    assert len(pull.comments) == 1


def test_nothing_is_measured_while_the_settings_cannot_be_read(bot, pull):
    pull.merge()
    bot.deploy()
    bot.next_day()
    bot.infra.push({SETTINGS: "node_fee_hourly: much"})
    bot.next_day(days=50)
    assert pull.comments == []
    bot.configure()
    bot.review()
    assert len(pull.comments) == 1


def test_a_reverted_change_is_offered_only_on_the_dashboard(bot, pull):
    pull.merge()
    bot.deploy()
    bot.next_day()
    bot.infra.push({POOLS: manifests("web")})
    bot.deploy()
    assert "reverted" in bot.next_day()["web"].message
    bot.tick("web")
    assert [each.state for each in bot.pulls("web")] == ["closed", "open"]


# Limits


def test_new_pull_requests_come_a_few_a_day_up_to_the_most_that_may_be_open(three):
    three.configure(pull_requests={"max_new_per_day": 1, "max_open": 2})
    three.review()
    assert statuses(three.review()) == ["pull-request", "queued", "queued"]
    three.next_day()
    assert statuses(three.next_day()) == ["pull-request", "pull-request", "queued"]
    three.tick("web")
    assert len(three.infra.pull_requests) == 3


def test_a_small_saving_opens_none_but_does_not_close_one_until_it_halves(bot):
    bot.configure(pull_requests={"min_monthly_saving": 2000})
    assert bot.review()["web"].outcome == "too-small"
    for times, state in [(2, "open"), (1, "open"), (0.5, "closed")]:
        bot.push_bill(times)
        bot.next_day()
        assert [each.state for each in bot.pulls("web")] == [state]


def test_approval_takes_a_tick_from_someone_with_write_access(bot):
    bot.configure(pull_requests={"require_approval": True})
    assert bot.review()["web"].outcome == "awaiting-approval"
    bot.tick("web", by="rita")
    bot.review()
    assert bot.pulls("web") == []
    bot.tick("web")
    assert len(bot.pulls("web")) == 1


def test_labels_reviewers_and_drafts_are_set_once(bot):
    people = ["nobody", "alice", "acme/platform"]
    bot.configure(pull_requests={"labels": ["cost"], "reviewers": people, "draft": True})
    bot.review()
    [pull] = bot.pulls("web")
    assert (pull.labels, pull.reviewers, pull.team_reviewers) == (["cost"], ["alice"], ["platform"])
    assert pull.draft
    [refused] = said(pull)
    assert ("`nobody`" in refused, "`alice`" in refused) == (True, False)

    pull.labels.clear()
    bot.rule_out("large")
    bot.next_day(days=9)
    assert pull.labels == []


def test_a_team_that_cannot_be_asked_is_named_on_the_pull_request(bot):
    del bot.github.permissions["members"]
    bot.configure(pull_requests={"reviewers": ["acme/platform", "alice"]})
    bot.review()
    [pull] = bot.pulls("web")
    [refused] = said(pull)
    assert (pull.reviewers, pull.team_reviewers) == (["alice"], [])
    assert ("`acme/platform`" in refused, "`members: read`" in refused) == (True, True)


def test_a_pool_that_the_settings_ignore_loses_its_pull_request(bot, pull):
    assert bot.handle(bot.github.push_event(bot.infra, bot.configure(ignore_pools=["web"])))
    assert pull.state == "closed"


# Failures


@pytest.mark.parametrize("after_effect", [False, True])
@pytest.mark.parametrize("step", OPENING[2:])
def test_an_opening_that_stops_at_any_write_is_finished_by_the_next(bot, step, after_effect):
    bot.configure(pull_requests={"labels": ["cost"], "reviewers": ["alice"]})
    bot.github.fail(step, 502, after_effect=after_effect)
    review_until_done(bot)
    [pull] = bot.infra.pull_requests
    assert (pull.labels, pull.reviewers) == (["cost"], ["alice"])
    assert len(pull.commits) == len(review_checks(pull)) == len(bot.infra.issues) == 1


@pytest.mark.parametrize("after_effect", [False, True])
@pytest.mark.parametrize("step", ["graphql", "checks/create", "pulls/update"])
def test_a_refresh_that_stops_at_any_write_is_finished_by_the_next(bot, pull, step, after_effect):
    bot.rule_out("large")
    bot.wait(days=9)
    bot.report()
    bot.github.fail(step, 502, after_effect=after_effect)
    review_until_done(bot)
    assert (" xlarge]" in pull.diff, "`4xlarge, 2xlarge, xlarge`" in pull.body) == (True, True)
    assert len(pull.commits) == len(review_checks(pull)) == 1


@pytest.mark.parametrize("step", ["issues/create-comment", "pulls/update"])
def test_a_close_whose_answer_is_lost_is_still_ours(bot, pull, step):
    bot.full.add("web")
    bot.wait(hours=1)
    bot.report()
    bot.github.fail(step, 502, after_effect=True)
    review_until_done(bot)
    assert (pull.state, len(pull.comments)) == ("closed", 1)
    bot.full.clear()
    bot.next_day()
    assert pull.state == "open"


def test_two_runs_at_once_open_one_pull_request(bot):
    ours = {"by": bot.github.bot_login}
    bot.github.before("pulls/create", lambda: bot.infra.open_pull_request(BRANCH, **ours))
    review_until_done(bot)
    assert [pull.title[:4] for pull in bot.infra.pull_requests] == ["Save"]


def test_a_refusal_for_one_pool_leaves_the_others_and_can_be_retried(three):
    three.github.fail("pulls/create", 422, "Not today")
    assert statuses(three.review()) == ["failed", "pull-request", "pull-request"]
    assert "Not today" in three.dashboard.body
    three.tick("api")
    assert len(three.infra.pull_requests) == 3


@pytest.mark.parametrize("step", ["pulls/list", "repos/download-tarball-archive"])
def test_a_failure_that_outlasts_the_retries_is_shown_and_answered(bot, pull, step):
    bot.infra.push({"README.md": "News"})
    bot.github.fail(step, 502, times=2)
    with pytest.raises(GitHubError):
        bot.command(bot.dashboard, "recheck")
    assert (len(bot.dashboard.comments), "could not finish" in bot.dashboard.body) == (1, False)
    bot.wait(seconds=90)
    with pytest.raises(GitHubError):
        bot.review()
    assert "could not finish" in said(bot.dashboard)[-1]
    assert "could not finish" in bot.dashboard.body
    assert "in 1 open pull request" in bot.dashboard.body
    bot.review()
    assert "could not finish" not in bot.dashboard.body


def test_one_pool_that_keeps_failing_does_not_starve_the_others(three):
    three.github.fail("pulls/create", 502, times=2)
    with pytest.raises(GitHubError):
        three.review()
    three.wait(seconds=90)
    assert statuses(three.review()) == ["failed", "pull-request", "pull-request"]


def test_a_follow_up_that_breaks_holds_up_no_other_pool(three, monkeypatch):
    three.review()
    three.pulls("api")[0].merge()
    monkeypatch.setattr(worker_tasks, "follow", None)
    three.full.add("web")
    three.next_day()
    assert (three.pulls("web")[0].state, "unexpected" in three.dashboard.body) == ("closed", True)


def review_until_done(bot):
    try:
        bot.review()
    except GitHubError:
        bot.review()
    assert bot.last_run.failure is None

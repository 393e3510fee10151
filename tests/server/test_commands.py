import pytest

from tests.support.bot import running_bot


def test_recheck_says_when_nothing_changed_and_what_did(bot, pull):
    comment, [answer] = bot.command(pull, "recheck")
    assert (comment.reactions, "Nothing changed" in answer) == (["eyes"], True)

    bot.push_bill(times=1.05)
    _, [answer] = bot.command(pull, "recheck")
    assert "The saving is $1,702 a month, and was $1,621" in answer
    assert "$1,702" in pull.title


def test_a_command_that_is_delivered_twice_is_answered_once(bot, pull):
    for words in ("recheck", "help"):
        delivery = bot.github.delivery(pull.comment(f"/nodeopt {words}"))
        bot.handle(delivery)
        bot.handle(delivery)
    assert [each.author for each in pull.comments] == ["alice", bot.github.bot_login] * 2


@pytest.mark.parametrize("by", ["rita", "stranger"])
def test_a_command_without_write_access_gets_no_answer(bot, pull, by):
    with bot.watching() as writes:
        bot.command(pull, "ignore", by)
    assert writes == []


@pytest.mark.parametrize(
    ("node", "words"), [("web-0", "Policy: WhenEmpty`"), ("web-9", "Did you mean")]
)
def test_explain_answers_for_a_node(bot, pull, node, words):
    _, [answer] = bot.command(bot.dashboard, f"explain {node}")
    assert words in answer


def test_help_and_a_slip_both_list_the_commands_without_giving_one(bot, pull):
    for words, reaction in [("help", "eyes"), ("recheks", "confused")]:
        comment, [answer] = bot.command(pull, words)
        assert (comment.reactions, "snooze 30d" in answer) == ([reaction], True)
        assert not any(line.startswith("/") for line in answer.splitlines())


def test_ignore_holds_until_its_box_is_ticked(bot, pull):
    _, answers = bot.command(pull, "ignore")
    assert (pull.state, "opens no pull request" in answers[-1]) == ("closed", True)
    assert bot.next_day(days=400)["web"].outcome == "ignored"
    bot.tick("web")
    assert bot.pulls("web")[-1].state == "open"


def test_snooze_ends_by_itself(bot, pull):
    _, answers = bot.command(pull, "snooze 5d")
    assert "before 2026-09-13" in answers[-1]
    assert (bot.next_day(days=4)["web"].outcome, pull.state) == ("ignored", "closed")
    bot.next_day(days=1)
    assert pull.state == "open"


def test_on_stale_data_recheck_says_so_and_ignore_works_even_with_no_reaction(bot, pull):
    bot.wait(days=2)
    _, [answer] = bot.command(bot.dashboard, "recheck")
    assert "2 days old" in answer

    bot.github.fail("reactions/create-for-issue-comment", 403, "The issue is locked")
    bot.command(pull, "ignore")
    assert pull.state == "closed"


def test_on_the_dashboard_a_command_names_its_pool(tmp_path):
    with running_bot(tmp_path, ("api", "web")) as bot:
        bot.review()
        assert "Name the pool" in bot.command(bot.dashboard, "ignore")[1][0]
        assert "no pool named `wbe`" in bot.command(bot.dashboard, "ignore wbe")[1][0]
        bot.command(bot.dashboard, "snooze 30d web")
        assert [pull.state for pull in bot.infra.pull_requests] == ["open", "closed"]


def test_of_two_commands_that_arrive_out_of_order_the_later_stands(bot, pull):
    first = bot.github.delivery(pull.comment("/nodeopt ignore"))
    bot.wait(minutes=1)
    bot.command(pull, "snooze 1d")
    bot.handle(first)
    assert bot.next_day(days=2)["web"].outcome == "pull-request"


@pytest.mark.parametrize("how", ["button", "run", "suite"])
def test_the_button_and_re_run_each_write_a_new_check_run(bot, pull, how):
    def reviews():
        return [run for run in pull.check_runs if run.name == "nodeopt / review"]

    def press(by):
        if how == "button":
            return bot.github.press(run, by=by)
        return bot.github.rerun(run, by=by, suite=how == "suite")

    [run] = reviews()
    assert [each["identifier"] for each in run.actions] == ["recheck"]
    assert {each["path"] for each in run.annotations} == {"pools.yaml"}
    assert not bot.handle(press("rita"))
    assert bot.handle(press("alice"))
    assert (len(reviews()), pull.comments) == (2, [])


@pytest.mark.parametrize("step", ["pulls/list", "pulls/update"])
def test_an_ignore_that_github_refuses_is_answered_and_carried_out_later(bot, pull, step):
    bot.github.fail(step, 403, "Not today")
    _, answers = bot.command(pull, "ignore")
    assert (pull.state, "Not today" in answers[-1], "Done" in answers[-1]) == ("open", True, False)
    bot.review()
    assert pull.state == "closed"


def test_a_command_is_answered_though_the_dashboard_cannot_be_written(bot, pull):
    bot.push_bill(times=2)
    bot.github.fail("issues/update", 422, "Not today")
    _, [answer] = bot.command(pull, "recheck")
    assert "Not today" in answer

"""A pool with a bundle and a Spot proposal, and the upgrade from one pull request for both."""

import gzip
import json

import pytest
from msgspec.structs import replace

from bot.github import markers
from bot.review.run import review_cluster
from bot.server.http.gauges import Gauges
from bot.server.reviews import worker_tasks
from tests.support import objects
from tests.support.bot import POOLS
from tests.support.formats import FORMATS

RELEASED = json.loads(gzip.decompress((FORMATS / "pull-requests/1.json.gz").read_bytes()))
BRANCH = "nodeopt/prod/nodepool/web"


@pytest.fixture
def both(bot):
    bot.allow_spot()
    bot.next_day()
    return bot.pulls("web")[0], bot.pulls("web", "spot")[0]


def statuses(outcomes):
    return {name: row.outcome for name, row in outcomes.items()}


def states(bot):
    return [pull.state for pull in bot.infra.pull_requests]


def test_each_has_a_pull_request_and_their_saving_is_counted_once(bot, both):
    bundle, spot = both
    assert ("spot" in bundle.diff, "spot" in spot.diff) == (False, True)
    assert spot.title.endswith("with Spot")
    savings = json.loads(bot._run(bot.store.last_review("prod")))["savings"]
    joint = float(savings["proposed_monthly"])
    assert joint < sum(row.monthly_saving for row in bot.last_run.pools)
    headline = f"**${joint:,.0f} a month** to save in 2 open pull requests. Their savings overlap"
    assert headline in bot.dashboard.body
    families = bot._run(Gauges(bot.reviewer.config, bot.store, lambda: bot.now).read())
    [gauge] = next(x.samples for x in families if x.name == "nodeopt_open_monthly_savings")
    assert gauge.value == joint


@pytest.mark.parametrize("where", ["bundle", "spot", "dashboard"])
def test_ignore_holds_both_and_one_box_lifts_it(bot, both, where):
    place = {"bundle": both[0], "spot": both[1], "dashboard": bot.dashboard}[where]
    _, answers = bot.command(place, "ignore web" if where == "dashboard" else "ignore")
    assert (states(bot), "no pull request for `web`." in answers[-1]) == (["closed"] * 2, True)
    assert bot.dashboard.body.count("Stop ignoring") == 1
    bot.tick("web")
    assert states(bot) == ["open"] * 2


def test_a_no_and_a_retry_are_for_one_of_them(bot, both):
    for pull in both:
        pull.close()
    bot.review()
    bot.tick("web", lever="spot")
    assert states(bot) == ["closed", "open"]


def test_while_one_is_under_way_the_other_is_not_written(bot, both):
    both[0].merge()
    bot.deploy()
    with bot.watching() as writes:
        outcomes = bot.next_day()
    assert (outcomes["web spot"].outcome, outcomes["web spot"].url) == ("held", both[1].url)
    assert writes == ["issues/create-comment", "issues/update"]  # why it waits, and the dashboard
    bot.next_day()
    assert len(both[1].comments) == 1


def test_spot_that_turns_unsafe_is_closed_with_the_reason(bot, both):
    bot.others[-1] = objects.karpenter()
    assert statuses(bot.next_day()) == {"web": "pull-request", "web spot": "declined"}
    assert states(bot) == ["open", "closed"]
    assert "no longer safe" in both[1].comments[-1].body
    assert "`settings.interruptionQueue`" in both[1].comments[-1].body


def test_a_pool_that_is_gone_is_named_by_its_offers(bot, both):
    bot.live[0]["metadata"]["name"], bot.cpu = "other", {"other": "8"}
    assert {"web", "web spot"} <= bot.next_day().keys()
    assert states(bot) == ["closed"] * 2


# The upgrade


def released(bot, kind, ledger):
    """Put back the pull request that the release opened, and its ledger unless that is lost."""
    kept, git = RELEASED[kind], bot.infra.git
    bot.infra.id, head = kept["repository_id"], bot.infra.branches["main"]
    tree = git.write_files(head, {POOLS: kept["file"]})
    text = kept["message"].partition("\nNodeopt-Seal")[0]  # the seal covers this repository's base
    message = f"{text}\nNodeopt-Seal: {markers._seal(text, tree, [head])}\n"
    bot.infra.move(BRANCH, git.write_commit(tree, [head], message, bot.github.bot_login))
    texts = {"title": kept["title"], "body": kept["body"]}
    if ledger:
        body = json.dumps(kept["ledgers"][ledger]).encode()
        bot._run(bot.store.save_ledger("prod", 0, body))
    bot.wait(days=1, seconds=1)  # to when the release opened it
    bot.allow_spot()
    return bot.infra.open_pull_request(BRANCH, by=bot.github.bot_login, **texts)


@pytest.mark.parametrize("ledger", ["open", None])
def test_an_old_one_with_both_loses_spot_to_a_new_one(bot, ledger):
    old = released(bot, "mixed", ledger)
    assert "spot" in old.diff
    bot.next_day()
    assert (states(bot), "spot" in old.diff) == (["open"] * 2, False)
    assert "spot" in bot.pulls("web", "spot")[0].diff


@pytest.mark.parametrize("ledger", ["open", None])
def test_an_old_one_that_a_person_took_over_gets_no_duplicate(bot, ledger):
    old = released(bot, "mixed", ledger)
    bot.infra.push({"README.md": "Mine"}, BRANCH)
    assert statuses(bot.next_day()) == {"web": "edited", "web spot": "held"}
    assert bot.infra.pull_requests == [old]


@pytest.mark.parametrize("ledger", ["open", None])
@pytest.mark.parametrize(("kind", "has_bundle"), [("spot", 0), ("spot", 1), ("mixed", 0)])
def test_an_old_one_carries_on_where_spot_is_all_of_it_or_all_that_is_left(
    bot, monkeypatch, kind, has_bundle, ledger
):
    def only_spot(*arguments, **options):
        review = review_cluster(*arguments, **options)
        [pool] = review.pools
        return replace(review, pools=(replace(pool, proposals=pool.proposals[1:]),))

    old = released(bot, kind, ledger)
    if not has_bundle:
        monkeypatch.setattr(worker_tasks, "review_cluster", only_spot)
    for _ in range(2):
        outcomes = bot.next_day()
        assert (bot.infra.pull_requests, old.state, old.comments) == ([old], "open", [])
    assert (outcomes["web spot"].url, old.title.endswith("with Spot")) == (old.url, True)
    old.close()
    assert bot.review()["web spot"].outcome == "closed"
    assert states(bot) == ["closed", *["open"] * has_bundle]


@pytest.mark.parametrize("ledger", ["declined", None])
def test_an_old_no_is_a_no_to_both_until_each_is_asked_for(bot, ledger):
    released(bot, "mixed", ledger).close()
    bot.infra.delete_branch(BRANCH)
    assert statuses(bot.next_day()) == {"web": "closed", "web spot": "closed"}
    bot.tick("web")
    assert statuses(bot.next_day()) == {"web": "pull-request", "web spot": "closed"}
    bot.tick("web", lever="spot")
    assert states(bot) == ["closed", "open", "open"]


@pytest.mark.parametrize(
    ("ledger", "status"), [("ignored", "ignored"), ("retried", "pull-request")]
)
def test_an_old_hold_or_retry_is_for_both(bot, ledger, status):
    released(bot, "mixed", ledger).close()
    assert statuses(bot.next_day()) == {"web": status, "web spot": status}

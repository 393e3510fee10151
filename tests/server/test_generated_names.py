"""The upgrade of a pool whose branch the first release named with its random suffix."""

import gzip
import json
from unittest import mock

import pytest

from bot.model.ledger import bundle_branch
from bot.model.nodes import pool_identity
from renderers.names import branch_of
from tests.support.bot import running_bot

SUFFIX = "9f3ac07be1d24c58a6b0e7d912"
POOL = f"web-{SUFFIX}"
OLD_BRANCH, BRANCH = f"nodeopt/prod/nodepool/{POOL}", "nodeopt/prod/nodepool/web"


@pytest.fixture
def bot(tmp_path):
    with running_bot(tmp_path, [POOL]) as running:
        yield running


def released(bot, then=lambda pull: None):
    """Open a pull request under the old name, act on it, and leave a ledger in format 1."""
    with (
        mock.patch("bot.model.ledger.pool_identity", str),
        mock.patch("renderers.names.pool_identity", str),
    ):
        bot.review()
        [pull] = bot.infra.pull_requests
        then(pull)
        bot.review()
    assert pull.branch == OLD_BRANCH
    version, body = bot._run(bot.store.ledger("prod"))
    stored = json.loads(gzip.decompress(body)) | {"version": 1}
    bot._run(bot.store.save_ledger("prod", version, json.dumps(stored).encode()))
    return pull


def branches(bot):
    return [(pull.branch, pull.state) for pull in bot.infra.pull_requests]


@pytest.mark.parametrize(
    ("name", "identity"),
    [
        (POOL, "web"),
        (f"web{SUFFIX}", "web"),
        ("web-2025031409265358970000001c", "web"),
        (POOL[:-1], POOL[:-1]),
        (POOL.upper(), POOL.upper()),
        (SUFFIX, SUFFIX),
    ],
)
def test_a_suffix_is_26_hex_digits(name, identity):
    assert pool_identity(name) == identity


def test_a_generated_name_as_a_prefix_has_one_branch():
    branch = branch_of("prod", "nodegroup", f"{POOL}-{SUFFIX}")
    assert branch == bundle_branch(branch) == "nodeopt/prod/nodegroup/web"


@pytest.mark.parametrize("is_ledger_lost", [False, True])
def test_an_open_one_carries_on(bot, is_ledger_lost):
    pull = released(bot)
    if is_ledger_lost:
        bot.forget_everything()
    before = pull.diff
    bot.rule_out("xlarge")
    outcomes = bot.next_day()
    assert (branches(bot), pull.comments) == ([(OLD_BRANCH, "open")], [])
    assert (list(outcomes), outcomes[POOL].url) == ([POOL], pull.url)
    assert pull.diff != before


def test_spot_gets_its_own_beside_it(bot):
    released(bot)
    bot.allow_spot()
    bot.next_day()
    assert branches(bot) == [(OLD_BRANCH, "open"), ("nodeopt/prod/nodepool-spot/web", "open")]


def test_a_declined_one_stays_declined_until_it_is_asked_for(bot):
    released(bot, lambda pull: pull.close())
    bot.infra.delete_branch(OLD_BRANCH)
    assert bot.next_day()[POOL].outcome == "closed"
    assert branches(bot) == [(OLD_BRANCH, "closed")]
    bot.tick(POOL)
    assert branches(bot) == [(OLD_BRANCH, "closed"), (BRANCH, "open")]


def test_a_merged_one_is_followed_up(bot):
    released(bot, lambda pull: pull.merge())
    bot.deploy()
    assert bot.next_day()[POOL].outcome == "merged"
    [(_, tracked)] = bot.ledger.pulls()
    assert (tracked.follow_up.stage, len(branches(bot))) == ("live", 1)


def test_a_hold_stays_until_it_is_lifted(bot):
    released(bot, lambda pull: bot.command(pull, "ignore"))
    assert bot.next_day()[POOL].outcome == "ignored"
    bot.tick(POOL)
    assert branches(bot) == [(OLD_BRANCH, "closed"), (BRANCH, "open")]


def test_a_command_on_the_old_branch_is_for_the_pool(bot):
    bot.command(released(bot), "ignore")
    assert bot.next_day()[POOL].outcome == "ignored"
    assert branches(bot) == [(OLD_BRANCH, "closed")]

"""The App shows figures at list prices, and acts on them alone only where it is allowed to."""

import pytest
from msgspec.structs import replace

from bot.model.settings import Settings
from tests.support.reviews import bill, listed, usage


def configure(bot, **fields):
    clusters = bot.reviewer.config.clusters
    clusters["prod"] = replace(clusters["prod"], **fields)


@pytest.mark.parametrize("is_allowed", [False, True])
@pytest.mark.parametrize("missing", ["bill", "own-bill"])
def test_list_prices_alone_open_a_pull_request_only_where_allowed(bot, missing, is_allowed):
    if missing == "bill":
        configure(bot, bill=None)
    else:
        bot.store_bill(bill({}, extra=[usage("m6i.large", "0.1", region="eu-west-1")]))
    configure(bot, allow_list_prices=is_allowed)
    bot.next_day()
    assert bot.last_run.missing == (() if is_allowed else (missing,))
    assert bool(bot.pulls("web")) == is_allowed
    if is_allowed:
        assert "list prices" in bot.pulls("web")[0].body


def test_the_prices_pushed_with_the_bill_come_before_the_built_in_ones(bot):
    def used():
        return bot._run(bot.reviewer.inputs("prod")).cluster(Settings()).price_list

    assert used().source == "built-in"
    bot.store_bill(bill(price_lists=(listed(),)))
    assert used() == listed()

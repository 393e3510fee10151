"""Taking part of a change: `skip`, a close, and a person's own edit."""

from datetime import timedelta
from decimal import Decimal

import pytest

from bot.model.answers import Answers
from bot.model.ledger import Ledger, PoolLedger, PublishedState, Request, Tracked
from bot.model.node_groups import successor_name
from bot.model.plan import Plan, PoolPlan
from bot.model.predictions import Prediction
from bot.server.events.commands import named, parts_to_name
from bot.server.events.repricing import saving_in
from renderers.pull_request import repriced_title
from tests.support.bot import POOLS, manifests
from tests.support.objects import NOW

SIZES, CART = "sizes:NodePool/web", "requests:Deployment/shop/cart"


def prediction(*parts):
    return Prediction("web", "nodepool", (), Decimal(100), "USD", parts=parts)


def pull(state, hour, **fields):
    at = NOW + timedelta(hours=hour)
    return Tracked(
        1, hour, "url", state, at, at, PublishedState(prediction(SIZES), "", (), "", ""), **fields
    )


def after(pulls, commands, part=SIZES):
    ledger = Ledger({"branch": PoolLedger(tuple(pulls))})
    for verb, hour in commands:
        at = NOW + timedelta(hours=hour)
        ledger = ledger.with_skips_of(Request("id", verb, "alice", at, 1, parts=(part,)))
    return ledger.answers()


@pytest.mark.parametrize(
    ("pulls", "commands", "expected"),
    [
        ([], [("skip", 1)], Answers({SIZES: "alice"})),
        ([], [("skip", 1), ("unskip", 2)], Answers()),
        ([], [("unskip", 2), ("skip", 1)], Answers()),
        ([pull("declined", 1)], [], Answers({}, {SIZES: "url"})),
        ([pull("declined", 1)], [("unskip", 0)], Answers({}, {SIZES: "url"})),
        ([pull("declined", 1)], [("unskip", 2)], Answers()),
        ([pull("declined", 1, retry_requested=True)], [], Answers()),
        ([pull("open", 2), pull("declined", 1)], [], Answers()),
        ([pull("withdrawn", 1)], [], Answers()),
    ],
)
def test_the_latest_word_on_a_part_stands(pulls, commands, expected):
    assert after(pulls, commands) == expected


def test_a_skip_outlasts_the_group_s_replacement():
    found = after([], [("skip", 1)], f"sizes:NodeGroup/web-{'1' * 26}")
    assert set(found.skipped) == {f"sizes:NodeGroup/{x}" for x in ("web", successor_name("web"))}


@pytest.mark.parametrize(
    ("verb", "name", "offered", "meant"),
    [
        ("skip", "Sizes", [SIZES, CART], (SIZES,)),
        ("skip", "shop/cart", [SIZES, CART], (CART,)),
        ("skip", "requests", [CART], ()),
        ("skip", None, [SIZES], ()),
        ("skip", "removal", ["removal:NodeGroup/web"], ()),
        ("unskip", "sizes", [], (SIZES,)),
        ("unskip", "shop/cart", [], (CART,)),
        ("unskip", "families", ["families:NodePool/web"], ()),
    ],
)
def test_a_name_means_parts_of_this_pool(verb, name, offered, meant):
    answers = Answers({SIZES: "alice", "families:NodePool/batch": "alice"}, {CART: "url"})
    assert named(name, parts_to_name(verb, prediction(*offered), answers)) == meant


@pytest.mark.parametrize(
    ("cluster", "changes", "saving"),
    [
        ("prod", [-30, 10], 20),
        ("prod", [10], -10),
        ("prod", [-30, None], None),
        ("prod", [], None),
        ("other", [-30], 0),
    ],
)
def test_an_edit_saves_what_its_plan_says(cluster, changes, saving):
    pools = tuple(PoolPlan("web", "nodepool", "change", (), 1, 0, x, ()) for x in changes)
    assert saving_in("prod", [Plan(cluster, "neutral", None, "USD", pools, ("Why.",))]) == saving


def parts_in(pull):
    return [name for name in ("sizes", "families", "consolidation") if f"| `{name}` |" in pull.body]


def test_parts_are_skipped_brought_back_and_declined_one_by_one(bot):
    bot.review()
    [first] = bot.pulls("web")
    whole = first.diff
    _, [answer] = bot.command(first, "skip size")
    assert "- `sizes`\n- `families`\n- `consolidation`" in answer

    _, [answer] = bot.command(first, "skip sizes")
    assert "`/nodeopt unskip sizes`" in answer
    bot.next_day()
    assert parts_in(first) == ["families", "consolidation"]
    assert ("xlarge," in whole, "xlarge," in first.diff) == (True, False)
    assert "skipped by `alice`" in bot.dashboard.body

    bot.command(first, "skip families")
    bot.command(first, "skip consolidation")
    assert first.state == "closed"
    bot.command(first, "unskip consolidation")
    assert first.state == "open"

    first.close()
    assert bot.review()["web"].outcome == "closed"
    bot.command(first, "unskip sizes")
    second = bot.pulls("web")[1]
    assert (first.state, parts_in(second)) == ("closed", ["sizes"])
    bot.command(second, "unskip consolidation")
    bot.command(second, "unskip families")
    assert second.diff == whole


@pytest.mark.parametrize("times", ["0.95", "1.05"])
def test_the_title_the_check_and_the_dashboard_keep_one_saving_as_prices_drift(bot, pull, times):
    saving = f"${bot.last_run.pools[0].monthly_saving:,.0f}"
    bot.push_bill(times)
    bot.next_day()
    assert f"Save {saving} a month" in pull.title
    assert pull.check_runs[-1].title == f"Saves {saving} a month"
    assert f"**{saving} a month** to save" in bot.dashboard.body
    assert f"| `web` | {saving} |" in bot.dashboard.body


def test_after_a_person_s_edit_the_prediction_is_that_of_their_diff(bot):
    promised = bot.review()["web"].monthly_saving
    [pull] = bot.pulls("web")
    bot.infra.push(
        {POOLS: manifests("web").replace("WhenEmpty", "WhenEmptyOrUnderutilized")}, pull.branch
    )
    bot.handle(bot.github.pull_event(pull, "synchronize"))
    theirs = 2 * 584  # two of the three nodes go
    assert pull.title == f"Save ${theirs:,} a month on NodePool web in prod"
    row = bot.next_day()["web"]
    assert (row.outcome, row.monthly_saving) == ("edited", theirs)
    assert promised > theirs
    assert f"**${theirs:,} a month** to save in 1 open" in bot.dashboard.body
    pull.merge()
    bot.review()
    [(_, merged)] = bot.ledger.pulls()
    assert merged.follow_up.predicted(merged.described.prediction) == theirs


@pytest.mark.parametrize(
    ("title", "saving", "currency", "repriced"),
    [
        ("Save $1,752 a month in prod", "99.6", "USD", "Save $100 a month in prod"),
        ("Save 1,752 CNY a month in prod", "1200", "CNY", "Save 1,200 CNY a month in prod"),
        ("Save $9 a month in prod", "-40", "USD", "Spend $40 a month more in prod"),
        ("Spend $40 a month more in prod", "9", "USD", "Save $9 a month in prod"),
        ("OPS-12: Save $9 a month", "5", "USD", "OPS-12: Save $9 a month"),
    ],
)
def test_a_title_takes_the_saving_of_a_person_s_diff(title, saving, currency, repriced):
    assert repriced_title(title, Decimal(saving), currency) == repriced

"""A proposal to change workloads, split by team."""

from decimal import Decimal

import pytest

from bot.levers import shares
from bot.model.edits import WorkloadSource
from bot.model.ledger import bundle_branch, without_team
from bot.model.notes import Note
from bot.model.patches import BUDGET, Target
from bot.model.teams import Share, Team, counted_once
from renderers.names import branch_of
from tests.levers.test_blockers import NODES, app
from tests.support.objects import pdb
from tests.support.reviews import review

CART, SHOP = Team(owners=("@acme/cart",)), Team(owners=("@acme/shop",))


def teams_asked(is_merged=False):
    """The two services share their nodes, so neither budget frees one alone."""
    apps = [[app(x, "abcd", cpu="700m"), pdb(x, maxUnavailable=0)] for x in ("cart", "shop")]
    sources = {
        Target(BUDGET, "cart", "default"): WorkloadSource(team=CART, is_merged=is_merged),
        Target(BUDGET, "shop", "default"): WorkloadSource(team=SHOP),
    }
    settings = {"allowed_changes": ("pdb",), "opt_in_namespaces": ("*",)}
    [pool] = review(NODES, apps, sources=sources, **settings).pools
    return [(x.share and x.share.team, x.monthly_saving) for x in pool.proposals]


def test_each_team_is_judged_alone_and_what_is_merged_is_not_asked_for_again():
    assert teams_asked() == [(CART, 0), (SHOP, 0)]
    assert teams_asked(is_merged=True) == [(SHOP, 0)]


@pytest.mark.parametrize(("unsafe", "asked"), [((1, 0), [(SHOP, 0)]), ((1, 1), [(None, 292)])])
def test_a_share_that_is_unsafe_alone_waits_or_keeps_the_proposal_whole(monkeypatch, unsafe, asked):
    verdicts = ([Note("disruption", "unsafe", "one-node", "")] * times for times in unsafe)
    monkeypatch.setattr(shares, "objections_in", lambda _: next(verdicts))
    assert teams_asked() == asked


@pytest.mark.parametrize(
    ("savings", "counted"),
    [([0], [0]), ([0, 0], [0, 100]), ([30, 20], [30, 70]), ([80, 80], [80, 20]), ([120], [100])],
)
def test_a_joint_saving_comes_once_with_the_last_share(savings, counted):
    both = [Share(CART, "pdb", (SHOP,), Decimal(100)), Share(SHOP, "pdb", (CART,), Decimal(100))]
    assert counted_once(zip(map(Decimal, savings), both, strict=False)) == counted


@pytest.mark.parametrize("team", [CART, Team("acme/apps", "release/1"), Team(owners=("--@x",))])
def test_a_team_s_branch_leads_back_to_its_lever_and_its_pool(team):
    branch = branch_of("prod", "nodepool", "a--b", "safe-to-evict", team.id)
    assert without_team(branch) == branch_of("prod", "nodepool", "a--b", "safe-to-evict") != branch
    assert bundle_branch(branch) == branch_of("prod", "nodepool", "a--b")

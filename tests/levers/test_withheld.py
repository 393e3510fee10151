"""The parts that people have skipped or declined stay out of the proposals."""

import pytest

from bot.levers.withheld import withheld
from bot.model.answers import Answers
from bot.model.patches import Part, Target, part_name
from tests.levers.clusters import APPS, BIG, PIN
from tests.support.objects import node_pool
from tests.support.reviews import review

POOL = Target("NodePool", "general")
SIZES, FAMILIES = Part("sizes", POOL, ()), Part("families", POOL, ())
LARGER = Part("larger-nodes", POOL, (), (SIZES.id,))
ON_LARGER = Part("consolidation", POOL, (), (LARGER.id,))
CART, API = (Part("requests", POOL, (), (), Target("Deployment", x, "a")) for x in ("cart", "api"))
IDLE = [node_pool(requirements=PIN, policy="WhenEmpty"), BIG, APPS]


def answers(skipped=(), declined=()):
    return Answers({x.id: "alice" for x in skipped}, {x.id: "url" for x in declined})


@pytest.mark.parametrize(
    ("said", "pull_requests", "held"),
    [
        (answers(), [[SIZES, FAMILIES]], ""),
        (answers([SIZES]), [], "sizes"),
        (answers([SIZES]), [[SIZES, LARGER, FAMILIES]], "sizes larger-nodes"),
        (answers([SIZES]), [[SIZES, LARGER, ON_LARGER]], "sizes larger-nodes consolidation"),
        (answers([LARGER]), [[SIZES, LARGER]], "larger-nodes"),
        (answers(declined=[SIZES]), [[SIZES, FAMILIES]], "sizes"),
        (answers(declined=[SIZES]), [[SIZES]], ""),
        (answers(declined=[SIZES]), [[SIZES, LARGER]], ""),
        (answers([FAMILIES], [SIZES]), [[SIZES, FAMILIES]], "families"),
        (answers(declined=[CART]), [[CART, API]], "a/cart"),
        (answers(declined=[CART]), [[CART], [API]], ""),
    ],
)
def test_what_is_left_out(said, pull_requests, held):
    assert set(map(part_name, withheld(said, pull_requests))) == set(held.split())


@pytest.mark.parametrize(
    ("said", "code", "source"),
    [(answers([SIZES]), "skipped", "`alice`"), (answers(declined=[SIZES]), "declined", "url")],
)
def test_the_rest_is_proposed_and_the_part_is_shown_as_held_back(said, code, source):
    whole, found = review(IDLE), review(IDLE, answers=said)
    assert whole.pools[0].recommendation.levers == ("sizes", "consolidation")
    assert found.pools[0].recommendation.levers == ("consolidation",)
    [held] = [item for item in found.opportunities if item.lever == "sizes"]
    assert (held.status, [note.code for note in held.notes]) == ("opt-in", [code])
    assert source in held.detail
    assert found.savings.proposed_monthly < whole.savings.proposed_monthly
    assert found.savings.possible_monthly == whole.savings.possible_monthly

from datetime import timedelta
from decimal import Decimal

import pytest

from bot.fleet.stages import waits_for
from bot.model.fleet import Member, RolledOutChange
from bot.model.settings import RolloutSettings
from tests.support.objects import NOW

STAGED = RolloutSettings((("dev-*",), ("staging",)), soak_days=3)
SPOT = ("spot",)


def live(days, is_healthy=True):
    return RolledOutChange(SPOT, NOW - timedelta(days=days), is_healthy)


def wanting(name, monthly=None, **fields):
    return Member(name, monthly and Decimal(monthly), proposed=SPOT, **fields)


@pytest.mark.parametrize(
    ("dev", "waits"),
    [
        ({"proposed": SPOT}, True),
        ({"proposed": ("sizes",)}, False),
        ({"merged": (RolledOutChange(SPOT),)}, True),
        ({"merged": (live(2),)}, True),
        ({"merged": (live(3),)}, False),
        ({"merged": (live(3),), "proposed": SPOT}, False),
        ({"merged": (live(9), live(5, False))}, True),
        ({"merged": (live(9, False), live(5))}, False),
    ],
)
def test_a_later_stage_waits_until_the_change_has_soaked(dev, waits):
    fleet = [Member("dev-a", **dev), wanting("staging")]
    assert waits_for("staging", SPOT, fleet, STAGED, NOW) == (("dev-a",) if waits else ())


def test_a_cluster_that_no_stage_names_comes_last():
    fleet = [wanting(name) for name in ("dev-a", "dev-b", "other", "staging")]
    found = [waits_for(member.name, SPOT, fleet, STAGED, NOW) for member in fleet]
    assert found == [(), (), ("dev-a", "dev-b", "staging"), ("dev-a", "dev-b")]


@pytest.mark.parametrize(
    ("dear", "expected"),
    [
        ({}, [("cheap",), (), ("cheap",)]),
        ({"opened": SPOT}, [(), ("dear",), ("dear",)]),
        ({"merged": (live(1),)}, [(), ("dear",), ("dear",)]),
        ({"merged": (live(3),)}, [(), (), ()]),
        ({"merged": (live(3, False),)}, [(), ("dear",), ("dear",)]),
    ],
)
def test_with_no_stages_one_cluster_tries_a_new_kind_of_change(dear, expected):
    fleet = [wanting("dear", 900, **dear), wanting("cheap", 100), wanting("unpriced")]
    assert [
        waits_for(member.name, SPOT, fleet, RolloutSettings(), NOW) for member in fleet
    ] == expected

from decimal import Decimal

import pytest
from msgspec.structs import replace

from bot.github.markers import marker, read_marker
from bot.model.changes import Change
from bot.model.ledger import PublishedState
from bot.model.predictions import Prediction


def described(saving):
    return PublishedState(
        Prediction("web", "nodepool", (), Decimal(saving), "USD"), "1:main", (), "a", "b"
    )


@pytest.mark.parametrize("saving", ["NaN", "sNaN", "Infinity", "1e30"])
def test_a_marker_edited_to_promise_what_is_no_money_is_not_ours(saving):
    assert read_marker(marker(described("12.50"))) == described("12.50")
    assert read_marker(marker(described(saving))) is None


def test_a_marker_stays_short_however_many_names_the_risks_have():
    whole = described("12.50")
    keys = ("one-replica", *(f"one-replica:shop/app-{number}" for number in range(5_000)))
    text = marker(replace(whole, prediction=replace(whole.prediction, note_keys=keys)))
    assert len(text) < 4_000
    assert read_marker(text).prediction.note_keys[:2] == keys[:2]


@pytest.mark.parametrize(
    ("changes", "levers"),
    [
        ({"instance_types": ("m5.large",), "desired_size": "6"}, ("sizes",)),
        ({"instance_types": ("c5.xlarge",)}, ("families",)),
        ({"instance_types": ("m5.xlarge", "m6i.xlarge"), "capacity_type": "SPOT"}, ("spot",)),
        ({"instance_types": ("m5.large", "m6i.large"), "capacity_type": "SPOT"}, ("sizes", "spot")),
        ({"instance_types": ("c5.xlarge",), "capacity_type": "SPOT"}, ("families", "spot")),
    ],
)
def test_a_groups_marker_of_format_1_gets_its_parts(changes, levers):
    changes = tuple(Change(field, ("m5.xlarge",), after) for field, after in changes.items())
    old = replace(
        described("1"), prediction=Prediction("web", "nodegroup", changes, Decimal(1), "USD")
    )
    parts = read_marker(marker(old)).prediction.parts
    assert parts == tuple(f"{lever}:NodeGroup/web" for lever in levers)

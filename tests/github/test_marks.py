from decimal import Decimal

import pytest

from bot.github.marks import marker, read_marker
from bot.model.ledger import Described
from bot.model.offers import Offer


def described(saving):
    return Described(Offer("web", "nodepool", (), Decimal(saving), "USD"), "1:main", (), "a", "b")


@pytest.mark.parametrize("saving", ["NaN", "sNaN", "Infinity", "1e30"])
def test_a_marker_edited_to_promise_what_is_no_money_is_not_ours(saving):
    assert read_marker(marker(described("12.50"))) == described("12.50")
    assert read_marker(marker(described(saving))) is None

from decimal import Decimal

import pytest

from bot.pricing.prices import Basis, Prices, Rate
from bot.scheduling.catalogue import shipped
from tests.support.reviews import bill, usage


def rate(name, *rows, capacity_type="on-demand"):
    prices = Prices(bill({}, extra=rows), shipped(), "us-east-1", "linux")
    return prices.rate(shipped()[name], capacity_type)


def test_a_rate_is_cost_over_hours_never_a_mean_of_rates():
    rows = usage("m6i.large", "0.1", day=1, hours=3), usage("m6i.large", "0.2", day=2, hours=1)
    assert rate("m6i.large", *rows) == Rate(Decimal("0.125"), Basis.BILLED)


def test_only_the_newest_week_of_a_type_counts():
    rows = [usage("m6i.large", "9" if day == 1 else "0.1", day=day) for day in range(1, 9)]
    assert rate("m6i.large", *rows).hourly == Decimal("0.1")


@pytest.mark.parametrize(
    "elsewhere", [{"purchase": "spot"}, {"region": "eu-west-1"}, {"platform": "windows"}]
)
def test_other_purchases_regions_and_platforms_give_no_rate(elsewhere):
    assert rate("m6i.large", usage("m6i.large", "0.1", **elsewhere)) is None


def test_the_public_rate_of_reserved_hours_is_the_last_resort():
    reserved = usage("m6i.large", "0.12", "reserved")
    assert rate("m6i.large", reserved).hourly == Decimal("0.12")
    assert rate("m6i.large", reserved, usage("m6i.large", "0.1")).hourly == Decimal("0.1")


def test_an_unseen_size_is_priced_from_its_family():
    assert rate("m6i.large", usage("m6i.4xlarge", "0.8"), usage("c6i.large", "9")) == Rate(
        Decimal("0.1"), Basis.FAMILY
    )


def test_two_categories_of_one_line_give_rates_for_cores_and_memory():
    # $0.03 a core and $0.005 a GiB.
    rows = usage("c6i.large", "0.08"), usage("m6i.xlarge", "0.2")
    assert rate("r6i.large", *rows) == Rate(Decimal("0.14"), Basis.SOLVED)


def test_one_sibling_weighs_a_core_as_nine_gib():
    assert rate("c7g.large", usage("m7g.large", "0.26")) == Rate(Decimal("0.22"), Basis.WEIGHED)


@pytest.mark.parametrize(
    "name",
    [
        "m7g.large",
        "c5.large",
        "m6idn.large",
        "i7i.large",
        "t3.large",
        "g6.xlarge",
        "m7i-flex.large",
    ],
)
def test_a_type_with_no_true_sibling_has_no_price(name):
    assert rate(name, usage("m6i.large", "0.1"), usage("m7i.large", "0.1")) is None

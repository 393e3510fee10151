"""List prices: how the bill scales them, and what Karpenter makes of them."""

from decimal import Decimal

import pytest
from msgspec.structs import replace

from bot.billing.price_file import built_in_prices
from bot.model import keys
from bot.model.price_list import ListPrice, PriceList
from bot.pricing.prices import Basis, Prices, Rate
from bot.scheduling.catalogue import shipped
from bot.scheduling.launcher import Offering
from bot.simulation.forecast import forecast
from tests.review.plan.plans import codes, plan, requiring
from tests.support.objects import FAMILY, SIZE, node, node_pool, replicas
from tests.support.reviews import bill, cluster_of, listed, pool_of, usage

LIST = listed(
    {"m6i.large": "0.1", "m6i.xlarge": "0.2", "c6i.large": "0.08", "c8i.large": "0.1"},
    spot={"m6i.large": "0.04", "c6i.large": "0.032"},
)
CHEAPER, DEARER = bill({"m6i.large": "0.09"}), bill({"m6i.large": "0.15"})
WITH_SPOT = bill({"m6i.large": "0.09"}, spot={"m6i.large": "0.06"})
TWO_FAMILIES = bill({"m6i.large": "0.05", "c6i.large": "0.08"})
YUAN = replace(bill({"m6i.large": "0.7"}), currency="CNY")


def rate(of, name, capacity_type="on-demand", *, platform="linux", zone_group=None):
    prices = Prices(of, shipped(), "us-east-1", platform, zone_group, LIST)
    return prices.rate(shipped()[name], capacity_type)


@pytest.mark.parametrize(
    ("of", "name", "capacity_type", "hourly", "basis"),
    [
        (None, "c6i.large", "on-demand", "0.08", Basis.LISTED),
        (None, "c6i.large", "spot", "0.032", Basis.LISTED),
        (CHEAPER, "m6i.large", "on-demand", "0.09", Basis.BILLED),
        (CHEAPER, "c6i.large", "on-demand", "0.072", Basis.SCALED),
        (TWO_FAMILIES, "m6i.xlarge", "on-demand", "0.1", Basis.SCALED),  # by its own family
        (CHEAPER, "c6i.large", "spot", "0.032", Basis.SCALED),  # a discount may not cover Spot
        (DEARER, "c6i.large", "spot", "0.048", Basis.SCALED),
        (WITH_SPOT, "c6i.large", "spot", "0.048", Basis.SCALED),
        (WITH_SPOT, "c6i.large", "on-demand", "0.072", Basis.SCALED),
        (YUAN, "c6i.large", "spot", "0.224", Basis.SCALED),
        (CHEAPER, "m6i.2xlarge", "on-demand", "0.36", Basis.FAMILY),  # not in the list
        (None, "c8i.large", "spot", "0.04", Basis.TYPICAL_SPOT),
    ],
)
def test_a_rate_is_the_bills_else_the_scaled_lists(of, name, capacity_type, hourly, basis):
    assert rate(of, name, capacity_type) == Rate(Decimal(hourly), basis)


@pytest.mark.parametrize(
    ("of", "where"),
    [
        (None, {"platform": "windows"}),
        (CHEAPER, {"zone_group": "us-east-1-bos-1"}),
        (replace(bill({}), currency="CNY"), {}),
    ],
)
def test_a_list_is_no_rate_for_a_licence_a_local_zone_or_another_currency(of, where):
    assert rate(of, "c6i.large", **where) is None


@pytest.mark.parametrize(
    ("region", "of", "words"),
    [
        ("us-east-1", None, "`us-east-1`, with no bill"),
        ("eu-west-1", None, "as a fallback for `eu-west-1`, with no bill"),
        ("us-east-1", CHEAPER, "scaled to it, without disks"),
        ("eu-west-1", CHEAPER, "no instance hours in the cluster's region"),
    ],
)
def test_the_totals_say_what_they_rest_on(region, of, words):
    cluster = cluster_of(node(labels={keys.REGION: region}), bill=of, prices=built_in_prices())
    assert words in cluster.priced_from


@pytest.mark.parametrize(("of", "has_note"), [(None, True), (bill(), False)])
def test_a_plan_prices_spot_that_was_never_billed(of, has_note):
    prices = listed(spot={"m6i.xlarge": "0.1"})
    only_spot = requiring({keys.CAPACITY_TYPE: ["spot"], SIZE: ["xlarge"]})
    found = plan(only_spot, bill=of, prices=prices)
    assert found.pools[0].monthly_change == -3 * 73
    assert ("list-prices" in codes(found)) == has_note


def test_spot_costs_what_it_does_in_the_pools_zones():
    zones = {"use1-az1": Decimal("0.03"), "use1-az2": Decimal("0.06"), "use1-az3": Decimal(9)}
    prices = PriceList("aws", (ListPrice("m6i.xlarge", Decimal("0.2"), Decimal(3), zones),))
    ids = {"a": "use1-az1", "b": "use1-az1", "c": "use1-az2"}
    nodes = [node(name, labels={keys.ZONE_ID: zone_id}) for name, zone_id in ids.items()]
    pool = pool_of(node_pool(), nodes, bill=None, prices=prices)
    assert pool.rate(Offering(shipped()["m6i.xlarge"], "spot")).hourly == Decimal("0.04")


def replacement_of_an_idle_node(requirements, **options):
    pool = node_pool(requirements={SIZE: ["large", "4xlarge"]} | requirements)
    found = forecast([pool_of(pool, node("a", "m6i.4xlarge"), replicas("web", "a"), **options)])
    [offering] = found.nodes["general"]
    return offering.instance.name, found.monthly


@pytest.mark.parametrize(
    ("region", "expected"), [("us-east-1", ("c6i.large", 146)), ("eu-west-1", ("m6i.large", 73))]
)
def test_karpenter_chooses_by_its_regions_list_and_the_bill_prices_the_choice(region, expected):
    rates = {"m6i.4xlarge": "0.8", "m6i.large": "0.1", "c6i.large": "0.08"}
    paid, prices = bill(rates | {"c6i.large": "0.2"}), listed(rates, source="aws", region=region)
    families = {FAMILY: ["m6i", "c6i"]}
    assert replacement_of_an_idle_node(families, bill=paid, prices=prices) == expected


@pytest.mark.parametrize(
    ("billed", "chosen"), [(None, "c6i"), ("m6a", "m6a"), ("r6a", "c6i")], ids=str
)
def test_ec2_takes_the_middle_of_five_spot_types_unless_the_bill_shows_one(billed, chosen):
    families = ["c5", "c6a", "c6i", "m5", "m6a", "r5", "r6a"]
    spot = {f"{family}.large": f"0.0{rank}" for rank, family in enumerate(families, 1)}
    prices = listed(dict.fromkeys(spot, "0.1"), spot)
    rows = [usage(name, spot[name], "spot") for name in spot if name == f"{billed}.large"]
    name, _ = replacement_of_an_idle_node(
        {FAMILY: [*families, "m6i"], keys.CAPACITY_TYPE: ["on-demand", "spot"]},
        bill=bill(extra=rows, spot={"m6i.large": "0.3"}),
        prices=replace(
            prices, prices=(*prices.prices, ListPrice("m6i.large", spot=Decimal("0.3")))
        ),
    )
    assert name == f"{chosen}.large"

"""List prices from a file, from AWS, and with a bill."""

import json
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pytest
from botocore.stub import ANY, Stubber

from bot.billing import aws
from bot.billing.aws_prices import fetch_prices
from bot.billing.list_prices import prices_for, with_prices
from bot.billing.price_file import built_in_prices
from bot.model import wire
from bot.model.bill import BillSummary
from bot.model.bounds import refuse_odd_bill
from bot.model.errors import InputError
from bot.model.price_list import ListPrice, PriceList
from tests.support.reviews import bill, listed, usage

NOW = datetime(2026, 9, 8, tzinfo=UTC)
HEADER = "instance_type,on_demand_usd_hour,spot_usd_hour\n"
PLAIN = f"{HEADER}c8i.large,0.1,\nm5.large,0.096,0.035\n"
PRICES = (
    ListPrice("c8i.large", Decimal("0.1")),
    ListPrice("m5.large", Decimal("0.096"), Decimal("0.035")),
)


@pytest.fixture
def read(tmp_path):
    def read(content):
        path = tmp_path / "prices.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return prices_for(str(path), None, "eu-west-1").prices

    return read


@pytest.mark.parametrize(
    "content",
    [
        PLAIN,
        PLAIN.replace("\n", "\r\n").encode("utf-16"),
        f"Préparé en mai\n\n{PLAIN}\n,,\n".encode("cp1252"),
        "Instance Type;On-Demand (USD/hour);Spot USD hour\n"
        "c8i.large;0,10;n/a\nm5.large;9,6E-02;0,035",
        "spot_usd_hour\tvcpu\tinstance_type\ton_demand_usd_hour\n$0.035\t2\tM5.large \t$0.096\n"
        "0\t2\tc8i.large\t.1\n",
        PLAIN + PLAIN,
    ],
)
def test_a_file_as_people_save_it_gives_the_same_prices(read, content):
    assert read(content) == PRICES


@pytest.mark.parametrize(
    ("content", "place"),
    [
        ("", "no row with the column names"),
        (HEADER, "has no prices"),
        (f"{HEADER}m5.large,cheap,\n", "line 2"),
        (f"{HEADER}m5.large,-0.1,\n", "line 2"),
        (f"{HEADER}m5.large,0.1,1E99\n", "line 2"),
        (f"{HEADER}m5.large,€0.1,\n", "line 2"),
        (f"{HEADER}m5.large,0,096,0,035\n", "line 2"),
        (f'{HEADER}m5.large,"0.1,\n', "line 2"),
        (f"Title\n{PLAIN}m5.large,0.1,\n", "line 5"),
        (f"{PLAIN}Total,0.196,\n", "line 4"),
        (f"spot_usd_hour,{HEADER}", "more than one"),
    ],
)
def test_a_bad_file_gets_one_error_that_names_the_place(read, content, place):
    with pytest.raises(InputError, match=rf"prices\.csv.*{place}"):
        read(content)


@pytest.mark.parametrize("source", ["no-such.csv", "aws", "aws:Ohio", "aws:us-gov-west-1"])
def test_a_source_that_cannot_be_read_is_refused(source):
    with pytest.raises(InputError):
        prices_for(source, None, None)


@pytest.fixture
def stubs(monkeypatch):
    """Return the stubs of the Price List API and of EC2 in eu-west-1."""
    places = [("pricing", "us-east-1"), ("ec2", "eu-west-1")]
    clients = {place: aws.client(*place) for place in places}
    monkeypatch.setattr(aws, "client", lambda *place: clients[place])
    with Stubber(clients[places[0]]) as pricing, Stubber(clients[places[1]]) as ec2:
        yield pricing, ec2
        pricing.assert_no_pending_responses()
        ec2.assert_no_pending_responses()


def prediction(name, price, attribute="instanceType"):
    terms = {"OnDemand": {"sku": {"priceDimensions": {"rate": {"pricePerUnit": {"USD": price}}}}}}
    return json.dumps({"product": {"attributes": {attribute: name}}, "terms": terms})


def spot(zone, zone_id, price, hours_ago=1):
    return {
        "InstanceType": "m5.large",
        "AvailabilityZone": f"eu-west-1{zone}",
        "AvailabilityZoneId": zone_id,
        "SpotPrice": price,
        "Timestamp": NOW - timedelta(hours=hours_ago),
    }


def answer_everything(pricing, ec2):
    pricing.add_response(
        "get_products",
        {
            "PriceList": [prediction("m5.large", "0.1070"), prediction("c5.large", "0.0000")],
            "NextToken": "2",
        },
    )
    pricing.add_response("get_products", {"PriceList": [prediction("r5.large", "0.141")]})
    pricing.add_response("get_products", {"PriceList": [prediction("m5.metal", "5.136")]})
    where = {"regionCode": "eu-west-1", "productFamily": "Storage"}
    filters = [{"Type": "TERM_MATCH", "Field": key, "Value": value} for key, value in where.items()]
    pricing.add_response(
        "get_products",
        {"PriceList": [prediction("gp3", "0.088", "volumeApiName")]},
        {"ServiceCode": "AmazonEC2", "Filters": filters},
    )
    history = [
        spot("a", "euw1-az1", "0.03"),
        spot("a", "euw1-az1", "0.09", hours_ago=5),
        spot("b", "euw1-az2", "0.05"),
        spot("-dub-1a", "euw1-dub1-az1", "0.5"),
    ]
    ec2.add_response(
        "describe_spot_price_history",
        {"SpotPriceHistory": history},
        {"ProductDescriptions": ["Linux/UNIX", "Linux/UNIX (Amazon VPC)"], "StartTime": ANY},
    )


def test_aws_gives_on_demand_and_ebs_prices_and_each_zones_newest_spot_price(stubs):
    answer_everything(*stubs)
    zones = {"euw1-az1": Decimal("0.03"), "euw1-az2": Decimal("0.05")}
    prices = (
        ListPrice("m5.large", Decimal("0.107"), Decimal("0.04"), zones),
        ListPrice("m5.metal", Decimal("5.136")),
        ListPrice("r5.large", Decimal("0.141")),
    )
    expected = PriceList("aws", prices, "eu-west-1", NOW.date(), "USD", {"gp3": Decimal("0.088")})
    assert fetch_prices("eu-west-1", NOW) == expected


def test_a_refusal_names_the_permission(stubs):
    stubs[0].add_client_error("get_products", "AccessDeniedException")
    with pytest.raises(InputError, match="Allow pricing:GetProducts"):
        fetch_prices("eu-west-1", NOW)


@pytest.mark.parametrize("pages", [[[], []], [["{"]]], ids=["no prices", "damaged"])
def test_an_answer_without_prices_is_refused(stubs, pages):
    for page in pages:
        stubs[0].add_response("get_products", {"PriceList": page})
    with pytest.raises(InputError, match="eu-west-1"):
        fetch_prices("eu-west-1", NOW)


def test_prices_travel_with_the_bill_and_serve_their_own_region(stubs):
    answer_everything(*stubs)
    irish = bill({}, extra=[usage("m5.large", "0.1", region="eu-west-1")])
    stored = wire.decode(wire.encode(with_prices(irish, "aws")), BillSummary, "It")
    assert prices_for(None, stored, "eu-west-1").source == "aws"
    assert prices_for(None, stored, "us-west-2") == built_in_prices()
    assert prices_for("none", stored, "eu-west-1") is None


def test_a_pushed_price_that_cannot_be_right_is_refused():
    refuse_odd_bill(bill(price_lists=(listed({"m5.large": "0.1"}),)), "The bill")
    with pytest.raises(InputError, match="list price"):
        refuse_odd_bill(bill(price_lists=(listed({"m5.large": "-0.1"}),)), "The bill")

"""moto computes nothing: it replays the pages that a test queues, in order."""

import json
from datetime import date, timedelta
from decimal import Decimal

import pytest
from botocore.client import BaseClient
from botocore.exceptions import ClientError
from moto import mock_aws
from moto.ce.models import ce_backends
from moto.core import DEFAULT_ACCOUNT_ID

from bot.billing import cost_explorer
from bot.billing.read import read_bill
from tests.support.bills import on_demand, write_bill
from tests.support.exports import hours_by_month, refusal

TODAY = date(2026, 10, 3)
SOURCE = "cost-explorer"


@pytest.fixture(autouse=True)
def backend():
    with mock_aws():
        yield ce_backends[DEFAULT_ACCOUNT_ID]["global"]


@pytest.fixture
def queue(backend):
    return lambda *pages: backend.cost_usage_results_queue.extend(pages)


def requests(backend):
    return [json.loads(body) for body in backend.cost_usage_results]


def filters(request):
    return {f["Dimensions"]["Key"]: f["Dimensions"]["Values"] for f in request["Filter"]["And"]}


def group(first, second, quantity="24", cost="2.4", amortized=None):
    metrics = {
        "UsageQuantity": {"Amount": quantity, "Unit": "Hrs"},
        "NetUnblendedCost": {"Amount": cost, "Unit": "USD"},
        "NetAmortizedCost": {"Amount": amortized or cost, "Unit": "USD"},
    }
    return {"Keys": [first, second], "Metrics": metrics}


def page(*groups, day="2026-09-30", token=None):
    period = {"Start": day, "End": str(date.fromisoformat(day) + timedelta(days=1))}
    results = {"ResultsByTime": [{"TimePeriod": period, "Groups": list(groups)}]}
    return results | ({"NextPageToken": token} if token else {})


USED = page(group("eu-west-1", "Usage"), group("NoRegion", "Usage"))
M5 = group("EU-BoxUsage:m5.large", "RunInstances")


def test_every_purchase_platform_and_fee_is_told(queue):
    spot = "EU-SpotUsage:m5.large"
    kinds = ("DiscountedUsage", "SavingsPlanCoveredUsage", "Usage")
    queue(
        page(*(group("eu-west-1", kind) for kind in kinds)),
        page(group("EU-BoxUsage:m5.large", "RunInstances", cost="0", amortized="1.2")),
        page(group("ComputeSavingsPlans", "eu-west-1")),
        page(group("EU-BoxUsage:m5.large", "RunInstances", amortized="1.8")),
        page(
            M5,
            group("EU-BoxUsage:m5.large", "RunInstances:0002", cost="4.8"),
            group("EU-EBSOptimized:m5.large", "Hourly"),
            group(spot, "RunInstances:SV001", quantity="48"),
            group("EU-EBS:VolumeUsage.gp3", "CreateVolume-Gp3", quantity="10", cost="0.8"),
            group("EU-EKS-Auto:m5.large-management-hours", "EKSAutoUsage", cost="0.24"),
        ),
        page(group(spot, "Linux/UNIX", cost="0.96"), group(spot, "Windows (BYOL)", cost="1.44")),
    )
    bill = read_bill([SOURCE], today=TODAY)
    assert {(t.platform, t.purchase): (t.hours, t.amortized_cost) for t in bill.totals()} == {
        ("linux", "on_demand"): (24, Decimal("2.4")),
        ("linux", "reserved"): (24, Decimal("1.2")),
        ("linux", "savings_plan"): (24, Decimal("1.8")),
        ("linux", "spot"): (24, Decimal("0.96")),
        ("windows", "on_demand"): (24, Decimal("4.8")),
        ("windows-byol", "spot"): (24, Decimal("1.44")),
    }
    assert bill.storage_prices() == {("eu-west-1", "gp3"): Decimal("0.08")}
    assert bill.auto_mode_rates() == {("eu-west-1", "m5.large"): Decimal("0.01")}
    assert bill.months[0].granularity == "daily"
    missing = {column.tells for column in bill.missing_columns()}
    assert missing == {"instances", "reserved_rate", "unused_commitments"}


@pytest.mark.parametrize(
    ("told", "asked", "kinds"),
    [
        (
            ["ComputeSavingsPlans", "EC2InstanceSavingsPlans"],
            [["ComputeSavingsPlans"], ["EC2InstanceSavingsPlans"]],
            ["compute_plan", "instance_plan"],
        ),
        (["ComputeSavingsPlans", ""], [None], ["savings_plan"]),
    ],
)
def test_a_plans_kind_is_asked_for(queue, backend, told, asked, kinds):
    queue(
        page(group("eu-west-1", "SavingsPlanCoveredUsage")),
        page(*(group(kind, "eu-west-1") for kind in told)),
        *(page(M5) for _ in asked),
    )
    [month] = read_bill([SOURCE], today=TODAY).months
    assert [row.commitment for row in month.covered] == kinds
    assert [filters(query).get("SAVINGS_PLANS_TYPE") for query in requests(backend)[2:]] == asked


def test_pages_are_followed_across_two_months_with_the_same_query(queue, backend):
    queue(USED, page(M5, token="next"), page(M5, day="2026-10-01"))
    assert hours_by_month(SOURCE, today=TODAY) == {9: 24, 10: 24}
    _, first, second = requests(backend)
    assert first["TimePeriod"] == {"Start": "2026-09-01", "End": "2026-10-04"}
    assert second == first | {"NextPageToken": "next"}
    assert (filters(first)["REGION"], filters(first)["RECORD_TYPE"]) == (["eu-west-1"], ["Usage"])


def test_regions_and_months_narrow_the_question(queue, backend):
    queue(page())
    message = refusal(f"{SOURCE}:eu-west-1,us-east-2", months=11, today=TODAY)
    assert "no EC2 usage since 2025-12-01" in message
    [request] = requests(backend)
    assert filters(request)["REGION"] == ["eu-west-1", "us-east-2"]


def test_paging_stops_at_the_cap(queue, backend, monkeypatch):
    monkeypatch.setattr(cost_explorer, "MAX_REQUESTS", 3)
    queue(USED, *(page(M5, token=str(number)) for number in range(9)))
    assert "needs more than 3 requests" in refusal(SOURCE)
    assert len(requests(backend)) == 3


def test_bad_input_costs_no_request(queue, backend):
    queue(USED)
    assert "does not list regions" in refusal(f"{SOURCE}:Ireland")
    assert "keeps 13 months" in refusal(SOURCE, months=14)
    assert not requests(backend)


def test_its_month_is_not_added_to_the_same_month_of_an_export(queue, tmp_path):
    queue(USED, page(M5))
    export = write_bill(tmp_path / "b.csv", [on_demand()])
    assert "differ on September 2026" in refusal(SOURCE, export, today=TODAY)


@pytest.mark.parametrize(
    ("code", "cure"),
    [("AccessDeniedException", "Allow ce:GetCostAndUsage"), ("LimitExceededException", "throttl")],
)
def test_each_refusal_by_aws_comes_with_its_cure(monkeypatch, code, cure):
    def refuse(_client, operation, _parameters):
        raise ClientError({"Error": {"Code": code}}, operation)

    monkeypatch.setattr(BaseClient, "_make_api_call", refuse)
    assert cure in refusal(SOURCE)

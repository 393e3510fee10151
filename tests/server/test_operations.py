"""Health, metrics and the OpenAPI description."""

import asyncio
import gzip
import json
from datetime import date
from decimal import Decimal

import pytest
from jsonschema import Draft202012Validator
from msgspec.structs import replace
from openapi_spec_validator import OpenAPIV31SpecValidator

from bot.model import wire
from bot.model.bill import BillMonth, BillSummary
from bot.model.errors import InputError
from bot.model.ledger import Ledger, PoolLedger
from bot.model.predictions import FollowUp
from bot.model.report import ClusterReport
from bot.server import secrets
from bot.server.config import BillConfig, ClusterConfig, Config
from bot.server.http import health, metrics, openapi
from tests.support import shop
from tests.support.fake_github.webhooks import Delivery
from tests.support.routes import SECRET, serving, serving_afresh
from tests.support.server import holder, taken, token_of

REPORT = wire.encode(taken(ClusterReport(kinds=("Node",))))
BILL = wire.encode(BillSummary("USD", (BillMonth(date(2025, 1, 1)),)))


def scrape_a_new_replica(bot):
    async def serve_and_scrape():
        async with serving(bot.reviewer, bot.handler.github) as routes:
            return await routes.scrape()

    return asyncio.run(serve_and_scrape())


async def test_it_is_ready_while_jobs_run_and_until_it_stops(routes):
    assert await routes.readiness() == (200, "Ready.")
    routes.jobs.running = False
    assert await routes.readiness() == (503, "Jobs are not running.")
    await routes.gate.close(1)
    assert await routes.readiness() == (503, "The server is stopping.")
    assert (await routes.call("GET", "/healthz")).status == 200


async def test_a_database_that_hangs_is_asked_once_and_hangs_no_caller(tmp_path, monkeypatch):
    asked = []

    async def hang():
        asked.append(asyncio.current_task())
        await asyncio.Future()

    monkeypatch.setattr(health, "_DEADLINE_SECONDS", 0.01)
    monkeypatch.setattr(metrics, "_DEADLINE_SECONDS", 0.01)
    async with serving_afresh(tmp_path) as routes:
        routes.store.ping = routes.store.ledger_versions = hang
        for _ in range(3):
            assert await routes.readiness() == (503, "The database does not answer.")
            assert (await routes.scrape())["database_up",] == 0

    assert len(asked) == 2


def test_a_new_replica_has_the_figures_of_the_database(bot, pull):
    [pool] = bot.last_run.pools

    found = scrape_a_new_replica(bot)

    assert found["database_up",] == found["last_review_success", "prod"] == 1
    assert found["last_review_timestamp_seconds", "prod"] == bot.now.timestamp()
    assert found["last_report_timestamp_seconds", "prod"] == bot.now.timestamp() - 1
    assert found["last_bill_push_timestamp_seconds", "main"] == bot.now.timestamp() - 1
    assert found["open_pull_requests", "prod"] == 1
    assert found["open_monthly_savings", "prod", "USD"] == float(pool.monthly_saving) > 0
    [(installation, remaining)] = bot.handler.github.quota().items()
    assert found["github_remaining_requests", str(installation)] == remaining

    bot.configure(node_fee_hourly="much")
    bot.review()
    failed = scrape_a_new_replica(bot)

    assert failed["last_review_success", "prod"] == 0
    assert failed["job_failures_total", "review"] == found["job_failures_total", "review"] + 1

    [(branch, tracked)] = bot.ledger.pulls()
    measured = FollowUp(bot.now, "measured", billed_monthly_saving=Decimal("12.5"))
    merged = replace(tracked, state="merged", follow_up=measured)
    ledger = wire.encode(Ledger({branch: PoolLedger((merged, merged))}))

    async def merge_between_scrapes():
        async with serving(bot.reviewer) as routes:
            await routes.scrape()
            await bot.store.save_ledger("prod", (await bot.store.ledger("prod"))[0], ledger)
            return await routes.scrape()

    found = asyncio.run(merge_between_scrapes())

    assert found["open_pull_requests", "prod"] == found["open_monthly_savings", "prod", "USD"] == 0
    assert found["realised_monthly_savings", "prod", "USD"] == 25


async def test_a_damaged_cluster_hides_no_others_figures_and_a_removed_one_has_none(routes):
    await routes.store.save_run("lab", b"damaged")
    for name, body in (("lab", b"damaged"), ("gone", wire.encode(Ledger()))):
        await routes.store.save_ledger(name, 0, body)
    await routes.push("shop", REPORT)

    found = await routes.scrape()

    assert found["last_report_timestamp_seconds", "shop"] > 0
    assert found["last_report_timestamp_seconds", "lab"] == 0
    assert not any("gone" in key for key in found)


async def test_requests_are_counted_by_route_and_never_by_path(routes):
    review = ("http_requests_total", "/v1/clusters/{cluster}/review", "401")
    before = await routes.scrape()
    for path in ("/v1/clusters/made-up/review", "/made-up"):
        await routes.call("GET", path)

    found = await routes.scrape()

    for key in (review, ("http_requests_total", "other", "404")):
        assert found[key] == before.get(key, 0) + 1
    assert "made-up" not in str(found)


async def test_a_server_with_no_metrics_token_shows_its_metrics_to_nobody(tmp_path):
    async with serving_afresh(tmp_path, None) as routes:
        answers = [await routes.call("GET", "/metrics", name=name) for name in (None, "shop")]

    for answer in answers:
        assert answer.status == 401
        assert "Set NODEOPT_METRICS_TOKEN" in await answer.text()


async def test_only_the_metrics_token_opens_the_metrics(tmp_path):
    async with serving_afresh(tmp_path, holder("prometheus")["token_sha256"]) as routes:
        names = (None, "shop", "main", "prometheus")
        answers = [await routes.call("GET", "/metrics", name=name) for name in names]
        read = await routes.call("GET", "/v1/clusters/shop/review", name="prometheus")

    assert [each.status for each in (*answers, read)] == [401, 401, 401, 200, 401]


@pytest.mark.parametrize("name", ["shop", "main"])
def test_a_clusters_or_a_bills_token_cannot_be_the_metrics_token(monkeypatch, name):
    config = Config(
        {"shop": ClusterConfig(**holder("shop"))}, {"main": BillConfig(**holder("main"))}
    )
    monkeypatch.setenv("NODEOPT_METRICS_TOKEN", token_of(name))

    with pytest.raises(InputError, match=f"also the token of {name}"):
        secrets.metrics_token_sha256(config)


async def test_the_description_is_valid_and_lists_exactly_the_routes(routes):
    document = await (await routes.call("GET", "/openapi.json")).json()

    OpenAPIV31SpecValidator(document).validate()
    served = {(x.resource.canonical, x.method.lower()) for x in routes.app.router.routes()}
    described = {(path, method) for path, item in document["paths"].items() for method in item}
    assert described == {(path, method) for path, method in served if method != "head"}


def conform(value, content):
    components = {"components": openapi.describe()["components"]}
    Draft202012Validator(content["schema"] | components).validate(value)


async def test_real_requests_and_answers_match_the_description(tmp_path):
    paths = openapi.describe()["paths"]
    ping, review = Delivery.signed("ping", {}, SECRET), "/v1/clusters/shop/review"
    calls = [
        (200, "GET", review, None, "shop"),
        (201, "POST", "/v1/reports", REPORT, "shop"),
        (200, "POST", "/v1/reports", REPORT, "shop"),
        (429, "POST", "/v1/reports", REPORT, "shop"),
        (400, "POST", "/v1/reports", BILL, "lab"),
        (413, "POST", "/v1/reports", b"[" * 33, "lab"),
        (403, "GET", review, None, "lab"),
        (200, "POST", "/v1/bills", BILL, "main"),
        (401, "POST", "/v1/bills", BILL),
        (200, "POST", "/webhooks/github", ping.body, None, ping.headers),
        (401, "POST", "/webhooks/github", ping.body),
        *((200, "GET", path) for path in ("/healthz", "/readyz", "/openapi.json")),
        (200, "GET", "/metrics", None, "prometheus"),
    ]
    async with serving_afresh(tmp_path, limits={"requests_per_minute": 1, "burst": 3}) as routes:
        for status, method, path, *rest in calls:
            answer = await routes.call(method, path, *rest)

            assert answer.status == status, await answer.text()
            operation = paths[path.replace("shop", "{cluster}")][method.lower()]
            content = operation["responses"][str(status)]["content"][answer.content_type]
            conform(await (answer.text() if path == "/metrics" else answer.json()), content)


def test_a_real_report_bill_and_review_match_their_schemas(bot):
    paths = openapi.describe()["paths"]
    bot.review()

    async def read():
        async with serving(bot.reviewer) as routes:
            return await (await routes.call("GET", "/v1/clusters/prod/review", name="prod")).json()

    status = asyncio.run(read())

    assert status["review"]["pools"][0]["recommendation"]
    answer = paths["/v1/clusters/{cluster}/review"]["get"]["responses"]["200"]
    conform(status, answer["content"]["application/json"])
    report = replace(shop.shop_report(), pods=shop.shop_report().pods[::20])
    for path, document in (
        ("/v1/reports", report),
        ("/v1/bills", wire.decode(BILL, BillSummary, "it")),
    ):
        sent = json.loads(gzip.decompress(wire.encode(document)))
        conform(sent, paths[path]["post"]["requestBody"]["content"]["application/json"])

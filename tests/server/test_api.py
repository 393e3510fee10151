"""The routes of a server that has no App. Tests share it, each with a cluster of its own."""

import gzip
import json
import os
import sqlite3
from contextlib import closing
from datetime import date
from unittest import mock

import pytest
from msgspec.structs import replace

from bot.model import wire
from bot.model.bill import BillMonth, BillSummary
from bot.model.report import ClusterReport
from tests.support import shop
from tests.support.bills import on_demand, write_bill
from tests.support.command import in_process, refusal
from tests.support.server import Server, free_port, holder, taken, token_of

EMPTY = ClusterReport(kinds=("Node",))
REPORT = wire.encode(taken(EMPTY))
MONTH = BillMonth(date(2025, 1, 1))
BILL = wire.encode(BillSummary("USD", (MONTH,)))
SHOP, MAIN = token_of("shop"), token_of("main")


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    clusters = {name: holder(name) for name in ["shop", "twice", "extra"]}
    clusters["prod-eu"] = holder("prod-eu", eks_name="prod")
    bills = {name: holder(name) for name in ["main", "aws"]}
    clusters["commands"] = holder("commands", bill="aws", eks_name="shop")
    with Server(
        tmp_path_factory.mktemp("server"), {"clusters": clusters, "bills": bills}
    ) as server:
        yield server


def stored(server, table):
    with closing(sqlite3.connect(server.folder / "data/nodeopt.db")) as database:
        return [body for (body,) in database.execute(f"SELECT body FROM {table}")]


def test_it_listens_on_loopback_and_says_what_is_missing(server):
    logged = [event["code"] for event in server.events("missing") if event["cluster"] == "shop"]
    status = server.status("shop")

    assert server.url.startswith("http://127.0.0.1:")
    assert logged == ["app", "repository", "bill", "report"]
    assert [each["code"] for each in status["missing"]] == logged
    assert status["review"] is None


def test_the_same_report_twice_is_stored_once_however_it_is_packed(server):
    token = token_of("twice")

    assert server.request("POST", "/v1/reports", REPORT, token)[0] == 201
    assert server.request("POST", "/v1/reports", gzip.decompress(REPORT), token)[0] == 200
    assert (
        server.request("POST", "/v1/reports", REPORT, token, {"Content-Encoding": "gzip"})[0] == 200
    )
    assert server.status("twice")["stored"]["reports"] == 1


def test_a_field_that_the_model_lacks_is_not_kept(server):
    envelope = json.loads(gzip.decompress(REPORT))
    envelope["data"]["env"] = "hunter2"

    assert server.request("POST", "/v1/reports", json.dumps(envelope), token_of("extra"))[0] == 201
    assert not any(b"hunter2" in gzip.decompress(body) for body in stored(server, "reports"))


def test_a_cluster_may_go_by_another_name_than_in_eks(server):
    assert server.push_report("prod-eu", taken(replace(EMPTY, cluster="prod")))[0] == 201


@pytest.mark.parametrize(
    ("path", "body", "token", "status", "message"),
    [
        ("/v1/reports", REPORT, None, 401, "There is no token"),
        ("/v1/reports", REPORT, "güess", 401, "not a cluster's token"),
        ("/v1/reports", REPORT, MAIN, 401, "not a cluster's token"),
        ("/v1/bills", BILL, SHOP, 401, "not a bill's token"),
        (
            "/v1/reports",
            wire.encode(taken(replace(EMPTY, cluster="lab"))),
            SHOP,
            403,
            "cluster lab",
        ),
        ("/v1/reports", REPORT[:-20], SHOP, 400, "truncated or damaged"),
        ("/v1/reports", b"", SHOP, 400, "not a valid nodeopt.report"),
        ("/v1/reports", b'{"kind": "List"}', SHOP, 400, "not a valid nodeopt.report"),
        ("/v1/reports", BILL, SHOP, 400, "is a 'nodeopt.bill'"),
        ("/v1/reports", wire.encode(EMPTY), SHOP, 400, "needs a `taken_at`"),
        ("/v1/reports", wire.encode(taken(EMPTY, hours_ago=-5)), SHOP, 400, "in the future"),
        ("/v1/bills", BILL[:-20], MAIN, 400, "truncated or damaged"),
        ("/v1/bills", wire.encode(BillSummary("USD")), MAIN, 400, "has 0 months"),
        ("/v1/bills", wire.encode(BillSummary("USD", (MONTH, MONTH))), MAIN, 400, "month once"),
        (
            "/v1/bills",
            wire.encode(BillSummary("USD", (MONTH, BillMonth(date(2999, 1, 1))))),
            MAIN,
            400,
            "has not begun",
        ),
        ("/v2/reports", REPORT, SHOP, 404, "no such route"),
        ("/v1/clusters/shop/review", b"", SHOP, 405, "takes GET"),
        ("/webhooks/github", b"{}", None, 503, "No GitHub App"),
    ],
    ids=lambda value: "body" if isinstance(value, bytes) else None,
)
def test_a_bad_push_gets_one_message_and_stores_nothing(server, path, body, token, status, message):
    before = stored(server, "reports"), stored(server, "bill_months")

    code, answer = server.request("POST", path, body, token)

    assert (code, list(answer)) == (status, ["message"])
    assert message in answer["message"]
    assert (stored(server, "reports"), stored(server, "bill_months")) == before
    assert "Traceback" not in server.log
    assert "token-of" not in server.log


def test_an_oversized_push_is_refused_before_it_is_sent(server):
    answer = server.request("POST", "/v1/reports", None, SHOP, {"Content-Length": str(2**30)})

    assert answer == (413, {"message": "The body is over the limit of 64 MiB."})


@pytest.mark.parametrize(("token", "status"), [(None, 401), (MAIN, 401), (token_of("twice"), 403)])
def test_only_its_own_token_reads_a_clusters_review(server, token, status):
    assert server.request("GET", "/v1/clusters/shop/review", token=token)[0] == status


def push(*words, token=None):
    with mock.patch.dict(os.environ, NODEOPT_TOKEN=token or ""):
        return in_process(*words)


def test_the_push_commands_lead_to_a_review_even_without_an_app(server, tmp_path):
    (tmp_path / "token").write_text(token_of("aws") + "\n")
    (tmp_path / "shop.json.gz").write_bytes(wire.encode(taken(shop.shop_with_only("render-arm"))))
    to = ["--server", server.url]

    report = push(
        "report", "push", "--cluster", tmp_path / "shop.json.gz", *to, token=token_of("commands")
    )
    bill = push("bill", "push", shop.BILL, *to, "--token-file", tmp_path / "token")

    assert (report.returncode, bill.returncode) == (0, 0), report.stderr + bill.stderr
    assert "Stored the report of commands" in report.stderr
    status = server.status_when("commands", lambda s: any(x["monthly_saving"] for x in s["pools"]))
    assert {(row["pool"], row["outcome"]) for row in status["pools"]} == {("render-arm", "held")}
    assert status["missing"][0]["code"] == "app"


def test_the_push_command_drops_stored_days_only_when_forced(server, tmp_path):
    def push_days(days, *options):
        rows = [on_demand(day=f"2026-03-0{day}") for day in days]
        write_bill(tmp_path / "bill.csv", rows)
        words = [tmp_path / "bill.csv", "--server", server.url, "--token-file", tmp_path / "token"]
        return in_process("bill", "push", *words, *options)

    (tmp_path / "token").write_text(f"{MAIN}\r\n", "utf-16")

    assert push_days(range(1, 8)).returncode == 0
    assert "HTTP 409: 2026-03 would lose 6 days (2026-03-02, " in refusal(push_days([1]))
    assert push_days([1], "--force").returncode == 0
    assert push_days([1]).returncode == 0

    prices = tmp_path / "prices.csv"
    assert "prices.csv cannot be read" in refusal(push_days([1], "--prices", prices))
    prices.write_text("instance_type,on_demand_usd_hour\nm5.large,0.096\n")
    assert push_days([1], "--prices", prices).returncode == 0


@pytest.mark.parametrize(
    ("url", "token", "message"),
    [
        ("{server}", None, "There is no token. Set NODEOPT_TOKEN"),
        ("{server}", "guess", "HTTP 401: This is not a cluster's token"),
        ("{server}", "two words", "one word"),
        ("127.0.0.1", SHOP, "must look like https://"),
        ("http://me:hunter2@127.0.0.1:{closed}", SHOP, "Cannot reach http://127.0.0.1:"),
    ],
)
def test_a_failed_push_command_says_why(server, tmp_path, url, token, message):
    (tmp_path / "report.json.gz").write_bytes(REPORT)
    url = url.format(server=server.url, closed=free_port())

    said = refusal(
        push(
            "report", "push", "--cluster", tmp_path / "report.json.gz", "--server", url, token=token
        )
    )

    assert message in said
    assert "hunter2" not in said

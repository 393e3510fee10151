"""What one caller can cost, and that it costs no other anything."""

import asyncio
from types import SimpleNamespace

import pytest
from msgspec.structs import replace

from bot import push as client
from bot.agent.backlog import Backlog
from bot.model import wire
from bot.model.quantity import MIB
from bot.model.report import ClusterReport
from bot.server.config import LimitsConfig
from bot.server.http import bodies
from bot.server.http.gate import Allowance
from bot.store.store import StoreUnavailable
from tests.support.fake_github.webhooks import Delivery
from tests.support.routes import SECRET, Upload, bearer, serving_afresh
from tests.support.server import taken, token_of

EMPTY = ClusterReport(kinds=("Node",))
REPORT = wire.encode(taken(EMPTY))
WEBHOOKS = "/webhooks/github"
FORGED = {"X-Hub-Signature-256": "sha256=0"}


async def until(holds):
    async with asyncio.timeout(60):
        while not holds():  # noqa: ASYNC110
            await asyncio.sleep(0.005)


async def reports_of(routes, name):
    return (await routes.store.stored_inputs(name, None)).reports


def test_an_allowance_refills_at_its_rate_and_no_further_than_its_burst():
    now = 0
    allowance = Allowance(LimitsConfig(requests_per_minute=6, burst=2), lambda: now)

    assert [allowance.take() for _ in range(4)] == [0, 0, 10, 10]
    now = 7.5
    assert allowance.take() == 3
    now = 1000
    assert [allowance.take() for _ in range(3)] == [0, 0, 10]


def test_an_agents_whole_backlog_fits_in_one_burst():
    backlog, allowance = Backlog(), Allowance(LimitsConfig(), lambda: 0)
    for _ in range(LimitsConfig().burst + 1):
        backlog.add(EMPTY)

    assert not any(allowance.take() for _ in range(len(backlog)))


async def test_a_token_over_its_rate_is_told_how_long_to_wait_and_others_go_on(tmp_path):
    async with serving_afresh(tmp_path, limits={"requests_per_minute": 1, "burst": 2}) as routes:
        answers = [await routes.push("shop", b"bad") for _ in range(3)]
        read = await routes.call("GET", "/v1/clusters/shop/review", name="shop")
        other = await routes.push("lab", REPORT)

    assert [each.status for each in (*answers, read, other)] == [400, 400, 429, 429, 201]
    assert 0 < int(answers[-1].headers["Retry-After"]) <= 60


async def test_a_backlog_waits_as_it_is_told_and_loses_nothing(tmp_path, monkeypatch):
    backlog, waits = Backlog(), []
    for hours in range(3):
        backlog.add(taken(EMPTY, hours))

    async with serving_afresh(tmp_path, limits={"requests_per_minute": 1, "burst": 1}) as routes:

        async def sleep(seconds):
            waits.append(seconds)
            for allowance in routes.gate._allowances.values():
                allowance._at -= seconds

        async def send(report):
            await client.push(routes.session, str(routes.url), token_of("shop"), report)

        clock = SimpleNamespace(sleep=sleep, to_thread=asyncio.to_thread)
        monkeypatch.setattr(client, "asyncio", clock)
        with monkeypatch.context() as impatient:
            impatient.setattr(client, "_PATIENCE_SECONDS", 1)
            with pytest.raises(client.ServerUnavailable, match="HTTP 429"):
                await backlog.drain(send)
        assert (len(backlog), waits) == (2, [])

        await backlog.drain(send)

        assert (len(waits), await reports_of(routes, "shop")) == (2, 3)


@pytest.mark.parametrize(
    ("path", "headers", "length", "status"),
    [
        ("/v1/reports", bearer("nobody"), MIB, 401),
        ("/v1/bills", bearer("shop"), MIB, 401),
        (WEBHOOKS, {}, MIB, 401),
        (WEBHOOKS, FORGED, 25 * MIB + 1, 413),
    ],
)
async def test_a_refusal_does_not_wait_for_the_body(routes, path, headers, length, status):
    upload = await Upload.begin(routes.url.port, path, length, headers)

    assert await upload.status() == status


async def test_a_body_of_no_stated_length_is_refused_at_the_limit(routes):
    routes.bodies_of("/v1/reports").most_bytes = 10
    upload = await routes.upload("shop", None)
    await upload.send(b"b\r\n" + bytes(11) + b"\r\n")

    assert await upload.status() == 413


async def test_a_body_that_trickles_runs_out_of_time(routes):
    routes.bodies_of("/v1/reports").seconds = 0.05
    upload = await routes.upload("shop", MIB)
    status = asyncio.create_task(upload.status())
    while not status.done():
        await upload.send(b" ")
        await asyncio.sleep(0.01)

    assert status.result() == 408
    routes.bodies_of("/v1/reports").seconds = 60
    assert (await routes.push("shop", REPORT)).status == 201


async def test_a_body_that_stops_does_not_keep_its_tokens_turn(routes, monkeypatch):
    monkeypatch.setattr(bodies, "_SILENCE_SECONDS", 0.01)

    assert await (await routes.upload("shop", MIB)).status() == 408


async def test_a_token_has_one_push_at_a_time_and_holds_up_no_other(routes):
    upload = await routes.upload("shop", len(REPORT))
    await until(lambda: routes.gate._pushing)

    second, other = await routes.push("shop", REPORT), await routes.push("lab", REPORT)
    await upload.send(REPORT)

    assert (second.status, second.headers["Retry-After"]) == (429, "5")
    assert (other.status, await upload.status()) == (201, 201)


async def test_large_bodies_share_a_room_that_small_ones_do_not_need(routes):
    room = routes.bodies_of("/v1/reports")
    room.room_bytes = MIB
    first, second = await routes.upload("shop", 2 * MIB), await routes.upload("lab", 2 * MIB)
    await first.send(bytes(MIB))
    await until(lambda: room._held == MIB)

    await second.send(bytes(MIB // 2))

    assert await second.status() == 503
    assert (await routes.push("ci", REPORT)).status == 201
    first.close()
    await until(lambda: room._held == 0)


async def test_a_forged_delivery_queues_nothing(routes):
    payload = {"ref": "refs/heads/main", "repository": {"id": 1, "full_name": "acme/infra"}}
    for secret, status, heard in (("a guess", 401, 0), (SECRET, 202, 1)):
        delivery = Delivery.signed("push", payload, secret)

        answer = await routes.call("POST", WEBHOOKS, delivery.body, headers=delivery.headers)

        assert (answer.status, len(routes.jobs.heard)) == (status, heard)


async def test_a_token_neither_writes_nor_reads_anothers_data(routes):
    of_lab = wire.encode(taken(replace(EMPTY, cluster="lab")))

    assert (await routes.push("shop", of_lab)).status == 403
    assert (await routes.push("shop", REPORT)).status == 201  # it names no cluster
    assert (await reports_of(routes, "shop"), await reports_of(routes, "lab")) == (1, 0)
    assert await routes.store.history("lab") is None
    # The answer does not even tell which clusters there are.
    real, unreal = [
        await routes.call("GET", f"/v1/clusters/{name}/review", name="lab")
        for name in ("shop", "nothing")
    ]
    assert (real.status, await real.json()) == (403, await unreal.json())


@pytest.mark.parametrize("write", ["add_report", "update_history"])
async def test_a_push_is_acknowledged_only_once_it_is_stored(routes, monkeypatch, write):
    async def fail(*arguments):
        raise StoreUnavailable("The disk is full.")

    with monkeypatch.context() as broken:
        broken.setattr(routes.store, write, fail)
        assert (await routes.push("shop", REPORT)).status == 503

    assert (await routes.push("shop", REPORT)).ok
    assert await reports_of(routes, "shop") == 1
    assert await routes.store.history("shop")

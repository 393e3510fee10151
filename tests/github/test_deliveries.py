import asyncio
from datetime import UTC, datetime, timedelta

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from bot.github import deliveries
from bot.github.deliveries import redeliver_failed
from bot.github.errors import GitHubError

NOW = datetime(2026, 6, 1, tzinfo=UTC)
SINCE = NOW - timedelta(hours=1)
LIST, REDELIVER = "apps/list-webhook-deliveries", "apps/redeliver-webhook-delivery"


@pytest.fixture
async def heard(github):
    guids = []

    async def hear(request):
        guids.append(request.headers["X-GitHub-Delivery"])
        return web.Response(status=202)

    receiver = web.Application()
    receiver.router.add_post("/hook", hear)
    async with TestServer(receiver) as server:
        github.webhook_url = str(server.make_url("/hook"))
        yield guids


@pytest.fixture
def lost(github, infra):
    def lost(status=0, at=NOW):
        delivery = github.delivery(infra.open_issue().comment("Hello"))
        github.now = lambda: at
        github.lose(delivery, status)
        github.now = lambda: NOW
        return delivery

    return lost


async def test_only_what_never_arrived_comes_again_oldest_first(github, app, heard, lost):
    github.max_page_size = 2
    timed_out, recovered, refused = lost(), lost(), lost(503)
    await asyncio.to_thread(recovered.send)
    assert [await redeliver_failed(app, SINCE) for _ in range(2)] == [2, 0]
    assert heard == [recovered.guid, timed_out.guid, refused.guid]


async def test_a_delivery_is_given_up_after_five_attempts(app, lost):
    lost()
    assert [await redeliver_failed(app, SINCE) for _ in range(6)] == [1, 1, 1, 1, 0, 0]


async def test_old_deliveries_are_left_and_end_the_paging(github, app, lost):
    github.max_page_size = 2
    old = [lost(at=SINCE - timedelta(seconds=1)) for _ in range(6)]
    github.lose(old[0])
    assert await redeliver_failed(app, SINCE) == 0
    assert github.count(LIST) == 1


async def test_paging_is_bounded(github, app, lost, monkeypatch):
    monkeypatch.setattr(deliveries, "MAX_PAGES", 2)
    github.max_page_size = 2
    for _ in range(7):
        lost()
    assert await redeliver_failed(app, SINCE) == 4


async def test_one_refusal_does_not_hold_up_the_rest(github, app, heard, lost):
    _, second = lost(), lost()
    github.fail(REDELIVER, 422)
    assert await redeliver_failed(app, SINCE) == 1
    assert heard == [second.guid]


async def test_a_lost_answer_delivers_nothing_twice(github, app, heard, lost):
    delivery = lost()
    github.fail(REDELIVER, after_effect=True)
    with pytest.raises(GitHubError, match="502"):
        await redeliver_failed(app, SINCE)
    assert await redeliver_failed(app, SINCE) == 0
    assert heard == [delivery.guid]

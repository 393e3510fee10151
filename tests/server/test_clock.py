"""A clock that was wrong, and is right again."""

import asyncio
from datetime import timedelta

import msgspec
import pytest
from msgspec.structs import replace

from bot.model import wire
from bot.model.history import History, merged
from bot.model.samples import worth_keeping
from bot.server.config import Config
from bot.server.reviews.reviewer import Reviewer
from bot.server.reviews.status import LastReview
from bot.server.reviews.stored import decode_history, decode_run, mend_history, read_history
from bot.store.database import open_database, sqlite_url
from bot.store.store import Store
from tests.support.objects import NOW, node, pod, report
from tests.support.routes import Inline, serving
from tests.support.server import holder

HOUR, DAY = timedelta(hours=1), timedelta(days=1)
WEEK = [NOW - hours * HOUR for hours in range(7 * 24, -1, -6)]
AHEAD = NOW + 30 * DAY
REPORT = report(node(), pod())


def history_of(times):
    return History.of(replace(REPORT, taken_at=at) for at in times)


class Site:
    now = NOW

    async def report(self, *times):
        for self.now in times:
            body = wire.encode(replace(REPORT, taken_at=self.now))
            assert (await self.routes.push("shop", body)).status == 201

    async def history(self):
        return decode_history(await read_history(self.store, Inline(), "shop", self.now))

    async def prune(self):
        history = decode_history(await mend_history(self.store, Inline(), "shop", self.now))
        await self.store.prune_reports("shop", worth_keeping(history), self.now)


@pytest.fixture
async def site(tmp_path):
    site, config = Site(), msgspec.convert({"clusters": {"shop": holder("shop")}}, Config)
    with open_database(sqlite_url(tmp_path / "nodeopt.db")) as engine:
        site.store = Store(engine)
        reviewer = Reviewer(config, site.store, Inline(), None, lambda: site.now)
        async with serving(reviewer) as site.routes:
            await site.report(*WEEK)
            yield site


@pytest.mark.parametrize(
    "wrong", [[AHEAD], [NOW + 3 * DAY], [AHEAD, AHEAD + DAY, AHEAD + 99 * DAY]]
)
async def test_reports_from_the_future_hide_nothing_and_cost_nothing(site, wrong):
    await site.prune()
    kept = await site.store.report_times("shop")
    await site.report(*wrong)
    await site.prune()

    site.now = NOW + 7 * HOUR
    await site.prune()

    assert await site.history() == history_of(WEEK)
    assert await site.store.report_times("shop", site.now) == kept
    assert (await site.routes.scrape())["last_report_timestamp_seconds", "shop"] == NOW.timestamp()
    await site.report(site.now)
    assert await site.history() == history_of([*WEEK, site.now])


async def test_a_real_silence_leaves_the_week_before_it_unreviewed_and_then_pruned(site):
    await site.report(AHEAD)
    assert await site.history() == history_of([AHEAD])
    assert (await site.store.stored_inputs("shop", None, AHEAD)).first_report_at == AHEAD

    await site.report(*(AHEAD + days * DAY for days in range(1, 8)))
    await site.prune()
    assert (await site.store.report_times("shop"))[0] == AHEAD


async def test_a_misdated_report_is_gone_when_its_time_comes(site):
    await site.report(AHEAD, NOW + HOUR, AHEAD - HOUR)
    site.now = AHEAD + HOUR

    assert (await site.store.stored_inputs("shop", None, site.now)).last_report_at == AHEAD - HOUR
    assert await site.history() == history_of([AHEAD - HOUR])


async def test_a_clock_that_was_behind_costs_no_report(site):
    await site.report(NOW - 30 * DAY)
    await site.prune()
    await site.report(NOW + HOUR)

    assert (await site.history()).loads == history_of([*WEEK, NOW + HOUR]).loads


async def test_a_history_that_an_earlier_release_gave_to_the_future_is_rebuilt(site):
    async def as_that_release_left_it(stored):
        return wire.encode(merged([decode_history(stored), history_of([AHEAD])]))

    await site.store.add_report("shop", AHEAD, wire.encode(replace(REPORT, taken_at=AHEAD)), AHEAD)
    await site.store.update_history("shop", as_that_release_left_it)
    assert len(decode_history(await site.store.history("shop")).loads) == 1

    assert await site.history() == history_of(WEEK)


def test_a_review_from_the_future_counts_as_none():
    body = msgspec.json.encode(LastReview(AHEAD, ()))

    assert (decode_run(body, NOW), decode_run(body, AHEAD)) == (None, LastReview(AHEAD, ()))


def test_once_the_clock_is_right_a_review_is_due_and_reads_the_real_reports(bot):
    real = bot.now
    bot.next_day(days=30)
    asyncio.run(bot.reviewer.prune())
    bot.now = real + 7 * HOUR

    assert asyncio.run(bot.reviewer.review_status("prod")).is_due
    bot.review()
    assert bot.last_run.missing == ("fresh-report",)
    assert asyncio.run(bot.reviewer.inputs("prod")).reported_at == real

    bot.report()
    bot.review()
    assert (bot.last_run.missing, bot.last_run.failure) == ((), None)

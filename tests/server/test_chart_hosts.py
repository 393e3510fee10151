"""The server's `chart_hosts` reach the checkouts that reviews and plans read."""

from bot.model.edits import ChartAccess
from bot.server.reviews.sources import SourceReader
from tests.support.bot import REPOSITORY


def test_every_checkout_carries_the_servers_hosts(bot, tmp_path):
    charts, plain = ChartAccess(("127.0.0.1:1",), tmp_path / "charts"), bot.reviewer.reader
    reader = SourceReader(plain.github, plain.store, plain.workers, plain.cache, charts)

    async def fetch():
        return await reader.checkouts([await reader.github.repository(REPOSITORY)], {}, {})

    assert [checkout.charts for checkout in bot._run(fetch())] == [charts]

import pytest

from tests.support.bot import running_bot
from tests.support.routes import serving_afresh


@pytest.fixture
async def routes(tmp_path):
    async with serving_afresh(tmp_path) as routes:
        yield routes


@pytest.fixture
def bot(tmp_path):
    with running_bot(tmp_path) as bot:
        yield bot


@pytest.fixture
def pull(bot):
    """The open pull request of the pool `web`."""
    bot.review()
    return bot.pulls("web")[0]

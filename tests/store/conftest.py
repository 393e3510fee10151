import pytest

from bot.store.database import open_database, postgres_url, sqlite_url
from bot.store.store import Store


@pytest.fixture(params=["sqlite", "postgresql"])
def url(request, tmp_path):
    if request.param == "sqlite":
        return sqlite_url(tmp_path / "nodeopt.db")
    return postgres_url(request.getfixturevalue("postgres").new_database(), "the URL")


@pytest.fixture
def engine(url):
    with open_database(url) as engine:
        yield engine


@pytest.fixture
def store(engine):
    return Store(engine)

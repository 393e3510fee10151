from datetime import UTC, datetime

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from bot.model.errors import InputError
from bot.store.database import open_database, postgres_url, sqlite_url
from bot.store.store import Store
from bot.store.tables import metadata


def test_the_migrations_make_exactly_the_declared_tables(engine):
    with engine.connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), metadata) == []


async def test_a_second_start_keeps_the_data(url, store):
    now = datetime.now(UTC)
    await store.add_report("shop", now, b"report", now)

    with open_database(url) as engine:
        assert await Store(engine).report("shop", now) == b"report"


def test_a_database_of_a_later_release_is_refused(url, engine):
    with engine.begin() as connection:
        connection.exec_driver_sql("UPDATE alembic_version SET version_num = '9999'")

    with pytest.raises(InputError, match="Upgrade nodeopt"), open_database(url):
        pass


def test_a_file_that_is_no_database_is_refused_and_left_alone(tmp_path):
    file = tmp_path / "nodeopt.db"
    file.write_text("notes " * 100)

    with pytest.raises(InputError, match="not a database"), open_database(sqlite_url(file)):
        pass
    assert file.read_text() == "notes " * 100


@pytest.mark.parametrize("text", ["mysql://me:hunter2@db/x", "hunter2", "postgresql://:hunter2"])
def test_a_wrong_url_is_refused_without_showing_its_password(text):
    with pytest.raises(InputError, match="postgresql://USER") as refusal:
        postgres_url(text, "NODEOPT_DATABASE_URL")
    assert "hunter2" not in str(refusal.value)

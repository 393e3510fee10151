import asyncio
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from structlog.testing import capture_logs

from bot.model.errors import InputError
from bot.store import database
from bot.store.database import only_server_of, open_database, postgres_url, sqlite_url
from bot.store.store import Store
from bot.store.tables import metadata
from tests.support.server import eventually


def test_the_migrations_make_exactly_the_declared_tables(engine):
    with engine.connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), metadata) == []


async def test_a_second_start_keeps_the_data(url, store):
    now = datetime.now(UTC)
    await store.add_report("shop", now, b"report", now)

    with open_database(url) as engine:
        assert await Store(engine).report("shop", now) == b"report"


def test_a_replica_waits_for_the_one_that_is_migrating(postgres):
    url = postgres_url(postgres.new_database(), "the URL")
    waiting = "SELECT 1 FROM pg_locks WHERE locktype = 'advisory' AND NOT granted"

    def start():
        with open_database(url) as engine, engine.connect() as connection:
            return compare_metadata(MigrationContext.configure(connection), metadata)

    with ThreadPoolExecutor() as threads, postgres.connect() as admin:
        other = database.new_engine(url)
        with other.begin() as connection:
            connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({database._MIGRATION_LOCK})")
            starts = [threads.submit(start) for _ in range(2)]
            eventually(lambda: admin.execute(waiting).rowcount == 2)
        other.dispose()

        assert [each.result() for each in starts] == [[], []]


def test_a_start_waits_for_a_database_that_is_away(postgres, monkeypatch):
    url, pings = postgres_url(postgres.new_database(), "the URL"), []
    is_up = database._is_up

    def start_at_the_third_ping(url):
        pings.append(url)
        if len(pings) == 3:
            postgres.start()
        return is_up(url)

    monkeypatch.setattr(database, "_is_up", start_at_the_third_ping)
    monkeypatch.setattr(database, "_PAUSE_SECONDS", 0.02)
    postgres.crash()
    with monkeypatch.context() as impatient:
        impatient.setattr(database, "_PATIENCE_SECONDS", 0)
        with pytest.raises(InputError, match="Cannot open the database"), open_database(url):
            pass

    with open_database(url) as engine:
        assert asyncio.run(Store(engine).replicas()) == set()


def test_a_start_does_not_wait_for_a_server_that_refuses_it(postgres, monkeypatch):
    url = postgres_url(postgres.new_database(), "the URL").set(database="absent")
    monkeypatch.setattr(database, "_PAUSE_SECONDS", 0)

    with (
        capture_logs() as waits,
        pytest.raises(InputError, match='"absent" does not exist'),
        open_database(url),
    ):
        pass
    assert len(waits) == 1


def test_a_folder_has_one_server_at_a_time(tmp_path):
    with (
        only_server_of(tmp_path),
        pytest.raises(InputError, match="Another `nodeopt serve` is using"),
        only_server_of(tmp_path),
    ):
        pass

    with only_server_of(tmp_path):
        pass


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


@pytest.mark.parametrize(
    "text",
    [
        "mysql://me:hunter2@db/x",
        "hunter2",
        "postgresql://:hunter2",
        "postgresql://me:p@hunter2@db/x",
        "postgresql://me:p@hunter2/more@db/x",
    ],
)
def test_a_wrong_url_is_refused_without_showing_its_password(text):
    with pytest.raises(InputError, match="postgresql://USER") as refusal:
        postgres_url(text, "NODEOPT_DATABASE_URL")
    assert "hunter2" not in str(refusal.value)


def test_a_users_name_may_hold_an_at_sign_and_a_password_an_escaped_one():
    url = postgres_url("postgresql://me@example.com:p%40ss@db/x", "the URL")
    assert (url.username, url.password, url.host) == ("me@example.com", "p@ss", "db")

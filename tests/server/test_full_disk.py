"""Each database gives its own error for a full disk, while small writes still succeed."""

import random
from contextlib import contextmanager

import pytest
import sqlalchemy as sa
from msgspec.structs import replace

from bot.model import wire
from bot.model.report import ClusterReport
from bot.server.reviews.reviewer import Reviewer
from bot.store.database import open_database
from bot.store.store import Store
from tests.support.jobs import DATABASES, hasty_config, new_databases
from tests.support.routes import Inline, serving
from tests.support.server import taken

FULL = "The database's disk is full. Enlarge it, or free some space."
SMALL = taken(ClusterReport(kinds=("Node",)))
LARGE = replace(SMALL, unread={"Pod": random.Random(0).randbytes(200_000).hex()})

_NO_ROOM = """
CREATE FUNCTION no_room() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE disk_full; END $$;
CREATE TRIGGER no_room BEFORE INSERT ON reports FOR EACH ROW
WHEN (length(NEW.body) > 100000) EXECUTE FUNCTION no_room()
"""


@contextmanager
def nearly_full(engine):
    def limit(connection, *_):
        connection.execute("PRAGMA max_page_count = 40")

    if engine.dialect.name == "sqlite":
        sa.event.listen(engine, "checkout", limit)
        yield
        sa.event.remove(engine, "checkout", limit)
        engine.dispose()
    else:
        with engine.begin() as connection:
            connection.exec_driver_sql(_NO_ROOM)
        yield
        with engine.begin() as connection:
            connection.exec_driver_sql("DROP FUNCTION no_room CASCADE")


@pytest.mark.parametrize("kind", DATABASES)
async def test_a_full_disk_is_named_and_fails_readiness_until_there_is_room(
    kind, tmp_path, request
):
    with open_database(new_databases(kind, tmp_path, request)[0]) as engine:
        store = Store(engine)
        async with serving(Reviewer(hasty_config(["shop"]), store, Inline(), None)) as routes:
            with nearly_full(engine):
                answer = await routes.push("shop", wire.encode(LARGE))
                assert (answer.status, await answer.json()) == (503, {"message": FULL})
                assert (await routes.push("shop", wire.encode(SMALL))).status == 201
                for _ in range(2):
                    assert await routes.readiness() == (503, FULL)

            assert await routes.readiness() == (200, "Ready.")
            assert (await routes.push("shop", wire.encode(LARGE))).status == 201
            assert list(await store.newest_report_times()) == ["shop"]

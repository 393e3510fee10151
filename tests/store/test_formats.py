"""Every release opens what each earlier one stored or was sent. See tests/data/formats."""

import gzip
import json
import re
import sqlite3
from datetime import UTC, datetime

import psycopg
import pytest
from msgspec.structs import replace

from bot.model import wire
from bot.model.bill import BillSummary
from bot.model.ledger import Ledger
from bot.model.report import ClusterReport
from bot.server.http.intake import check_bill, check_report
from bot.server.reviews.reviewer import Reviewer
from bot.store.database import open_database
from bot.store.store import Store
from bot.store.tables import metadata
from tests.support.formats import (
    BILL,
    CLUSTER,
    FORMATS,
    REPORTS,
    contents,
    differences,
    spelled_event,
    spelled_out,
)
from tests.support.jobs import (
    DATABASES,
    Ears,
    are_all_finished,
    hasty_config,
    new_databases,
    on_jobs,
    running_jobs,
    until,
)
from tests.support.routes import Inline

KEPT = sorted(int(each.name) for each in FORMATS.iterdir() if each.name.isdecimal())
KEPT_REPORTS = [*KEPT, *sorted(f"reports/{folder.name}" for folder in REPORTS.iterdir())]
LATER = datetime(2100, 1, 1, tzinfo=UTC)  # than anything kept, whatever this machine's clock says
# Note keys took the place of the first, and nothing read the second.
DROPPED_FROM_1 = re.compile(r"\.ledger\[1\].*\.offer\.(gist|lacked): .* is now '<absent>'")


def unpacked(number, name):
    return gzip.decompress((FORMATS / f"{number}/{name}.gz").read_bytes())


def changes(number, part, now):
    found = differences(json.loads(unpacked(number, "meaning.json"))[part], now)
    return [line for line in found if not (number == 1 and DROPPED_FROM_1.fullmatch(line))]


def needs_a_newer_sqlite(number):
    return sqlite3.sqlite_version_info < (3, 42) and b"'subsec'" in unpacked(number, "jobs.db")


def restore(number, url, folder):
    if url.get_backend_name() == "sqlite":
        for name in ("nodeopt.db", "jobs.db"):
            (folder / name).write_bytes(unpacked(number, name))
    else:
        with psycopg.connect(str(url.set(drivername="postgresql"))) as connection:
            connection.execute(unpacked(number, "postgresql.sql"))


def test_todays_version_of_the_report_is_kept():
    assert (REPORTS / str(ClusterReport.VERSION)).is_dir()


async def test_todays_version_of_the_ledger_is_kept(tmp_path, request):
    url, _ = new_databases("sqlite", tmp_path, request)
    restore(KEPT[-1], url, tmp_path)
    with open_database(url) as engine:
        _, body = await Store(engine).ledger(CLUSTER)
    assert json.loads(gzip.decompress(body))["version"] == Ledger.VERSION


@pytest.mark.parametrize("number", KEPT_REPORTS)
def test_a_pushed_report_is_stored_whole(number):
    checked = check_report((FORMATS / f"{number}/report.json.gz").read_bytes(), LATER)
    report = wire.decode(checked.body, ClusterReport, "It")

    assert changes(number, "report", spelled_out(report)) == []
    assert changes(number, "report", spelled_out(replace(report, pods=report.pods[1:])))


@pytest.mark.parametrize("number", KEPT)
def test_a_pushed_bill_is_stored_whole(number):
    [month] = check_bill((FORMATS / f"{number}/bill.json.gz").read_bytes(), LATER).values()

    assert changes(number, "bill", spelled_out(wire.decode(month, BillSummary, "It"))) == []


@pytest.mark.parametrize("number", KEPT)
@pytest.mark.parametrize("kind", DATABASES)
async def test_a_database_opens_whole_and_its_jobs_finish(number, kind, tmp_path, request):
    store_url, jobs_url = new_databases(kind, tmp_path, request)
    if kind == "sqlite" and needs_a_newer_sqlite(number):
        pytest.skip("the job engine wrote this file for SQLite 3.42 or newer")
    restore(number, store_url, tmp_path)
    ears, began = Ears(), datetime.now(UTC)

    with open_database(store_url) as engine:
        store = Store(engine)
        assert changes(number, "store", await contents(store)) == []
        with engine.connect() as connection:
            empty = [x.name for x in metadata.sorted_tables if not connection.scalar(x.select())]
        assert number < KEPT[-1] or not empty, "A new table needs a new kept format."

        reviewer = Reviewer(hasty_config([CLUSTER], bill=BILL), store, Inline(), None)
        async with running_jobs(reviewer, jobs_url, ears):
            await until(are_all_finished)
        run = (await reviewer.review_status(CLUSTER)).last_run

    heard = {delivery: spelled_event(event) for delivery, event in ears.heard.items()}
    assert changes(number, "notices", heard) == []
    assert (run.at > began, run.failure) == (True, None)
    ended = set(on_jobs(jobs_url, "SELECT name, status FROM {jobs}"))
    assert ended == {(name, "SUCCESS") for name in ("review", "daily", "notice")}

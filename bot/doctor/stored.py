"""The database, and what it holds of each cluster and bill."""

from contextlib import ExitStack
from datetime import datetime, timedelta
from pathlib import Path

from bot.doctor.notes import Notes
from bot.model.duration import in_words
from bot.server import secrets
from bot.server.config import Config
from bot.server.reviews.status import find_missing
from bot.server.reviews.stored import decode_run
from bot.store.database import STORE_FILE, sqlite_url
from bot.store.reading import open_to_read
from bot.store.store import Store

# AWS refreshes a bill daily. This allows for a missed weekend.
_BILL_GOES_STALE = timedelta(days=3)


async def check_stored(notes: Notes, config: Config, data_dir: Path, now: datetime) -> None:
    with ExitStack() as stack:
        store = None
        with notes.check("database") as check:
            url = secrets.database_url() or sqlite_url(data_dir / STORE_FILE)
            engine, version = stack.enter_context(open_to_read(url))
            store = Store(engine)
            check.ok(f"It answers ({engine.dialect.name}), and has the current schema, {version}.")
        for name in config.clusters:
            if store:
                await _check_inputs(notes, config, store, name, now)
                await _check_review(notes, store, name, now)
            else:
                notes.skip("cluster", name, "It needs the database.")
        for name in config.bills:
            if store:
                await _check_bill(notes, config, store, name, now)
            else:
                notes.skip("bill", name, "It needs the database.")


async def _check_inputs(
    notes: Notes, config: Config, store: Store, name: str, now: datetime
) -> None:
    with notes.check("cluster", name) as check:
        stored = await store.stored_inputs(name, config.clusters[name].bill, now)
        lacks = [
            missing for missing in find_missing(config, name, stored, now) if missing.code != "app"
        ]
        if stored.last_report_at and all(missing.code != "fresh-report" for missing in lacks):
            check.ok(f"Its newest report is {in_words(now - stored.last_report_at)} old.")
        for missing in lacks:
            check.note("warning" if missing.code == "history" else "failed", missing.message)


async def _check_review(notes: Notes, store: Store, name: str, now: datetime) -> None:
    with notes.check("review", name) as check:
        if (run := decode_run(await store.last_run(name), now)) is None:
            check.note("skipped", "None has run yet. The first follows a report.")
            return
        last = f"The last one, {in_words(now - run.at)} ago,"
        if run.failure:
            check.fail(
                f"{last} failed: {run.failure} Once that is cured, the next report or a restart "
                "of the server brings another."
            )
        elif run.is_overdue(now):
            check.fail(f"{last} is overdue. Check that the server runs, and read its log.")
        else:
            check.ok(f"{last} succeeded.")


async def _check_bill(notes: Notes, config: Config, store: Store, name: str, now: datetime) -> None:
    with notes.check("bill", name) as check:
        pushed_at = (await store.bill_push_times(now)).get(name)
        month = (await store.stored_inputs("", name, now)).last_bill_month
        if not config.clusters_billed_by(name):
            check.warn("It prices no cluster. Set it as a cluster's `bill`, or remove it.")
        elif month is None:
            check.note("skipped", "It has not arrived.")  # which has failed its clusters
        elif pushed_at is None:
            check.warn("Its last push is dated in the future. Check the clock, and push it again.")
        else:
            age = f"It was pushed {in_words(now - pushed_at)} ago, and reaches {month:%Y-%m}."
            if now - pushed_at > _BILL_GOES_STALE:
                check.warn(f"{age} Check the job that runs `nodeopt bill push`.")
            elif month < (now - _BILL_GOES_STALE).date().replace(day=1):
                check.warn(f"{age} Check that AWS still delivers the export that the job reads.")
            else:
                check.ok(age)

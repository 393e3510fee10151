"""Keep today's formats as a fixture: python -m tests.support.keep_format NUMBER|report"""

import asyncio
import gzip
import json
import re
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from datetime import timedelta
from pathlib import Path
from unittest import mock

import msgspec
from dbos import DBOS

from bot.cluster.dump import read_reports
from bot.github import events
from bot.github.commands import Command
from bot.model import wire
from bot.model.board import Tick
from bot.model.ledger import Request
from bot.model.report import ClusterReport
from bot.server.reviews.reviewer import Reviewer
from bot.store.database import new_engine, open_database, postgres_url, sqlite_url
from bot.store.store import Store
from bot.store.tables import metadata
from tests.support.bot import REPOSITORY, running_bot
from tests.support.formats import CLUSTER, FORMATS, REPORTS, contents, spelled_event, spelled_out
from tests.support.jobs import Ears, Stuck, hasty_config, running_jobs, until
from tests.support.outside import program
from tests.support.server import running_postgres
from tests.support.shop import shop_bill, shop_objects, shop_report
from tests.support.store_objects import store_objects


def live_a_few_days(bot):
    """Leave pull requests open, merged and live, declined, retried and snoozed, and a request."""
    bot.configure(pull_requests={"max_open": 8, "max_new_per_day": 8})
    bot.allow_spot()
    bot.next_day()
    bot.pulls("web")[0].close()
    bot.pulls("web", "spot")[0].close()
    bot.review()
    bot.tick("web", lever="spot")
    bot.pulls("api")[0].merge()
    bot.pulls("batch")[0].close()
    bot.command(bot.pulls("ci")[0], "snooze 10d")
    bot.deploy()
    bot.next_day()
    request = Request("comment-7", "recheck", "alice", bot.now, bot.infra.id, answer_in=1)
    asyncio.run(bot.store.add_request(CLUSTER, request.id, msgspec.json.encode(request), bot.now))


def one_event_of_each_kind(bot):
    where, commit = events.Where(bot.infra.id, REPOSITORY), bot.infra.branches["main"]
    return [
        events.Commanded(where, "alice", bot.now, 1, True, 7, Command("snooze", "web", 10)),
        events.Ticked(where, "alice", bot.now, 5, ((Tick.RETRY, "nodeopt/prod/nodepool/batch"),)),
        events.Rerun(where, "alice", commit),
        events.PullChanged(where, "alice", 1, True),
        events.Pushed(where, ("pools.yaml",)),
        events.Queued(where, 1, commit),
        events.RepositoryChanged(where),
    ]


async def die_among_jobs(store, url, heard, now):
    """A review and the daily job are half done, another review waits, and so does a notice."""
    reviewer = Reviewer(hasty_config([CLUSTER]), store, Stuck(), None, lambda: now)

    def count(number, **filters):
        async def is_reached():
            return len(await DBOS.list_workflows_async(**filters)) == number

        return until(is_reached)

    with mock.patch("socket.gethostname", return_value="replica"):
        async with running_jobs(reviewer, url, Ears(stuck=True)) as jobs:
            await jobs.review_if_due(CLUSTER)
            await count(1, status="PENDING")
            await asyncio.to_thread(DBOS.trigger_schedule, "daily")
            for index, event in enumerate(heard):
                await jobs.handle(f"guid-{index}", [event])
            await count(len(heard) + 1, status="PENDING")
            await count(2, status="ENQUEUED")
            [replica] = await store.replicas()
    await store.note_replica(replica)  # as a kill leaves it
    return await contents(store)


def copy_tables(source, target):
    with source.connect() as reading, target.begin() as writing:
        for table in metadata.sorted_tables:
            for row in reading.execute(table.select()).mappings():
                writing.execute(table.insert().values(**row))


def sqlite_file(path):
    with closing(sqlite3.connect(path)) as database:
        database.execute("VACUUM")
    return path.read_bytes()


def postgres_dump(url):
    dump = subprocess.check_output([program("pg_dump"), "--inserts", "--no-owner", url])
    # These two are known only to the newest psql and PostgreSQL.
    return re.sub(rb"(?m)^(\\(un)?restrict |SET transaction_timeout ).*\n", b"", dump)


def make(folder):
    pools = ("api", "batch", "ci", "web")
    with running_bot(folder, pools) as bot, running_postgres() as postgres:
        live_a_few_days(bot)
        heard, now = one_event_of_each_kind(bot), bot.now + timedelta(hours=26)
        database = postgres.new_database()
        url = postgres_url(database, "The URL")
        with open_database(url) as engine:
            copy_tables(source := new_engine(sqlite_url(folder / "nodeopt.db")), engine)
            source.dispose()
            stored = asyncio.run(die_among_jobs(Store(engine), url, heard, now))
        jobs = sqlite_url(folder / "jobs.db")
        assert asyncio.run(die_among_jobs(bot.store, jobs, heard, now)) == stored
        dump = postgres_dump(database)
    meaning = {
        "report": spelled_out(shop_report()),
        "bill": spelled_out(shop_bill()),
        "store": stored,
        "notices": {f"guid-{index}": spelled_event(each) for index, each in enumerate(heard)},
    }
    plain = {
        "nodeopt.db": sqlite_file(folder / "nodeopt.db"),
        "jobs.db": sqlite_file(folder / "jobs.db"),
        "postgresql.sql": dump,
        "meaning.json": json.dumps(meaning, sort_keys=True).encode(),
    }
    return {
        "report.json.gz": wire.encode(shop_report()),
        "bill.json.gz": wire.encode(shop_bill()),
        **{f"{name}.gz": gzip.compress(content, mtime=0) for name, content in plain.items()},
    }


def make_report(folder):
    (dump := folder / "dump.json").write_text(json.dumps(shop_objects() + store_objects()))
    [report] = read_reports([dump])
    meaning = json.dumps({"report": spelled_out(report)}, sort_keys=True).encode()
    return {
        "report.json.gz": wire.encode(report),
        "meaning.json.gz": gzip.compress(meaning, mtime=0),
    }


if __name__ == "__main__":
    is_report = sys.argv[1:] == ["report"]
    kept = REPORTS / str(ClusterReport.VERSION) if is_report else FORMATS.joinpath(*sys.argv[1:])
    if len(sys.argv) != 2 or kept.exists():
        sys.exit("Give a number that no kept format has: they are never made again.")
    with tempfile.TemporaryDirectory() as scratch:
        files = (make_report if is_report else make)(Path(scratch))
    kept.mkdir(parents=True)
    for name, content in files.items():
        (kept / name).write_bytes(content)

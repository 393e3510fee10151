"""Every read and write of the database. Documents pass through as bytes, undecoded."""

import asyncio
import hashlib
import os
import shutil
import sqlite3
import zlib
from collections.abc import Awaitable, Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, date, datetime, timedelta
from typing import Any, TypeVar

import psycopg
import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite

from bot.model.clock import CLOCK_SKEW
from bot.model.history import week_before
from bot.model.quantity import MIB
from bot.model.record import Record
from bot.store.tables import (
    bill_months,
    histories,
    ledgers,
    replicas,
    reports,
    repositories,
    requests,
    reviews,
    summaries,
)

T = TypeVar("T")

_LEAST_ROOM_BYTES = MIB
_BILL_LOCK = int.from_bytes(b"bill") << 32
_SUMMARIES_LOCK = int.from_bytes(b"summ") << 32
# Misdated reports are dropped only this close to their time, in case it is now that is wrong.
_COMING_DUE = timedelta(hours=6)
_END_OF_TIME = datetime.max.replace(tzinfo=UTC)


class StoreUnavailable(Exception):
    """The database is down, full or locked. A statement took effect whole, or not at all."""


class DiskFull(StoreUnavailable):
    def __init__(self) -> None:
        super().__init__("The database's disk is full. Enlarge it, or free some space.")


@contextmanager
def reaching_the_database() -> Iterator[None]:
    try:
        yield
    except (sa.exc.OperationalError, sa.exc.InterfaceError, sa.exc.TimeoutError) as error:
        if _is_full_disk(error.__cause__):
            raise DiskFull from error
        raise StoreUnavailable(str(error).partition("\n")[0]) from error


def _is_full_disk(error: BaseException | None) -> bool:
    if isinstance(error, sqlite3.Error):
        # The second is a failure to grow the -shm file.
        return error.sqlite_errorcode in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR_SHMSIZE)
    return isinstance(error, psycopg.errors.DiskFull)


def _horizon(now: datetime | None) -> datetime:
    """Return the latest time that a working clock can have written."""
    return now + CLOCK_SKEW if now else _END_OF_TIME


def _latest(time: sa.Column[datetime], now: datetime | None) -> sa.ColumnElement[datetime]:
    return sa.func.max(time).filter(time <= _horizon(now))


def _summaries(connection: sa.Connection, clusters: Collection[str]) -> dict[str, bytes]:
    rows = connection.execute(
        sa.select(summaries.c.cluster, summaries.c.body).where(summaries.c.cluster.in_(clusters))
    )
    return dict(rows.all())


class Holdings(Record):
    """What is stored for one cluster."""

    reports: int
    first_report_at: datetime | None  # of those that a review looks at
    last_report_at: datetime | None
    last_bill_month: date | None


class Store:
    """The server's data.

    A read that is given `now` leaves out what a clock that was ahead has dated after it.
    """

    def __init__(self, engine: sa.Engine) -> None:
        self._engine = engine
        self._is_sqlite = engine.dialect.name == "sqlite"
        self._doubted_bytes = 0  # the room that `ping` must find before it passes again
        self.is_full = False

    async def add_report(
        self, cluster: str, taken_at: datetime, body: bytes, now: datetime
    ) -> bool:
        """Store a report, and say whether it is new."""
        sha256 = (await asyncio.to_thread(hashlib.sha256, body)).hexdigest()
        insert = self._insert(reports).values(
            cluster=cluster, taken_at=taken_at, sha256=sha256, received_at=now, body=body
        )
        added = insert.on_conflict_do_nothing().returning(reports.c.sha256)
        return bool(await self._run(added, len(body)))

    async def drop_misdated_reports(self, cluster: str, now: datetime) -> int:
        """Delete those of the near future, before they would pass for new, and count them."""
        taken_at = reports.c.taken_at
        delete = reports.delete().where(
            reports.c.cluster == cluster, taken_at > _horizon(now), taken_at <= now + _COMING_DUE
        )
        return len(await self._run(delete.returning(reports.c.sha256)))

    async def report_times(self, cluster: str, now: datetime | None = None) -> list[datetime]:
        """List the times of the cluster's reports, the oldest first."""
        taken_at = reports.c.taken_at
        times = sa.select(taken_at).where(reports.c.cluster == cluster, taken_at <= _horizon(now))
        return [row.taken_at for row in await self._run(times.order_by(taken_at))]

    async def report(self, cluster: str, taken_at: datetime) -> bytes | None:
        """Return the report of that time. Of two, it is the one that came last."""
        return await self._bytes(
            sa.select(reports.c.body)
            .where(reports.c.cluster == cluster, reports.c.taken_at == taken_at)
            .order_by(reports.c.received_at.desc())
            .limit(1)
        )

    async def prune_reports(
        self, cluster: str, keep: Collection[datetime], now: datetime | None = None
    ) -> int:
        """Delete the others that are older than the newest of `keep`, and count them."""
        newest = max((at for at in keep if at <= _horizon(now)), default=None)
        if newest is None:
            return 0
        taken_at = reports.c.taken_at
        delete = reports.delete().where(
            reports.c.cluster == cluster, taken_at < newest, taken_at.not_in(keep)
        )
        return len(await self._run(delete.returning(reports.c.sha256)))

    async def history(self, cluster: str) -> bytes | None:
        return await self._bytes(sa.select(histories.c.body).where(histories.c.cluster == cluster))

    async def update_history(
        self, cluster: str, change: Callable[[bytes | None], Awaitable[bytes]]
    ) -> None:
        """Replace the history with `change` of it, again if another writer got in first."""
        while True:
            version, before = await self._versioned(histories, cluster)
            if await self._swap(histories, cluster, version, await change(before)):
                return

    async def ledger(self, cluster: str) -> tuple[int, bytes | None]:
        """Return the ledger's version, which `save_ledger` needs, and its body."""
        return await self._versioned(ledgers, cluster)

    async def save_ledger(self, cluster: str, version: int, body: bytes) -> None:
        if not await self._swap(ledgers, cluster, version, body):
            raise StoreUnavailable("Another job has changed the ledger.")

    async def add_request(self, cluster: str, id: str, body: bytes, now: datetime) -> None:
        insert = self._insert(requests).values(cluster=cluster, id=id, received_at=now, body=body)
        await self._run(insert.on_conflict_do_nothing())

    async def requests(self, cluster: str) -> list[bytes]:
        """List the requests that await the cluster's review, the oldest first."""
        ours = sa.select(requests.c.body).where(requests.c.cluster == cluster)
        return [row.body for row in await self._run(ours.order_by(requests.c.received_at))]

    async def forget_request(self, cluster: str, id: str) -> None:
        await self._run(requests.delete().where(requests.c.cluster == cluster, requests.c.id == id))

    async def remember_repository(self, name: str, id: int) -> None:
        await self._upsert(repositories, [{"name": name, "id": id}])

    async def names_of(self, repository_id: int) -> list[str]:
        names = sa.select(repositories.c.name).where(repositories.c.id == repository_id)
        return [row.name for row in await self._run(names)]

    async def replace_bill_months(
        self,
        bill: str,
        months: Mapping[date, bytes],
        now: datetime,
        check: Callable[[dict[date, bytes]], Awaitable[None]] | None = None,
    ) -> None:
        """Replace all the months or none.

        `check` gets the stored ones, and raises to keep them. It is called again if another writer
        got in first.
        """
        rows = [
            {"bill": bill, "month": month, "received_at": now, "body": body}
            for month, body in months.items()
        ]
        read = sa.select(bill_months.c.month, bill_months.c.body).where(
            bill_months.c.bill == bill, bill_months.c.month.in_(months)
        )

        def stored(connection: sa.Connection) -> dict[date, bytes]:
            return {row.month: row.body for row in connection.execute(read)}

        def swap(connection: sa.Connection) -> bool:
            self._lock(connection, _BILL_LOCK | zlib.crc32(bill.encode()))
            if check and stored(connection) != checked:
                return False
            connection.execute(self._upserting(bill_months, rows))
            return True

        while True:
            if check:
                checked = await self._transact(stored)
                await check(checked)
            if await self._transact(swap, sum(map(len, months.values()))):
                return

    async def newest_bill_months(
        self, bill: str, count: int, now: datetime | None = None
    ) -> list[bytes]:
        """Return the bill's last `count` months, the oldest first."""
        rows = await self._run(
            sa.select(bill_months.c.body)
            .where(bill_months.c.bill == bill, bill_months.c.month <= _horizon(now).date())
            .order_by(bill_months.c.month.desc())
            .limit(count)
        )
        return [row.body for row in reversed(rows)]

    async def stored_inputs(
        self, cluster: str, bill: str | None, now: datetime | None = None
    ) -> Holdings:
        [(last_month,)] = await self._run(
            sa.select(sa.func.max(bill_months.c.month)).where(
                bill_months.c.bill == bill, bill_months.c.month <= _horizon(now).date()
            )
        )
        if not (times := await self.report_times(cluster, now)):
            return Holdings(0, None, None, last_month)
        first = next(at for at in times if at >= week_before(times[-1]))
        return Holdings(len(times), first, times[-1], last_month)

    async def ask_for_review(self, cluster: str, now: datetime) -> None:
        await self._upsert(reviews, [{"cluster": cluster, "asked_at": now}])

    async def review_asked_times(
        self, clusters: Collection[str] | None = None
    ) -> dict[str, datetime]:
        return await self._by(reviews.c.cluster, reviews.c.asked_at, clusters)

    async def save_run(self, cluster: str, run: bytes) -> None:
        await self._upsert(reviews, [{"cluster": cluster, "run": run}])

    async def save_review(self, cluster: str, review: bytes) -> None:
        await self._upsert(reviews, [{"cluster": cluster, "review": review}])

    async def last_run(self, cluster: str) -> bytes | None:
        return await self._bytes(sa.select(reviews.c.run).where(reviews.c.cluster == cluster))

    async def last_review(self, cluster: str) -> bytes | None:
        return await self._bytes(sa.select(reviews.c.review).where(reviews.c.cluster == cluster))

    async def summaries(self, clusters: Collection[str]) -> dict[str, bytes]:
        return await self._transact(lambda connection: _summaries(connection, clusters))

    async def save_summary(self, cluster: str, body: bytes) -> None:
        await self._upsert(summaries, [{"cluster": cluster, "body": body}])

    async def swap_summary(
        self, cluster: str, body: bytes, seen: Mapping[str, bytes | None]
    ) -> bool:
        """Save the summary only if the other clusters' are still as `seen`, and say whether."""

        def swap(connection: sa.Connection) -> bool:
            self._lock(connection, _SUMMARIES_LOCK)
            stored = _summaries(connection, list(seen))
            if any(stored.get(name) != old for name, old in seen.items()):
                return False
            connection.execute(self._upserting(summaries, [{"cluster": cluster, "body": body}]))
            return True

        return await self._transact(swap)

    async def note_replica(self, id: str) -> None:
        await self._upsert(replicas, [{"id": id, "seen_epoch_seconds": self._clock()}])

    async def replicas(self) -> set[str]:
        return {row.id for row in await self._run(sa.select(replicas.c.id))}

    async def forget_replica(self, id: str) -> None:
        await self._run(replicas.delete().where(replicas.c.id == id))

    async def forget_silent_replicas(self, seconds: float) -> list[str]:
        # A beat from the future is silence too: the database's clock has been set back since.
        silence = sa.func.abs(self._clock() - replicas.c.seen_epoch_seconds)
        delete = replicas.delete().where(silence > seconds)
        return [row.id for row in await self._run(delete.returning(replicas.c.id))]

    async def ping(self) -> None:
        """Raise unless the database answers and has room."""
        await self._run(sa.select(1))
        # SQLite's other file, the jobs', is on the same disk.
        if self._is_sqlite and await asyncio.to_thread(self._free_bytes) < _LEAST_ROOM_BYTES:
            raise DiskFull
        if size := self._doubted_bytes:
            await self._try_room(size)
            self._doubted_bytes, self.is_full = 0, False

    def doubt_room(self, size_bytes: int = 0) -> None:
        """Make `ping` try a write of this size: on a full disk, small writes may still succeed."""
        self._doubted_bytes = max(self._doubted_bytes, size_bytes, _LEAST_ROOM_BYTES)

    async def newest_report_times(
        self, now: datetime | None = None, clusters: Collection[str] | None = None
    ) -> dict[str, datetime]:
        return await self._by(reports.c.cluster, _latest(reports.c.taken_at, now), clusters)

    async def bill_push_times(self, now: datetime | None = None) -> dict[str, datetime]:
        return await self._by(bill_months.c.bill, _latest(bill_months.c.received_at, now))

    async def last_runs(self) -> dict[str, bytes]:
        return await self._by(reviews.c.cluster, reviews.c.run)

    async def ledger_versions(self) -> dict[str, int]:
        return await self._by(ledgers.c.cluster, ledgers.c.version)

    def _free_bytes(self) -> int:
        return shutil.disk_usage(self._engine.url.database or "").free

    async def _try_room(self, size_bytes: int) -> None:
        """Store a report of no cluster, and delete it. It is random, or it would be compressed."""
        body = await asyncio.to_thread(os.urandom, size_bytes)
        try:
            await self.add_report("", _END_OF_TIME, body, _END_OF_TIME)
        finally:
            await self._run(reports.delete().where(reports.c.cluster == ""))

    def _lock(self, connection: sa.Connection, key: int) -> None:
        """Lock until the transaction ends. A row's lock would not do: the row may be new."""
        if self._is_sqlite:
            connection.exec_driver_sql("BEGIN IMMEDIATE")
        else:
            connection.execute(sa.select(sa.func.pg_advisory_xact_lock(key)))

    async def _by(
        self,
        key: sa.Column[str],
        value: sa.ColumnElement[Any],
        only: Collection[str] | None = None,
    ) -> dict[str, Any]:
        """Map each key, or `only` those, to its value, where it has one."""
        query = sa.select(key, value).group_by(key)
        rows = await self._run(query if only is None else query.where(key.in_(list(only))))
        return {name: found for name, found in rows if found is not None}

    def _clock(self) -> sa.ColumnElement[float]:
        """Return the database's time in seconds since 1970, as replicas' clocks may disagree."""
        if self._is_sqlite:
            return sa.literal_column("((julianday() - julianday('1970-01-01')) * 86400)", sa.Double)
        return sa.literal_column("extract(epoch from now())", sa.Double)

    def _insert(self, table: sa.Table) -> postgresql.Insert | sqlite.Insert:
        return sqlite.insert(table) if self._is_sqlite else postgresql.insert(table)

    async def _upsert(self, table: sa.Table, rows: list[dict[str, Any]]) -> None:
        await self._run(self._upserting(table, rows))

    def _upserting(self, table: sa.Table, rows: list[dict[str, Any]]) -> sa.Executable:
        insert = self._insert(table).values(rows)
        changed = {name: insert.excluded[name] for name in rows[0] if not table.c[name].primary_key}
        return insert.on_conflict_do_update(index_elements=table.primary_key, set_=changed)

    async def _versioned(self, table: sa.Table, cluster: str) -> tuple[int, bytes | None]:
        query = sa.select(table.c.version, table.c.body).where(table.c.cluster == cluster)
        rows = await self._run(query)
        return (rows[0].version, rows[0].body) if rows else (0, None)

    async def _swap(self, table: sa.Table, cluster: str, version: int, body: bytes) -> bool:
        """Replace the row if it is still at `version`, and say whether."""
        row = {"version": version + 1, "body": body}
        write = (
            self._insert(table)
            .values(cluster=cluster, **row)
            .on_conflict_do_update(
                index_elements=table.primary_key, set_=row, where=table.c.version == version
            )
        )
        return bool(await self._run(write.returning(table.c.version), len(body)))

    async def _bytes(self, query: sa.Executable) -> bytes | None:
        rows = await self._run(query)
        return rows[0][0] if rows else None

    async def _run(
        self, statement: sa.Executable, size_bytes: int = 0
    ) -> list[sa.Row[*tuple[Any, ...]]]:
        def run(connection: sa.Connection) -> list[sa.Row[*tuple[Any, ...]]]:
            result = connection.execute(statement)
            return list(result) if result.returns_rows else []

        return await self._transact(run, size_bytes)

    async def _transact(self, work: Callable[[sa.Connection], T], size_bytes: int = 0) -> T:
        """Run one transaction off the event loop. It writes about `size_bytes`."""

        def run() -> T:
            with self._engine.begin() as connection:
                return work(connection)

        try:
            with reaching_the_database():
                return await asyncio.to_thread(run)
        except DiskFull:
            self.is_full = True
            self.doubt_room(size_bytes)
            raise

"""Every read and write of the database. Documents pass through as bytes, undecoded."""

import asyncio
import hashlib
from collections.abc import Awaitable, Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from datetime import date, datetime
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite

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
)


class StoreUnavailable(Exception):
    """The database is down, full or locked. A statement took effect whole, or not at all."""


@contextmanager
def reaching_the_database() -> Iterator[None]:
    try:
        yield
    except (sa.exc.OperationalError, sa.exc.InterfaceError, sa.exc.TimeoutError) as error:
        raise StoreUnavailable(str(error).partition("\n")[0]) from error


class Holdings(Record):
    """What is stored for one cluster."""

    reports: int
    first_report_at: datetime | None
    last_report_at: datetime | None
    last_bill_month: date | None


class Store:
    def __init__(self, engine: sa.Engine) -> None:
        self._engine = engine
        self._is_sqlite = engine.dialect.name == "sqlite"

    async def add_report(
        self, cluster: str, taken_at: datetime, body: bytes, now: datetime
    ) -> bool:
        """Whether the report is new."""
        sha256 = (await asyncio.to_thread(hashlib.sha256, body)).hexdigest()
        insert = self._insert(reports).values(
            cluster=cluster, taken_at=taken_at, sha256=sha256, received_at=now, body=body
        )
        return bool(await self._run(insert.on_conflict_do_nothing().returning(reports.c.sha256)))

    async def report(self, cluster: str, taken_at: datetime) -> bytes | None:
        """Of two that were taken at once, the one that came last."""
        return await self._bytes(
            sa.select(reports.c.body)
            .where(reports.c.cluster == cluster, reports.c.taken_at == taken_at)
            .order_by(reports.c.received_at.desc())
            .limit(1)
        )

    async def prune_reports(self, cluster: str, keep: Collection[datetime]) -> int:
        """Delete the others that are older than the newest of `keep`, and count them."""
        taken_at = reports.c.taken_at
        delete = reports.delete().where(
            reports.c.cluster == cluster, taken_at < max(keep), taken_at.not_in(keep)
        )
        return len(await self._run(delete.returning(reports.c.sha256)))

    async def history(self, cluster: str) -> bytes | None:
        return await self._bytes(sa.select(histories.c.body).where(histories.c.cluster == cluster))

    async def update_history(
        self, cluster: str, change: Callable[[bytes | None], Awaitable[bytes]]
    ) -> None:
        """`change` is called again if another writer got in first."""
        while True:
            version, before = await self._versioned(histories, cluster)
            if await self._swap(histories, cluster, version, await change(before)):
                return

    async def ledger(self, cluster: str) -> tuple[int, bytes | None]:
        """With its version, which `save_ledger` needs."""
        return await self._versioned(ledgers, cluster)

    async def save_ledger(self, cluster: str, version: int, body: bytes) -> None:
        if not await self._swap(ledgers, cluster, version, body):
            raise StoreUnavailable("Another job has changed the ledger.")

    async def add_request(self, cluster: str, id: str, body: bytes, now: datetime) -> None:
        insert = self._insert(requests).values(cluster=cluster, id=id, received_at=now, body=body)
        await self._run(insert.on_conflict_do_nothing())

    async def requests(self, cluster: str) -> list[bytes]:
        """Oldest first."""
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
        self, bill: str, months: Mapping[date, bytes], now: datetime
    ) -> None:
        rows = [
            {"bill": bill, "month": month, "received_at": now, "body": body}
            for month, body in months.items()
        ]
        await self._upsert(bill_months, rows)

    async def newest_bill_months(self, bill: str, count: int) -> list[bytes]:
        """Oldest first."""
        rows = await self._run(
            sa.select(bill_months.c.body)
            .where(bill_months.c.bill == bill)
            .order_by(bill_months.c.month.desc())
            .limit(count)
        )
        return [row.body for row in reversed(rows)]

    async def holdings(self, cluster: str, bill: str | None) -> Holdings:
        last_month = sa.select(sa.func.max(bill_months.c.month)).where(bill_months.c.bill == bill)
        [row] = await self._run(
            sa.select(
                sa.func.count(),
                sa.func.min(reports.c.taken_at),
                sa.func.max(reports.c.taken_at),
                last_month.scalar_subquery(),
            ).where(reports.c.cluster == cluster)
        )
        return Holdings(*row)

    async def ask_for_review(self, cluster: str, now: datetime) -> None:
        await self._upsert(reviews, [{"cluster": cluster, "asked_at": now}])

    async def review_asked_times(self) -> dict[str, datetime]:
        return await self._by(reviews.c.cluster, reviews.c.asked_at)

    async def save_run(self, cluster: str, run: bytes) -> None:
        await self._upsert(reviews, [{"cluster": cluster, "run": run}])

    async def save_review(self, cluster: str, review: bytes) -> None:
        await self._upsert(reviews, [{"cluster": cluster, "review": review}])

    async def last_run(self, cluster: str) -> bytes | None:
        return await self._bytes(sa.select(reviews.c.run).where(reviews.c.cluster == cluster))

    async def last_review(self, cluster: str) -> bytes | None:
        return await self._bytes(sa.select(reviews.c.review).where(reviews.c.cluster == cluster))

    async def note_replica(self, id: str) -> None:
        await self._upsert(replicas, [{"id": id, "seen_epoch_seconds": self._clock()}])

    async def replicas(self) -> set[str]:
        return {row.id for row in await self._run(sa.select(replicas.c.id))}

    async def forget_replica(self, id: str) -> None:
        await self._run(replicas.delete().where(replicas.c.id == id))

    async def forget_silent_replicas(self, seconds: float) -> list[str]:
        delete = replicas.delete().where(replicas.c.seen_epoch_seconds < self._clock() - seconds)
        return [row.id for row in await self._run(delete.returning(replicas.c.id))]

    async def ping(self) -> None:
        await self._run(sa.select(1))

    async def newest_report_times(self) -> dict[str, datetime]:
        return await self._by(reports.c.cluster, sa.func.max(reports.c.taken_at))

    async def bill_push_times(self) -> dict[str, datetime]:
        return await self._by(bill_months.c.bill, sa.func.max(bill_months.c.received_at))

    async def last_runs(self) -> dict[str, bytes]:
        return await self._by(reviews.c.cluster, reviews.c.run)

    async def ledger_versions(self) -> dict[str, int]:
        return await self._by(ledgers.c.cluster, ledgers.c.version)

    async def _by(self, key: sa.Column[str], value: sa.ColumnElement[Any]) -> dict[str, Any]:
        rows = await self._run(sa.select(key, value).group_by(key))
        return {name: found for name, found in rows if found is not None}

    def _clock(self) -> sa.ColumnElement[float]:
        """The database's own, in seconds since 1970: replicas' clocks may disagree."""
        if self._is_sqlite:
            return sa.literal_column("((julianday() - julianday('1970-01-01')) * 86400)", sa.Double)
        return sa.literal_column("extract(epoch from now())", sa.Double)

    def _insert(self, table: sa.Table) -> postgresql.Insert | sqlite.Insert:
        return sqlite.insert(table) if self._is_sqlite else postgresql.insert(table)

    async def _upsert(self, table: sa.Table, rows: list[dict[str, Any]]) -> None:
        insert = self._insert(table).values(rows)
        changed = {name: insert.excluded[name] for name in rows[0] if not table.c[name].primary_key}
        await self._run(
            insert.on_conflict_do_update(index_elements=table.primary_key, set_=changed)
        )

    async def _versioned(self, table: sa.Table, cluster: str) -> tuple[int, bytes | None]:
        query = sa.select(table.c.version, table.c.body).where(table.c.cluster == cluster)
        rows = await self._run(query)
        return (rows[0].version, rows[0].body) if rows else (0, None)

    async def _swap(self, table: sa.Table, cluster: str, version: int, body: bytes) -> bool:
        """Whether the row was still at `version`, and so has been replaced."""
        row = {"version": version + 1, "body": body}
        write = (
            self._insert(table)
            .values(cluster=cluster, **row)
            .on_conflict_do_update(
                index_elements=table.primary_key, set_=row, where=table.c.version == version
            )
        )
        return bool(await self._run(write.returning(table.c.version)))

    async def _bytes(self, query: sa.Executable) -> bytes | None:
        rows = await self._run(query)
        return rows[0][0] if rows else None

    async def _run(self, statement: sa.Executable) -> list[sa.Row[*tuple[Any, ...]]]:
        """One statement in one transaction, off the event loop."""

        def run() -> list[sa.Row[*tuple[Any, ...]]]:
            with self._engine.begin() as connection:
                result = connection.execute(statement)
                return list(result) if result.returns_rows else []

        with reaching_the_database():
            return await asyncio.to_thread(run)

"""The `/v1` routes. A token belongs to one cluster or one bill, and reaches nothing else."""

from dataclasses import dataclass, field
from datetime import date, datetime
from http import HTTPStatus

import msgspec
import structlog
from aiohttp import web

from bot.model.board import PoolOutcome
from bot.model.quantity import MIB
from bot.model.record import Record
from bot.server.config import Config
from bot.server.http.answers import RequestRefused, json_response, say
from bot.server.http.bodies import Bodies
from bot.server.http.gate import Gate
from bot.server.http.intake import add_history, check_bill, check_report, find_losses
from bot.server.jobs import Jobs
from bot.server.reviews.reviewer import Reviewer
from bot.server.reviews.status import MissingInput
from bot.server.workers import Workers
from bot.store.store import Holdings, Store

_MOST_MONTHS_NAMED = 3

log = structlog.get_logger(__name__)


class ClusterStatus(Record):
    cluster: str
    stored: Holdings
    missing: list[MissingInput]
    attempted_at: datetime | None
    failure: str | None
    pools: tuple[PoolOutcome, ...]
    review: msgspec.Raw


@dataclass(frozen=True)
class PushApi:
    reviewer: Reviewer
    jobs: Jobs
    decoders: Workers
    gate: Gate
    bodies: Bodies = field(
        default_factory=lambda: Bodies(most_bytes=64 * MIB, room_bytes=256 * MIB, seconds=300)
    )

    @property
    def config(self) -> Config:
        return self.reviewer.config

    @property
    def store(self) -> Store:
        return self.reviewer.store

    def routes(self) -> list[web.RouteDef]:
        return [
            web.post("/v1/reports", self.take_report),
            web.post("/v1/bills", self.take_bill),
            web.get("/v1/clusters/{cluster}/review", self.show_review),
        ]

    async def take_report(self, request: web.Request) -> web.Response:
        with self.gate.push(request, "cluster") as name:
            async with self.bodies.read(request) as body:
                return await self._store_report(name, body)

    async def take_bill(self, request: web.Request) -> web.Response:
        with self.gate.push(request, "bill") as name:
            force = request.query.get("force", "false")
            if force not in ("true", "false"):
                raise RequestRefused(HTTPStatus.BAD_REQUEST, "`force` must be true or false.")
            async with self.bodies.read(request) as body:
                return await self._store_bill(name, body, is_forced=force == "true")

    async def _store_report(self, name: str, body: bytes) -> web.Response:
        now = self.reviewer.clock()
        report = await self.decoders.run(check_report, body, now)
        if report.cluster not in (None, self.config.clusters[name].eks_name or name):
            raise RequestRefused(
                HTTPStatus.FORBIDDEN,
                f"The report is of the cluster {str(report.cluster)[:100]}, and the token is for "
                f"{name}. Use that cluster's token, or set clusters.{name}.eks_name.",
            )
        is_new = await self.store.add_report(name, report.taken_at, report.body, now)
        if dropped := await self.store.drop_misdated_reports(name, now):
            log.warning("misdated reports dropped", cluster=name, count=dropped)
        # Also for a repeat, which may be making up for a crash just here.
        await self.store.update_history(
            name, lambda stored: self.decoders.run(add_history, stored, report.history, now)
        )
        log.info("report stored", cluster=name, taken_at=report.taken_at, new=is_new)
        await self.jobs.review_if_due(name)
        what = f"the report of {name} taken at {report.taken_at.isoformat(timespec='seconds')}"
        return say(f"Stored {what}.", HTTPStatus.CREATED) if is_new else say(f"Already had {what}.")

    async def _store_bill(self, name: str, body: bytes, *, is_forced: bool) -> web.Response:
        now = self.reviewer.clock()
        months = await self.decoders.run(check_bill, body, now)

        async def refuse_losses(stored: dict[date, bytes]) -> None:
            if stored and (lost := await self.decoders.run(find_losses, stored, months)):
                raise RequestRefused(
                    HTTPStatus.CONFLICT,
                    f"{' '.join(lost[:_MOST_MONTHS_NAMED])} Nothing was stored. Push all of a "
                    "month's files at once, from its newest export. To replace what is stored "
                    "anyway, use `nodeopt bill push --force`, or `?force=true`.",
                )

        check = None if is_forced else refuse_losses
        await self.store.replace_bill_months(name, months, now, check)
        listed = ", ".join(f"{month:%Y-%m}" for month in sorted(months))
        log.info("bill stored", bill=name, months=listed, forced=is_forced)
        for cluster in self.config.clusters_billed_by(name):
            await self.jobs.review_if_due(cluster)
        return say(f"Stored the bill {name} for {listed}.")

    async def show_review(self, request: web.Request) -> web.Response:
        name = self.gate.admit(request, "cluster")
        if name != request.match_info["cluster"]:
            raise RequestRefused(HTTPStatus.FORBIDDEN, f"This token reads only the cluster {name}.")
        review_status = await self.reviewer.review_status(name)
        run = review_status.last_run
        return json_response(
            ClusterStatus(
                cluster=name,
                stored=review_status.stored,
                missing=review_status.missing,
                attempted_at=run.at if run else None,
                failure=run.failure if run else None,
                pools=run.pools if run else (),
                review=msgspec.Raw(await self.store.last_review(name) or b"null"),
            )
        )

"""The inputs that `review` and the commands like it share."""

from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path

from msgspec.structs import replace

from bot.billing.read import read_bill
from bot.cluster.dump import read_reports
from bot.config_file import read_file
from bot.model.bill import BillSummary
from bot.model.errors import InputError
from bot.model.record import Record
from bot.model.report import ClusterReport
from bot.model.review import Review
from bot.model.settings import Settings
from bot.review.cluster import review_cluster


class Inputs(Record):
    name: str
    reports: Sequence[ClusterReport]
    bill: BillSummary | None
    settings: Settings
    now: datetime

    @property
    def report(self) -> ClusterReport:
        return self.reports[-1]

    def review(self) -> Review:
        return review_cluster(self.name, self.reports, self.bill, self.settings, self.now)


def read_inputs(
    clusters: Sequence[Path],
    bills: Sequence[str] = (),
    name: str | None = None,
    config: Path | None = None,
    now: str | None = None,
) -> Inputs:
    moment = _parse_time(now) if now else None
    settings = read_file(config, Settings) if config else Settings()
    reports = read_reports(clusters)
    name = name or reports[-1].cluster
    return Inputs(
        name=name or "cluster",
        reports=[replace(report, cluster=name) for report in reports],
        bill=read_bill(bills) if bills else None,
        settings=settings,
        now=moment or reports[-1].taken_at or datetime.now(UTC),
    )


def _parse_time(text: str) -> datetime:
    try:
        moment = datetime.fromisoformat(text)
    except ValueError as error:
        raise InputError(f"--now {text!r} is not a time such as 2026-12-25T03:00:00Z.") from error
    return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)

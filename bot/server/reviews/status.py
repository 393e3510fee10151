"""Where a cluster stands: what it still lacks, and how its last review went. No I/O."""

from collections.abc import Iterator
from datetime import UTC, datetime, time, timedelta
from typing import Literal

from bot.model.board import PoolOutcome
from bot.model.duration import in_words
from bot.model.record import Record
from bot.server.config import Config, ReportsConfig
from bot.store.store import Holdings

# Longer than a day, so that a push just before the daily review does not bring a second one.
CURRENT_FOR = timedelta(hours=25)

MissingCode = Literal[
    "app", "repository", "bill", "report", "history", "fresh-report", "kinds", "own-bill"
]


class MissingInput(Record):
    """A reason why the cluster gets no pull request yet."""

    code: MissingCode
    message: str


NO_APP = MissingInput("app", "No GitHub App is configured. Run `nodeopt setup`.")


class LastReview(Record):
    """One attempt to review a cluster and to bring its pull requests up to date."""

    at: datetime
    missing: tuple[MissingCode, ...]
    pools: tuple[PoolOutcome, ...] = ()
    failure: str | None = None
    seconds: float | None = None  # that it took
    is_unfinished: bool = False  # by a failure that may pass with nobody's help
    # What only reading the input showed to be missing. It stands until the next report.
    gaps: tuple[MissingInput, ...] = ()
    reported_at: datetime | None = None  # of the newest report that it read

    def is_overdue(self, now: datetime) -> bool:
        return now - self.at >= CURRENT_FOR

    def lacked_more_than(self, missing: list[MissingInput]) -> bool:
        return not set(self.missing) <= {item.code for item in missing}


class ReviewStatus(Record):
    stored: Holdings
    missing: list[MissingInput]
    last_run: LastReview | None
    is_due: bool  # for a review now, without waiting for the daily one


def find_missing(config: Config, name: str, held: Holdings, now: datetime) -> list[MissingInput]:
    return [*_missing_setup(config, name, held), *_missing_reports(config.reports, held, now)]


def is_current(run: LastReview | None, missing: list[MissingInput], now: datetime) -> bool:
    """Tell whether new input can wait for the daily review."""
    return (
        run is not None
        and run.failure is None
        and not run.is_overdue(now)
        and not run.lacked_more_than(missing)
    )


def is_owed(
    config: Config, review_status: ReviewStatus, asked_at: datetime | None, now: datetime
) -> bool:
    """Tell whether a review was lost or cut short. One that failed for good would fail again."""
    if (run := review_status.last_run) is None or not review_status.stored.reports:
        return review_status.stored.reports > 0
    if run.is_unfinished:
        return now - run.at >= timedelta(seconds=config.jobs.catch_up_seconds)
    daily = datetime.combine(now.astimezone(UTC), time.fromisoformat(config.reviews.daily_at), UTC)
    if daily > now:
        daily -= timedelta(days=1)
    return run.at < max(daily, asked_at or daily) or run.lacked_more_than(review_status.missing)


def _missing_setup(config: Config, name: str, held: Holdings) -> Iterator[MissingInput]:
    cluster = config.clusters[name]
    if config.github is None:
        yield NO_APP
    if not cluster.repositories:
        yield MissingInput(
            "repository", f"No repository is bound. Set clusters.{name}.repositories."
        )
    if cluster.bill is None:
        if not cluster.allow_list_prices:
            yield MissingInput(
                "bill",
                f"No bill is bound, so the figures rest on list prices. Set clusters.{name}.bill, "
                f"or clusters.{name}.allow_list_prices.",
            )
    elif held.last_bill_month is None:
        yield MissingInput(
            "bill", f"The bill {cluster.bill} has not arrived. Run `nodeopt bill push`."
        )


def _missing_reports(
    config: ReportsConfig, held: Holdings, now: datetime
) -> Iterator[MissingInput]:
    if held.first_report_at is None or held.last_report_at is None:
        yield MissingInput(
            "report", "No report has arrived. Run `nodeopt agent`, or `nodeopt report push`."
        )
        return
    hours = (held.last_report_at - held.first_report_at) // timedelta(hours=1)
    if hours < config.min_history_hours:
        yield MissingInput(
            "history",
            f"The reports span {hours} of the {config.min_history_hours} hours that a pull request "
            "needs (reports.min_history_hours). Keep pushing them.",
        )
    age = now - held.last_report_at
    if age > timedelta(hours=config.stale_after_hours):
        yield MissingInput(
            "fresh-report",
            f"The newest report is {in_words(age)} old, which is stale "
            "(reports.stale_after_hours). Push a new one.",
        )

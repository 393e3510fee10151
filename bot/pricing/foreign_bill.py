"""Tell a bill that is probably not this cluster's, such as that of another account."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import UTC, date, datetime, time
from decimal import Decimal

from bot.model.bill import BillSummary
from bot.model.duration import DAY, HOUR
from bot.model.history import History
from bot.model.record import Record
from bot.model.report import ClusterReport

# No count or date, so that a text which holds it stays the same from day to day.
_WARNING = (
    "This is probably not the cluster's bill: none of the instances on it is a node of this "
    "cluster. It may be that of another account, with other rates and commitments, so do not rely "
    "on any cost or saving. Give the bill of the cluster's account, or of its payer."
)
# Below this share of a day's hours, the nodes may be among the hours that have no id.
_NAMED_SHARE = Decimal("0.99")


class _InstanceRun(Record):
    instance_id: str
    started_at: datetime | None
    seen_at: datetime | None  # None in a report with no date


def foreign_bill_warning(
    bill: BillSummary | None, report: ClusterReport, history: History
) -> str | None:
    """Return a warning if the bill should name a node of the cluster, and names none."""
    if bill is None:
        return None
    lives = list(_lives(report, history))
    ours = {life.instance_id for life in lives}
    ours.update(volume.handle for volume in report.volumes if volume.handle)
    billed = {row.instance_id for row in bill.spend()}
    billed.update(row.volume_id for month in bill.months for row in month.volumes)
    if ours & billed:
        return None
    days, last_day = _days_that_name_every_instance(bill), bill.last_day()
    is_missed = any(_should_be_billed(life, day, last_day) for day in days for life in lives)
    return _WARNING if is_missed else None


def _should_be_billed(life: _InstanceRun, day: date, last_day: date | None) -> bool:
    """Tell whether the node ran for an hour of the day, early enough for AWS to have billed it."""
    if life.started_at is None:
        return False
    midnight = datetime.combine(day, time(), UTC)
    if day == last_day and life.started_at > midnight - HOUR:
        return False
    until = min(life.seen_at, midnight + DAY) if life.seen_at else midnight + DAY
    return until - max(life.started_at, midnight) >= HOUR


def _lives(report: ClusterReport, history: History) -> Iterator[_InstanceRun]:
    for node in (*report.nodes, *report.departed):
        if node.instance_id:
            yield _InstanceRun(
                node.instance_id, node.created_at, node.deleted_at or report.taken_at
            )
    for life in history.nodes:
        if life.instance_id:
            yield _InstanceRun(life.instance_id, life.started_at, life.seen_at)


def _days_that_name_every_instance(bill: BillSummary) -> list[date]:
    hours: dict[date, Decimal] = defaultdict(Decimal)
    named: dict[date, Decimal] = defaultdict(Decimal)
    for month in bill.months:
        for usage in month.usage:
            # A monthly report's hours are shared over all its days, even those to come.
            if month.granularity != "monthly" or usage.day == month.month:
                hours[usage.day] += usage.hours
    for spend in bill.spend():
        named[spend.day] += spend.hours
    return [day for day in hours if named[day] and named[day] >= hours[day] * _NAMED_SHARE]

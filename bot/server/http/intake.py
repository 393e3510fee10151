"""Check a pushed body and make it ready to store. Runs in a worker.

What is stored is decoded and encoded again, so a field that the model lacks is never kept, and
equal documents are equal bytes.
"""

from collections.abc import Mapping
from datetime import date, datetime

from msgspec.structs import replace

from bot.cluster.partial import without_partial_kinds
from bot.model import wire
from bot.model.bill import BillSummary
from bot.model.bounds import refuse_odd_bill, refuse_odd_report
from bot.model.clock import CLOCK_SKEW, is_ahead
from bot.model.duration import in_words
from bot.model.errors import InputError
from bot.model.history import History, extended
from bot.model.record import Record
from bot.model.report import ClusterReport
from bot.model.restatement import losses
from bot.server.http.shape import check_shape
from bot.server.reviews.stored import decode_history

_FIRST_YEAR = 2018  # of EKS
_MAX_BILL_MONTHS = 120
_MAX_NODES = 50_000
_MAX_PODS = 500_000


class CheckedReport(Record):
    cluster: str | None
    taken_at: datetime
    body: bytes
    history: bytes  # of this report alone


def check_report(body: bytes, now: datetime) -> CheckedReport:
    check_shape(body, "The body")
    report = wire.decode(body, ClusterReport, "The body")
    if len(report.nodes) + len(report.departed) > _MAX_NODES or len(report.pods) > _MAX_PODS:
        raise wire.TooLarge(
            f"The report is over the limit of {_MAX_NODES:,} nodes or {_MAX_PODS:,} pods."
        )
    taken_at = report.taken_at
    if taken_at is None or taken_at.tzinfo is None or taken_at.year < _FIRST_YEAR:
        raise InputError("The report needs a `taken_at`: a real time, with its zone.")
    refuse_odd_report(report, "The report")
    report = without_partial_kinds(report)
    if is_ahead(taken_at, now):
        raise InputError(
            f"The report was taken {in_words(taken_at - now)} in the future. "
            "Check the sender's clock and the server's."
        )
    return CheckedReport(
        report.cluster, taken_at, wire.encode(report), wire.encode(History.of([report]))
    )


def add_history(stored: bytes | None, new: bytes, now: datetime | None = None) -> bytes:
    return wire.encode(extended(decode_history(stored), decode_history(new), now))


def check_bill(body: bytes, now: datetime) -> dict[date, bytes]:
    """Check a bill, and return a summary for each month, since a month is what AWS restates."""
    check_shape(body, "The body")
    bill = wire.decode(body, BillSummary, "The body")
    refuse_odd_bill(bill, "The bill")
    starts = [month.month for month in bill.months]
    if not 0 < len(starts) <= _MAX_BILL_MONTHS:
        raise InputError(f"The bill has {len(starts)} months. Send 1 to {_MAX_BILL_MONTHS}.")
    if len(set(starts)) < len(starts) or any(start.day != 1 for start in starts):
        raise InputError("The bill must have each month once, named by its first day.")
    if max(starts) > (now + CLOCK_SKEW).date():
        raise InputError(f"The bill has the month {max(starts):%Y-%m}, which has not begun.")
    return {month.month: wire.encode(replace(bill, months=(month,))) for month in bill.months}


def find_losses(stored: Mapping[date, bytes], pushed: Mapping[date, bytes]) -> list[str]:
    """Say what each stored month would lose to the pushed one."""
    found = []
    for month, body in sorted(stored.items()):
        if body == pushed[month]:
            continue
        try:
            [before] = wire.decode(body, BillSummary, "The stored bill").months
        except InputError:  # it is damaged, and a push is the cure
            continue
        [after] = wire.decode(pushed[month], BillSummary, "The body").months
        if lost := losses(before, after):
            found.append(f"{month:%Y-%m} would lose {'; '.join(lost)}.")
    return found

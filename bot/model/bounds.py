"""What a report or a bill must keep to, beyond its types, for a review's arithmetic to hold.

The bounds are far outside anything real, and admit whatever a cluster's tenant can bring about:
one odd pod must not keep the whole cluster from being reviewed.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from datetime import date, datetime
from decimal import Decimal

import msgspec

from bot.model.bill import BillSummary
from bot.model.duration import parse_timer
from bot.model.errors import InputError
from bot.model.nodes import StatusCondition
from bot.model.price_list import is_hourly_price
from bot.model.report import ClusterReport
from bot.model.text import quoted

_YEARS = range(1000, 9000)  # with room to add or take away any Go duration
_MOST_DIGITS = 200  # more than any quantity has, and sums still fit a float
_MOST_FIGURE = 10**15


def is_time(moment: date) -> bool:
    return moment.year in _YEARS


def is_figure(amount: Decimal) -> bool:
    """Tell whether an amount of money, hours or GiB-months is within bounds."""
    return amount.is_finite() and -_MOST_FIGURE < amount < _MOST_FIGURE


def refuse_odd_report(report: ClusterReport, source: str) -> None:
    if fault := next(_report_faults(report), None):
        raise InputError(f"{source} has {fault}. Take the cluster's objects again, unedited.")


def refuse_odd_bill(bill: BillSummary, source: str) -> None:
    for name, value in _fields(bill):
        is_odd_figure = isinstance(value, Decimal) and not is_figure(value)
        if is_odd_figure or (isinstance(value, date) and not is_time(value)):
            raise InputError(
                f"{source} has {quoted(str(value))} as `{name}`, which no bill has. "
                "Make it again with `nodeopt bill push`."
            )
    for price_list in (found for month in bill.months for found in month.price_lists):
        for amount in price_list.amounts():
            if not is_hourly_price(amount):
                raise InputError(
                    f"{source} has {quoted(str(amount))} as a list price, which cannot be right. "
                    "Make it again with `nodeopt bill push`."
                )


def _report_faults(report: ClusterReport) -> Iterator[str]:
    for moment in _times(report):
        if moment.tzinfo is None:
            yield f"the time {moment.isoformat()}, which needs its zone"
        if not is_time(moment):
            yield f"the time {moment.isoformat()}, which cannot be right"
    for name in _vast_numbers(report):
        yield f"a number of over {_MOST_DIGITS} digits as `{name}`"
    yield from _twice("node", (node.name for node in report.nodes))
    yield from _twice("pod", (pod.key for pod in report.pods))
    yield from _twice(
        "workload",
        (f"{workload.namespace}/{workload.kind}/{workload.name}" for workload in report.workloads),
    )
    for workload in report.workloads:
        if workload.template and not workload.template.daemon:
            yield f"a template for {quoted(workload.name)} that no DaemonSet controls"
    for pool in report.node_pools:
        try:
            parse_timer(pool.spec.consolidate_after)
            parse_timer(pool.spec.expire_after)
        except ValueError as error:
            yield f"the NodePool {quoted(pool.name)}, where {error}"


def _twice(kind: str, names: Iterable[str]) -> Iterator[str]:
    return (
        f"the {kind} {quoted(name)} twice" for name, times in Counter(names).items() if times > 1
    )


def _times(report: ClusterReport) -> Iterator[datetime]:
    yield from filter(None, (report.taken_at,))
    for node in report.nodes + report.departed:
        yield from filter(None, (node.created_at, node.deleted_at))
    for pod in report.pods:
        yield from filter(None, (pod.created_at, pod.started_at, pod.deleted_at))
    for claim in report.node_claims:
        yield from filter(None, (claim.created_at, claim.initialized_at, claim.last_pod_event_at))
        yield from filter(None, (claim.deleted_at,))
    yield from filter(None, (condition.since for condition in _conditions(report)))
    yield from filter(None, (restarts.ended_at for restarts in report.restarts or ()))
    for node_class in report.node_classes + report.auto_mode_classes:
        yield from filter(
            None, (reservation.ends_at for reservation in node_class.capacity_reservations or ())
        )
    for event in report.events:
        yield from (event.first_at, event.last_at)
    yield from (usage.at for usage in report.volume_usage)


def _conditions(report: ClusterReport) -> Iterator[StatusCondition]:
    for node in report.nodes + report.departed:
        yield from node.faults or ()
    for claim in report.node_claims:
        yield from claim.explained_conditions or ()
    for pool in report.node_pools:
        yield from pool.conditions or ()
    for node_class in report.node_classes + report.auto_mode_classes:
        yield from node_class.conditions or ()


def _vast_numbers(report: ClusterReport) -> Iterator[str]:
    try:
        msgspec.msgpack.encode(report)  # it takes 64 bits, and is far quicker than our walk
    except OverflowError:
        most = 10**_MOST_DIGITS
        yield from (
            name for name, value in _fields(report) if isinstance(value, int) and abs(value) >= most
        )


def _fields(value: object, name: str = "") -> Iterator[tuple[str, object]]:
    """Yield each single value, with the name of the field that holds it."""
    if isinstance(value, msgspec.Struct):
        for field in value.__struct_fields__:
            yield from _fields(getattr(value, field), field)
    elif isinstance(value, tuple | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _fields(item, name)
    else:
        yield name, value

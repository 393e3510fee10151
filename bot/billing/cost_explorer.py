"""Cost Explorer's daily sums, written as a Cost and Usage Report so that one reader reads both."""

import csv
import re
from collections.abc import Iterator, Mapping, Sequence
from datetime import date, timedelta
from decimal import Decimal
from pathlib import Path

import msgspec
from msgspec.structs import replace

from bot.billing import aws, cur, ec2
from bot.billing.progress import Progress
from bot.model.bill import BillSummary, MissingColumn
from bot.model.errors import InputError
from bot.model.record import Record

Filters = Mapping[str, Sequence[str]]  # the values wanted of each dimension

MAX_REQUESTS = 100  # AWS charges 0.01 USD for each, and a page is one
MAX_MONTHS = 13  # what Cost Explorer keeps

_REGION = re.compile(ec2.REGION)
_SERVICES = (
    "Amazon Elastic Compute Cloud - Compute",
    "EC2 - Other",  # EBS
    "Amazon Elastic Container Service for Kubernetes",  # EKS's fees
    "Amazon Elastic Kubernetes Service",
)
_PLAN_USAGE, _PLAN_KIND = "SavingsPlanCoveredUsage", "SAVINGS_PLANS_TYPE"
_RECORD_TYPES = ("Usage", _PLAN_USAGE, "DiscountedUsage")
_QUANTITY, _UNBLENDED, _AMORTIZED = "UsageQuantity", "NetUnblendedCost", "NetAmortizedCost"
_CAUSES = {
    "AccessDeniedException": (
        "access is denied. Allow ce:GetCostAndUsage, and enable Cost Explorer in the console."
    ),
    "DataUnavailableException": "it has no data yet. That takes a day after it is enabled.",
    "BillExpirationException": "the bill was updated during the read. Try again.",
}


class _Amount(Record, rename="pascal"):
    amount: Decimal
    unit: str


class _CostGroup(Record, rename="pascal"):
    keys: tuple[str, str]
    metrics: dict[str, _Amount]


class _TimePeriod(Record, rename="pascal"):
    start: date


class _Result(Record, rename="pascal"):
    time_period: _TimePeriod
    groups: tuple[_CostGroup, ...] = ()


class _CostPage(Record, rename="pascal"):
    results_by_time: tuple[_Result, ...] = ()
    next_page_token: str | None = None


class _UsageRow(Record):
    day: date
    usage_type: str
    operation: str
    platform: str  # asked for only where the operation does not tell it
    metrics: dict[str, _Amount]


def write_report(source: str, path: Path, months: int, today: date, progress: Progress) -> None:
    """Write the usage of `source`, which is `cost-explorer` or `cost-explorer:REGION,REGION`."""
    where = {"SERVICE": _SERVICES, "RECORD_TYPE": _RECORD_TYPES} | _named_regions(source)
    if months > MAX_MONTHS:
        raise InputError(f"Cost Explorer keeps {MAX_MONTHS} months. Ask for fewer than {months}.")
    with aws.explained(source, _CAUSES):
        explorer = _Explorer(source, _first_day(today, months), today, progress)
        # A query has two groupings at most. This one spares asking for what was never used.
        used = {group.keys for _, group in explorer.ask("MONTHLY", where, "REGION", "RECORD_TYPE")}
        rows = [
            row
            for region, record_type in sorted(used)
            if _REGION.match(region)
            for row in _rows(explorer, where, region, record_type)
        ]
    if not rows:
        raise InputError(
            f"{source} has no EC2 usage since {explorer.start}. Check the account and the regions."
        )
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, rows[0], lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)


def _rows(
    explorer: "_Explorer", where: Filters, region: str, record_type: str
) -> Iterator[dict[str, str]]:
    where = {**where, "REGION": [region], "RECORD_TYPE": [record_type]}
    kinds = explorer.plan_kinds(where) if record_type == _PLAN_USAGE else []
    for kind in kinds or [""]:
        for usage in explorer.usage({**where, _PLAN_KIND: [kind]} if kind else where):
            yield _row(usage, region, record_type) | {cur.OFFERING: kind}


def without_fees(bill: BillSummary) -> BillSummary:
    """Mark unused commitments as unknown, since Cost Explorer is not asked for fees."""
    missing = MissingColumn(cur.USED, "unused_commitments")
    months = (
        replace(month, missing_columns=tuple(sorted({*month.missing_columns, missing})))
        for month in bill.months
    )
    return replace(bill, months=tuple(months))


class _Explorer:
    def __init__(self, source: str, start: date, today: date, progress: Progress) -> None:
        self.start = start
        self._end = today + timedelta(days=1)  # exclusive
        self._source = source
        self._progress = progress
        self._client = aws.client("ce")
        self._requests = 0

    def plan_kinds(self, where: Filters) -> list[str]:
        """Return the kinds of plan that cover this usage, or none unless each one is known."""
        kinds = {group.keys[0] for _, group in self.ask("MONTHLY", where, _PLAN_KIND, "REGION")}
        return sorted(kinds) if all(kind and ec2.plan("", kind) for kind in kinds) else []

    def usage(self, where: Filters) -> Iterator[_UsageRow]:
        rows = [
            _UsageRow(day, *group.keys, "", group.metrics)
            for day, group in self.ask("DAILY", where, "USAGE_TYPE", "OPERATION")
        ]
        # A Spot hour's operation has a zone number where others have their licence.
        unknown = {
            row.operation
            for row in rows
            if ec2.is_spot(row.usage_type)
            and ec2.platform(row.operation, "") == ec2.UNKNOWN_PLATFORM
        }
        yield from (row for row in rows if row.operation not in unknown)
        if unknown:
            where = {**where, "OPERATION": sorted(unknown)}
            for day, group in self.ask("DAILY", where, "USAGE_TYPE", "PLATFORM"):
                usage_type, platform = group.keys
                # Without brackets, "Windows (BYOL)" is spelt as in a report.
                yield _UsageRow(day, usage_type, "", re.sub("[()]", "", platform), group.metrics)

    def ask(self, granularity: str, where: Filters, *by: str) -> Iterator[tuple[date, _CostGroup]]:
        query = {
            "TimePeriod": {"Start": str(self.start), "End": str(self._end)},
            "Granularity": granularity,
            "Filter": {"And": [{"Dimensions": {"Key": k, "Values": v}} for k, v in where.items()]},
            "GroupBy": [{"Type": "DIMENSION", "Key": key} for key in by],
            "Metrics": [_QUANTITY, _UNBLENDED, _AMORTIZED],
        }
        while True:
            page = self._page(query)
            for result in page.results_by_time:
                yield from ((result.time_period.start, group) for group in result.groups)
            if not page.next_page_token:
                return
            query["NextPageToken"] = page.next_page_token

    def _page(self, query: Mapping[str, object]) -> _CostPage:
        if self._requests == MAX_REQUESTS:
            raise InputError(
                f"{self._source} needs more than {MAX_REQUESTS} requests, which AWS charges for. "
                "Name fewer regions (cost-explorer:REGION), ask for fewer months, or use an export."
            )
        self._requests += 1
        self._progress(f"Asking Cost Explorer, request {self._requests}")
        return msgspec.convert(self._client.get_cost_and_usage(**query), _CostPage)


def _named_regions(source: str) -> dict[str, Sequence[str]]:
    _, colon, listed = source.partition(":")
    regions = [region.strip() for region in listed.split(",")]
    if colon and not all(map(_REGION.fullmatch, regions)):
        raise InputError(
            f"{source} does not list regions, as cost-explorer:us-east-1,eu-west-1 does."
        )
    return {"REGION": regions} if colon else {}


def _first_day(today: date, months: int) -> date:
    year, month = divmod(today.year * 12 + today.month - months, 12)
    return date(year, month + 1, 1)


def _row(usage: _UsageRow, region: str, record_type: str) -> dict[str, str]:
    """Return the usage as a report's row, without the columns that Cost Explorer cannot tell."""
    amortized_cost = f"{usage.metrics[_AMORTIZED].amount:f}"
    is_fee = re.fullmatch(f"{ec2.AUTO_MODE_FEE}|{ec2.EXTENDED_SUPPORT}", usage.usage_type)
    return {
        cur.LINE_ITEM_TYPE: record_type,
        cur.PRODUCT_CODE: ec2.EKS_PRODUCT_CODE if is_fee else ec2.PRODUCT_CODE,
        cur.USAGE_TYPE: usage.usage_type,
        cur.OPERATION: usage.operation,
        cur.DESCRIPTION: usage.platform,
        cur.REGION: region,
        cur.START: f"{usage.day}T00:00:00Z",
        cur.END: f"{usage.day + timedelta(days=1)}T00:00:00Z",
        cur.QUANTITY: f"{usage.metrics[_QUANTITY].amount:f}",
        cur.CURRENCY: usage.metrics[_UNBLENDED].unit,
        cur.UNBLENDED_COST: f"{usage.metrics[_UNBLENDED].amount:f}",
        cur.RESERVED_COST: amortized_cost,
        cur.SAVINGS_PLAN_COST: amortized_cost,
    }

"""What EKS charges for a cluster whose Kubernetes version has left standard support."""

from datetime import date
from decimal import Decimal

from bot.model.bill import BillSummary, SupportFee, tells_rate
from bot.model.price_list import PriceList
from bot.model.record import Record
from bot.model.report import ClusterReport
from bot.pricing.prices import HOURS_A_MONTH

LIST_HOURLY_USD = Decimal("0.50")  # on top of the standard fee, in every commercial region
# By minor version, the day on which the fee starts (EKS guide, kubernetes-versions).
STANDARD_SUPPORT_ENDS = {
    29: date(2025, 3, 23),
    30: date(2025, 7, 23),
    31: date(2025, 11, 26),
    32: date(2026, 3, 23),
    33: date(2026, 7, 29),
    34: date(2026, 12, 2),
    35: date(2027, 3, 27),
}


class ExtendedSupport(Record):
    monthly: Decimal | None  # what it costs one cluster, and so what an upgrade saves
    # Whether this cluster pays it on the bill's last complete day. None if the bill cannot tell.
    is_billed: bool | None
    applies: bool  # today: by the bill, else by the nodes' version and the calendar


def oldest_in_standard_support(day: date) -> int:
    """Return that minor version, or the first that is newer than the calendar."""
    supported = (minor for minor, end in STANDARD_SUPPORT_ENDS.items() if day < end)
    return min(supported, default=max(STANDARD_SUPPORT_ENDS) + 1)


def has_left_standard_support(minor: int, day: date) -> bool:
    return minor < oldest_in_standard_support(day)


def extended_support(
    bill: BillSummary | None, price_list: PriceList | None, report: ClusterReport, today: date
) -> ExtendedSupport:
    """Return the fee at the bill's rate, else at the list's, and whether the cluster pays it."""
    region, cluster = report.region, report.cluster
    months = bill.months if bill else ()
    fees = [fee for month in months for fee in month.extended_support if fee.region == region]
    own = [fee for fee in fees if fee.cluster == cluster] or fees
    cost = sum((fee.cost for fee in own), Decimal(0))
    hours = sum((fee.hours for fee in own), Decimal(0))
    monthly = None
    if tells_rate(cost, hours):
        monthly = round(cost / hours * HOURS_A_MONTH, 2)
    elif price_list and (bill or price_list).currency == "USD":
        monthly = LIST_HOURLY_USD * HOURS_A_MONTH
    is_billed = _is_billed(bill, fees, cluster) if bill and fees else None
    billed_until = bill.last_day() if bill else None
    return ExtendedSupport(monthly, is_billed, _applies(is_billed, billed_until, report, today))


def _applies(
    is_billed: bool | None, billed_until: date | None, report: ClusterReport, today: date
) -> bool:
    """Believe the bill, unless the cluster was upgraded or its support ended after its last day."""
    minor = report.kubernetes_minor
    if minor is None or minor > max(STANDARD_SUPPORT_ENDS):
        # A version that is newer than the calendar leaves standard support after all that it has.
        is_plausible = minor is None or today > max(STANDARD_SUPPORT_ENDS.values())
        return bool(is_billed) and is_plausible
    if not has_left_standard_support(minor, today):
        return False
    if is_billed is False and billed_until and has_left_standard_support(minor, billed_until):
        return False
    # kOps and others run on EC2 too, and pay no such fee.
    return bool(is_billed) or any("-eks-" in (node.kubelet_version or "") for node in report.nodes)


def _is_billed(bill: BillSummary, fees: list[SupportFee], cluster: str | None) -> bool | None:
    since = max(bill.complete_days(), default=max(fee.day for fee in fees))
    if any(month.granularity == "monthly" for month in bill.months):
        since = since.replace(day=1)
    paying = {fee.cluster for fee in fees if fee.day >= since}
    if cluster and cluster in paying:
        return True
    # Without resource ids or the cluster's name, any cluster of the region may be the one.
    return None if paying and ("" in paying or not cluster) else False

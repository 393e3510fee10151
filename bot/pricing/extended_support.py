"""What EKS charges for a cluster whose Kubernetes version has left standard support."""

from decimal import Decimal

from bot.model.bill import BillSummary, SupportFee, tells_rate
from bot.model.price_list import PriceList
from bot.model.record import Record
from bot.pricing.prices import HOURS_A_MONTH

LIST_HOURLY_USD = Decimal("0.50")  # on top of the standard fee, in every commercial region


class ExtendedSupport(Record):
    monthly: Decimal | None  # what it costs one cluster, and so what an upgrade saves
    # Whether this cluster pays it on the bill's last complete day. None if the bill cannot tell.
    is_billed: bool | None


def extended_support(
    bill: BillSummary | None, price_list: PriceList | None, region: str | None, cluster: str | None
) -> ExtendedSupport:
    """Return the fee at the bill's rate, else at the list's, and whether the cluster pays it."""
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
    return ExtendedSupport(monthly, _is_billed(bill, fees, cluster) if bill and fees else None)


def _is_billed(bill: BillSummary, fees: list[SupportFee], cluster: str | None) -> bool | None:
    since = max(bill.complete_days(), default=max(fee.day for fee in fees))
    if any(month.granularity == "monthly" for month in bill.months):
        since = since.replace(day=1)
    paying = {fee.cluster for fee in fees if fee.day >= since}
    if cluster and cluster in paying:
        return True
    # Without resource ids or the cluster's name, any cluster of the region may be the one.
    return None if paying and ("" in paying or not cluster) else False

"""A bill summary as `nodeopt bill show` prints it."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from decimal import Decimal

from bot.model.bill import BillMonth, BillSummary, Commitment, Fact, InstanceTotal, Purchase
from bot.model.text import code, money, visible
from renderers import document, markdown, terminal

Quote = Callable[[str], str]  # makes the bill's own text safe to show

_PURCHASES: dict[Purchase, str] = {
    "on_demand": "On-Demand",
    "reserved": "Reserved",
    "savings_plan": "Savings Plan",
    "spot": "Spot",
}
_COMMITMENTS: dict[Commitment, str] = {
    "reserved": "Reserved Instances",
    "instance_plan": "EC2 Instance Savings Plans",
    "compute_plan": "Compute Savings Plans",
    "savings_plan": "Savings Plans",
}
_WITHOUT: dict[Fact, str] = {
    "currency": "the currency is taken to be USD",
    "instances": "no cost can be tied to a single node",
    "platform": "some hours have an unknown platform",
    "reserved_rate": "Reserved hours tell no On-Demand rate",
    "unused_commitments": "unused commitments are not known",
}
_LABELS = ("Region", "Type", "Platform", "Purchase")
_FIGURES = ("Hours", "Unblended", "Amortised", "Rate")
_RIGHT = tuple(range(len(_LABELS), len(_LABELS) + len(_FIGURES)))
_LEGEND = (
    "Amortised is what the hours cost, with their share of commitments.",
    "Rate is the price of an hour: Spot for Spot hours, On-Demand for all others.",
)


def as_text(bill: BillSummary) -> str:
    blocks = [_title(bill, visible)]
    if totals := list(bill.totals()):
        rows = [_cells(total, visible) for total in totals]
        blocks += [terminal.table(_LABELS + _FIGURES, rows, right=_RIGHT), "\n".join(_LEGEND)]
    blocks.append("\n".join(_sums(bill, totals)))
    blocks.append("\n".join(_unused(bill, visible)))
    blocks.append("\n".join(_missing(bill, visible)))
    return "\n\n".join(filter(None, blocks))


def as_markdown(bill: BillSummary) -> str:
    blocks = [f"## {_title(bill, code)}"]
    if totals := list(bill.totals()):
        rows = [_cells(total, code) for total in totals]
        blocks += [markdown.table(_LABELS + _FIGURES, rows, right=_RIGHT), " ".join(_LEGEND)]
    lines = [*_sums(bill, totals), *_unused(bill, code), *_missing(bill, code)]
    blocks.append(markdown.bullets(lines))
    return markdown.join(blocks)


def as_json(bill: BillSummary) -> str:
    fields = {
        "currency": bill.currency,
        "months": [f"{month.month:%Y-%m}" for month in bill.months],
        "ebs_storage_cost": bill.ebs_storage_cost(),
        "instances": list(bill.totals()),
        "storage_prices": [
            {"region": region, "volume_type": volume_type, "gib_month": price}
            for (region, volume_type), price in bill.storage_prices().items()
        ],
        "by_month": [_month(bill, month) for month in bill.months],
        "missing_columns": bill.missing_columns(),
    }
    return document.as_json(fields)


def _month(bill: BillSummary, month: BillMonth) -> dict[str, object]:
    return {
        "month": f"{month.month:%Y-%m}",
        "granularity": month.granularity,
        "pools": month.pools,
        "uncovered": month.uncovered,
        "covered": month.covered,
        "unused_commitments": [
            {
                "commitment": row.commitment,
                "region": row.region,
                "family": row.family,
                "cost": row.cost,
            }
            for row in bill.unused_in(month)
        ],
        "extended_support": month.extended_support,
        "auto_mode_fees": month.auto_mode_fees,
        "cpu_credits": month.cpu_credits,
        "local_usage": month.local_usage,
        "idle_reservations": month.idle_reservations,
        "brief_instances": month.brief_instances,
    }


def _title(bill: BillSummary, quote: Quote) -> str:
    months = ", ".join(f"{month.month:%B %Y}" for month in bill.months)
    return f"AWS bill for {months or 'no month'}, in {quote(bill.currency)}"


def _cells(total: InstanceTotal, quote: Quote) -> list[str]:
    return [
        quote(total.region),
        quote(total.instance_type),
        quote(total.platform),
        _PURCHASES[total.purchase],
        f"{total.hours:,.2f}",
        f"{total.unblended_cost:,.2f}",
        f"{total.amortized_cost:,.2f}",
        "unknown" if total.hourly_rate is None else f"{total.hourly_rate:,.4f}",
    ]


def _sums(bill: BillSummary, totals: Sequence[InstanceTotal]) -> Iterator[str]:
    if days := {row.day for row in bill.usage()}:
        periods = sorted({month.granularity for month in bill.months if month.granularity})
        billed = f", billed {' and '.join(periods)}" if periods else ""
        yield f"Instance hours from {min(days)} to {max(days)}{billed}"
    else:
        yield "This bill has no EC2 instance hours, so it prices no node."
    for purchase, name in _PURCHASES.items():
        if costs := [total.amortized_cost for total in totals if total.purchase == purchase]:
            yield f"{name}: {money(sum(costs, Decimal(0)), bill.currency)}"
    yield f"EBS storage: {money(bill.ebs_storage_cost(), bill.currency)}"
    if fees := [fee.cost for month in bill.months for fee in month.auto_mode_fees]:
        yield f"EKS Auto Mode fee: {money(sum(fees, Decimal(0)), bill.currency)}"
    if support := [fee.cost for month in bill.months for fee in month.extended_support]:
        yield f"EKS extended support: {money(sum(support, Decimal(0)), bill.currency)}"
    if credits := [row.cost for month in bill.months for row in month.cpu_credits]:
        yield f"CPU credits: {money(sum(credits, Decimal(0)), bill.currency)}"


def _unused(bill: BillSummary, quote: Quote) -> Iterator[str]:
    costs: dict[str, Decimal] = defaultdict(Decimal)
    for row in (row for month in bill.months for row in bill.unused_in(month)):
        scope = ", ".join(quote(part) for part in (row.family, row.region) if part)
        costs[_COMMITMENTS[row.commitment] + (f" ({scope})" if scope else "")] += row.cost
    for name, cost in sorted(costs.items()):
        yield f"Unused {name}: {money(cost, bill.currency)}"


def _missing(bill: BillSummary, quote: Quote) -> Iterator[str]:
    for column in bill.missing_columns():
        yield f"No {quote(column.name)} column: {_WITHOUT[column.tells]}."

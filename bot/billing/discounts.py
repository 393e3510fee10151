"""Take a month's discount rows off the usage that they name. No I/O."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import date
from decimal import Decimal

from msgspec.structs import replace

from bot.billing import ec2
from bot.billing.charges import Charge, ResourceCharge

_Scope = tuple[str, date | None]  # a usage type, and one day or the whole month

_ZERO = Decimal(0)


class Discounts:
    """A discount row seldom names its instance, so all the usage of its type shares it."""

    def __init__(self, rows: Sequence[Charge]) -> None:
        discounts = [row for row in rows if row.kind == "discount"]
        self._shares: dict[_Scope, Decimal] = defaultdict(Decimal)
        self._usual_share = _ZERO  # of On-Demand hours
        self._told_types: set[str] = set()  # whose rows show their discount, or that they have none
        # Net columns already hold the discounts that the rows repeat.
        if not discounts or any(row.is_net for row in rows):
            return
        paid, covered = _costs(rows, "on_demand"), _costs(rows, "savings_plan")
        amounts: dict[_Scope, Decimal] = defaultdict(Decimal)
        for row in discounts:
            amounts[row.usage_type, _day(row)] -= row.amortized_cost
        for (usage_type, day), amount in amounts.items():
            # More than its day's cost is a sum for the month.
            for scope in ((usage_type, day), (usage_type, None)):
                # A plan's hours are not paid by the hour, so they bear a discount only if needed.
                costs = (paid[scope], paid[scope] + covered[scope])
                if cost := next((cost for cost in costs if cost >= abs(amount)), None):
                    self._shares[scope] += amount / cost
                    break
        hours = [
            row
            for row in rows
            if (row.kind, row.cover) == ("instance", "on_demand")
            and not ec2.is_spot(row.usage_type)
        ]
        if gross := sum(row.unblended_cost for row in hours):
            self._usual_share = sum(row.unblended_cost * self._share(row) for row in hours) / gross
        self._told_types = {row.usage_type for row in (*hours, *discounts)}

    def off_charge(self, row: Charge) -> Charge:
        if not self._shares or row.kind in ("discount", "fee") or row.cover == "reserved":
            return row
        share = self._share(row)
        if row.cover == "savings_plan":
            # A type that only ran under a plan has no discount row, but would get one without it.
            if row.usage_type not in self._told_types:
                share = self._usual_share
            return replace(row, rated_cost=_less(row.rated_cost, share))
        return replace(
            row,
            unblended_cost=_less(row.unblended_cost, share),
            amortized_cost=_less(row.amortized_cost, share),
            rated_cost=_less(row.rated_cost, share),
        )

    def off_resource(self, row: ResourceCharge) -> ResourceCharge:
        if not self._shares or row.cover != "on_demand":
            return row
        return replace(row, amortized_cost=_less(row.amortized_cost, self._share(row)))

    def _share(self, row: Charge | ResourceCharge) -> Decimal:
        scopes = {(row.usage_type, row.day), (row.usage_type, None)}
        return min(sum((self._shares.get(scope, _ZERO) for scope in scopes), _ZERO), Decimal(1))


def _day(discount: Charge) -> date | None:
    """Return the day that a discount is for, or None for the month. Storage is kept by month."""
    return None if discount.days > 1 or "VolumeUsage" in discount.usage_type else discount.day


def _costs(rows: Sequence[Charge], cover: str) -> dict[_Scope, Decimal]:
    costs: dict[_Scope, Decimal] = defaultdict(Decimal)
    for row in rows:
        if row.cover == cover and row.kind not in ("discount", "fee"):
            costs[row.usage_type, row.day] += row.unblended_cost
            costs[row.usage_type, None] += row.unblended_cost
    return costs


def _less(cost: Decimal, share: Decimal) -> Decimal:
    return round(cost * (1 - share), 10)

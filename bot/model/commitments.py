"""What changes ask of a bill's Savings Plans and Reserved Instances."""

from datetime import date, datetime
from decimal import Decimal

from bot.model.record import Record, Stored


class FreedUsage(Stored):
    """The On-Demand usage of one family that a change takes off the bill."""

    region: str
    family: str
    monthly: Decimal  # at On-Demand prices. Negative where usage is added
    shown_from: datetime | None = None  # the bill's hours from then on have lost it already


Freed = tuple[FreedUsage, ...]  # entries for one family add up. Empty where there is no commitment


class GrossSaving(Stored):
    """What some changes would save if no commitment were owed, and the usage that they free."""

    monthly: Decimal = Decimal(0)
    freed: Freed = ()


class GrossSavings(Stored):
    """A cluster's joint savings before commitments, from which a fleet's are added up."""

    proposed: GrossSaving = GrossSaving()
    possible: GrossSaving = GrossSaving()
    uncommitted: GrossSaving = GrossSaving()  # what would be possible with no commitment


class HeldBack(Record):
    """The saving that commitments hold back, and how much of them is worth renewing."""

    monthly: Decimal
    ends: tuple[date, ...]  # of the commitments, the first first. Empty if the bill does not tell
    # Each of these is On-Demand usage an hour, at On-Demand prices.
    covered_hourly: Decimal
    renew_hourly: Decimal  # the part of that which is left once the proposals are merged
    renew_hourly_after_all: Decimal  # and once the changes that are held back are made too

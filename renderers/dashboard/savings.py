"""Savings from the open pull request to the bill."""

from collections.abc import Iterable, Sequence
from decimal import Decimal

from bot.model.board import MergedChange, PoolOutcome, Status
from bot.model.text import code, count, money
from renderers.document import Block, Bullets, Section, Table

_OPEN = (Status.OPEN, Status.EDITED)
_WAITING = (Status.UNAPPROVED, Status.QUEUED)
_STUCK = (Status.HELD, Status.FAILED)  # with a pull request open, or before one
_STAGES = {
    "waiting": "Waiting to be deployed",
    "overdue": "**Overdue:** the cluster does not show it",
    "live": "Live; waiting for the bill",
    "reverted": "Reverted",
    "measured": "Measured",
}


def totals(
    rows: Sequence[PoolOutcome], merged: Sequence[MergedChange], currency: str | None
) -> list[Block]:
    def total(amounts: Iterable[Decimal | None]) -> str:
        return money(sum(filter(None, amounts), Decimal(0)), currency, places=0)

    def of(*statuses: Status) -> list[Decimal | None]:
        return [row.monthly_saving for row in rows if row.outcome in statuses]

    stuck = [row for row in rows if row.outcome in _STUCK]
    opened = [*of(*_OPEN), *(row.monthly_saving for row in stuck if row.url)]
    waiting = [*of(*_WAITING), *(row.monthly_saving for row in stuck if not row.url)]
    kept = [m for m in merged if m.offer.currency == currency and m.follow_up.stage != "reverted"]
    billed = [each for each in kept if each.follow_up.billed_monthly_saving is not None]
    coming = [each.offer.monthly_saving for each in kept if each.follow_up.stage != "measured"]
    pulls = count(len(opened), "open pull request")
    if any(opened):
        headline = f"**{total(opened)} a month** to save in {pulls}."
    elif opened:
        headline = f"The saving in {pulls} is unknown for now."
    else:
        headline = "No pull request is open."
    if billed:
        headline += (
            f" **{total(each.follow_up.billed_monthly_saving for each in billed)} a month** "
            f"realised on the bill, against {total(each.offer.monthly_saving for each in billed)} "
            "predicted."
        )
    else:
        headline += " No saving has been measured on the bill yet."
    rest: dict[str, Sequence[Decimal | None]] = {
        "is waiting for a pull request": waiting,
        "is in changes to make by hand": of(Status.REFUSED),
        "is merged, and not yet on the bill": coming,
    }
    more = [f"{total(some)} a month {where}." for where, some in rest.items() if any(some)]
    return [headline, Bullets(more)]


def merged_section(merged: Sequence[MergedChange]) -> Section:
    header = ("Pool", "Merged", "Pull request", "Predicted", "Billed", "Stage")
    return Section("Merged changes", [Table(header, list(map(_row, merged)), right=(3, 4))])


def _row(change: MergedChange) -> list[str]:
    offer, follow_up = change.offer, change.follow_up
    billed = follow_up.billed_monthly_saving
    unmeasured = follow_up.stage == "measured" and billed is None
    why = follow_up.why_unmeasured
    excuse = f"Not measured. {why}" if why else "Live; could not be measured"
    return [
        code(offer.pool),
        f"{follow_up.merged_at:%Y-%m-%d}",
        change.url,
        money(offer.monthly_saving, offer.currency, 0),
        "-" if billed is None else money(billed, offer.currency, 0),
        excuse if unmeasured else _STAGES[follow_up.stage],
    ]

"""Savings from the open pull request to the bill."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from decimal import Decimal

from bot.model.board import MergedChange, PoolOutcome, Status
from bot.model.predictions import joint_saving, lone_lever
from bot.model.review import Review
from bot.model.teams import Share, counted_once
from bot.model.text import code, count, money
from renderers.document import Block, Bullets, Section, Table
from renderers.pools import for_team, saving_of, with_lever

_UNLIMITED = Decimal("Infinity")
_OPEN = (Status.OPEN, Status.EDITED)
_WAITING = (Status.UNAPPROVED, Status.QUEUED, Status.STAGED)
_STUCK = (Status.HELD, Status.FAILED)  # with a pull request open, or before one
_STAGES = {
    "waiting": "Waiting to be deployed",
    "overdue": "**Overdue:** the cluster does not show it",
    "live": "Live; waiting for the bill",
    "reverted": "Reverted",
    "measured": "Measured",
}


class _JointSavings:
    """The review's joint savings, of which each row gets what the rows before it have left."""

    def __init__(self, review: Review | None, open_rows: Sequence[PoolOutcome]) -> None:
        pools = review.pools if review else ()
        self._of_pool = {pool.name: saving_of(pool) for pool in pools if len(pool.proposals) > 1}
        self._of_cluster = (review and review.savings.proposed_monthly) or _UNLIMITED
        for row in open_rows:  # whose title may say a little more than today's review
            if row.outcome in _OPEN and row.monthly_saving:
                self._of_cluster = max(self._of_cluster, row.monthly_saving)
        self._counted: dict[str, list[tuple[Decimal, Share | None]]] = defaultdict(list)

    def apportion(self, rows: Sequence[PoolOutcome]) -> list[Decimal]:
        amounts = []
        for row in rows:
            left = self._of_pool.get(row.pool, _UNLIMITED)
            share = None if row.monthly_saving is None else row.share
            self._counted[row.pool].append((row.monthly_saving or Decimal(0), share))
            amount = min(counted_once(self._counted[row.pool])[-1], left, self._of_cluster)
            self._of_pool[row.pool] = left - amount
            self._of_cluster -= amount
            amounts.append(amount)
        return amounts


def totals(
    rows: Sequence[PoolOutcome],
    merged: Sequence[MergedChange],
    review: Review | None,
    currency: str | None,
) -> list[Block]:
    """Return the headline: what is open and realised, and then what is waiting."""

    def total(amounts: Iterable[Decimal | None]) -> str:
        return money(sum(filter(None, amounts), Decimal(0)), currency, places=0)

    def of(*statuses: Status) -> list[PoolOutcome]:
        return [row for row in rows if row.outcome in statuses]

    open_rows = [*of(*_OPEN), *(row for row in of(*_STUCK) if row.url)]
    apportion = _JointSavings(review, open_rows).apportion
    opened = apportion(open_rows)
    waiting = apportion([*of(*_WAITING), *(row for row in of(*_STUCK) if not row.url)])
    kept = [
        change
        for change in merged
        if change.prediction.currency == currency and change.follow_up.stage != "reverted"
    ]
    billed = [change for change in kept if change.follow_up.billed_monthly_saving is not None]
    predicted = [change.follow_up.predicted(change.prediction) for change in billed]
    coming = joint_saving(
        change.prediction for change in kept if change.follow_up.stage != "measured"
    )
    pulls = count(len(opened), "open pull request")
    if any(opened):
        headline = f"**{total(opened)} a month** to save in {pulls}."
        if round(sum(opened)) < round(sum(row.monthly_saving or 0 for row in open_rows)):
            headline += " Their savings overlap, so the rows below add up to more."
    elif opened and all(row.share and row.monthly_saving is not None for row in open_rows):
        headline = f"The saving in {pulls} needs other teams' changes too."
    elif opened:
        headline = f"The saving in {pulls} is unknown for now."
    else:
        headline = "No pull request is open."
    if billed:
        realised = total(change.follow_up.billed_monthly_saving for change in billed)
        headline += (
            f" **{realised} a month** realised on the bill, against {total(predicted)} predicted."
        )
    else:
        headline += " No saving has been measured on the bill yet."
    rest: dict[str, Sequence[Decimal | None]] = {
        "is waiting for a pull request": waiting,
        "is in changes to make by hand": apportion(of(Status.REFUSED)),
        "is merged, and not yet on the bill": [coming],
    }
    more = [f"{total(some)} a month {where}." for where, some in rest.items() if any(some)]
    return [headline, Bullets(more)]


def merged_section(merged: Sequence[MergedChange]) -> Section:
    header = ("Pool", "Merged", "Pull request", "Predicted", "Billed", "Status")
    return Section("Merged changes", [Table(header, list(map(_row, merged)), right=(3, 4))])


def _row(change: MergedChange) -> list[str]:
    prediction, follow_up = change.prediction, change.follow_up
    billed = follow_up.billed_monthly_saving
    unmeasured = follow_up.stage == "measured" and billed is None
    why = follow_up.why_unmeasured
    excuse = f"Not measured. {why}" if why else "Live; could not be measured"
    if follow_up.counted_elsewhere:
        excuse = "Counted with the pool's other change"
    stage = _STAGES[follow_up.stage]
    if billed is not None and follow_up.joined_at:
        stage += ", with the pool's other change"
    lever = None if None in prediction.covers else lone_lever(prediction.levers)
    predicted = prediction.monthly_saving if billed is None else follow_up.predicted(prediction)
    return [
        code(prediction.pool) + with_lever(lever) + for_team(prediction.share),
        f"{follow_up.merged_at:%Y-%m-%d}",
        change.url,
        money(predicted, prediction.currency, 0),
        "-" if billed is None else money(billed, prediction.currency, 0),
        excuse if unmeasured else stage,
    ]

"""Where each pool's recommendation stands, and what the reader can do about it."""

from collections.abc import Sequence

from bot.model.board import Board, PoolOutcome, Status, Tick
from bot.model.review import Review
from bot.model.text import code, count, money, visible
from renderers import markdown, ticks
from renderers.document import Bullets, Folded, Section, Table
from renderers.names import branch_of

_STATUSES = {
    Status.OPEN: "Open",
    Status.EDITED: "Open, taken over",
    Status.UNAPPROVED: "Awaiting approval",
    Status.QUEUED: "Queued",
    Status.TOO_SMALL: "Too small",
    Status.REFUSED: "To make by hand",
    Status.CLOSED: "Closed",
    Status.IGNORED: "Ignored",
    Status.MERGED: "Merged",
    Status.HELD: "Held",
    Status.FAILED: "Failed",
    Status.DECLINED: "No longer recommended",
}
_ASKS = {Tick.APPROVE: "Approve", Tick.RETRY: "Retry", Tick.UNIGNORE: "Stop ignoring"}


def rows_of(board: Board, review: Review | None) -> list[PoolOutcome]:
    """The largest saving first, with the pools that a problem kept off the board."""
    # By branch too, which two generations of a node group share.
    known = {key for row in board.pools for key in (row.pool, row.branch)}
    others = [
        PoolOutcome(
            pool.name,
            branch_of(board.cluster, pool.kind, pool.name),
            Status.HELD if pool.recommendation else Status.DECLINED,
            pool.declined or "",
            pool.recommendation.monthly_saving if pool.recommendation else None,
        )
        for pool in (review.pools if review else ())
        if known.isdisjoint((pool.name, branch_of(board.cluster, pool.kind, pool.name)))
    ]
    return sorted([*board.pools, *others], key=lambda row: (-(row.monthly_saving or 0), row.pool))


def table(rows: Sequence[PoolOutcome], currency: str | None) -> Section:
    shown = [row for row in rows if row.outcome is not Status.DECLINED or row.url]
    # The link comes before the status: after "Closed", GitHub could read it as an order to close.
    cells = [
        [
            code(row.pool),
            "-" if row.monthly_saving is None else money(row.monthly_saving, currency, 0),
            row.url or "-",
            _status(row),
        ]
        for row in shown
    ]
    header = ("Pool", "Saves a month", "Pull request", "Status")
    nothing = "No change to recommend." if rows and not shown else None
    return Section("Recommendations", [Table(header, cells, right=(1,)), nothing])


def _status(row: PoolOutcome) -> str:
    if row.outcome is Status.OPEN and row.url:
        return "**Open.**"  # what the last review did to it is soon old news
    message = "See below." if row.outcome is Status.REFUSED else visible(row.message)
    return f"**{_STATUSES[row.outcome]}.** {message}".rstrip()


def boxes(rows: Sequence[PoolOutcome], currency: str | None) -> Section:
    items = [
        ticks.item(row.tick, row.branch, f"{_ASKS[row.tick]} {_named(row, currency)}")
        for row in rows
        if row.tick
    ]
    return Section("Tick a box to act", [Bullets(items, markdown.UNTICKED)])


def by_hand(rows: Sequence[PoolOutcome], currency: str | None) -> Section:
    items = [
        f"**{_named(row, currency)}**, {code(row.refusal or 'refused')}: {visible(row.message)}"
        for row in rows
        if row.outcome is Status.REFUSED
    ]
    return Section("Changes to make by hand", [Bullets(items)])


def declined(rows: Sequence[PoolOutcome]) -> Folded:
    items = [
        f"{code(row.pool)}: {visible(row.message)}"
        for row in rows
        if row.outcome is Status.DECLINED and not row.url
    ]
    return Folded(f"Why there is no change for {count(len(items), 'pool')}", [Bullets(items)])


def _named(row: PoolOutcome, currency: str | None) -> str:
    if row.monthly_saving is None:
        return code(row.pool)
    return f"{code(row.pool)} ({money(row.monthly_saving, currency, 0)} a month)"

"""Where each pool's recommendation stands, and what the reader can do about it."""

from collections.abc import Iterator, Sequence

from bot.model.board import Board, PoolOutcome, Status, Tick
from bot.model.ledger import bundle_branch
from bot.model.predictions import lone_lever
from bot.model.review import PoolReview, Review
from bot.model.text import code, count, money, visible
from renderers import markdown, ticks
from renderers.document import Bullets, Folded, Section, Table
from renderers.names import branch_for, branch_of
from renderers.pools import for_team, with_lever

_STATUSES = {
    Status.OPEN: "Open",
    Status.EDITED: "Open, taken over",
    Status.UNAPPROVED: "Awaiting approval",
    Status.QUEUED: "Queued",
    Status.STAGED: "In a later stage",
    Status.STOPPED: "Stopped",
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
    """Return the rows, the largest saving first, with those that a problem kept off the board."""
    # By branch too, which two generations of a node group share.
    known = {key for row in board.pools for key in (row.pool, bundle_branch(row.branch))}
    others = [
        row
        for pool in (review.pools if review else ())
        if known.isdisjoint((pool.name, branch_of(board.cluster, pool.kind, pool.name)))
        for row in _rows_off_the_board(board.cluster, pool)
    ]
    return sorted([*board.pools, *others], key=lambda row: (-(row.monthly_saving or 0), row.pool))


def _rows_off_the_board(cluster: str, pool: PoolReview) -> Iterator[PoolOutcome]:
    if pool.recommendation is None:
        branch = branch_of(cluster, pool.kind, pool.name)
        yield PoolOutcome(pool.name, branch, Status.DECLINED, pool.declined or "")
        return
    # A review that an earlier release stored has no proposals.
    for advice in pool.proposals or [pool.recommendation]:
        branch, saving = branch_for(cluster, pool, advice), advice.monthly_saving
        lever, share = lone_lever(advice.levers), advice.share
        yield PoolOutcome(pool.name, branch, Status.HELD, "", saving, lever=lever, share=share)


def table(rows: Sequence[PoolOutcome], currency: str | None) -> Section:
    shown = [row for row in rows if row.outcome is not Status.DECLINED or row.url]
    # The link comes before the status: after "Closed", GitHub could read it as an order to close.
    cells = [
        [
            _subject(row),
            _saving(row, currency),
            row.url or "-",
            _status(row),
        ]
        for row in shown
    ]
    header = ("Pool", "Saves a month", "Pull request", "Status")
    nothing = "No change to recommend." if rows and not shown else None
    return Section("Recommendations", [Table(header, cells, right=(1,)), nothing])


def _saving(row: PoolOutcome, currency: str | None) -> str:
    if row.monthly_saving is None:
        return "-"
    alone = money(row.monthly_saving, currency, 0)
    if row.share and row.share.others:
        return f"{alone}; {money(row.share.joint_saving, currency, 0)} with the other teams"
    return alone


def _status(row: PoolOutcome) -> str:
    if row.outcome is Status.OPEN and row.is_joint:
        return "**Open,** for several clusters. This is this cluster's part of its saving."
    if row.outcome is Status.OPEN and row.url:
        return "**Open.**"  # what the last review did to it is soon old news
    message = "See below." if row.outcome is Status.REFUSED else visible(row.message)
    return f"**{_STATUSES[row.outcome]}.** {message}".rstrip()


def boxes(rows: Sequence[PoolOutcome], currency: str | None) -> Section:
    """List the boxes to tick: one for each proposal, but one for a whole pool that is ignored."""
    labels: dict[tuple[Tick, str], str] = {}
    for row in rows:
        if row.tick is Tick.UNIGNORE:
            labels.setdefault((row.tick, bundle_branch(row.branch)), code(row.pool))
        elif row.tick:
            labels[row.tick, row.branch] = _named(row, currency)
    items = [
        ticks.item(tick, branch, f"{_ASKS[tick]} {label}")
        for (tick, branch), label in labels.items()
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
        f"{_subject(row)}: {visible(row.message)}"
        for row in rows
        if row.outcome is Status.DECLINED and not row.url
    ]
    return Folded(f"Why there is no change for {count(len(items), 'pool')}", [Bullets(items)])


def _subject(row: PoolOutcome) -> str:
    return code(row.pool) + with_lever(row.lever) + for_team(row.share)


def _named(row: PoolOutcome, currency: str | None) -> str:
    if row.monthly_saving is None:
        return _subject(row)
    return f"{_subject(row)} ({money(row.monthly_saving, currency, 0)} a month)"

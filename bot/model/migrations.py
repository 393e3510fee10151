"""Readers of the formats that earlier releases stored or sent."""

from collections.abc import Callable, Iterator
from typing import Any

import msgspec
from msgspec.structs import replace

from bot.model import keys
from bot.model.changes import DISRUPTION_FIELDS, Change, values_of
from bot.model.ledger import (
    Ledger,
    PoolLedger,
    PublishedState,
    Tracked,
    lasting_branch,
    lever_branch,
)
from bot.model.node_groups import CAPACITY_TYPE, INSTANCE_TYPES
from bot.model.patches import NODE_GROUP, NODE_POOL, Target
from bot.model.report import ClusterReport


def _report_from_version_1(data: msgspec.Raw) -> ClusterReport:
    """Read a version 1 report. Version 2 only adds fields, whose defaults mean "not known"."""
    report = msgspec.json.decode(data, type=ClusterReport)
    # The first agents said only in words that a kind is not installed.
    absent = {kind for kind, reason in report.unread.items() if "has no CRD" in reason}
    not_installed = tuple(sorted(absent.union(report.not_installed)))
    return replace(report, not_installed=not_installed, migrated_from=1)


def _ledger_from_version_1(data: msgspec.Raw) -> Ledger:
    """Read a version 1 ledger, in which a pool had one branch for all its changes."""
    ledger = msgspec.json.decode(data, type=Ledger)
    pools = {
        branch: replace(
            pool, pulls=tuple(_pull_from_version_1(pull, branch) for pull in pool.pulls)
        )
        for branch, pool in ledger.pools.items()
    }
    # Its branches kept a group's random suffix. Pull requests stay under the branch that they are
    # from, and what people asked for moves to the lasting one. The latest request wins.
    asked = [(pool.decided_at, branch) for branch, pool in pools.items() if pool.decided_at]
    for _, branch in sorted(asked):
        pool, lasting = ledger.pools[branch], lasting_branch(branch)
        pools[branch] = PoolLedger(pools[branch].pulls)
        pools[lasting] = replace(pool, pulls=pools.get(lasting, PoolLedger()).pulls)
    return replace(ledger, pools=pools)


def _pull_from_version_1(pull: Tracked, branch: str) -> Tracked:
    lasting = lasting_branch(branch)
    others = tuple(name for name in (lasting, lever_branch(lasting, "spot")) if name != branch)
    return replace(
        pull,
        described=pull.described and with_parts(pull.described),
        forgiven_on=others if pull.retry_requested else (),
    )


def with_parts(described: PublishedState) -> PublishedState:
    """Give the prediction of a version 1 ledger or marker the parts that its changes amount to.

    Its `gist` was a digest of sentences, so it has no note keys: an open one is rewritten once.
    """
    prediction = described.prediction
    if prediction.parts:
        return described
    adds_spot = any(
        change.field in (keys.CAPACITY_TYPE, CAPACITY_TYPE) for change in prediction.changes
    )
    levers = {lever for change in prediction.changes for lever in _levers_of(change, adds_spot)}
    pool = Target(NODE_POOL if prediction.kind == "nodepool" else NODE_GROUP, prediction.pool)
    parts = tuple(f"{lever}:{pool}" for lever in sorted(levers))
    return replace(
        described, prediction=replace(prediction, parts=parts, is_indivisible=bool(parts))
    )


def _levers_of(change: Change, adds_spot: bool) -> Iterator[str]:
    if change.field in (keys.CAPACITY_TYPE, CAPACITY_TYPE):
        yield "spot"
    elif change.field in DISRUPTION_FIELDS:
        yield "consolidation"
    elif change.field.endswith(("/instance-family", "/instance-category")):
        yield "families"
    elif change.field == INSTANCE_TYPES or change.field.endswith("/instance-type"):
        before, after = (
            [name.partition(".") for name in values_of(value)]
            for value in (change.before, change.after)
        )
        if {size for *_, size in after} - {size for *_, size in before}:
            yield "sizes"
        # A group's Spot comes with other families of its own category, which share a first letter.
        length = 1 if adds_spot and change.field == INSTANCE_TYPES else None
        if {family[:length] for family, *_ in after} - {family[:length] for family, *_ in before}:
            yield "families"
    elif "/instance-" in change.field:
        yield "sizes"


# By document and older version: from that version's `data` to today's record. A fault in the data
# is a `msgspec.DecodeError`. A version that is not listed is read as today's.
MIGRATIONS: dict[tuple[type, int], Callable[[msgspec.Raw], Any]] = {
    (ClusterReport, 1): _report_from_version_1,
    (Ledger, 1): _ledger_from_version_1,
}

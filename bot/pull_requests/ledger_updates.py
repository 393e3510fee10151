"""How what we see on GitHub, and what people ask, change a pool's ledger. No I/O."""

from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta

from msgspec.structs import replace

from bot.model.ledger import PoolLedger, Request, Snooze, Tracked, bundle_branch, lasting_branch
from bot.model.predictions import FollowUp
from bot.pull_requests.lifecycle import PullRequest

# After a lost database, history has no baseline for a merge that is older.
_FOLLOW_WITHIN = timedelta(days=7)
_FORGET_AFTER = timedelta(days=30)


def noticed(pool: PoolLedger, seen: Sequence[PullRequest], now: datetime) -> PoolLedger:
    """Return the ledger with each of our pull requests in the state that GitHub shows."""
    pulls = {key_of(pull): pull for pull in pool.pulls}
    for pull in seen:
        if not pull.ours:
            continue
        key = key_of(pull)
        old = pulls.get(key)
        if old and old.state != "merged" and _is_rewritten_by_leader(pull, old):
            old = pulls[key] = replace(old, described=pull.described)
        if old and (old.state, old.closed_at) == (pull.state, pull.closed_at):
            continue
        merged_at = pull.closed_at if pull.state == "merged" else None
        follows = merged_at and (old or now - merged_at < _FOLLOW_WITHIN)
        # An open one's marker is recorded when its review ends, which may have left it half made.
        marker = pull.described if pull.state != "open" or pull.leader else None
        pulls[key] = Tracked(
            *key,
            url=pull.url,
            state=pull.state,
            opened_at=pull.opened_at,
            closed_at=pull.closed_at,
            described=(old and old.described) or marker,
            follow_up=FollowUp(merged_at) if merged_at and follows else None,
            times_autoclosed=old.times_autoclosed if old else 0,
            leader=pull.leader,
        )
        if pull.state != "open":
            pool = replace(pool, approved=False)
    return replace(pool, pulls=tuple(sorted(pulls.values(), key=_opening_order, reverse=True)))


def key_of(pull: PullRequest | Tracked) -> tuple[int, int]:
    return pull.repository_id, pull.number


def _opening_order(pull: PullRequest | Tracked) -> tuple[datetime, int]:
    return pull.opened_at, pull.number


def _is_rewritten_by_leader(pull: PullRequest, old: Tracked) -> bool:
    new, known = pull.described, old.described
    return bool(pull.leader and new and known and new.text != known.text)


def recalled(
    pool: PoolLedger, seen: Sequence[PullRequest], other_branch: str | None = None
) -> list[PullRequest]:
    """Add what the ledger knows, for the pull requests' own branch or for another of the pool.

    The ledger outranks a description, which anyone with write access can edit.
    """
    tracked = {key_of(pull): pull for pull in pool.pulls}

    def with_memory(pull: PullRequest) -> PullRequest:
        known = tracked.get(key_of(pull))
        if known is None:
            return pull
        is_retried = other_branch in known.forgiven_on if other_branch else known.retry_requested
        return replace(
            pull,
            described=known.described or pull.described,
            is_recorded=known.described is not None,
            retry_requested=is_retried,
            times_autoclosed=known.times_autoclosed,
            follow_up=known.follow_up,
        )

    return sorted(map(with_memory, seen), key=_opening_order, reverse=True)


def amended(pool: PoolLedger, pull: PullRequest | Tracked, **fields: object) -> PoolLedger:
    """Return the ledger with those fields of one pull request changed."""
    key = key_of(pull)
    pulls = (replace(known, **fields) if key_of(known) == key else known for known in pool.pulls)
    return replace(pool, pulls=tuple(pulls))


def pruned(pool: PoolLedger, now: datetime) -> PoolLedger | None:
    """Return the ledger without its old withdrawn pull requests, or None if nothing is left.

    A person's answers stay for good: a no, a merge and an `ignore`.
    """

    def is_recent(moment: datetime | None) -> bool:
        return moment is not None and now - moment < _FORGET_AFTER

    pulls = tuple(
        pull for pull in pool.pulls if pull.state != "withdrawn" or is_recent(pull.closed_at)
    )
    matters = pulls or pool.approved or pool.hold_at(now) or is_recent(pool.decided_at)
    return replace(pool, pulls=pulls) if matters else None


def granted(pools: Mapping[str, PoolLedger], request: Request) -> dict[str, PoolLedger]:
    """Return the branches that a request changes. A hold is the pool's, a tick one proposal's."""
    assert request.branch
    if request.verb == "reprice":
        return _repriced(pools, request)
    bundle = bundle_branch(request.branch)
    branch = lasting_branch(request.branch) if request.verb in ("approve", "retry") else bundle
    pool = pools.get(branch, PoolLedger())
    is_outdated = pool.decided_at is not None and request.at < pool.decided_at
    if request.verb in ("recheck", "rerun", "skip", "unskip") or is_outdated:
        return {}
    pool = replace(pool, decided_at=request.at)
    others = {
        name: other
        for name, other in pools.items()
        if name != branch and bundle_branch(name) == bundle
    }
    match request.verb:
        case "ignore" | "snooze":
            held = others | {branch: replace(pool, hold=Snooze(request.by, request.until))}
            return {name: replace(other, approved=False) for name, other in held.items()}
        case "unignore":
            return {branch: replace(pool, hold=None)}
        case "approve":
            return {branch: replace(pool, approved=True)}
        case _:
            pulls = (replace(pull, retry_requested=pull.state != "open") for pull in pool.pulls)
            forgiven = {name: _forgiven_on(branch, other) for name, other in others.items()}
            return forgiven | {branch: replace(pool, pulls=tuple(pulls), approved=True)}


def _repriced(pools: Mapping[str, PoolLedger], request: Request) -> dict[str, PoolLedger]:
    assert request.monthly_saving is not None
    for branch, pool in pools.items():
        for pull in pool.pulls:
            is_meant = key_of(pull) == (request.repository_id, request.pull)
            if is_meant and pull.described:
                prediction = pull.described.prediction.repriced(request.monthly_saving)
                described = replace(pull.described, prediction=prediction)
                return {branch: amended(pool, pull, described=described)}
    return {}


def _forgiven_on(branch: str, other: PoolLedger) -> PoolLedger:
    """Return another branch's ledger, whose closed pull requests no longer answer for `branch`."""
    for pull in other.pulls:
        if pull.state != "open" and branch not in pull.forgiven_on:
            other = amended(other, pull, forgiven_on=(*pull.forgiven_on, branch))
    return other

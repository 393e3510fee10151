"""What a review wants for each pool, before anyone has looked at GitHub. No I/O."""

from collections.abc import Sequence
from decimal import Decimal

from msgspec.structs import replace

from bot.github.lifecycle import NoProposal
from bot.github.marks import digest
from bot.model.board import Status
from bot.model.edits import Outcome, Proposal, Refusal
from bot.model.record import Record
from bot.model.review import PoolReview, Review
from bot.model.samples import OLDEST_REPORT
from bot.model.settings import Settings
from bot.sources.proposals import NOT_DEPLOYED
from bot.sources.refusals import Code
from renderers.names import branch_of
from renderers.pools import by_saving

HELD = NoProposal(Status.HELD, "Pull requests are held back for now.")
GONE = NoProposal(Status.DECLINED, "The cluster no longer has the pool.", closes=True)

# These show that an open pull request is wrong now. The rest may be our own blindness.
_CONCLUSIVE = {
    Code.GENERATED,
    Code.INVALID,
    Code.OTHER_BRANCH,
    Code.OTHER_REPOSITORY,
    Code.PINNED,
    Code.SHARED,
}


class Wish(Record):
    pool: str
    branch: str
    monthly_saving: Decimal | None
    wanted: Proposal | NoProposal


class Wishes(Record):
    pools: tuple[Wish, ...] = ()  # the largest saving first
    otherwise: NoProposal = HELD  # for a pool that is not among them
    currency: str | None = None


def wishes_of(review: Review, settings: Settings, outcomes: Sequence[Outcome] | None) -> Wishes:
    """`outcomes` is None while pull requests are held back."""
    results = {each.pool: each.result for each in outcomes or ()}
    # `reports.stale_after_hours` may let in a report that the review finds too old to go by.
    is_old = review.now - (review.reported_at or review.now) > OLDEST_REPORT
    can_tell = outcomes is not None and not is_old

    def wanted(pool: PoolReview) -> Proposal | NoProposal:
        if settings.ignores(review.cluster, pool.name):
            return NoProposal(Status.IGNORED, "`ignore_pools` names the pool.", closes=True)
        if pool.recommendation is None:
            reason = pool.declined or "Nothing is recommended."
            return NoProposal(Status.DECLINED, reason, can_tell and _is_known(pool))
        result = results.get(pool.name, HELD)
        if isinstance(result, Refusal) and result.code == NOT_DEPLOYED:
            return NoProposal(Status.MERGED, result.message, closes=True)
        if isinstance(result, Refusal):
            return NoProposal(
                Status.REFUSED, result.message, result.code in _CONCLUSIVE, result.code
            )
        if isinstance(result, Proposal):
            fitted = (pool.fit.fitted_monthly if pool.fit else None) or Decimal(0)
            offer = replace(result.offer, settings=digest(settings), fitted_monthly=fitted)
            return replace(result, offer=offer)
        return result

    wishes: dict[str, Wish] = {}
    for pool in by_saving(review.pools):
        branch = branch_of(review.cluster, pool.kind, pool.name)
        saving = pool.recommendation.monthly_saving if pool.recommendation else None
        # Two generations of a node group run side by side while one replaces the other.
        wishes.setdefault(branch, Wish(pool.name, branch, saving, wanted(pool)))
    return Wishes(tuple(wishes.values()), GONE if can_tell else HELD, review.currency)


def _is_known(pool: PoolReview) -> bool:
    """With no price, or no fit, a recommendation has not lapsed: we cannot tell."""
    return not pool.node_count or (pool.fit is not None and pool.fit.today_monthly is not None)

"""From a review to the pull requests that carry it out."""

from collections.abc import Sequence

from bot.model.edits import Checkout, Outcome, Proposal, Refusal
from bot.model.report import ClusterReport
from bot.model.review import PoolReview, Recommendation, Review
from bot.sources.pools import edit_pool
from renderers.pools import by_saving
from renderers.pull_request import proposal


def propose(
    review: Review, report: ClusterReport, checkouts: Sequence[Checkout]
) -> tuple[Outcome, ...]:
    """One outcome for each recommendation, the largest saving first."""

    def result(pool: PoolReview, advice: Recommendation) -> Proposal | Refusal:
        edit = edit_pool(report, pool.name, advice.changes, checkouts)
        if isinstance(edit, Refusal):
            return edit
        if not edit.files:
            return Refusal(
                "not-deployed", "The repository has the change; the cluster has not yet."
            )
        return proposal(review, pool, edit)

    return tuple(
        Outcome(pool.name, result(pool, pool.recommendation))
        for pool in by_saving(review.pools)
        if pool.recommendation
    )

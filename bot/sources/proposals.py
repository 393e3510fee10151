"""What the repositories give a review, and the pull requests that carry the review out."""

from collections.abc import Mapping, Sequence

from msgspec import field

from bot.model.edits import Checkout, Outcome, Proposal, Refusal
from bot.model.node_groups import GroupDefinition
from bot.model.offers import lone_lever
from bot.model.record import Record
from bot.model.report import ClusterReport
from bot.model.review import PoolReview, Recommendation, Review
from bot.model.settings import RepositorySettings
from bot.sources.files import Files
from bot.sources.formats.terraform import group_definitions
from bot.sources.mapping import settings_in
from bot.sources.pools import edit_pool
from bot.sources.refusals import not_deployed
from renderers.names import branch_of
from renderers.pools import by_saving
from renderers.pull_request import proposal

NOT_DEPLOYED = "not-deployed"


class Declared(Record):
    """What the repositories tell the review."""

    settings: RepositorySettings = field(default_factory=RepositorySettings)
    groups: Mapping[str, GroupDefinition] = field(default_factory=dict)


def declared_in(report: ClusterReport, checkouts: Sequence[Checkout]) -> Declared:
    """The first checkout is the default branch of the cluster's home repository."""
    repositories = [Files(checkout) for checkout in checkouts]
    return Declared(settings_in(repositories[0]), group_definitions(report, repositories))


def propose(
    review: Review, report: ClusterReport, checkouts: Sequence[Checkout]
) -> tuple[Outcome, ...]:
    """Return one outcome for each proposal, the pool with the largest saving first."""

    def outcome(pool: PoolReview, advice: Recommendation) -> Outcome:
        edit = edit_pool(report, pool.name, advice.changes, checkouts)
        result: Proposal | Refusal
        if isinstance(edit, Refusal):
            result = edit
        elif edit.held_back:
            refused = not_deployed(edit.held_back)
            result = Refusal(refused.code.value, str(refused))
        elif edit.files:
            result = proposal(review, pool, advice, edit)
        else:
            result = Refusal(
                NOT_DEPLOYED, "The repository has the change; the cluster has not yet."
            )
        branch = branch_of(review.cluster, pool.kind, pool.name, lone_lever(advice.levers))
        return Outcome(pool.name, branch, advice.levers, advice.monthly_saving, result)

    return tuple(
        outcome(pool, advice) for pool in by_saving(review.pools) for advice in pool.proposals
    )

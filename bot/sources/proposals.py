"""What the repositories give a review, and the pull requests that carry the review out."""

from collections.abc import Mapping, Sequence
from contextlib import suppress

from msgspec import field

from bot.model.changes import Change
from bot.model.edits import Checkout, Outcome, Proposal, Refusal
from bot.model.errors import InputError
from bot.model.node_groups import GroupDefinition
from bot.model.offers import lone_lever
from bot.model.patches import NODE_GROUP, NODE_POOL, Target
from bot.model.record import Record
from bot.model.report import ClusterReport
from bot.model.requests import EditRequest
from bot.model.review import PoolKind, PoolReview, Recommendation, Review
from bot.model.settings import RepositorySettings
from bot.sources.edit import Editor
from bot.sources.formats.terraform import groups
from bot.sources.formats.terraform.applied import AppliedGroup
from bot.sources.mapping import settings_in
from bot.sources.refusals import Refused, not_deployed
from bot.sources.subjects import node_groups, node_pools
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
    targets = [Target(NODE_GROUP, name) for name in groups.live_names(report)]
    editor = Editor(report, checkouts, targets)
    settings, definitions = settings_in(editor.repositories[0]), {}
    for target in targets:
        with suppress(InputError, Refused):  # a group that cannot be found is left out
            unit = editor.ownership_of(EditRequest(target)).owner.unit
            if isinstance(unit, AppliedGroup):
                definitions[target.name] = groups.definition_of(unit.resource)
    return Declared(settings, definitions)


def request_for(kind: PoolKind, name: str, changes: Sequence[Change]) -> EditRequest:
    if kind == "nodegroup":
        return EditRequest(Target(NODE_GROUP, name), tuple(map(node_groups.field_change, changes)))
    return EditRequest(Target(NODE_POOL, name), tuple(map(node_pools.field_change, changes)))


def propose(
    review: Review, report: ClusterReport, checkouts: Sequence[Checkout]
) -> tuple[Outcome, ...]:
    """Return one outcome for each proposal, the pool with the largest saving first."""
    pools = [pool for pool in by_saving(review.pools) if pool.proposals]
    targets = [request_for(pool.kind, pool.name, ()).target for pool in pools]
    editor = Editor(report, checkouts, targets)

    def outcome(pool: PoolReview, advice: Recommendation) -> Outcome:
        edit = editor.edit(request_for(pool.kind, pool.name, advice.changes))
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

    return tuple(outcome(pool, advice) for pool in pools for advice in pool.proposals)

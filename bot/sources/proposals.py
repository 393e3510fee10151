"""What the repositories give a review, and the pull requests that carry the review out."""

from collections import defaultdict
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
from bot.model.requests import EditRequest, FieldChange
from bot.model.review import PoolReview, Recommendation, Review
from bot.model.settings import RepositorySettings
from bot.sources.edit import Editor
from bot.sources.formats.terraform import groups
from bot.sources.formats.terraform.applied import AppliedGroup
from bot.sources.mapping import settings_in
from bot.sources.refusals import Refused, not_deployed
from bot.sources.subjects import node_groups, node_pools
from bot.sources.subjects.assignments import parse_changes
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


def requests_for(pool: Target, changes: Sequence[Change]) -> list[EditRequest]:
    """Return a request for each object that a pool's proposal changes."""
    by_target: dict[Target, list[Change]] = defaultdict(list)
    for change in changes:
        by_target[Target.parse(change.target) if change.target else pool].append(change)
    return [EditRequest(target, _in_manifest(target, own)) for target, own in by_target.items()]


def _in_manifest(target: Target, changes: Sequence[Change]) -> tuple[FieldChange, ...]:
    if target.kind == NODE_GROUP:
        return tuple(map(node_groups.field_change, changes))
    if target.kind == NODE_POOL:
        return tuple(map(node_pools.field_change, changes))
    settings = [f"{change.field}={change.after}" for change in changes if change.after]
    return parse_changes(target.kind, settings, [x.field for x in changes if not x.after])


def propose(
    review: Review, report: ClusterReport, checkouts: Sequence[Checkout]
) -> tuple[Outcome, ...]:
    """Return one outcome for each proposal, the pool with the largest saving first."""
    pools = [pool for pool in by_saving(review.pools) if pool.proposals]
    proposed = (requests_for(x.target, advice.changes) for x in pools for advice in x.proposals)
    editor = Editor(report, checkouts, {x.target: None for some in proposed for x in some})

    def outcome(pool: PoolReview, advice: Recommendation) -> Outcome:
        edit = editor.edit_all(requests_for(pool.target, advice.changes))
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

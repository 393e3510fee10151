"""What the repositories give a review, and the pull requests that carry the review out."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress

from msgspec import field

from bot.model.changes import COPY_OF, EXISTS, Change, copies_in
from bot.model.edits import Checkout, Edit, Outcome, Refusal, WorkloadSource, WorkloadSources
from bot.model.errors import InputError
from bot.model.node_groups import GroupDefinition, successors_among
from bot.model.nodes import pool_identity
from bot.model.patches import NODE_GROUP, NODE_POOL, Target
from bot.model.record import Record
from bot.model.report import ClusterReport
from bot.model.requests import EditRequest, FieldChange
from bot.model.review import PoolReview, Recommendation, Review
from bot.model.settings import RepositorySettings
from bot.model.teams import Team
from bot.sources.code_owners import CodeOwners
from bot.sources.edit import Editor
from bot.sources.formats.terraform import groups
from bot.sources.formats.terraform.applied import AppliedGroup
from bot.sources.mapping import settings_in
from bot.sources.refusals import Refused, not_deployed
from bot.sources.subjects import node_groups, node_pools
from bot.sources.subjects.assignments import parse_changes
from renderers.names import branch_for
from renderers.pools import by_saving
from renderers.pull_request import proposal

NOT_DEPLOYED = "not-deployed"

_MOST_RETRIES = 2


class Declared(Record):
    """What the repositories tell the review."""

    settings: RepositorySettings = field(default_factory=RepositorySettings)
    groups: Mapping[str, GroupDefinition] = field(default_factory=dict)


def declared_in(report: ClusterReport, checkouts: Sequence[Checkout]) -> Declared:
    """Return the settings and the node groups' definitions that the repositories hold.

    The first checkout is the default branch of the cluster's home repository.
    """
    targets = [Target(NODE_GROUP, name) for name in groups.live_names(report)]
    editor = Editor(report, checkouts, targets)
    settings, definitions = settings_in(editor.repositories[0]), {}
    for target in targets:
        with suppress(InputError, Refused):  # a group that cannot be found is left out
            unit = editor.ownership_of(EditRequest(target)).owner.unit
            if isinstance(unit, AppliedGroup):
                definitions[target.name] = groups.definition_of(unit.resource)
                definitions |= _empty_partners(target.name, unit, groups.live_names(report))
    return Declared(settings, definitions)


def _empty_partners(
    name: str, unit: AppliedGroup, live: Sequence[str]
) -> dict[str, GroupDefinition]:
    """Return the group's successor and the one that it supersedes, where they have no nodes."""
    running, partners = set(map(pool_identity, live)), {}
    for resource in unit.plan.resources.values():
        if resource.type in groups.TYPES:
            other = groups.name_of(resource)
            if other not in running and successors_among([name, other]):
                partners[other] = groups.definition_of(resource)
    return partners


def requests_for(pool: Target, changes: Sequence[Change]) -> list[EditRequest]:
    """Return a request for each object that a pool's proposal changes."""
    by_target: dict[Target, list[Change]] = defaultdict(list)
    for change in changes:
        by_target[Target.parse(change.target) if change.target else pool].append(change)
    return [_request(target, own) for target, own in by_target.items()]


def _request(target: Target, changes: Sequence[Change]) -> EditRequest:
    if any(change.field == EXISTS for change in changes):
        return EditRequest(target, deletes=True)
    sibling = copies_in(changes).get(str(target))
    if sibling is None:
        return EditRequest(target, _in_manifest(target, changes))
    rest = [change for change in changes if change.field != COPY_OF]
    fields = (
        tuple(map(_from_json, rest)) if target.kind == NODE_POOL else _in_manifest(target, rest)
    )
    return EditRequest(target, fields, like=Target(target.kind, sibling))


def _from_json(change: Change) -> FieldChange:
    value = json.loads(change.after) if isinstance(change.after, str) else None
    return FieldChange(tuple(change.field.split(".")), value)


def _in_manifest(target: Target, changes: Sequence[Change]) -> tuple[FieldChange, ...]:
    if target.kind == NODE_GROUP:
        return tuple(map(node_groups.field_change, changes))
    if target.kind == NODE_POOL:
        return tuple(map(node_pools.field_change, changes))
    settings = [f"{change.field}={change.after}" for change in changes if change.after]
    return parse_changes(
        target.kind, settings, [change.field for change in changes if not change.after]
    )


def propose(
    review: Review,
    report: ClusterReport,
    checkouts: Sequence[Checkout],
    review_again: Callable[[WorkloadSources], Review],
) -> tuple[Review, tuple[Outcome, ...]]:
    """Return one outcome for each proposal, the pool with the largest saving first.

    The review is made again with what the edits show: whose each workload is, and which cannot be
    edited.
    """
    known: dict[Target, WorkloadSource] = {}
    targets = targets_in(review)
    editor = Editor(report, checkouts, targets)
    owners = [CodeOwners.of(files) for files in editor.repositories]
    for retries_left in range(_MOST_RETRIES, -1, -1):
        # A refusal brings in other workloads, so the last round learns only their teams.
        found = dict(_teams(review, editor, owners))
        found |= _refused_workloads(review, editor) if retries_left else {}
        if all(known.get(target, WorkloadSource()) == found[target] for target in found):
            break
        known |= found
        review = review_again(known)
        if not (wanted := targets_in(review)).keys() <= targets.keys():
            editor, targets = Editor(report, checkouts, wanted), wanted
    return review, tuple(_outcome(review, *pair, editor) for pair in proposals_in(review))


def proposals_in(review: Review) -> list[tuple[PoolReview, Recommendation]]:
    return [(pool, advice) for pool in by_saving(review.pools) for advice in pool.proposals]


def targets_in(review: Review) -> dict[Target, None]:
    requests = (requests_for(pool.target, advice.changes) for pool, advice in proposals_in(review))
    return {request.like or request.target: None for own in requests for request in own}


def _teams(
    review: Review, editor: Editor, owners: Sequence[CodeOwners]
) -> Iterator[tuple[Target, WorkloadSource]]:
    """Yield who reviews each edit of the proposals that change workloads."""
    checkouts = [files.checkout for files in editor.repositories]
    for pool, advice in proposals_in(review):
        if not (advice.share or any(part.name != part.lever for part in advice.parts)):
            continue
        for request in requests_for(pool.target, advice.changes):
            if isinstance(edit := editor.edit(request), Refusal):
                continue
            place = edit.checkout
            team = Team(
                "" if place.repository == checkouts[0].repository else str(place.repository),
                "" if place.branch == place.default_branch else place.branch,
                owners[checkouts.index(place)].owners_of(file.path for file in edit.files),
            )
            yield request.target, WorkloadSource(team=team, is_merged=not edit.files)


def _refused_workloads(review: Review, editor: Editor) -> Iterator[tuple[Target, WorkloadSource]]:
    """Yield those that cannot be edited, or not in one pull request with their pool."""
    for pool, advice in proposals_in(review):
        first, *others = requests = requests_for(pool.target, advice.changes)
        if any(part.name != part.lever for part in advice.parts):
            results = {request.target: editor.edit(request) for request in requests}
        elif isinstance(editor.edit(first), Edit):
            results = {request.target: editor.edit_all([first, request]) for request in others}
        else:
            continue
        for target, result in results.items():
            found = _as_deployed(result)
            if isinstance(found, Refusal) and found.code != NOT_DEPLOYED and not target.makes_nodes:
                yield target, WorkloadSource(found.message)


def _as_deployed(edit: Edit | Refusal) -> Edit | Refusal:
    """Refuse an edit whose merge would change nothing in the cluster."""
    if isinstance(edit, Refusal):
        return edit
    if edit.held_back:
        refused = not_deployed(edit.held_back)
        return Refusal(refused.code.value, str(refused))
    if not edit.files:
        return Refusal(NOT_DEPLOYED, "The repository has the change; the cluster has not yet.")
    return edit


def _outcome(review: Review, pool: PoolReview, advice: Recommendation, editor: Editor) -> Outcome:
    edit = _as_deployed(editor.edit_all(requests_for(pool.target, advice.changes)))
    result = edit if isinstance(edit, Refusal) else proposal(review, pool, advice, edit)
    branch = branch_for(review.cluster, pool, advice)
    return Outcome(pool.name, branch, advice.levers, advice.monthly_saving, result, advice.share)

"""The pull requests of several clusters, joined where they can share a line."""

from collections import defaultdict
from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from decimal import Decimal
from typing import NamedTuple

from bot.fleet.view import Rollout
from bot.model.changes import Change
from bot.model.edits import Changeset, Checkout, Edit, Outcome, Proposal, Refusal
from bot.model.errors import InputError
from bot.model.fleet import FleetPullRequest
from bot.model.predictions import lone_lever
from bot.model.report import ClusterReport
from bot.model.review import PoolKind, PoolReview, Recommendation, Review
from bot.model.text import code, names
from bot.sources.diff.sides import lay_out, scratch_beside
from bot.sources.edit import Editor
from bot.sources.edit.shared import Ask, shared_edits
from bot.sources.proposals import proposals_in, requests_for, targets_in
from bot.sources.reach import Reach, reach_of, scope_of
from bot.sources.refusals import Code
from renderers.joint_pull_request import ClusterAdvice, joint_proposal, joint_title


class ClusterProposals(NamedTuple):
    """A cluster's newest report, and what `propose` returned for it."""

    report: ClusterReport
    review: Review
    outcomes: Sequence[Outcome]


class _ClusterChange(NamedTuple):
    review: Review
    pool: PoolReview
    advice: Recommendation
    outcome: Outcome
    waits_for: tuple[str, ...]


def propose_for_fleet(
    fleet: Sequence[ClusterProposals], checkouts: Sequence[Checkout], rollout: Rollout
) -> list[FleetPullRequest]:
    """Return the pull requests by stage, the largest saving first. None spans two stages."""
    reports = {cluster.review.cluster: cluster.report for cluster in fleet}
    editors = {
        review.cluster: Editor(report, checkouts, targets_in(review)) for report, review, _ in fleet
    }
    pulls = []
    for changes in _alike(fleet, rollout):
        for clusters, result in _edits(changes, editors):
            own = [changes[name] for name in clusters]
            pool = own[0].pool
            saving = sum((change.advice.monthly_saving for change in own), Decimal(0))
            levers = tuple(dict.fromkeys(lever for change in own for lever in change.advice.levers))
            title = joint_title(
                [ClusterAdvice(change.review, change.pool, change.advice) for change in own]
            )
            if len(own) == 1 and isinstance(own[0].outcome.result, Proposal):
                title = own[0].outcome.result.title
            others = {name: report for name, report in reports.items() if name not in clusters}
            fields = [field for change in own for field in change.advice.changes]
            spared = _sparing(others, result, pool.kind, fields, checkouts)
            if rollout.unreviewed and isinstance(spared, Edit):
                spared = _unchecked(spared, rollout.unreviewed)
            waits = tuple(sorted({name for change in own for name in change.waits_for}))
            pulls.append(
                FleetPullRequest(clusters, pool.name, levers, saving, title, spared, waits)
            )

    def order(pull: FleetPullRequest) -> tuple[int, bool, Decimal]:
        return rollout.stage_of(pull.clusters[0]) or 0, bool(pull.waits_for), -pull.monthly_saving

    return sorted(pulls, key=order)


def propose_jointly(
    leader: str,
    members: Mapping[str, ClusterAdvice],
    reports: Mapping[str, ClusterReport],
    checkouts: Sequence[Checkout],
) -> Proposal | None:
    """Return one proposal for the `leader` and those that can share a line with it, if any can."""
    asks = {
        name: Ask(
            Editor(reports[name], checkouts, targets_in(review)),
            requests_for(pool.target, advice.changes),
        )
        for name, (review, pool, advice) in members.items()
    }
    for clusters, edit in shared_edits(asks).items():
        if leader in clusters:
            return joint_proposal(leader, [members[name] for name in clusters], edit)
    return None


def _alike(fleet: Sequence[ClusterProposals], rollout: Rollout) -> list[dict[str, _ClusterChange]]:
    """Group the proposals that may go out together: of one sort, pool, turn and set of rules."""
    groups: dict[Hashable, dict[str, _ClusterChange]] = defaultdict(dict)
    for _, review, outcomes in sorted(fleet, key=lambda cluster: cluster.review.cluster):
        name, stage = review.cluster, rollout.stage_of(review.cluster)
        for (pool, advice), outcome in zip(proposals_in(review), outcomes, strict=True):
            waits = rollout.waits_for(name, advice)
            turn = (stage, bool(waits)) if stage else waits
            sort = advice.share.lever if advice.share else lone_lever(advice.levers)
            rules = rollout.rules_for(name, pool.name)
            key = (turn, rules, pool.target, sort, advice.share and advice.share.team)
            groups[key][name] = _ClusterChange(review, pool, advice, outcome, waits)
    return list(groups.values())


def _edits(
    changes: Mapping[str, _ClusterChange], editors: Mapping[str, Editor]
) -> Iterator[tuple[tuple[str, ...], Edit | Refusal]]:
    """Yield the shared edits, and then the own edit of each cluster that has none."""
    asks = {
        name: Ask(editors[name], requests_for(change.pool.target, change.advice.changes))
        for name, change in changes.items()
    }
    shared = shared_edits(asks)
    yield from shared.items()
    for name, change in changes.items():
        if not any(name in clusters for clusters in shared):
            result = change.outcome.result
            yield (name,), result.edit if isinstance(result, Proposal) else result


def _unchecked(edit: Edit, unreviewed: Collection[str]) -> Refusal:
    message = (
        f"Editing {names(change.path for change in edit.files)} may also change "
        f"{names(unreviewed)}, which could not be reviewed. Correct that input, or leave it out."
    )
    return Refusal(Code.SHARED.value, message)


def _sparing(
    others: Mapping[str, ClusterReport],
    edit: Edit | Refusal,
    kind: PoolKind,
    changes: Sequence[Change],
    checkouts: Sequence[Checkout],
) -> Edit | Refusal:
    """Refuse an edit that another cluster's report shows to reach it, though Git does not."""
    if isinstance(edit, Refusal):
        return edit
    scope = scope_of(edit, kind, changes)
    at_risk = {name: report for name, report in others.items() if scope.meets(report)}
    if not at_risk:
        return edit
    with scratch_beside(edit.checkout) as scratch:
        sides = lay_out(Changeset.of(edit.files), edit.checkout, scratch)
        for name, report in at_risk.items():
            try:
                reach = reach_of(sides, scope, edit.checkout, checkouts, report)
            except InputError as error:
                reach = Reach(unknown=(code(error),))
            if refusal := _refusal_for(edit, name, reach):
                return refusal
    return edit


def _refusal_for(edit: Edit, name: str, reach: Reach) -> Refusal | None:
    """Refuse the edit if it would or may change that other cluster."""
    files = names(change.path for change in edit.files)
    if reached := (*reach.pools, *reach.workloads):
        message = (
            f"Editing {files} would also change {names(reached)} in the cluster "
            f"{code(name)}. Give each cluster a layer of its own, such as a values file."
        )
        return Refusal(Code.SHARED.value, message)
    if reach.unknown:
        message = f"Editing {files} may also change the cluster {code(name)}."
        return Refusal(Code.SHARED.value, f"{message} {reach.unknown[0]}")
    return None

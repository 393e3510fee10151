"""A pool's fit and its choice among the levers, as the review shows them."""

from collections.abc import Iterator, Mapping, Sequence
from decimal import Decimal

from msgspec import field
from msgspec.structs import replace

from bot import kinds
from bot.impact.node_groups.notes import ADDS_GROUP
from bot.levers.choice import Choice, choose
from bot.levers.lever import Scope
from bot.levers.removal import removal_for, why_moving
from bot.levers.scopes import scopes_of, target_of
from bot.levers.trials import Judged
from bot.model.answers import Answers
from bot.model.changes import Change
from bot.model.edits import WorkloadSources
from bot.model.impact import PoolImpact
from bot.model.notes import Note, about
from bot.model.patches import NODE_GROUP, Part, Target, patches_of
from bot.model.plan import FOREIGN_BILL
from bot.model.record import Record
from bot.model.review import Fit, PartReview, Recommendation
from bot.model.teams import Share
from bot.model.text import code, count, money
from bot.pricing.commitments import as_freed
from bot.pricing.prices import cents
from bot.review.best_case import best_case, packing_for
from bot.review.reasons import IGNORED, why_held_back, why_no_change, why_no_fit, why_none_found
from bot.simulation.fit import fit_of
from bot.simulation.pool import Pool, pools_of
from bot.simulation.week import Week

# The figures and the effect say these already.
_FIRST_STEPS = ("second-replica", "pins-first", "merge", "add-group", "drain-group")
_RESTARTS = "restarts-pods"
_SAID_ABOVE = ("cost", "no-drift", "consolidation", "group-replaced", "group-deleted", _RESTARTS)


class PoolCandidate(Record):
    """A pool's choice, before it is reconciled with the other pools'."""

    choice: Choice
    fit: Fit | None = None
    best_cases: dict[tuple[str, ...], Decimal] = field(default_factory=dict)  # by the levers


def scopes_in(
    pools: Sequence[Pool], week: Week, cluster_name: str, sources: WorkloadSources
) -> dict[Target, Scope]:
    """Return the scopes of the pools that may get a proposal."""
    ignored = frozenset(
        target_of(pool) for pool in pools if pool.settings.ignores(cluster_name, pool.name)
    )
    open_to_change = [
        pool
        for pool in pools
        if not (why_no_fit(pool) or why_no_change(pool, week) or target_of(pool) in ignored)
    ]
    moving = [pool for pool in open_to_change if why_moving(target_of(pool), week)]
    settled = [pool for pool in open_to_change if pool not in moving]
    scopes = scopes_of(moving, sources) | scopes_of(settled, sources)
    return {target: replace(scope, ignored=ignored) for target, scope in scopes.items()}


def candidate_for(
    pool: Pool,
    scopes: Mapping[Target, Scope],
    week: Week,
    cluster_name: str,
    answers: Answers | None = None,
) -> PoolCandidate:
    target = target_of(pool)
    scope = scopes.get(target, Scope(target))
    pool = pool if pool.hosts else _at_its_busiest(pool, week)
    if reason := why_no_fit(pool):
        return PoolCandidate(Choice(target, reasons=(reason,)))
    reason = why_no_change(pool, week) or _with_siblings(target, scope)
    if reason:
        choice = Choice(target, reasons=(reason,))
    elif moving := why_moving(target, week):
        choice = removal_for(scope, week) or Choice(target, reasons=(moving,))
    else:
        choice = choose(scope, week, answers)
    if not reason and (obstacle := why_held_back(pool, week)):
        choice = choice.held_back(obstacle)
    if not reason and (warning := week.cluster.bill_warning):
        choice = choice.held_back(Note("cost", "unjudged", FOREIGN_BILL, warning))
    superseded = (old for old, new in week.successors.items() if new == pool.name)
    if any(pool.settings.ignores(cluster_name, name) for name in (pool.name, *superseded)):
        choice = choice.held_back(IGNORED)
    packing = packing_for(pool, choice.joint.levers if choice.joint else ())
    if not (choice.proposals or choice.reasons):
        choice = choice.held_back(why_none_found(pool, packing, week))
    judged = filter(None, [*choice.proposals, choice.joint])
    best_cases = {change.levers: best_case(pool, packing, change.levers) for change in judged}
    return PoolCandidate(choice, fit_of(pool, packing), best_cases)


def _with_siblings(target: Target, scope: Scope) -> Note | None:
    if target == scope.pool:
        return None
    text = f"It changes together with {code(scope.pool.name)}, its sibling in another zone."
    return Note("cost", "notice", "with-siblings", text)


def _at_its_busiest(pool: Pool, week: Week) -> Pool:
    """Return a pool that is empty now as it was at the week's busiest."""
    then = week.busiest(pool.name)
    if then is week.newest:
        return pool
    blockers = then.blockers_on([node.name for node in then.nodes.get(pool.name, ())])
    pools = pools_of(then.cluster, blockers, week.groups)
    return next(
        (other for other in pools if (other.name, other.kind) == (pool.name, pool.kind)), pool
    )


def recommendations(
    choice: Choice, candidate: PoolCandidate, currency: str | None
) -> tuple[Recommendation | None, tuple[Recommendation, ...]]:
    """Return all that is proposed for the pool as one, and as each pull request has it."""
    if choice.joint is None:
        return None, ()
    joint = _recommendation(choice.joint, candidate)
    if len(choice.proposals) == 1:
        return joint, tuple(_by_team(choice.proposals[0], joint, candidate, currency))
    text = (
        "The pool has another proposal, and their savings may overlap. Together they save "
        f"{money(joint.monthly_saving, currency, 0)} a month."
    )
    overlap = Note("cost", "notice", "other-proposal", text)
    proposals: list[Recommendation] = []
    for alone in choice.proposals:
        whole = _recommendation(alone, candidate, [overlap])
        proposals += _by_team(alone, whole, candidate, currency)
    return joint, tuple(proposals)


def _by_team(
    judged: Judged, whole: Recommendation, candidate: PoolCandidate, currency: str | None
) -> Iterator[Recommendation]:
    """Yield each team's share, with the risks that come only once all have merged too."""
    if not judged.shares:
        yield whole
    lever = next((part.lever for part in judged.parts if part.subject), "")
    for team, own in judged.shares.items():
        if own is None:
            continue
        others = tuple(other for other in sorted(judged.shares) if other != team)
        share = Share(team, lever, others, whole.monthly_saving, whole.nodes_replaced)
        if own.parts == judged.parts:
            yield replace(whole, share=share)
            continue
        said = {note.code for note in (*judged.impact.of_pods, *own.impact.notes)}
        more = [_once_all_merge(note, judged) for note in whole.notes if note.code not in said]
        if own.saving < 0:
            text = f"Merged alone, it costs {money(-own.saving, currency, 0)} a month more."
            more.append(Note("cost", "warning", "costs-alone", text))
        as_whole = replace(candidate, best_cases={own.levers: whole.best_case_monthly_saving})
        alone = _recommendation(own, as_whole, more)
        yield replace(alone, monthly_saving=max(own.saving, Decimal(0)), share=share)


def _once_all_merge(note: Note, whole: Judged) -> Note:
    if note.level == "step" or note not in whole.impact.notes:
        return note
    return replace(note, text=f"Once all teams have merged: {note.text}")


def _recommendation(
    judged: Judged, candidate: PoolCandidate, more: Sequence[Note] = ()
) -> Recommendation:
    target, pools = candidate.choice.pool, _changing(judged.impact.pools, candidate.choice.pool)
    said = (*judged.impact.of_pods, *(note for pool in pools for note in pool.notes))
    notes = [
        note
        for note in dict.fromkeys([*said, *judged.impact.doubts, *more])
        if note.code not in _SAID_ABOVE
    ]
    gravest_first = sorted(notes, key=lambda note: note.level in ("notice", "unknown"))
    restarts = [note.text for note in judged.impact.of_pods if note.code == _RESTARTS]

    created = [patch.target for patch in judged.priced.patches if patch.like]

    def changes(parts: Sequence[Part]) -> tuple[Change, ...]:
        return kinds.as_changes(patches_of(parts), target)

    return Recommendation(
        monthly_saving=judged.saving,
        best_case_monthly_saving=cents(
            max(candidate.best_cases[judged.levers], judged.priced.gross)
        ),
        arrives=pools[0].arrives,
        effect=_effect(pools),
        changes=changes(judged.parts),
        forecast=tuple(nodes for pool in pools for nodes in pool.forecast),
        nodes_replaced=sum((pool.nodes_replaced or 0) + pool.nodes_drained for pool in pools),
        pods_moved=sum(pool.pods_evicted for pool in pools),
        risks=tuple(note.text for note in gravest_first if note.level != "step"),
        steps=tuple(note.text for note in sorted(notes, key=_step_order) if note.level == "step"),
        way_back=pools[0].way_back,
        stranded_monthly=judged.impact.stranded_monthly,
        draft=any(note.code == "terraform-unread" for note in notes),
        parts=tuple(
            PartReview(part.id, part.lever, part.needs, changes([part]), saving, part.name)
            for part, saving in zip(judged.parts, judged.savings_by_part(), strict=True)
        ),
        restarts=" ".join(restarts),
        replaces_group=any(pool.pool.kind == NODE_GROUP and pool.nodes_replaced for pool in pools),
        other_pools=about(pool.pool for pool in pools if pool.pool not in (target, *created)),
        notes=tuple(gravest_first),
        freed=as_freed(judged.impact.freed),
    )


def _step_order(note: Note) -> int:
    return _FIRST_STEPS.index(note.code) if note.code in _FIRST_STEPS else len(_FIRST_STEPS)


def _effect(pools: Sequence[PoolImpact]) -> str:
    if len(pools) == 1 or any(note.code == ADDS_GROUP for note in pools[0].notes):
        return pools[0].effect
    nodes = sum(pool.node_count for pool in pools)
    pods = sum(pool.pods_evicted for pool in pools)
    left = sum(alike.count for pool in pools for alike in pool.forecast)
    if any(note.code == "group-deleted" for note in pools[0].notes):
        return f"This removes {count(nodes, 'node')} at once, which evicts {count(pods, 'pod')}."
    if replaced := sum(pool.nodes_replaced or 0 for pool in pools):
        fate = f"This replaces {count(replaced, 'node')} at once, and PDBs will not stop it"
    else:
        drained = sum(pool.nodes_drained for pool in pools)
        fate = f"The autoscaler should drain {count(drained, 'node')} of {nodes:,}"
    return (
        f"{fate}. That evicts {count(pods, 'pod')}, and leaves the {len(pools):,} pools with "
        f"{count(left, 'node')}."
    )


def _changing(pools: Sequence[PoolImpact], own: Target) -> list[PoolImpact]:
    """Return the pools that a reader must hear of, with the proposal's own first."""
    changing = [
        pool
        for pool in pools
        if pool.pool == pool.cause or pool.monthly_change or pool.nodes_drained
    ]
    return sorted(changing or pools, key=lambda pool: pool.pool != own)

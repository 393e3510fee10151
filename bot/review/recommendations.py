"""A pool's fit and its choice among the levers, as the review shows them."""

from collections.abc import Sequence
from decimal import Decimal

from msgspec import field

from bot import kinds
from bot.levers.choice import Choice, choose
from bot.levers.trials import Judged
from bot.model.notes import Note
from bot.model.patches import NODE_GROUP, NODE_POOL, Target, patches_of
from bot.model.plan import FOREIGN_BILL
from bot.model.record import Record
from bot.model.review import Fit, PartReview, Recommendation
from bot.model.text import money
from bot.pricing.prices import cents
from bot.review.best_case import best_case, packing_for
from bot.review.reasons import IGNORED, why_held_back, why_no_change, why_no_fit, why_none_found
from bot.simulation.fit import fit_of
from bot.simulation.pool import Pool, pools_of
from bot.simulation.week import Week

# The figures and the effect say these already.
_SAID_ABOVE = ("cost", "no-drift", "consolidation", "group-replaced")


class Advice(Record):
    """A pool's choice, before it is reconciled with the other pools'."""

    choice: Choice
    fit: Fit | None = None
    best_cases: dict[tuple[str, ...], Decimal] = field(default_factory=dict)  # by the levers


def advise(pool: Pool, week: Week, cluster_name: str) -> Advice:
    target = Target(NODE_POOL if pool.kind == "nodepool" else NODE_GROUP, pool.name)
    pool = pool if pool.hosts else _at_its_busiest(pool, week)
    if reason := why_no_fit(pool):
        return Advice(Choice(target, reasons=(reason,)))
    reason = why_no_change(pool, week)
    choice = Choice(target, reasons=(reason,)) if reason else choose(target, week)
    if not reason and (hold := why_held_back(pool, week)):
        choice = choice.held_back(hold)
    if not reason and (warning := week.cluster.bill_warning):
        choice = choice.held_back(Note("cost", "unjudged", FOREIGN_BILL, warning))
    if pool.settings.ignores(cluster_name, pool.name):
        choice = choice.held_back(IGNORED)
    packing = packing_for(pool, choice.joint.levers if choice.joint else ())
    if not (choice.proposals or choice.reasons):
        choice = choice.held_back(why_none_found(pool, packing, week))
    judged = filter(None, [*choice.proposals, choice.joint])
    best_cases = {change.levers: best_case(pool, packing, change.levers) for change in judged}
    return Advice(choice, fit_of(pool, packing), best_cases)


def _at_its_busiest(pool: Pool, week: Week) -> Pool:
    """Return a pool that is empty now as it was at the week's busiest."""
    then = week.busiest(pool.name)
    if then is week.newest:
        return pool
    blockers = then.blockers_on([node.name for node in then.nodes.get(pool.name, ())])
    pools = pools_of(then.cluster, blockers, week.groups)
    return next((x for x in pools if (x.name, x.kind) == (pool.name, pool.kind)), pool)


def recommendations(
    choice: Choice, advice: Advice, currency: str | None
) -> tuple[Recommendation | None, tuple[Recommendation, ...]]:
    """Return all that is proposed for the pool as one, and as each pull request has it."""
    if choice.joint is None:
        return None, ()
    joint = _recommendation(choice.joint, advice)
    if len(choice.proposals) == 1:
        return joint, (joint,)
    text = (
        "The pool has another proposal, and their savings may overlap. Together they save "
        f"{money(joint.monthly_saving, currency, 0)} a month."
    )
    overlap = Note("cost", "notice", "other-proposal", text)
    return joint, tuple(_recommendation(alone, advice, [overlap]) for alone in choice.proposals)


def _recommendation(judged: Judged, advice: Advice, more: Sequence[Note] = ()) -> Recommendation:
    [pool] = judged.impact.pools
    notes = [note for note in (*judged.impact.notes, *more) if note.code not in _SAID_ABOVE]
    gravest_first = sorted(notes, key=lambda note: note.level in ("notice", "unknown"))
    return Recommendation(
        monthly_saving=judged.saving,
        best_case_monthly_saving=cents(max(advice.best_cases[judged.levers], judged.priced.gross)),
        arrives=pool.arrives,
        effect=pool.effect,
        changes=tuple(map(kinds.as_change, patches_of(judged.parts))),
        forecast=pool.forecast,
        nodes_replaced=(pool.nodes_replaced or 0) + pool.nodes_drained,
        pods_moved=pool.pods_evicted,
        risks=tuple(note.text for note in gravest_first if note.level != "step"),
        steps=tuple(note.text for note in notes if note.level == "step"),
        way_back=pool.way_back,
        stranded_monthly=judged.impact.stranded_monthly,
        draft=any(note.code == "terraform-unread" for note in notes),
        parts=tuple(PartReview(part.id, part.lever, part.needs) for part in judged.parts),
        notes=tuple(gravest_first),
    )

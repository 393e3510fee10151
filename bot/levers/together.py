"""Make the pools' choices hold together, where pools share pods or a bill's commitments."""

from collections.abc import Sequence
from decimal import Decimal

from msgspec.structs import replace

from bot.impact.cost import LEAST_SAVING, added_up
from bot.impact.evaluation import commitment_note, impact_of
from bot.levers.choice import Choice, all_stranded
from bot.levers.search import Judged
from bot.model.notes import Note
from bot.model.patches import NODE_POOL, patches_of
from bot.model.text import code, money, names
from bot.pricing.commitments import Removed
from bot.pricing.prices import cents
from bot.simulation.systems import pools_sharing_pods
from bot.simulation.week import Week

_ADDS_UP = Decimal("0.9")  # of a pool's own saving, which it must still add beside its neighbours'
_COMMITMENT_CODES = ("stranded-commitments", "freed-commitments")


def reconcile(choices: Sequence[Choice], week: Week) -> tuple[list[Choice], Decimal]:
    """Return the choices that can all be merged, and their joint saving. The largest goes first."""
    settled = {choice.pool: choice for choice in choices}
    accepted: list[Choice] = []
    freed: Removed = {}
    total = Decimal(0)
    for choice in sorted(choices, key=lambda x: (-x.joint.saving if x.joint else 0, x.pool)):
        if choice.joint is None:
            continue
        overlap, objection = _beside_neighbours(choice.joint, choice, accepted, week)
        choice = _held_back(choice, objection) if objection else _net_of(choice, freed, week)
        settled[choice.pool] = choice
        if choice.joint:
            accepted.append(choice)
            freed = added_up([freed, choice.joint.impact.freed])
            total += max(choice.joint.saving - overlap, Decimal(0))
    return list(settled.values()), total


def _beside_neighbours(
    joint: Judged, choice: Choice, accepted: Sequence[Choice], week: Week
) -> tuple[Decimal, Note | None]:
    """Return the part of a saving that pools with the same pods claim too, or why it must wait."""
    if choice.pool.kind != NODE_POOL or not accepted:
        return Decimal(0), None
    [system] = pools_sharing_pods([choice.pool.name], week.cluster, week.cluster)
    neighbours = [x for x in accepted if x.pool.kind == NODE_POOL and x.pool.name in system]
    theirs = [part for other in neighbours if other.joint for part in other.joint.parts]
    if not theirs:
        return Decimal(0), None
    without = Judged((), impact_of(patches_of(theirs), week))
    both = Judged((), impact_of(patches_of([*theirs, *joint.parts]), week))
    added = _gross(both) - _gross(without)
    if added >= _gross(joint) * _ADDS_UP and not both.objections:
        return max(_gross(joint) - added, Decimal(0)), None
    others = names(other.pool.name for other in neighbours)
    text = (
        f"{code(choice.pool.name)} shares pods with {others}, and the changes do not add up "
        f"safely. It waits until the change to {others} is live."
    )
    return Decimal(0), Note("cost", "notice", "shares-pods", text)


def _gross(judged: Judged) -> Decimal:
    return judged.saving + judged.impact.stranded_monthly


def _net_of(choice: Choice, freed: Removed, week: Week) -> Choice:
    """All pools share one allowance of uncovered usage, of which `freed` is spent already."""
    if not (freed and choice.joint):
        return choice
    joint = _after_others(choice.joint, freed, week)
    proposals = [_after_others(proposal, freed, week) for proposal in choice.proposals]
    worthwhile = [proposal for proposal in proposals if proposal.saving >= LEAST_SAVING]
    if not worthwhile:
        stranded = joint.impact.stranded_monthly
        return _held_back(choice, all_stranded(_gross(joint), stranded, week.cluster.currency))
    if len(worthwhile) == 1:
        joint = worthwhile[0]
    return replace(choice, proposals=tuple(worthwhile), joint=joint)


def _after_others(judged: Judged, freed: Removed, week: Week) -> Judged:
    commitments, impact, currency = week.cluster.commitments, judged.impact, week.cluster.currency
    both = commitments.stranded(added_up([freed, impact.freed]))
    stranded = cents(both - commitments.stranded(freed))
    if (more := stranded - impact.stranded_monthly) < LEAST_SAVING:
        return judged
    text = (
        "Larger proposals for other pools take up the bill's uncovered usage first. Merged without "
        f"them, this saves {money(judged.saving, currency)} a month, which is what its plan shows."
    )
    pool, *others = impact.pools
    notes = (
        *(note for note in pool.notes if note.code not in _COMMITMENT_CODES),
        commitment_note(stranded, currency),
        Note("cost", "notice", "shared-commitments", text),
    )
    pool = replace(pool, notes=notes, monthly_change=(pool.monthly_change or 0) + more)
    return replace(judged, impact=replace(impact, pools=(pool, *others), stranded_monthly=stranded))


def _held_back(choice: Choice, reason: Note) -> Choice:
    opportunities = tuple(
        replace(item, status="blocked", detail=reason.text, notes=(reason,))
        if item.status == "proposed"
        else item
        for item in choice.opportunities
    )
    return replace(choice, proposals=(), joint=None, opportunities=opportunities, reasons=(reason,))

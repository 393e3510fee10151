"""Make the pools' choices hold together, where pools share pods or a bill's commitments."""

from collections import defaultdict
from collections.abc import Sequence
from decimal import Decimal
from typing import NamedTuple

from msgspec.structs import replace

from bot import kinds
from bot.impact.cost import LEAST_SAVING, added_up
from bot.impact.evaluation import commitment_note, impact_of
from bot.levers.by_hand import ByHand
from bot.levers.choice import Choice, LeverOutcome, all_stranded
from bot.levers.obstacles import status_of
from bot.levers.tally import Tally
from bot.levers.trials import NOTHING, Judged, Priced, objections_in
from bot.model.commitments import GrossSaving, GrossSavings
from bot.model.notes import Note, about
from bot.model.patches import Target
from bot.model.predictions import REMOVAL
from bot.model.review import Opportunity, Savings
from bot.model.text import code, money, names
from bot.pricing.commitments import Removed
from bot.pricing.prices import cents
from bot.simulation.week import Week

_ADDS_UP = Decimal("0.9")  # of a pool's own saving, which it must still add beside its neighbours'
_COUNTED_ELSEWHERE = (
    "It adds nothing to this lever's larger entries, which share its pods or its bill."
)
_COMMITMENT_CODES = ("stranded-commitments", "freed-commitments")


class Reconciled(NamedTuple):
    choices: list[Choice]  # in the order given. All their proposals can be merged
    opportunities: list[Opportunity]  # the largest first
    savings: Savings
    gross: GrossSavings


def reconcile(choices: Sequence[Choice], week: Week) -> Reconciled:
    """Settle the pools one by one. The largest saving has first call on what they share."""
    rough = week.roughly()
    proposed, possible = Tally(week), Tally(rough)
    settled = {choice.pool: choice for choice in choices}
    for choice in sorted(
        choices, key=lambda choice: (-choice.joint.saving if choice.joint else 0, choice.pool)
    ):
        if choice.joint:
            settled[choice.pool] = _settle(choice, choice.joint, proposed, week)
    for choice in sorted(choices, key=lambda choice: (-choice.possible.saving, choice.pool)):
        possible.add(choice.pool, choice.possible)
    levers: dict[str, Tally] = defaultdict(lambda: Tally(rough))
    entries = [(choice.pool, entry) for choice in settled.values() for entry in choice.entries]
    opportunities = [
        _opportunity(pool, entry, levers[entry.lever].add(pool, entry.alone))
        for pool, entry in _in_order_of_call(entries)
    ]
    by_hand = ByHand(week)
    opportunities += by_hand.opportunities
    opportunities.sort(key=lambda opportunity: -(opportunity.monthly_saving or 0))
    best = max([proposed, possible, *levers.values()], key=lambda tally: tally.total)
    savings = Savings(proposed.total, most := by_hand.most_beside(best))
    uncommitted = max(best.gross, _uncommitted(choices, rough), key=lambda gross: gross.monthly)
    with_by_hand = (
        replace(gross, monthly=gross.monthly + most - best.total)
        for gross in (best.gross, uncommitted)
    )
    gross = GrossSavings(proposed.gross, *with_by_hand)
    return Reconciled(list(settled.values()), opportunities, savings, gross)


def _uncommitted(choices: Sequence[Choice], week: Week) -> GrossSaving:
    """Return what the pools could save if no commitment were owed, where one is in the way."""
    tally = Tally(week, is_net=False)
    for choice in sorted(choices, key=lambda choice: (-choice.uncommitted.gross, choice.pool)):
        if week.cluster.commitments:
            is_held = choice.uncommitted.stranded >= LEAST_SAVING
            tally.add(choice.pool, choice.uncommitted if is_held else choice.possible)
    return tally.gross


def _in_order_of_call(
    entries: Sequence[tuple[Target, LeverOutcome]],
) -> list[tuple[Target, LeverOutcome]]:
    """Put what is proposed first, then what a setting would unlock, each by its saving."""
    statuses = ("proposed", "opt-in", "manual", "blocked")

    def order(pair: tuple[Target, LeverOutcome]) -> tuple[int, Decimal, Target]:
        pool, entry = pair
        return statuses.index(status_of(entry.obstacles)), -entry.alone.saving, pool

    return sorted(entries, key=order)


def _opportunity(pool: Target, entry: LeverOutcome, saving: Decimal) -> Opportunity:
    changes = kinds.as_changes(entry.alone.patches, pool)
    is_counted_elsewhere = saving < LEAST_SAVING <= entry.alone.saving
    remark = _COUNTED_ELSEWHERE if is_counted_elsewhere else entry.remark
    sentences = [remark, *(note.text for note in entry.obstacles)]
    return Opportunity(
        lever=entry.lever,
        pool=pool.name,
        targets=about([pool, *(change.target or pool for change in changes)]),
        monthly_saving=saving,
        status=status_of(entry.obstacles),
        detail=" ".join(filter(None, sentences)),
        notes=entry.obstacles,
    )


def _settle(choice: Choice, joint: Judged, proposed: Tally, week: Week) -> Choice:
    """Return the choice as the larger ones leave it, and count what gets a pull request."""
    if REMOVAL in joint.levers:  # it ends a move, however little the old nodes still cost
        proposed.add(choice.pool, joint.priced)
        return choice
    if reason := _clash(choice.pool, joint.priced, proposed, week):
        return choice.waiting(reason)
    if freed := proposed.freed:
        choice = _net_of(choice, joint, freed, week)
    least = week.cluster.settings.for_pool(choice.pool.name).least_proposed
    small = [proposal for proposal in choice.proposals if proposal.saving < least]
    if choice.joint and not small:
        proposed.add(choice.pool, choice.joint.priced)
        return choice
    large = (proposal.priced for proposal in choice.proposals if proposal not in small)
    proposed.add(choice.pool, max(large, key=lambda priced: priced.saving, default=NOTHING))
    # It stays among the proposals, since a pull request that is open already may keep to it.
    amount = money(least, week.cluster.currency)
    text = f"It saves less than the {amount} a month of `pull_requests.min_monthly_saving`."
    levers = [lever for proposal in small for lever in proposal.levers]
    too_small = Note("cost", "notice", "small-saving", text)
    return replace(choice, entries=choice.entries_against(too_small, levers))


def _clash(pool: Target, change: Priced, proposed: Tally, week: Week) -> Note | None:
    """Say why the change must wait for those of the pools that it shares pods with."""
    if not (neighbours := about(other.name for other in proposed.neighbours(pool, change))):
        return None
    together = proposed.joint(pool, change)
    adds_up = together.gross - proposed.gross_so_far(pool, change) >= change.gross * _ADDS_UP
    if adds_up and not objections_in(impact_of(together.patches, week)):
        return None
    text = (
        f"{code(pool.name)} shares pods with {names(neighbours)}, and the changes do not add up "
        f"safely. It waits until the change to {names(neighbours)} is live."
    )
    return Note("cost", "notice", "shares-pods", text, neighbours)


def _net_of(choice: Choice, joint: Judged, freed: Removed, week: Week) -> Choice:
    """Price the proposals on what is left of the bill's uncovered usage, once `freed` is spent."""
    kept, currency = [], week.cluster.currency
    for proposal in choice.proposals:
        net = _after_others(proposal, freed, week)
        if net.saving >= LEAST_SAVING:
            kept.append(net)
            continue
        reason = all_stranded(net.priced.gross, net.impact.stranded_monthly, currency)
        choice = replace(
            choice, entries=choice.entries_against(reason, net.levers), reasons=(reason,)
        )
    if not kept:
        return replace(choice, proposals=(), joint=None)
    if len(kept) == len(choice.proposals):
        joint = _after_others(joint, freed, week)
    else:
        joint = max(kept, key=lambda proposal: proposal.saving)
    return replace(choice, proposals=tuple(kept), joint=joint, reasons=())


def _after_others(judged: Judged, freed: Removed, week: Week) -> Judged:
    shares = {team: own and _after_others(own, freed, week) for team, own in judged.shares.items()}
    judged = replace(judged, shares=shares)
    commitments, impact, currency = week.cluster.commitments, judged.impact, week.cluster.currency
    both = commitments.stranded(added_up([freed, impact.freed]))
    stranded = cents(both) - cents(commitments.stranded(freed))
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

"""What one pool gets: its proposals, and each lever's saving with what stands in its way."""

from collections.abc import Collection, Iterator, Sequence
from decimal import Decimal

from msgspec.structs import replace

from bot.impact.cost import LEAST_SAVING
from bot.impact.node_groups.guards import NOT_IN_PLACE
from bot.levers import BUNDLED, STANDING_ALONE
from bot.levers.lever import Scope
from bot.levers.obstacles import BlockedPicks, obstacles, status_of, unrestricted, why_stopped
from bot.levers.search import LeverSearch, Picks, on_top_of
from bot.levers.shares import by_pull_request, with_shares
from bot.levers.trials import NOTHING, Judged, Priced
from bot.levers.withheld import is_answer, withheld
from bot.model.answers import Answers
from bot.model.notes import Level, Note, about
from bot.model.patches import NODE_GROUP, Target
from bot.model.record import Record
from bot.model.text import money, names
from bot.simulation.week import Week


class LeverOutcome(Record):
    """How far one lever would go on a pool. A later entry of that lever goes further."""

    lever: str
    alone: Priced  # against today
    obstacles: tuple[Note, ...] = ()  # none if it is proposed
    remark: str = ""


class Choice(Record):
    pool: Target
    proposals: tuple[Judged, ...] = ()  # one for each pull request, each priced against today
    joint: Judged | None = None  # all of them together
    entries: tuple[LeverOutcome, ...] = ()
    possible: Priced = NOTHING  # with nothing in the way
    reasons: tuple[Note, ...] = ()  # why there is no proposal, where a lever tells
    uncommitted: Priced = NOTHING  # the most, if no commitment were owed either

    def held_back(self, reason: Note) -> "Choice":
        """Return the choice with no proposal, for a reason that is in every lever's way."""
        entries = self.entries_against(reason, [entry.lever for entry in self.entries])
        return replace(self, proposals=(), joint=None, entries=entries, reasons=(reason,))

    def waiting(self, reason: Note) -> "Choice":
        """Return the choice with no proposal, for a reason that concerns only those it had."""
        entries = tuple(
            entry if entry.obstacles else replace(entry, obstacles=(reason,))
            for entry in self.entries
        )
        return replace(self.held_back(reason), entries=entries)

    def entries_against(self, note: Note, levers: Collection[str]) -> tuple[LeverOutcome, ...]:
        """Return the entries, with one more note in the way of those levers."""
        return tuple(
            replace(entry, obstacles=(*entry.obstacles, note)) if entry.lever in levers else entry
            for entry in self.entries
        )


def choose(scope: Scope, week: Week, answers: Answers | None = None) -> Choice:
    target = scope.pool
    if stopped := why_stopped(target, week):
        return Choice(target, reasons=stopped)
    search, currency = LeverSearch(scope, week), week.cluster.currency
    if target.kind == NODE_GROUP and _needs_new_groups(search):
        search = LeverSearch(replace(scope, moves=True), week)
    free = search.under(unrestricted(search.settings))
    proposals, joint = _proposals(search)
    groups = (
        own for picks in proposals for own in by_pull_request(search.judge(picks), scope.sources)
    )
    if answers and (held := withheld(answers, groups)):
        search = search.without(held)
        proposals, joint = _proposals(search)
    in_the_way = list(obstacles(search, free, joint))
    entries = [entry for picks in proposals for entry in _proposed_entries(picks, search)]
    for obstacle in in_the_way:
        entries += _held_entries(obstacle, entries, free, currency)
    possible = [search.price(joint), *(entry.alone for entry in entries)]
    if any(entry.obstacles for entry in entries):
        bundle = free.best(BUNDLED)
        boldest = bundle.blocked or bundle.safe
        possible += map(free.price, [boldest, free.boldest(STANDING_ALONE, boldest)])
    return Choice(
        pool=target,
        proposals=tuple(
            with_shares(search.itemised(picks), scope.sources, week) for picks in proposals
        ),
        joint=search.itemised(joint) if joint else None,
        entries=tuple(entries),
        possible=max(possible, key=lambda priced: priced.saving),
        reasons=() if proposals else tuple(_reasons(in_the_way, free, currency)),
        uncommitted=_uncommitted(free),
    )


def _needs_new_groups(search: LeverSearch) -> bool:
    """Tell whether a replacement in place is unsafe. That holds for all of them, so judge one."""
    free = search.under(unrestricted(search.settings))
    own = (free.boldest([lever]) for lever in (*BUNDLED, *STANDING_ALONE) if not lever.cluster_wide)
    picks = next(
        (
            boldest
            for boldest in own
            if any(p.rollout == "replace" for p in free.price(boldest).patches)
        ),
        (),
    )
    return bool(picks) and any(note.code in NOT_IN_PLACE for note in free.objections(picks))


def _uncommitted(free: LeverSearch) -> Priced:
    """Return the most that could be saved with no commitment. One cuts the search short."""
    most = free.most_before_commitments()
    if most.stranded < LEAST_SAVING:
        return most
    boldest = free.price(free.boldest(STANDING_ALONE, free.boldest(BUNDLED)))
    return max(most, boldest, key=lambda priced: priced.gross)


def _proposals(search: LeverSearch) -> tuple[list[Picks], Picks]:
    """Return the picks of each pull request, and all of them together.

    A lever that stands alone must be safe whether or not the pool's other proposals are merged.
    """
    joint = search.best(BUNDLED).safe
    proposals = [joint] if joint else []
    for lever in STANDING_ALONE:
        alone = search.best([lever]).safe
        if not (alone or joint or lever.is_never_bundled) and search.boldest([lever]):
            alone = search.best([*BUNDLED, lever]).safe  # they may save only together
        if not alone:
            continue
        if len(alone[-1].drafts) > 1:
            alone = search.fewest(alone)
        if together := _beside(joint, alone, search):
            proposals.append(alone)
            joint = together
    return proposals, joint


def _beside(joint: Picks, alone: Picks, search: LeverSearch) -> Picks:
    """Return the proposals so far with one more, unless that is unsafe or adds no saving."""
    if not joint:
        return alone
    [pick] = alone
    if not any(draft.subject for draft in pick.drafts):
        # After the others it may need less, and then save less than its own pull request does.
        afresh = search.best([pick.lever], joint).safe
        if not (afresh and search.saves_more(alone, afresh)):
            return afresh
    together = (*joint, on_top_of(joint, pick))
    is_better = search.saves_more(together, joint) and not search.objections(together)
    return together if is_better else ()


def _proposed_entries(picks: Picks, search: LeverSearch) -> Iterator[LeverOutcome]:
    for pick in picks:
        alone = search.price(search.alone(pick))
        remark = "It saves only beside the pool's other parts."
        yield LeverOutcome(
            pick.lever.name, alone, (), remark if alone.saving < LEAST_SAVING else ""
        )


def _held_entries(
    obstacle: BlockedPicks, entries: Sequence[LeverOutcome], free: LeverSearch, currency: str | None
) -> list[LeverOutcome]:
    """Return the entries that the obstacle adds to those that the pool has already."""
    picks, notes = obstacle
    priced, levers = free.price(picks), [pick.lever.name for pick in picks]
    own = [entry for entry in entries if entry.lever in levers]
    if len(picks) == 1:
        reached = max((entry.alone.saving for entry in own), default=0)
        return (
            [LeverOutcome(levers[0], priced, notes)]
            if priced.saving >= reached + LEAST_SAVING
            else []
        )
    said = {note.code for entry in own for note in entry.obstacles}
    if said.issuperset(note.code for note in notes):
        return []
    remark = f"Together, {names(levers)} would save {money(priced.saving, currency)} a month."
    alone = {pick.lever.name: free.price(free.alone(pick)) for pick in picks}
    listed = [entry.alone for entry in own]
    further = [lever for lever in levers if alone[lever] not in listed] or levers
    return [LeverOutcome(lever, alone[lever], notes, remark) for lever in further]


def _reasons(
    in_the_way: Sequence[BlockedPicks], free: LeverSearch, currency: str | None
) -> Iterator[Note]:
    """Yield each cause once: first what a setting would unlock, then the largest saving."""

    def order(obstacle: BlockedPicks) -> tuple[bool, Decimal]:
        return status_of(obstacle.notes) != "opt-in", -free.price(obstacle.picks).saving

    said = set()
    for picks, notes in sorted(in_the_way, key=order):
        if (codes := about(note.code for note in notes)) in said:
            continue
        said.add(codes)
        status, amount = status_of(notes), money(free.price(picks).saving, currency)
        opening = f"A change would save {amount} a month, but it is not safe."
        if is_answer(notes):
            opening = f"A change would save {amount} a month."
        elif status == "opt-in":
            opening = f"The settings rule out a saving of up to {amount} a month."
        text = " ".join([opening, *(note.text for note in notes)])
        level: Level = "unjudged" if all(note.level == "unjudged" for note in notes) else "notice"
        yield Note("cost", level, status, text, about(pick.lever.name for pick in picks))
    most = free.most_before_commitments()
    if most.gross >= LEAST_SAVING > most.saving:
        yield all_stranded(most.gross, most.stranded, currency)


def all_stranded(saving: Decimal, stranded: Decimal, currency: str | None) -> Note:
    text = (
        f"A change would save {money(saving, currency)} a month at your rates, but would strand "
        f"{money(stranded, currency)} of usage that Savings Plans or Reserved Instances already "
        "pay for. That changes when a commitment ends, or when other usage grows to take it up."
    )
    return Note("cost", "notice", "all-stranded", text)

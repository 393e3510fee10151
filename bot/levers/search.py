"""The search for one pool's best safe parts: by cost first, and then by all of `impact_of`."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from copy import copy
from decimal import Decimal
from typing import NamedTuple, Self

from msgspec.structs import replace

from bot import kinds
from bot.impact.cost import LEAST_SAVING
from bot.impact.evaluation import impact_of
from bot.impact.scenario import Scenario
from bot.kinds import node_pool
from bot.levers.lever import Draft, Drafts, Lever, Scope
from bot.levers.trials import NOTHING, Judged, Priced, objections_in, price
from bot.model.impact import Impact
from bot.model.notes import Note, about
from bot.model.patches import NODE_GROUP, Part, Patch, Path, Target, patches_of
from bot.model.settings import Settings
from bot.model.text import names
from bot.simulation.pool import Pool
from bot.simulation.week import Week

# A step judges one candidate, which takes longer the more pods the pool has.
_MOST_STEPS = 24
_FEWEST_STEPS = 2
_STEPS_TIMES_PODS = 24_000
_A_FAIR_SHARE = Decimal("0.05")  # of a joint saving
_NEARLY_ALL = Decimal("0.98")  # of a saving; the rest is not worth one more workload's restart


class Pick(NamedTuple):
    """One of a lever's alternatives, as the picks before it leave the pool."""

    lever: Lever
    place: int  # among the alternatives
    drafts: Drafts


Picks = tuple[Pick, ...]


def on_top_of(earlier: Picks, pick: Pick) -> Pick:
    """Return a pick that was made against today, with what the earlier ones add to its lists."""
    made = [patch for other in earlier for draft in other.drafts for patch in draft.patches]
    drafts = (
        replace(draft, patches=tuple(node_pool.joined(made, draft.patches)))
        for draft in pick.drafts
    )
    return pick._replace(drafts=tuple(drafts))


class Found(NamedTuple):
    """Each is empty where there is none."""

    safe: Picks = ()
    blocked: Picks = ()  # the best of those that save more, and are not safe


class LeverSearch:
    def __init__(self, scope: Scope, week: Week) -> None:
        self.scope, self.target = scope, scope.pool
        self.settings = self._configured = week.cluster.settings.for_pool(scope.pool.name)
        self.withheld: Mapping[str, Note] = {}  # why, by `lasting_part`
        self._week, self.cluster = week, week.cluster
        self._pools: dict[tuple[Patch, ...], list[Pool]] = {}
        self._prices: dict[tuple[Patch, ...], Priced] = {(): NOTHING}
        self._impacts: dict[tuple[Patch, ...], Impact] = {}
        self._alternatives: dict[tuple[Lever, Picks, Settings], list[Pick]] = {}
        pods = sum(len(pool.pods) for pool in self._pools_after(())) or 1
        self._steps = min(max(_STEPS_TIMES_PODS // pods, _FEWEST_STEPS), _MOST_STEPS)

    def under(self, settings: Settings) -> Self:
        """Return the search with other settings for the levers. It shares prices and verdicts."""
        if settings == self.settings:
            return self
        other = copy(self)
        other.settings = settings
        return other

    def without(self, withheld: Mapping[str, Note]) -> Self:
        """Return the search with those parts left out. It shares prices and verdicts."""
        other = copy(self)
        other.withheld, other._alternatives = withheld, {}
        return other

    def best(self, levers: Sequence[Lever], after: Picks = ()) -> Found:
        """Find the most that the levers can safely save, on top of the picks in `after`.

        Judge the candidate that saves most. While that is unsafe, try the milder ones near it.
        """
        floor = self.price(after).saving + LEAST_SAVING
        waiting, tried = self._starts(levers, after), {after}
        blocked: Picks = ()
        steps = self._steps
        while waiting := [picks for picks in waiting if picks not in tried]:
            top = max(waiting, key=self._preference)
            tried.add(top)
            if self._is_hopeless(top, floor):
                continue
            picks = self._trimmed(top, after)
            if self.price(picks).saving >= floor:
                if self.objections(picks):
                    blocked = blocked or picks
                elif self.judge(picks).saving >= floor:
                    is_worth_more = self.saves_more(blocked, picks)
                    return Found(picks, blocked if is_worth_more else ())
            steps -= 1
            if steps > 0:
                waiting += self._milder(top, after)
            elif steps == 0:  # each lever still gets its turn
                waiting = [self.boldest([lever], after) for lever in levers]
        return Found(blocked=blocked)

    def boldest(self, levers: Iterable[Lever], after: Picks = ()) -> Picks:
        return self._picked(((lever, 0) for lever in levers), after)

    def alone(self, pick: Pick) -> Picks:
        """Return the same pick against today, without those that it was made beside."""
        if any(draft.subject for draft in pick.drafts):
            return (pick,)  # a workload's part builds on no other
        return self._picked([(pick.lever, pick.place)])

    def fewest(self, picks: Picks) -> Picks:
        """Leave out the workloads whose parts free no node. The last pick has those parts."""
        *before, pick = picks
        enough = self.price(picks).saving * _NEARLY_ALL

        def only(drafts: Sequence[Draft]) -> Picks:
            return (*before, pick._replace(drafts=tuple(drafts)))

        def suffice(drafts: Sequence[Draft]) -> bool:
            return self.price(only(drafts)).saving >= enough

        # The weightiest come first, so the first few go most of the way.
        drafts = pick.drafts
        needed = bisect_left(range(len(drafts)), True, key=lambda some: suffice(drafts[:some]))
        kept = list(drafts[:needed])
        for spare in kept[-2::-1][: self._steps]:
            if suffice(rest := [draft for draft in kept if draft is not spare]):
                kept = rest
        return picks if self.objections(only(kept)) else only(kept)

    def offers(self, picks: Picks) -> bool:
        """Tell whether the levers would make these very picks under this search's settings."""
        for at, pick in enumerate(picks):
            offered = self._picks_of(pick.lever, picks[:at])
            if not any(set(pick.drafts) <= set(other.drafts) for other in offered):
                return False
        return True

    def price(self, picks: Picks) -> Priced:
        return self._price(self._parts(picks))

    def _price(self, parts: Sequence[Part]) -> Priced:
        patches = patches_of(parts)
        if patches not in self._prices:
            self._prices[patches] = price(patches, self._week)
        return self._prices[patches]

    def saves_more(self, picks: Picks, than: Picks) -> bool:
        return self.price(picks).saving >= self.price(than).saving + LEAST_SAVING

    def most_before_commitments(self) -> Priced:
        """Return the best of all that has been priced, if no commitment were owed."""
        return max(self._prices.values(), key=lambda priced: priced.gross)

    def judge(self, picks: Picks) -> Judged:
        priced = self.price(picks)
        if priced.patches not in self._impacts:
            self._impacts[priced.patches] = impact_of(priced.patches, self._week)
        return Judged(self._parts(picks), priced, self._impacts[priced.patches])

    def itemised(self, picks: Picks) -> Judged:
        """Judge the picks, and price each of their parts if there are steps enough."""
        judged = self.judge(picks)
        if len(judged.parts) > self._steps:
            return judged
        beginnings = (judged.parts[:end] for end in range(1, len(judged.parts)))
        return replace(judged, so_far=tuple(self._price(some).saving for some in beginnings))

    def objections(self, picks: Picks) -> tuple[Note, ...]:
        known = (note for pick in picks for draft in pick.drafts for note in draft.obstacles)
        impact = self.judge(picks).impact
        return tuple(dict.fromkeys([*known, *objections_in(impact), *self._ignored_in(impact)]))

    def _ignored_in(self, impact: Impact) -> Iterator[Note]:
        """Object to a change that takes nodes from a pool which is to get no change."""
        shrinking = {pool.pool for pool in impact.pools if pool.nodes_drained}
        if ignored := about(pool.name for pool in shrinking & self.scope.ignored):
            text = f"It would drain nodes of {names(ignored)}, which `ignore_pools` lists."
            yield Note("disruption", "notice", "ignored", text, ignored)

    def _starts(self, levers: Sequence[Lever], after: Picks) -> list[Picks]:
        """Return the candidates to price first.

        A NodePool chooses among what it may launch, so its boldest change is its cheapest. A group
        runs just what it lists, so every list has to be priced.
        """
        if self.target.kind != NODE_GROUP:
            return [self.boldest(levers, after)]
        starts = [after]
        for lever in levers:
            starts += [(*picks, pick) for picks in starts for pick in self._picks_of(lever, picks)]
        return starts

    def _is_hopeless(self, picks: Picks, floor: Decimal) -> bool:
        """Tell whether no milder change can reach the floor either. One may strand less."""
        priced = self.price(picks)
        return priced.is_known and priced.gross < floor

    def _trimmed(self, picks: Picks, after: Picks) -> Picks:
        """Leave out each lever that adds no saving, from the last to the first."""
        for spare in reversed(picks[len(after) :]):
            own = picks[len(after) :]
            if len(own) > 2 and self._is_plainly_worth_it(spare, picks):
                continue
            others = [(pick.lever, pick.place) for pick in own if pick.lever != spare.lever]
            fewer = self._picked(others, after)
            if self._rank(fewer) >= self._rank(picks):
                picks = fewer
        return picks

    def _is_plainly_worth_it(self, pick: Pick, picks: Picks) -> bool:
        """Tell whether a pick alone saves a fair share. In a large pool, that spares a forecast."""
        if self._steps == _MOST_STEPS:
            return False
        return self.price(self.alone(pick)).saving >= self.price(picks).saving * _A_FAIR_SHARE > 0

    def _milder(self, picks: Picks, after: Picks) -> Iterator[Picks]:
        """Yield the picks with each lever in turn left out, or at its next alternative."""
        own = [(pick.lever, pick.place) for pick in picks[len(after) :]]
        for at, (lever, place) in enumerate(own):
            yield self._picked([*own[:at], *own[at + 1 :]], after)
            yield self._picked([*own[:at], (lever, place + 1), *own[at + 1 :]], after)

    def _rank(self, picks: Picks) -> tuple[bool, Decimal]:
        """Rank a candidate. A saving on merge comes before any that waits for nodes to expire."""
        priced = self.price(picks)
        return priced.saving >= LEAST_SAVING and not priced.on_expiry, priced.saving

    def _preference(self, picks: Picks) -> tuple[tuple[bool, Decimal], int, list[int]]:
        """Rank a candidate. Of two that save alike, prefer fewer levers, then milder ones."""
        return self._rank(picks), -len(picks), [pick.place for pick in picks]

    def _picked(self, wanted: Iterable[tuple[Lever, int]], after: Picks = ()) -> Picks:
        """Take each lever's alternative at that place, or its last. Skip a lever that has none."""
        picks = after
        for lever, place in wanted:
            if alternatives := self._picks_of(lever, picks):
                picks += (alternatives[min(place, len(alternatives) - 1)],)
        return picks

    def _picks_of(self, lever: Lever, after: Picks) -> list[Pick]:
        settings = lever.settings_in(self.settings, self._configured)
        if (key := (lever, after, settings)) not in self._alternatives:
            pools = [pool.under(settings) for pool in self._pools_after(after)]
            self._alternatives[key] = [
                Pick(lever, place, drafts)
                for place, drafts in enumerate(lever.propose(self.scope, pools, self.withheld))
            ]
        return self._alternatives[key]

    def _parts(self, picks: Picks) -> tuple[Part, ...]:
        """Turn picks into parts. A part needs each earlier one that changes the same value."""
        parts: list[Part] = []
        changed_by: dict[tuple[Target, Path], list[str]] = defaultdict(list)
        for pick in picks:
            for draft in pick.drafts:
                values = [(patch.target, patch.path) for patch in draft.patches]
                needs = tuple(dict.fromkeys(id for value in values for id in changed_by[value]))
                parts.append(
                    Part(pick.lever.name, self.target, draft.patches, needs, draft.subject)
                )
                for value in values:
                    changed_by[value].append(parts[-1].id)
        return tuple(parts)

    def _pools_after(self, picks: Picks) -> list[Pool]:
        """Return the scope's pools at their busiest, as the picks leave their settings."""
        every = patches_of(self._parts(picks))
        patches = tuple(patch for patch in every if patch.target.makes_nodes)
        if patches not in self._pools:
            targets = (self.target, *self.scope.siblings)
            self._pools[patches] = [self._pool(target, patches) for target in targets]
        return self._pools[patches]

    def _pool(self, target: Target, patches: Sequence[Patch]) -> Pool:
        week, name = self._week, target.name
        scenario = Scenario(week.busiest(name), week.groups, patches)
        if target.kind == NODE_GROUP:
            objects = kinds.apply(kinds.Objects(scenario.report, week.groups), patches)
            return scenario.group(name, objects.groups.get(name))
        pool = scenario.pool_after(name)
        assert pool
        return pool

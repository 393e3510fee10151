"""The search for one pool's best safe parts: by cost first, and then by all of `impact_of`."""

from collections.abc import Iterable, Iterator, Sequence
from copy import copy
from decimal import Decimal
from typing import NamedTuple, Self

from bot import kinds
from bot.impact.cost import LEAST_SAVING
from bot.impact.evaluation import impact_of
from bot.impact.scenario import Scenario
from bot.levers.lever import Lever
from bot.levers.trials import NOTHING, Judged, Priced, objections_in, price
from bot.model.impact import Impact
from bot.model.notes import Note
from bot.model.patches import NODE_GROUP, Part, Patch, Target, patches_of
from bot.model.settings import Settings
from bot.simulation.pool import Pool
from bot.simulation.week import Week

# A step judges one candidate, which takes longer the more pods the pool has.
_MOST_STEPS = 24
_FEWEST_STEPS = 2
_STEPS_TIMES_PODS = 24_000


class Pick(NamedTuple):
    """One of a lever's alternatives, as the picks before it leave the pool."""

    lever: Lever
    place: int  # among the alternatives
    patches: tuple[Patch, ...]


Picks = tuple[Pick, ...]


class Found(NamedTuple):
    """Each is empty where there is none."""

    safe: Picks = ()
    blocked: Picks = ()  # the best of those that save more, and are not safe


class Search:
    def __init__(self, target: Target, week: Week) -> None:
        self.target, self.settings = target, week.cluster.settings
        self._week, self._busiest = week, week.busiest(target.name)
        self._pools: dict[tuple[Patch, ...], Pool] = {}
        self._prices: dict[tuple[Patch, ...], Priced] = {(): NOTHING}
        self._impacts: dict[tuple[Patch, ...], Impact] = {}
        self._alternatives: dict[tuple[Lever, Picks], list[Pick]] = {}
        pods = len(self._pool(()).pods) or 1
        self._steps = min(max(_STEPS_TIMES_PODS // pods, _FEWEST_STEPS), _MOST_STEPS)

    def under(self, settings: Settings) -> Self:
        """Return the search with other settings for the levers. It shares prices and verdicts."""
        if settings == self.settings:
            return self
        other = copy(self)
        other.settings, other._alternatives = settings, {}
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
        return self._picked([(pick.lever, pick.place)])

    def offers(self, picks: Picks) -> bool:
        """Tell whether the levers would make these very picks under this search's settings."""
        return all(
            any(other.patches == pick.patches for other in self._picks_of(pick.lever, picks[:at]))
            for at, pick in enumerate(picks)
        )

    def price(self, picks: Picks) -> Priced:
        patches = patches_of(self._parts(picks))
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

    def objections(self, picks: Picks) -> tuple[Note, ...]:
        return objections_in(self.judge(picks).impact)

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
            others = [(pick.lever, pick.place) for pick in own if pick.lever != spare.lever]
            fewer = self._picked(others, after)
            if self._rank(fewer) >= self._rank(picks):
                picks = fewer
        return picks

    def _milder(self, picks: Picks, after: Picks) -> Iterator[Picks]:
        """Yield the picks with each lever in turn left out, or at its next alternative."""
        own = [(pick.lever, pick.place) for pick in picks[len(after) :]]
        for at, (lever, place) in enumerate(own):
            yield self._picked([*own[:at], *own[at + 1 :]], after)
            yield self._picked([*own[:at], (lever, place + 1), *own[at + 1 :]], after)

    def _rank(self, picks: Picks) -> tuple[bool, Decimal]:
        """A saving on merge comes before any that waits for nodes to expire."""
        priced = self.price(picks)
        return priced.saving >= LEAST_SAVING and not priced.on_expiry, priced.saving

    def _preference(self, picks: Picks) -> tuple[tuple[bool, Decimal], int, list[int]]:
        """Of two that save alike, prefer fewer levers, and then milder alternatives."""
        return self._rank(picks), -len(picks), [pick.place for pick in picks]

    def _picked(self, wanted: Iterable[tuple[Lever, int]], after: Picks = ()) -> Picks:
        """Take each lever's alternative at that place, or its last. Skip a lever that has none."""
        picks = after
        for lever, place in wanted:
            if alternatives := self._picks_of(lever, picks):
                picks += (alternatives[min(place, len(alternatives) - 1)],)
        return picks

    def _picks_of(self, lever: Lever, after: Picks) -> list[Pick]:
        if (lever, after) not in self._alternatives:
            proposed = lever.propose(self._pool(after).under(self.settings))
            self._alternatives[lever, after] = [
                Pick(lever, place, patches) for place, patches in enumerate(proposed)
            ]
        return self._alternatives[lever, after]

    def _parts(self, picks: Picks) -> tuple[Part, ...]:
        """A part needs each earlier one that changes the same value."""
        parts: list[Part] = []
        for pick in picks:
            values = {(patch.target, patch.path) for patch in pick.patches}
            needs = tuple(
                part.id
                for part in parts
                if any((patch.target, patch.path) in values for patch in part.patches)
            )
            parts.append(Part(pick.lever.name, self.target, pick.patches, needs))
        return tuple(parts)

    def _pool(self, picks: Picks) -> Pool:
        """Return the pool at its busiest, as the picks leave it."""
        patches, name = patches_of(self._parts(picks)), self.target.name
        if patches not in self._pools:
            scenario = Scenario(self._busiest, self._week.groups, patches)
            pool: Pool | None = scenario.pool_after(name)
            if self.target.kind == NODE_GROUP:
                objects = kinds.apply(kinds.Objects(scenario.report, self._week.groups), patches)
                pool = scenario.group(name, objects.groups.get(name))
            assert pool
            self._pools[patches] = pool
        return self._pools[patches]

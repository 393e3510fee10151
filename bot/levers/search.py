"""The search for one pool's best safe parts: by cost first, and then by all of `impact_of`."""

from collections.abc import Iterator, Sequence
from decimal import Decimal
from typing import NamedTuple

from bot import kinds
from bot.impact.cost import LEAST_SAVING, Cost
from bot.impact.evaluation import impact_of
from bot.impact.scenario import Scenario
from bot.levers.lever import Lever
from bot.model.impact import Impact
from bot.model.notes import Note
from bot.model.patches import NODE_GROUP, Part, Patch, Target, patches_of
from bot.model.record import Record
from bot.model.settings import Settings
from bot.simulation.pool import Pool
from bot.simulation.week import Week

# Steps of the search. A forecast's own steps are bounded where it is made.
_MOST_PRICED = 40
_MOST_JUDGED = 8

# Some levers, each with the index of one of its alternatives.
Picks = tuple[tuple[Lever, int], ...]


class Judged(Record):
    parts: tuple[Part, ...]
    impact: Impact

    @property
    def saving(self) -> Decimal:
        return self.impact.monthly_saving or Decimal(0)

    @property
    def levers(self) -> tuple[str, ...]:
        return tuple(part.lever for part in self.parts)

    @property
    def objections(self) -> list[Note]:
        return [note for note in self.impact.notes if note.stops_a_proposal]


class Found(NamedTuple):
    picks: Picks = ()  # of `safe`
    safe: Judged | None = None
    blocked: Judged | None = None  # the best of those that save more, and are not safe


class _Rank(NamedTuple):
    is_prompt: bool  # a saving on merge comes before any that waits for nodes to expire
    saving: Decimal


class Search:
    def __init__(self, target: Target, week: Week, settings: Settings) -> None:
        self._target, self._week, self._settings = target, week, settings
        self._busiest = week.busiest(target.name)
        self._alternatives: dict[tuple[Picks, Lever], list[tuple[Patch, ...]]] = {}
        self._ranks: dict[Picks, _Rank] = {}
        self._judged: dict[Picks, Judged] = {}
        # The most that any parts would save but for commitments, and what they strand.
        self.best_gross = (Decimal(0), Decimal(0))

    def best(self, levers: Sequence[Lever], after: Picks = ()) -> Found:
        """Find the most that the levers can safely save, on top of the picks in `after`."""
        waiting, tried, blocked = set(self._starts(levers, after)), {after}, None
        floor = self.saving(after) + LEAST_SAVING
        judged = 0
        while (waiting := waiting - tried) and judged < _MOST_JUDGED:
            top = max(sorted(waiting, key=_spelling), key=lambda x: (self._rank(x), -len(x)))
            tried.add(top)
            if self.saving(top) < floor:
                waiting |= set(self._fewer(top, after))
                continue
            fewer = set(self._fewer(top, after)) - tried
            waiting |= fewer
            if any(self._rank(picks) >= self._rank(top) for picks in fewer):
                continue  # a part that adds no saving is left out
            judged += 1
            candidate = self.judge(top)
            if candidate.saving >= floor and not candidate.objections:
                is_bolder = blocked and blocked.saving >= candidate.saving + LEAST_SAVING
                return Found(top, candidate, blocked if is_bolder else None)
            blocked = blocked or (candidate if candidate.objections else None)
            waiting |= set(self._next_alternatives(top, after))
        return Found(blocked=blocked)

    def saving(self, picks: Picks) -> Decimal:
        return self._rank(picks).saving

    def judge(self, picks: Picks) -> Judged:
        if picks not in self._judged:
            parts = self.parts(picks)
            self._judged[picks] = Judged(parts, impact_of(patches_of(parts), self._week))
        return self._judged[picks]

    def parts(self, picks: Picks) -> tuple[Part, ...]:
        if not picks:
            return ()
        earlier, (lever, index) = self.parts(picks[:-1]), picks[-1]
        patches = self._proposed(picks[:-1], lever)[index]
        paths = {patch.path for patch in patches}
        needs = (part.id for part in earlier if paths & {patch.path for patch in part.patches})
        return (*earlier, Part(lever.name, self._target, patches, tuple(needs)))

    def valid(self, picks: Picks) -> Picks:
        """Leave out a lever that has nothing to add to those before it, and mend its index."""
        kept: Picks = ()
        for lever, index in picks:
            if alternatives := self._proposed(kept, lever):
                kept += ((lever, min(index, len(alternatives) - 1)),)
        return kept

    def pool(self, picks: Picks = ()) -> Pool:
        """Return the pool at its busiest, as the picks leave it."""
        patches, name = patches_of(self.parts(picks)), self._target.name
        scenario = Scenario(self._busiest, self._week.groups, patches)
        pool: Pool | None = scenario.pool_after(name)
        if self._target.kind == NODE_GROUP:
            objects = kinds.apply(kinds.Objects(scenario.report, self._week.groups), patches)
            pool = scenario.group(name, objects.groups.get(name))
        assert pool
        return pool.under(self._settings)

    def _proposed(self, picks: Picks, lever: Lever) -> list[tuple[Patch, ...]]:
        if (picks, lever) not in self._alternatives:
            self._alternatives[picks, lever] = lever.propose(self.pool(picks))
        return self._alternatives[picks, lever]

    def _starts(self, levers: Sequence[Lever], after: Picks) -> list[Picks]:
        """A NodePool picks among what it may launch, so its boldest change is its cheapest.

        A group runs just what it lists, so every list has to be priced.
        """
        if self._target.kind != NODE_GROUP:
            return [self.valid((*after, *((lever, 0) for lever in levers)))]
        starts = [after]
        for lever in levers:
            starts += [
                (*picks, (lever, index))
                for picks in starts
                for index in range(len(self._proposed(picks, lever)))
            ]
        return starts

    def _fewer(self, picks: Picks, after: Picks) -> Iterator[Picks]:
        for place in range(len(after), len(picks)):
            yield self.valid(picks[:place] + picks[place + 1 :])

    def _next_alternatives(self, picks: Picks, after: Picks) -> Iterator[Picks]:
        for place in range(len(after), len(picks)):
            lever, index = picks[place]
            yield self.valid((*picks[:place], (lever, index + 1), *picks[place + 1 :]))

    def _rank(self, picks: Picks) -> _Rank:
        if picks not in self._ranks:
            if not picks or len(self._ranks) >= _MOST_PRICED:
                return _Rank(False, Decimal(0))
            cost = Cost(patches_of(self.parts(picks)), self._week)
            saving = round(cost.gross_saving - cost.stranded, 2)
            self._ranks[picks] = _Rank(saving >= LEAST_SAVING and not cost.on_expiry, saving)
            self.best_gross = max(self.best_gross, (cost.gross_saving, cost.stranded))
        return self._ranks[picks]


def _spelling(picks: Picks) -> list[tuple[str, int]]:
    """Of two that save alike, the same one wins on every run, and the later alternative first."""
    return [(lever.name, -index) for lever, index in picks]

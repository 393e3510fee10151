"""Which of the sources that a change touches deploy workloads to this cluster.

A cluster has thousands of workloads, so the search starts from the sources. Only the live objects
that those could render are then asked for their owners, by the rule that pools obey.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property

from bot.model.patches import Target
from bot.sources.deployers.guesses import NAMELESS
from bot.sources.deployers.marks import may_be
from bot.sources.diff.cluster_sources import SourceFinder
from bot.sources.diff.matching import Pair, Sides
from bot.sources.diff.objects import Name
from bot.sources.diff.outputs import Outputs, may_hold_workloads
from bot.sources.diff.same_cluster import closeness_of
from bot.sources.formats.helm import Release
from bot.sources.index.likeness import ITS_NAME, is_foreign, likeness
from bot.sources.index.ownership import Ownership
from bot.sources.subjects import Subject

_MOST_NEIGHBOURS = 3  # each costs a render


class WorkloadSourceFinder(SourceFinder):
    def __init__(self, sides: Sides, outputs: Outputs, live: Mapping[Target, Subject]) -> None:
        super().__init__(sides, outputs, {})
        self.owners: dict[Target, list[Pair]] = {}  # of the live objects that were asked
        self._subjects = live
        self._by_name = defaultdict(list)
        for target, subject in live.items():
            self._by_name[Name(target.kind, target.name)].append(subject)

    def touched(self) -> list[Pair]:
        """Return the cluster's sources that the change touches."""
        sides, ours = self._sides, self._sources.ours
        pairs = [
            pair
            for pair in (*sides.pairs, *self._only_live())
            if sides.is_touched(pair) and may_hold_workloads(pair.before + pair.after)
        ]
        unsettled = [pair for pair in pairs if not self._is_live(pair)]
        for pair in unsettled:
            self._ask_about(pair)
        for pair in unsettled:
            if pair not in ours and self._is_new_here(pair):
                ours[pair] = set()
        return [pair for pair in ours if sides.is_touched(pair)]

    def _is_live(self, pair: Pair) -> bool:
        """Claim a live deployer's source, and tell whether the live deployers settle the matter."""
        definition = pair.first.definition
        if not (definition and pair.before):
            return False
        if not definition.body:
            self._sources.ours[pair] = set()
        return not definition.body or self._is_settled_live(pair, definition)

    def _ask_about(self, pair: Pair) -> bool:
        """Find the owners of the live objects that a source may make. Return whether it is one."""
        first = pair.first
        if not pair.before or (not first.is_guess and is_foreign(first, self._cluster)):
            return False
        output = self._outputs[pair.before]
        subjects = [subject for name in sorted(output.names) for subject in self._by_name[name]]
        if isinstance(first.unit, Release) or output.failures:
            subjects += self._marked_for(pair)
        owners = list(self._owners_of(subjects))
        return any(owner is pair or _is_renamed(owner, pair) for owner in owners)

    def _marked_for(self, pair: Pair) -> Iterator[Subject]:
        """Yield one object of each release that may be this source's. Its names are not known."""
        reads = pair.first.reads
        for subject in self._of_each_release:
            candidates = Ownership(subject, self._index, with_terraform=False).candidates
            if any(found.reads == reads for found in candidates.sources):
                yield subject

    @cached_property
    def _of_each_release(self) -> list[Subject]:
        unmarked = (
            subject
            for subject in self._subjects.values()
            if self._index.release_of(subject) != NAMELESS
        )
        return list({subject.release: subject for subject in reversed([*unmarked])}.values())

    def _owners_of(self, subjects: Iterable[Subject]) -> Iterator[Pair]:
        for subject in subjects:
            target = subject.target
            if target not in self.owners:
                name = Name(target.kind, target.name)
                ownership = Ownership(subject, self._index, with_terraform=False)
                self.owners[target] = self._owners(name, ownership)
                for owner in self.owners[target]:
                    self._sources.ours.setdefault(owner, set()).add(name)
            yield from self.owners[target]

    def _is_new_here(self, pair: Pair) -> bool:
        """Tell whether a source that had no workloads is about to deploy some to this cluster."""
        first, before, after = pair.first, self._outputs[pair.before], self._outputs[pair.after]
        if before.objects or before.charts or before.failures or not pair.after:
            return False  # were it this cluster's, its workloads would be live
        if is_foreign(first, self._cluster) or self._is_terraforms(first):
            return False
        if self._is_repeated_guess(pair) or self._is_out_of_reach(pair) or self._is_left_out(pair):
            return False
        if self._takes_over(pair, self._sources.ours):
            return True
        twins = (subject for name in sorted(after.names) for subject in self._by_name[name])
        if any(self._owners_of(twins)) and first.is_guess:
            return False  # a copy for another cluster
        return ITS_NAME in likeness(first, self._cluster) or self._has_our_neighbours(pair)

    def _has_our_neighbours(self, pair: Pair) -> bool:
        """Tell whether the nearest sources of workloads are this cluster's."""
        others = (source for source in self._sides.pairs if source.before and source is not pair)
        closeness = {
            source: closeness_of(pair, [source])
            for source in others
            if may_hold_workloads(source.before)
        }
        if not closeness:
            return not pair.first.is_guess or not self._deployers()
        most = max(closeness.values())
        nearest = [other for other, close in closeness.items() if close == most]
        # Where deployers list what is deployed, a file that none of them reads is not.
        alike = [other for other in nearest if other.first.is_guess or not pair.first.is_guess]
        alike.sort(key=lambda other: -len(likeness(other.first, self._cluster)))
        return any(
            self._is_running(source) or self._ask_about(source)
            for source in alike[:_MOST_NEIGHBOURS]
        )

    def _is_running(self, pair: Pair) -> bool:
        definition = pair.first.definition
        return bool(
            definition and any(may_be(definition.deployer, live) for live in self._deployers())
        )


def _is_renamed(owner: Pair, guess: Pair) -> bool:
    """Tell whether they are one guessed release, with and without the name that it runs under."""
    one, other = owner.first, guess.first
    return one.is_guess and other.is_guess and one.reads == other.reads

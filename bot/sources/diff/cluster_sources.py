"""Which sources are this cluster's."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from bot.sources.deployers.deployed import Definition, DeployedSource, Deployer, has_inline
from bot.sources.deployers.marks import deployers_of, is_managed_by, may_be
from bot.sources.diff.matching import Pair, Sides
from bot.sources.diff.objects import Name, by_name
from bot.sources.diff.outputs import Outputs, has_pool_values, may_hold_pools
from bot.sources.diff.same_cluster import closeness_of, is_installed_in_place, origin_of, path_of
from bot.sources.files import folders_above
from bot.sources.formats.helm import Release
from bot.sources.formats.manifests import Directory
from bot.sources.index.candidates import Candidates, of_live, would_be_live
from bot.sources.index.likeness import ITS_NAME, is_foreign, likeliest, likeness
from bot.sources.index.other_tools import terraform_readers
from bot.sources.index.ownership import Ownership
from bot.sources.names import OWN_CLUSTER
from bot.sources.refusals import Code, Refused
from bot.sources.subjects import Subject


@dataclass
class ClusterSources:
    ours: dict[Pair, set[Name]] = field(default_factory=dict)  # with the live objects of each
    ties: dict[Name, list[Pair]] = field(default_factory=dict)  # one of these is the owner
    unsure: list[Pair] = field(default_factory=list)  # new, and for no cluster that is known
    sourceless: list[Name] = field(default_factory=list)  # live, and rendered by nothing here
    forked: dict[Name, Refused] = field(default_factory=dict)  # changed here, read from elsewhere


class SourceFinder:
    def __init__(self, sides: Sides, outputs: Outputs, live: dict[Name, Subject]) -> None:
        self._sides, self._outputs, self._live = sides, outputs, live
        self._index, self._report = sides.base.index, sides.report
        self._cluster = sides.report.cluster
        self._sources = ClusterSources()

    def find(self, changes_pool_text: bool) -> ClusterSources:
        """Return which sources are this cluster's.

        Nothing is rendered unless the change touches a source that may hold a pool, or
        changes a pool's text, whether or not a source reads that.
        """
        sides, sources = self._sides, self._sources
        owners = {
            name: Ownership(subject, self._index, with_terraform=False)
            for name, subject in self._live.items()
        }
        named = {
            sides.pair_of(source)
            for found in owners.values()
            for source in found.candidates.sources
        }
        installers = [pair for pair in self._installers() if sides.is_touched(pair)]
        others = [
            pair
            for pair in (*sides.pairs, *(self._only_live() if changes_pool_text else ()))
            if (sides.is_touched(pair) and may_hold_pools(pair.before + pair.after))
        ]
        if not (changes_pool_text or others or installers or any(map(sides.is_touched, named))):
            return sources
        for name, found in owners.items():
            self._assign(name, found)
        for pair in installers:
            if self._outputs[pair.before].failures:
                sources.ours.setdefault(pair, set())
        tied = {pair for pairs in sources.ties.values() for pair in pairs}
        for pair in sorted(others, key=lambda pair: pair.first.is_guess):
            if pair not in sources.ours and pair not in tied:
                self._judge(pair)
        sources.forked.update(self._forked(others))
        return sources

    def _forked(self, touched: Sequence[Pair]) -> Iterator[tuple[Name, Refused]]:
        """Yield the objects that change here, but are deployed from another URL, as in a fork."""
        outputs, cluster = self._outputs, self._cluster
        for owner, owned in self._sources.ours.items():
            for why in outputs[owner.before].failures:
                for pair in touched if why.code is Code.OTHER_REPOSITORY else ():
                    if is_foreign(pair.first, cluster):
                        continue
                    old, new = (
                        by_name(outputs[side].objects) for side in (pair.before, pair.after)
                    )
                    names = sorted(owned.intersection(old, self._sources.sourceless))
                    yield from ((name, why) for name in names if old[name] != new.get(name))

    def _assign(self, name: Name, ownership: Ownership) -> None:
        owners = self._owners(name, ownership)
        if len(owners) == 1:
            self._sources.ours.setdefault(owners[0], set()).add(name)
        elif owners:
            self._sources.ties[name] = owners
        is_rendered = any(name in self._outputs[pair.before].names for pair in owners)
        if not is_rendered and not is_managed_by(self._live[name].marks, "terraform"):
            self._sources.sourceless.append(name)

    def _owners(self, name: Name, ownership: Ownership) -> list[Pair]:
        """Return the sources that may own an object. Unlike an edit, a plan takes a drifted one."""
        candidates, pair_of, cluster = ownership.candidates, self._sides.pair_of, self._cluster
        found = [
            source
            for source in ownership.possible
            if candidates.is_ours or not self._is_terraforms(source, ownership)
        ]
        pairs = list(dict.fromkeys(map(pair_of, found)))
        if candidates.is_named and len(pairs) < 2:
            return pairs
        with suppress(Refused):
            if ownership.owner in found:
                return [pair_of(ownership.owner)]
        holders = [pair for pair in pairs if name in self._outputs[pair.before].names]
        if known := [pair for pair in holders if pair in self._sources.ours]:
            return known[:1]
        hidden = [
            pair for pair in pairs if pair not in holders and self._may_hide(pair, candidates)
        ]
        best = likeliest([pair.first for pair in (*holders, *hidden)], cluster)
        holders, hidden = (
            [pair for pair in some if pair.first in best] for some in (holders, hidden)
        )
        equal = [
            pair_of(source)
            for source in found
            if pair_of(source) in holders and not ownership.fault_of(source)
        ]
        return self._nearest(list(dict.fromkeys(equal)) or holders or hidden)

    def _may_hide(self, pair: Pair, candidates: Candidates) -> bool:
        output = self._outputs[pair.before]
        if candidates.is_named:
            return bool(output.failures or output.charts)
        is_suspect = may_hold_pools(pair.before) or not pair.first.reads
        return has_pool_values(output.charts) or (bool(output.failures) and is_suspect)

    def _is_terraforms(self, source: DeployedSource, ownership: Ownership | None = None) -> bool:
        """Tell whether it is only a guess at files that Terraform applies with its own values."""
        if not source.is_guess:
            return False
        if ownership and is_managed_by(ownership.subject.marks, "terraform"):
            return True
        is_read = any(terraform_readers(source))
        return is_read and not (ownership and not ownership.fault_of(source))

    def _nearest(self, pairs: Sequence[Pair]) -> list[Pair]:
        """Keep the sources nearest to the cluster's own. A class lies beside its pools."""
        closeness = {pair: closeness_of(pair, [*self._sources.ours]) for pair in pairs}
        return [pair for pair in pairs if closeness[pair] == max(closeness.values())]

    def _only_live(self) -> Iterator[Pair]:
        written = [
            own.deployer for pair in self._sides.pairs for own in pair.first.definitions()[:1]
        ]
        for deployer in self._deployers():
            if not any(may_be(other, deployer) for other in written):
                pair = self._sides.live(deployer, None)
                if pair.before and pair.after:
                    yield pair

    def _installers(self) -> Iterator[Pair]:
        """Yield what installs the pools' live deployers, and may hold the values inside them."""
        marked = (deployers_of(subject.marks, self._report) for subject in self._live.values())
        inline = (
            deployer for deployers in marked for deployer in deployers if has_inline(deployer)
        )
        parents = {
            id(parent): parent
            for deployer in inline
            for parent in deployers_of(deployer.marks, self._report)
        }
        for parent in parents.values():
            for source in of_live(parent, self._index):
                if isinstance(source.unit, Release):
                    yield self._sides.pair_of(source)

    def _deployers(self) -> list[Deployer]:
        """List the live deployers, without those that a hub runs for other clusters."""
        report, here = self._report, (*OWN_CLUSTER, self._cluster)
        local = (
            application
            for application in report.applications
            if application.destination_cluster in here
        )
        return [*local, *report.flux_kustomizations, *report.flux_releases]

    def _judge(self, pair: Pair) -> None:
        """Decide whose a source is that owns no live object, and may be about to."""
        first, sources = pair.first, self._sources
        if pair.before and first.definition and self._is_settled_live(pair, first.definition):
            return
        if self._is_repeated_guess(pair) or self._is_out_of_reach(pair):
            return
        if self._is_beside_ours(pair):
            sources.ours[pair] = set()
        elif (
            is_foreign(first, self._cluster)
            or self._is_terraforms(first)
            or self._is_left_out(pair)
        ):
            return
        elif (before := self._outputs[pair.before]).objects or has_pool_values(before.charts):
            return  # were it this cluster's, its pools would be live
        elif before.failures and not set(sources.sourceless).difference(*sources.ours.values()):
            return
        elif self._takes_over(pair, sources.ours) or ITS_NAME in likeness(first, self._cluster):
            sources.ours[pair] = set()
        elif not self._is_anothers(pair):
            sources.unsure.append(pair)

    def _is_settled_live(self, pair: Pair, definition: Definition) -> bool:
        """Tell whether the live deployers settle whose it is. Record it if it is ours."""
        sides, ours = self._sides, self._sources.ours
        deployer = next(
            (live for live in self._deployers() if may_be(definition.deployer, live)), None
        )
        if not deployer:
            return would_be_live(definition, self._report.kinds)
        rivals = [*dict.fromkeys(map(sides.pair_of, of_live(deployer, self._index)))]
        own = sides.live(deployer, pair) if definition.body else pair
        if own in rivals[:1] and not any(rival in ours for rival in rivals):
            ours[own] = set()
        return True

    def _is_repeated_guess(self, pair: Pair) -> bool:
        """Tell whether it is a guess at files that a deployer of ours reads, or leaves out."""
        first = pair.first
        known = [
            source
            for own in self._sources.ours
            for source in own.before + own.after
            if not source.is_guess
        ]
        return first.is_guess and any(
            first.reads <= source.reads or first.folder == source.folder for source in known
        )

    def _is_out_of_reach(self, pair: Pair) -> bool:
        """Tell whether its files left a deployer that stays, for a place that nothing reads."""
        staying = [own for own in self._sources.ours if own.after and not own.first.is_guess]
        return pair.first.is_guess and self._takes_over(pair, staying)

    def _is_beside_ours(self, pair: Pair) -> bool:
        """Tell whether it has the maker and the destination of one of the cluster's sources."""
        ours, origin = self._sources.ours, origin_of(pair.first)
        beside = [own.first for own in ours if origin and origin_of(own.first) == origin]
        if pair.first.environment or is_installed_in_place(pair.first):
            return bool(beside)
        # One folder can also hold a file for each cluster.
        signs, had = likeness(pair.first, self._cluster), self._outputs[pair.before].names
        is_twin = any(had & names for names in ours.values())
        is_alike = any(signs >= likeness(source, self._cluster) for source in beside)
        return is_alike and not is_twin and not is_foreign(pair.first, self._cluster)

    def _is_left_out(self, pair: Pair) -> bool:
        """Tell whether it is a loose file in a folder whose deployer does not take it."""
        first = pair.first
        if not first.is_guess or not isinstance(first.unit, Directory):
            return False
        return bool(first.unit.files.first_in(first.folder, "kustomization.yaml")) or any(
            own.first.definition and own.first.folder in folders_above(first.unit.name)
            for own in self._sources.ours
        )

    def _takes_over(self, pair: Pair, previous_sources: Iterable[Pair]) -> bool:
        """Tell whether it takes over an object that one of the previous sources gives up."""
        outputs = self._outputs
        given = {
            name
            for previous in previous_sources
            for name in outputs[previous.before].names - outputs[previous.after].names
        }
        return bool(given and given & outputs[pair.after].names)

    def _is_anothers(self, pair: Pair) -> bool:
        """Tell whether it repeats the cluster's pools, or lies nearer to another cluster's."""
        ours = self._sources.ours
        if any(self._outputs[pair.after].names & names for names in ours.values()):
            return True
        places = {path_of(own.first) for own in ours}
        rest = (other for other in self._sides.pairs if other.before and other is not pair)
        theirs = [
            other
            for other in rest
            if path_of(other.first) not in places and may_hold_pools(other.before)
        ]
        return closeness_of(pair, theirs) > closeness_of(pair, [*ours])

"""Whose source is this? Of the candidates, the one that equals the live object, then names."""

from collections.abc import Iterator, Sequence
from functools import cached_property

from msgspec.structs import replace

from bot.model.nodes import pool_identity
from bot.model.settings import SourceMapping
from bot.model.text import code
from bot.sources.deployers.deployed import DeployedSource, has_inline
from bot.sources.deployers.terraform import why_shared
from bot.sources.formats.kustomize import Overlay
from bot.sources.formats.manifests import Directory
from bot.sources.formats.terraform.runs import OTHER_WORKSPACE
from bot.sources.formats.units import Renderable
from bot.sources.index.candidates import Candidates, candidates_for, fits
from bot.sources.index.likeness import is_foreign, likeliest, likeness
from bot.sources.index.source_index import SourceIndex
from bot.sources.mapping import CURE, SETTINGS_FILE, spelt
from bot.sources.names import environments_in
from bot.sources.refusals import Code, Place, Refused
from bot.sources.subjects import Subject
from bot.sources.subjects.locate import Match, locate
from bot.sources.subjects.subject import Changes


class Ownership:
    """A source that already has `changes` counts as equal: they may be merged and not deployed."""

    def __init__(
        self,
        subject: Subject,
        index: SourceIndex,
        changes: Changes = (),
        with_terraform: bool = True,
    ) -> None:
        self.subject, self._changes, self._cluster = subject, changes, index.report.cluster
        self.candidates: Candidates = candidates_for(subject, index, with_terraform)
        self._matches: dict[DeployedSource, Match | Refused] = {}

    @cached_property
    def possible(self) -> list[DeployedSource]:
        """The candidates, less those that are named for another cluster or lie among examples."""
        found, is_ours = self.candidates.sources, self.candidates.is_ours
        return [source for source in found if is_ours or not is_foreign(source, self._cluster)]

    @cached_property
    def owner(self) -> DeployedSource:
        """The one source that is surely the live object's. Raises `Refused`."""
        equal = [source for source in self.possible if not self.fault_of(source)]
        if not equal:
            raise self._why_none()
        chosen = self._best(equal)
        for twin in (
            source for source in equal if source is not chosen and _is_sibling(source, chosen)
        ):
            places = f"{self.place_of(chosen)} and {self.place_of(twin)}"
            raise Refused(Code.AMBIGUOUS, f"It is deployed twice, from {places}.", twin.unit.place)
        for rival in self.possible:
            fault = self.fault_of(rival)
            if fault and fault.code is not Code.NOT_FOUND and not _is_sibling(rival, chosen):
                self._check_rival(chosen, rival, fault)
        for source in chosen.lineage():
            if source.root and (cause := why_shared(source.root, self.candidates.is_mapped)):
                cure = CURE if source.root.run.uses_workspace else self._cure([source])
                raise Refused(Code.SHARED, f"{cause} {cure}", source.unit.place)
        return chosen

    def unit_of(self, source: DeployedSource) -> Renderable:
        """Return as much of the source as bears on the object."""
        unit = source.unit
        if isinstance(unit, Directory):
            return unit.about(self.subject.target.kind, self.subject.name)
        if isinstance(unit, Overlay) and unit.lenient:
            return unit.lenient
        return source.remembered

    def match_in(self, source: DeployedSource) -> Match | Refused:
        if source not in self._matches:
            try:
                self._matches[source] = self._locate(source)
            except Refused as refused:
                self._matches[source] = refused
        return self._matches[source]

    def fault_of(self, source: DeployedSource) -> Refused | None:
        """Say why it does not equal the live object."""
        found = self.match_in(source)
        return found if isinstance(found, Refused) else None

    def place_of(self, source: DeployedSource) -> Place:
        return self.match_in(source).place or source.unit.place

    def _locate(self, source: DeployedSource) -> Match:
        unit = self.unit_of(source)
        is_named = self.candidates.is_named or not source.is_guess
        try:
            return locate(self.subject, unit, unit.render({}), self._changes, is_named)
        except Refused as refused:
            if refused.code is Code.NOT_FOUND and isinstance(unit, Overlay) and unit.left_out():
                source.unit.render({})  # it may be in what was left out, which this names
            raise

    def _best(self, equal: Sequence[DeployedSource]) -> DeployedSource:
        best = likeliest(equal, self._cluster)
        # What is known to be deployed comes before a guess, and a merge must be able to reach it.
        if len({frozenset(likeness(source, self._cluster)) for source in best}) == 1:
            declared = [source for source in best if source.definition or source.environment]
            is_other_stage = any(
                environments_in(source.unit.place.path) for source in best if source.is_guess
            )
            if declared and not is_other_stage and not any(source.root for source in best):
                best = declared
        first, *rest = best
        if rest and any(source.reads != first.reads or _has_own_values(source) for source in best):
            places = [self._telling_place(source, best) for source in best[:2]]
            names = [
                source.unit.description if source.root else place
                for source, place in zip(best, places, strict=False)
            ]
            cause = f"Both {names[0]} and {names[1]} fit {self.subject}."
            raise self._ambiguous(cause, best[:2], places[0])
        return first  # any others read the very same files, so they will refuse the edit as shared

    def _check_rival(self, chosen: DeployedSource, rival: DeployedSource, fault: Refused) -> None:
        """Refuse if one that has drifted, or cannot be read, may be the true owner."""
        ours, theirs = (likeness(source, self._cluster) for source in (chosen, rival))
        if theirs - ours and (fault.code is Code.UNREADABLE or (rival.root and theirs > ours)):
            raise fault
        if theirs > ours:
            cause = (
                f"{self.place_of(chosen)} equals {self.subject}, but {self.place_of(rival)} is "
                "named like this cluster."
            )
            raise self._ambiguous(cause, [chosen, rival], self.place_of(rival))
        if fault.code is not Code.DRIFTED and ours == theirs and _is_as_likely(rival, chosen):
            cure = self._cure([chosen])  # it may be equal too
            raise Refused(fault.code, f"{fault} {cure}", fault.place)

    def _ambiguous(self, cause: str, rivals: Sequence[DeployedSource], place: Place) -> Refused:
        return Refused(Code.AMBIGUOUS, f"{cause} {self._cure(rivals)}", place)

    def _cure(self, choices: Sequence[DeployedSource]) -> str:
        """Give, for each choice, the entry that picks it and no other candidate."""
        entries = []
        for choice in choices:
            rivals = (other for other in self.possible if choice not in other.lineage())
            others = [other for other in rivals if not _is_sibling(other, choice)]
            telling = (
                entry
                for entry in self._entries(choice)
                if not any(fits(other, entry) for other in others)
            )
            entries += [code(spelt(entry)) for entry in list(telling)[:1]]
        if not entries:
            return CURE
        return f"To settle it, paste {' or '.join(entries)} under `sources:` in `{SETTINGS_FILE}`."

    def _entries(self, deployed: DeployedSource) -> Iterator[SourceMapping]:
        """Yield an entry for the source, and one for each that installs its deployer."""
        target, blank = self.subject.target, SourceMapping(cluster=self._cluster or "NAME", path="")
        if target.namespace:
            blank = replace(blank, objects=(str(target),))
        else:
            blank = replace(blank, pools=(pool_identity(target.name),))
        for source in deployed.lineage():
            unit, entry = source.unit, replace(blank, path=source.folder or ".")
            if source.root:
                root = source.root.root
                workspace = None if root.workspace == OTHER_WORKSPACE else root.workspace
                yield replace(entry, var_files=root.var_files, workspace=workspace)
            elif source.environment:
                yield replace(entry, path=unit.place.path, environment=source.environment)
            elif isinstance(unit, Directory) and source.is_guess:
                yield replace(entry, path=unit.name)
            else:
                yield replace(entry, value_files=source.value_files)

    def _telling_place(self, deployed: DeployedSource, among: Sequence[DeployedSource]) -> Place:
        place = self.place_of(deployed)
        if [self.place_of(source) for source in among].count(place) == 1:
            return place
        own = deployed.reads.difference(*(other.reads for other in among if other is not deployed))
        return Place(min(own)) if own else place

    def _why_none(self) -> Refused:
        def why(deployed: DeployedSource) -> Refused | None:
            return deployed.stopped or self.fault_of(deployed)

        def rank(deployed: DeployedSource) -> tuple[bool, bool, int]:
            reason = fault.code if (fault := why(deployed)) else None
            likely = -len(likeness(deployed, self._cluster))
            return reason is Code.NOT_FOUND, reason is Code.UNSUPPORTED, likely

        if self.possible:
            nearest = min(self.possible, key=rank)
            is_named = self.candidates.is_named or not nearest.is_guess
            if (fault := why(nearest)) and (is_named or fault.code is not Code.NOT_FOUND):
                return fault
        cause = f"Nothing that may be this cluster's defines {self.subject}"
        left_out = [source for source in self.candidates.sources if source not in self.possible]
        if not left_out:
            return Refused(Code.NOT_FOUND, f"{cause}. {CURE}")
        named = likeliest(left_out, self._cluster)[0].unit.description
        cause += f"; examples, and sources named for other clusters, such as {named}, were left out"
        return Refused(Code.NOT_FOUND, f"{cause}. {CURE}")


def _has_own_values(source: DeployedSource) -> bool:
    return not source.definition or has_inline(source.definition.deployer)


def _is_as_likely(rival: DeployedSource, chosen: DeployedSource) -> bool:
    """Tell whether a rival that cannot be read is as likely to be deployed as the chosen one.

    A chart that fails without values is not deployed that way.
    """
    is_bare_chart = not rival.value_files and rival.folder == chosen.folder
    return not rival.is_guess or (chosen.is_guess and not is_bare_chart)


def _is_sibling(one: DeployedSource, other: DeployedSource) -> bool:
    """Tell whether they are two sources of one Application."""
    return one.definition is not None and one.definition is other.definition

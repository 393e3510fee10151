"""One edit for several clusters, where each that reads a line asks the same of it."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from bot.model.edits import Edit
from bot.model.requests import EditRequest, FieldChange
from bot.model.text import code, names
from bot.sources.edit.editor import Editor, LocatedRequest
from bot.sources.edit.proof import Baseline, in_one_spelling
from bot.sources.fields import holds
from bot.sources.formats.terraform.applied import Applied
from bot.sources.formats.units import Edited, Renderable
from bot.sources.refusals import Refused


class Ask(NamedTuple):
    """What one cluster's proposal asks of its sources."""

    editor: Editor
    requests: Sequence[EditRequest]


def shared_edits(asks: Mapping[str, Ask]) -> dict[tuple[str, ...], Edit]:
    """Return one edit for each set of clusters that can share a line. The rest are left out.

    What only some of a set ask for is overridden for those.
    """
    if len(asks) < 2:
        return {}
    joint = _Joint(asks)
    sets = joint.share_lines()
    if sets == [tuple(sorted(asks))]:
        result = joint.finish()
        if isinstance(result, Edit):
            return {sets[0]: result}
        sets = [tuple(name for name in asks if name != result)]
    edits: dict[tuple[str, ...], Edit] = {}
    for clusters in sets:
        edits |= shared_edits({name: asks[name] for name in clusters})
    return edits


class _Source:
    """A unit of one of the clusters. It may change as that cluster asks, and in no other way."""

    def __init__(self, cluster: str, unit: Renderable) -> None:
        self.cluster, self.baseline = cluster, Baseline(unit)
        self.asked: dict[int, Sequence[FieldChange]] = {}  # by the position of the object
        self.required: list[tuple[int, FieldChange]] = []

    def objection(self, edited: Edited) -> str | None:
        unit, wanted = self.baseline.unit, list(self.baseline.objects)
        who = f"{unit.description} in {code(self.cluster)}"
        try:
            found = list(unit.render(edited) if unit.may_change_with(edited) else wanted)
        except Refused:
            return f"{who} reads it too, and cannot be rendered"
        if len(found) != len(wanted):
            return f"an edit would add or remove objects of {who}"
        if not all(holds(found[position], change) for position, change in self.required):
            return f"an edit would leave out {who}"
        for at, changes in self.asked.items():
            done = [change for change in changes if holds(found[at], change)]
            wanted[at], found[at] = in_one_spelling(wanted[at], found[at], done)
        return None if self.baseline.agrees(wanted, found) else f"an edit would also change {who}"


class _Site(NamedTuple):
    """One object of one cluster."""

    started: LocatedRequest
    source: _Source

    @property
    def position(self) -> int:
        return self.started.match.position

    @property
    def changes(self) -> Sequence[FieldChange]:
        return self.source.asked[self.position]


class _Joint:
    def __init__(self, asks: Mapping[str, Ask]) -> None:
        self._asks = asks
        self._edited: Edited = {}
        self._sites: list[_Site] = []
        for cluster in sorted(asks):
            with suppress(Refused):
                self._add(cluster, [asks[cluster].editor.start(x) for x in asks[cluster].requests])
        self._sources = list(dict.fromkeys(site.source for site in self._sites))

    def _add(self, cluster: str, own: Sequence[LocatedRequest]) -> None:
        everything = (*own, *(site.started for site in self._sites[:1]))
        places = {started.search.unit.files.checkout for started in everything}
        if len(places) > 1 or not all(map(_can_share, own)):
            return
        sources: dict[object, _Source] = {}
        sites = []
        for started in own:
            unit, match = started.search.unit, started.match
            source = sources.setdefault(_identity(unit), _Source(cluster, unit))
            before = source.baseline.objects[match.position]
            changes = started.ownership.subject.as_written(before, match.changes)
            source.asked[match.position] = [x for x in changes if not holds(before, x)]
            sites.append(_Site(started, source))
        self._sites += sites

    def share_lines(self) -> list[tuple[str, ...]]:
        """Make each change that several clusters can share, and return the sets that this joins."""
        sets: list[set[str]] = []
        for change, sites in sorted(self._candidates(), key=lambda pair: -len(pair[1])):
            is_made = any((x.position, change) in x.source.required for x in sites)
            if not is_made and self._share(change, sites):
                clusters = {site.source.cluster for site in sites}
                met = [other for other in sets if other & clusters]
                sets = [*(other for other in sets if other not in met), clusters.union(*met)]
        return sorted(tuple(sorted(clusters)) for clusters in sets)

    def _candidates(self) -> Iterator[tuple[FieldChange, tuple[_Site, ...]]]:
        """Yield each change with the sites that ask for it and read one file, each set once."""
        readers: dict[tuple[object, ...], list[int]] = defaultdict(list)
        changes = {}
        for index, site in enumerate(self._sites):
            for change in site.changes:
                changes[repr(change)] = change
                for path in sorted(site.source.baseline.reads):
                    readers[repr(change), site.started.request.target, path].append(index)
        for spelt, indexes in dict.fromkeys((key[0], tuple(x)) for key, x in readers.items()):
            if len(indexes) > 1:
                yield changes[str(spelt)], tuple(self._sites[index] for index in indexes)

    def _share(self, change: FieldChange, sites: Sequence[_Site]) -> bool:
        for site in sites:
            site.source.required.append((site.position, change))
        with suppress(Refused):
            search = self._resumed(sites[0]).search
            search.change(sites[0].position, [change])
            # The first may have had it already, from a line that the others do not read.
            if not any(site.source.objection(search.edited) for site in sites):
                self._edited = search.edited
                return True
        for site in sites:
            site.source.required.pop()
        return False

    def finish(self) -> Edit | str:
        """Add what each cluster asks alone. Return the edit, or a cluster that cannot have it."""
        edits = []
        for site in self._sites:
            cluster = site.source.cluster
            try:
                edits.append(self._asks[cluster].editor.finish(self._resumed(site)))
            except Refused:
                return cluster
            if edits[-1].held_back:
                return cluster
            self._edited = site.started.search.edited
            site.source.required += ((site.position, change) for change in site.changes)
        message = (
            f"Rendered for {names(self._asks)}: each changes as its own proposal asks, and nothing "
            f"else that reads these files changes. In {code(self._sites[0].source.cluster)}: "
            f"{edits[0].message}"
        )
        return Edit(edits[-1].checkout, edits[-1].files, all(x.verified for x in edits), message)

    def _resumed(self, site: _Site) -> LocatedRequest:
        """Return the site's search with the edits so far, and the other clusters free to change."""
        peers = [source for source in self._sources if source is not site.source]
        unmatched = [_identity(source.baseline.unit) for source in peers]
        outsiders = []
        for reader in site.started.others:
            if (identity := _identity(reader.unit)) in unmatched:
                unmatched.remove(identity)  # a second one is some other cluster's
            else:
                outsiders.append(reader)
        site.started.search.resume(self._edited, [*peers, *outsiders])
        return site.started._replace(others=outsiders)


def _can_share(started: LocatedRequest) -> bool:
    """Only values are shared, and only where rendering shows what each cluster gets."""
    request, is_terraform = started.request, isinstance(started.ownership.owner.unit, Applied)
    return not (request.like or request.deletes or started.match.is_by_shape or is_terraform)


def _identity(unit: Renderable) -> object:
    """Return what is the same for a unit, whichever cluster's index has found it."""
    return unit.place, unit.description, tuple(unit.paths())

"""What the repositories deploy before a change and after it, matched up."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

from bot.model.gitops import ArgoApplication
from bot.model.settings import SourceMapping
from bot.sources.deployers.argocd import named_by_failed
from bot.sources.deployers.deployed import Definition, DeployedSource, Deployer, Opaque
from bot.sources.deployers.flux import revision_in_git
from bot.sources.documents import dig
from bot.sources.files import Files
from bot.sources.formats.helm import Chart, Release
from bot.sources.formats.manifests import Directory
from bot.sources.index.source_index import SourceIndex

# The parts of a deployer's `spec` that can change what it deploys.
_INPUTS = (
    *("source", "sources", "sourceHydrator", "sourceRef", "path", "patches", "components"),
    "postBuild",
    *("namePrefix", "nameSuffix", "chart", "chartRef", "values", "valuesFrom", "postRenderers"),
)

Source = tuple[DeployedSource, ...]  # all that one deployer deploys, or one guess


@dataclass(frozen=True, eq=False)
class Side:
    index: SourceIndex
    files: Files  # the checkout that changes
    of_workloads: bool = False

    @cached_property
    def sources(self) -> list[Source]:
        found: dict[object, list[DeployedSource]] = {}
        for source in self.index.of_workloads if self.of_workloads else self.index.of_pools:
            found.setdefault(source.definition or source, []).append(source)
        return list(map(tuple, found.values()))

    def as_live(self, deployer: Deployer, definition: Definition | None) -> Source:
        if not definition or not definition.body:
            return tuple(self.index.unseen(deployer))
        return tuple(self.index.sources_of(replace(definition, deployer=deployer)))

    def reach(self, source: Source, paths: frozenset[str]) -> set[str]:
        """Return the changed files that it reads, and that a merge would deploy."""
        found = {path for part in source for path in self._read_by(part, paths)}
        for above in source[0].installers() if source else ():
            if above.stopped:
                found -= above.reads
        return found

    def _read_by(self, source: DeployedSource, paths: frozenset[str]) -> Iterator[str]:
        unit = source.unit
        if isinstance(unit, Release) and isinstance(unit.chart, Chart) and not source.stopped:
            yield from paths.intersection(
                unit.chart.paths() if unit.chart.files is self.files else ()
            )
        if unit.files is not self.files or source.stopped:
            return
        yield from paths & source.reads
        if source.environment:
            yield from paths & {unit.place.path, *source.left_out.get("secrets", ())}
        if isinstance(unit, Opaque) and not unit.read and not source.definition:
            yield from paths & {unit.place.path}
        yield from named_by_failed(source, paths)


@dataclass(frozen=True, eq=False)
class Pair:
    """One source on both sides. It is empty on the side that lacks it."""

    before: Source
    after: Source

    @property
    def first(self) -> DeployedSource:
        return (self.before or self.after)[0]

    @property
    def description(self) -> str:
        return (self.first.definition or self.first.unit).description

    @cached_property
    def is_redefined(self) -> bool:
        """Whether its deployer has other settings."""
        return self.is_repinned or _settings(self.before) != _settings(self.after)

    @cached_property
    def has_other_files(self) -> bool:
        """Whether it names another folder or other value files."""
        old, new = (
            [(part.folder, part.value_files) for part in side] for side in (self.before, self.after)
        )
        return old != new

    @cached_property
    def is_repinned(self) -> bool:
        """Whether it depends on another revision, through an object that is not its deployer."""
        return bool(self.before and self.after) and _pins(self.before) != _pins(self.after)


class Sides:
    def __init__(self, base: Side, head: Side, paths: frozenset[str]) -> None:
        self.base, self.head, self.paths = base, head, paths
        self.report = base.index.report
        self._live: dict[tuple[int, Pair | None], Pair] = {}

    @cached_property
    def pairs(self) -> list[Pair]:
        old, new, found = list(self.base.sources), list(self.head.sources), []
        for key in (_exactly, _by_place, _by_name):
            waiting: dict[Hashable, list[Source]] = {}
            for source in new:
                waiting.setdefault(key(source), []).append(source)
            unmatched = []
            for source in old:
                if same := waiting.get(key(source)):
                    found.append(Pair(source, same.pop(0)))
                else:
                    unmatched.append(source)
            old, new = unmatched, [source for rest in waiting.values() for source in rest]
        # What its parent no longer installs is still in its file, and is not deployed.
        dropped = {_own_place(source) for source in old}
        new = [
            source for source in new if source[0].installers() or _own_place(source) not in dropped
        ]
        return [
            *found,
            *(Pair(source, self._guessed(source[0])) for source in old),
            *(Pair((), source) for source in new),
        ]

    def pair_of(self, source: DeployedSource) -> Pair:
        """Return the pair of a source of the base, which may be that of a live deployer."""
        definition = source.definition
        if definition and definition.of:
            return self.live(definition.deployer, self._by_origin.get(definition.of))
        origin = definition or source
        if origin not in self._by_origin:
            self._by_origin[origin] = Pair((source,), self._guessed(source))
        return self._by_origin[origin]

    def live(self, deployer: Deployer, written: Pair | None) -> Pair:
        """Return what a live deployer deploys, unless the change rewrites the deployer."""
        sources = (written.before, written.after) if written else ((), ())
        old, new = (source[0].definition if source else None for source in sources)
        if written and not (old and new and old.deployer == new.deployer):
            return written
        if written and written.is_repinned:
            return written
        if (key := (id(deployer), written)) not in self._live:
            before, after = self.base.as_live(deployer, old), self.head.as_live(deployer, new)
            self._live[key] = Pair(before, after)
        return self._live[key]

    def reach(self, pair: Pair) -> set[str]:
        paths = self.paths
        return self.base.reach(pair.before, paths) | self.head.reach(pair.after, paths)

    def is_touched(self, pair: Pair) -> bool:
        if self.reach(pair):
            return True
        if not pair.first.definition:
            return bool(pair.before) and pair.has_other_files
        is_held = all(
            any(above.stopped for above in source[0].installers())
            for source in (pair.before, pair.after)
            if source
        )
        return pair.is_repinned or (pair.is_redefined and not is_held)

    @cached_property
    def _by_origin(self) -> dict[object, Pair]:
        return {pair.first.definition or pair.first: pair for pair in self.pairs if pair.before}

    def _guessed(self, old: DeployedSource) -> Source:
        """Return the same guess in the head, for as long as its files are there."""
        if not old.is_guess:
            return ()
        unit = old.unit
        files = self.head.files if unit.files is self.base.files else unit.files
        if isinstance(unit, Opaque):
            return (replace(old, unit=replace(unit, files=files)),)
        path = unit.name if isinstance(unit, Directory) else old.folder
        value_files = tuple(name for name in old.value_files if name in files.paths)
        if path not in files.paths and not files.under(path):
            return ()
        if old.value_files and old.value_files[-1] not in value_files:
            return ()
        entry = SourceMapping(cluster="any", path=path or ".", value_files=value_files)
        new = self.head.index.guesses[files].mapped(entry)
        if isinstance(unit, Release) and isinstance(new.unit, Release):
            new = replace(new, unit=replace(new.unit, name=unit.name, namespace=unit.namespace))
        return (new,)


def _settings(source: Source) -> list[object]:
    definitions = source[0].definitions()[:1] if source else []
    return [[dig(definition.body, "spec", key) for key in _INPUTS] for definition in definitions]


def _pins(source: Source) -> list[object]:
    found: list[object] = []
    for above in source[0].lineage():
        if not above.definition:
            continue
        deployer = above.definition.deployer
        if not isinstance(deployer, ArgoApplication):
            found += revision_in_git(deployer.source, above.definition)
        elif above is not source[0] and above.stopped:
            found += [one.revision for one in deployer.sources]
    return [pin for index, pin in enumerate(found) if pin not in found[:index]]


def _identity(source: DeployedSource) -> Hashable:
    unit, definition = source.unit, source.definition
    if definition:
        deployer = definition.deployer
        where = deployer.destination_cluster if isinstance(deployer, ArgoApplication) else ""
        return type(deployer), deployer.name, definition.cluster, where
    name = unit.name if isinstance(unit, Directory | Release) else ""
    stack = source.value_files[-1:] if source.is_guess else unit.place.path
    checkout = unit.files.checkout
    return checkout.repository, type(unit), name, source.folder, stack, source.environment


def _own_place(source: Source) -> Hashable:
    return _identity(source[0]), [
        *(definition.place.path for definition in source[0].definitions()),
        "",
    ][0]


def _by_name(source: Source) -> Hashable:
    return tuple(map(_identity, source[0].lineage()))


def _by_place(source: Source) -> Hashable:
    return _by_name(source), tuple(definition.place.path for definition in source[0].definitions())


def _exactly(source: Source) -> Hashable:
    return _by_place(source), tuple((part.folder, part.value_files) for part in source)

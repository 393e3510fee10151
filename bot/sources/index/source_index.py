"""Everything that the repositories deploy, from the top down.

A deployer's units can install more deployers. Only those units are rendered here.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache, cached_property
from itertools import chain

from bot.model.gitops import ArgoApplication
from bot.model.patches import BUDGET, NODE_CLASS, NODE_POOL, SCALER, WORKLOADS, Target
from bot.model.report import ClusterReport
from bot.sources.deployers import argocd, helmfile
from bot.sources.deployers.definitions import (
    Definitions,
    deployer_files_in,
)
from bot.sources.deployers.deployed import Definition, DeployedSource, Deployer, Opaque, has_inline
from bot.sources.deployers.flux import Flux
from bot.sources.deployers.guesses import NAMELESS, Guesses, ReleaseName
from bot.sources.deployers.marks import deployers_of, may_be, release_of
from bot.sources.deployers.remotes import default_branches
from bot.sources.deployers.terraform import Terraform
from bot.sources.files import Files
from bot.sources.formats.inputs import Fixed
from bot.sources.index.installed import InstalledDeployers, may_install, reads_an_installer
from bot.sources.patterns import PLACEHOLDER
from bot.sources.refusals import Code, Place, Refused
from bot.sources.subjects import Subject

WORKLOAD_KINDS = (*WORKLOADS, BUDGET, SCALER)

_DEEPEST = 6
_MOST_SOURCES = 20_000


class SourceIndex:
    """Built once for a commit, and shared by every edit and plan that reads it."""

    def __init__(
        self, report: ClusterReport, repositories: Sequence[Files], subjects: Sequence[Subject]
    ) -> None:
        """Index the repositories. `subjects` say where to start, and what is worth rendering."""
        self.report, self.repositories = report, repositories
        self.homes = default_branches(repositories)
        self.guesses = {files: Guesses(files) for files in repositories}
        self.terraform = {files: Terraform(files, report.cluster) for files in self.homes}
        self.definitions = Definitions(report.cluster)
        self.live_deployers = cache(lambda marks: deployers_of(marks, report))
        self.unseen = cache(self._unseen)
        self.as_live: dict[Deployer, list[DeployedSource]] = {}  # as `of_live` has worked out
        self._subjects = subjects
        self._installed = InstalledDeployers(self.definitions, self.guesses, subjects)
        self._flux = Flux(report, repositories)
        self._found: list[DeployedSource] = []
        self._copies: set[object] = set()
        self._reached: set[tuple[Files, str]] = set()
        self._with_guesses = cache(self._guess)

    @cached_property
    def declared(self) -> list[DeployedSource]:
        """What deployers deploy, and the charts and overlays that seem to install deployers."""
        deployer_files = {files: deployer_files_in(files) for files in self.homes}
        written = [
            definition
            for files in self.homes
            for definition in self.definitions.written_in(files, deployer_files[files])
            if not self.guesses[files].is_patch(definition.place.path)
        ]
        plain = [source for definition in written for source in self.sources_of(definition)]
        for files in self.homes:
            self._walk(self.terraform[files].installers(deployer_files[files]))
        written += (source.definition for source in self._found if source.definition)
        self._walk(source for root in self._live_roots(written) for source in self.sources_of(root))
        self._walk_unreached(_tops(plain, self.guesses))
        for files in self.homes:
            guesses = self.guesses[files]
            self._walk(helmfile.releases_in(files))
            self._walk(guesses.releases(deployer_files[files], _in(files, self._found)))
            overlays = _unbuilt(guesses.overlays(deployer_files[files]), [*self._found, *plain])
            # Those that install deployers come first, since their deployers may build the rest.
            tops = list(filter(reads_an_installer, overlays))
            self._walk(tops)
            self._walk(_unbuilt((source for source in overlays if source not in tops), self._found))
        self._walk_unreached(plain)
        return self._found

    def around(self, subject: Subject) -> list[DeployedSource]:
        """Return what is declared, with a guess at each other unit that may hold this object."""
        target = subject.target if subject.target.namespace else Target(subject.target.kind, "")
        return self._with_guesses(target, self.release_of(subject))

    @cached_property
    def of_pools(self) -> list[DeployedSource]:
        """What is declared, with the guesses for every pool and class, be it live or not."""
        releases = dict.fromkeys(map(self.release_of, self._subjects)) or [NAMELESS]
        return self._of_kinds((NODE_POOL, NODE_CLASS), list(releases))

    @cached_property
    def of_workloads(self) -> list[DeployedSource]:
        """The same for workloads, budgets and HPAs. No guessed release has a name."""
        return self._of_kinds(WORKLOAD_KINDS, [NAMELESS])

    def _of_kinds(
        self, kinds: Sequence[str], releases: Sequence[ReleaseName]
    ) -> list[DeployedSource]:
        lists = (self._with_guesses(Target(kind, ""), name) for kind in kinds for name in releases)
        return [source for source in dict.fromkeys(chain.from_iterable(lists)) if not source.root]

    def release_of(self, subject: Subject) -> ReleaseName:
        """Return the name for a guessed release. It matters only if the guess may be the owner."""
        return NAMELESS if self.live_deployers(subject.marks) else release_of(subject.marks)

    def written_as(self, deployer: Deployer) -> list[DeployedSource]:
        """Return what Git's definitions of a live deployer deploy."""
        named = (*self._by_deployer.get(deployer.name, ()), *self._by_deployer.get("", ()))
        return [source for source in named if may_be(source.definitions()[0].deployer, deployer)]

    def sources_of(self, definition: Definition) -> list[DeployedSource]:
        deployer = definition.deployer
        if isinstance(deployer, ArgoApplication):
            return list(argocd.sources_of(deployer, definition, self.repositories))
        return [self._flux.source_of(deployer, definition)]

    def only_live(self, deployer: Deployer) -> Definition:
        return Definition(deployer, self.homes[0], Place(deployer.name))

    def _unseen(self, deployer: Deployer) -> list[DeployedSource]:
        """Return what a live deployer deploys, when the settings inside it are not in Git."""
        definition = self.only_live(deployer)
        if not has_inline(deployer):
            return self.sources_of(definition)
        blind = self.sources_of(replace(definition, input_at=lambda _: Fixed(None)))
        return [
            replace(
                source,
                unit=Opaque(
                    source.unit.files, source.unit.place, definition.description, source.reads
                ),
            )
            for source in blind
        ]

    @cached_property
    def _by_deployer(self) -> dict[str, list[DeployedSource]]:
        """A name with a placeholder could be any, and is kept under the empty one."""
        found: dict[str, list[DeployedSource]] = {}
        for source in self.declared:
            if source.definition:
                name = source.definition.deployer.name
                found.setdefault("" if PLACEHOLDER.search(name) else name, []).append(source)
        return found

    def _live_roots(self, written: Sequence[Definition]) -> Iterator[Definition]:
        """Yield the top of each subject's live chain, which is often applied by hand."""
        roots: list[Deployer] = []
        for subject in self._subjects:
            line = self.live_deployers(subject.marks)[:1]
            while line and (above := self.live_deployers(line[-1].marks)):
                if above[0] in line:
                    break
                line.append(above[0])
            if line[1:] and line[-1] not in roots:
                roots.append(line[-1])
        for root in roots:
            if not any(may_be(definition.deployer, root) for definition in written):
                yield self.only_live(root)

    def _guess(self, target: Target, release: ReleaseName) -> list[DeployedSource]:
        """Guess only for the files that nothing declared reads."""
        found = list(self.declared)
        for files in self.homes:
            guesses, paths = self.guesses[files], files.about(target)
            known = [
                source for source in _in(files, found) if release == NAMELESS or not source.is_guess
            ]
            charts = guesses.releases(paths, known, release)
            renamed = {(source.folder, source.value_files) for source in charts}
            found = [
                source
                for source in found
                if not source.is_guess or (source.folder, source.value_files) not in renamed
            ]
            found += charts
            found += _unbuilt(guesses.overlays(paths), found)
            read = {path for source in _in(files, found) for path in source.reads}
            loose = (
                path for path in paths if path not in read and (files, path) not in self._reached
            )
            found += (guesses.manifest(path) for path in loose if files.is_manifest(path))
        return found

    def _walk_unreached(self, sources: Iterable[DeployedSource]) -> None:
        by_file: dict[tuple[Files, str], list[DeployedSource]] = {}
        for source in sources:
            by_file.setdefault(_home(source), []).append(source)
        for home, found in by_file.items():
            if home not in self._reached:
                self._reached.add(home)
                self._walk(
                    found,
                    beside=[definition for source in found for definition in source.definitions()],
                )

    def _walk(self, sources: Iterable[DeployedSource], beside: Sequence[Definition] = ()) -> None:
        for source in filter(self._is_new, sources):
            if len(self._found) >= _MOST_SOURCES:
                cause = f"The repositories deploy more than {_MOST_SOURCES:,} things."
                raise Refused(Code.UNREADABLE, cause)
            self._found.append(source)
            self._reached.update((source.unit.files, path) for path in source.reads)
            for child in self._children_of(source, beside):
                self._walk(self.sources_of(child), beside)

    def _children_of(
        self, source: DeployedSource, beside: Sequence[Definition]
    ) -> list[Definition]:
        """Return the deployers that a source installs.

        A root usually installs itself too. Where the two differ, that copy is what runs.
        """
        above = source.definitions()
        children = self._installed.by(source) if len(above) < _DEEPEST else []
        for child in children if not source.installers() else ():
            if self._is_itself(child, source):
                return [child]
        known = {_identity(definition) for definition in (*above, *beside)}
        return [child for child in children if _identity(child) not in known]

    def _is_itself(self, child: Definition, root: DeployedSource) -> bool:
        """Tell whether a root's child is the root again, with settings that it lacks."""
        own = root.definition
        if own and own.body:
            is_same = _identity(child) == _identity(own)
            return is_same and child.body.get("spec") != own.body.get("spec")
        if own and not may_be(child.deployer, own.deployer):
            return False
        inputs = (root.folder, root.value_files)
        return not root.root and any(
            (source.folder, source.value_files) == inputs and source.reads
            for source in self.sources_of(child)
        )

    def _is_new(self, source: DeployedSource) -> bool:
        """Tell whether to index a source, which may be a copy for clusters that Git does not list.

        Such copies multiply at each level, so one stands for all that read the same files.
        """
        definitions = source.definitions()
        if not any(definition.fans_out for definition in definitions):
            return True
        own, files = definitions[0], source.unit.files
        is_ours = all(definition.cluster in ("", self.report.cluster) for definition in definitions)
        key = (
            files,
            own.place,
            own.deployer.name,
            is_ours,
            source.reads,
            not source.stopped,
        )
        is_new = key not in self._copies
        self._copies.add(key)
        return is_new


def _identity(definition: Definition) -> object:
    return type(definition.deployer), definition.deployer.name, definition.place.path


def _in(files: Files, sources: Iterable[DeployedSource]) -> list[DeployedSource]:
    return [source for source in sources if source.unit.files is files and source.reads]


def _unbuilt(
    overlays: Iterable[DeployedSource], known: Iterable[DeployedSource]
) -> list[DeployedSource]:
    """Leave out those that a deployer builds, even one that is only defined inside the overlay."""
    guessed = list(overlays)
    built = (
        {(source.unit.files, path) for source in known for path in source.reads}
        if guessed
        else set()
    )
    return [
        overlay for overlay in guessed if (overlay.unit.files, overlay.unit.place.path) not in built
    ]


def _tops(
    plain: Sequence[DeployedSource], guesses: dict[Files, Guesses]
) -> Iterator[DeployedSource]:
    """Yield the sources whose deployer nothing in another file installs."""
    installed = {
        (source.unit.files, path)
        for source in plain
        for path in source.reads
        if (source.unit.files, path) != _home(source)
    }
    for source in plain:
        files, path = _home(source)
        installs_itself = (
            path in source.reads and source.unit.files is files and not source.value_files
        )
        if not may_install(source) and guesses[files].is_built_only_in_place(path):
            continue  # it reads its own file for its inline values
        is_built = guesses[files].importers(path) and not installs_itself
        if (files, path) not in installed and not is_built:
            yield source


def _home(source: DeployedSource) -> tuple[Files, str]:
    definition = source.definitions()[0]
    return definition.files, definition.place.path

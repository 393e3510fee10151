"""Everything that the repositories deploy, from the top down.

A deployer's units can install more deployers. Only those units are rendered here.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property

from bot.model.gitops import ArgoApplication
from bot.model.karpenter import NodeClass, NodePool
from bot.model.report import ClusterReport
from bot.sources.deployers import argocd, helmfile
from bot.sources.deployers.definitions import INSTALLERS, KINDS, Definitions, holders_in
from bot.sources.deployers.deployed import Definition, DeployedSource, Deployer, Opaque, has_inline
from bot.sources.deployers.flux import Flux
from bot.sources.deployers.guesses import Guesses
from bot.sources.deployers.marks import deployers_of, may_be, release_of
from bot.sources.deployers.remotes import default_branches
from bot.sources.directories import Directory
from bot.sources.files import Files
from bot.sources.formats.helm import Chart, Release
from bot.sources.formats.inputs import Fixed
from bot.sources.refusals import Code, Place, Refused

_DEEPEST = 6
_MOST_DEPLOYMENTS = 20_000
_ABOUT_POOLS = re.compile(r"karpenter|node-?pool|consolidat", re.IGNORECASE)


class SourceIndex:
    def __init__(
        self,
        report: ClusterReport,
        pools: Sequence[NodePool | NodeClass],
        repositories: Sequence[Files],
        kinds: Sequence[str] = ("NodePool",),
    ) -> None:
        """The marks of `pools` say where to start. Units are guessed for the files of `kinds`."""
        self.report = report
        self.repositories = repositories
        unclaimed = [pool for pool in pools if not deployers_of(pool.marks, report)] or pools[:1]
        releases = [*dict.fromkeys(map(release_of, unclaimed))] or [(None, None)]
        self.guesses = {files: Guesses(files, releases) for files in repositories}
        self.definitions = Definitions(report.cluster)
        self._pools = pools
        self._kinds = kinds
        self._flux = Flux(report, repositories)
        self._found: list[DeployedSource] = []
        self._copies: set[object] = set()
        self._reached: set[tuple[Files, str]] = set()

    @cached_property
    def deployments(self) -> list[DeployedSource]:
        """Declared ones first, so that a guess is made only for what they leave unread."""
        homes = default_branches(self.repositories)
        written = [
            d for files in homes for d in self.definitions.written_in(files, holders_in(files))
        ]
        plain = [each for definition in written for each in self.deployments_of(definition)]
        self._walk(each for root in self._live_roots(written) for each in self.deployments_of(root))
        self._walk_unreached(_tops(plain, self.guesses))
        for files in homes:
            self._walk(helmfile.releases_in(files))
            self._walk(self.guesses[files].releases(holders_in(files), self._in(files)))
            self._walk_guessed(self.guesses[files].overlays(holders_in(files)), plain)
        self._walk_unreached(plain)
        for files in homes:
            self._guess_pools(files)
        return self._found

    def deployments_of(self, definition: Definition) -> list[DeployedSource]:
        deployer = definition.deployer
        if isinstance(deployer, ArgoApplication):
            return list(argocd.deployments_of(deployer, definition, self.repositories))
        return [self._flux.deployment_of(deployer, definition)]

    def only_live(self, deployer: Deployer) -> Definition:
        return Definition(deployer, default_branches(self.repositories)[0], Place(deployer.name))

    def unseen(self, deployer: Deployer) -> Iterator[DeployedSource]:
        """What a live deployer deploys, when the settings inside it are not in Git."""
        definition = self.only_live(deployer)
        if not has_inline(deployer):
            yield from self.deployments_of(definition)
            return
        for each in self.deployments_of(replace(definition, input_at=lambda _: Fixed(None))):
            unit = Opaque(each.unit.files, each.unit.place, definition.description, each.reads)
            yield replace(each, unit=unit)

    def _live_roots(self, written: Sequence[Definition]) -> Iterator[Definition]:
        """The top of each pool's live chain. It is often applied by hand, and not in Git."""
        roots: list[Deployer] = []
        for pool in self._pools:
            chain = deployers_of(pool.marks, self.report)[:1]
            while chain and (above := deployers_of(chain[-1].marks, self.report)):
                if above[0] in chain:
                    break
                chain.append(above[0])
            if chain[1:] and chain[-1] not in roots:
                roots.append(chain[-1])
        for root in roots:
            if not any(may_be(each.deployer, root) for each in written):
                yield self.only_live(root)

    def _guess_pools(self, files: Files) -> None:
        guesses = self.guesses[files]
        paths = sorted({path for kind in self._kinds for path in files.declaring(kind)})
        self._walk(guesses.releases(paths, self._in(files)))
        self._walk_guessed(guesses.overlays(paths), ())
        loose = (p for p in paths if files.is_manifest(p) and (files, p) not in self._reached)
        self._walk([guesses.manifest(path) for path in loose])

    def _walk_guessed(
        self, overlays: Iterable[DeployedSource], plain: Sequence[DeployedSource]
    ) -> None:
        """Not those that a deployer builds, even one that is only defined inside the overlay."""
        built = {(e.unit.files, p) for e in (*self._found, *plain) for p in e.reads}
        self._walk([e for e in overlays if (e.unit.files, e.unit.place.path) not in built])

    def _walk_unreached(self, deployments: Iterable[DeployedSource]) -> None:
        by_file: dict[tuple[Files, str], list[DeployedSource]] = {}
        for each in deployments:
            by_file.setdefault(_home(each), []).append(each)
        for home, found in by_file.items():
            if home not in self._reached:
                self._reached.add(home)
                self._walk(found, beside=[d for each in found for d in each.definitions()])

    def _walk(
        self, deployments: Iterable[DeployedSource], beside: Sequence[Definition] = ()
    ) -> None:
        for deployment in filter(self._is_new, deployments):
            if len(self._found) >= _MOST_DEPLOYMENTS:
                cause = f"The repositories deploy more than {_MOST_DEPLOYMENTS:,} things."
                raise Refused(Code.UNREADABLE, cause)
            self._found.append(deployment)
            self._reached.update((deployment.unit.files, path) for path in deployment.reads)
            above = deployment.definitions()
            if len(above) < _DEEPEST:
                # A root usually installs itself too.
                known = {
                    (type(d.deployer), d.deployer.name, d.place.path) for d in (*above, *beside)
                }
                for child in self._installed_by(deployment):
                    if (type(child.deployer), child.deployer.name, child.place.path) not in known:
                        self._walk(self.deployments_of(child), beside)

    def _is_new(self, deployment: DeployedSource) -> bool:
        """Copies for clusters that Git does not list multiply at each level, and most are alike.

        One stands for all that read the same files, since any of them counts as a crowd.
        """
        definitions = deployment.definitions()
        if not any(each.fans_out for each in definitions):
            return True
        own, files = definitions[0], deployment.unit.files
        is_ours = all(each.cluster in ("", self.report.cluster) for each in definitions)
        key = (
            files,
            own.place,
            own.deployer.name,
            is_ours,
            deployment.reads,
            not deployment.stopped,
        )
        is_new = key not in self._copies
        self._copies.add(key)
        return is_new

    def _installed_by(self, parent: DeployedSource) -> list[Definition]:
        files = parent.unit.files
        if not _may_install(parent):
            return []
        holders = [path for path in holders_in(files) if path in parent.reads]
        if holders and not isinstance(parent.unit, Directory) and self._may_matter(parent):
            try:
                return self.definitions.rendered_by(parent, holders)
            except Refused:
                pass  # the files as they are written still show who reads what
        return [
            replace(each, parent=parent) for each in self.definitions.written_in(files, holders)
        ]

    def _may_matter(self, deployment: DeployedSource) -> bool:
        """A repository can have hundreds of overlays that each install an unrelated release."""
        files = deployment.unit.files
        if any(not deployment.reads.isdisjoint(files.declaring(kind)) for kind in INSTALLERS):
            return True
        texts = [files.read(path) for path in deployment.reads]
        return any(_ABOUT_POOLS.search(text) or "GitRepository" in text for text in texts) or any(
            pool.name in text for pool in self._pools for text in texts
        )

    def _in(self, files: Files) -> list[DeployedSource]:
        return [each for each in self._found if each.unit.files is files and each.reads]


def _tops(
    plain: Sequence[DeployedSource], guesses: dict[Files, Guesses]
) -> Iterator[DeployedSource]:
    """Those whose deployer nothing in another file installs."""
    installed = {
        (each.unit.files, path)
        for each in plain
        for path in each.reads
        if (each.unit.files, path) != _home(each)
    }
    for each in plain:
        files, path = _home(each)
        installs_itself = path in each.reads and each.unit.files is files and not each.value_files
        if not _may_install(each) and guesses[files].is_built_only_in_place(path):
            continue  # it reads its own file for its inline values
        is_built = guesses[files].importers(path) and not installs_itself
        if (files, path) not in installed and not is_built:
            yield each


def _may_install(deployment: DeployedSource) -> bool:
    """A release also reads the file of its own deployer, which is no sign that it makes one."""
    unit = deployment.unit
    if not isinstance(unit, Release) or not deployment.definition:
        return True
    if not isinstance(unit.chart, Chart):
        return False
    own = {*unit.chart.paths(), *deployment.value_files}
    inline = str(deployment.definition.body.get("spec"))
    return not own.isdisjoint(holders_in(unit.files)) or any(kind in inline for kind in KINDS)


def _home(deployment: DeployedSource) -> tuple[Files, str]:
    definition = deployment.definitions()[0]
    return definition.files, definition.place.path

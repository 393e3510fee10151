"""The deployers that a source installs."""

import posixpath
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import chain

from bot.model.gitops import FluxKustomization
from bot.sources.deployers.definitions import (
    INSTALLERS,
    KINDS,
    Definitions,
    deployer_files_among,
)
from bot.sources.deployers.deployed import Definition, DeployedSource
from bot.sources.deployers.guesses import Guesses
from bot.sources.documents import dig
from bot.sources.files import Files, folder_of
from bot.sources.formats.helm import Chart, Release
from bot.sources.formats.kustomize import Overlay
from bot.sources.formats.manifests import Directory
from bot.sources.refusals import Refused
from bot.sources.subjects import Subject

_ABOUT_POOLS = re.compile(r"karpenter|node-?pool|consolidat", re.IGNORECASE)


class InstalledDeployers:
    """Renders a source if its deployers may bear on the subjects, and else reads its files."""

    def __init__(
        self,
        definitions: Definitions,
        guesses: Mapping[Files, Guesses],
        subjects: Sequence[Subject],
    ) -> None:
        self._definitions, self._guesses = definitions, guesses
        # Whatever installs any other kind of deployer is always rendered.
        named = ((subject.name, subject.marks.flux_owner("helm")[1]) for subject in subjects)
        self._names = set(filter(None, chain.from_iterable(named)))

    def by(self, parent: DeployedSource) -> list[Definition]:
        files = parent.unit.files
        if not may_install(parent):
            return []
        deployer_files = deployer_files_among(files, _own_files(parent))
        if deployer_files and not isinstance(parent.unit, Directory) and self._may_matter(parent):
            try:
                return self._definitions.rendered_by(parent, deployer_files)
            except Refused:
                pass  # the files as they are written still show who reads what
        return [
            replace(definition, parent=parent)
            for definition in self._definitions.written_in(files, deployer_files)
            if _has_path(definition) or not self._guesses[files].is_patch(definition.place.path)
        ]

    def _may_matter(self, source: DeployedSource) -> bool:
        """Tell whether a source that installs deployers is worth rendering.

        A repository can have hundreds of overlays that each install an unrelated release.
        """
        if reads_an_installer(source):
            return True
        own = "\n".join(map(source.unit.files.read, _own_files(source)))
        settings = source.definition.body.get("spec") if source.definition else ""
        text = f"{own}\n{settings}"
        if "GitRepository" in own and any(folder in text for folder in self._chart_folders):
            return True
        return any(name in text for name in self._names) or bool(_ABOUT_POOLS.search(text))

    @cached_property
    def _chart_folders(self) -> set[str]:
        charts = (path for files in self._guesses for path in files.named("Chart.yaml"))
        return {posixpath.basename(folder_of(path)) for path in charts}


def reads_an_installer(source: DeployedSource) -> bool:
    files, own = source.unit.files, _own_files(source)
    return any(not own.isdisjoint(files.declaring(kind)) for kind in INSTALLERS)


def _own_files(source: DeployedSource) -> frozenset[str]:
    """Return the files that its objects come from.

    An overlay also reads all that makes its own deployer, and installs none of that.
    """
    return frozenset(source.unit.built()) if isinstance(source.unit, Overlay) else source.reads


def _has_path(definition: Definition) -> bool:
    """A Kustomization with no path builds the whole repository, which a patch does not mean."""
    return not isinstance(definition.deployer, FluxKustomization) or bool(
        dig(definition.body, "spec", "path")
    )


def may_install(source: DeployedSource) -> bool:
    """Tell whether a source may install a deployer.

    A release also reads the file of its own deployer, which is no sign that it makes one.
    """
    unit = source.unit
    if not isinstance(unit, Release) or not source.definition:
        return True
    if not isinstance(unit.chart, Chart):
        return False
    own = {*unit.chart.paths(), *source.value_files}
    inline = str(source.definition.body.get("spec"))
    return bool(deployer_files_among(unit.files, own)) or any(kind in inline for kind in KINDS)

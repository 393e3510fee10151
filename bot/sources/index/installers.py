"""What installs the owner's deployer may make more from the same values."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from bot.sources.deployers.definitions import KINDS
from bot.sources.deployers.deployed import DeployedSource, Opaque
from bot.sources.documents import Object, dig, items
from bot.sources.files import Files
from bot.sources.formats.kustomize import Overlay
from bot.sources.formats.manifests import Directory
from bot.sources.formats.units import Edited, Renderable
from bot.sources.index.source_index import SourceIndex
from bot.sources.refusals import Place, Refused


def installers_of(owner: DeployedSource, kind: str, index: SourceIndex) -> Iterator[Renderable]:
    files = owner.unit.files
    readable = (source for source in (*owner.lineage(), *index.declared) if source.reads)
    followed = {source.definition.deployer.name for source in readable if source.definition}
    for above in owner.installers():
        if above.unit.files is not files or _is_itself(above, owner):
            continue
        if isinstance(above.unit, Directory) or not _renders(above):
            # An app of apps may take in the object's manifest too, and apply it to its own cluster.
            read = above.reads.intersection(files.declaring(kind))
            read = read.difference(definition.place.path for definition in owner.definitions())
            yield Opaque(files, above.unit.place, above.unit.description, read)
        else:
            yield _Rest(files, above.unit.place, above, owner, followed)


def _is_itself(installer: DeployedSource, owner: DeployedSource) -> bool:
    """Tell whether it is a root that installs itself, as written or as it was first applied."""
    is_bootstrap = installer.is_guess and isinstance(installer.unit, Overlay)
    is_same_place = installer.unit.place == owner.unit.place
    return installer.folder == owner.folder and (is_bootstrap or is_same_place)


def _renders(source: DeployedSource) -> bool:
    """Tell whether it renders. If not, its deployers were read as they are written."""
    try:
        source.buildable.render({})
    except Refused:
        return False
    return True


@dataclass(frozen=True)
class _Rest(Renderable):
    """An installer's objects, less the deployers that are judged by what they deploy."""

    files: Files
    place: Place
    installer: DeployedSource
    owner: DeployedSource
    followed: Collection[str]

    @property
    def description(self) -> str:
        return f"the rest of {self.installer.unit.description}"

    def paths(self) -> Sequence[str]:
        return sorted(self.installer.reads)

    def render(self, edited: Edited) -> Sequence[Object]:
        objects = self.installer.buildable.render(edited)
        deployers = [found for found in objects if self._is_followed(found)]
        bodies = (*deployers, *(definition.body for definition in self.owner.definitions()))
        inputs = [("ConfigMap", name) for body in bodies for name in _config_maps_of(body)]
        return [
            found
            for found in objects
            if not self._is_followed(found) and (found.get("kind"), _name_of(found)) not in inputs
        ]

    def _is_followed(self, found: Object) -> bool:
        kind = found.get("kind")
        return kind == "ApplicationSet" or (kind in KINDS and _name_of(found) in self.followed)


def _config_maps_of(deployer: Object) -> Iterator[object]:
    for at in (("valuesFrom",), ("postBuild", "substituteFrom")):
        yield from (dig(reference, "name") for reference in items(dig(deployer, "spec", *at)))


def _name_of(found: Object) -> str:
    return str(dig(found, "metadata", "name"))

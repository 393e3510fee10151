"""Render an overlay with `kustomize build`."""

from collections.abc import Sequence
from dataclasses import dataclass

from bot.model.text import code
from bot.sources.documents import Object
from bot.sources.files import Files
from bot.sources.inputs import Input
from bot.sources.refusals import Place, Tool, unsupported
from bot.sources.units import Edited


@dataclass(frozen=True)
class Overlay:
    """A folder with no kustomization gets one that lists the manifests under it, as in Flux."""

    files: Files
    place: Place
    folder: str
    # A Flux Kustomization's `spec` or an Application's `kustomize`. Read from it: `patches`,
    # `components`, `namePrefix`, `nameSuffix`, and `targetNamespace` or `namespace`.
    settings: Input | None = None
    # Flux's `postBuild`: mappings, the weakest first. With none, nothing is substituted.
    variables: Sequence[Input] = ()

    @property
    def description(self) -> str:
        return f"the Kustomize overlay {code(self.folder or '.')}"

    def reads(self) -> frozenset[str]:
        return frozenset()

    def render(self, edited: Edited) -> Sequence[Object]:
        raise unsupported(Tool.KUSTOMIZE, self.description, self.place)

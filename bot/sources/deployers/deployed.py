"""A unit together with what deploys it. Every tool is read into these two records."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from bot.model.gitops import ArgoApplication, FluxKustomization, FluxRelease
from bot.model.text import code
from bot.sources.documents import Object
from bot.sources.files import Files
from bot.sources.formats.inputs import Fixed, Input, Remembered, Written
from bot.sources.formats.kustomize import Overlay
from bot.sources.formats.terraform.roots import EvaluatedRoot
from bot.sources.formats.terraform.values import Value
from bot.sources.formats.units import Edited, Renderable
from bot.sources.refusals import Code, Place, Refused
from renderers.yaml_splice import KeyPath

Deployer = ArgoApplication | FluxKustomization | FluxRelease

_KINDS = {
    ArgoApplication: "Argo CD Application",
    FluxKustomization: "Flux Kustomization",
    FluxRelease: "Flux HelmRelease",
}


@dataclass(frozen=True, eq=False)
class Definition:
    """A deployer, and the text that it comes from. A report holds none of its inline values."""

    deployer: Deployer
    files: Files
    place: Place
    body: Object = field(default_factory=dict)  # empty for one that is only live
    input_at: Callable[[KeyPath], Input] | None = None
    parent: "DeployedSource | None" = None
    cluster: str = ""  # the name that an ApplicationSet's paths were filled with
    fans_out: bool = False  # it stands for clusters that Git does not list
    of: "Definition | None" = None  # for a live deployer: its definition in the index

    @property
    def title(self) -> str:
        return f"{_KINDS[type(self.deployer)]} {code(self.deployer.name)}"

    @property
    def description(self) -> str:
        return f"the {self.title}"

    def part(self, *at: str | int) -> Input:
        if not self.input_at:
            cause = f"Settings are written inside {self.description}, which no checkout defines."
            raise Refused(Code.NOT_FOUND, cause)
        return self.input_at(at)

    def part_for(self, files: Files, *at: str | int) -> Input:
        """Return a part as an input. An edit is made in one checkout, so another's is fixed."""
        part = self.part(*at)
        return part if files is self.files else Fixed(part.read({}))


@dataclass(frozen=True, eq=False)
class DeployedSource:
    unit: Renderable
    folder: str = ""
    value_files: tuple[str, ...] = ()
    definition: Definition | None = None
    environment: str | None = None  # helmfile's
    stopped: Refused | None = None  # why a merge would not reach it
    left_out: Object = field(default_factory=dict)  # helmfile's settings that are not applied
    root: EvaluatedRoot | None = None  # Terraform's
    clusters: Sequence[Value] = ()  # the names that Terraform gives the cluster

    @cached_property
    def reads(self) -> frozenset[str]:
        try:
            return self.unit.reads()
        except Refused:
            return frozenset(self.unit.files.under(self.folder)) | frozenset(self.value_files)

    @cached_property
    def remembered(self) -> Renderable:
        return Remembered(self.unit)

    @cached_property
    def buildable(self) -> Renderable:
        """The same, less any remote base, which would keep the rest from being rendered."""
        lenient = self.unit.lenient if isinstance(self.unit, Overlay) else None
        return Remembered(lenient) if lenient else self.remembered

    @property
    def is_guess(self) -> bool:
        """Nothing in Git or in the cluster says that it is deployed."""
        return self.definition is None and self.environment is None and self.root is None

    def lineage(self) -> Iterator["DeployedSource"]:
        """Yield itself, then the source that installs its deployer, and so on."""
        yield self
        if self.definition and self.definition.parent:
            yield from self.definition.parent.lineage()

    def installers(self) -> list["DeployedSource"]:
        return list(self.lineage())[1:]

    def definitions(self) -> list[Definition]:
        return [source.definition for source in self.lineage() if source.definition]


@dataclass(frozen=True)
class Opaque(Renderable):
    """A unit that cannot be rendered, so any edit to a file that it reads may change it."""

    files: Files
    place: Place
    title: str
    read: frozenset[str] = frozenset()
    why: Refused | None = None

    @property
    def description(self) -> str:
        return self.title

    def paths(self) -> Sequence[str]:
        return sorted(self.read)

    def reads(self) -> frozenset[str]:
        return self.read

    def render(self, edited: Edited) -> Sequence[Object]:
        cause = f"nodeopt cannot render {self.description}."
        raise self.why or Refused(Code.UNSUPPORTED, cause, self.place)


@dataclass(frozen=True, eq=False)
class Computed:
    """An input that a template makes. Its values can be edited where they come from."""

    compute: Callable[[Edited], Any]
    sources: Sequence[str]
    room: Sequence[Written] = ()  # for new keys

    def read(self, edited: Edited) -> Any:
        return self.compute(edited)

    def paths(self) -> Sequence[str]:
        return self.sources

    def homes(self) -> Sequence[Written]:
        return self.room


def failed(definition: Definition, why: Refused) -> DeployedSource:
    unit = Opaque(definition.files, definition.place, definition.description, why=why)
    return DeployedSource(unit, definition=definition)


def has_inline(deployer: Deployer) -> bool:
    if isinstance(deployer, ArgoApplication):
        return any(
            source.kustomize or (source.helm and source.helm.inline) for source in deployer.sources
        )
    return bool(deployer.inline)

"""Render an overlay with `kustomize build`."""

import json
import posixpath
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from bot.model.text import code
from bot.sources.documents import Object, dig
from bot.sources.edit.goals import Alternatives, Goal
from bot.sources.files import KUSTOMIZATIONS, Files, clean, folder_of
from bot.sources.formats import sandbox
from bot.sources.formats.inputs import Input, Written
from bot.sources.formats.kustomize import overrides
from bot.sources.formats.kustomize.references import References
from bot.sources.formats.kustomize.variables import substituted
from bot.sources.formats.units import Edited
from bot.sources.refusals import Place, Refused
from bot.sources.unreadable import naming_encodings

_SETTINGS = ("patches", "components", "namePrefix", "nameSuffix", "namespace")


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
    has_all_variables: bool = True  # not when some come from a Secret, or from outside Git
    _builds: dict[object, str] = field(default_factory=dict, init=False, compare=False, repr=False)

    @property
    def description(self) -> str:
        return f"the Kustomize overlay {code(self.folder or '.')}"

    def reads(self) -> frozenset[str]:
        return frozenset(self.paths())

    def paths(self) -> Sequence[str]:
        """The strongest first."""
        return self._paths

    def render(self, edited: Edited) -> Sequence[Object]:
        documents = sandbox.documents_of(self._build(edited))
        given = [source.read(edited) for source in self.variables]
        if variables := {k: v for one in given if isinstance(one, dict) for k, v in one.items()}:
            documents = [substituted(one, variables, self.has_all_variables) for one in documents]
        return sandbox.objects_of(documents, self.place)

    def overrides(self, goal: Goal, edited: Edited) -> Iterator[Alternatives]:
        for source in reversed(self.variables):
            yield from overrides.new_variables(goal, self._build(edited), source.homes())
        yield from overrides.in_patches(goal, self.files, self.paths(), edited)
        homes = [Written(self.files, path) for path in self._kustomizations_of_pools()]
        homes += self.settings.homes() if self.settings else ()
        yield from overrides.new_patches(goal, self.files, self.paths(), homes, edited)

    def _kustomizations_of_pools(self) -> Iterator[str]:
        """Its own, then those inside it: a cluster's folder often has one for each component."""
        if own := self.files.first_in(clean(self.folder), *KUSTOMIZATIONS):
            yield own
        for path in sorted({*self.files.under(clean(self.folder))} & {*self.paths()} - {own}):
            if posixpath.basename(path) in KUSTOMIZATIONS:
                part = Overlay(self.files, self.place, folder_of(path))
                if not part.reads().isdisjoint(self.files.declaring("NodePool")):
                    yield path

    @cached_property
    def _paths(self) -> list[str]:
        inputs = [*reversed(self.variables), *filter(None, [self.settings])]
        try:
            settings = self._settings({})
        except Refused:
            settings = {}
        built = self._references(settings, {}).copied.values()
        return [*dict.fromkeys([*(path for one in inputs for path in one.paths()), *built])]

    def _settings(self, edited: Edited) -> dict[str, Any]:
        given = self.settings.read(edited) if self.settings else None
        settings = {key: dig(given, key) for key in _SETTINGS}
        settings["namespace"] = dig(given, "targetNamespace") or settings["namespace"]
        return {key: value for key, value in settings.items() if value}

    def _references(self, settings: dict[str, Any], edited: Edited) -> References:
        references = References(self.files, edited, self.place)
        references.add_settings(settings, clean(self.folder), self.place)
        references.add_root(clean(self.folder))
        return references

    def _build(self, edited: Edited) -> str:
        """The same files always give the same text, so each version is built once."""
        version = frozenset(item for item in edited.items() if item[0] in self._paths)
        if version not in self._builds:
            self._builds[version] = self._run(edited)
        return self._builds[version]

    def _run(self, edited: Edited) -> str:
        settings = self._settings(edited)
        found = self._references(settings, edited)
        if found.faults:
            raise found.faults[0]
        saved = {
            path: self.files.content(real, edited.get(real)) for path, real in found.copied.items()
        }
        saved |= sandbox.as_files(found.made)
        tree = {f"repository/{path}": content for path, content in saved.items()}
        root = posixpath.join("repository", clean(self.folder))
        if settings:
            components = [f"../{root}/{name}" for name in settings.get("components", ())]
            outer = settings | {"resources": [f"../{root}"], "components": components}
            root, tree["outer/kustomization.yaml"] = "outer", json.dumps(outer).encode()
        flags = ["--load-restrictor=LoadRestrictionsNone"] if found.leaves_a_folder else []
        with naming_encodings(self.files, found.copied.values()):
            return sandbox.run("kustomize", ["build", *flags, f"./{root}"], tree, self.place)

"""Render an overlay with `kustomize build`."""

import json
import posixpath
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from bot.model.text import code
from bot.sources.documents import Object, dig, is_remote, items
from bot.sources.fields import END
from bot.sources.files import KUSTOMIZATIONS, Files, clean, folder_of
from bot.sources.formats import sandbox
from bot.sources.formats.goals import Alternatives, Attempt, Goal, splice
from bot.sources.formats.inputs import Input, Rendered, Written
from bot.sources.formats.kustomize import overrides
from bot.sources.formats.kustomize.inflation import manifests_of
from bot.sources.formats.kustomize.references import References
from bot.sources.formats.kustomize.schemas import without_schemas
from bot.sources.formats.kustomize.variables import substituted
from bot.sources.formats.units import Edited, Renderable, text_of, version_of
from bot.sources.refusals import Place, Refused
from bot.sources.unreadable import naming_encodings
from renderers import yaml_splice as yaml

_SETTINGS = ("patches", "components", "namePrefix", "nameSuffix", "namespace", "replicas")


@dataclass(frozen=True)
class Overlay(Renderable):
    """A folder with no kustomization gets one that lists the manifests under it, as in Flux."""

    files: Files
    place: Place
    folder: str
    # A Flux Kustomization's `spec` or an Application's `kustomize`. Read from it: `patches`,
    # `components`, `replicas`, `namePrefix`, `nameSuffix`, and `targetNamespace` or `namespace`.
    settings: Input | None = None
    # Flux's `postBuild`: mappings, the weakest first. With none, nothing is substituted.
    variables: Sequence[Input] = ()
    has_all_variables: bool = True  # not when some come from a Secret, or from outside Git
    is_lenient: bool = False  # see `lenient`
    _builds: dict[object, str] = field(default_factory=dict, init=False, compare=False, repr=False)

    @property
    def description(self) -> str:
        return f"the Kustomize overlay {code(self.folder or '.')}"

    def paths(self) -> Sequence[str]:
        return self._paths

    @cached_property
    def lenient(self) -> "Overlay | None":
        """The overlay with its charts rendered, and less what only adds objects that cannot be had.

        That is enough to prove an edit to one of its other objects. None if it builds as it is.
        """
        return replace(self, is_lenient=True) if self._found.faults else None

    def built(self) -> list[str]:
        """List the files that it builds. Those of its deployer's settings are not among them."""
        charts = (path for release in self._found.releases.values() for path in release.paths())
        return [*self._found.copied.values(), *charts]

    def may_change_with(self, edited: Edited) -> bool:
        """Tell whether the edit reaches a file that it builds, or changes what it is given.

        A root gives each of its Kustomizations a small part of the files that all read.
        """
        if self.reads().isdisjoint(edited):
            return False
        if not edited.keys().isdisjoint(self.built()):
            return True
        inputs = [*self.variables, *filter(None, [self.settings])]
        return any(given.read({}) != given.read(edited) for given in inputs)

    def left_out(self) -> list[str]:
        return sorted(self._found.left_out)

    def render(self, edited: Edited) -> Sequence[Object]:
        documents = sandbox.documents_of(self._build(edited))
        given = [source.read(edited) for source in self.variables]
        if variables := {k: v for one in given if isinstance(one, dict) for k, v in one.items()}:
            documents = [substituted(one, variables, self.has_all_variables) for one in documents]
        return sandbox.objects_of(documents, self.place)

    def overrides(self, goal: Goal, edited: Edited) -> Iterator[Alternatives]:
        for release in self._found.releases.values():
            yield from release.overrides(goal, edited)
        if goal.is_stand_in or is_remote(goal.found):
            return
        for source in reversed(self.variables):
            yield from overrides.new_variables(goal, self._build(edited), source.homes())
        yield from overrides.in_patches(
            goal, self.files, [*{*edited} - self.files.paths, *self.paths()], edited
        )
        homes = [Written(self.files, path) for path in self._kustomizations_of(goal)]
        homes += self.settings.homes() if self.settings else ()
        patches = overrides.patches_for(goal, self.files, self.paths(), edited)
        yield from overrides.new_patches(goal, patches, homes, edited)
        if isinstance(self.settings, Rendered):
            # What installs its deployer may be the only layer that no other cluster reads.
            for patch in patches:
                yield from self.settings.overrides(("patches", END), patch, edited)

    def with_resource(self, found: Object, edited: Edited) -> Iterator[Attempt]:
        """Yield a new file for the object, listed in the overlay's own kustomization."""
        own = self.files.first_in(clean(self.folder), *KUSTOMIZATIONS)
        name = f"{found['metadata']['name']}.yaml"
        path = posixpath.join(clean(self.folder), name)
        if own and path not in self.files.paths:
            listed = [*items(Written(self.files, own, (0, "resources")).read(edited)), name]
            with suppress(yaml.YamlError):
                also = {own: yaml.put(text_of(self.files, own, edited), (0, "resources"), listed)}
                yield Attempt(path, lambda text: yaml.put(text, (0,), found), also=also)

    def deleting(self, found: Object, edited: Edited) -> Iterator[Attempt]:
        """Yield a patch that deletes the object, for one that comes from a shared base."""
        if own := self.files.first_in(clean(self.folder), *KUSTOMIZATIONS):
            target = {"kind": found["kind"], "name": found["metadata"]["name"]}
            lines = (
                "$patch: delete",
                f"kind: {found['kind']}",
                f"metadata: {{name: {target['name']}}}",
            )
            patches = items(Written(self.files, own, (0, "patches")).read(edited))
            patch = {"target": target, "patch": "\n".join(lines)}
            yield splice(own, (0, "patches"), [*patches, patch])

    def without_resource(self, path: str, edited: Edited) -> Edited:
        """Return the kustomizations that list a file, less that line."""
        unlisted = {}
        for own in (read for read in self.paths() if posixpath.basename(read) in KUSTOMIZATIONS):
            listed = items(Written(self.files, own, (0, "resources")).read(edited))
            for position, name in enumerate(listed):
                if clean(posixpath.join(folder_of(own), str(name))) == path:
                    with suppress(yaml.YamlError):
                        text = text_of(self.files, own, edited)
                        unlisted[own] = yaml.drop(text, (0, "resources", position))
        return unlisted

    def _kustomizations_of(self, goal: Goal) -> Iterator[str]:
        """Yield its own kustomization, then those inside it that build the goal's object."""
        if own := self.files.first_in(clean(self.folder), *KUSTOMIZATIONS):
            yield own
        for path in sorted({*self.files.under(clean(self.folder))} & {*self.paths()} - {own}):
            if posixpath.basename(path) in KUSTOMIZATIONS:
                part = Overlay(self.files, self.place, folder_of(path))
                texts = self.files.declaring(goal.kind)
                if any(goal.name in texts.get(read, "") for read in part.paths()):
                    yield path

    @cached_property
    def _paths(self) -> list[str]:
        inputs = [*reversed(self.variables), *filter(None, [self.settings])]
        return [*dict.fromkeys([*(path for one in inputs for path in one.paths()), *self.built()])]

    @cached_property
    def _found(self) -> References:
        try:
            return self._references(self._settings({}), {})
        except Refused:
            return self._references({}, {})

    def _settings(self, edited: Edited) -> dict[str, Any]:
        given = self.settings.read(edited) if self.settings else None
        settings = {key: dig(given, key) for key in _SETTINGS}
        settings["namespace"] = dig(given, "targetNamespace") or settings["namespace"]
        return {key: value for key, value in settings.items() if value}

    def _references(self, settings: dict[str, Any], edited: Edited) -> References:
        references = References(self.files, edited, self.place, self.is_lenient)
        references.add_settings(settings, clean(self.folder), self.place)
        references.add_root(clean(self.folder))
        return references

    def _build(self, edited: Edited) -> str:
        """Return what Kustomize prints. Each version of the files is built once."""
        version = version_of(self, edited)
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
        charts = {path: manifests_of(release, edited) for path, release in found.releases.items()}
        saved = without_schemas(saved | sandbox.as_files(found.made | charts))
        tree = {f"repository/{path}": content for path, content in saved.items()}
        root = posixpath.join("repository", clean(self.folder))
        if settings:
            components = [f"../{root}/{name}" for name in settings.get("components", ())]
            outer = settings | {"resources": [f"../{root}"], "components": components}
            root, tree["outer/kustomization.yaml"] = "outer", json.dumps(outer).encode()
        flags = ["--load-restrictor=LoadRestrictionsNone"] if found.leaves_a_folder else []
        with naming_encodings(self.files, found.copied.values()):
            return sandbox.run("kustomize", ["build", *flags, f"./{root}"], tree, self.place)

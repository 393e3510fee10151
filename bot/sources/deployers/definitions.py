"""The deployers that Git defines: written out, rendered, or made by an ApplicationSet."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial

from bot.cluster.dump import report_of
from bot.model.errors import InputError
from bot.sources.deployers import argocd
from bot.sources.deployers.deployed import Computed, Definition, DeployedSource, Deployer
from bot.sources.documents import Object, dig, is_called, is_kind, objects_in
from bot.sources.files import Files
from bot.sources.formats.inputs import Input, Rendered, Written, documents_in
from bot.sources.formats.units import Edited
from bot.sources.refusals import Place, Refused
from renderers.yaml_splice import KeyPath, YamlError, line_of, value_at

INSTALLERS = ("Application", "ApplicationSet", "Kustomization")
KINDS = (*INSTALLERS, "HelmRelease")


class Definitions:
    def __init__(self, cluster: str | None) -> None:
        self.understood: set[tuple[Files, str]] = set()  # files whose deployers are all known
        self._cluster = cluster
        self._written: dict[tuple[Files, str], list[Definition]] = {}

    def rendered_by(
        self, parent: DeployedSource, deployer_files: Sequence[str]
    ) -> list[Definition]:
        files, found = parent.unit.files, []
        is_understood = True
        for body in parent.buildable.render({}):
            if (kind := body.get("kind")) in KINDS:
                name, namespace = (dig(body, "metadata", key) for key in ("name", "namespace"))
                input_at = partial(Rendered, parent.buildable, kind, name, namespace=namespace)
                place = _place_of(
                    files,
                    [path for path in deployer_files if path in files.declaring(kind)],
                    kind,
                    name,
                )
                try:
                    found += self._definitions(body, files, place or parent.unit.place, input_at)
                except (InputError, Refused):
                    is_understood = False
        if is_understood:
            self.understood.update((files, path) for path in parent.reads)
        return [replace(definition, parent=parent) for definition in found]

    def written_in(self, files: Files, paths: Iterable[str]) -> Iterator[Definition]:
        for path in paths:
            if (files, path) not in self._written:
                try:
                    self._written[files, path] = self._parse(files, path)
                except (YamlError, InputError, Refused):
                    self._written[files, path] = []  # a template or a patch
            yield from self._written[files, path]

    def _parse(self, files: Files, path: str) -> list[Definition]:
        if not files.is_manifest(path):
            return []
        text, found = files.read(path), []
        for at, body in objects_in(text).items():
            if body.get("kind") in KINDS:
                place = Place(path, line_of(text, (*at, "spec")))
                found += self._definitions(body, files, place, partial(_within, files, path, at))
        self.understood.add((files, path))
        return found

    def _definitions(
        self, body: Object, files: Files, place: Place, input_at: Callable[[KeyPath], Input]
    ) -> list[Definition]:
        if not is_kind(body, "argoproj.io", "ApplicationSet"):
            return [
                Definition(deployer, files, place, body, input_at)
                for deployer in _deployers(body, place)
            ]
        whole, cluster = input_at(()), self._cluster

        stamps = argocd.stamps_of(body, files, cluster, {})

        def stamped(index: int, file: str | None, at: KeyPath) -> Input:
            sources = [*([file] if file else []), *whole.paths()]

            def read(edited: Edited) -> object:
                made = stamps
                if not edited.keys().isdisjoint(sources):
                    made = argocd.stamps_of(whole.read(edited), files, cluster, edited)
                return value_at([stamp.application for stamp in made], (index, *at))

            room = [replace(home, at=(*home.at, "spec", "template", *at)) for home in whole.homes()]
            return Computed(read, sources, room)

        self.understood.update((files, stamp.file) for stamp in stamps if stamp.file)
        return [
            Definition(
                deployer,
                files,
                place,
                stamp.application,
                partial(stamped, index, stamp.file),
                cluster=stamp.cluster,
                fans_out=stamp.fans_out,
            )
            for index, stamp in enumerate(stamps)
            for deployer in _deployers(stamp.application, place)
        ]


def deployer_files_in(files: Files) -> list[str]:
    """List the files that seem to define a deployer."""
    return sorted({path for kind in KINDS for path in files.declaring(kind)})


def deployer_files_among(files: Files, paths: Iterable[str]) -> list[str]:
    return sorted(path for path in paths if any(path in files.declaring(kind) for kind in KINDS))


def _within(files: Files, path: str, document: KeyPath, at: KeyPath) -> Input:
    return Written(files, path, (*document, *at))


def _deployers(body: Object, place: Place) -> list[Deployer]:
    """Return the deployer that a manifest defines, if it defines one.

    One with no namespace in Git gets one when it is applied, which may be any.
    """
    metadata = body.get("metadata")
    if isinstance(metadata, dict):
        body = body | {"metadata": metadata | {"namespace": metadata.get("namespace") or ""}}
    report = report_of([body], place.path)
    if any(not application.sources for application in report.applications):
        raise InputError(f"{place.path} is a patch.")
    return [*report.applications, *report.flux_kustomizations, *report.flux_releases]


def _place_of(files: Files, paths: Sequence[str], kind: str, name: str) -> Place | None:
    """Find the fullest document of this name, which patches build on, or else the name alone."""
    named = [path for path in paths if str(name) in files.read(path)]
    documents = documents_in(files, filter(files.is_manifest, named), {})
    written = [
        (path, index, found) for path, index, found in documents if is_called(found, kind, name)
    ]
    for path, index, _ in sorted(written, key=lambda entry: -len(dig(entry[2], "spec") or ())):
        return Place(path, line_of(files.read(path), (index, "spec")))
    naming = re.compile(rf"""name["']?: *["']?{re.escape(str(name))}(?![\w.-])""")
    for path in paths:
        if found := naming.search(text := files.read(path)):
            return Place.at(path, text, found.start())
    return Place(paths[0]) if paths else None

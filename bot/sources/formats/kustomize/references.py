"""Every file that a kustomization leads to, found before Kustomize is let near it."""

import json
import posixpath
import re
from collections.abc import Callable, Iterator
from typing import Any

from bot.model.text import code
from bot.sources.documents import Object, dig, items
from bot.sources.files import (
    KUSTOMIZATIONS,
    SOURCE_SUFFIXES,
    Files,
    clean,
    folder_of,
    folders_above,
)
from bot.sources.formats.helm import Release
from bot.sources.formats.inputs import documents_in
from bot.sources.formats.kustomize.inflation import releases_in
from bot.sources.formats.kustomize.stand_ins import patch_entries, stand_ins
from bot.sources.formats.sandbox import files_under
from bot.sources.formats.units import Edited, text_of
from bot.sources.patterns import COMMENT, PATH_WORD
from bot.sources.refusals import Code, Place, Refused
from bot.sources.unreadable import reading_fault, wrongly_saved
from renderers import yaml_splice as yaml

_MOST_FOLDERS = 500
_STAND_INS = "nodeopt-remote.yaml"
_REMOTE = re.compile(r"(?i)^(git::|[\w.-]+@|github\.com[/:])|^[a-z][a-z0-9+.-]*:/|\?(ref|version)=")
_SECOND_DOCUMENT = re.compile(r"^---\s", re.MULTILINE)
_CHARTS = ("helmcharts", "helmchartinflationgenerator")
_PLUGINS = ("generators", "transformers", "validators")
# The strongest first. Kustomize reads keys in any case.
_PATHS = (
    *("path", "paths", "targetfilepath", "patchesstrategicmerge", "files", "envs", "env"),
    *("components", "resources", "bases", "crds", "configurations"),
)
_HOLDERS = (
    *("patchesjson6902", "patches", "replacements"),
    *("configmapgenerator", "secretgenerator", "openapi"),
)


class References:
    """A fault does not end the search: what a unit reads matters even if it cannot be built."""

    def __init__(
        self, files: Files, edited: Edited, place: Place, is_lenient: bool = False
    ) -> None:
        """Start empty. If `is_lenient`, leave out what cannot be built and only adds objects."""
        self.left_out: list[str] = []
        self.releases: dict[str, Release] = {}  # by the file that is to hold what each renders
        self._is_lenient = is_lenient
        self.copied: dict[str, str] = {}  # each path as Kustomize will spell it, to the real one
        self.made: dict[str, str] = {}
        self.faults: list[Refused] = []
        self.leaves_a_folder = False
        self._files, self._edited, self._place = files, edited, place
        self._folders: set[str] = set()
        self._resources: list[str] = []  # the files of whole objects, as opposed to patches
        self._stood_in: list[Object] = []

    def add_root(self, folder: str) -> None:
        """Add a folder. With no kustomization, all that lies under it is its resources."""
        if self._kustomization(folder):
            self._add_folder(folder, self._place)
            return
        found = files_under(self._files, folder)
        built = {folder_of(name) for name in found if posixpath.basename(name) in KUSTOMIZATIONS}
        resources = {
            next((above for above in [*folders_above(name)][::-1] if above in built), name)
            for name, path in found.items()
            if folder_of(name) in built or _is_manifest(name, self._files.read(path))
        }
        generated = {"resources": [f"./{name}" for name in sorted(resources)]}
        self.made[posixpath.join(folder, KUSTOMIZATIONS[0])] = json.dumps(generated)
        self.add_settings(generated, folder, self._place)

    def add_settings(self, settings: Any, folder: str, place: Place) -> None:
        if any(_entries(settings, key) for key in _CHARTS):
            self._refuse(Code.UNSUPPORTED, "has Kustomize fetch or run a Helm chart", place)
        for holder in (entry for key in _HOLDERS for entry in _entries(settings, key)):
            self.add_settings(holder, folder, place)
        for plugin in (entry for key in _PLUGINS for entry in _entries(settings, key)):
            self._add_plugin(str(plugin), folder, place)
        for key in _PATHS:
            for entry in map(str, _entries(settings, key)):
                if key != "patchesstrategicmerge" or not _is_inline(entry):
                    name = entry.split("=", 1)[-1] if key == "files" else entry
                    if (real := self._add(name, folder, place)) and key == "resources":
                        self._resources.append(real)

    def _add(self, reference: str, folder: str, place: Place) -> str | None:
        """Add what a reference leads to. Return the real path, if it is a file."""
        joined = posixpath.join(folder, reference)
        path, real = posixpath.normpath(joined), self._files.resolve(joined)
        if _REMOTE.search(reference):
            self._refuse(Code.UNSUPPORTED, f"has a remote reference, {code(reference)}", place)
        elif real is None or path.startswith(("/", "../")) or real != self._files.resolve(path):
            self._refuse(Code.UNREADABLE, f"leads outside the repository: {code(reference)}", place)
        elif real in self._files.paths or real in self._edited:
            self.copied.setdefault(path, real)
            self._check_whole(real)
            self.leaves_a_folder |= folder not in folders_above(path)
            return real
        else:
            self._add_folder("" if path == "." else path, place)
        return None

    def _check_whole(self, path: str) -> None:
        """Note a fault in wide text of several documents: Kustomize seeks `---` in raw bytes."""
        encoding = self._files.encoding(path)
        if not encoding.is_wide or not path.endswith(SOURCE_SUFFIXES):
            return
        if _SECOND_DOCUMENT.search(COMMENT.sub("", self._files.read(path)).strip("- \t\r\n")):
            fault = f"is {encoding.name}, of which Kustomize reads only the first document"
            self.faults.append(wrongly_saved(path, fault))

    def _add_folder(self, folder: str, place: Place) -> None:
        if folder in self._folders or len(self._folders) > _MOST_FOLDERS:
            return
        self._folders.add(folder)
        if not (name := self._kustomization(folder)):
            self._refuse(Code.UNREADABLE, f"names {code(folder)}, which is missing", place)
        elif real := self._add(name, folder, place):
            text = text_of(self._files, real, self._edited)
            if fault := reading_fault(self._files, real):
                self.faults.append(fault)
            documents = list(self._documents(text, Place(real)))
            for settings in documents:
                charts = enumerate(releases_in(self._files, real, settings))
                own = {f"nodeopt-chart-{index}.yaml": release for index, release in charts}
                self.releases |= {
                    posixpath.join(folder, file): release for file, release in own.items()
                }
                if self._is_lenient and isinstance(settings, dict):
                    self._add_leniently(settings, posixpath.join(folder, name), [*own], Place(real))
                else:
                    self.add_settings(settings, folder, Place(real))
            if not documents:
                self._add_named(text, folder, Place(real))

    def _add_leniently(
        self, settings: dict[str, Any], path: str, charts: list[str], place: Place
    ) -> None:
        """Rewrite a kustomization so that it builds. `charts` are the files of its releases."""
        folder, earlier = folder_of(path), len(self.left_out)
        kept = self._buildable(settings, folder)
        self.add_settings(kept, folder, place)
        resources = [*items(kept.get("resources")), *charts]
        lacks_a_base = any(map(_REMOTE.search, self.left_out[earlier:]))
        # What a chart makes is not known yet, and a stand-in could clash with it.
        if lacks_a_base and not self.releases and (made := self._stand_ins(kept, folder)):
            self.made[posixpath.join(folder, _STAND_INS)] = "\n---\n".join(map(json.dumps, made))
            resources.append(_STAND_INS)
        self.made[path] = json.dumps(kept | {"resources": resources})

    def _stand_ins(self, settings: dict[str, Any], folder: str) -> list[Object]:
        patches: list[Any] = []
        for entry in patch_entries(settings):
            real = self.copied.get(posixpath.normpath(posixpath.join(folder, entry)))
            text = text_of(self._files, real, self._edited) if real else entry
            patches += self._documents(text, self._place)
        present = (found for *_, found in documents_in(self._files, self._resources, self._edited))
        made = list(stand_ins(settings, patches, [*present, *self._stood_in]))
        self._stood_in += made
        return made

    def _buildable(self, settings: dict[str, Any], folder: str) -> dict[str, Any]:
        """Drop what is remote, generator plugins, and Secrets whose files are not in Git."""

        def lacks_files(generator: object) -> bool:
            paths = (posixpath.join(folder, name) for name in _inputs_of(generator))
            return any(self._files.resolve(path) not in self._files.paths for path in paths)

        tests: dict[str, Callable[[Any], object]] = {
            "resources": lambda entry: _REMOTE.search(str(entry)),
            "bases": lambda entry: _REMOTE.search(str(entry)),
            "generators": lambda entry: True,
            "configMapGenerator": lambda entry: any(map(_REMOTE.search, _inputs_of(entry))),
            "secretGenerator": lacks_files,
        }
        kept = {key: value for key, value in settings.items() if not key.startswith("helm")}
        for key in tests.keys() & kept.keys():
            dropped = list(filter(tests[key], items(kept[key])))
            self.left_out += (str(dig(entry, "name") or entry) for entry in dropped)
            kept[key] = [entry for entry in items(kept[key]) if entry not in dropped]
        if "helmChartInflationGenerator" in settings:
            kept["helmCharts"] = settings["helmChartInflationGenerator"]  # which is refused
        return kept

    def _add_named(self, text: str, folder: str, place: Place) -> None:
        """Add the files and folders that a kustomization names, though it cannot be parsed."""
        for word in dict.fromkeys(PATH_WORD.findall(COMMENT.sub("", text))):
            path = clean(posixpath.join(folder, word))
            if path in self._files.paths or self._files.first_in(path, *KUSTOMIZATIONS):
                self._add(word, folder, place)

    def _add_plugin(self, entry: str, folder: str, place: Place) -> None:
        """Add the files that a built-in plugin's settings name, and refuse any other plugin."""
        if not _is_inline(entry):
            if not (real := self._add(entry, folder, place)):
                self._refuse(Code.UNSUPPORTED, f"builds a plugin from {code(entry)}", place)
                return
            if (encoding := self._files.encoding(real)).is_wide:
                # Its raw bytes could hold a document that we do not see, and that names any file.
                self.faults.append(wrongly_saved(real, f"sets up a plugin, and is {encoding.name}"))
            entry = text_of(self._files, real, self._edited)
        for settings in self._documents(entry, place):
            if yaml.value_at(settings, ("apiVersion",)) != "builtin":
                self._refuse(Code.UNSUPPORTED, "uses a plugin", place)
            else:
                own = {k: v for k, v in settings.items() if k.casefold() not in _PLUGINS}
                self.add_settings(own, folder, place)

    def _kustomization(self, folder: str) -> str | None:
        real = self._files.resolve(folder)
        path = None if real is None else self._files.first_in(real, *KUSTOMIZATIONS)
        return path and posixpath.basename(path)

    def _documents(self, text: str, place: Place) -> Iterator[Any]:
        try:
            yield from filter(None, yaml.load(text))
        except yaml.YamlError as error:
            self._refuse(Code.UNREADABLE, f"cannot be read: {error}", Place(place.path, error.line))

    def _refuse(self, reason: Code, fault: str, place: Place) -> None:
        self.faults.append(Refused(reason, f"A kustomization {fault}.", place))


def _entries(settings: Any, key: str) -> list[Any]:
    """List a field's entries, the last first, since it is applied last."""
    items = settings.items() if isinstance(settings, dict) else ()
    values = [value for name, value in items if name.casefold() == key and value]
    return [
        one
        for value in values
        for one in (value[::-1] if isinstance(value, list) else [value])
        if one
    ]


def _inputs_of(generator: object) -> list[str]:
    named = [*items(dig(generator, "envs")), *items(dig(generator, "files"))]
    return [str(name).split("=", 1)[-1] for name in named]


def _is_inline(entry: str) -> bool:
    return isinstance(yaml.value_at(entry, (0,)), dict) and not _REMOTE.match(entry)


def _is_manifest(name: str, text: str) -> bool:
    return name.endswith((".yaml", ".yml")) and "apiVersion" in text and "kind" in text

"""Units that look deployable, for repositories that do not say what deploys them."""

import posixpath
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cache, cached_property

from bot.model.settings import SourceMapping
from bot.sources.deployers.deployed import DeployedSource
from bot.sources.documents import dig, items
from bot.sources.files import KUSTOMIZATIONS, MANIFEST_SUFFIXES, Files, clean, folder_of
from bot.sources.formats.helm import Chart, Release, Values
from bot.sources.formats.inputs import Written, documents_in
from bot.sources.formats.kustomize import Overlay
from bot.sources.formats.manifests import Directory
from bot.sources.names import environments_in
from bot.sources.patterns import COMMENT, PATH_WORD, words
from bot.sources.refusals import Place

_TOP_KEY = re.compile(r"""^["']?([A-Za-z_][\w-]*)["']?:""", re.MULTILINE)
_IS_OBJECT = re.compile(r"""^(?:\{\s*)?["']?apiVersion["']?:""", re.MULTILINE)
_VALUES_KEY = re.compile(r"\.Values\.(\w+)")
_DEPENDENCY = re.compile(r"""^[ -]+(?:name|alias): *["']?([\w-]+)""", re.MULTILINE)
_COMMON = {"common", "shared", "base", "global", "default", "defaults", "all"}
_NOT_VALUES = ("templates/", "charts/", "crds/", "ci/", "tests/")

ReleaseName = tuple[str | None, str | None]  # its name and namespace, where they are known
NAMELESS: ReleaseName = (None, None)


class Guesses:
    """Each guess is made once, so that two searches which meet it know it for the same."""

    def __init__(self, files: Files) -> None:
        self._files = files
        self.manifest = cache(self._manifest)
        self._overlay = cache(self._new_overlay)
        self._release_of = cache(self._new_release)
        self._value_files = cache(self._find_value_files)

    def overlays(self, paths: Iterable[str]) -> Iterator[DeployedSource]:
        """Yield the overlays that build these files and are not just a part of another."""
        seen: set[str] = set()
        waiting = [found for path in paths for found in self.importers(path)]
        while waiting:
            if (path := waiting.pop()) not in seen:
                seen.add(path)
                waiting += self.importers(path)
        for path in sorted(seen):
            # Staging may import production's overlay, which is still deployed by itself.
            own, above = environments_in(path), self.importers(path)
            if all(own - environments_in(importer) for importer in above):
                yield self._overlay(path)

    def importers(self, path: str) -> list[str]:
        """List the kustomizations that name a file or, if it is one of them, its folder."""
        target = folder_of(path) if posixpath.basename(path) in KUSTOMIZATIONS else path
        return sorted(self._kustomized.get(target, set()) - {path})

    def is_patch(self, path: str) -> bool:
        """Tell whether every kustomization that names a file takes it as a patch."""
        importers = self.importers(path)
        return bool(importers) and all(path in self._patches_of(own) for own in importers)

    def is_built_only_in_place(self, path: str) -> bool:
        """Tell whether only the kustomization beside it builds it, and that is no other's base."""
        found = self.importers(path)
        return [*map(folder_of, found)] == [folder_of(path)] and not self.importers(found[0])

    def releases(
        self,
        templates: Iterable[str],
        known: Sequence[DeployedSource],
        name: ReleaseName = NAMELESS,
    ) -> list[DeployedSource]:
        """Return each chart with each value file that no known source gives it."""
        charts: dict[str, list[str]] = {}
        for path in templates:
            if chart := self._files.chart_of(path):
                for folder in self._with_parents(folder_of(chart)):
                    charts.setdefault(folder, []).append(path)
        found: list[DeployedSource] = []
        if not charts:
            return found
        read = {
            path for source in known if isinstance(source.unit, Release) for path in source.reads
        }
        named = {path for source in known for path in source.value_files}
        deployed = {source.folder for source in known}
        for folder, paths in charts.items():
            values, own = self._value_files(folder, tuple(paths)), self._files.under(folder)
            given = {path for path in values if path in named or (path in read and path not in own)}
            stacks = [stack for stack in _stacks(values) if stack[-1] not in given]
            is_part = len(self._with_parents(folder)) > 1 and "/charts/" in f"/{folder}"
            if not is_part and folder not in deployed:
                stacks.append(tuple(filter(_is_common, values)))
            found += [self._release_of(folder, stack, name) for stack in stacks]
        return found

    def variants_of(self, path: str) -> list[str]:
        """List the value files that stand where this one does, but for other environments."""
        own, place = environments_in(path), _place_of(path)
        others = (other for other in self._mappings if own and _place_of(other) == place)
        return [other for other in others if environments_in(other) != own]

    def _manifest(self, path: str) -> DeployedSource:
        unit = Directory(self._files, Place(path), path, frozenset({path}))
        return DeployedSource(unit, folder_of(path))

    def mapped(self, entry: SourceMapping, name: ReleaseName = NAMELESS) -> DeployedSource:
        files, folder = self._files, clean(entry.path)
        if files.first_in(folder, "Chart.yaml"):
            return self._new_release(folder, tuple(map(clean, entry.value_files)), name)
        if kustomization := files.first_in(folder, *KUSTOMIZATIONS):
            return self._new_overlay(kustomization)
        paths = frozenset(
            path for path in files.under(folder) or [folder] if path.endswith(MANIFEST_SUFFIXES)
        )
        return DeployedSource(Directory(files, Place(folder), folder, paths), folder)

    def _patches_of(self, kustomization: str) -> Iterator[str]:
        for _, _, settings in documents_in(self._files, [kustomization], {}):
            names = [dig(patch, "path") for patch in items(dig(settings, "patches"))]
            for name in filter(None, (*names, *items(dig(settings, "patchesStrategicMerge")))):
                yield clean(posixpath.join(folder_of(kustomization), str(name)))

    def _new_overlay(self, path: str) -> DeployedSource:
        return DeployedSource(Overlay(self._files, Place(path), folder_of(path)), folder_of(path))

    def _new_release(
        self, folder: str, value_files: tuple[str, ...], name: ReleaseName
    ) -> DeployedSource:
        release = Release(
            self._files,
            Place(value_files[-1] if value_files else posixpath.join(folder, "Chart.yaml")),
            Chart(self._files, folder),
            name[0] or posixpath.basename(folder) or "release",
            name[1] or "default",
            tuple(Values(Written(self._files, path)) for path in value_files),
        )
        return DeployedSource(release, folder, value_files)

    def _with_parents(self, folder: str) -> list[str]:
        """List a chart, and those that depend on it."""
        return [folder, *self._dependents.get(folder, ())]

    @cached_property
    def _dependents(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for path in self._files.named("Chart.yaml"):
            folder = folder_of(path)
            for target in re.findall(r"""file://([^\s"']+)""", self._files.read(path)):
                found.setdefault(clean(posixpath.join(folder, target)), []).append(folder)
            above = folder_of(folder)
            if above.endswith("charts") and self._files.first_in(folder_of(above), "Chart.yaml"):
                found.setdefault(folder, []).append(folder_of(above))
        return found

    def _find_value_files(self, folder: str, templates: Collection[str]) -> list[str]:
        """List the value files in the chart, and those elsewhere that have mostly its keys."""
        files, prefix = self._files, f"{folder}/" if folder else ""
        own = files.under(folder)
        used = {key for path in templates for key in _VALUES_KEY.findall(files.read(path))}
        known = {key for path in own for key in _VALUES_KEY.findall(files.read(path))}
        known |= set(_TOP_KEY.findall(files.read(f"{prefix}values.yaml")))
        known |= set(_DEPENDENCY.findall(files.read(f"{prefix}Chart.yaml")))
        found = []
        for path in sorted(
            self._outside_charts.union(name for name in own if name in self._mappings)
        ):
            keys = self._mappings[path]
            if path.startswith(prefix):
                inside = path.removeprefix(prefix)
                fits = inside != "values.yaml" and not inside.startswith(_NOT_VALUES)
                fits = fits and bool(keys & known or (not keys and "values" in inside))
            else:
                is_named = posixpath.basename(folder) in re.split(r"[/.]", path)
                fits = (is_named or bool(keys & used)) and 2 * len(keys & known) > len(keys)
            if fits:
                found.append(path)
        return found

    @cached_property
    def _outside_charts(self) -> set[str]:
        return {path for path in self._mappings if not self._files.chart_of(path)}

    @cached_property
    def _mappings(self) -> dict[str, set[str]]:
        """The top-level keys of each YAML file that is not a Kubernetes object."""
        found = {}
        for path, text in self._files.containing("", (".yaml", ".yml")):
            is_other = path.startswith(".github/") or path.endswith(KUSTOMIZATIONS)
            if not (is_other or _IS_OBJECT.search(text)):
                found[path] = set(_TOP_KEY.findall(text))
        return found

    @cached_property
    def _kustomized(self) -> dict[str, set[str]]:
        """For each path, the kustomizations that name it. Any field counts."""
        named: dict[str, set[str]] = {}
        for path in self._files.named(*KUSTOMIZATIONS):
            for word in PATH_WORD.findall(COMMENT.sub("", self._files.read(path))):
                if not word.endswith(":") and word != "-":
                    target = clean(posixpath.join(folder_of(path), word))
                    named.setdefault(target, set()).add(path)
        return named


def _stacks(values: Sequence[str]) -> Iterator[tuple[str, ...]]:
    """Yield each file that is not common, on top of the common ones."""
    common = tuple(filter(_is_common, values))
    return ((*common, path) for path in values if path not in common)


def _place_of(path: str) -> list[str]:
    """Return the words of a path, with a star for each environment's."""
    return ["*" if environments_in(word) else word for word in re.split(r"[/._-]", path)]


def _is_common(path: str) -> bool:
    return bool(words("/".join(path.split("/")[-2:])) & _COMMON) and not environments_in(path)

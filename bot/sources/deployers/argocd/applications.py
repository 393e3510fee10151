"""The units that an Application deploys. The rules are those of Argo CD's repo server."""

import posixpath
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from msgspec.structs import replace

from bot.model.gitops import ArgoApplication, ArgoDirectory, ArgoHelm, ArgoSource
from bot.model.text import code
from bot.sources.deployers.deployed import Definition, DeployedSource, Opaque, failed
from bot.sources.deployers.remotes import locate
from bot.sources.documents import dig, items
from bot.sources.files import KUSTOMIZATIONS, MANIFEST_SUFFIXES, Files, clean, folders_above
from bot.sources.formats.helm import Chart, ExternalChart, Layer, Parameters, Release, Values
from bot.sources.formats.inputs import Fixed, Written
from bot.sources.formats.kustomize import Overlay
from bot.sources.formats.manifests import Directory
from bot.sources.formats.units import Renderable
from bot.sources.names import is_named_for
from bot.sources.patterns import PLACEHOLDER, glob_matches, path_matches
from bot.sources.refusals import Code, Place, Refused, unsupported
from renderers.yaml_splice import KeyPath

_SKIP_DIRECTIVE = "+argocd:skip-file-rendering"
_VARIABLE = re.compile(r"\$(?:(ARGOCD_\w+)|\{(ARGOCD_\w+)\})")


def sources_of(
    application: ArgoApplication, definition: Definition, repositories: Sequence[Files]
) -> Iterator[DeployedSource]:
    has_several = bool(dig(definition.body, "spec", "sources"))
    for index, source in enumerate(application.sources):
        if source.path or source.chart:  # one with only a `ref` deploys nothing
            at: KeyPath = ("spec", "sources", index) if has_several else ("spec", "source")
            if application.dry_source:
                at = ("spec", "sourceHydrator", "drySource")
            try:
                yield from _Source(source, at, application, definition, repositories).sources()
            except Refused as refused:
                yield failed(definition, refused)


def named_by_failed(deployed: DeployedSource, paths: Iterable[str]) -> frozenset[str]:
    """Return the paths that an Application may read, if it failed before its files were known."""
    unit, deployer = deployed.unit, deployed.definition and deployed.definition.deployer
    if not isinstance(deployer, ArgoApplication) or not isinstance(unit, Opaque) or unit.read:
        return frozenset()
    if unit.why and unit.why.code is Code.OTHER_REPOSITORY:
        return frozenset()
    named = {clean(source.path) for source in deployer.sources if source.path}
    for source in deployer.sources:
        value_files = source.helm.value_files if source.helm else ()
        named.update(value_file_path(name, source.path) for name in value_files)
    return frozenset(path for path in paths if not named.isdisjoint((path, *folders_above(path))))


def value_file_path(name: str, folder: str) -> str:
    """Return a value file's path from the repository's root, which a `$ref` stands for."""
    return clean(name.partition("/")[2] if name[:1] == "$" else posixpath.join(folder, name))


@dataclass(frozen=True)
class _Located:
    files: Files
    path: str
    stopped: Refused | None
    is_lacking: bool = False  # a value file that Argo CD is told to pass over


@dataclass(frozen=True)
class _Source:
    source: ArgoSource
    at: KeyPath
    application: ArgoApplication
    definition: Definition
    repositories: Sequence[Files]

    @property
    def _is_published(self) -> bool:
        return bool(self.source.chart) or self.source.repo_url.startswith("oci://")

    def sources(self) -> Iterator[DeployedSource]:
        if self._is_published:
            yield from self._releases(None)
            return
        try:
            home = self._locate(self.source, self.source.path)
        except Refused as refused:
            if refused.code is not Code.OTHER_REPOSITORY or not self.source.helm:
                raise
            yield failed(self.definition, refused)
            yield from self._releases(None)
            return
        files, folder = home.files, home.path
        if why := self._obstacle(home):
            read = frozenset(files.under(folder))
            unit: Renderable = Opaque(
                files, self._place(home), self.definition.description, read, why
            )
        elif self._tool(home) == "helm":
            yield from self._releases(home)
            return
        elif self._tool(home) == "kustomize":
            is_set = self.source.kustomize
            settings = self.definition.part_for(files, *self.at, "kustomize") if is_set else None
            unit = Overlay(files, self._place(home), folder, settings)
        else:
            read = self._manifests(files, folder)
            unit = Directory(files, self._place(home), folder, read, self.definition.description)
        yield DeployedSource(unit, folder, definition=self.definition, stopped=home.stopped)

    def _tool(self, home: _Located) -> Literal["helm", "kustomize", "directory"]:
        """Pick by the source's settings, or else by the folder's files, where Kustomize wins."""
        if self.source.helm is not None:
            return "helm"
        if self.source.kustomize:
            return "kustomize"
        if self.source.directory not in (None, ArgoDirectory()):
            return "directory"
        if home.files.first_in(home.path, *KUSTOMIZATIONS):
            return "kustomize"
        return "helm" if home.files.first_in(home.path, "Chart.yaml") else "directory"

    def _substituted(self, name: str) -> str:
        """Fill the variables of Argo CD's build environment into a value file's name."""
        if not _VARIABLE.search(name):
            return name
        application = self.application
        is_outside = application.namespace not in ("", "argocd")
        instances = [f"{application.namespace}_{application.name}"] if is_outside else []
        known = {
            "ARGOCD_APP_NAMESPACE": application.destination_namespace,
            "ARGOCD_APP_PROJECT_NAME": dig(self.definition.body, "spec", "project"),
            "ARGOCD_APP_SOURCE_PATH": self.source.path,
            "ARGOCD_APP_SOURCE_TARGET_REVISION": self.source.revision,
            # Argo CD's own namespace is unknown, so the files show whether it prefixes this one.
            "ARGOCD_APP_NAME": next(filter(self._is_in_a_path, instances), application.name),
        }

        def value_of(variable: re.Match[str]) -> str:
            if not isinstance(value := known.get(variable[1] or variable[2]), str):
                cause = f"Only Argo CD knows which value file {code(name)} is."
                raise Refused(Code.UNREADABLE, cause)
            return value

        return _VARIABLE.sub(value_of, name)

    def _is_in_a_path(self, word: str) -> bool:
        return any(word in path for files in self.repositories for path in files.paths)

    def _obstacle(self, home: _Located) -> Refused | None:
        if self.source.plugin:
            return unsupported(f"{self.definition.description} uses a plugin")
        names = (".argocd-source.yaml", f".argocd-source-{self.application.name}.yaml")
        for path in filter(None, (home.files.first_in(home.path, name) for name in names)):
            if not _sets_only_images(Written(home.files, path).read({})):
                cause = f"{Place(path)} overrides the Application, and nodeopt does not apply it."
                return Refused(Code.UNSUPPORTED, cause)
        return None

    def _releases(self, chart: _Located | None) -> Iterator[DeployedSource]:
        helm = self.source.helm or ArgoHelm()
        names = map(self._substituted, helm.value_files)
        named = [found for name in names for found in self._values(name, chart, helm)]
        values = [found for found in named if not found.is_lacking]
        if self._is_published and not (named or {"values", "valuesObject"} & {*helm.inline}):
            helm = self._with_room(helm)
        parts = [*([chart] if chart else []), *values]
        inline = [_Located(self.definition.files, "", None)] if helm.inline else []
        # The edit goes to the checkout of the strongest file that a merge would reach.
        choices = [*values[::-1], *inline, *parts[:1], *named[::-1]]
        if not choices:
            raise unsupported(f"its chart, {code(self.source.chart)}, has no values here")
        home = next((choice for choice in choices if not choice.stopped), choices[0])
        files = home.files
        if not home.stopped and (stale := next((v.stopped for v in values if v.stopped), None)):
            home = _Located(files, home.path, stale)
        layers: list[Layer] = []
        for value_file in named:
            if value_file.is_lacking and (value_file.stopped or value_file.files is not files):
                continue
            written = Written(value_file.files, value_file.path, is_optional=value_file.is_lacking)
            layers.append(Values(written if value_file.files is files else Fixed(written.read({}))))
        is_readable = chart and (not chart.stopped or home.stopped)
        release = Release(
            files,
            self._place(chart or home),
            Chart(chart.files, chart.path)
            if chart and is_readable
            else ExternalChart(
                self.source.chart or self.source.path,
                self.source.revision,
                self.source.repo_url,
                files.checkout.charts if self._is_published else None,
            ),
            PLACEHOLDER.sub("unknown", helm.release_name or self.application.name),
            self.application.destination_namespace or "default",
            (*layers, *self._inline(helm, files)),
        )
        paths = tuple(value_file.path for value_file in values)
        folder = chart.path if chart else ""
        yield DeployedSource(release, folder, paths, self.definition, stopped=home.stopped)
        for part in parts:
            if part.files is not files:
                read = frozenset(part.files.under(part.path) or [part.path])
                unit = Opaque(part.files, release.place, release.description, read)
                yield DeployedSource(unit, definition=self.definition, stopped=part.stopped)

    def _with_room(self, helm: ArgoHelm) -> ArgoHelm:
        """Give a release that has no values the place where a person would write the first."""
        written = dig(self.definition.body, "spec") and self.definition.input_at
        if not written or self.definition.part(*self.at, "helm", "values").read({}):
            return helm
        return replace(helm, inline=(*helm.inline, "valuesObject"))

    def _inline(self, helm: ArgoHelm, files: Files) -> Iterator[Layer]:
        if "fileParameters" in helm.inline:
            raise unsupported(f"{self.definition.description} sets `fileParameters`")
        # `valuesObject` makes Argo CD drop `values` whole.
        if key := next((key for key in ("valuesObject", "values") if key in helm.inline), None):
            yield Values(self.definition.part_for(files, *self.at, "helm", key))
        if "parameters" in helm.inline:
            yield Parameters(self.definition.part_for(files, *self.at, "helm", "parameters"))

    def _values(self, name: str, chart: _Located | None, helm: ArgoHelm) -> list[_Located]:
        reference, _, rest = name.partition("/")
        referred = [
            source
            for source in self.application.sources
            if source.ref and f"${source.ref}" == reference
        ]
        if referred:
            found = self._locate(referred[0], rest)
        elif "://" in name:
            raise Refused(Code.UNREADABLE, f"The value file {code(name)} is not in a repository.")
        elif chart and len(self.application.sources) == 1 and re.fullmatch(r"\$\w+", reference):
            found = self._locate(self.source, rest)  # Argo CD expands it as an unset variable
        elif chart:
            path = clean(name) if name.startswith("/") else posixpath.join(chart.path, name)
            found = self._locate(self.source, path)
        else:
            return []  # it is inside the external chart
        files, paths = found.files, [found.path]
        if "*" in name:
            paths = [path for path in files.under("") if path_matches(found.path, path)]
        elif found.path not in files.paths and PLACEHOLDER.search(name):
            paths = []
        elif found.path not in files.paths and helm.ignore_missing_value_files:
            lacking = _Located(files, found.path, found.stopped, is_lacking=True)
            return [lacking] if self._may_create(lacking) else []
        return [_Located(files, path, found.stopped) for path in paths]

    def _may_create(self, lacking: _Located) -> bool:
        """Tell whether an edit may create a value file that is named but missing.

        Clusters that Git does not list may name the file too, unless it has this one's name.
        """
        above = self.definition.parent.definitions() if self.definition.parent else []
        sets = [definition for definition in (self.definition, *above) if definition.fans_out]
        return (
            lacking.path.endswith(MANIFEST_SUFFIXES)
            and not lacking.files.under(lacking.path)
            and all(is_named_for(lacking.path, definition.cluster) for definition in sets)
        )

    def _locate(self, source: ArgoSource, path: str) -> _Located:
        files, stopped = locate(
            source.repo_url, source.revision, self.definition, self.repositories
        )
        if (real := files.resolve(path.lstrip("/"))) is None:
            cause = f"The Application's path, {code(path)}, leads outside the repository."
            raise Refused(Code.NOT_FOUND, cause)
        return _Located(files, real, stopped)

    def _place(self, home: _Located) -> Place:
        if self.definition.body:
            return self.definition.place
        entry = home.files.first_in(home.path, "Chart.yaml", *KUSTOMIZATIONS)
        return Place(entry or home.path or ".")

    def _manifests(self, files: Files, folder: str) -> frozenset[str]:
        rules = self.source.directory or ArgoDirectory()
        include = PLACEHOLDER.sub("*", rules.include)
        prefix = f"{folder}/" if folder else ""
        targets = {path: path for path in files.under(folder)} | files.links_under(folder)

        def is_taken(inside: str) -> bool:
            return (
                inside.endswith(MANIFEST_SUFFIXES)
                and (rules.recurse or "/" not in inside)
                and (not include or glob_matches(include, inside))
                and not (rules.exclude and glob_matches(rules.exclude, inside))
            )

        taken = [to for path, to in targets.items() if is_taken(path.removeprefix(prefix))]
        if self.definition.fans_out:  # its folder may be a guess, and no such source has templates
            taken = [
                path for path in taken if files.is_manifest(path) or "{{" not in files.read(path)
            ]
        return frozenset(path for path in taken if _SKIP_DIRECTIVE not in files.read(path))


def _sets_only_images(override: object) -> bool:
    """Tell whether an override sets only images, as those of Argo CD Image Updater do."""
    parameters = items(dig(override, "helm", "parameters"))
    names = [str(dig(parameter, "name")).lower() for parameter in parameters]
    return override == {"kustomize": {"images": dig(override, "kustomize", "images")}} or (
        override == {"helm": {"parameters": parameters}} and all("image" in n for n in names)
    )

"""The units that Flux's Kustomizations and HelmReleases deploy."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

from msgspec.structs import replace

from bot.cluster.dump import report_of
from bot.model.errors import InputError
from bot.model.gitops import FluxKustomization, FluxRelease, FluxRepository, FluxSource
from bot.model.report import ClusterReport
from bot.model.text import code
from bot.sources.deployers.deployed import Computed, Definition, DeployedSource, Opaque, failed
from bot.sources.deployers.remotes import locate
from bot.sources.documents import Object, dig, is_called, items
from bot.sources.files import KUSTOMIZATIONS, MANIFEST_SUFFIXES, Files, clean, folders_above
from bot.sources.formats.helm import Chart, ExternalChart, Layer, Parameters, Release, Values
from bot.sources.formats.helm.addresses import IN_GIT
from bot.sources.formats.inputs import Input, Rendered, Written, documents_in
from bot.sources.formats.kustomize import Overlay
from bot.sources.formats.units import Renderable
from bot.sources.refusals import Code, Refused, unsupported

_SETTINGS = ("patches", "components", "namePrefix", "nameSuffix", "targetNamespace")
_CONFIG_MAP = re.compile(r"""kind["']?: *["']?ConfigMap\b""")
_DATA = re.compile(r"""\bdata["']?:""")
_CHART_HELD_BACK = (
    "Flux builds the chart and its `valuesFiles` again only when the chart's version changes. "
    "Raise `version` in `Chart.yaml` with the change, or set `reconcileStrategy: Revision`."
)
_OWN_VALUES = (
    "Its `valuesFiles` are inside the chart, and nodeopt does not apply those. "
    "Move their values to the HelmRelease."
)
_CHART_SOURCES = ("HelmRepository", "OCIRepository", "HelmChart")
_SOURCE_SETTINGS = ("url", "ref", "chart", "version", "sourceRef", "valuesFiles")

# A checkout's chart sources by kind and name, each with its file. Every HelmRelease asks.
_ChartSources = dict[tuple[str, str], list[tuple[str, Object]]]
_chart_sources: WeakKeyDictionary[Files, _ChartSources] = WeakKeyDictionary()


def live_repository(report: ClusterReport, source: FluxSource) -> FluxRepository | None:
    for repository in report.flux_repositories:
        if source == FluxSource("GitRepository", repository.namespace, repository.name):
            return repository
    return None


@dataclass(frozen=True)
class Flux:
    report: ClusterReport
    repositories: Sequence[Files]

    def source_of(
        self, deployer: FluxKustomization | FluxRelease, definition: Definition
    ) -> DeployedSource:
        try:
            if isinstance(deployer, FluxKustomization):
                return self._overlay(deployer, definition)
            return self._release(deployer, definition)
        except Refused as refused:
            return failed(definition, refused)

    def _overlay(self, deployer: FluxKustomization, definition: Definition) -> DeployedSource:
        source = _copied_from(deployer, definition.files) or deployer.source
        files, stopped = self._checkout(source, definition)
        folder, spec = _inside(files, deployer.path), definition.body.get("spec")
        is_set = {*deployer.inline} & {*_SETTINGS} or any(dig(spec, key) for key in _SETTINGS)
        variables: list[Input] = []
        references = items(dig(spec, "postBuild", "substituteFrom"))
        if "postBuild" in deployer.inline:
            for reference in references:
                variables += _config_map(reference, definition, files)
            variables.append(definition.part_for(files, "spec", "postBuild", "substitute"))
        # What installs it can give it a patch, though it has no settings yet.
        has_room = definition.parent and definition.body
        settings = definition.part_for(files, "spec") if is_set or has_room else None
        has_all = len(variables) > len(references)
        unit: Renderable = Overlay(
            files, definition.place, folder, settings, tuple(variables), has_all
        )
        if source.kind != "GitRepository":
            why = unsupported(f"Flux reads it from a source of the kind {code(source.kind)}")
            unit = Opaque(files, definition.place, definition.description, unit.reads(), why)
        return DeployedSource(unit, folder, definition=definition, stopped=stopped)

    def _release(self, deployer: FluxRelease, definition: Definition) -> DeployedSource:
        deployer = self._with_helm_chart(deployer, definition)
        files, chart = definition.files, self._chart(deployer, definition)
        value_files: tuple[str, ...] = ()
        is_held = isinstance(chart, Chart) and _strategy(deployer, definition) != "Revision"
        # Only the HelmRelease's own values deploy then, so they are the place for an edit.
        takes_values = is_held and bool(definition.body) and "values" not in deployer.inline
        is_set_here = bool(deployer.inline) or takes_values
        if isinstance(chart, Chart) and (deployer.values_files or not is_set_here):
            files = chart.files
            value_files = tuple(_inside(files, path) for path in deployer.values_files)
        layers = [Values(Written(files, path)) for path in value_files]
        if takes_values:
            deployer = replace(deployer, inline=(*deployer.inline, "values"))
        target = deployer.target_namespace
        release = Release(
            files,
            definition.place,
            chart,
            deployer.release_name or "-".join(filter(None, (target, deployer.name))),
            target or deployer.namespace or "default",
            (*layers, *_inline(deployer, definition, files)),
            value_files,
            _CHART_HELD_BACK if is_held else "",
        )
        unit: Renderable = release
        if "NodePool" in str(dig(definition.body, "spec", "postRenderers")):
            why = unsupported("a post-renderer patches NodePools", definition.place)
            unit = Opaque(files, definition.place, definition.description, release.reads(), why)
        folder = chart.folder if isinstance(chart, Chart) else ""
        return DeployedSource(unit, folder, value_files, definition)

    def _chart(self, deployer: FluxRelease, definition: Definition) -> Chart | ExternalChart:
        if deployer.source.kind == "GitRepository":
            try:
                files, stopped = self._checkout(deployer.source, definition)
            except Refused:
                return ExternalChart(deployer.chart, obstacle=IN_GIT)
            if not stopped:
                return Chart(files, _inside(files, deployer.chart))
            if not deployer.inline:
                raise stopped
            return ExternalChart(deployer.chart, obstacle=IN_GIT)
        return self._external(deployer, definition)

    def _external(self, deployer: FluxRelease, definition: Definition) -> ExternalChart:
        spec = self._source_spec(deployer.source, definition)
        name, repository = deployer.chart, str(dig(spec, "url") or "")
        if deployer.source.kind == "OCIRepository":
            repository, _, name = repository.rstrip("/").rpartition("/")
            # In Flux's order of precedence.
            pins = (dig(spec, "ref", key) for key in ("digest", "semver", "tag"))
            version = next(filter(None, pins), "latest" if spec else "")
        else:
            written = dig(definition.body, "spec", "chart", "spec", "version")
            version = deployer.chart_version or written or ""
        return ExternalChart(
            name or deployer.source.name,
            str(version),
            repository,
            definition.files.checkout.charts,
            _OWN_VALUES if deployer.values_files else "",
        )

    def _with_helm_chart(self, deployer: FluxRelease, definition: Definition) -> FluxRelease:
        """Fill in what the HelmChart of a `chartRef` says, as if the release said it."""
        if deployer.source.kind != "HelmChart":
            return deployer
        if not (spec := self._source_spec(deployer.source, definition)):
            return deployer
        kind, name = (str(dig(spec, "sourceRef", key)) for key in ("kind", "name"))
        return replace(
            deployer,
            source=FluxSource(kind, deployer.source.namespace, name),
            chart=str(spec.get("chart") or ""),
            chart_version=str(spec.get("version") or "*"),
            values_files=tuple(map(str, items(spec.get("valuesFiles")))),
            reconcile_strategy=str(spec.get("reconcileStrategy") or "ChartVersion"),
        )

    def _source_spec(self, source: FluxSource, reader: Definition) -> Object | None:
        """Find a chart's source in Git, since a report has none. Equally near ones must agree."""
        if source.kind not in _CHART_SOURCES:
            return None
        try:
            found = _in_namespace(_installed_beside(source, reader), source)
        except Refused:
            return None  # as it is written, it may have another version than a patch gives it
        for files in (reader.files, *self.repositories):
            if not found:
                declared = _chart_sources_in(files).get((source.kind, source.name), [])
                found = _closest(_in_namespace(declared, source), reader)
        specs = [document["spec"] for _, document in found]
        settings = [[spec.get(key) for key in _SOURCE_SETTINGS] for spec in specs]
        return specs[0] if specs and settings.count(settings[0]) == len(specs) else None

    def _checkout(self, source: FluxSource, reader: Definition) -> tuple[Files, Refused | None]:
        """Return the checkout that a source names, and why a merge would not reach it.

        With no GitRepository to be seen, it is the one that Flux was bootstrapped from.
        """
        live = live_repository(self.report, source)
        found = (_repository_in_git(source, reader) or live) if reader.body else live
        if live and reader.deployer in (
            *self.report.flux_kustomizations,
            *self.report.flux_releases,
        ):
            found = live
        if not found:
            return reader.files, None
        return locate(found.url, found.revision, reader, self.repositories)


def _strategy(deployer: FluxRelease, definition: Definition) -> object:
    """Return the `reconcileStrategy`, which only Git has for a report in format 1."""
    written = dig(definition.body, "spec", "chart", "spec", "reconcileStrategy")
    return deployer.reconcile_strategy or written


def _copied_from(deployer: FluxKustomization, files: Files) -> FluxSource | None:
    """Return the source of an ArtifactGenerator that copies the folder to the same path."""
    if deployer.source.kind != "ExternalArtifact":
        return None
    folders, found = [*folders_above(f"{clean(deployer.path)}/file")], set()
    generators = dict(files.containing("ArtifactGenerator", MANIFEST_SUFFIXES))
    for _, _, generator in documents_in(files, generators, {}):
        artifacts = items(dig(generator, "spec", "artifacts"))
        named = (
            artifact for artifact in artifacts if dig(artifact, "name") == deployer.source.name
        )
        copies = [
            (dig(rule, "from"), dig(rule, "to"))
            for artifact in named
            for rule in items(dig(artifact, "copy"))
        ]
        for source in items(dig(generator, "spec", "sources")):
            prefixes = (f"{folder}/" if folder else "" for folder in folders)
            alias, kind, name = (str(dig(source, key)) for key in ("alias", "kind", "name"))
            if any((f"@{alias}/{at}**", f"@artifact/{at}") in copies for at in prefixes):
                namespace = dig(source, "namespace") or deployer.source.namespace
                found.add(FluxSource(kind, str(namespace), name))
    return found.pop() if len(found) == 1 else None


def _inline(deployer: FluxRelease, definition: Definition, files: Files) -> Iterator[Layer]:
    references = []
    if "valuesFrom" in deployer.inline:
        references = items(definition.part("spec", "valuesFrom").read({}))
    targeted = []
    for reference in references:
        key = str(dig(reference, "valuesKey") or "values.yaml")
        for found in _config_map(reference, definition, files, key):
            if target := dig(reference, "targetPath"):
                targeted.append(_parameter(target, found))
            else:
                yield Values(found)
    if "values" in deployer.inline:
        yield Values(definition.part_for(files, "spec", "values"))
    if "postRenderers" in deployer.inline:
        definition.part("spec", "postRenderers")  # refuses if they cannot be seen
    yield from targeted


def _parameter(name: str, value: Input) -> Parameters:
    return Parameters(
        Computed(lambda edited: [{"name": name, "value": value.read(edited)}], value.paths())
    )


def _config_map(reference: object, reader: Definition, files: Files, *key: str) -> list[Input]:
    """Return a ConfigMap's data, if Git has it.

    A Secret is left out: the render must equal the live object anyway.
    """
    name = str(dig(reference, "name"))
    if dig(reference, "kind") != "ConfigMap":
        return []
    if reader.parent and reader.parent.unit.files is files:
        built = Rendered(reader.parent.buildable, "ConfigMap", name, ("data", *key))
        try:
            if built.read({}) is not None:
                return [built]
        except Refused:
            pass  # it is installed by something else
    texts = files.containing(name, MANIFEST_SUFFIXES)
    paths = [path for path, text in texts if _CONFIG_MAP.search(text) and _DATA.search(text)]
    found = [
        (path, index)
        for path, index, document in documents_in(files, paths, {})
        if is_called(document, "ConfigMap", name)
    ]
    return [Written(files, path, (i, "data", *key)) for path, i in _nearest(found, reader)]


def _repository_in_git(source: FluxSource, reader: Definition) -> FluxRepository | None:
    files, found = reader.files, []
    for path, _, document in documents_in(files, files.declaring("GitRepository"), {}):
        if is_called(document, source.kind, source.name):
            try:
                found += [
                    (path, repository)
                    for repository in report_of([document], path).flux_repositories
                ]
            except InputError:
                continue
    return next((repository for _, repository in _nearest(found, reader)), None)


def _installed_beside(source: FluxSource, reader: Definition) -> list[tuple[str, Object]]:
    """Return the source as the release's own Kustomization installs it, patches and all."""
    if not (parent := reader.parent):
        return []
    declared = _chart_sources_in(parent.unit.files).get((source.kind, source.name), [])
    written = [(path, document) for path, document in declared if path in parent.reads]
    # A repository can have hundreds of overlays, too many to render for nothing.
    if len(written) < 2 and "${" not in str(written) and not _may_patch(parent, source):
        return written
    rendered = parent.buildable.render({})
    named = (found for found in rendered if is_called(found, source.kind, source.name))
    return [(reader.place.path, found) for found in named if isinstance(found.get("spec"), dict)]


def _may_patch(installer: DeployedSource, source: FluxSource) -> bool:
    files = installer.unit.files
    texts = [files.read(path) for path in installer.reads if path.endswith(KUSTOMIZATIONS)]
    if installer.definition:
        texts.append(str(dig(installer.definition.body, "spec", "patches")))
    return any(source.kind in text or ("target" in text and source.name in text) for text in texts)


def _chart_sources_in(files: Files) -> _ChartSources:
    if files not in _chart_sources:
        found: _ChartSources = {}
        texts = files.containing("source.toolkit.fluxcd.io", MANIFEST_SUFFIXES)
        paths = [path for path, text in texts if "\nkind: CustomResourceDefinition" not in text]
        for path, _, document in documents_in(files, paths, {}):
            kind, name = dig(document, "kind"), str(dig(document, "metadata", "name"))
            if kind in _CHART_SOURCES and isinstance(document.get("spec"), dict):
                found.setdefault((kind, name), []).append((path, document))
        _chart_sources[files] = found
    return _chart_sources[files]


def _in_namespace(found: list[tuple[str, Object]], source: FluxSource) -> list[tuple[str, Object]]:
    """Prefer the source's namespace. A kustomization may set another than the file has."""
    wanted = (None, source.namespace)
    return [entry for entry in found if dig(entry[1], "metadata", "namespace") in wanted] or found


def revision_in_git(source: FluxSource, reader: Definition) -> list[object]:
    """Return the URL and the `ref` of a source of any kind, as Git has them."""
    texts = reader.files.containing("source.toolkit.fluxcd.io", MANIFEST_SUFFIXES)
    paths = [path for path, text in texts if source.name in text]
    found = [
        (path, [dig(document, "spec", key) for key in ("url", "ref", "version")])
        for path, _, document in documents_in(reader.files, paths, {})
        if is_called(document, source.kind, source.name)
    ]
    return [revision for _, revision in _nearest(found, reader)]


def _nearest(found: list[tuple[str, Any]], reader: Definition) -> list[tuple[str, Any]]:
    """Return the one object that is closest in the tree. Each cluster may have a namesake."""
    closest = _closest(found, reader)
    return closest if len(closest) == 1 else []


def _closest(found: list[tuple[str, Any]], reader: Definition) -> list[tuple[str, Any]]:
    above = reader.parent.lineage() if reader.parent else ()
    anchors = [reader.place.path, *(source.unit.place.path for source in above)]

    def closeness(path: str) -> int:
        return max(len({*folders_above(path)} & {*folders_above(anchor)}) for anchor in anchors)

    best = max((closeness(path) for path, _ in found), default=0)
    return [(path, value) for path, value in found if closeness(path) == best]


def _inside(files: Files, path: str) -> str:
    if (real := files.resolve(clean(path))) is None:
        raise Refused(Code.NOT_FOUND, f"Flux's path, {code(path)}, leads outside the repository.")
    return real

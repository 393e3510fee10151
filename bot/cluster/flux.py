"""Flux's objects, without their inline values and substitutions."""

from msgspec import Raw

from bot.cluster.gitops import deploy_marks, without_credentials
from bot.cluster.schema import Object, Schema
from bot.model.gitops import FluxKustomization, FluxRelease, FluxRepository, FluxSource


class _SourceRef(Schema):
    kind: str = ""
    name: str = ""
    namespace: str = ""

    def source(self, default_namespace: str) -> FluxSource:
        return FluxSource(self.kind, self.namespace or default_namespace, self.name)


class _KustomizationSpec(Schema):
    source_ref: _SourceRef
    path: str = ""
    suspend: bool = False
    force: bool | str = False  # in Git it may be a variable
    post_build: Raw = Raw()
    patches: Raw = Raw()
    components: Raw = Raw()


class KustomizationObject(Object):
    spec: _KustomizationSpec

    def record(self) -> FluxKustomization:
        metadata, spec = self.metadata, self.spec
        inline = {
            "postBuild": spec.post_build,
            "patches": spec.patches,
            "components": spec.components,
        }
        return FluxKustomization(
            namespace=metadata.namespace,
            name=metadata.name,
            source=spec.source_ref.source(metadata.namespace),
            path=spec.path,
            inline=tuple(name for name, raw in inline.items() if len(raw)),
            suspended=spec.suspend,
            marks=deploy_marks(metadata),
            force=bool(spec.force),
        )


class _ChartSpec(Schema):
    chart: str = ""
    version: str | float = "*"  # in Git, 1.2 may be a number
    reconcile_strategy: str = "ChartVersion"
    source_ref: _SourceRef = _SourceRef()
    values_files: tuple[str, ...] = ()


class _ChartTemplate(Schema):
    spec: _ChartSpec = _ChartSpec()


class _ReleaseSpec(Schema):
    chart: _ChartTemplate = _ChartTemplate()
    chart_ref: _SourceRef | None = None
    release_name: str = ""
    target_namespace: str = ""
    suspend: bool = False
    values: Raw = Raw()
    values_from: Raw = Raw()
    post_renderers: Raw = Raw()


class HelmReleaseObject(Object):
    spec: _ReleaseSpec

    def record(self) -> FluxRelease:
        metadata, spec, chart = self.metadata, self.spec, self.spec.chart.spec
        inline = {
            "values": spec.values,
            "valuesFrom": spec.values_from,
            "postRenderers": spec.post_renderers,
        }
        return FluxRelease(
            namespace=metadata.namespace,
            name=metadata.name,
            source=(spec.chart_ref or chart.source_ref).source(metadata.namespace),
            chart=chart.chart,
            values_files=chart.values_files,
            release_name=spec.release_name,
            target_namespace=spec.target_namespace,
            inline=tuple(name for name, raw in inline.items() if len(raw)),
            suspended=spec.suspend,
            marks=deploy_marks(metadata),
            chart_version=str(chart.version),
            reconcile_strategy=chart.reconcile_strategy,
        )


class _GitRef(Schema):
    branch: str = ""
    tag: str = ""
    semver: str = ""
    name: str = ""
    commit: str = ""


class _RepositorySpec(Schema):
    url: str
    ref: _GitRef = _GitRef()


class GitRepositoryObject(Object):
    spec: _RepositorySpec

    def record(self) -> FluxRepository:
        ref = self.spec.ref
        # In Flux's order of precedence. It follows `master` when nothing is named.
        revision = ref.commit or ref.name or ref.semver or ref.tag or ref.branch or "master"
        return FluxRepository(
            self.metadata.namespace,
            self.metadata.name,
            without_credentials(self.spec.url),
            revision.removeprefix("refs/heads/"),
        )

"""Argo CD's Applications, without their inline values and parameters."""

from msgspec import Raw, field

from bot.cluster.gitops import deploy_marks, without_credentials
from bot.cluster.schema import Object, Present, Schema
from bot.model.gitops import ArgoApplication, ArgoDirectory, ArgoHelm, ArgoSource


class _Helm(Schema):
    release_name: str = ""
    value_files: tuple[str, ...] = ()
    ignore_missing_value_files: bool = False
    values: Raw = Raw()
    values_object: Raw = Raw()
    parameters: Raw = Raw()
    file_parameters: Raw = Raw()

    def helm(self) -> ArgoHelm:
        inline = {
            "values": self.values,
            "valuesObject": self.values_object,
            "parameters": self.parameters,
            "fileParameters": self.file_parameters,
        }
        return ArgoHelm(
            self.release_name,
            tuple(map(without_credentials, self.value_files)),
            self.ignore_missing_value_files,
            tuple(name for name, raw in inline.items() if len(raw)),
        )


class _ApplicationSource(Schema):
    repo_url: str = field(name="repoURL")
    target_revision: str = ""
    path: str = ""
    chart: str = ""
    ref: str = ""
    directory: ArgoDirectory | None = None
    helm: _Helm | None = None
    kustomize: Present | None = None
    plugin: Present | None = None

    def source(self) -> ArgoSource:
        return ArgoSource(
            repo_url=without_credentials(self.repo_url),
            revision=self.target_revision,
            path=self.path,
            chart=self.chart,
            ref=self.ref,
            directory=self.directory,
            helm=self.helm.helm() if self.helm else None,
            kustomize=self.kustomize is not None,
            plugin=self.plugin is not None,
        )


class _Destination(Schema):
    namespace: str = ""
    name: str = ""
    server: str = ""


class _Automated(Schema):
    enabled: bool = True


class _SyncPolicy(Schema):
    automated: _Automated | None = None
    sync_options: tuple[str, ...] = ()


class _Hydrator(Schema):
    dry_source: _ApplicationSource | None = None


class _ApplicationSpec(Schema):
    source: _ApplicationSource | None = None
    sources: tuple[_ApplicationSource, ...] = ()
    source_hydrator: _Hydrator = _Hydrator()
    destination: _Destination = _Destination()
    sync_policy: _SyncPolicy = _SyncPolicy()


class ApplicationObject(Object):
    spec: _ApplicationSpec

    def record(self) -> ArgoApplication:
        spec, owner = self.spec, self.metadata.controller
        automated, dry_source = spec.sync_policy.automated, spec.source_hydrator.dry_source
        sources = spec.sources or ((spec.source,) if spec.source else ())
        if dry_source:  # what it syncs is generated from this
            sources = (dry_source,)
        return ArgoApplication(
            namespace=self.metadata.namespace,
            name=self.metadata.name,
            sources=tuple(source.source() for source in sources),
            destination_namespace=spec.destination.namespace,
            destination_cluster=spec.destination.name
            or without_credentials(spec.destination.server),
            auto_sync=automated is not None and automated.enabled,
            application_set=owner.name if owner and owner.kind == "ApplicationSet" else None,
            marks=deploy_marks(self.metadata),
            dry_source=dry_source.source() if dry_source else None,
            sync_options=spec.sync_policy.sync_options,
        )

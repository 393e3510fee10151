"""What a cluster shows of the tools that deploy its pools. Never any Helm value."""

from msgspec import field

from bot.model.record import Stored


class DeployMarks(Stored):
    """The marks that Argo CD, Helm and Flux leave on an object."""

    annotations: dict[str, str] = field(default_factory=dict)
    labels: dict[str, str] = field(default_factory=dict)
    managers: tuple[str, ...] = ()


class ArgoDirectory(Stored):
    recurse: bool = False
    include: str = ""
    exclude: str = ""


class ArgoHelm(Stored):
    release_name: str = ""
    value_files: tuple[str, ...] = ()
    ignore_missing_value_files: bool = False
    # Which of values, valuesObject, parameters and fileParameters are set. They are read from Git.
    inline: tuple[str, ...] = ()


class ArgoSource(Stored):
    repo_url: str  # without credentials
    revision: str = ""
    path: str = ""
    chart: str = ""
    ref: str = ""
    directory: ArgoDirectory | None = None
    helm: ArgoHelm | None = None
    kustomize: bool = False
    plugin: bool = False


class ArgoApplication(Stored):
    namespace: str
    name: str
    sources: tuple[ArgoSource, ...]
    destination_namespace: str = ""
    destination_cluster: str = ""  # its name or its server's URL
    auto_sync: bool = False
    application_set: str | None = None
    marks: DeployMarks = field(default_factory=DeployMarks)

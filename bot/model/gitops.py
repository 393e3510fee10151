"""What a cluster shows of the tools that deploy its objects. Never any Helm value."""

from msgspec import field

from bot.model.record import Stored

ARGO_TRACKING_ID = "argocd.argoproj.io/tracking-id"
ARGO_INSTANCE_LABELS = ("argocd.argoproj.io/instance", "app.kubernetes.io/instance")

_LABEL_LENGTH = 63


class DeployMarks(Stored):
    """The marks that Argo CD, Helm and Flux leave on an object."""

    annotations: dict[str, str] = field(default_factory=dict)
    labels: dict[str, str] = field(default_factory=dict)
    managers: tuple[str, ...] = ()

    def __hash__(self) -> int:
        """Let a record that has marks, such as a disruption budget, be a key."""
        return hash((frozenset(self.annotations.items()), frozenset(self.labels.items())))

    def flux_owner(self, controller: str) -> tuple[str | None, str | None]:
        """Return the namespace and name that Flux's `kustomize` or `helm` controller wrote."""
        domain = f"{controller}.toolkit.fluxcd.io"
        return self.labels.get(f"{domain}/namespace"), self.labels.get(f"{domain}/name")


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
    dry_source: ArgoSource | None = None  # of a `sourceHydrator`, and then its only source
    sync_options: tuple[str, ...] | None = None  # such as Replace=true. None in format 1

    def instance_names(self) -> set[str]:
        """Return the names by which Argo CD marks this Application's objects.

        It writes `name`, or `namespace_name` outside its own namespace; a label is cut short.
        """
        spellings = {self.name, f"{self.namespace}_{self.name}"}
        return spellings | {name[:_LABEL_LENGTH].rstrip("-_.") for name in spellings}

    def answers_to(self, instance: str) -> bool:
        return instance in self.instance_names()


class FluxSource(Stored):
    kind: str
    namespace: str
    name: str


class FluxKustomization(Stored):
    namespace: str
    name: str
    source: FluxSource
    path: str = ""
    # Which of postBuild, patches and components are set. They are read from Git.
    inline: tuple[str, ...] = ()
    suspended: bool = False
    marks: DeployMarks = field(default_factory=DeployMarks)
    force: bool | None = None  # it deletes and creates what it cannot patch. None in format 1


class FluxRelease(Stored):
    namespace: str
    name: str
    source: FluxSource
    chart: str = ""
    values_files: tuple[str, ...] = ()
    release_name: str = ""
    target_namespace: str = ""
    # Which of values, valuesFrom and postRenderers are set. They are read from Git.
    inline: tuple[str, ...] = ()
    suspended: bool = False
    marks: DeployMarks = field(default_factory=DeployMarks)
    # None in format 1. Under the strategy ChartVersion, only a new version is deployed.
    chart_version: str | None = None
    reconcile_strategy: str | None = None


class FluxRepository(Stored):
    namespace: str
    name: str
    url: str  # without credentials
    revision: str


class Deployers(Stored):
    applications: tuple[ArgoApplication, ...] = ()
    flux_kustomizations: tuple[FluxKustomization, ...] = ()
    flux_releases: tuple[FluxRelease, ...] = ()
    flux_repositories: tuple[FluxRepository, ...] = ()

"""One cluster at one moment: all that the review may know of it."""

import re
from datetime import datetime
from typing import ClassVar, Literal

from msgspec import field
from msgspec.structs import replace

from bot.model.containers import ContainerRestarts, LimitRange, LiveContainer, PodTemplate
from bot.model.gitops import (
    ArgoApplication,
    Deployers,
    DeployMarks,
    FluxKustomization,
    FluxRelease,
    FluxRepository,
)
from bot.model.karpenter import NodeClaim, NodeClass, NodePool
from bot.model.labels import Selector
from bot.model.nodes import Node
from bot.model.pods import NodeTerm, Owner, Pod
from bot.model.quantity import scaled_count
from bot.model.record import Stored
from bot.model.resources import Resources
from bot.model.usage import ContainerUsage

_KUBELET_MINOR = re.compile(r"v?1\.([0-9]{1,4})")


class ClaimRetention(Stored):
    """What a StatefulSet does to its claims: `Retain` or `Delete`."""

    when_scaled: str
    when_deleted: str


class UpdateStrategy(Stored):
    """How a workload replaces its pods, with the API server's defaults filled in."""

    type: str  # RollingUpdate, Recreate or OnDelete
    max_surge: str | None = None  # a count or a percentage, for a rolling update
    max_unavailable: str | None = None
    partition: int = 0
    paused: bool = False


class CronSchedule(Stored):
    cron: str
    time_zone: str | None = None
    suspended: bool = False
    concurrency_policy: str = "Allow"


class Workload(Stored):
    kind: str
    namespace: str
    name: str
    replicas: int | None = None
    owner: Owner | None = None
    template: Pod | None = None  # of a DaemonSet: the pod that a new node would get
    ready_pods: int = 0
    claim_retention: ClaimRetention | None = None  # of a StatefulSet; older reports do not say
    # None in format 1, and for a ReplicaSet or a Job that has an owner, which nobody deploys.
    pod_template: PodTemplate | None = None
    marks: DeployMarks | None = None
    update_strategy: UpdateStrategy | None = None  # of a Deployment, StatefulSet or DaemonSet
    claim_templates: tuple[str, ...] = ()  # a StatefulSet's, by name
    parallelism: int | None = None  # of a Job or a CronJob
    schedule: CronSchedule | None = None


class ScalingMetric(Stored):
    type: str  # Resource, ContainerResource, Pods, Object or External
    name: str  # the resource's or the metric's
    target_type: str  # Utilization, AverageValue or Value
    utilization: int | None = None  # percent of the request
    value: str | None = None  # a quantity
    container: str | None = None


class HorizontalAutoscaler(Stored):
    namespace: str
    name: str
    workload: Owner
    min_replicas: int
    max_replicas: int
    metrics: tuple[ScalingMetric, ...] | None = None  # None in format 1, or if a dump hides them
    owner: Owner | None = None  # such as KEDA's ScaledObject
    marks: DeployMarks | None = None  # None in format 1


class ContainerTarget(Stored):
    """What a VPA recommends for one container."""

    name: str
    target: Resources
    lower_bound: Resources = Resources()
    upper_bound: Resources = Resources()
    uncapped_target: Resources = Resources()  # before its policy's `maxAllowed`


class ContainerPolicy(Stored):
    name: str  # `*` for every container that has no policy of its own
    controlled_resources: tuple[str, ...]  # none when its mode is Off


class VerticalAutoscaler(Stored):
    namespace: str
    name: str
    workload: Owner
    target: Resources  # for a pod: the sum over its containers. Zero until it recommends
    update_mode: str | None = None  # None in format 1, which has none of the fields below either
    containers: tuple[ContainerTarget, ...] = ()
    policies: tuple[ContainerPolicy, ...] = ()


class DisruptionBudget(Stored):
    namespace: str
    name: str
    selector: Selector | None  # None matches no pod
    disruptions_allowed: int = 0
    expected_pods: int = 0
    min_available: str | None = None
    max_unavailable: str | None = None
    always_evicts_unhealthy: bool = False
    owner: Owner | None = None
    marks: DeployMarks | None = None  # None in format 1

    def evictions_among(self, healthy_pods: int) -> int:
        """Return how many of so many pods it lets go. Its controller rounds percentages up."""
        if self.max_unavailable is not None:
            allowed = scaled_count(self.max_unavailable, healthy_pods)
            return healthy_pods if allowed is None else allowed
        if self.min_available is not None:
            return max(healthy_pods - (scaled_count(self.min_available, healthy_pods) or 0), 0)
        return 0  # with neither field the controller expects no pods, and allows none to go


class Claim(Stored):
    namespace: str
    name: str
    volume: str | None = None
    storage_class: str | None = None
    phase: str = "Bound"
    size_bytes: int = 0
    access_modes: tuple[str, ...] = ()
    block: bool = False


class Volume(Stored):
    name: str
    driver: str | None = None
    handle: str | None = None
    node_affinity: tuple[NodeTerm, ...] | None = None
    local: bool = False
    size_bytes: int = 0
    reclaim_policy: str = "Delete"
    claim_namespace: str | None = None  # while it is bound
    released: bool = False  # its claim was deleted
    storage_class: str | None = None
    attributes_class: str | None = None  # which may have changed its type
    # As the EBS driver's volume modifier has set them.
    volume_type: str | None = None
    iops: int | None = None
    throughput_mibps: int | None = None


class StorageClass(Stored):
    name: str
    provisioner: str
    volume_type: str | None = None
    expandable: bool = False
    reclaim_policy: str = "Delete"
    allowed_topologies: tuple[NodeTerm, ...] | None = None


class VolumeUsage(Stored):
    """The most that a claim held at, or in the day before, one moment."""

    namespace: str
    claim: str
    at: datetime
    used_bytes: int


class Event(Stored):
    """One of Karpenter's launch, disruption or interruption events."""

    reason: str
    kind: str
    name: str
    message: str
    first_at: datetime
    last_at: datetime
    count: int = 1
    node: str | None = None
    pool: str | None = None


class Autoscaler(Stored):
    """Karpenter's controller or the Cluster Autoscaler. Its Deployment has its release's marks."""

    namespace: str
    name: str
    version: str | None = None
    # By flag name, such as `feature-gates`. None is a value that comes from a Secret or ConfigMap.
    settings: dict[str, str | None] = field(default_factory=dict)
    container: str = ""  # empty in format 1
    settings_in: Literal["env", "args", "command"] = "env"  # where a new setting would go

    @property
    def workload_key(self) -> str:
        return f"{self.namespace}/{self.name}"


class VpcCni(Stored):
    """The DaemonSet of the Amazon VPC CNI."""

    namespace: str
    name: str
    version: str | None = None
    # By variable, such as ENABLE_PREFIX_DELEGATION. None comes from a Secret or ConfigMap.
    settings: dict[str, str | None] = field(default_factory=dict)


class ClusterReport(Stored):
    FORMAT: ClassVar[str] = "nodeopt.report"
    VERSION: ClassVar[int] = 2

    # The older format that it was made in. What that format lacks is None or not in `kinds`.
    migrated_from: int | None = None
    taken_at: datetime | None = None
    cluster: str | None = None
    # The kinds that were read. Of any other kind the report knows nothing.
    kinds: tuple[str, ...] = ()
    unread: dict[str, str] = field(default_factory=dict)  # why a kind is missing from `kinds`
    # Missing from `kinds` because the API server does not serve them, so there are none.
    not_installed: tuple[str, ...] = ()
    # A dump's empty `kind: List` documents, which name no kind. kubectl prints one for a kind
    # with no objects, and the same for a kind that it may not list.
    empty_lists: int = 0
    nodes: tuple[Node, ...] = ()
    pods: tuple[Pod, ...] = ()  # running and pending
    containers: tuple[LiveContainer, ...] | None = None  # of those pods. None in format 1
    restarts: tuple[ContainerRestarts, ...] | None = None  # None in format 1
    workloads: tuple[Workload, ...] = ()
    limit_ranges: tuple[LimitRange, ...] = ()
    namespaces: dict[str, dict[str, str]] = field(default_factory=dict)  # name to labels
    disruption_budgets: tuple[DisruptionBudget, ...] = ()
    horizontal_autoscalers: tuple[HorizontalAutoscaler, ...] = ()
    vertical_autoscalers: tuple[VerticalAutoscaler, ...] = ()
    claims: tuple[Claim, ...] = ()
    volumes: tuple[Volume, ...] = ()
    storage_classes: tuple[StorageClass, ...] = ()
    node_pools: tuple[NodePool, ...] = ()
    node_classes: tuple[NodeClass, ...] = ()
    auto_mode_classes: tuple[NodeClass, ...] = ()  # the kind NodeClass, whose names are its own
    node_claims: tuple[NodeClaim, ...] = ()
    provisioners: tuple[str, ...] = ()
    events: tuple[Event, ...] = ()
    karpenter: Autoscaler | None = None
    cluster_autoscaler: Autoscaler | None = None
    vpc_cni: VpcCni | None = None  # always None in format 1
    # The workloads that run AWS's Node Termination Handler, as namespace/name. None in format 1.
    termination_handlers: tuple[str, ...] | None = None
    # What deploys the pools and their EC2NodeClasses, and the Applications for other clusters.
    applications: tuple[ArgoApplication, ...] = ()
    flux_kustomizations: tuple[FluxKustomization, ...] = ()
    flux_releases: tuple[FluxRelease, ...] = ()
    flux_repositories: tuple[FluxRepository, ...] = ()
    # What else deploys a workload, a budget, an HPA or an Auto Mode class. None in format 1.
    other_deployers: Deployers | None = None
    # Only an agent can tell these.
    agent_version: str | None = None
    departed: tuple[Node, ...] = ()  # since the last report; `deleted_at` is when each went
    volume_usage: tuple[VolumeUsage, ...] = ()
    container_usage: tuple[ContainerUsage, ...] = ()

    @property
    def region(self) -> str | None:
        return next(filter(None, (node.region for node in self.nodes)), None)

    @property
    def kubernetes_minor(self) -> int | None:
        """The newest kubelet's minor version. The control plane is no older."""
        texts = {node.kubelet_version or "" for node in self.nodes}
        versions = map(_KUBELET_MINOR.match, texts)
        return max((int(version[1]) for version in versions if version), default=None)

    def with_all_deployers(self) -> "ClusterReport":
        """Return the report with the workloads' deployers among those of the pools."""
        more = self.other_deployers or Deployers()
        return replace(
            self,
            applications=self.applications + more.applications,
            flux_kustomizations=self.flux_kustomizations + more.flux_kustomizations,
            flux_releases=self.flux_releases + more.flux_releases,
            flux_repositories=self.flux_repositories + more.flux_repositories,
            other_deployers=Deployers(),
        )

    def failed_to_list(self, kind: str) -> bool:
        return kind in self.unread and kind not in self.not_installed

    def node_pool(self, name: str) -> NodePool | None:
        return next((pool for pool in self.node_pools if pool.name == name), None)

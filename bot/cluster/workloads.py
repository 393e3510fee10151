"""Workloads, their disruption budgets, and the walk from a pod up to what people deploy."""

from collections.abc import Mapping

import msgspec
from msgspec import field
from msgspec.structs import replace

from bot.cluster.autoscalers import ContainerCommand, find_autoscaler, is_termination_handler
from bot.cluster.gitops import deploy_marks
from bot.cluster.pods import PodObject, PodSpec
from bot.cluster.requests import ResourceRequirements, amounts
from bot.cluster.schema import LabelSelector, Metadata, Object, OwnerReference, Schema, decode_as
from bot.cluster.vpc_cni import find_vpc_cni
from bot.model.blockers import AutoscalerName
from bot.model.containers import PodTemplate
from bot.model.labels import Requirement
from bot.model.pods import NodeTerm, Pod
from bot.model.record import Record
from bot.model.report import (
    Autoscaler,
    ClaimRetention,
    CronSchedule,
    DisruptionBudget,
    UpdateStrategy,
    VpcCni,
    Workload,
)

# What a rolling update may add and take away, unless the workload says.
_ROLLING_DEFAULTS = {
    "Deployment": ("25%", "25%"),
    "DaemonSet": ("0", "1"),
    "StatefulSet": ("0", "1"),
}
# Another workload's controller makes these from its own template.
_MADE_KINDS = ("ReplicaSet", "ReplicationController", "Job")


class Controller(Record):
    """A workload, with what its template tells."""

    workload: Workload
    pinned_to: str | None
    autoscaler: tuple[AutoscalerName, Autoscaler] | None
    handles_terminations: bool
    vpc_cni: VpcCni | None


class _TemplateSpec(Schema):
    node_name: str | None = None
    containers: tuple[ContainerCommand, ...] = ()


class _PodTemplateSchema(Schema):
    metadata: Metadata = field(default_factory=Metadata)
    spec: msgspec.Raw = msgspec.Raw(b"{}")


class _RetentionPolicy(Schema):
    when_scaled: str = "Retain"
    when_deleted: str = "Retain"


class _WorkloadStatus(Schema):
    ready_replicas: int = 0
    number_ready: int = 0  # of a DaemonSet


class _RollingUpdate(Schema):
    max_surge: int | str | None = None
    max_unavailable: int | str | None = None
    partition: int = 0


class _Strategy(Schema):
    type: str = "RollingUpdate"
    rolling_update: _RollingUpdate = _RollingUpdate()


class _ClaimTemplate(Schema):
    metadata: Metadata = field(default_factory=Metadata)


class _JobSpec(Schema):
    template: _PodTemplateSchema = field(default_factory=_PodTemplateSchema)
    parallelism: int = 1


class _JobTemplate(Schema):
    spec: _JobSpec = field(default_factory=_JobSpec)


class _WorkloadSpec(_JobSpec):
    """The fields of every kind of workload."""

    replicas: int | None = None
    strategy: _Strategy | None = None  # a Deployment's word for it
    update_strategy: _Strategy = _Strategy()
    paused: bool = False
    persistent_volume_claim_retention_policy: _RetentionPolicy = _RetentionPolicy()
    volume_claim_templates: tuple[_ClaimTemplate, ...] = ()
    job_template: _JobTemplate | None = None
    schedule: str = ""
    time_zone: str | None = None
    suspend: bool = False
    concurrency_policy: str = "Allow"


class WorkloadObject(Object):
    kind: str = ""
    spec: _WorkloadSpec = field(default_factory=_WorkloadSpec)
    status: _WorkloadStatus = _WorkloadStatus()

    def record(self) -> Controller:
        metadata, kind, template = self.metadata, self.kind, self._pods_spec.template
        spec = decode_as(template.spec, _TemplateSpec)
        labels = template.metadata.labels | metadata.labels
        containers = spec.containers
        found = find_autoscaler(metadata, labels, containers) if kind == "Deployment" else None
        may_run = kind in ("Deployment", "DaemonSet") and self.spec.replicas != 0
        return Controller(
            workload=self._workload(),
            pinned_to=spec.node_name,
            autoscaler=found,
            handles_terminations=may_run and any(map(is_termination_handler, containers)),
            vpc_cni=find_vpc_cni(metadata, containers) if kind == "DaemonSet" else None,
        )

    @property
    def _pods_spec(self) -> _JobSpec:
        """The spec that holds the pods' template, which in a CronJob is that of its Jobs."""
        return self.spec.job_template.spec if self.spec.job_template else self.spec

    def _workload(self) -> Workload:
        metadata, kind, spec = self.metadata, self.kind, self.spec
        is_deployed = kind not in _MADE_KINDS or metadata.controller is None
        template = self._pod_template() if is_deployed else None
        return Workload(
            kind=kind,
            namespace=metadata.namespace,
            name=metadata.name,
            replicas=spec.replicas,
            owner=metadata.controller,
            template=template.pod if template and kind == "DaemonSet" else None,
            ready_pods=self.status.ready_replicas or self.status.number_ready,
            claim_retention=self._claim_retention() if kind == "StatefulSet" else None,
            pod_template=template,
            marks=deploy_marks(metadata) if is_deployed else None,
            update_strategy=self._update_strategy() if kind in _ROLLING_DEFAULTS else None,
            claim_templates=tuple(claim.metadata.name for claim in spec.volume_claim_templates),
            parallelism=self._pods_spec.parallelism if kind in ("Job", "CronJob") else None,
            schedule=self._schedule() if kind == "CronJob" else None,
        )

    def _claim_retention(self) -> ClaimRetention:
        policy = self.spec.persistent_volume_claim_retention_policy
        return ClaimRetention(policy.when_scaled, policy.when_deleted)

    def _schedule(self) -> CronSchedule:
        spec = self.spec
        return CronSchedule(spec.schedule, spec.time_zone, spec.suspend, spec.concurrency_policy)

    def _update_strategy(self) -> UpdateStrategy:
        strategy = self.spec.strategy or self.spec.update_strategy
        if strategy.type != "RollingUpdate":
            return UpdateStrategy(strategy.type, paused=self.spec.paused)
        rolling, (surge, unavailable) = strategy.rolling_update, _ROLLING_DEFAULTS[self.kind]
        return UpdateStrategy(
            type=strategy.type,
            max_surge=_text(rolling.max_surge) or surge,
            max_unavailable=_text(rolling.max_unavailable) or unavailable,
            partition=rolling.partition,
            paused=self.spec.paused,
        )

    def _pod_template(self) -> PodTemplate:
        template, name = self._pods_spec.template, self.metadata.name
        metadata = Metadata(
            name=name,
            namespace=self.metadata.namespace,
            labels=template.metadata.labels,
            annotations=template.metadata.annotations,
            owner_references=(OwnerReference(kind=self.kind, name=name, controller=True),),
        )
        spec = decode_as(template.spec, PodSpec)
        of_pod = spec.resources or ResourceRequirements()
        return PodTemplate(
            pod=PodObject(metadata=metadata, spec=spec).template_pod(),
            containers=spec.container_records(),
            requests=amounts(of_pod.requests),
            limits=amounts(of_pod.limits),
            priority_class=spec.priority_class_name,
            runtime_class=spec.runtime_class_name,
            host_network=spec.host_network,
        )


def _text(count_or_percentage: int | str | None) -> str | None:
    return None if count_or_percentage is None else str(count_or_percentage)


def with_workload(pod: Pod, controllers: Mapping[tuple[str, str, str], Controller]) -> Pod:
    """Correct the workload that a pod's own labels suggest, by its controller.

    `controllers` is keyed by namespace, kind and name.
    """
    owner = pod.controller
    direct = controllers.get((pod.namespace, owner.kind, owner.name)) if owner else None
    if owner is None or direct is None or pod.static:
        return pod
    if direct.pinned_to:
        only_there = NodeTerm(fields=(Requirement("metadata.name", "In", (direct.pinned_to,)),))
        pod = replace(pod, rules=replace(pod.rules, node_affinity=(only_there,)))
    # An operator may own the StatefulSet, yet the StatefulSet is what holds the replicas.
    passes_through = owner.kind in ("ReplicaSet", "Job")
    workload = (passes_through and direct.workload.owner) or owner
    return pod if workload == pod.workload else replace(pod, workload=workload)


class _BudgetSpec(Schema):
    selector: LabelSelector | None = None
    min_available: int | str | None = None
    max_unavailable: int | str | None = None
    unhealthy_pod_eviction_policy: str = ""


class _BudgetStatus(Schema):
    disruptions_allowed: int = 0
    expected_pods: int = 0


class DisruptionBudgetObject(Object):
    spec: _BudgetSpec
    status: _BudgetStatus = _BudgetStatus()

    def record(self) -> DisruptionBudget:
        spec = self.spec
        return DisruptionBudget(
            namespace=self.metadata.namespace,
            name=self.metadata.name,
            selector=spec.selector.selector() if spec.selector else None,
            disruptions_allowed=self.status.disruptions_allowed,
            expected_pods=self.status.expected_pods,
            min_available=_text(spec.min_available),
            max_unavailable=_text(spec.max_unavailable),
            always_evicts_unhealthy=spec.unhealthy_pod_eviction_policy == "AlwaysAllow",
            owner=self.metadata.controller,
            marks=deploy_marks(self.metadata),
        )

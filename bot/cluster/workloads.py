"""Workloads, their disruption budgets, and the walk from a pod up to what people deploy."""

from collections.abc import Mapping

import msgspec
from msgspec import field
from msgspec.structs import replace

from bot.cluster.autoscalers import Launcher, find_autoscaler, is_termination_handler
from bot.cluster.pods import PodObject, PodSpec
from bot.cluster.schema import LabelSelector, Metadata, Object, OwnerReference, Schema
from bot.model.holds import AutoscalerName
from bot.model.labels import Requirement
from bot.model.pods import NodeTerm, Owner, Pod
from bot.model.record import Record
from bot.model.report import Autoscaler, ClaimRetention, DisruptionBudget, Workload

# A ReplicaSet is named after its owner and this label, so the owner is known without it.
_TEMPLATE_HASHES = {"pod-template-hash": "Deployment", "rollouts-pod-template-hash": "Rollout"}


class Controller(Record):
    """A workload, with what its template tells."""

    workload: Workload
    pinned_to: str | None
    autoscaler: tuple[AutoscalerName, Autoscaler] | None
    handles_terminations: bool


class _TemplateSpec(Schema):
    node_name: str | None = None
    containers: tuple[Launcher, ...] = ()


class _Template(Schema):
    metadata: Metadata = field(default_factory=Metadata)
    spec: msgspec.Raw = msgspec.Raw(b"{}")


class _RetentionPolicy(Schema):
    when_scaled: str = "Retain"
    when_deleted: str = "Retain"


class _WorkloadStatus(Schema):
    ready_replicas: int = 0
    number_ready: int = 0  # of a DaemonSet


class _WorkloadSpec(Schema):
    persistent_volume_claim_retention_policy: _RetentionPolicy = _RetentionPolicy()
    replicas: int | None = None
    template: _Template = field(default_factory=_Template)


class WorkloadObject(Object):
    kind: str = ""
    spec: _WorkloadSpec = field(default_factory=_WorkloadSpec)
    status: _WorkloadStatus = _WorkloadStatus()

    def record(self) -> Controller:
        metadata, template = self.metadata, self.spec.template
        spec = msgspec.json.decode(template.spec, type=_TemplateSpec)
        workload = Workload(
            kind=self.kind,
            namespace=metadata.namespace,
            name=metadata.name,
            replicas=self.spec.replicas,
            owner=metadata.controller,
            template=self._daemon() if self.kind == "DaemonSet" else None,
            ready_pods=self.status.ready_replicas or self.status.number_ready,
            claim_retention=self._claim_retention() if self.kind == "StatefulSet" else None,
        )
        labels = template.metadata.labels | metadata.labels
        deployed = self.kind == "Deployment"
        found = find_autoscaler(metadata, labels, spec.containers) if deployed else None
        may_run = self.kind in ("Deployment", "DaemonSet") and self.spec.replicas != 0
        is_handler = may_run and any(map(is_termination_handler, spec.containers))
        return Controller(workload, spec.node_name, found, is_handler)

    def _claim_retention(self) -> ClaimRetention:
        policy = self.spec.persistent_volume_claim_retention_policy
        return ClaimRetention(policy.when_scaled, policy.when_deleted)

    def _daemon(self) -> Pod | None:
        template, name = self.spec.template, self.metadata.name
        owner = OwnerReference(kind=self.kind, name=name, controller=True)
        metadata = replace(
            template.metadata,
            name=name,
            namespace=self.metadata.namespace,
            owner_references=(owner,),
        )
        spec = msgspec.json.decode(template.spec, type=PodSpec)
        pod = PodObject(metadata=metadata, spec=spec).record()
        return pod and replace(pod, workload=pod.controller, phase="Running")


def with_workload(pod: Pod, controllers: Mapping[tuple[str, str, str], Controller]) -> Pod:
    """`controllers` is keyed by namespace, kind and name."""
    owner = pod.controller
    if owner is None or pod.static:
        return pod
    direct = controllers.get((pod.namespace, owner.kind, owner.name))
    if direct is None:
        return replace(pod, workload=_owner_by_name(pod, owner))
    if direct.pinned_to:
        only_there = NodeTerm(fields=(Requirement("metadata.name", "In", (direct.pinned_to,)),))
        pod = replace(pod, rules=replace(pod.rules, node_affinity=(only_there,)))
    # An operator may own the StatefulSet, yet the StatefulSet is what holds the replicas.
    passes_through = owner.kind in ("ReplicaSet", "Job")
    return replace(pod, workload=(passes_through and direct.workload.owner) or owner)


def _owner_by_name(pod: Pod, controller: Owner) -> Owner:
    for label, kind in _TEMPLATE_HASHES.items():
        name, _, suffix = controller.name.rpartition("-")
        if controller.kind == "ReplicaSet" and pod.labels.get(label) == suffix:
            return Owner(kind, name)
    return controller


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
            min_available=None if spec.min_available is None else str(spec.min_available),
            max_unavailable=None if spec.max_unavailable is None else str(spec.max_unavailable),
            always_evicts_unhealthy=spec.unhealthy_pod_eviction_policy == "AlwaysAllow",
        )

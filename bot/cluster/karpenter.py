"""NodePools (v1, v1beta1 and EKS Auto Mode) and NodeClaims."""

from msgspec import field

from bot.cluster.gitops import deploy_marks
from bot.cluster.node_classes import KubeletSchema, digest
from bot.cluster.requests import Quantities, ResourceRequirements
from bot.cluster.schema import (
    Condition,
    Expression,
    Object,
    Schema,
    TaintSchema,
    Time,
    conditions,
    plausible,
    requirements,
    taints,
)
from bot.model import keys
from bot.model.duration import parse_timer
from bot.model.karpenter import Budget, NodeClaim, NodePool, NodePoolSpec
from bot.model.record import Record
from bot.model.resources import Resources, amount_of

_DEFAULTS = NodePoolSpec()
_AUTO_MODE_EXPIRY = "336h"


class _NodeClassRef(Schema):
    name: str = _DEFAULTS.node_class
    group: str = keys.KARPENTER_DOMAIN


class _NodeClaimTemplateSpec(Schema):
    requirements: tuple[Expression, ...] = ()
    taints: tuple[TaintSchema, ...] | None = None
    startup_taints: tuple[TaintSchema, ...] | None = None
    node_class_ref: _NodeClassRef = _NodeClassRef()
    kubelet: KubeletSchema | None = None
    expire_after: str | None = None
    termination_grace_period: str | None = None


class _TemplateMetadata(Schema):
    labels: dict[str, str] | None = None
    annotations: dict[str, str] | None = None


class _NodeClaimTemplate(Schema):
    spec: _NodeClaimTemplateSpec
    metadata: _TemplateMetadata = _TemplateMetadata()

    def written_empty(self) -> tuple[str, ...]:
        """Return the lists and maps that are there but empty, which Karpenter's hash tells."""
        written = {
            "annotations": self.metadata.annotations,
            "labels": self.metadata.labels,
            "startupTaints": self.spec.startup_taints,
            "taints": self.spec.taints,
        }
        return tuple(name for name, value in written.items() if value is not None and not value)


class _Disruption(Schema):
    consolidation_policy: str | None = None
    consolidate_after: str = _DEFAULTS.consolidate_after
    expire_after: str | None = None
    budgets: tuple[Budget, ...] = _DEFAULTS.budgets


class _NodePoolSpecSchema(Schema):
    template: _NodeClaimTemplate
    disruption: _Disruption = _Disruption()
    limits: Quantities = field(default_factory=dict)
    weight: int = 0
    replicas: int | None = None


class _NodePoolStatus(Schema):
    resources: Quantities = field(default_factory=dict)
    conditions: tuple[Condition, ...] = ()


class NodePoolObject(Object):
    spec: _NodePoolSpecSchema
    api_version: str = "karpenter.sh/v1"
    status: _NodePoolStatus = field(default_factory=_NodePoolStatus)

    def record(self) -> NodePool:
        version = self.api_version.rpartition("/")[2]
        template, disruption = self.spec.template, self.spec.disruption
        claim = template.spec
        default_policy = (
            "WhenUnderutilized" if version == "v1beta1" else _DEFAULTS.consolidation_policy
        )
        is_auto_mode = claim.node_class_ref.group == keys.AUTO_MODE_DOMAIN
        default_expiry = _AUTO_MODE_EXPIRY if is_auto_mode else _DEFAULTS.expire_after
        annotations = template.metadata.annotations
        spec = NodePoolSpec(
            requirements=requirements(claim.requirements),
            labels=template.metadata.labels or {},
            annotations_digest=digest(annotations) if annotations else "",
            taints=taints(claim.taints or ()),
            startup_taints=taints(claim.startup_taints or ()),
            node_class=claim.node_class_ref.name,
            node_class_group=claim.node_class_ref.group,
            kubelet=claim.kubelet.kubelet() if claim.kubelet else None,
            expire_after=_timer(claim.expire_after or disruption.expire_after or default_expiry),
            termination_grace_period=claim.termination_grace_period,
            consolidation_policy=disruption.consolidation_policy or default_policy,
            consolidate_after=_timer(disruption.consolidate_after),
            budgets=disruption.budgets,
            limits={name: amount_of(name, limit) for name, limit in self.spec.limits.items()},
            weight=self.spec.weight,
            replicas=self.spec.replicas,
            empty_in_template=template.written_empty(),
        )
        return NodePool(
            name=self.metadata.name,
            spec=spec,
            api_version=version,
            usage=Resources.parse(self.status.resources),
            marks=deploy_marks(self.metadata),
            conditions=conditions(self.status.conditions),
        )


def _timer(text: str) -> str:
    parse_timer(text)
    return text


class _NodeClaimSpec(_NodeClaimTemplateSpec):
    resources: ResourceRequirements = field(default_factory=ResourceRequirements)


class _NodeClaimStatus(Schema):
    image_id: str | None = field(default=None, name="imageID")
    allocatable: Quantities = field(default_factory=dict)
    node_name: str | None = None
    conditions: tuple[Condition, ...] = ()
    last_pod_event_time: Time | None = None


class NodeClaimObject(Object):
    spec: _NodeClaimSpec = field(default_factory=_NodeClaimSpec)
    status: _NodeClaimStatus = field(default_factory=_NodeClaimStatus)

    def record(self) -> NodeClaim:
        true_since = {
            condition.type: condition.last_transition_time
            for condition in self.status.conditions
            if condition.status == "True"
        }
        return NodeClaim(
            name=self.metadata.name,
            labels=self.metadata.labels,
            node=self.status.node_name,
            conditions=tuple(sorted(true_since)),
            expire_after=self.spec.expire_after and _timer(self.spec.expire_after),
            termination_grace_period=self.spec.termination_grace_period,
            created_at=self.metadata.creation_timestamp,
            initialized_at=true_since.get("Initialized"),
            last_pod_event_at=self.status.last_pod_event_time,
            explained_conditions=conditions(filter(_explains, self.status.conditions)),
            startup_taints=taints(self.spec.startup_taints or ()),
            requests=Resources.parse(self.spec.resources.requests),
            allocatable=Resources.parse(self.status.allocatable),
            ami=self.status.image_id,
            deleted_at=plausible(self.metadata.deletion_timestamp),
        )


def _explains(condition: Condition) -> bool:
    """Tell whether a condition says more than its type, which Karpenter repeats as the reason."""
    return condition.status != "True" or condition.reason not in ("", condition.type)


class LegacyProvisioner(Record):
    name: str


class ProvisionerObject(Object):
    """The NodePool's forerunner: recognised, never edited."""

    def record(self) -> LegacyProvisioner:
        return LegacyProvisioner(self.metadata.name)

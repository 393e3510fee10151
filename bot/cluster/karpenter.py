"""NodePools (v1, v1beta1 and EKS Auto Mode), EC2NodeClasses and NodeClaims."""

import hashlib
import re
from typing import Any

import msgspec
from msgspec import field

from bot.cluster.gitops import deploy_marks
from bot.cluster.requests import Quantities
from bot.cluster.schema import (
    Condition,
    Expression,
    Object,
    Schema,
    TaintSchema,
    Time,
    requirements,
    taints,
    without_nulls,
)
from bot.model import keys
from bot.model.duration import parse_timer
from bot.model.karpenter import Budget, Kubelet, NodeClaim, NodeClass, NodePool, NodePoolSpec
from bot.model.quantity import to_units
from bot.model.record import Record
from bot.model.resources import Resources, amount_of

_DEFAULTS = NodePoolSpec()
_AMI_FAMILIES = {"al2": "AL2", "al2023": "AL2023", "bottlerocket": "Bottlerocket"}
# The device that holds the kubelet's files. A custom AMI is taken to use its last one.
_POD_DEVICES = {"AL2": "/dev/xvda", "AL2023": "/dev/xvda", "Bottlerocket": "/dev/xvdb"}
_METADATA_OPTIONS = {
    "httpEndpoint": "enabled",
    "httpProtocolIPv6": "disabled",
    "httpTokens": "required",
}


class _Kubelet(Schema):
    max_pods: int | str | None = None  # a string is an expression, which we cannot evaluate
    pods_per_core: int | None = None
    kube_reserved: Quantities = field(default_factory=dict)
    system_reserved: Quantities = field(default_factory=dict)
    eviction_hard: Quantities = field(default_factory=dict)

    def kubelet(self) -> Kubelet:
        return Kubelet(
            self.max_pods if isinstance(self.max_pods, int) else None,
            self.pods_per_core,
            *(
                {name: str(value) for name, value in values.items()}
                for values in (self.kube_reserved, self.system_reserved, self.eviction_hard)
            ),
        )


class _NodeClassRef(Schema):
    name: str = _DEFAULTS.node_class
    group: str = keys.KARPENTER_DOMAIN


class _ClaimSpec(Schema):
    requirements: tuple[Expression, ...] = ()
    taints: tuple[TaintSchema, ...] | None = None
    startup_taints: tuple[TaintSchema, ...] | None = None
    node_class_ref: _NodeClassRef = _NodeClassRef()
    kubelet: _Kubelet | None = None
    expire_after: str | None = None
    termination_grace_period: str | None = None


class _TemplateMetadata(Schema):
    labels: dict[str, str] | None = None
    annotations: dict[str, str] | None = None


class _Template(Schema):
    spec: _ClaimSpec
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


class _NodePoolSpec(Schema):
    template: _Template
    disruption: _Disruption = _Disruption()
    limits: Quantities = field(default_factory=dict)
    weight: int = 0
    replicas: int | None = None


class _NodePoolStatus(Schema):
    resources: Quantities = field(default_factory=dict)


class NodePoolObject(Object):
    spec: _NodePoolSpec
    api_version: str = "karpenter.sh/v1"
    status: _NodePoolStatus = field(default_factory=_NodePoolStatus)

    def record(self) -> NodePool:
        version = self.api_version.rpartition("/")[2]
        template, disruption = self.spec.template, self.spec.disruption
        claim = template.spec
        default_policy = (
            "WhenUnderutilized" if version == "v1beta1" else _DEFAULTS.consolidation_policy
        )
        spec = NodePoolSpec(
            requirements=requirements(claim.requirements),
            labels=template.metadata.labels or {},
            annotations_digest=_digest(notes) if (notes := template.metadata.annotations) else "",
            taints=taints(claim.taints or ()),
            startup_taints=taints(claim.startup_taints or ()),
            node_class=claim.node_class_ref.name,
            node_class_group=claim.node_class_ref.group,
            kubelet=claim.kubelet.kubelet() if claim.kubelet else None,
            expire_after=_timer(
                claim.expire_after or disruption.expire_after or _DEFAULTS.expire_after
            ),
            termination_grace_period=claim.termination_grace_period,
            consolidation_policy=disruption.consolidation_policy or default_policy,
            consolidate_after=_timer(disruption.consolidate_after),
            budgets=disruption.budgets,
            limits={name: amount_of(name, limit) for name, limit in self.spec.limits.items()},
            weight=self.spec.weight,
            replicas=self.spec.replicas,
            empty_in_template=template.written_empty(),
        )
        usage = Resources.parse(self.status.resources)
        return NodePool(self.metadata.name, spec, version, usage, deploy_marks(self.metadata))


def _timer(text: str) -> str:
    parse_timer(text)
    return text


def _digest(value: object) -> str:
    return hashlib.sha256(_encoded(value)).hexdigest()[:16]


def _encoded(value: object) -> bytes:
    return msgspec.json.encode(value, order="sorted")


def _sorted(value: object) -> object:
    """Karpenter's hash ignores the order of lists."""
    if isinstance(value, dict):
        return {key: _sorted(each) for key, each in value.items()}
    return sorted(map(_sorted, value), key=_encoded) if isinstance(value, list) else value


class _AmiTerm(Schema):
    alias: str = ""


class _Ebs(Schema):
    volume_size: str | None = None


class _BlockDevice(Schema):
    device_name: str = ""
    root_volume: bool = False
    ebs: _Ebs = _Ebs()


class _NodeClassSpec(Schema):
    ami_family: str | None = None
    ami_selector_terms: tuple[_AmiTerm, ...] = ()
    kubelet: _Kubelet = field(default_factory=_Kubelet)
    block_device_mappings: tuple[_BlockDevice, ...] = ()
    instance_store_policy: str = ""
    metadata_options: dict[str, str | int] = field(default_factory=dict)

    @property
    def family(self) -> str:
        aliases = (re.sub("@.*", "", term.alias) for term in self.ami_selector_terms if term.alias)
        alias = next(aliases, "custom")
        return self.ami_family or _AMI_FAMILIES.get(alias, alias.title())

    @property
    def release(self) -> str | None:
        versions = (term.alias.partition("@")[2] for term in self.ami_selector_terms)
        return next((each for each in versions if each not in ("", "latest")), None)

    def disk_bytes(self) -> int | None:
        devices = self.block_device_mappings
        name = _POD_DEVICES.get(self.family)
        candidates = [device for device in devices if device.root_volume] or [
            device for device in devices if name in (None, device.device_name)
        ]
        size = candidates[-1].ebs.volume_size if candidates else None
        return to_units(size) if size else None


class _Subnet(Schema):
    zone: str
    zone_id: str = field(default="", name="zoneID")


class _NodeClassStatus(Schema):
    subnets: tuple[_Subnet, ...] = ()


class NodeClassObject(Object):
    spec: dict[str, Any]  # whole, because a field that we do not know drifts nodes too
    api_version: str = "karpenter.k8s.aws/v1"
    status: _NodeClassStatus = _NodeClassStatus()

    def record(self) -> NodeClass:
        spec = msgspec.convert(without_nulls(self.spec), _NodeClassSpec)
        return NodeClass(
            name=self.metadata.name,
            ami_family=spec.family,
            kubelet=spec.kubelet.kubelet(),
            disk_bytes=spec.disk_bytes(),
            uses_instance_store=spec.instance_store_policy == "RAID0",
            zones={subnet.zone: subnet.zone_id for subnet in self.status.subnets},
            marks=deploy_marks(self.metadata),
            digests=self._digests(spec),
            ami_release=spec.release,
        )

    def _digests(self, spec: _NodeClassSpec) -> dict[str, str]:
        """With defaults filled in, so that a manifest and its live object agree."""
        hops = {"httpPutResponseHopLimit": 2 if self.api_version.endswith("v1beta1") else 1}
        options = _METADATA_OPTIONS | hops | spec.metadata_options
        whole = self.spec | {"amiFamily": spec.family, "metadataOptions": options}
        return {
            name: _digest(_sorted(without_nulls(value)))
            for name, value in sorted(whole.items())
            if value is not None
        }


class _NodeClaimStatus(Schema):
    node_name: str | None = None
    conditions: tuple[Condition, ...] = ()
    last_pod_event_time: Time | None = None


class NodeClaimObject(Object):
    spec: _ClaimSpec = _ClaimSpec()
    status: _NodeClaimStatus = _NodeClaimStatus()

    def record(self) -> NodeClaim:
        true = {
            c.type: c.last_transition_time for c in self.status.conditions if c.status == "True"
        }
        return NodeClaim(
            name=self.metadata.name,
            labels=self.metadata.labels,
            node=self.status.node_name,
            conditions=tuple(sorted(true)),
            expire_after=self.spec.expire_after and _timer(self.spec.expire_after),
            termination_grace_period=self.spec.termination_grace_period,
            created_at=self.metadata.creation_timestamp,
            initialized_at=true.get("Initialized"),
            last_pod_event_at=self.status.last_pod_event_time,
        )


class Provisioner(Record):
    name: str


class ProvisionerObject(Object):
    """The NodePool's forerunner: recognised, never edited."""

    def record(self) -> Provisioner:
        return Provisioner(self.metadata.name)

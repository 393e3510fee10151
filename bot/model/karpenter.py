"""Karpenter's objects, with the API server's defaults filled in."""

from datetime import datetime

from msgspec import field

from bot.model import keys
from bot.model.gitops import DeployMarks
from bot.model.labels import Selector
from bot.model.nodes import StatusCondition, Taint
from bot.model.record import Stored
from bot.model.resources import Resources

# Karpenter hashes every other field of an EC2NodeClass (pkg/apis/v1/ec2nodeclass.go, 1.14).
# A selector drifts only the nodes that use something which it no longer selects.
_SELECTORS = {
    f"{what}SelectorTerms" for what in ("ami", "subnet", "securityGroup", "capacityReservation")
}
_NEVER_DRIFTING = {"ipPrefixCount"}


class Budget(Stored):
    nodes: str = "10%"
    reasons: tuple[str, ...] = ()  # none means all
    schedule: str | None = None
    duration: str | None = None

    def __str__(self) -> str:
        """Write it as YAML that can be pasted into the list."""
        fields = [
            f'nodes: "{self.nodes}"',
            f"reasons: [{', '.join(self.reasons)}]" if self.reasons else None,
            self.schedule and f'schedule: "{self.schedule}"',
            self.duration and f"duration: {self.duration}",
        ]
        return f"{{{', '.join(filter(None, fields))}}}"


class Kubelet(Stored):
    """The settings that change what a node offers. Values are quantities or percentages."""

    max_pods: int | None = None
    pods_per_core: int | None = None
    kube_reserved: dict[str, str] = field(default_factory=dict)
    system_reserved: dict[str, str] = field(default_factory=dict)
    eviction_hard: dict[str, str] = field(default_factory=dict)


class NodePoolSpec(Stored):
    requirements: Selector = ()
    labels: dict[str, str] = field(default_factory=dict)
    annotations_digest: str = ""  # enough to see a change; the values stay in the cluster
    taints: tuple[Taint, ...] = ()
    startup_taints: tuple[Taint, ...] = ()
    node_class: str = "default"
    node_class_group: str = keys.KARPENTER_DOMAIN
    kubelet: Kubelet | None = None  # v1beta1 only; v1 has it in the node class
    expire_after: str = "720h"
    termination_grace_period: str | None = None
    consolidation_policy: str = "WhenEmptyOrUnderutilized"
    consolidate_after: str = "0s"
    budgets: tuple[Budget, ...] = (Budget(),)
    limits: dict[str, int] = field(default_factory=dict)  # CPU in millicores
    weight: int = 0
    replicas: int | None = None  # set on a static pool
    # The template's lists and maps that are written empty. Karpenter hashes that. None in format 1.
    empty_in_template: tuple[str, ...] | None = None

    @property
    def auto_mode(self) -> bool:
        return self.node_class_group == keys.AUTO_MODE_DOMAIN

    @property
    def evicts_to_consolidate(self) -> bool:
        return self.consolidation_policy != "WhenEmpty" and self.consolidate_after != "Never"

    @property
    def label_domain(self) -> str:
        return keys.AUTO_MODE_DOMAIN if self.auto_mode else keys.KARPENTER_DOMAIN


class NodePool(Stored):
    name: str
    spec: NodePoolSpec
    api_version: str = "v1"
    usage: Resources = Resources()
    marks: DeployMarks = field(default_factory=DeployMarks)
    conditions: tuple[StatusCondition, ...] | None = None  # None in format 1

    @property
    def built_in(self) -> bool:
        """Whether it is one of EKS Auto Mode's own pools, which cannot be changed."""
        return self.spec.auto_mode and self.name in ("general-purpose", "system")


class Ami(Stored):
    id: str
    requirements: Selector = ()  # the types that it is used for

    @property
    def architectures(self) -> tuple[str, ...]:
        of_arch = (
            entry
            for entry in self.requirements
            if entry.key == keys.ARCH and entry.operator == "In"
        )
        return tuple(value for requirement in of_arch for value in requirement.values)


class Subnet(Stored):
    id: str
    zone: str
    zone_id: str = ""


class CapacityReservation(Stored):
    id: str
    instance_type: str
    zone: str
    type: str = "default"  # or capacity-block
    state: str = "active"
    ends_at: datetime | None = None


class BlockDevice(Stored):
    """A disk of each node. What is None is left to the AMI or to EC2."""

    name: str
    size_bytes: int | None = None
    volume_type: str | None = None
    iops: int | None = None
    throughput_mibps: int | None = None
    root_volume: bool = False


class NodeClass(Stored):
    """An EC2NodeClass, or a NodeClass of EKS Auto Mode."""

    name: str
    ami_family: str = "AL2023"
    kubelet: Kubelet = field(default_factory=Kubelet)
    disk_bytes: int | None = None  # the volume that pods write to
    uses_instance_store: bool = False
    zones: dict[str, str] = field(default_factory=dict)  # zone to zone id
    marks: DeployMarks = field(default_factory=DeployMarks)
    # By field of the spec: enough to see a change, while values such as userData stay behind.
    digests: dict[str, str] = field(default_factory=dict)
    ami_release: str | None = None  # that its alias is pinned to, such as v20260801
    ami_alias: str | None = None  # such as al2023@latest
    ip_prefix_count: int | None = None
    # The rest is None in format 1. The last four are its status, which a manifest leaves empty.
    block_devices: tuple[BlockDevice, ...] | None = None  # empty leaves the family's own
    metadata_options: dict[str, str | int] | None = None  # with the defaults; none in Auto Mode
    conditions: tuple[StatusCondition, ...] | None = None
    amis: tuple[Ami, ...] | None = None
    subnets: tuple[Subnet, ...] | None = None
    capacity_reservations: tuple[CapacityReservation, ...] | None = None

    def drifts(self, other: "NodeClass") -> tuple[tuple[str, ...], tuple[str, ...]]:
        """Return the fields that differ: those that drift every node, and those that may some."""
        if not (self.digests and other.digests):  # an older agent's report
            return (), ("spec",)
        names = sorted((self.digests.keys() | other.digests.keys()) - _NEVER_DRIFTING)
        changed = [name for name in names if self.digests.get(name) != other.digests.get(name)]
        releases = {self.ami_release, other.ami_release} - {None}  # two share no image
        unsure = _SELECTORS - {"amiSelectorTerms"} if len(releases) == 2 else _SELECTORS
        return (
            tuple(name for name in changed if name not in unsure),
            tuple(name for name in changed if name in unsure),
        )


class NodeClaim(Stored):
    name: str
    labels: dict[str, str]
    node: str | None = None
    conditions: tuple[str, ...] = ()  # those that are true, such as Drifted
    expire_after: str | None = None
    termination_grace_period: str | None = None
    created_at: datetime | None = None
    initialized_at: datetime | None = None
    last_pod_event_at: datetime | None = None
    # The conditions that are not true, or that give a reason, as Drifted does. None in format 1,
    # which has none of the fields below either.
    explained_conditions: tuple[StatusCondition, ...] | None = None
    startup_taints: tuple[Taint, ...] = ()
    requests: Resources = Resources()  # it is not initialised until the node offers each of these
    allocatable: Resources = Resources()  # as Karpenter expected it
    ami: str | None = None
    deleted_at: datetime | None = None

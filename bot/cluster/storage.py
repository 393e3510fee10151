"""Claims, volumes and StorageClasses, as a report keeps them."""

from msgspec import field

from bot.cluster.requests import Quantities, ResourceRequirements
from bot.cluster.schema import NodeSelector, Object, Present, Schema
from bot.model import keys
from bot.model.labels import Requirement
from bot.model.pods import NodeTerm
from bot.model.quantity import is_count, to_units
from bot.model.report import Claim, StorageClass, Volume

_IN_TREE_EBS = "kubernetes.io/aws-ebs"


class _VolumeClaimSpec(Schema):
    volume_name: str | None = None
    storage_class_name: str | None = None
    access_modes: tuple[str, ...] = ()
    volume_mode: str = "Filesystem"
    resources: ResourceRequirements = field(default_factory=ResourceRequirements)


class _ClaimStatus(Schema):
    phase: str = "Pending"
    capacity: Quantities = field(default_factory=dict)


class ClaimObject(Object):
    spec: _VolumeClaimSpec
    status: _ClaimStatus = field(default_factory=_ClaimStatus)

    def record(self) -> Claim:
        size = self.status.capacity or self.spec.resources.requests
        return Claim(
            namespace=self.metadata.namespace,
            name=self.metadata.name,
            volume=self.spec.volume_name or None,
            storage_class=self.spec.storage_class_name or None,
            phase=self.status.phase,
            size_bytes=to_units(size.get("storage", 0)),
            access_modes=self.spec.access_modes,
            block=self.spec.volume_mode == "Block",
        )


class _CSISource(Schema):
    driver: str
    volume_handle: str


class _EBSSource(Schema):
    volume_id: str = field(name="volumeID")


class _VolumeAffinity(Schema):
    required: NodeSelector | None = None


class _ClaimRef(Schema):
    namespace: str | None = None


class _VolumeStatus(Schema):
    phase: str = ""


class _VolumeSpec(Schema):
    claim_ref: _ClaimRef = _ClaimRef()
    capacity: Quantities = field(default_factory=dict)
    csi: _CSISource | None = None
    aws_elastic_block_store: _EBSSource | None = None
    local: Present | None = None
    host_path: Present | None = None
    node_affinity: _VolumeAffinity = _VolumeAffinity()
    persistent_volume_reclaim_policy: str = "Retain"
    storage_class_name: str | None = None
    volume_attributes_class_name: str | None = None


class VolumeObject(Object):
    spec: _VolumeSpec
    status: _VolumeStatus = _VolumeStatus()

    def record(self) -> Volume:
        spec, source = self.spec, self.spec.csi
        if spec.aws_elastic_block_store:  # migrated to the CSI driver, whose limit it shares
            handle = spec.aws_elastic_block_store.volume_id.rpartition("/")[2]
            source = _CSISource(driver=keys.EBS_DRIVER, volume_handle=handle)
        return Volume(
            name=self.metadata.name,
            driver=source.driver if source else None,
            handle=source.volume_handle if source else None,
            node_affinity=self._node_affinity(),
            local=bool(spec.local or spec.host_path),
            size_bytes=to_units(spec.capacity.get("storage", 0)),
            reclaim_policy=spec.persistent_volume_reclaim_policy,
            claim_namespace=spec.claim_ref.namespace if self.status.phase == "Bound" else None,
            released=self.status.phase == "Released",
            storage_class=spec.storage_class_name or None,
            attributes_class=spec.volume_attributes_class_name or None,
            volume_type=self._modified("volumeType").lower() or None,
            iops=self._modified_number("iops"),
            throughput_mibps=self._modified_number("throughput"),
        )

    def _modified(self, setting: str) -> str:
        """Return a setting that the driver changed, and so annotated (its modify-volume.md)."""
        return self.metadata.annotations.get(f"{keys.EBS_DRIVER}/{setting}", "")

    def _modified_number(self, setting: str) -> int | None:
        text = self._modified(setting)
        return int(text) if is_count(text) else None

    def _node_affinity(self) -> tuple[NodeTerm, ...] | None:
        """Return its affinity, with an old volume's zone labels, which the scheduler honours."""
        labelled: tuple[Requirement, ...] = ()
        for key, value in sorted(self.metadata.labels.items()):
            standard = keys.ALIASES.get(key, key)
            if standard in (keys.ZONE, keys.REGION):
                labelled += (Requirement(standard, "In", tuple(value.split("__"))),)
        required = self.spec.node_affinity.required
        # `CheckNodeAffinity` sees a node's labels and not its name, so `matchFields` always holds.
        if required and not any(term.fields and not term.labels for term in required.terms()):
            return tuple(
                NodeTerm(term.labels + labelled if term.labels else ()) for term in required.terms()
            )
        return (NodeTerm(labelled),) if labelled else None


class _TopologyLabel(Schema):
    key: str
    values: tuple[str, ...]


class _TopologyTerm(Schema):
    match_label_expressions: tuple[_TopologyLabel, ...] = ()

    def term(self) -> NodeTerm:
        return NodeTerm(
            tuple(
                Requirement(label.key, "In", label.values) for label in self.match_label_expressions
            )
        )


class _StorageParameters(Schema):
    type: str | None = None


class StorageClassObject(Object):
    provisioner: str
    parameters: _StorageParameters = _StorageParameters()
    allow_volume_expansion: bool = False
    reclaim_policy: str = "Delete"
    allowed_topologies: tuple[_TopologyTerm, ...] = ()

    def record(self) -> StorageClass:
        default_type = {keys.EBS_DRIVER: "gp3", _IN_TREE_EBS: "gp2"}.get(self.provisioner)
        return StorageClass(
            name=self.metadata.name,
            provisioner=self.provisioner,
            volume_type=self.parameters.type or default_type,
            expandable=self.allow_volume_expansion,
            reclaim_policy=self.reclaim_policy,
            allowed_topologies=tuple(zones.term() for zones in self.allowed_topologies) or None,
        )

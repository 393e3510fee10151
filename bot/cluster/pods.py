"""Pods, as a report keeps them. What replicas share is worked out once."""

from collections.abc import Iterator
from datetime import datetime
from functools import lru_cache
from typing import NamedTuple

import msgspec
from msgspec import field
from msgspec.structs import replace

from bot.cluster.affinity import Affinity, SpreadConstraint
from bot.cluster.containers import SeenPod, StartedContainer, started
from bot.cluster.host_paths import HostPath
from bot.cluster.requests import ContainerSpec, ContainerStatus, PodResources, VolumeMount
from bot.cluster.schema import Condition, Metadata, Object, Present, Schema, Time, only
from bot.model import keys
from bot.model.labels import selector_of
from bot.model.pods import HostPort, Owner, Pod, Preferences, Rules, Toleration
from bot.model.resources import Resources

_ANNOTATIONS = {
    keys.DO_NOT_DISRUPT,
    keys.SAFE_TO_EVICT,
    keys.SAFE_TO_EVICT_VOLUMES,
    keys.DAEMON_SET_POD,
    keys.MIRROR_POD,
    keys.DELETION_COST,
}
# A ReplicaSet is named after its owner and this label, so the owner is known without it.
_TEMPLATE_HASHES = {"pod-template-hash": "Deployment", "rollouts-pod-template-hash": "Rollout"}
_TRUTH = {"True": True, "False": False}
FINISHED = ("Succeeded", "Failed")
_NO_PREFERENCES = Rules().preferences  # a report leaves out only the default object itself
_DEFAULT_SCHEDULER = "default-scheduler"


class _EmptyDir(Schema):
    medium: str = ""


class _ClaimVolumeSource(Schema):
    claim_name: str


class _PodVolume(Schema):
    name: str
    persistent_volume_claim: _ClaimVolumeSource | None = None
    ephemeral: Present | None = None
    host_path: HostPath | None = None
    empty_dir: _EmptyDir | None = None
    aws_elastic_block_store: Present | None = None

    @property
    def local(self) -> bool:
        on_disk = self.empty_dir is not None and self.empty_dir.medium != "Memory"
        return on_disk or self.host_path is not None


class PodSpec(PodResources):
    node_name: str | None = None
    node_selector: dict[str, str] = field(default_factory=dict)
    affinity: Affinity = Affinity()
    tolerations: tuple[Toleration, ...] = ()
    topology_spread_constraints: tuple[SpreadConstraint, ...] = ()
    volumes: tuple[_PodVolume, ...] = ()
    resource_claims: tuple[Present, ...] = ()
    scheduling_gates: tuple[Present, ...] = ()
    scheduler_name: str = _DEFAULT_SCHEDULER
    host_network: bool = False
    restart_policy: str = "Always"
    priority: int = 0
    priority_class_name: str | None = None
    runtime_class_name: str | None = None
    termination_grace_period_seconds: int = 30

    def rules(self, pod: Metadata) -> Rules:
        affinity, spreads = self.affinity, self.topology_spread_constraints
        preferences = Preferences(
            node_affinity=affinity.node_affinity.soft(),
            affinity=affinity.pod_affinity.soft(pod),
            anti_affinity=affinity.pod_anti_affinity.soft(pod),
            spreads=tuple(constraint.spread(pod) for constraint in spreads if not constraint.hard),
        )
        rules = Rules(
            node_selector=selector_of(self.node_selector),
            node_affinity=affinity.node_affinity.hard(),
            tolerations=self.tolerations,
            affinity=affinity.pod_affinity.hard(pod),
            anti_affinity=affinity.pod_anti_affinity.hard(pod),
            spreads=tuple(constraint.spread(pod) for constraint in spreads if constraint.hard),
            host_ports=self._host_ports(),
            preferences=_NO_PREFERENCES if preferences == _NO_PREFERENCES else preferences,
            unreadable=self._unreadable(),
        )
        return _one_copy(rules)

    def shared_part(self) -> "PodSpec":
        """Return the spec without what differs between replicas."""
        if not self.volumes:
            return replace(self, node_name=None)
        return replace(
            self,
            node_name=None,
            # Only these bear on its rules, and a token's volume has a random name.
            volumes=tuple([volume for volume in self.volumes if volume.aws_elastic_block_store]),
            containers=_unmounted(self.containers),
            init_containers=_unmounted(self.init_containers),
        )

    def host_data(self) -> tuple[str, ...]:
        """Return the names of the hostPath volumes that may hold the workload's data."""
        names = []
        for volume in self.volumes:
            if volume.host_path and volume.host_path.may_hold_data(self._mounts_of(volume)):
                names.append(volume.name)
        return tuple(names)

    def _mounts_of(self, volume: _PodVolume) -> Iterator[VolumeMount]:
        for container in self.containers + self.init_containers:
            yield from (mount for mount in container.volume_mounts if mount.name == volume.name)

    def _host_ports(self) -> tuple[HostPort, ...]:
        taken = []
        for container in self.running():
            for port in container.ports:
                number = port.host_port or (port.container_port if self.host_network else 0)
                if number:
                    address = "" if port.host_ip == "0.0.0.0" else port.host_ip
                    taken.append(HostPort(number, port.protocol, address))
        return tuple(taken)

    def _unreadable(self) -> tuple[str, ...]:
        present = {
            "resource claims": self.resource_claims,
            "scheduling gates": self.scheduling_gates,
            "a scheduler of its own": self.scheduler_name != _DEFAULT_SCHEDULER,
            "an inline EBS volume": any(volume.aws_elastic_block_store for volume in self.volumes),
        }
        return tuple(what for what, found in present.items() if found)


class _PodStatus(Schema):
    phase: str = "Pending"
    start_time: Time | None = None
    conditions: tuple[Condition, ...] = ()
    container_statuses: tuple[ContainerStatus, ...] = ()
    init_container_statuses: tuple[ContainerStatus, ...] = ()

    @property
    def ready(self) -> bool | None:
        for condition in self.conditions:
            if condition.type == "Ready":
                return _TRUTH.get(condition.status)
        return None

    @property
    def resize_infeasible(self) -> bool:
        for condition in self.conditions:
            if condition.type == "PodResizePending" and condition.reason == "Infeasible":
                return True
        return False


class _Replica(Schema):
    """A pod without what is its own, such as its name and its node."""

    metadata: Metadata
    spec: PodSpec
    statuses: tuple[ContainerStatus, ...]
    resize_infeasible: bool


class _Shared(NamedTuple):
    """What is worked out, and kept, once for all the replicas of a workload."""

    namespace: str
    labels: dict[str, str]
    controller: Owner | None
    workload: Owner | None
    requests: Resources
    rules: Rules
    memory_limit_bytes: int | None
    containers: tuple[StartedContainer, ...]


class PodObject(Object):
    spec: PodSpec
    status: _PodStatus = _PodStatus()

    def record(self) -> SeenPod | None:
        statuses = self.status.container_statuses + self.status.init_container_statuses
        restarted = tuple(filter(ContainerStatus.has_failed, statuses))
        if self.status.phase in FINISHED:
            # A Job's pod shows its OOM kill only once it has failed.
            restarted = tuple(filter(ContainerStatus.oom_kill, restarted))
            if not restarted:
                return None
        shared = _shared_by(msgspec.json.encode(self._replica(statuses)))
        return SeenPod(self._pod(shared), shared.containers, restarted)

    def template_pod(self) -> Pod:
        """Return the running pod of a workload's template, which has no status."""
        shared = _shared_by(msgspec.json.encode(self._replica(())))
        return replace(self._pod(shared), workload=shared.controller, phase="Running")

    def _pod(self, shared: _Shared) -> Pod:
        metadata, spec, status = self.metadata, self.spec, self.status
        claims, ephemeral_claims, local_volumes = [], [], []
        for volume in spec.volumes:
            if volume.persistent_volume_claim:
                claims.append(volume.persistent_volume_claim.claim_name)
            if volume.ephemeral:
                ephemeral_claims.append(f"{metadata.name}-{volume.name}")
            if volume.local:
                local_volumes.append(volume.name)
        return Pod(
            namespace=shared.namespace,
            name=metadata.name,
            requests=shared.requests,
            node=spec.node_name or None,
            phase=status.phase,
            labels=shared.labels,
            annotations=only(_ANNOTATIONS, metadata.annotations) if metadata.annotations else {},
            controller=shared.controller,
            workload=None if keys.MIRROR_POD in metadata.annotations else shared.workload,
            rules=shared.rules,
            memory_limit_bytes=shared.memory_limit_bytes,
            claims=tuple(claims),
            ephemeral_claims=tuple(ephemeral_claims),
            local_volumes=tuple(local_volumes),
            priority=spec.priority,
            ready=status.ready,
            created_at=metadata.creation_timestamp,
            started_at=status.start_time,
            deleted_at=metadata.deletion_timestamp,
            runs_once=spec.restart_policy != "Always",
            grace_seconds=spec.termination_grace_period_seconds,
            host_data=spec.host_data() if local_volumes else None,
        )

    def seen_at(self) -> datetime | None:
        return self.status.start_time or self.metadata.creation_timestamp

    def _replica(self, statuses: tuple[ContainerStatus, ...]) -> _Replica:
        metadata, spec, status = self.metadata, self.spec, self.status
        return _Replica(
            metadata=Metadata(
                namespace=metadata.namespace,
                labels=metadata.labels,
                owner_references=metadata.owner_references,
            ),
            spec=spec.shared_part(),
            statuses=tuple(map(ContainerStatus.without_history, statuses)),
            resize_infeasible=status.resize_infeasible,
        )


def _unmounted(containers: tuple[ContainerSpec, ...]) -> tuple[ContainerSpec, ...]:
    return tuple([replace(container, volume_mounts=()) for container in containers])


@lru_cache(maxsize=4096)
def _shared_by(encoded: bytes) -> _Shared:
    """Work out what replicas share. A `_Replica` holds dicts, so its JSON is the cache's key."""
    replica = msgspec.json.decode(encoded, type=_Replica)
    metadata, spec = replica.metadata, replica.spec
    return _Shared(
        namespace=metadata.namespace,
        labels=metadata.labels,
        controller=metadata.controller,
        workload=_workload_by_name(metadata),
        requests=spec.requests(replica.statuses, replica.resize_infeasible),
        rules=spec.rules(metadata),
        memory_limit_bytes=spec.memory_limit_bytes(),
        containers=started(spec, replica.statuses),
    )


def _workload_by_name(pod: Metadata) -> Owner | None:
    controller = pod.controller
    if controller is None or controller.kind == "Node":
        return None
    for label, kind in _TEMPLATE_HASHES.items():
        name, _, suffix = controller.name.rpartition("-")
        if controller.kind == "ReplicaSet" and pod.labels.get(label) == suffix:
            return Owner(kind, name)
    return controller


@lru_cache(maxsize=4096)
def _one_copy(rules: Rules) -> Rules:
    """Return one shared copy of equal rules: most workloads have the same as some other."""
    return rules

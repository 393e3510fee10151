from datetime import datetime
from functools import lru_cache

from msgspec import field

from bot.cluster.affinity import Affinity, SpreadConstraint
from bot.cluster.requests import ContainerStatus, PodResources
from bot.cluster.schema import Condition, Metadata, Object, Schema, Time, only
from bot.model import keys
from bot.model.labels import selector_of
from bot.model.pods import HostPort, Pod, Preferences, Rules, Toleration

_ANNOTATIONS = {
    keys.DO_NOT_DISRUPT,
    keys.SAFE_TO_EVICT,
    keys.SAFE_TO_EVICT_VOLUMES,
    keys.DAEMON_SET_POD,
    keys.MIRROR_POD,
    keys.DELETION_COST,
}
_FINISHED = ("Succeeded", "Failed")
_DEFAULT_SCHEDULER = "default-scheduler"


class _Present(Schema):
    """A block that matters only by being there."""


class _EmptyDir(Schema):
    medium: str = ""


class _ClaimReference(Schema):
    claim_name: str


class _Volume(Schema):
    name: str
    persistent_volume_claim: _ClaimReference | None = None
    ephemeral: _Present | None = None
    host_path: _Present | None = None
    empty_dir: _EmptyDir | None = None
    aws_elastic_block_store: _Present | None = None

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
    volumes: tuple[_Volume, ...] = ()
    resource_claims: tuple[_Present, ...] = ()
    scheduling_gates: tuple[_Present, ...] = ()
    scheduler_name: str = _DEFAULT_SCHEDULER
    host_network: bool = False
    priority: int = 0
    termination_grace_period_seconds: int = 30

    def rules(self, pod: Metadata) -> Rules:
        affinity, spreads = self.affinity, self.topology_spread_constraints
        preferences = Preferences(
            node_affinity=affinity.node_affinity.soft(),
            affinity=affinity.pod_affinity.soft(pod),
            anti_affinity=affinity.pod_anti_affinity.soft(pod),
            spreads=tuple(each.spread(pod) for each in spreads if not each.hard),
        )
        rules = Rules(
            node_selector=selector_of(self.node_selector),
            node_affinity=affinity.node_affinity.hard(),
            tolerations=self.tolerations,
            affinity=affinity.pod_affinity.hard(pod),
            anti_affinity=affinity.pod_anti_affinity.hard(pod),
            spreads=tuple(each.spread(pod) for each in spreads if each.hard),
            host_ports=self._host_ports(),
            preferences=preferences,
            unreadable=self._unreadable(),
        )
        return _shared(rules)

    def _host_ports(self) -> tuple[HostPort, ...]:
        return tuple(
            HostPort(number, port.protocol, "" if port.host_ip == "0.0.0.0" else port.host_ip)
            for container in self.running()
            for port in container.ports
            if (number := port.host_port or (port.container_port if self.host_network else 0))
        )

    def _unreadable(self) -> tuple[str, ...]:
        present = {
            "resource claims": self.resource_claims,
            "scheduling gates": self.scheduling_gates,
            "a scheduler of its own": self.scheduler_name != _DEFAULT_SCHEDULER,
            "an inline EBS volume": any(each.aws_elastic_block_store for each in self.volumes),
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
        status = next((each.status for each in self.conditions if each.type == "Ready"), "")
        return {"True": True, "False": False}.get(status)

    @property
    def resize_infeasible(self) -> bool:
        return any(
            c.type == "PodResizePending" and c.reason == "Infeasible" for c in self.conditions
        )


class PodObject(Object):
    spec: PodSpec
    status: _PodStatus = _PodStatus()

    def record(self) -> Pod | None:
        metadata, spec, status = self.metadata, self.spec, self.status
        if status.phase in _FINISHED:
            return None
        statuses = status.container_statuses + status.init_container_statuses
        claims = (volume.persistent_volume_claim for volume in spec.volumes)
        return Pod(
            namespace=metadata.namespace,
            name=metadata.name,
            requests=spec.requests(statuses, status.resize_infeasible),
            node=spec.node_name or None,
            phase=status.phase,
            labels=metadata.labels,
            annotations=only(_ANNOTATIONS, metadata.annotations),
            controller=metadata.controller,
            rules=spec.rules(metadata),
            memory_limit_bytes=spec.memory_limit_bytes(),
            claims=tuple(claim.claim_name for claim in claims if claim),
            ephemeral_claims=tuple(
                f"{metadata.name}-{v.name}" for v in spec.volumes if v.ephemeral
            ),
            local_volumes=tuple(volume.name for volume in spec.volumes if volume.local),
            priority=spec.priority,
            ready=status.ready,
            created_at=metadata.creation_timestamp,
            started_at=status.start_time,
            deleted_at=metadata.deletion_timestamp,
            grace_seconds=spec.termination_grace_period_seconds,
        )

    def seen_at(self) -> datetime | None:
        return self.status.start_time or self.metadata.creation_timestamp


@lru_cache(maxsize=4096)
def _shared(rules: Rules) -> Rules:
    """One copy for all the replicas of a workload."""
    return rules

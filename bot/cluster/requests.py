"""A pod's effective requests (component-helpers, resource/helpers.go, `PodRequests`)."""

from collections.abc import Iterable, Iterator, Mapping

from msgspec import field
from msgspec.structs import replace

from bot.cluster.schema import Schema, Time
from bot.model.containers import Container, ContainerRole, pod_total
from bot.model.quantity import Quantity, to_millis
from bot.model.resources import Resources, amount_of

Quantities = dict[str, Quantity]
# Thousandths of every resource, since the scheduler rounds only the sum.
_Millis = dict[str, int]


class ResourceRequirements(Schema):
    requests: Quantities = field(default_factory=dict)
    limits: Quantities = field(default_factory=dict)


class ContainerPort(Schema):
    container_port: int = 0
    host_port: int = 0
    protocol: str = "TCP"
    host_ip: str = field(default="", name="hostIP")


class VolumeMount(Schema):
    name: str = ""
    read_only: bool = False
    sub_path: str = ""


class ContainerSpec(Schema):
    name: str = ""
    image: str = ""
    resources: ResourceRequirements = field(default_factory=ResourceRequirements)
    ports: tuple[ContainerPort, ...] = ()
    restart_policy: str = ""
    volume_mounts: tuple[VolumeMount, ...] = ()

    @property
    def sidecar(self) -> bool:
        return self.restart_policy == "Always"

    def requested(self) -> Quantities:
        # The API server defaults a pod's requests to its limits, but not a template's.
        return self.resources.limits | self.resources.requests

    def record(self, role: ContainerRole) -> Container:
        requests, limits = amounts(self.resources.requests), amounts(self.resources.limits)
        return Container(self.name, self.image, role, requests, limits)


class Termination(Schema):
    reason: str = ""
    finished_at: Time | None = None


class _ContainerState(Schema):
    terminated: Termination | None = None


_RUNNING = _ContainerState()


class ContainerStatus(Schema):
    name: str = ""
    allocated_resources: Quantities | None = None
    resources: ResourceRequirements | None = None
    image_id: str = field(default="", name="imageID")
    ready: bool = False  # an init container is, once it has succeeded
    restart_count: int = 0
    state: _ContainerState = _RUNNING
    last_state: _ContainerState = _RUNNING

    def has_failed(self) -> bool:
        return self.restart_count > 0 or self.oom_kill() is not None

    def oom_kill(self) -> Termination | None:
        for ending in (self.state.terminated, self.last_state.terminated):
            if ending and ending.reason == "OOMKilled":
                return ending
        return None

    def without_history(self) -> "ContainerStatus":
        """Return what a workload's replicas have in common."""
        return replace(self, restart_count=0, state=_RUNNING, last_state=_RUNNING)

    def sizes(self) -> list[Quantities]:
        running = self.resources.requests if self.resources else None
        return [size for size in (self.allocated_resources, running) if size]


class PodResources(Schema):
    """The part of a pod's spec that says how much it needs."""

    containers: tuple[ContainerSpec, ...] = ()
    init_containers: tuple[ContainerSpec, ...] = ()
    resources: ResourceRequirements | None = None
    overhead: Quantities = field(default_factory=dict)

    def running(self) -> list[ContainerSpec]:
        return [
            *self.containers,
            *(container for container in self.init_containers if container.sidecar),
        ]

    def container_records(self) -> tuple[Container, ...]:
        return tuple(container.record(role) for role, container in self._in_order())

    def requests(
        self, statuses: Iterable[ContainerStatus] = (), resize_infeasible: bool = False
    ) -> Resources:
        total = self._resized(statuses, resize_infeasible)
        if self.resources:
            total |= _millis(self.resources.requests)
        total = _sum(total, _millis(self.overhead))
        # CPU stays in thousandths. The rest is rounded up to whole units.
        units = {
            name: millis if name == "cpu" else (millis + 999) // 1000
            for name, millis in total.items()
        }
        return Resources.of(units | {"pods": 1})

    def memory_limit_bytes(self) -> int | None:
        shared = self.resources.limits.get("memory") if self.resources else None
        limits = (
            [shared]
            if shared
            else [container.resources.limits.get("memory") for container in self.running()]
        )
        if None in limits:
            return None
        return sum(to_millis(limit) for limit in limits) // 1000

    def _resized(self, statuses: Iterable[ContainerStatus], infeasible: bool) -> _Millis:
        """Add up the containers, each at the most that it has, was given or asks for.

        Those differ during a resize in place.

        That is 1.34's rule. Later versions compare the pod's totals, which is never more.
        """
        by_name = {status.name: status for status in statuses}

        def held(container: ContainerSpec) -> _Millis:
            sizes = by_name[container.name].sizes() if container.name in by_name else []
            if not (sizes and infeasible):
                sizes.append(container.requested())
            return _largest(*map(_millis, sizes))

        return pod_total((role, held(container)) for role, container in self._in_order())

    def _in_order(self) -> Iterator[tuple[ContainerRole, ContainerSpec]]:
        for container in self.init_containers:
            yield "sidecar" if container.sidecar else "init", container
        for container in self.containers:
            yield "main", container


def amounts(quantities: Mapping[str, Quantity]) -> dict[str, int]:
    return {name: amount_of(name, quantity) for name, quantity in quantities.items()}


def _millis(quantities: Mapping[str, Quantity]) -> _Millis:
    return {name: to_millis(quantity) for name, quantity in quantities.items()}


def _sum(*parts: _Millis) -> _Millis:
    return {name: sum(part.get(name, 0) for part in parts) for name in set().union(*parts)}


def _largest(*parts: _Millis) -> _Millis:
    return {name: max(part.get(name, 0) for part in parts) for name in set().union(*parts)}

"""What the pods' containers run and how they ended, and the LimitRanges that bound them."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache

import msgspec
from msgspec import Struct, field

from bot.cluster.requests import ContainerStatus, PodResources, Quantities, amounts
from bot.cluster.schema import Object, Schema, plausible
from bot.model import keys
from bot.model.containers import (
    Container,
    ContainerRestarts,
    LimitRange,
    LiveContainer,
    ResourceLimits,
)
from bot.model.nodes import Node
from bot.model.pods import Owner, Pod
from bot.model.quantity import to_millis


class StartedContainer(Struct, frozen=True, gc=False):
    """A container of a pod, with what its status tells of its image."""

    container: Container
    digest: str
    ready: bool


class SeenPod(Struct, frozen=True, gc=False):
    """A pod, with what the report keeps of its containers elsewhere."""

    pod: Pod
    containers: tuple[StartedContainer, ...]  # one tuple for all the pods that have them alike
    restarted: tuple[ContainerStatus, ...]


def started(
    spec: PodResources, statuses: tuple[ContainerStatus, ...]
) -> tuple[StartedContainer, ...]:
    containers = PodResources(containers=spec.containers, init_containers=spec.init_containers)
    return _started(msgspec.json.encode((containers, statuses)))


@lru_cache(maxsize=4096)
def _started(encoded: bytes) -> tuple[StartedContainer, ...]:
    """Decode and match containers with their statuses, once for all pods that have them alike.

    This is cached apart from the rest of a pod, since each pod of a StatefulSet has its own labels.
    """
    spec, statuses = msgspec.json.decode(
        encoded, type=tuple[PodResources, tuple[ContainerStatus, ...]]
    )
    by_name = {status.name: status for status in statuses}
    found = []
    for container in spec.container_records():
        status = by_name.get(container.name, ContainerStatus())
        digest = status.image_id.rpartition("@")[2].rpartition("://")[2]  # Docker adds a scheme
        found.append(StartedContainer(container, digest, status.ready))
    return tuple(found)


def live_containers(
    pods: Sequence[Pod], containers: Sequence[tuple[StartedContainer, ...]], nodes: Iterable[Node]
) -> tuple[LiveContainer, ...]:
    """Return each workload's containers, once for all the pods that have them alike.

    `containers` has those of each pod, in the same order.
    """
    architectures: dict[str | None, str | None] = {
        node.name: node.labels.get(keys.ARCH) for node in nodes
    }
    # Replicas share one tuple, so they are counted by its identity before any is looked into.
    tuples = {id(of_pod): of_pod for of_pod in containers}
    replicas = Counter(
        (pod.namespace, _workload_of(pod), identity, architectures.get(pod.node))
        for pod, identity in zip(pods, map(id, containers), strict=True)
    )
    tallies: dict[tuple[str, Owner, bytes], _ContainerTally] = {}
    for (namespace, workload, identity, architecture), count in replicas.items():
        for seen in tuples[identity]:
            key = (namespace, workload, msgspec.json.encode(seen.container, order="sorted"))
            tallies.setdefault(key, _ContainerTally(seen.container)).add(seen, architecture, count)
    return tuple(tally.record(*key[:2]) for key, tally in tallies.items())


class _ContainerTally(Struct, gc=False):
    container: Container
    pods: int = 0
    pulled: set[str] = field(default_factory=set)
    ready: dict[str, set[str]] = field(default_factory=dict)  # by architecture

    def add(self, seen: StartedContainer, architecture: str | None, pods: int) -> None:
        self.pods += pods
        if seen.digest:
            self.pulled.add(seen.digest)
            if seen.ready and architecture:
                self.ready.setdefault(architecture, set()).add(seen.digest)

    def record(self, namespace: str, workload: Owner) -> LiveContainer:
        ready = {name: tuple(sorted(digests)) for name, digests in self.ready.items()}
        unready = tuple(sorted(self.pulled.difference(*ready.values())))
        return LiveContainer(namespace, workload, self.container, self.pods, ready, unready)


def restarts_of(pod: Pod, statuses: Iterable[ContainerStatus]) -> Iterator[ContainerRestarts]:
    for status in statuses:
        ending = status.oom_kill() or status.state.terminated or status.last_state.terminated
        yield ContainerRestarts(
            namespace=pod.namespace,
            workload=_workload_of(pod),
            pod=pod.name,
            container=status.name,
            node=pod.node,
            count=status.restart_count,
            oom_killed=status.oom_kill() is not None,
            ended_at=plausible(ending.finished_at) if ending else None,
        )


def _workload_of(pod: Pod) -> Owner:
    return pod.workload or Owner("Pod", pod.name)


class _LimitRangeItem(Schema):
    type: str = ""
    min: Quantities = field(default_factory=dict)
    max: Quantities = field(default_factory=dict)
    default: Quantities = field(default_factory=dict)
    default_request: Quantities = field(default_factory=dict)
    max_limit_request_ratio: Quantities = field(default_factory=dict)

    def limits(self) -> ResourceLimits:
        ratios = self.max_limit_request_ratio
        return ResourceLimits(
            type=self.type,
            min=amounts(self.min),
            max=amounts(self.max),
            default_requests=amounts(self.default_request),
            default_limits=amounts(self.default),
            max_ratio_millis={name: to_millis(ratio) for name, ratio in ratios.items()},
        )


class _LimitRangeSpec(Schema):
    limits: tuple[_LimitRangeItem, ...] = ()


class LimitRangeObject(Object):
    spec: _LimitRangeSpec = _LimitRangeSpec()

    def record(self) -> LimitRange:
        of_pods = (entry for entry in self.spec.limits if entry.type in ("Container", "Pod"))
        limits = tuple(entry.limits() for entry in of_pods)
        return LimitRange(self.metadata.namespace, self.metadata.name, limits)

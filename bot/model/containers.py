"""Containers as a workload's template writes them, and as they run."""

from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Literal

from msgspec import field

from bot.model.pods import Owner, Pod
from bot.model.record import Stored

ContainerRole = Literal["main", "init", "sidecar"]


class Container(Stored, gc=False):  # as with Pod: in no cycle, and there are many
    name: str
    image: str = ""
    role: ContainerRole = "main"
    # By resource, CPU in millicores. What is not written is absent, and a written 0 is kept.
    requests: dict[str, int] = field(default_factory=dict)
    limits: dict[str, int] = field(default_factory=dict)


def pod_total(containers: Iterable[tuple[ContainerRole, Mapping[str, int]]]) -> dict[str, int]:
    """Return what a pod needs of each resource, given its containers' amounts in their order.

    That is the most at any step of its start (component-helpers, resource/helpers.go).
    """
    running: dict[str, int] = {}
    most: dict[str, int] = {}
    for role, amounts in containers:
        step = running | {name: running.get(name, 0) + own for name, own in amounts.items()}
        most |= {name: max(amount, most.get(name, 0)) for name, amount in step.items()}
        if role != "init":
            running = step
    return most


class PodTemplate(Stored):
    """A workload's pod before admission, so with no injected sidecar or LimitRange default."""

    pod: Pod  # named after the workload, with its labels, total requests, rules and grace period
    containers: tuple[Container, ...] = ()  # init containers and sidecars first, in their order
    # The pod-level `resources`, which override the containers' sum.
    requests: dict[str, int] = field(default_factory=dict)
    limits: dict[str, int] = field(default_factory=dict)
    priority_class: str | None = None
    runtime_class: str | None = None
    host_network: bool = False


class LiveContainer(Stored, gc=False):
    """A container as admitted, once for all the pods of a workload that have it alike."""

    namespace: str
    workload: Owner  # a pod that has none is its own, of the kind Pod
    container: Container
    pods: int = 1
    # The digests of its `imageID`s, by the architecture of the nodes where they are ready.
    ready_digests: dict[str, tuple[str, ...]] = field(default_factory=dict)
    # Those that are ready nowhere. An image for another architecture is pulled too, and crashes.
    unready_digests: tuple[str, ...] = ()


class ContainerRestarts(Stored):
    """A container that has restarted, or was killed for its memory."""

    namespace: str
    workload: Owner
    pod: str  # it may have finished, and then is not among the report's pods
    container: str
    node: str | None = None
    count: int = 0
    # Kubernetes shows only how the present and the previous run ended.
    oom_killed: bool = False
    ended_at: datetime | None = None  # the OOM kill, or else the latest end


class ResourceLimits(Stored):
    """One entry of a LimitRange. Each map is by resource, CPU in millicores."""

    type: str  # Container or Pod
    min: dict[str, int] = field(default_factory=dict)
    max: dict[str, int] = field(default_factory=dict)
    default_requests: dict[str, int] = field(default_factory=dict)
    default_limits: dict[str, int] = field(default_factory=dict)
    max_ratio_millis: dict[str, int] = field(default_factory=dict)  # of limit to request


class LimitRange(Stored):
    namespace: str
    name: str
    limits: tuple[ResourceLimits, ...] = ()

"""Pods and the rules that say where they may run."""

from datetime import datetime

from msgspec import field

from bot.model import keys
from bot.model.labels import Selector
from bot.model.record import Stored
from bot.model.resources import Resources


class Toleration(Stored):
    key: str = ""
    operator: str = "Equal"
    value: str = ""
    effect: str = ""


class NodeTerm(Stored):
    """One alternative of a node affinity. An empty term matches no node."""

    labels: Selector = ()
    fields: Selector = ()


class PodSelector(Stored):
    """The pods that a term or a spread is about, `matchLabelKeys` already applied."""

    labels: Selector | None  # None matches no pod
    namespaces: tuple[str, ...] = ()
    namespace_labels: Selector | None = None


class PodTerm(Stored):
    pods: PodSelector
    topology_key: str


class Spread(Stored):
    pods: PodSelector
    topology_key: str
    max_skew: int = 1
    min_domains: int = 1
    honors_affinity: bool = True
    honors_taints: bool = False


class HostPort(Stored):
    port: int
    protocol: str = "TCP"
    ip: str = ""  # every address


class Preferences(Stored):
    """Rules that the scheduler may break. Karpenter tries to keep them."""

    node_affinity: tuple[NodeTerm, ...] = ()  # heaviest first
    affinity: tuple[PodTerm, ...] = ()
    anti_affinity: tuple[PodTerm, ...] = ()
    spreads: tuple[Spread, ...] = ()


class Rules(Stored):
    node_selector: Selector = ()
    node_affinity: tuple[NodeTerm, ...] | None = None
    tolerations: tuple[Toleration, ...] = ()
    affinity: tuple[PodTerm, ...] = ()
    anti_affinity: tuple[PodTerm, ...] = ()
    spreads: tuple[Spread, ...] = ()
    host_ports: tuple[HostPort, ...] = ()
    preferences: Preferences = Preferences()
    # What else decides the pod's place and cannot be evaluated, such as "resource claims".
    unreadable: tuple[str, ...] = ()

    def node_only(self) -> "Rules":
        """Return the rules that a node's labels and taints decide."""
        return Rules(self.node_selector, self.node_affinity, self.tolerations)

    def node_requirements(self) -> Selector:
        """Return the requirements of the selector and of every affinity term."""
        of_terms = (entry for term in self.node_affinity or () for entry in term.labels)
        return (*self.node_selector, *of_terms)


class Owner(Stored):
    kind: str
    name: str

    def __str__(self) -> str:
        return f"{self.kind} {self.name}"


class Pod(Stored, gc=False):  # in no cycle, and too many for the collector to walk
    namespace: str
    name: str
    requests: Resources  # as the scheduler counts them, one pod slot included
    node: str | None = None
    phase: str = "Running"
    labels: dict[str, str] = field(default_factory=dict)
    annotations: dict[str, str] = field(default_factory=dict)  # only those that autoscalers read
    controller: Owner | None = None  # the direct owner, such as a ReplicaSet
    workload: Owner | None = None  # what people deploy, such as its Deployment
    rules: Rules = Rules()
    memory_limit_bytes: int | None = None  # None when any container is unlimited
    claims: tuple[str, ...] = ()
    ephemeral_claims: tuple[str, ...] = ()  # made anew for each pod
    local_volumes: tuple[str, ...] = ()  # hostPath, and emptyDir on disk
    runs_once: bool = False  # its restartPolicy is not Always
    priority: int = 0
    ready: bool | None = None
    created_at: datetime | None = None
    started_at: datetime | None = None
    deleted_at: datetime | None = None
    grace_seconds: int = 30
    # Those of `local_volumes` that are a writable hostPath with data. None in format 1.
    host_data: tuple[str, ...] | None = None

    @property
    def key(self) -> str:
        return f"{self.namespace}/{self.name}"

    @property
    def terminating(self) -> bool:
        return self.deleted_at is not None

    @property
    def static(self) -> bool:
        return keys.MIRROR_POD in self.annotations or self.controlled_by("Node")

    @property
    def daemon(self) -> bool:
        """Whether the pod belongs to its node, and so never moves."""
        if self.controller is not None and self.controller.kind in ("DaemonSet", "Node"):
            return True
        return keys.MIRROR_POD in self.annotations

    @property
    def movable(self) -> bool:
        """Whether the pod needs another place when its node goes."""
        return self.deleted_at is None and not self.daemon

    @property
    def job(self) -> bool:
        """Whether an eviction throws its work away, as with a Job's pod or a CI runner."""
        return self.runs_once or self.controlled_by("Job")

    @property
    def sized(self) -> bool:
        """Whether it requests both CPU and memory."""
        return bool(self.requests.cpu_millis and self.requests.memory_bytes)

    @property
    def workload_key(self) -> str:
        return f"{self.namespace}/{self.workload.name if self.workload else self.name}"

    def controlled_by(self, kind: str) -> bool:
        return self.controller is not None and self.controller.kind == kind

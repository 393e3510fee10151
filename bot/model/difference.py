"""What a change to a repository does to one cluster's objects, as rendered before and after."""

from msgspec import field

from bot.model.karpenter import NodeClass, NodePool
from bot.model.node_groups import GroupDefinition
from bot.model.patches import Target
from bot.model.record import Record
from bot.model.report import Autoscaler, DisruptionBudget, HorizontalAutoscaler, Workload

WorkloadRecord = Workload | DisruptionBudget | HorizontalAutoscaler | Autoscaler


class Lines(Record):
    """A run of lines in a file, as it is after the change."""

    path: str
    first: int
    last: int


class Fault(Record):
    """Why the API server, or EKS, would reject an object."""

    field: str  # such as spec.disruption.budgets[0].nodes
    message: str  # Markdown
    lines: Lines | None = None


class PoolChange(Record):
    name: str
    before: NodePool | None  # None for a new pool
    after: NodePool | None  # None for one that is removed, or too faulty to read
    faults: tuple[Fault, ...] = ()
    lines: tuple[Lines, ...] = ()  # the changed lines that bear on it
    recreated: str = ""  # Markdown: why its deployer deletes it and creates it again, and the cure
    held_back: str = ""  # Markdown: why a merge does not deploy all of it, and the cure


class ClassChange(Record):
    name: str
    before: NodeClass | None
    after: NodeClass | None
    faults: tuple[Fault, ...] = ()
    lines: tuple[Lines, ...] = ()


class GroupChange(Record):
    name: str  # the live group's, where there is one
    before: GroupDefinition | None
    after: GroupDefinition | None
    # The arguments that change, each with its old and new value, by what Terraform does about it.
    replacing: dict[str, tuple[str, str]] = field(default_factory=dict)
    rolling: dict[str, tuple[str, str]] = field(default_factory=dict)  # which obeys PDBs
    in_place: dict[str, tuple[str, str]] = field(default_factory=dict)
    faults: tuple[Fault, ...] = ()
    lines: tuple[Lines, ...] = ()
    follows_latest_image: bool = False  # so any apply may roll its nodes


class WorkloadChange(Record):
    """A change to a workload, a budget, an HPA or an autoscaler's settings."""

    target: Target
    before: WorkloadRecord | None
    after: WorkloadRecord | None
    lines: tuple[Lines, ...] = ()


class Difference(Record):
    pools: tuple[PoolChange, ...] = ()
    classes: tuple[ClassChange, ...] = ()
    groups: tuple[GroupChange, ...] = ()
    unknown: tuple[str, ...] = ()  # Markdown: what may have changed, and could not be rendered
    workloads: tuple[WorkloadChange, ...] = ()
    unread: tuple[str, ...] = ()  # the same as `unknown`, where no pool is at stake

    def __bool__(self) -> bool:
        return self != Difference()

    def __add__(self, other: "Difference") -> "Difference":
        return Difference(
            self.pools + other.pools,
            self.classes + other.classes,
            self.groups + other.groups,
            self.unknown + other.unknown,
            self.workloads + other.workloads,
            self.unread + other.unread,
        )

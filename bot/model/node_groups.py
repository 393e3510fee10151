from bot.model.nodes import CapacityType, Taint
from bot.model.record import Record

INSTANCE_TYPES = "instance_types"
CAPACITY_TYPE = "capacity_type"
DESIRED_SIZE = "desired_size"
MAX_SIZE = "max_size"
# In a `GroupChange`, these two stand among the arguments.
NAME = "name"
ADDRESS = "address"  # in Terraform's state


def group_capacity_type(capacity_type: CapacityType) -> str:
    """Return the capacity type as EKS spells it."""
    return "SPOT" if capacity_type == "spot" else "ON_DEMAND"


class GroupDefinition(Record):
    """What Terraform says of a managed node group. None is a value that could not be read."""

    instance_types: tuple[str, ...] | None = None
    capacity_type: str | None = None
    min_size: int | None = None
    max_size: int | None = None
    desired_size: int | None = None
    create_before_destroy: bool = False
    generated_name: bool = False
    # The rest is read only for a plan.
    name: str | None = None  # less any generated suffix
    labels: dict[str, str | None] | None = None
    taints: tuple[Taint, ...] | None = None
    max_unavailable: str | None = None  # in a rolling update: a number or a percentage
    forces_update: bool = False
    ignores_desired_size: bool | None = None
    is_read: bool = True  # False when only the group's nodes tell of it

    @property
    def replaces_safely(self) -> bool:
        """Whether the new group can exist before the old one goes."""
        return self.create_before_destroy and self.generated_name

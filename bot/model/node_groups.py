from bot.model.record import Record

INSTANCE_TYPES = "instance_types"
CAPACITY_TYPE = "capacity_type"
DESIRED_SIZE = "desired_size"


class GroupDefinition(Record):
    """What Terraform says of a managed node group. None is a value that could not be read."""

    instance_types: tuple[str, ...] | None = None
    capacity_type: str | None = None
    min_size: int | None = None
    max_size: int | None = None
    desired_size: int | None = None
    create_before_destroy: bool = False
    generated_name: bool = False

    @property
    def replaces_safely(self) -> bool:
        """Whether the new group can exist before the old one goes."""
        return self.create_before_destroy and self.generated_name

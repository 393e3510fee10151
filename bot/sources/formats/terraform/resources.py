"""What a root declares."""

from collections.abc import Callable
from dataclasses import dataclass

from bot.sources.formats.terraform.values import Value, unknown
from bot.sources.refusals import Place

EKS_MODULE = "eks module"
GROUP_MODULE = "eks-managed-node-group module"
PRESUMED_GROUP = "inputs in the shape of a node group"

_IDENTITY = ("name", "name_prefix", "cidr_block", "availability_zone")


@dataclass(frozen=True)
class Resource:
    address: str
    type: str  # also a data source's, as `data.<type>`, or a module that is not evaluated
    settings: Value
    place: Place
    # For an entry in a module's map of groups: the call, and the entry's address in the state.
    parent: "Resource | None" = None
    stored_at: str | None = None
    keyed_address: str | None = None  # with the whole of each key that `address` abbreviates
    # For a group of the community module: the major versions that its call may get, oldest first,
    # and the call's inputs that the newest of them lacks.
    majors: tuple[int, ...] = ()
    rejected_inputs: tuple[str, ...] = ()

    @property
    def state_address(self) -> str:
        """What Terraform knows it by. Under another one, it is destroyed and created."""
        return self.keyed_address or self.address


def computed(address: str, attribute: str, settings: Callable[[str], Value]) -> Value:
    """Return an attribute such as an id, which differs when the object does."""
    return unknown(Value(address), Value(attribute), *map(settings, _IDENTITY))

"""Managed node groups, as Terraform defines them."""

import hashlib
import re
from collections.abc import Iterable

from bot.model.nodes import CapacityType, Taint, pool_identity
from bot.model.record import Record

INSTANCE_TYPES = "instance_types"
CAPACITY_TYPE = "capacity_type"
DESIRED_SIZE = "desired_size"
MAX_SIZE = "max_size"
# In a `GroupChange`, these two stand among the arguments.
NAME = "name"
ADDRESS = "address"  # in Terraform's state
SUCCESSOR = "successor"

_LETTERS = "bcdfghjkmnpqrstv"
_MARK = re.compile(rf"-([0-9])[{_LETTERS}]{{2}}$")
# What a name may grow to: under the EKS module's IAM role prefix, a generated suffix, and EKS.
_NAME_LIMITS = (22, 36, 63)


def group_capacity_type(capacity_type: CapacityType) -> str:
    """Return the capacity type as EKS spells it."""
    return "SPOT" if capacity_type == "spot" else "ON_DEMAND"


def successor_name(group: str) -> str:
    """Name the group that nodeopt adds to take over from this one, such as `workers-2kq`.

    The digit counts generations and the letters digest the old name, so that a report alone shows
    which group nodeopt has superseded.
    """
    old = pool_identity(group)
    mark = _MARK.search(old)
    generation = (int(mark[1]) + 1) % 10 if mark else 2
    letters = (_LETTERS[byte % 16] for byte in hashlib.sha256(old.encode()).digest()[:2])
    suffix = f"-{generation}{''.join(letters)}"
    most = next((limit for limit in _NAME_LIMITS if len(old) <= limit), _NAME_LIMITS[-1])
    stem, room = _MARK.sub("", old), most - len(suffix)
    if len(stem) > room:  # its end often names the zone
        stem = stem[: room - 3].rstrip("-") + stem[-3:]
    return stem + suffix


def successors_among(groups: Iterable[str]) -> dict[str, str]:
    """Map each of the groups that nodeopt has superseded to the one that takes over from it."""
    names = sorted(groups)
    by_identity = {pool_identity(name): name for name in names}
    successors = {old: successor_name(old) for old in names}
    return {old: by_identity[new] for old, new in successors.items() if new in by_identity}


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
    # Set by a proposal: a new group of this name gets these values, and this one is then removed.
    successor: str | None = None

    @property
    def replaces_safely(self) -> bool:
        """Whether the new group can exist before the old one goes."""
        return self.create_before_destroy and self.generated_name

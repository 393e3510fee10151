"""What a root declares."""

from dataclasses import dataclass

from bot.sources.refusals import Place
from bot.sources.terraform.values import Value

EKS_MODULE = "eks module"
GROUP_MODULE = "eks-managed-node-group module"
PRESUMED_GROUP = "inputs in the shape of a node group"


@dataclass(frozen=True)
class Resource:
    address: str
    type: str  # also a data source's, as `data.<type>`, or a module that is not evaluated
    settings: Value
    place: Place

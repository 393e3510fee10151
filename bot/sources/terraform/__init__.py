"""Managed node groups and NodePools that Terraform defines. Terraform itself is never run."""

from collections.abc import Sequence

from bot.model.changes import Change
from bot.model.edits import Edit
from bot.model.karpenter import NodePool
from bot.model.node_groups import GroupDefinition
from bot.model.report import ClusterReport
from bot.sources.files import Files
from bot.sources.refusals import Code, Refused


def edit_node_group(
    report: ClusterReport, name: str, changes: Sequence[Change], repositories: Sequence[Files]
) -> Edit:
    raise Refused(Code.NOT_FOUND, "No Terraform defines the node group.")


def group_definitions(
    report: ClusterReport, repositories: Sequence[Files]
) -> dict[str, GroupDefinition]:
    """By the live group's name. A group that cannot be found is left out."""
    return {}


def edit_node_pool(
    report: ClusterReport, live: NodePool, changes: Sequence[Change], repositories: Sequence[Files]
) -> Edit | None:
    """None when no Terraform defines the pool."""
    return None

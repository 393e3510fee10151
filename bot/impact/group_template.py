"""The next node of a managed node group, once a change is applied."""

import math
from collections.abc import Sequence

from bot.model import keys
from bot.model.difference import GroupChange
from bot.model.labels import Requirement
from bot.model.node_groups import GroupDefinition
from bot.model.nodes import Node
from bot.model.resources import Resources
from bot.scheduling.catalogue import InstanceType
from bot.scheduling.launcher import Launcher
from bot.scheduling.templates import GroupTemplate, NodeTemplate
from bot.simulation.cluster import Cluster
from bot.simulation.once import once_per_cluster
from bot.simulation.pool import NodeGroup


def template_after(change: GroupChange, cluster: Cluster) -> NodeTemplate | None:
    """Return the group's next node. None if the group goes, or nothing shows its type."""
    nodes = nodes_of(change, cluster)
    if change.after is None or not (nodes or change.after.instance_types):
        return None
    return _Changed(change, change.after, nodes, cluster)


def launcher_after(change: GroupChange, cluster: Cluster) -> Launcher | None:
    template = template_after(change, cluster)
    if template is None:
        return None
    return Launcher(template, cluster.report, cluster.catalogue, cluster.scheduler)


def nodes_of(change: GroupChange, cluster: Cluster) -> list[Node]:
    return _nodes_by_group(cluster).get(change.name, [])


@once_per_cluster
def _nodes_by_group(cluster: Cluster) -> dict[str, list[Node]]:
    nodes: dict[str, list[Node]] = {}
    for node in cluster.report.nodes:
        if node.node_group and node.deleted_at is None:
            nodes.setdefault(node.node_group, []).append(node)
    return nodes


@once_per_cluster
def launchers_today(cluster: Cluster) -> dict[str, Launcher]:
    """Return the launcher of each group that has nodes."""
    report, catalogue = cluster.report, cluster.catalogue
    return {
        name: Launcher(
            GroupTemplate(nodes, report, catalogue), report, catalogue, cluster.scheduler
        )
        for name, nodes in sorted(_nodes_by_group(cluster).items())
    }


def max_size_for(group: NodeGroup, types: Sequence[InstanceType]) -> int | None:
    """Return how many nodes of those types hold what the group can grow to today, if known."""
    written, catalogue = group.definition, group.cluster.catalogue
    listed = [catalogue[name] for name in written.instance_types or () if name in catalogue]
    today = listed or group.instances
    if written.max_size is None or not (today and types):
        return None
    times: float = max(
        min(getattr(old, size) for old in today) / min(getattr(new, size) for new in types)
        for size in ("vcpus", "memory_mib")
    )
    return math.ceil(written.max_size * round(times, 1))


def groups_scale(cluster: Cluster) -> bool:
    """Tell whether a Cluster Autoscaler may be there to resize the groups."""
    return cluster.autoscaler_of(Node("", {}, Resources())) == "cluster-autoscaler"


class _Changed(GroupTemplate):
    """What Terraform does not say, such as the zones, is taken to stay as it is."""

    def __init__(
        self, change: GroupChange, after: GroupDefinition, nodes: list[Node], cluster: Cluster
    ) -> None:
        super().__init__(nodes, cluster.report, cluster.catalogue)
        before = change.before or GroupDefinition()
        types, purchase = self.requirements
        if after.instance_types:
            types = Requirement(keys.INSTANCE_TYPE, "In", after.instance_types)
        if after.capacity_type:
            bought = "spot" if after.capacity_type == "SPOT" else "on-demand"
            purchase = Requirement(keys.CAPACITY_TYPE, "In", (bought,))
        self.requirements = (types, purchase)
        if after.taints is not None:
            own = (taint for taint in self.taints if taint not in (before.taints or ()))
            self.taints = tuple(dict.fromkeys((*own, *after.taints)))
        if after.labels is not None:
            for key in (before.labels or {}).keys() - after.labels.keys():
                self._shared.pop(key, None)
            self._shared |= {k: value for k, value in after.labels.items() if value is not None}
        if change.replacing or not nodes:
            suffix = "-(generated)" if after.generated_name else ""
            self._shared[keys.NODE_GROUP] = (after.name or change.name) + suffix

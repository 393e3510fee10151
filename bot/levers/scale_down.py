"""Let the Cluster Autoscaler remove nodes that are more than half requested."""

from bot.kinds.autoscaler import setting_to
from bot.levers.lever import Alternatives, Lever, unnamed_container
from bot.simulation.group_sizing import scales
from bot.simulation.pool import NodeGroup, Pool

_THRESHOLD = "scale-down-utilization-threshold"
# The lowest that saves as much is chosen. Higher still, and nodes are drained as soon as added.
_THRESHOLDS = ("0.8", "0.7", "0.6")


def may_shrink(pool: Pool) -> bool:
    return isinstance(pool, NodeGroup) and scales(pool) and len(pool.hosts) > pool.min_size


def for_node_group(group: NodeGroup) -> Alternatives:
    found, today = group.cluster.report.cluster_autoscaler, group.cluster.cluster_autoscaler
    if not (found and today.scales_down) or found.settings.get(_THRESHOLD, "") is None:
        return
    for threshold in _THRESHOLDS:
        if float(threshold) > today.threshold:
            yield list(setting_to(found, _THRESHOLD, threshold))


LEVER = Lever(
    "scale-down",
    for_node_group=for_node_group,
    cluster_wide=may_shrink,
    obstacles=unnamed_container,
)

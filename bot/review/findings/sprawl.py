"""The findings about a pool that come from its nodes and pods, not from its own settings."""

from collections.abc import Callable, Iterable

from bot.model.review import Finding
from bot.review.findings import (
    daemon_sets,
    exhausted,
    floors,
    pod_settings,
    requests,
    scale_down,
    stuck,
)
from bot.simulation.pod_categories import Nodes
from bot.simulation.pool import Pool

# These also apply to the nodes of no pool.
ANY_NODE_RULES: tuple[Callable[[Nodes], Iterable[Finding]], ...] = (
    exhausted.out_of_pod_slots,
    exhausted.out_of_ephemeral_storage,
    exhausted.out_of_attachments,
    exhausted.disk_pressure,
    stuck.stuck_terminating,
    stuck.partly_scheduled_jobs,
    pod_settings.pdb_never_allows,
    pod_settings.missing_requests,
    requests.far_above_vpa_target,
    requests.request_under_hpa,
    requests.usage_unknown,
)

RULES: tuple[Callable[[Pool], Iterable[Finding]], ...] = (
    stuck.cannot_launch,
    *ANY_NODE_RULES,
    floors.node_floors,
    daemon_sets.daemon_set_overhead,
    daemon_sets.daemon_set_opted_out,
    scale_down.just_above_threshold,
    scale_down.at_minimum_size,
    stuck.stuck_nodes,
    stuck.drifted_nodes,
    pod_settings.karpenter_on_own_nodes,
)

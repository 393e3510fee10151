"""The lists of rules that make findings, each in the order in which they are shown."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from copy import copy

from bot.impact.pool_checks import (
    addresses,
    budget_hours,
    capacity_type,
    disruption,
    instance_types,
)
from bot.levers.group_types import listed_types
from bot.model import keys
from bot.model.blockers import Blocker
from bot.model.review import Finding
from bot.model.text import count, names
from bot.review.blockers.fix_savings import FixSavings
from bot.review.findings import (
    daemon_sets,
    exhausted,
    floors,
    pod_settings,
    requests,
    scale_down,
    stuck,
)
from bot.review.findings.churn import consolidation_churn
from bot.review.findings.daemon_sets import pending_daemon_sets
from bot.review.findings.oversized_spot import oversized_spot_nodes
from bot.review.findings.pending import unservable_pods
from bot.review.findings.placeholders import placeholder_pods
from bot.review.findings.reservations import idle_reservations
from bot.simulation.cluster import Cluster
from bot.simulation.pod_categories import Nodes, Unpooled
from bot.simulation.pool import KarpenterPool, NodeGroup, Pool

_Rule = Callable[[Pool], Iterable[Finding]]
_NodePoolRule = Callable[[KarpenterPool], Iterable[Finding]]


def _on_node_pools(rule: _NodePoolRule) -> _Rule:
    return lambda pool: rule(pool) if isinstance(pool, KarpenterPool) else ()


def _on_dynamic_pools(rule: _NodePoolRule) -> _Rule:
    """Skip static pools, which keep their `replicas` and are never consolidated."""
    return _on_node_pools(lambda pool: rule(pool) if pool.spec.replicas is None else ())


def _spot_group_of_one_type(pool: Pool) -> Iterable[Finding]:
    if isinstance(pool, NodeGroup) and len(set(pool.definition.instance_types or ())) > 1:
        return ()
    return capacity_type.spot_group_of_one_type(pool)


def _mixed_shapes(pool: Pool) -> Iterable[Finding]:
    """Judge the types that the repository lists, of which only some may run today."""
    if isinstance(pool, NodeGroup) and pool.hosts:
        pool = copy(pool)
        pool.instances = listed_types(pool)
    return instance_types.mixed_shapes(pool)


SETTING_RULES: tuple[_Rule, ...] = (
    _on_dynamic_pools(instance_types.size_pinned),
    instance_types.node_shape,
    _on_node_pools(capacity_type.on_demand_only),
    _on_dynamic_pools(disruption.consolidates_empty_only),
    _on_dynamic_pools(disruption.slow_consolidation),
    _on_dynamic_pools(disruption.timer_never_runs_out),
    _on_dynamic_pools(oversized_spot_nodes),
    _on_dynamic_pools(budget_hours.budget_blocks_consolidation),
    _on_node_pools(capacity_type.spot_no_fallback),
    _spot_group_of_one_type,
    _on_node_pools(capacity_type.few_spot_types),
    _on_node_pools(disruption.limit_nearly_reached),
    consolidation_churn,
    _mixed_shapes,
    addresses.few_addresses,
    _on_node_pools(budget_hours.budget_gap),
    _on_node_pools(budget_hours.budget_schedule),
    _on_node_pools(capacity_type.interruption_handling_off),
    instance_types.burstable_or_flex,
)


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

# What a pool's nodes and pods show, whatever its settings.
NODE_RULES: tuple[_Rule, ...] = (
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


def outside_pools(cluster: Cluster) -> Iterator[Finding]:
    nodes = Unpooled(cluster)
    for rule in ANY_NODE_RULES:
        yield from rule(nodes)


def provisioners(cluster: Cluster) -> Iterator[Finding]:
    nodes = (node for node in cluster.report.nodes if not node.node_pool)
    launched = [node.labels[keys.PROVISIONER] for node in nodes if keys.PROVISIONER in node.labels]
    if found := {*cluster.report.provisioners, *launched}:
        detail = (
            f"The cluster still has {count(len(found), 'v1alpha5 Provisioner')}, with "
            f"{count(len(launched), 'node')}: {names(found)}. nodeopt neither sizes nor edits "
            "Provisioners, and Karpenter 0.33 dropped them. Migrate to NodePools."
        )
        yield Finding("v1alpha5-provisioner", "notice", None, None, detail)


# What belongs to no one pool.
CLUSTER_RULES: tuple[Callable[[Cluster], Iterable[Finding]], ...] = (
    unservable_pods,
    pending_daemon_sets,
    idle_reservations,
    outside_pools,
    provisioners,
)


def pool_findings(pool: Pool) -> list[Finding]:
    return [finding for rule in (*SETTING_RULES, *NODE_RULES) for finding in rule(pool)]


def cluster_findings(blockers: Sequence[Blocker], fix_savings: FixSavings) -> tuple[Finding, ...]:
    found = (finding for rule in CLUSTER_RULES for finding in rule(fix_savings.cluster))
    return (*found, *placeholder_pods(blockers, fix_savings))

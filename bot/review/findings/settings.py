"""The findings about a pool's settings, in the order in which they are shown."""

from collections.abc import Callable, Iterable
from copy import copy

from bot.impact.pool_checks import (
    addresses,
    budget_hours,
    capacity_type,
    disruption,
    instance_types,
)
from bot.levers.group_types import listed_types
from bot.model.review import Finding
from bot.review.findings.churn import consolidation_churn
from bot.review.findings.oversized_spot import oversized_spot_nodes
from bot.simulation.pool import KarpenterPool, NodeGroup, Pool

_Rule = Callable[[Pool], Iterable[Finding]]
_NodePoolRule = Callable[[KarpenterPool], Iterable[Finding]]


def _on_node_pools(rule: _NodePoolRule) -> _Rule:
    return lambda pool: rule(pool) if isinstance(pool, KarpenterPool) else ()


def _on_dynamic_pools(rule: _NodePoolRule) -> _Rule:
    """A static pool keeps its `replicas`, and Karpenter never consolidates it."""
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


RULES: tuple[_Rule, ...] = (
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

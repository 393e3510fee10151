"""Which nodes are those of a prediction's pools, before the change and after it."""

from collections.abc import Callable
from functools import cache

from bot.model.history import NodeLife
from bot.model.nodes import Node, pool_identity
from bot.model.patches import NODE_GROUP, NODE_POOL
from bot.model.predictions import Prediction
from bot.simulation.cluster import Cluster


def name_test(prediction: Prediction, cluster: Cluster) -> Callable[[str | None], bool]:
    """Return a test for the names of its pools, which is all that a history or a bill knows."""
    own_pools = {pool.name for pool in prediction.pools if pool.kind == NODE_POOL}
    groups = {pool_identity(pool.name) for pool in prediction.pools if pool.kind == NODE_GROUP}
    other_node_pools = {pool.name for pool in cluster.report.node_pools}
    other_node_pools -= {pool.name for pool in prediction.pools}

    @cache
    def is_ours(name: str | None) -> bool:
        if name is None or name in other_node_pools:
            return False
        return name in own_pools or pool_identity(name) in groups

    return is_ours


def nodes_of(prediction: Prediction, cluster: Cluster) -> list[Node]:
    is_ours, kinds = name_test(prediction, cluster), {pool.kind for pool in prediction.pools}
    return [
        node
        for node in cluster.report.nodes
        if is_ours(node.pool) and (NODE_POOL if node.node_pool else NODE_GROUP) in kinds
    ]


def lives_of(prediction: Prediction, cluster: Cluster) -> list[NodeLife]:
    is_ours = name_test(prediction, cluster)
    return [life for life in cluster.history.nodes if is_ours(life.pool)]

"""Which nodes are an offer's pool's, before the change and after it."""

from collections.abc import Callable
from functools import cache

from bot.model.history import NodeLife
from bot.model.nodes import Node, pool_identity
from bot.model.offers import Offer
from bot.simulation.cluster import Cluster


def name_test(offer: Offer, cluster: Cluster) -> Callable[[str | None], bool]:
    """For the history and the bill, which know a pool by its name alone."""
    if offer.kind == "nodepool":
        return lambda name: name == offer.pool
    identity = pool_identity(offer.pool)
    node_pools = {pool.name for pool in cluster.report.node_pools} - {offer.pool}

    @cache
    def is_ours(name: str | None) -> bool:
        return name is not None and name not in node_pools and pool_identity(name) == identity

    return is_ours


def nodes_of(offer: Offer, cluster: Cluster) -> list[Node]:
    is_ours = name_test(offer, cluster)
    return [
        node
        for node in cluster.report.nodes
        if is_ours(node.node_pool if offer.kind == "nodepool" else node.node_group)
    ]


def lives_of(offer: Offer, cluster: Cluster) -> list[NodeLife]:
    is_ours = name_test(offer, cluster)
    return [life for life in cluster.history.nodes if is_ours(life.pool)]

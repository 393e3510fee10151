"""Work that every pool needs, done once for the cluster."""

from collections.abc import Callable
from functools import wraps
from typing import TypeVar
from weakref import WeakKeyDictionary

from bot.simulation.cluster import Cluster

T = TypeVar("T")


def once_per_cluster(build: Callable[[Cluster], T]) -> Callable[[Cluster], T]:
    """Build a result once for a cluster and its patched copies, from the unpatched one.

    The result must not refer to the `Cluster`, or neither would ever be freed.
    """
    built: WeakKeyDictionary[Cluster, T] = WeakKeyDictionary()

    @wraps(build)
    def lookup(cluster: Cluster) -> T:
        cluster = cluster.unpatched or cluster
        if cluster not in built:
            built[cluster] = build(cluster)
        return built[cluster]

    return lookup

"""The days that a review looks back over, and the nodes that ran in them."""

from collections import defaultdict
from datetime import datetime

from msgspec.structs import replace

from bot.model.duration import DAY
from bot.model.history import REVIEW_WINDOW, History, NodeLife
from bot.model.nodes import pool_identity
from bot.simulation.cluster import Cluster
from bot.simulation.once import once_per_cluster
from bot.simulation.pool import Pool


class Window:
    """Ends at the newest report."""

    def __init__(self, cluster: Cluster) -> None:
        history = cluster.history
        if not history.loads:  # a report with no date
            history = History.of([replace(cluster.report, taken_at=cluster.now)])
        self.reports = [load.at for load in history.week()]
        self.end = self.reports[-1]
        self.start = self.end - REVIEW_WINDOW
        self.events = [event for event in history.events if event.last_at >= self.start]
        self.lives = [life for life in history.nodes if life.seen_at >= self.start]
        self._by_name: dict[str, list[NodeLife]] = defaultdict(list)
        self._by_pool: dict[str | None, list[NodeLife]] = defaultdict(list)
        for life in self.lives:
            self._by_name[life.name].append(life)
            self._by_pool[life.pool].append(life)
        # Before the first report, only the nodes that lasted until then are known.
        oldest = min((life.started_at for life in self.lives), default=self.end)
        first = self.reports[0] if self.end - self.reports[0] >= DAY else oldest
        self.known_since = min(max(first, self.start), self.end)
        self._node_pools = {pool.name for pool in cluster.report.node_pools}

    def lives_of(self, pool: Pool) -> list[NodeLife]:
        """Return the lives of the pool's nodes, with those of a node group that it replaced."""
        if pool.kind == "nodepool":
            return self._by_pool.get(pool.name, [])
        identity = pool_identity(pool.name)
        # While the old group and the new one both run, each keeps its own nodes.
        predecessors = [
            lives
            for name, lives in self._by_pool.items()
            if name and name != pool.name and name not in self._node_pools
            if pool_identity(name) == identity and not any(map(self.runs, lives))
        ]
        return [
            life for lives in (self._by_pool.get(pool.name, []), *predecessors) for life in lives
        ]

    def life_at(self, node: str, moment: datetime) -> NodeLife | None:
        """Return the life of the node that had the name then. A later node may take its address."""
        begun = (life for life in self._by_name.get(node, ()) if life.started_at <= moment)
        return max(begun, key=lambda life: life.started_at, default=None)

    def runs(self, life: NodeLife) -> bool:
        return life.gone_at is None and life.reported_at == self.end


window_of = once_per_cluster(Window)

"""The nodes that Karpenter will reach, by replaying its own moves (controllers/disruption).

It deletes nodes whose pods fit on the rest, or replaces them with one cheaper node. It never splits
a node, so it often stops short of the fitted set.
"""

from collections.abc import Sequence
from decimal import Decimal

from bot.model.duration import NEVER, parse_timer
from bot.model.karpenter import NodePoolSpec
from bot.model.pods import Pod
from bot.model.record import Record
from bot.review.budgets import Reason, most_at_once
from bot.review.pool import KarpenterPool
from bot.review.removal import Market, as_karpenter_sees, complete, remove
from bot.scheduling.launcher import Offering
from bot.scheduling.scheduler import Host

_MOST_MERGED = 100


class Forecast(Record):
    nodes: tuple[Offering, ...]
    monthly: Decimal
    removed: tuple[str, ...]  # of today's nodes
    evicted: tuple[Pod, ...]
    on_expiry: "Forecast | None" = None  # once the nodes that are left have expired, if cheaper


def forecast(pool: KarpenterPool, spec: NodePoolSpec) -> Forecast:
    """With `spec` in place of the pool's own."""
    before = {host: host.movable() for host in pool.hosts}
    with pool.cluster.scheduler.trial():
        after = _Replay(pool, spec).settle()
    removed = [host for host in pool.hosts if host not in after]
    return Forecast(
        nodes=tuple(map(pool.offering_of, after)),
        monthly=pool.cost(after),
        removed=tuple(host.node.name for host in removed),
        evicted=tuple(pod for host in removed for pod in before[host]),
    )


class _Replay:
    def __init__(self, pool: KarpenterPool, spec: NodePoolSpec) -> None:
        self._pool = pool
        self._spec = spec
        self._scheduler = pool.cluster.scheduler
        self._hosts = list(pool.hosts)
        self._market = Market(pool, spec)

    def settle(self) -> list[Host]:
        # Pending pods are about to take whatever room suits them.
        pods = self._pool.cluster.report.pods
        pending = (pod for pod in pods if pod.node is None and not pod.terminating)
        self._scheduler.place(pending, [host for host in self._hosts if host.usable])
        if parse_timer(self._spec.consolidate_after) != NEVER:
            while self._delete_empty() or self._merge() or self._shrink():
                pass
        return self._hosts

    def _delete_empty(self) -> bool:
        empty = [host for host in self._candidates() if not host.movable()]
        return bool(empty and self._budget("Empty")) and self._remove(empty)

    def _merge(self) -> bool:
        """Karpenter searches the prefixes of its sorted candidates for the longest that can go."""
        candidates = self._busy_candidates()[: min(self._budget("Underutilized"), _MOST_MERGED)]
        best, low, high = 0, 2, len(candidates)
        while low <= high:
            middle = (low + high) // 2
            if self._remove(candidates[:middle], for_real=False):
                best, low = middle, middle + 1
            else:
                high = middle - 1
        return best > 0 and self._remove(candidates[:best])

    def _shrink(self) -> bool:
        return any(self._remove([host]) for host in self._busy_candidates())

    def _candidates(self) -> list[Host]:
        return [host for host in self._hosts if not self._pool.stays(host)]

    def _busy_candidates(self) -> list[Host]:
        """The most money for the fewest evictions first."""
        if self._spec.consolidation_policy == "WhenEmpty" or not self._budget("Underutilized"):
            return []
        pods = {host: len(host.movable()) for host in self._candidates()}
        busy = (host for host in pods if pods[host])
        return sorted(busy, key=lambda host: -self._pool.cost([host]) / pods[host])

    def _budget(self, reason: Reason) -> int:
        return most_at_once(self._spec.budgets, reason, len(self._hosts), self._pool.cluster.now)

    def _remove(self, leaving: Sequence[Host], for_real: bool = True) -> bool:
        """Only this pool's room counts, so that two pools never count on each other's."""
        pool, staying = self._pool, [host for host in self._hosts if host not in leaving]
        with self._scheduler.trial() as trial:
            usable = [host for host in staying if host.usable]
            removal = remove(
                pool.cluster,
                leaving,
                usable,
                self._market,
                lambda pod: as_karpenter_sees(pod, pool),
            )
            if removal.possible and for_real:
                trial.kept = True
                self._hosts = staying + complete(removal, self._market)
        return removal.possible

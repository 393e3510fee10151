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
from bot.model.resources import Resources
from bot.review.budgets import Reason, most_at_once
from bot.review.pool import KarpenterPool
from bot.scheduling.launcher import Offering
from bot.scheduling.scheduler import Host

SPOT_GATE = "SpotToSpotConsolidation"
SPOT_CHOICES = 15  # cheaper types that one Spot node needs before Karpenter will replace it

_MOST_MERGED = 100


class Forecast(Record):
    nodes: tuple[Offering, ...]
    monthly: Decimal
    removed: tuple[str, ...]  # of today's nodes
    evicted: tuple[Pod, ...]


class _Move(Record):
    leaving: Sequence[Host]
    replacement: tuple[Offering, int] | None  # and its site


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
        self._offerings = pool.comparable(pool.launcher.offerings(spec.requirements))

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
        return bool(empty and self._budget("Empty")) and self._make(_Move(empty, None))

    def _merge(self) -> bool:
        """Karpenter searches the prefixes of its sorted candidates for the longest that can go."""
        candidates = self._busy_candidates()[: min(self._budget("Underutilized"), _MOST_MERGED)]
        best, low, high = None, 2, len(candidates)
        while low <= high:
            middle = (low + high) // 2
            if move := self._plan(candidates[:middle]):
                best, low = move, middle + 1
            else:
                high = middle - 1
        return self._make(best)

    def _shrink(self) -> bool:
        moves = (self._plan([host]) for host in self._busy_candidates())
        return self._make(next(filter(None, moves), None))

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

    def _plan(self, leaving: Sequence[Host]) -> _Move | None:
        with self._scheduler.trial():
            left = self._vacate(leaving)
            if not left:
                return _Move(leaving, None)
            replacement = self._replacement(leaving, left)
        return replacement and _Move(leaving, replacement)

    def _make(self, move: _Move | None) -> bool:
        if move is None:
            return False
        left = self._vacate(move.leaving)
        self._hosts = [host for host in self._hosts if host not in move.leaving]
        if move.replacement:
            self._hosts.append(self._pool.launcher.launch(*move.replacement))
            self._scheduler.place(left, self._hosts[-1:])
        return True

    def _vacate(self, leaving: Sequence[Host]) -> list[Pod]:
        """Only this pool's room counts, so that two pools never count on each other's."""
        pods = [pod for host in leaving for pod in self._scheduler.drain(host)]
        staying = [host for host in self._hosts if host not in leaving and host.usable]
        return self._scheduler.place(pods, staying)

    def _replacement(self, leaving: Sequence[Host], pods: list[Pod]) -> tuple[Offering, int] | None:
        pool, needed = self._pool, Resources.total(pod.requests for pod in pods)
        today = pool.cost(leaving)
        holding = (
            (offering, site)
            for offering in self._offerings
            if pool.cost_of([offering]) < today
            and (site := pool.launcher.site_for(pods, needed, offering)) is not None
        )
        all_spot = all(host.node.capacity_type == "spot" for host in leaving)
        if not all_spot or all(each.capacity_type != "spot" for each in self._offerings):
            return next(holding, None)
        if not pool.cluster.karpenter_gate(SPOT_GATE):
            return None
        spot = [each for each in holding if each[0].capacity_type == "spot"]
        return spot[0] if len(spot) >= (SPOT_CHOICES if len(leaving) == 1 else 1) else None

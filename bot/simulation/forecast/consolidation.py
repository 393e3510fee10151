"""Karpenter's choice of its next move (controllers/disruption, 1.14)."""

import math
from collections.abc import Sequence
from functools import partial

from bot.model.duration import NEVER, parse_timer
from bot.scheduling.scheduler import Host
from bot.simulation.forecast.expiry import share_of_life_left
from bot.simulation.forecast.fleet import Fleet
from bot.simulation.karpenter.budgets import Reason, most_at_once
from bot.simulation.karpenter.timers import pod_churn
from bot.simulation.removal import Removal

_MOST_MERGED = 100
_SORTS_BY_PRICE_SINCE = (1, 14)
_LEAST_BALANCED_SCORE = 0.5


class Consolidation:
    def __init__(self, fleet: Fleet) -> None:
        self.held_back = False  # whether a setting, rather than room or price, has stopped a move
        self._fleet = fleet
        self._pool = fleet.pool
        self._spec = fleet.spec
        self._runs = fleet.spec.replicas is None and self._timer_runs_out()
        self._allowances: dict[tuple[Reason, int], int] = {}

    def settle(self) -> None:
        """Every move lowers the cost, so it ends."""
        self.delete_empty()
        evicts = self._runs and self._spec.evicts_to_consolidate and self._budget("Underutilized")
        if not evicts:
            self.held_back = True
            return
        while self._merge(candidates := self._sorted_candidates()) or self._shrink(candidates):
            self.delete_empty()

    def delete_empty(self) -> None:
        if self._runs and self._budget("Empty"):
            fleet = self._fleet
            fleet.delete([host for host in fleet.candidates() if not fleet.pods_on(host)])

    def _merge(self, candidates: list[Host]) -> bool:
        """A binary search of the prefixes, for the longest that can go."""
        best = None
        low, high = 2, min(len(candidates), self._budget("Underutilized"))
        while low <= high:
            middle = (low + high) // 2
            if plan := self._approved(candidates[:middle]):
                best, low = (candidates[:middle], plan), middle + 1
            else:
                high = middle - 1
        return best is not None and self._fleet.carry_out(*best)

    def _shrink(self, candidates: list[Host]) -> bool:
        for host in candidates:
            if (plan := self._approved([host])) and self._fleet.carry_out([host], plan):
                return True
        return False

    def _approved(self, leaving: Sequence[Host]) -> Removal | None:
        plan = self._fleet.plan(leaving)
        if plan is None or (plan.stranded and plan.purchase is None):
            return None
        if plan.obstacle or not self._is_worth_it(leaving, plan):
            self.held_back = True
            return None
        return plan

    def _is_worth_it(self, leaving: Sequence[Host], plan: Removal) -> bool:
        """`Balanced` weighs the share of the pool's cost saved against the share disrupted."""
        if self._spec.consolidation_policy != "Balanced":
            return True
        fleet = self._fleet
        bought = [plan.purchase.offering] if plan.purchase else []
        saved = (fleet.price(leaving) - self._pool.cost_of(bought)) / fleet.price(fleet.hosts)
        disrupted = sum(map(self._disruption, leaving)) / sum(map(self._disruption, fleet.hosts))
        return float(saved) >= disrupted * _LEAST_BALANCED_SCORE

    def _sorted_candidates(self) -> list[Host]:
        """The most money for the least disruption first. Before 1.14, the least disruption."""
        fleet = self._fleet
        busy = [host for host in fleet.candidates() if fleet.pods_on(host)]
        legacy = self._pool.node_pool.api_version == "v1beta1"
        if legacy or self._pool.cluster.karpenter_version < _SORTS_BY_PRICE_SINCE:
            left = partial(share_of_life_left, self._pool, self._spec)
            return sorted(busy, key=lambda h: fleet.eviction_cost(h) * left(h))
        return sorted(busy, key=lambda h: -float(fleet.price([h])) / self._disruption(h))

    def _disruption(self, host: Host) -> float:
        return 1 + self._fleet.eviction_cost(host)

    def _budget(self, reason: Reason) -> int:
        """At the best hour of the week. A sample gets its share, and may merge if the pool may."""
        scale = self._fleet.scale
        nodes = round(len(self._fleet.hosts) * scale)
        if (reason, nodes) not in self._allowances:
            allowed = most_at_once(self._spec.budgets, reason, nodes, self._pool.cluster.now)
            share = math.ceil(min(allowed, _MOST_MERGED) / scale)
            self._allowances[reason, nodes] = max(share, min(allowed, 2))
        return self._allowances[reason, nodes]

    def _timer_runs_out(self) -> bool:
        wait = parse_timer(self._spec.consolidate_after)
        if not wait or wait == NEVER:
            return not wait
        churn = pod_churn(self._pool)
        return churn is None or churn.interval > wait

"""Karpenter's choice of its next move (controllers/disruption, 1.14)."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from datetime import timedelta
from decimal import Decimal
from functools import cached_property
from itertools import zip_longest

from bot.model.duration import NEVER, parse_timer
from bot.scheduling.scheduler import Host
from bot.simulation.forecast.expiry import share_of_life_left
from bot.simulation.forecast.sample_nodes import SampleNodes
from bot.simulation.karpenter.budgets import Reason, most_at_once
from bot.simulation.karpenter.timers import SPARES_WAITING_NODES_SINCE, pod_churn
from bot.simulation.pool import KarpenterPool
from bot.simulation.removal import Removal

_MOST_MERGED = 100
_STEPS_TO_RANK = 10  # one node
_SORTS_BY_PRICE_SINCE = (1, 14)
_LEAST_BALANCED_SCORE = 0.5
_MOVE_TIME = timedelta(minutes=1)  # the search, its 15 seconds of validation, a launch and a drain


class Policy:
    """What one pool's settings let Karpenter do to its nodes. Make it outside any trial."""

    def __init__(self, pool: KarpenterPool) -> None:
        self.pool = pool
        self.wait = wait = parse_timer(pool.spec.consolidate_after)
        churn = pod_churn(pool) if wait and wait != NEVER else None
        # Whether jobs restart `consolidateAfter` on every node before it runs out.
        self.always_waits = churn is not None and churn.interval <= wait
        self._runs = pool.spec.replicas is None and wait != NEVER and not self.always_waits
        self._allowances: dict[tuple[Reason, int], int] = {}

    def allowed(self, reason: Reason, nodes: int) -> int:
        """Return how many of so many nodes may go together, at the best hour of the week."""
        spec = self.pool.spec
        if not self._runs or (reason == "Underutilized" and not spec.evicts_to_consolidate):
            return 0
        if (reason, nodes) not in self._allowances:
            now = self.pool.cluster.now
            self._allowances[reason, nodes] = most_at_once(spec.budgets, reason, nodes, now)
        return self._allowances[reason, nodes]


class Consolidation:
    def __init__(self, nodes: SampleNodes, policies: Mapping[str, Policy]) -> None:
        self.held_back: set[str] = set()  # pools where a setting, not room or price, stopped a move
        self._nodes = nodes
        self._policies = policies
        self._refused: set[Host] = set()
        self._waiting: dict[Host, float] = {}  # the moves until its `consolidateAfter` runs out
        self._spared: set[Host] = set()  # they take no pods in Karpenter's plan

    def settle(self) -> None:
        """Make moves until none is left, or no step."""
        while True:
            self._delete_empty()
            candidates = self._sorted_candidates()
            self._nodes.steps_left -= len(self._nodes.hosts) * _STEPS_TO_RANK
            if self._nodes.steps_left <= 0:
                return
            self._spared = self._spared_nodes()
            if self._merge(candidates) or self._shrink(candidates):
                self._pass_time(1)
                self._restart_timers()
            elif self._waiting:
                self._pass_time(min(self._waiting.values()))
            else:
                return

    def _pass_time(self, moves: float) -> None:
        self._waiting = {host: left - moves for host, left in self._waiting.items() if left > moves}

    def _restart_timers(self) -> None:
        """Have each node that gained a pod wait for `consolidateAfter` again."""
        nodes = self._nodes
        for host in set(nodes.touched).intersection(nodes.hosts):
            wait = self._policies[nodes.pool_of(host).name].wait
            if wait and wait != NEVER:
                self._waiting[host] = math.ceil(wait / _MOVE_TIME / nodes.sample.scale)

    def _spared_nodes(self) -> set[Host]:
        nodes = self._nodes
        if nodes.cluster.karpenter_version < SPARES_WAITING_NODES_SINCE:
            return set()
        restless = (name for name, policy in self._policies.items() if policy.always_waits)
        return {*self._waiting, *(host for name in restless for host in nodes.hosts_of(name))}

    def _delete_empty(self) -> None:
        nodes = self._nodes
        empty = (host for host in nodes.free() if not nodes.pods_on(host))
        nodes.delete([host for host in empty if self._budget(nodes.pool_of(host).name, "Empty")])

    def _merge(self, candidates: list[Host]) -> bool:
        """Search the prefixes of what each pool's budget allows for the longest that can go."""
        budgets: dict[str, int] = {}
        allowed = []
        for host in candidates:
            name = self._nodes.pool_of(host).name
            if name not in budgets:
                budgets[name] = self._budget(name, "Underutilized")
            if budgets[name]:
                budgets[name] -= 1
                allowed.append(host)
        best = None
        low, high = 2, min(len(allowed), _MOST_MERGED)
        while low <= high:
            middle = (low + high) // 2
            if plan := self._approved(allowed[:middle]):
                best, low = (allowed[:middle], plan), middle + 1
            else:
                high = middle - 1
        return best is not None and self._nodes.carry_out(*best)

    def _shrink(self, candidates: list[Host]) -> bool:
        """Remove or replace the first node that can go."""
        nodes, turns = self._nodes, list(self._by_turns(candidates))
        if nodes.is_short_of_steps:  # a node that could not go before seldom can now
            turns.sort(key=self._refused.__contains__)
        for host in turns:
            if nodes.steps_left <= 0:
                break
            if (plan := self._approved([host])) and nodes.carry_out([host], plan):
                return True
            self._refused.add(host)
        return False

    def _by_turns(self, candidates: list[Host]) -> Iterator[Host]:
        """Yield one candidate of each pool in turn (singlenodeconsolidation.go)."""
        queues = list(self._by_pool(candidates).values())
        self._nodes.chance.shuffle(queues)
        return (host for turn in zip_longest(*queues) for host in turn if host)

    def _approved(self, leaving: Sequence[Host]) -> Removal | None:
        plan = self._nodes.plan(leaving, self._spared)
        if plan is None or (plan.stranded and plan.purchase is None):
            return None
        if plan.obstacle or not self._is_worth_it(leaving, plan):
            self.held_back.update(self._by_pool(leaving))
            return None
        return plan

    def _is_worth_it(self, leaving: Sequence[Host], plan: Removal) -> bool:
        """Tell whether, for each `Balanced` pool, the share saved is worth the share disrupted."""
        nodes, purchase = self._nodes, plan.purchase
        bought = purchase.pool.asked_for(purchase.offering) if purchase else Decimal(0)
        for name, own in self._by_pool(leaving).items():
            if self._policies[name].pool.spec.consolidation_policy != "Balanced":
                continue
            hosts = nodes.hosts_of(name)
            saved = nodes.price(own) * (1 - bought / nodes.price(leaving)) / nodes.price(hosts)
            disrupted = sum(map(self._disruption, own)) / sum(map(self._disruption, hosts))
            if float(saved) < disrupted * _LEAST_BALANCED_SCORE:
                return False
        return True

    def _sorted_candidates(self) -> list[Host]:
        """Return the nodes that may go, the most money for the least disruption first.

        Before 1.14, Karpenter goes by the disruption alone.
        """
        nodes = self._nodes
        busy = []
        for name, hosts in self._by_pool(nodes.free()).items():
            if self._budget(name, "Underutilized"):
                busy += [h for h in hosts if nodes.pods_on(h) and h not in self._waiting]
            else:
                self.held_back.add(name)
        nodes.chance.shuffle(busy)
        return sorted(busy, key=self._by_price if self._sorts_by_price else self._by_disruption)

    @cached_property
    def _sorts_by_price(self) -> bool:
        versions = {policy.pool.node_pool.api_version for policy in self._policies.values()}
        is_new = self._nodes.cluster.karpenter_version >= _SORTS_BY_PRICE_SINCE
        return is_new and "v1beta1" not in versions

    def _by_price(self, host: Host) -> float:
        return -float(self._nodes.provisioner.price(host)) / self._disruption(host)

    def _by_disruption(self, host: Host) -> float:
        pool = self._nodes.pool_of(host)
        return self._nodes.eviction_cost(host) * share_of_life_left(pool, pool.spec, host)

    def _disruption(self, host: Host) -> float:
        return 1 + self._nodes.eviction_cost(host)

    def _by_pool(self, hosts: Sequence[Host]) -> dict[str, list[Host]]:
        grouped = defaultdict(list)
        for host in hosts:
            grouped[self._nodes.pool_of(host).name].append(host)
        return grouped

    def _budget(self, pool: str, reason: Reason) -> int:
        """Return the sample's share of the pool's budget. It may merge nodes if the pool may."""
        scale = self._nodes.sample.scale
        nodes = round(len(self._nodes.hosts_of(pool)) * scale)
        allowed = self._policies[pool].allowed(reason, nodes)
        return max(math.ceil(min(allowed, _MOST_MERGED) / scale), min(allowed, 2))

"""The cost half of `impact_of`: a month with a change and without it, weighed over the week."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from decimal import Decimal
from functools import cached_property
from typing import TypeVar

from bot.impact.charges import ChargeChanges, NodeCounts, is_charge
from bot.impact.node_groups.outlook import group_outlook, may_change_size
from bot.impact.node_pools.outlook import may_change_cost, sampling_error, system_outlook
from bot.impact.outlook import CostUnknown, Outlook
from bot.impact.pod_changes import pools_reached, with_pods_patched
from bot.impact.scenario import Scenario
from bot.model.patches import NODE_GROUP, NODE_POOL, Patch, Target
from bot.pricing.commitments import Removed
from bot.pricing.prices import cents
from bot.simulation.karpenter.budgets import most_at_once
from bot.simulation.spend import share_spent
from bot.simulation.systems import pools_sharing_pods
from bot.simulation.week import Moment, Week

# Below this, a month's saving is within the noise of any forecast.
LEAST_SAVING = Decimal(1)

Key = TypeVar("Key")


class Cost:
    """What a change costs, in each system of pools that it reaches and apart from nodes."""

    def __init__(
        self, patches: Sequence[Patch], week: Week, beside: NodeCounts | None = None
    ) -> None:
        """Price the patches. `beside` has the nodes that other changes leave, for their disks."""
        charged = [patch for patch in patches if is_charge(patch)]
        patches = [patch for patch in patches if not is_charge(patch)]
        self.of_pools = tuple(patch for patch in patches if patch.target.makes_nodes)
        self.of_pods = tuple(patch for patch in patches if not patch.target.makes_nodes)
        self.week = with_pods_patched(week, self.of_pods, self.of_pools)
        self._reached = pools_reached(self.week.newest)
        self._scenarios: dict[Moment, Scenario] = {}
        self.scenario = now = self.at(self.week.newest)
        node_pools = [*now.deltas, *_names_of(NODE_POOL, self._reached)]
        groups = [*(group.name for group in now.groups), *_names_of(NODE_GROUP, self._reached)]
        shared = pools_sharing_pods(node_pools, now.before, now.after) if node_pools else []
        self.systems = [
            *(SystemCost(self, NODE_POOL, names) for names in shared),
            *(SystemCost(self, NODE_GROUP, (name,)) for name in dict.fromkeys(groups)),
        ]
        self.node_counts = added_up(system.node_counts for system in self.systems)
        self.charges = ChargeChanges(charged, week, {**(beside or {}), **self.node_counts})

    def at(self, moment: Moment) -> Scenario:
        if moment not in self._scenarios:
            scenario = Scenario(moment, self.week.groups, self.of_pools, self._reached)
            self._scenarios[moment] = scenario
        return self._scenarios[moment]

    @property
    def pools(self) -> frozenset[Target]:
        """The pools whose nodes may change."""
        forecast = (Target(system.kind, name) for system in self.systems for name in system.names)
        return frozenset([*forecast, *self.charges.pools])

    @cached_property
    def freed(self) -> Removed:
        return added_up(system.freed for system in self.systems)

    @cached_property
    def stranded(self) -> Decimal:
        """The commitments left unused, once all pools have drawn on the bill's one allowance."""
        return cents(self.week.cluster.commitments.stranded(self.freed))

    @property
    def on_expiry(self) -> bool:
        return any(system.on_expiry for system in self.systems)

    def monthly_changes(self) -> dict[Target, Decimal]:
        """Return each patched pool's change, where it is known, with the unused commitments."""
        changes = {
            pool: cents(change)
            for system in self.systems
            for pool, change in system.changes.items()
        }
        if self.stranded:
            changes[min(changes, key=changes.__getitem__)] += self.stranded
        return {target: change + 0 for target, change in changes.items()}  # never a negative zero


class SystemCost:
    """One node group, or the NodePools that share pods with a patched one."""

    def __init__(self, cost: Cost, kind: str, names: Sequence[str]) -> None:
        self._cost, self.kind, self.names = cost, kind, names
        now = cost.scenario
        edited = now.deltas if kind == NODE_POOL else [group.name for group in now.groups]
        self.edited = [name for name in names if name in edited]
        self.reached = [name for name in names if name not in edited and now.is_reached(kind, name)]
        self.patched = [*self.edited, *self.reached]
        self.speaker = self.patched[0]  # whose notes cover the system as a whole
        self.moments = cost.week.weighted(names)
        self.outlooks: list[Outlook] = []  # one for each of `moments`
        self.on_expiry = False  # whether the saving comes only as nodes expire
        self.unknown: str | None = None
        try:
            self._forecast()
        except CostUnknown as unknown:
            self.unknown = str(unknown)

    @cached_property
    def shown(self) -> Outlook | None:
        """The outlook to describe: today's, or the busiest if the pools are empty now."""
        return self._today or (self.outlooks[-1] if self.outlooks else None)

    def known_outlook(self, moment: Moment) -> Outlook | None:
        """Return the outlook of today, or of a moment that the cost is weighed over."""
        if moment is self._cost.week.newest:
            return self._today
        moments = (weighed.moment for weighed in self.moments)
        return dict(zip(moments, self.outlooks, strict=False)).get(moment)

    @cached_property
    def _today(self) -> Outlook | None:
        newest = self._cost.week.newest
        if self.outlooks and any(newest.nodes.get(name) for name in self.names):
            with suppress(CostUnknown):
                return self._outlook_at(newest)
        return None

    def _outlook_at(self, moment: Moment) -> Outlook:
        scenario = self._cost.at(moment)
        if self.kind == NODE_GROUP:
            return group_outlook(scenario, self.names[0])
        return system_outlook(scenario, self.names, self.on_expiry)

    @cached_property
    def changes(self) -> dict[Target, Decimal]:
        """The change a month by patched pool, before commitments. Empty when unknown.

        What changes in the system's other pools, and in new ones, goes to the first that has nodes.
        """
        if self.unknown:
            return {}
        changes = {Target(self.kind, name): Decimal(0) for name in self.patched}
        running = [name for name in self.patched if self._has_nodes(name)] or self.patched
        for weight, outlook in self._weighted():
            for name, change in outlook.changes().items():
                changes[Target(self.kind, name if name in running else running[0])] += (
                    weight * change
                )
        return changes

    @cached_property
    def freed(self) -> Removed:
        if self.unknown or not self._cost.week.cluster.commitments:
            return {}
        return added_up(
            {family: weight * amount for family, amount in outlook.freed().items()}
            for weight, outlook in self._weighted()
        )

    @property
    def node_counts(self) -> NodeCounts:
        """The nodes that each pool reaches with the change, where it has a forecast."""
        if self.unknown:
            return {}
        return added_up(
            {
                Target(self.kind, name): share * len(outlook.after.nodes.get(name, ()))
                for name in self.names
            }
            for (_, share), outlook in zip(self.moments, self.outlooks, strict=False)
        )

    def _may_change_cost(self) -> bool:
        if any(self._cost.scenario.is_reached(self.kind, name) for name in self.names):
            return True
        if self.kind == NODE_GROUP:
            groups = self._cost.scenario.groups
            return any(may_change_size(group) for group in groups if group.name in self.names)
        return any(may_change_cost(self._cost.at(moment), self.names) for moment, _ in self.moments)

    def _forecast(self) -> None:
        if not self._may_change_cost():
            return
        self.outlooks = [self._outlook_at(moment) for moment, _ in self.moments]
        if self.kind == NODE_GROUP:
            return
        if not self._cost.week.cluster.has_prices:
            raise CostUnknown("there is no bill")
        if all(outlook.is_as_launched for outlook in self.outlooks):
            return
        noise = sampling_error(self._cost.at(self.moments[-1].moment), self.names)
        if 0 < self._saving() < noise:
            raise CostUnknown(
                "the saving is within the error of a forecast from a sample of its nodes"
            )
        if not self.edited and abs(self._saving()) < noise:
            raise CostUnknown("it is within the error of a forecast from a sample of its nodes")
        if abs(self._saving()) < LEAST_SAVING and self._may_wait_for_expiry():
            soon, self.on_expiry = self.outlooks, True
            self.outlooks = [self._outlook_at(moment) for moment, _ in self.moments]
            if self._saving() < max(LEAST_SAVING, noise):
                self.outlooks, self.on_expiry = soon, False

    def _saving(self) -> Decimal:
        return -sum(
            (weight * outlook.monthly_change for weight, outlook in self._weighted()), Decimal(0)
        )

    def _may_wait_for_expiry(self) -> bool:
        """Tell whether to count on expiry: not where a budget forbids consolidation."""
        scenario = self._cost.at(self.moments[-1].moment)
        if any(scenario.deltas[name].drift.nodes for name in self.edited):
            return False
        pools = map(scenario.report.node_pool, self.patched)
        now = scenario.today.now
        return all(
            pool and most_at_once(pool.spec.budgets, "Underutilized", 1, now) for pool in pools
        )

    def _weighted(self) -> list[tuple[Decimal, Outlook]]:
        """Return each outlook with its share of the week. With one report, the bill stands in."""
        if len(self.outlooks) != 1:
            shares = (share for _, share in self.moments)
            return list(zip(shares, self.outlooks, strict=False))
        [outlook] = self.outlooks
        pools = (outlook.without.pools.get(name) for name in self.patched)
        running = next((pool for pool in pools if pool and pool.hosts), None)
        is_saving = running and outlook.monthly_change < 0
        return [(share_spent(running) if running and is_saving else Decimal(1), outlook)]

    def _has_nodes(self, name: str) -> bool:
        return any(moment.nodes.get(name) for moment, _ in self.moments)


def _names_of(kind: str, pools: Iterable[Target]) -> list[str]:
    return [pool.name for pool in pools if pool.kind == kind]


def added_up(amounts: Iterable[Mapping[Key, Decimal]]) -> dict[Key, Decimal]:
    total: dict[Key, Decimal] = defaultdict(Decimal)
    for some in amounts:
        for key, amount in some.items():
            total[key] += amount
    return dict(total)

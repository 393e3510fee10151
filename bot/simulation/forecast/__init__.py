"""The nodes that Karpenter will reach, by replaying its own moves. See docs/forecast.md.

It deletes nodes whose pods fit on the rest, or replaces them with one cheaper node. It never splits
a node, so it often stops short of the fitted set.
"""

from collections.abc import Collection, Sequence
from decimal import Decimal

from msgspec.structs import replace

from bot.model.karpenter import NodePoolSpec
from bot.model.pods import Pod
from bot.model.record import Record
from bot.scheduling.launcher import Offering
from bot.scheduling.scheduler import Host
from bot.simulation.forecast.consolidation import Consolidation
from bot.simulation.forecast.expiry import expiring
from bot.simulation.forecast.fleet import Fleet
from bot.simulation.forecast.sample import Sample, replays_for, sample_of
from bot.simulation.pool import KarpenterPool
from bot.simulation.removal import Market

_SAMPLING_ERROR = Decimal("0.05")


class Forecast(Record):
    nodes: tuple[Offering, ...]
    monthly: Decimal
    removed: tuple[str, ...]  # of today's nodes
    evicted: tuple[Pod, ...]
    on_expiry: "Forecast | None" = None  # once the nodes that are left have expired, if cheaper
    sampled_nodes: int | None = None  # when only so many were replayed, and the result scaled
    stuck: bool = False  # whether a drifted node that nothing holds found no replacement

    @property
    def sampling_error(self) -> Decimal:
        """A month. A saving within it may be none."""
        return self.monthly * _SAMPLING_ERROR if self.sampled_nodes else Decimal(0)


def forecast(
    pool: KarpenterPool, spec: NodePoolSpec, drifted: Collection[str] = (), alone: bool = False
) -> Forecast:
    """With `spec` in place of the pool's own, and the `drifted` nodes replaced first.

    With an edit, or when `alone`, its pods take no room in other pools.
    Karpenter's own result varies with chance, so this is the median of several replays.
    """
    market = Market(pool, spec)
    runs = [_replay(Fleet(market, seed, alone), drifted) for seed in range(replays_for(pool))]
    soon, later = map(_median, zip(*runs, strict=True))
    return replace(soon, on_expiry=later) if later.monthly < soon.monthly else soon


def _replay(fleet: Fleet, drifted: Collection[str]) -> tuple[Forecast, Forecast]:
    """After consolidation, and after expiry too."""
    pool, consolidation = fleet.pool, Consolidation(fleet)
    with pool.cluster.scheduler.trial():
        fleet.admit_pending()
        consolidation.delete_empty()
        sample = sample_of(fleet)
        fleet.narrow_to(list(sample.stands_for), sample.scale)
        replaced = fleet.drift(drifted)
        consolidation.settle()
        settled = list(fleet.hosts)
        # Where no setting was in the way, an expired node comes back no cheaper.
        for host in expiring(pool, fleet.spec, fleet.hosts) if consolidation.held_back else ():
            if host in fleet.hosts and fleet.expire(host):
                consolidation.settle()
    soon = replace(_outcome(pool, sample, settled), stuck=not replaced)
    return soon, soon if fleet.hosts == settled else _outcome(pool, sample, fleet.hosts)


def _median(forecasts: Sequence[Forecast]) -> Forecast:
    ordered = sorted(forecasts, key=lambda each: (each.monthly, len(each.evicted)))
    return ordered[len(ordered) // 2]


def _outcome(pool: KarpenterPool, sample: Sample, hosts: list[Host]) -> Forecast:
    left = [each for host in hosts for each in sample.stands_for.get(host, ())]
    launched = [pool.offering_of(host) for host in hosts if host not in sample.stands_for]
    launched.sort(key=lambda each: (-pool.cost_of([each]), each.instance.name))
    nodes = (*map(pool.offering_of, left), *sample.scaled(launched))
    staying = set(left)
    removed = [host for host in pool.hosts if host not in staying]
    return Forecast(
        nodes=nodes,
        monthly=pool.cost_of(nodes),
        removed=tuple(host.node.name for host in removed),
        evicted=tuple(pod for host in removed for pod in host.movable()),
        sampled_nodes=len(sample.stands_for) if sample.scale > 1 else None,
    )

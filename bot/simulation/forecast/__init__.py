"""The nodes that Karpenter will reach, by replaying its own moves.

It deletes nodes whose pods fit on the rest, or replaces them with one cheaper node. It never splits
a node, so it often stops short of the fitted set.

Karpenter plans by first fit, but kube-scheduler puts the evicted pods on the emptiest nodes. The
replay does both, and launches a node for any pod that is left pending, even at a loss. So that it
ends, it allows as many moves without a gain as there are nodes, and at least five. A move is taken
to last a minute.

Spare room in node groups is counted only without the edit, so it can only make a saving smaller.
"""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from decimal import Decimal
from typing import NamedTuple

from msgspec.structs import replace

from bot.model.pods import Pod
from bot.model.record import Record
from bot.scheduling.launcher import Offering
from bot.scheduling.scheduler import Host
from bot.simulation.forecast.consolidation import Consolidation, Policy
from bot.simulation.forecast.expiry import expiring
from bot.simulation.forecast.sample import Growth, Sample, samples_of
from bot.simulation.forecast.sample_nodes import SampleNodes, admit_pending, room_outside
from bot.simulation.karpenter.limits import usage_of
from bot.simulation.pool import KarpenterPool
from bot.simulation.removal import comparable

_SAMPLING_ERROR = Decimal("0.05")


class Forecast(Record):
    nodes: Mapping[str, tuple[Offering, ...]]  # by NodePool
    monthly: Decimal  # at the account's rates, with disks and fees
    removed: tuple[str, ...]  # of today's nodes
    evicted: tuple[Pod, ...]
    on_expiry: "Forecast | None" = None  # once the nodes that are left have expired, if cheaper
    sampled_nodes: int | None = None  # when only so many were replayed, and the result scaled
    stuck: bool = False  # whether a drifted node that nothing holds found no replacement
    is_held_back: bool = False  # by a setting, so that expiry could take it further
    sure_monthly: Decimal = Decimal(0)  # the part whose sampling cannot show in a difference

    @property
    def sampling_error(self) -> Decimal:
        """Return how far the difference of two such forecasts may be off, a month."""
        if not self.sampled_nodes:
            return Decimal(0)
        return (self.monthly - self.sure_monthly) * _SAMPLING_ERROR


class _Case(NamedTuple):
    hosts: Mapping[KarpenterPool, Sequence[Host]]  # without the empty ones that go
    policies: Mapping[str, Policy]
    held: Collection[str]
    drifted: Collection[str]
    focus: Collection[str]
    borrows: bool
    expires: bool
    grown: Sequence[Growth] = ()  # by the samples before this one


class _End(NamedTuple):
    """Where one replay of a sample ends, scaled up."""

    sample: Sample
    left: list[Host]  # of today's nodes
    launched: dict[str, list[Offering]]
    monthly: Decimal
    evictions: int
    growth: Growth
    stuck: bool
    is_sure: bool
    is_held_back: bool = False


def forecast(
    pools: Sequence[KarpenterPool],
    drifted: Collection[str] = (),
    *,
    focus: Collection[str] = (),
    borrows: bool = False,
    expires: bool = True,
) -> Forecast:
    """Return where pools of one cluster end together, with the `drifted` nodes replaced first.

    `focus` names the edited pools, which get the steps when there are too few for all. With
    `borrows`, their pods may take spare room on nodes outside `pools`. Without `expires`, it leaves
    out `on_expiry`, which is often the most work.
    """
    priced = pools[0].cluster.has_prices and all(pool.priced for pool in pools)
    pools = comparable(sorted(pools, key=lambda pool: pool.name), priced)
    focus = {pool.name for pool in pools if pool.name in focus} or {pool.name for pool in pools}
    policies = {pool.name: Policy(pool) for pool in pools}
    held = {name for pool in pools for name in pool.staying}  # read outside the trial
    scheduler = pools[0].cluster.scheduler
    soon: list[_End] = []
    later: list[_End] = []
    with scheduler.trial():
        admit_pending(pools)
        hosts = {pool: _without_empty(policies[pool.name], held) for pool in pools}
        case = _Case(hosts, policies, held, set(drifted), focus, borrows, expires)
        for sample in samples_of(hosts, focus):
            runs = _replays(sample, case._replace(grown=[end.growth for end in soon]))
            soon.append(_median([run[0] for run in runs]))
            later.append(_median([run[1] for run in runs]))
    settled, expired = (_joined(pools, ends) for ends in (soon, later))
    return replace(settled, on_expiry=expired) if expired.monthly < settled.monthly else settled


def _without_empty(policy: Policy, held: Collection[str]) -> list[Host]:
    """Delete a pool's empty nodes, which takes no search, and return the rest."""
    pool = policy.pool
    if not policy.allowed("Empty", len(pool.hosts)):
        return pool.hosts
    kept = []
    for host in pool.hosts:
        if host.node.name in held or any(pod.movable for pod in host.pods.values()):
            kept.append(host)
        else:
            pool.cluster.scheduler.drain(host)
    return kept


def _replays(sample: Sample, case: _Case) -> list[tuple[_End, _End]]:
    """Replay the sample as often as the steps allow, or a smaller one if they run out."""
    markets = sample.markets(case.hosts, case.grown)
    borrowed = room_outside(list(case.hosts), sample, case.focus) if case.borrows else {}
    first = SampleNodes(markets, sample, case.held, borrowed, seed=0)
    runs = [_replay(first, case)]
    if first.steps_left <= 0 and (smaller := sample.halved()):
        return _replays(smaller, case)
    if first.moves and not first.is_short_of_steps:  # with no move, chance had no say
        for seed in range(1, sample.replays):
            runs.append(_replay(SampleNodes(markets, sample, case.held, borrowed, seed), case))
    return runs


def _replay(sample_nodes: SampleNodes, case: _Case) -> tuple[_End, _End]:
    """Return the end after consolidation, and after expiry too."""
    consolidation = Consolidation(sample_nodes, case.policies)
    with sample_nodes.cluster.scheduler.trial():
        stuck = not sample_nodes.drift(case.drifted)
        consolidation.settle()
        soon, moves = _end(sample_nodes, case.focus, stuck), sample_nodes.moves
        soon = soon._replace(is_held_back=bool(consolidation.held_back))
        # Where no setting was in the way, an expired node comes back no cheaper.
        for name in sorted(consolidation.held_back) if case.expires else ():
            pool = case.policies[name].pool
            for host in expiring(pool, pool.spec, sample_nodes.hosts_of(name)):
                if (
                    sample_nodes.steps_left > 0
                    and host in sample_nodes.hosts
                    and sample_nodes.expire(host)
                ):
                    consolidation.settle()
        return soon, soon if sample_nodes.moves == moves else _end(sample_nodes, case.focus, stuck)


def _end(sample_nodes: SampleNodes, focus: Collection[str], stuck: bool) -> _End:
    sample, monthly = sample_nodes.sample, Decimal(0)
    left: list[Host] = []
    launched, growth = {}, {}
    for name, market in sample_nodes.provisioner.markets.items():
        pool, hosts = market.pool, market.running
        own = [twin for host in hosts for twin in sample.stands_for.get(host, ())]
        new = [pool.offering_of(host) for host in hosts if host not in sample.stands_for]
        new.sort(key=lambda offering: (-pool.cost_of([offering]), offering.instance.name))
        left += own
        launched[name] = list(sample.scaled(new))
        monthly += _cost(pool, [*map(pool.offering_of, own), *launched[name]])
        if pool.spec.limits:
            before, after = usage_of(sample.hosts.get(name, ())), usage_of(hosts)
            growth[name] = {
                resource: (after.get(resource, 0) - before.get(resource, 0)) * sample.scale
                for resource in pool.spec.limits
            }
    gone = sample.stands_for.keys() - set(sample_nodes.hosts)
    evictions = sum(sample.pods_today[host] for host in gone)
    # A sample that the edited pools have no part in is replayed alike with the edit and without.
    is_apart = not any(name in sample.hosts or name in sample_nodes.launched_by for name in focus)
    is_sure = is_apart or (sample.share == 1 and sample_nodes.steps_left > 0)
    return _End(sample, left, launched, monthly, evictions, growth, stuck, is_sure)


def _median(ends: Sequence[_End]) -> _End:
    """Return the middle replay, since Karpenter's own result varies with chance."""
    return sorted(ends, key=lambda end: (end.monthly, end.evictions))[len(ends) // 2]


def _joined(pools: Sequence[KarpenterPool], ends: Sequence[_End]) -> Forecast:
    staying = {host for end in ends for host in end.left}
    nodes = {
        pool.name: (
            *(pool.offering_of(host) for host in pool.hosts if host in staying),
            *(offering for end in ends for offering in end.launched[pool.name]),
        )
        for pool in pools
    }
    removed = [host for pool in pools for host in pool.hosts if host not in staying]
    is_whole = all(end.sample.share == 1 and end.is_sure for end in ends)
    return Forecast(
        nodes=nodes,
        monthly=sum((end.monthly for end in ends), Decimal(0)),
        removed=tuple(host.node.name for host in removed),
        evicted=tuple(pod for host in removed for pod in host.movable()),
        sampled_nodes=None if is_whole else sum(len(end.sample.stands_for) for end in ends),
        stuck=any(end.stuck for end in ends),
        is_held_back=any(end.is_held_back for end in ends),
        sure_monthly=sum((end.monthly for end in ends if end.is_sure and not is_whole), Decimal(0)),
    )


def _cost(pool: KarpenterPool, offerings: Sequence[Offering]) -> Decimal:
    counts = Counter(offerings).items()
    return sum((pool.spend_on([offering]) * count for offering, count in counts), Decimal(0))

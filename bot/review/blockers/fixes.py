"""What each fix would free. Fixes compete for the same room, so they are priced in turn."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from decimal import Decimal
from typing import NamedTuple

from msgspec.structs import replace

from bot.model.blockers import Blocker, Fix
from bot.model.pods import Pod
from bot.model.text import count, money, names
from bot.pricing.commitments import Family
from bot.pricing.prices import cents
from bot.review.blockers.causes import Cause, causes_of
from bot.review.blockers.fix_savings import STEPS, FixSavings, FreedNodes, Removals, Steps
from bot.scheduling.scheduler import Host
from bot.simulation.blockers.placement import relieved
from bot.simulation.cluster import Cluster


class _PricedAlone(NamedTuple):
    """A fix, priced as if no other were made."""

    fix: Fix
    tried: Sequence[Host]
    once_fixed: Callable[[Pod], Pod]


def fixes_for(blockers: Sequence[Blocker], fix_savings: FixSavings) -> tuple[Fix, ...]:
    """Return a fix for each cause, the one that frees most first."""
    causes = causes_of(blockers, fix_savings.cluster)
    causes_by_node: dict[str, list[Cause]] = defaultdict(list)
    for cause in causes:
        for node in cause.nodes:
            causes_by_node[node].append(cause)
    steps = Steps(STEPS)
    alone = [_price_alone(cause, causes_by_node, fix_savings, steps) for cause in causes]
    alone.sort(key=lambda priced: _most_first(priced.fix))
    return tuple(sorted(_price_in_turn(alone, fix_savings), key=_most_first))


def _most_first(fix: Fix) -> tuple[Decimal | int, ...]:
    figures = (fix.frees_monthly, fix.frees_alone_monthly, fix.holds_monthly)
    return tuple(-(figure or 0) for figure in figures)


def _price_alone(
    cause: Cause, causes_by_node: dict[str, list[Cause]], fix_savings: FixSavings, steps: Steps
) -> _PricedAlone:
    cluster, pods = fix_savings.cluster, cause.pods
    hosts = [cluster.scheduler.hosts[node] for node in cause.nodes]

    def once_fixed(pod: Pod) -> Pod:
        return relieved(pod, cause.reason) if pod.key in pods else pod

    own = [host for host in hosts if len(causes_by_node[host.node.name]) == 1]
    settings = {host: fix_savings.lasting_obstacles(host) for host in own}
    clear = [host for host, obstacles in settings.items() if not obstacles]
    holds = fix_savings.monthly(hosts)
    frees: Decimal | None = None if holds is None else Decimal(0)
    caveats, tried = [], []
    if shared := len(hosts) - len(own):
        others = (
            other for node in cause.nodes for other in causes_by_node[node] if other is not cause
        )
        subjects = names((other.subject for other in others), most=3)
        caveats.append(f"{count(shared, 'node')} would still be held by {subjects}.")
    caveats += [obstacles[0].detail for obstacles in settings.values() if obstacles][:1]
    if clear and "Pod" not in cluster.report.kinds:
        frees = None
        caveats.append("It was not priced: the report has no pods.")
    elif clear and steps.left <= 0:
        frees = None
        caveats.append("It was not priced: the cluster has too many blockers.")
    elif clear:
        tried = fix_savings.affordable(clear, steps, once_fixed)
        freed = fix_savings.free(tried, once_fixed)
        frees = freed.monthly
        if frees and (stranded := _stranded(freed, {}, cluster)):
            frees -= stranded
            caveats.append(f"Commitments already pay for {money(stranded, cluster.currency)} more.")
        if needed := len(tried) - len(freed.nodes):
            caveats.append(f"{count(needed, 'node')} would still be needed.")
        if untried := len(clear) - len(tried):
            caveats.append(f"It may free more: the search left out {count(untried, 'node')}.")
    fix = Fix(
        reason=cause.reason,
        subject=cause.subject,
        detail=cause.detail,
        fix=cause.fix,
        pods=tuple(sorted(pods)),
        nodes=tuple(cause.nodes),
        holds_monthly=holds,
        frees_monthly=frees,
        caveat=" ".join(caveats) or None,
        frees_alone_monthly=frees,
    )
    return _PricedAlone(fix, tried, once_fixed)


def _price_in_turn(alone: Sequence[_PricedAlone], fix_savings: FixSavings) -> list[Fix]:
    """Make the fixes in order, and give each what it adds, but no more than it frees alone."""
    if sum(bool(priced.fix.frees_monthly) for priced in alone) < 2:
        return [priced.fix for priced in alone]
    cluster, progress = fix_savings.cluster, Removals()
    fixes, gross, claimed = [], Decimal(0), Decimal(0)
    removed: dict[Family, Decimal] = {}
    with cluster.scheduler.trial():
        for fix, tried, once_fixed in alone:
            if not fix.frees_monthly:
                fixes.append(fix)
                continue
            freed = fix_savings.free(tried, once_fixed, progress)
            own = freed.monthly or Decimal(0)
            gross += own
            unclaimed = gross - _stranded(freed, removed, cluster) - claimed
            adds = max(min(unclaimed, own, fix.frees_monthly), Decimal(0))
            claimed += adds
            fixes.append(_lowered(fix, adds, cluster))
    return fixes


def _lowered(fix: Fix, frees: Decimal, cluster: Cluster) -> Fix:
    if frees == fix.frees_monthly:
        return fix
    overlap = (
        f"Alone it would free {money(fix.frees_monthly, cluster.currency)}, but the fixes above "
        "count on the same saving."
    )
    return replace(fix, frees_monthly=frees, caveat=" ".join(filter(None, [overlap, fix.caveat])))


def _stranded(freed: FreedNodes, removed: dict[Family, Decimal], cluster: Cluster) -> Decimal:
    """Add what is freed to `removed`, and return the part of that which commitments would keep."""
    nodes = [cluster.scheduler.hosts[name].node for name in freed.nodes]
    costs = [cluster.monthly(node) or Decimal(0) for node in nodes]
    for node, cost in zip(nodes, costs, strict=True):
        if freed.monthly and node.capacity_type != "spot":
            family = (node.region or "", (node.instance_type or "").partition(".")[0])
            removed[family] = removed.get(family, 0) + freed.monthly * cost / sum(costs)
    return cents(cluster.commitments.stranded(removed))

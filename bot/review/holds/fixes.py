"""Blockers grouped by their fix, each fix with the money that it alone would free."""

from collections import defaultdict
from collections.abc import Sequence
from decimal import Decimal

from bot.model.holds import Blocker, Fix
from bot.model.keys import SAFE_TO_EVICT
from bot.model.pods import Pod
from bot.model.text import count, money, names
from bot.pricing.commitments import Family
from bot.pricing.prices import cents
from bot.review.holds.freeing import STEPS, Freeing, Steps
from bot.review.holds.obstacles import obstacles_of
from bot.simulation.blockers.cluster_autoscaler import WAIVED_REASONS
from bot.simulation.blockers.placement import relieved
from bot.simulation.cluster import Cluster

_WAIVE = f'If it can stand an eviction, annotate it `{SAFE_TO_EVICT}: "true"`.'

_Key = tuple[str, str]  # subject and reason


def fixes_for(blockers: Sequence[Blocker], freeing: Freeing) -> tuple[Fix, ...]:
    groups: dict[_Key, list[Blocker]] = defaultdict(list)
    holders: dict[str, set[_Key]] = defaultdict(set)
    for blocker in blockers:
        key = (blocker.subject, "waived" if blocker.reason in WAIVED_REASONS else blocker.reason)
        groups[key].append(blocker)
        holders[blocker.node].add(key)
    fixes, steps = [], Steps(STEPS)
    for key in sorted(groups, key=lambda key: (-len(groups[key]), key)):
        nodes = sorted({blocker.node for blocker in groups[key]})
        others = {node: holders[node] - {key} for node in nodes}
        fixes.append(_fix(groups[key], others, freeing, steps))
    return tuple(
        sorted(fixes, key=lambda fix: (-(fix.frees_monthly or 0), -(fix.holds_monthly or 0)))
    )


def _fix(
    group: Sequence[Blocker], others: dict[str, set[_Key]], freeing: Freeing, steps: Steps
) -> Fix:
    cluster, first = freeing.cluster, group[0]
    hosts = [cluster.scheduler.hosts[node] for node in others]
    pods = {blocker.pod for blocker in group if blocker.pod}

    def once_fixed(pod: Pod) -> Pod:
        return relieved(pod, first.reason) if pod.key in pods else pod

    settings = {
        host: [
            each
            for each in obstacles_of(host, freeing.pool_of.get(host.node.name), cluster)
            if each.lasting
        ]
        for host in hosts
        if not others[host.node.name]
    }
    clear = [host for host, obstacles in settings.items() if not obstacles]
    holds = freeing.monthly(hosts)
    frees: Decimal | None = None if holds is None else Decimal(0)
    caveats = []
    if shared := [node for node, keys in others.items() if keys]:
        subjects = names((subject for node in shared for subject, _ in others[node]), most=3)
        caveats.append(f"{count(len(shared), 'node')} would still be held by {subjects}.")
    caveats += [obstacles[0].detail for obstacles in settings.values() if obstacles][:1]
    if clear and "Pod" not in cluster.report.kinds:
        frees = None
        caveats.append("It was not priced: the report has no pods.")
    elif clear and steps.left <= 0:
        frees = None
        caveats.append("It was not priced: the cluster has too many blockers.")
    elif clear:
        tried = freeing.affordable(clear, steps, once_fixed)
        freed = freeing.free(tried, once_fixed)
        frees = freed.monthly
        if frees and (stranded := _stranded(freed.nodes, frees, cluster)):
            frees -= stranded
            caveats.append(f"Commitments already pay for {money(stranded, cluster.currency)} more.")
        if needed := len(tried) - len(freed.nodes):
            caveats.append(f"{count(needed, 'node')} would still be needed.")
        if untried := len(clear) - len(tried):
            caveats.append(f"It may free more: the search left out {count(untried, 'node')}.")
    by_reason = {blocker.reason: blocker.detail for blocker in reversed(group)}
    return Fix(
        reason=first.reason,
        subject=first.subject,
        detail=" ".join(by_reason.values()),
        fix=first.fix if len(by_reason) == 1 else _WAIVE,
        pods=tuple(sorted(pods)),
        nodes=tuple(others),
        holds_monthly=holds,
        frees_monthly=frees,
        caveat=" ".join(caveats) or None,
    )


def _stranded(gone: Sequence[str], frees: Decimal, cluster: Cluster) -> Decimal:
    """The part of `frees` that commitments would keep on the bill."""
    nodes = [cluster.scheduler.hosts[name].node for name in gone]
    costs = [cluster.monthly(node) or Decimal(0) for node in nodes]
    removed: dict[Family, Decimal] = defaultdict(Decimal)
    for node, cost in zip(nodes, costs, strict=True):
        if node.capacity_type != "spot":
            family = (node.instance_type or "").partition(".")[0]
            removed[node.region or "", family] += frees * cost / sum(costs)
    return cents(cluster.commitments.stranded(removed))

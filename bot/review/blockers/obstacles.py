"""The policy, budget, timer or threshold that keeps a node, whatever its pods."""

from collections.abc import Iterator
from datetime import datetime
from weakref import WeakKeyDictionary

from bot.model.blockers import Obstacle
from bot.model.duration import NEVER, in_words, parse_timer
from bot.model.text import code
from bot.scheduling.scheduler import Host
from bot.simulation.cluster import Cluster
from bot.simulation.karpenter.budgets import Reason, week_of
from bot.simulation.karpenter.timers import last_pod_events
from bot.simulation.pool import KarpenterPool, Pool

# Each reading covers all of a pool's pods, and each of its nodes may be asked about.
_POD_EVENTS: WeakKeyDictionary[KarpenterPool, dict[Host, datetime]] = WeakKeyDictionary()


def obstacles_of(host: Host, pool: Pool | None, cluster: Cluster) -> list[Obstacle]:
    if isinstance(pool, KarpenterPool):
        return [*_policy(host, pool), *_timer(host, pool), *_budget(host, pool)]
    match cluster.autoscaler_of(host.node):
        case "cluster-autoscaler":
            return list(_threshold(host, cluster))
        case "karpenter":
            return [Obstacle("no-node-pool", "Its NodePool is gone, or is not in the report.")]
    return [Obstacle("no-autoscaler", "Neither Karpenter nor a Cluster Autoscaler manages it.")]


def _policy(host: Host, pool: KarpenterPool) -> Iterator[Obstacle]:
    if pool.spec.replicas is not None:
        yield Obstacle("static-pool", "Its NodePool is static, and is never consolidated.")
    if pool.spec.consolidation_policy == "WhenEmpty" and host.movable():
        yield Obstacle("policy", "Its NodePool has `consolidationPolicy: WhenEmpty`.")


def _timer(host: Host, pool: KarpenterPool) -> Iterator[Obstacle]:
    setting = code(f"consolidateAfter: {pool.spec.consolidate_after}")
    wait = parse_timer(pool.spec.consolidate_after)
    if wait == NEVER:
        yield Obstacle("timer", f"Its NodePool has {setting}.")
    elif (since := _last_pod_event(host, pool)) and pool.cluster.now - since < wait:
        left = in_words(wait - (pool.cluster.now - since))
        detail = f"{setting} has {left} to run, and starts again whenever a pod comes or goes."
        yield Obstacle("timer", detail, lasting=False)


def _last_pod_event(host: Host, pool: KarpenterPool) -> datetime | None:
    if pool not in _POD_EVENTS:
        _POD_EVENTS[pool] = last_pod_events(pool)
    return _POD_EVENTS[pool].get(host)


def _budget(host: Host, pool: KarpenterPool) -> Iterator[Obstacle]:
    reason: Reason = "Underutilized" if host.movable() else "Empty"
    now = pool.cluster.now
    week = week_of(pool.spec.budgets, reason, len(pool.hosts), now)
    opens = next((window.start for window in week if window.nodes != 0 and window.end > now), None)
    if all(window.nodes == 0 for window in week):
        yield Obstacle("budget", f"Its NodePool's budgets allow no `{reason}` node at any hour.")
    elif opens is None or opens > now:
        until = f"until {opens:%A %H:%M} UTC" if opens else "for the rest of the week"
        yield Obstacle("budget", f"Its NodePool's budgets allow no `{reason}` node {until}.", False)


def _threshold(host: Host, cluster: Cluster) -> Iterator[Obstacle]:
    autoscaler = cluster.cluster_autoscaler
    if not autoscaler.scales_down:
        yield Obstacle("scale-down-off", "The Cluster Autoscaler has `--scale-down-enabled=false`.")
    if not autoscaler.is_underused(host):
        used, most = autoscaler.utilization(host)
        detail = (
            f"It is {used:.0%} requested, over the Cluster Autoscaler's threshold of {most:.0%}."
        )
        yield Obstacle("threshold", detail)
